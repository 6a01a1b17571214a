//! What a plan rests on, and what came of it, for people to read.

use weir_rollout::PlanOrigin;

use crate::output::printable;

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
