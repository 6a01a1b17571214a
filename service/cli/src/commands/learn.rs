//! The part of `weir tune` that takes the workload from the fabric.

use std::{path::Path, sync::Arc, time::Duration};

use indicatif::ProgressBar;
use weir_inspection::{Expected, Inspector};
use weir_model::{
    finding::{Finding, Inspection},
    reading::{Snapshot, Timestamp},
    topology::Topology,
};
use weir_server::Failure;
use weir_tuner::learn::{Learnt, Meter, Window};

use crate::{
    context::{Context, Readings},
    output::{save, table},
};

const WORKLOAD: &str = "workload.yaml";
pub(super) const POLLS: u32 = 12;

pub(super) struct Watched {
    pub(super) window: Window,
    pub(super) last: Snapshot,
    /// Without those that are waived.
    pub(super) findings: Vec<Finding>,
}

/// A server has been inspecting for longer than any window, so its findings are taken.
pub(super) async fn watch(
    context: &Context,
    readings: &Readings,
    topology: &Arc<Topology>,
    length: Duration,
) -> Result<Watched, Failure> {
    let interval = length / POLLS;
    let config = context.config()?;
    let expected = config
        .as_ref()
        .map(|config| config.expected())
        .transpose()?
        .unwrap_or_else(Expected::default);
    let (mut inspector, mut meter, mut window) =
        (Inspector::new(expected), Meter::new(topology.clone()), Window::default());
    let (bar, mut clock) =
        (ProgressBar::new(POLLS.into()).with_message("watching"), tokio::time::interval(interval));
    let (last, mut findings) = loop {
        clock.tick().await;
        let snapshot = readings.poll().await?;
        window.add(&meter.read(&snapshot));
        let findings = inspector.inspect(&snapshot).findings;
        bar.inc(1);
        if window.polls > POLLS as usize {
            break (snapshot, findings);
        }
    };
    bar.finish_and_clear();
    if let Readings::Server(client, _) = readings {
        findings = client.get::<Inspection>(&["inspection"], &()).await?.findings;
    }
    if let Some(waivers) = config.map(|config| config.waivers()).transpose()? {
        let covered: Vec<bool> = waivers
            .covering(findings.iter(), Timestamp::now())
            .into_iter()
            .map(|waiver| waiver.is_some())
            .collect();
        findings = findings
            .into_iter()
            .zip(covered)
            .filter(|(_, is_waived)| !is_waived)
            .map(|(finding, _)| finding)
            .collect();
    }
    Ok(Watched { window, last, findings })
}

pub(super) fn save_workload(learnt: &Learnt, out: &Path) -> Result<(), Failure> {
    std::fs::create_dir_all(out).map_err(Failure::unwritable(out))?;
    let Learnt { yaml, paths, .. } = learnt;
    let heading = format!(
        "# Estimated from counters: jobs that load the fabric alike, and not the real ones. --seed {paths} fits best."
    );
    save(&out.join(WORKLOAD), &format!("{heading}\n{yaml}"))
}

pub(super) fn comparison(learnt: &Learnt) -> String {
    let rows = learnt.matches.iter().map(|figure| {
        let agrees = if figure.agrees() { "yes" } else { "NO" };
        [
            figure.job.clone(),
            figure.figure.clone(),
            figure.show(figure.observed),
            figure.show(figure.predicted),
            agrees.to_owned(),
        ]
    });
    format!(
        "The workload is learnt from counters. Its jobs have {} of the {} busy NICs.\n\n{}",
        learnt.simulated_nics,
        learnt.busy_nics,
        table(["JOB", "FIGURE", ">OBSERVED", ">SIMULATED", "AGREES"], rows)
    )
}
