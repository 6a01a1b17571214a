//! What was done to the fabric in a period, from the journal.

use std::path::Path;

use weir_inspection::report::PlanResult;
use weir_model::{count, units::Timestamp};
use weir_rollout::{Comparison, Journal, JournalError, Measurement, Operation, Status};

/// Oldest first. A plan has a result for each time that it was measured, or else one for its status.
pub(super) fn since(state_dir: &Path, since: Timestamp) -> Result<Vec<PlanResult>, JournalError> {
    let Some(journal) = Journal::open_if_there(state_dir)? else { return Ok(Vec::new()) };
    let mut results = Vec::new();
    for (id, status, time) in journal.statuses_since()? {
        if status == Status::Planned || time < since {
            continue;
        }
        let (entry, mut measurements) = (journal.entry(&id)?, journal.measurements(&id)?);
        measurements.retain(|it| it.time >= since);
        let state =
            format!("{}, now {status} by {}", count(entry.steps.len(), "change"), entry.actor);
        results.extend(measurements.iter().map(|it| PlanResult {
            plan: id.clone(),
            time: it.time,
            detail: format!("{}; {state}", effect(it)),
            throughput:
                [it.throughput_bps.before, it.throughput_bps.after].map(|it| Some(it?.mean)),
        }));
        if measurements.is_empty() {
            results.push(PlanResult { plan: id, time, detail: state, throughput: [None; 2] });
        }
    }
    results.sort_by_key(|result| result.time);
    Ok(results)
}

fn effect(measurement: &Measurement) -> String {
    let change = |(name, figure): (&str, Comparison)| {
        let change = figure.change()?;
        let error = change.error.map(|error| format!(" ± {:.1}%", 100.0 * error));
        Some(format!("{name} {:+.1}%{}", 100.0 * change.mean, error.unwrap_or_default()))
    };
    let operation = match measurement.operation {
        Operation::Apply => "apply",
        Operation::Trial => "trial",
        Operation::Rollback => "rollback",
    };
    let Measurement { throughput_bps, step_ns, paused, undone_because, .. } = measurement;
    let figures =
        [("throughput", *throughput_bps), ("step time", *step_ns), ("time paused", *paused)];
    let parts = [operation.to_owned()].into_iter().chain(figures.into_iter().filter_map(change));
    Vec::from_iter(parts.chain(undone_because.clone())).join(", ")
}
