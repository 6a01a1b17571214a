//! What a plan rests on, and what came of it, for people to read.

use weir_rollout::{Measurement, Operation, PlanOrigin};

use crate::output::{count, printable, table};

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
    let rows = weir_app::measured::rows(measured, origin);
    let operation = match measured.operation {
        Operation::Apply => "apply",
        Operation::Trial => "trial",
        Operation::Rollback => "rollback",
    };
    let remark =
        weir_app::measured::remark(measured).map(|it| format!("\n{it}")).unwrap_or_default();
    let undone = (measured.undone_because.as_ref())
        .map_or(String::new(), |why| format!("\nIt was then undone: {}.", printable(why)));
    format!(
        "Measured around the {operation} at {:.0}, on {} of {}, with 95% intervals:\n{}{remark}{undone}",
        measured.time,
        measured.devices_measured,
        count(measured.devices_expected, "device"),
        table(["", ">BEFORE", ">AFTER", ">CHANGE", ">PREDICTED"], rows),
    )
}
