//! What a plan rests on, and what came of it, for people to read.

use weir_model::{
    origin::PercentChange,
    units::{BitRate, Nanos},
};
use weir_rollout::{Comparison, Estimate, Measurement, Operation, PlanOrigin};

use crate::output::{count, or_unknown, printable, table};

/// Each line ends with a newline.
pub(crate) fn origin(stored: &PlanOrigin) -> String {
    let list = |heading: &str, items: &[String]| -> String {
        let lines = items.iter().map(|item| format!("  {}\n", printable(item)));
        let heading = (!items.is_empty()).then(|| format!("{heading}:\n"));
        heading.into_iter().chain(lines).collect()
    };
    let PlanOrigin { origin, edited } = stored;
    let predicted: Vec<String> = (origin.predicted.measures())
        .map(|(name, change)| format!("{} {change}", name.replace('_', " ")))
        .collect();
    let prediction = if *edited {
        "The values were EDITED after the search, so its prediction and stress runs are not for this plan.\n".to_owned()
    } else if predicted.is_empty() {
        String::new()
    } else {
        format!("Predicted, in simulation: {}.\n", predicted.join(", "))
    };
    list("Tuned from", &origin.inputs)
        + &prediction
        + &list("It assumes", &origin.assumptions)
        + &list("Stress runs that BROKE A LIMIT", &origin.broken_limits)
}

pub(crate) fn measurement(measured: &Measurement, origin: Option<&PlanOrigin>) -> String {
    let predicted = origin.and_then(PlanOrigin::prediction).unwrap_or_default();
    let row = |name: &str,
               values: Comparison,
               show: fn(f64) -> String,
               predicted: Option<PercentChange>| {
        let predicted = predicted.and_then(|change| match measured.operation {
            Operation::Rollback => PercentChange::between(1.0 + change.as_fraction(), 1.0),
            _ => Some(change),
        });
        let change = values.change().map(|change| {
            let error =
                change.error.map_or("?".to_owned(), |error| format!("{:.1}%", 100.0 * error));
            format!("{:+.1}% ± {error}", 100.0 * change.mean)
        });
        let [before, after] = [values.before, values.after].map(|known| {
            known.map(|Estimate { mean, error, .. }| {
                format!("{} ± {}", show(mean), error.map_or("?".to_owned(), show))
            })
        });
        [
            name.to_owned(),
            or_unknown(before),
            or_unknown(after),
            or_unknown(change),
            or_unknown(predicted),
        ]
    };
    let events = |rate: f64| if rate < 100.0 { format!("{rate:.1}") } else { format!("{rate:.0}") };
    let rows = [
        row(
            "throughput",
            measured.throughput_bps,
            |bps| format!("{:#}", BitRate(bps as u64)),
            predicted.throughput,
        ),
        row(
            "step time",
            measured.step_ns,
            |nanos| format!("{:#}", Nanos(nanos as u64)),
            predicted.step_time,
        ),
        row(
            "time paused",
            measured.paused,
            |share| format!("{:.2}%", 100.0 * share),
            predicted.paused,
        ),
        row("pause frames/s", measured.pause_frames, events, None),
        row("marks/s", measured.marks, events, predicted.marks),
        row("drops/s", measured.drops, events, predicted.drops),
    ];
    let operation = match measured.operation {
        Operation::Apply => "apply",
        Operation::Trial => "trial",
        Operation::Rollback => "rollback",
    };
    let undone = (measured.undone_because.as_ref())
        .map_or(String::new(), |why| format!("\nIt was then undone: {}.", printable(why)));
    format!(
        "Measured around the {operation} at {:.0}, on {} of {}, with 95% intervals:\n{}{undone}",
        measured.time,
        measured.devices_measured,
        count(measured.devices_expected, "device"),
        table(["", ">BEFORE", ">AFTER", ">CHANGE", ">PREDICTED"], rows),
    )
}
