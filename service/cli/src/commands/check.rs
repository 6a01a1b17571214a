//! `weir check`.

use std::collections::BTreeMap;

use serde_json::json;
use weir_api::{Exit, Failure};
use weir_app::check::{Grade, Item, check};
use weir_model::hostlist::compress;

use crate::{
    context::Context,
    output::{count, printable},
};

pub(crate) async fn run(context: &Context) -> Result<Exit, Failure> {
    let as_server = weir_server::check_config(context.service.config_file()?).await;
    let items = check(&context.service, as_server).await?;
    let failed = items.iter().filter(|item| item.result == Grade::Failed).count();
    context.print(
        || json!({"items": items, "failed": failed}),
        || format!("{}\n{} of {} failed.", listing(&items), failed, count(items.len(), "check")),
    );
    Ok(if failed == 0 { Exit::Done } else { Exit::Refused })
}

/// Those that fared alike share a line, and failures come last.
fn listing(items: &[Item]) -> String {
    let mut alike: BTreeMap<_, Vec<&String>> = BTreeMap::new();
    items.iter().for_each(|item| {
        alike.entry((item.result, &item.detail, &item.advice)).or_default().push(&item.subject)
    });
    let lines = alike.into_iter().flat_map(|((result, detail, advice), subjects)| {
        let word = ["ok", "note", "FAILED"][result as usize];
        let heading = format!(
            "{word:7}{}{}{detail}",
            compress(&subjects),
            if detail.is_empty() { "" } else { ": " }
        );
        [heading].into_iter().chain(advice.iter().map(|advice| format!("       {advice}.")))
    });
    lines.map(|line| printable(&line) + "\n").collect()
}
