//! A virtual lab with a tuning loop on it, and ways to look at both from outside.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use tempfile::TempDir;
use weir_app::{JournalExecutor, load_tuning_memory};
use weir_control::{
    LoopInput, Mode,
    tuning::{Candidate, Found, Search, TuningConfig, TuningLoop},
};
use weir_inspection::{Expected, Inspector};
use weir_lab::{Telemetry, VirtualFleet, Watching};
use weir_model::{
    counters::Counter,
    finding::Finding,
    fleet::Fleet,
    knobs::Knob,
    params::{ParamLines, Params},
    plan::ChangeKind,
    reading::Snapshot,
    topology::DeviceKind,
    units::Bytes,
    workload::StepReport,
};
use weir_rollout::{Bounds, Policy, Request, propose};

use super::fabrics::Fabric;
use crate::{statistics::mean, troubled::at_once};

pub const POLLS_A_MINUTE: usize = 12;

/// The usual ones, with less waiting between trials, and a canary of any size.
pub fn settings() -> TuningConfig {
    let (window, rest) = (Duration::from_mins(2), Duration::from_mins(2));
    TuningConfig { mode: Mode::Auto, window, rest, max_canary: 1.0, ..TuningConfig::default() }
}

/// Bounds that allow all that a device holds.
fn widest_bounds() -> Bounds {
    let (mut bounds, thresholds) = (Bounds::default(), Some(Bytes(0)..=Bytes(u64::MAX)));
    bounds.knobs.extend(Knob::ALL.iter().map(|&knob| (knob, knob.range_on(None))));
    (bounds.curve.kmin, bounds.curve.kmax) = (thresholds.clone(), thresholds);
    bounds
}

pub struct Lab {
    pub fleet: VirtualFleet,
    /// What the NICs had sent by each poll, in all.
    pub(super) sent: Vec<f64>,
}

pub struct Rig {
    pub lab: Lab,
    pub tuning: TuningLoop,
    pub policy: Policy,
    pub folder: TempDir,
    /// Whether the loop is told the jobs' step times.
    pub reports_steps: bool,
    inspector: Inspector,
}

/// One poll, as the loop will be told of it.
pub struct News {
    pub snapshot: Snapshot,
    pub findings: Vec<Finding>,
    pub steps: Vec<StepReport>,
}

impl Lab {
    pub fn new(fabric: &Fabric) -> Result<Self> {
        let watching =
            Watching { telemetry: Telemetry::Full, interval_seconds: 5, silent_share: 0.0 };
        Ok(Self {
            fleet: VirtualFleet::new(&fabric.setup()?, watching, fabric.hardware),
            sent: Vec::new(),
        })
    }

    pub fn poll(&mut self) -> Result<Snapshot> {
        let snapshot = at_once(self.fleet.poll())?;
        let hosts =
            snapshot.readings.iter().filter(|reading| reading.device.kind == DeviceKind::Host);
        let columns = hosts.filter_map(|host| host.counters.column(Counter::TxBytes.of_port()));
        self.sent
            .push(columns.flat_map(|column| column.values()).map(|(_, bytes)| bytes as f64).sum());
        Ok(snapshot)
    }

    pub fn polls(&self) -> usize {
        self.sent.len()
    }

    /// Behind Weir's back, as somebody with a script would.
    pub fn set(&mut self, params: &Params) -> Result<()> {
        let (snapshot, lines) = (&self.poll()?, &ParamLines::default());
        let request =
            Request { params, lines, snapshot, topology: None, force: false, max_wave: None };
        for change in propose(&request)?.plan.changes() {
            at_once(self.fleet.set(&change.target, change.setting, change.new))??;
        }
        Ok(())
    }

    /// The mean of the jobs' step times in seconds, over so many polls that follow a minute of settling.
    pub fn step_time(&mut self, polls: usize) -> Result<f64> {
        (0..POLLS_A_MINUTE).try_for_each(|_| self.poll().map(drop))?;
        self.fleet.take_steps();
        (0..polls).try_for_each(|_| self.poll().map(drop))?;
        let mut jobs: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for step in self.fleet.take_steps() {
            jobs.entry(step.job).or_default().push(step.took.as_seconds());
        }
        Ok(mean(&jobs.values().map(|steps| mean(steps)).collect::<Vec<_>>()))
    }
}

impl Rig {
    pub fn new(fabric: &Fabric, settings: TuningConfig) -> Result<Self> {
        let folder = TempDir::new()?;
        let tuning = TuningLoop::new(
            settings,
            fabric.topology()?.into(),
            load_tuning_memory(folder.path())?,
        );
        Ok(Self {
            lab: Lab::new(fabric)?,
            tuning,
            policy: Policy {
                allow: vec![ChangeKind::Ecn, ChangeKind::Dcqcn],
                bounds: widest_bounds(),
                ..Policy::default()
            },
            folder,
            reports_steps: false,
            inspector: Inspector::new(Expected::default()),
        })
    }

    pub fn news(&mut self) -> Result<News> {
        let snapshot = self.lab.poll()?;
        let mut steps = self.lab.fleet.take_steps();
        steps.retain(|_| self.reports_steps);
        Ok(News { findings: self.inspector.inspect(&snapshot).findings, snapshot, steps })
    }

    pub fn tell(&mut self, news: &News) -> Result<Option<Search>> {
        let executor = JournalExecutor::new(self.folder.path(), &self.lab.fleet, &self.policy);
        at_once(self.tuning.step(news.seen(), &executor))
    }

    /// One poll. The loop searches for itself, unless it is given its winner.
    pub fn step(&mut self, winner: Option<&Params>) -> Result<()> {
        let news = self.news()?;
        if let Some(search) = self.tell(&news)? {
            self.tuning.conclude(winner.map_or_else(|| search.run(&()), found));
        }
        Ok(())
    }
}

impl News {
    pub fn seen(&self) -> LoopInput<'_> {
        LoopInput {
            snapshot: &self.snapshot,
            findings: &self.findings,
            steps: &self.steps,
            cluster: None,
        }
    }
}

pub fn found(winner: &Params) -> Found {
    Found { learnt: None, candidate: Ok(Candidate { params: winner.clone(), gain: None }) }
}
