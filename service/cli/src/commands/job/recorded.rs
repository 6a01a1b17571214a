//! A verdict from a recording, by way of the pages that a server would have kept.

use std::{path::Path, sync::Arc};

use weir_inspection::{
    Inspector,
    jobs::{Answer, Chronicler, Inquiry},
};
use weir_model::{reading::Snapshot, topology::Device};
use weir_server::{Config, Failure, jobs::Question};

use crate::{commands::topology::import, context::Context, latest::Latest, recording::Recording};

pub(super) async fn judge(
    recording: &Path,
    topology: Option<&Path>,
    question: &Question,
    context: &Context,
) -> Result<Answer, Failure> {
    let (config, jobs) = (context.config()?, context.jobs().await?);
    let mut expected = config.as_ref().map(Config::expected).transpose()?.unwrap_or_default();
    if let Some(file) = topology {
        expected.topology = Some(Arc::new(import(file, &weir_inventory::Options::default())?));
    }
    let (topology, mut inspector) = (expected.topology.clone(), Inspector::new(expected));
    let (mut latest, mut chronicler, mut pages) =
        (Latest::default(), Chronicler::default(), Vec::new());
    let (mut span, mut fullest) = (None, None::<Snapshot>);
    let notes = Recording::open(recording)?.play(None, |snapshot| {
        let snapshot = latest.complete(snapshot);
        let inspection = inspector.inspect(&snapshot);
        pages.extend(chronicler.add(&inspector, &snapshot, &inspection));
        let (first, last) = span.unwrap_or((snapshot.time, snapshot.time));
        span = Some((first.min(snapshot.time), last.max(snapshot.time)));
        if fullest.as_ref().is_none_or(|known| known.readings.len() < snapshot.readings.len()) {
            fullest = Some(snapshot);
        }
        true
    })?;
    pages.extend(chronicler.finish());
    // With no cabling known, the verdict says so.
    let discovered = || {
        weir_inventory::discover(fullest.as_ref()?, |read| Device::new(&read.name, read.kind))
            .ok()
            .map(|found| Arc::new(found.topology))
    };
    let runs = jobs.runs_for(config.as_ref(), question, span)?;
    let mut inquiry = Inquiry::new(
        topology.or_else(discovered).unwrap_or_default(),
        &runs,
        span.map(|(_, last)| last).unwrap_or_default(),
    );
    pages.iter().for_each(|page| inquiry.add(page));
    let mut answer = inquiry.answer(&jobs.roster.runs);
    answer.notes.extend(notes);
    Ok(answer)
}
