//! What was measured around a plan, as a table for people.

use weir_model::{
    origin::PercentChange,
    units::{BitRate, Nanos},
};
use weir_rollout::{Comparison, Estimate, Measurement, Operation, PlanOrigin};

/// Each has a figure's name, its values before and after, their change, and what was predicted.
pub fn rows(measured: &Measurement, origin: Option<&PlanOrigin>) -> Vec<[String; 5]> {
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
        [name.to_owned(), or_dash(before), or_dash(after), or_dash(change), or_dash(predicted)]
    };
    let events = |rate: f64| if rate < 100.0 { format!("{rate:.1}") } else { format!("{rate:.0}") };
    vec![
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
    ]
}

/// Says so if the throughput did not clearly move.
pub fn remark(measured: &Measurement) -> Option<&'static str> {
    let change = measured.throughput_bps.change()?;
    change.error.is_none_or(|error| change.mean.abs() <= error).then_some(
        "The change in throughput is within the noise, so this shows neither a gain nor a loss. A longer --watch, or a trial, measures more finely.",
    )
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}
