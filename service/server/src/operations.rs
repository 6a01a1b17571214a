//! Planning, applying and listing changes. The command line and the API both come here, and both
//! show what these return.

use serde::{Deserialize, Serialize};
pub use weir_model::finding::Coverage;
use weir_model::{
    input::Source,
    params::Params,
    plan::{Change, Plan},
    reading::{Snapshot, Timestamp},
};
use weir_rollout::{
    Entry, Journal, Problem, Proposal, Request, State, Status, Step, Verdict, Writer,
    look_into_doubts, propose,
};

use crate::{Access, Config, Drivers, Exit, Failure};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    /// The parameters file's name and text.
    pub file: String,
    pub params: String,
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Planned {
    /// Absent if nothing was saved.
    pub id: Option<String>,
    pub changes: Vec<InWave>,
    pub warnings: Vec<String>,
    pub coverage: Coverage,
}

#[derive(Serialize, Deserialize)]
pub struct InWave {
    #[serde(flatten)]
    pub change: Change,
    pub wave: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Plans {
    pub plans: Vec<Progress>,
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub id: String,
    pub status: Status,
    pub time: Timestamp,
    pub actor: String,
    pub changes: Vec<WithStep>,
}

#[derive(Serialize, Deserialize)]
pub struct WithStep {
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub step: Step,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub plan: Progress,
    pub result: Verdict,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy)]
pub enum Order {
    Apply,
    RollBack { skip_conflicts: bool },
}

/// With a configuration, the plan is saved.
pub fn plan(
    config: Option<&Config>,
    snapshot: &Snapshot,
    request: &PlanRequest,
    actor: &str,
) -> Result<Planned, Failure> {
    let (params, lines) = Params::parse(&Source::new(&request.file, &request.params))?;
    let topology = config.and_then(|config| config.topology.as_ref());
    let Proposal { plan, warnings } = propose(&Request {
        params: &params,
        lines: &lines,
        snapshot,
        topology,
        force: request.force,
    })?;
    let id = config
        .filter(|_| !plan.is_empty())
        .map(|config| Journal::open(&config.state_dir)?.propose(&plan, actor))
        .transpose()?;
    let changes = plan.waves().iter().zip(1..).flat_map(|(changes, wave)| {
        changes.iter().map(move |change| InWave { change: change.clone(), wave })
    });
    Ok(Planned { id, changes: changes.collect(), warnings, coverage: Coverage::of(snapshot) })
}

/// `connect` adds whatever reaches devices that the configuration alone does not.
pub async fn carry_out(
    config: &Config,
    connect: impl Fn(Drivers) -> Drivers,
    id: &str,
    order: Order,
    actor: &str,
) -> Result<Outcome, Failure> {
    let read_only = format!(
        "{} has no `write`, so Weir only reads: add `write: {{allow: [ecn, dcqcn]}}`",
        config.file()
    );
    let allowed = config.allowed().ok_or_else(|| Failure::new(Exit::Refused, read_only))?;
    let mut journal = Journal::open(&config.state_dir)?;
    let drivers = connect(config.drivers_for(&journal.entry(id)?.plan, Access::Write)?);
    let writer = Writer::new(&mut journal, &drivers, id, allowed, actor)?;
    let report = match order {
        Order::Apply => writer.apply().await?,
        Order::RollBack { skip_conflicts } => writer.roll_back(skip_conflicts).await?,
    };
    Ok(Outcome { plan: report.entry.into(), result: report.verdict, problems: report.problems })
}

/// One plan, or all. The devices are asked about whatever a dead writer left in doubt.
pub async fn list(
    config: &Config,
    connect: impl Fn(Drivers) -> Drivers,
    id: Option<&str>,
) -> Result<Plans, Failure> {
    let journal = Journal::open(&config.state_dir)?;
    let ids = id.map_or_else(
        || journal.statuses().map(|all| all.into_iter().map(|(id, _)| id).collect()),
        |id| Ok(vec![id.to_owned()]),
    )?;
    let mut plans = Vec::new();
    for id in ids {
        let mut entry = journal.entry(&id)?;
        if entry.status.is_abandoned() {
            let drivers = connect(config.drivers_for(&entry.plan, Access::Read)?);
            look_into_doubts(&mut entry, &drivers).await;
        }
        plans.push(entry.into());
    }
    Ok(Plans { plans })
}

impl Planned {
    pub fn plan(&self) -> Plan {
        let waves = self.changes.chunk_by(|a, b| a.wave == b.wave);
        Plan::new(
            waves.map(|wave| wave.iter().map(|placed| placed.change.clone()).collect()).collect(),
        )
    }
}

impl Progress {
    pub fn count(&self, state: State) -> usize {
        self.changes.iter().filter(|change| change.step.state == state).count()
    }
}

impl From<Entry> for Progress {
    fn from(entry: Entry) -> Self {
        let changes = entry
            .changes()
            .map(|(change, step)| WithStep { change: change.clone(), step: step.clone() })
            .collect();
        Self { changes, id: entry.id, status: entry.status, time: entry.time, actor: entry.actor }
    }
}
