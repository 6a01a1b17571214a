//! Plans, approvals, freezes and the audit trail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    finding::Coverage,
    fleet::Unreached,
    plan::{Change, Plan},
    topology::PortName,
    units::{Nanos, Timestamp},
};
use weir_rollout::{AuditEntry, Measurement, PlanOrigin, Problem, State, Status, Step, Verdict};

pub const DEFAULT_APPROVAL: Nanos = Nanos::seconds(4 * 3600);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    /// The parameters file's name and text.
    pub file: String,
    pub params: String,
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoutesRequest {
    /// Each is the ports by which a flow leaves, from its NIC on. Weir's routes that none of them needs are removed.
    pub paths: Vec<Vec<PortName>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Planned {
    /// Absent if nothing was saved.
    pub id: Option<String>,
    pub changes: Vec<PlannedChange>,
    pub warnings: Vec<String>,
    pub coverage: Coverage,
    #[serde(default)]
    pub persistence: Vec<Persistence>,
    #[serde(default)]
    pub needs_approval: bool,
    /// The devices that would not undo a trial by themselves, if Weir died during it.
    #[serde(default)]
    pub no_timed_rollback: Vec<String>,
    #[serde(default)]
    pub origin: Option<PlanOrigin>,
}

/// How long a write lasts on some of a plan's devices.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Persistence {
    pub devices: Vec<String>,
    pub survives_reboot: bool,
    /// The device saves all of its configuration, with whatever other people have left unsaved.
    pub saves_configuration: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PlannedChange {
    #[serde(flatten)]
    pub change: Change,
    pub wave: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Plans {
    pub plans: Vec<PlanProgress>,
    #[serde(default)]
    pub frozen: Option<AuditEntry>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PlanProgress {
    pub id: String,
    pub status: Status,
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub actor: String,
    pub changes: Vec<ChangeProgress>,
    #[serde(default)]
    pub origin: Option<PlanOrigin>,
    /// Oldest first.
    #[serde(default)]
    pub measurements: Vec<Measurement>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeProgress {
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub step: Step,
    #[serde(default)]
    pub wave: usize,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalRequest {
    #[schemars(with = "Option<String>")]
    pub from: Option<Timestamp>,
    #[serde(rename = "for_ns")]
    pub lasts: Option<Nanos>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Approved {
    #[serde(flatten)]
    pub approval: AuditEntry,
    #[serde(default)]
    pub origin: Option<PlanOrigin>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FreezeRequest {
    pub end: bool,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Freeze {
    pub frozen: Option<AuditEntry>,
    /// The servers of other sites that were not told.
    #[serde(default)]
    pub unreached: Vec<Unreached>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditTrail {
    /// Oldest first.
    #[serde(rename = "deeds")]
    pub entries: Vec<AuditEntry>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct WriteParams {
    pub id: String,
    /// Only writes and reads back.
    #[serde(default)]
    pub no_watch: bool,
    /// The shortest measurement: 10 s, or in a trial `tuning.block`.
    #[serde(rename = "watch_ns")]
    pub watch: Option<Nanos>,
    /// Applies in spite of critical findings.
    #[serde(default)]
    pub force: bool,
    /// In a rollback, leaves alone the values that somebody else has changed.
    #[serde(default)]
    pub skip_conflicts: bool,
    /// The answer is then lines of JSON, with the status 200. Each has `progress`, but for the last, which is the outcome or a failure.
    #[serde(default)]
    pub progress: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgressLine {
    pub progress: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WriteOutcome {
    #[serde(flatten)]
    pub plan: PlanProgress,
    pub result: Verdict,
    pub problems: Vec<Problem>,
    /// The servers of other sites that could not say whether they were changing too.
    #[serde(default)]
    pub unreached: Vec<Unreached>,
    /// What was wrong with the fabric, if that undid the plan.
    #[serde(default)]
    pub undone_because: Option<String>,
    /// What this order measured.
    #[serde(default)]
    pub measurement: Option<Measurement>,
}

impl Planned {
    pub fn plan(&self) -> Plan {
        from_numbered(self.changes.iter().map(|placed| (&placed.change, placed.wave)))
    }
}

impl PlanProgress {
    pub fn plan(&self) -> Plan {
        from_numbered(self.changes.iter().map(|placed| (&placed.change, placed.wave)))
    }

    pub fn count(&self, state: State) -> usize {
        self.changes.iter().filter(|change| change.step.state == state).count()
    }
}

fn from_numbered<'a>(changes: impl Iterator<Item = (&'a Change, usize)>) -> Plan {
    let changes: Vec<_> = changes.collect();
    let waves = changes.chunk_by(|a, b| a.1 == b.1);
    Plan::new(waves.map(|wave| wave.iter().map(|placed| placed.0.clone()).collect()).collect())
}
