//! The answer of a search, as text.

use weir_tuner::{Difference, Tuning, learn::Learnt};

use crate::output::{printable, table};

pub(super) fn summary(tuning: &Tuning) -> String {
    let mut parts = vec![comparison(tuning)];
    let changes = tuning.rejected.as_ref().map_or(&tuning.changes, |rejected| &rejected.changes);
    if !changes.is_empty() {
        parts.push(settings(changes, if tuning.changed { ">TO" } else { ">CANDIDATE" }));
    }
    let warnings = tuning.warnings().into_iter().map(|it| format!("Warning: {}.", printable(&it)));
    parts.push(Vec::from_iter(warnings).join("\n"));
    if tuning.changes.iter().any(|change| change.outside_tested.is_some()) {
        parts.push(
            "`weir plan` refuses an untested value unless `write.bounds` allows it.".to_owned(),
        );
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

pub(crate) fn comparison(tuning: &Tuning) -> String {
    let rows =
        tuning.comparisons().into_iter().map(|row| [row.name, row.before, row.after, row.change]);
    let heading = format!("SIMULATED, MEAN OF {} UNSEEN SEEDS", tuning.seeds.len());
    let has_candidate = tuning.rejected.as_ref().is_some_and(|it| !it.workloads.is_empty());
    let after = if has_candidate { ">CANDIDATE" } else { ">AFTER" };
    format!("{}\n\n{}", tuning.verdict, table([&heading, ">BEFORE", after, ">CHANGE"], rows))
}

fn settings(changes: &[Difference], heading: &str) -> String {
    let rows = changes.iter().map(|Difference { name, old, new, outside_tested, .. }| {
        let mark =
            outside_tested.as_ref().map(|range| format!("untested: hardware has run {range}"));
        [name.clone(), old.clone(), new.clone(), mark.unwrap_or_default()]
    });
    table(["SETTING", ">FROM", heading, ""], rows)
}

pub(crate) fn agreement(learnt: &Learnt) -> String {
    format!(
        "The workload is learnt from counters. Its jobs have {} of the {} busy NICs.\n\n{}",
        learnt.simulated_nics,
        learnt.busy_nics,
        table(["JOB", "FIGURE", ">OBSERVED", ">SIMULATED", "AGREES"], learnt.agreement())
    )
}
