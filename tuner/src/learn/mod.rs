//! Estimates the workload from a window of telemetry, and says whether the twin can be trusted with it.

mod agreement;
mod cohorts;
mod fit;
mod guess;

use serde::{Deserialize, Serialize};
use weir_model::{
    finding::{Check, Finding, Severity},
    input::{InputError, Source},
    params::Params,
    reading::Snapshot,
    routes::Routes,
    topology::Topology,
    units::Bytes,
    workload::Workload,
};
pub use weir_model::{
    meter::{Measure, Meter, Window},
    partition::Partition,
};
use weir_twin::{Equipment, Scenario};

use self::fit::{Fit, Fitter};
pub use self::{
    agreement::{Match, is_congested},
    cohorts::{Cohort, cohorts, is_busy},
};
use crate::stress::INCAST_SENDERS;

/// The share of NICs whose traffic must be known.
const LEAST_COVERAGE: f64 = 0.9;

/// Jobs under which the twin shows what the fabric did, as far as `matches` agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Learnt {
    /// As a workload file.
    pub yaml: String,
    /// The seed whose paths fit best.
    pub paths: u64,
    pub matches: Vec<Match>,
    /// How many NICs the jobs have, and how many busy ones they stand for.
    pub simulated_nics: usize,
    pub busy_nics: usize,
}

/// Why nothing is proposed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the traffic of only {0} of {1} NICs is known")]
    Unseen(usize, usize),
    #[error("the fabric is idle")]
    Idle,
    #[error("no device counts marks, CNPs or pauses, so bursts cannot be told from steady traffic")]
    Blind,
    #[error("nothing is marked or paused, so DCQCN is not at work")]
    Uncongested,
    #[error("tuning would only hide a fault, which must be mended or waived first: {0}")]
    Fault(String),
    #[error("the twin does not show what the fabric does: {0}")]
    Disagreement(String),
    #[error("{0}")]
    Input(String),
}

/// The best fit, and then any other that agrees too. `running` is what the fabric ran during the window.
pub fn learn(
    routes: &Routes,
    equipment: Equipment,
    running: &Params,
    observed: &Window,
) -> Result<(Learnt, Option<Learnt>), Refusal> {
    let topology = routes.topology();
    let cohorts = congested_cohorts(routes, observed)?;
    let busy_nics = distinct_nics(&cohorts);
    let sample = guess::sample(topology, observed, cohorts);
    let (simulated_nics, fitter) =
        (distinct_nics(&sample), Fitter { routes, equipment, running, observed });
    let fit = fitter.fit(sample)?;
    let learnt = |fit: Fit| Learnt {
        yaml: fitter.workload(&fit).text().to_owned(),
        paths: fit.seed,
        matches: fit.matches,
        simulated_nics,
        busy_nics,
    };
    let other = fitter.with_long_bursts(&fit).map(learnt).filter(|other| other.check().is_ok());
    Ok((learnt(fit), other))
}

/// Every cohort, if any of them is congested.
pub fn congested_cohorts(routes: &Routes, observed: &Window) -> Result<Vec<Cohort>, Refusal> {
    let topology = routes.topology();
    let (seen, all) = (
        topology.nics().filter(|&nic| observed.seconds(nic) > 0.0).count(),
        topology.nics().count(),
    );
    if (seen as f64) < LEAST_COVERAGE * all as f64 {
        return Err(Refusal::Unseen(seen, all));
    }
    let cohorts = cohorts(topology, observed);
    match cohorts.iter().map(|cohort| is_congested(topology, cohort, observed)).max() {
        None => Err(Refusal::Idle),
        Some(None) => Err(Refusal::Blind),
        Some(Some(false)) => Err(Refusal::Uncongested),
        Some(Some(true)) => Ok(cohorts),
    }
}

fn distinct_nics(cohorts: &[Cohort]) -> usize {
    std::collections::BTreeSet::from_iter(cohorts.iter().flat_map(Cohort::nics)).len()
}

/// Where the topology gives no switch's buffer: that with which the twin pauses as early as the switches say.
pub fn buffer_shown(topology: &Topology, snapshot: &Snapshot) -> Option<Bytes> {
    /// Two ports that each hold an eighth of the free pool hold a fifth of it between them.
    const POOL_OVER_DEPTH: u64 = 5;
    let ports = snapshot.readings.iter().flat_map(|reading| &reading.device.ports);
    let depth = ports.filter_map(|port| port.pause_depth).min()?;
    let is_unsaid = topology.devices().all(|(_, device)| device.buffer.is_none());
    is_unsaid.then(|| Bytes(depth.0.saturating_mul(POOL_OVER_DEPTH)))
}

/// Refuses at the first finding that slows traffic or blinds us, for a cause that no parameter mends.
pub fn check_health<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<(), Refusal> {
    use Check::*;
    let would_hide = |finding: &&Finding| {
        let is_of_that_kind = matches!(
            finding.check,
            PfcMismatch
                | DscpMismatch
                | MtuMismatch
                | SpeedMismatch
                | Miswired
                | DcqcnOff
                | EcnNotInEffect
                | CountersFrozen
                | HeadroomShort
                | LinkDown
                | LinkFlap
                | CrcErrors
                | FecUncorrectable
                | LosslessDrops
                | Retransmits
                | PcieStall
                | PauseStorm
                | SlowReceiver
                | Deadlock
                | CnpPathBroken
        );
        is_of_that_kind && finding.severity >= Severity::Warning && finding.until.is_none()
    };
    let fault = findings.into_iter().find(would_hide);
    fault.map_or(Ok(()), |fault| Err(Refusal::Fault(format!("{} ({})", fault.summary, fault.key))))
}

impl Learnt {
    pub fn check(&self) -> Result<(), Refusal> {
        let worst = self
            .matches
            .iter()
            .filter(|figure| !figure.agrees())
            .max_by(|a, b| a.misfit.total_cmp(&b.misfit));
        worst.map_or(Ok(()), |worst| {
            let [observed, predicted] =
                [worst.observed, worst.predicted].map(|value| worst.show(value));
            Err(Refusal::Disagreement(format!(
                "for {}, \"{}\" is {observed} on the fabric and {predicted} in the twin",
                worst.job, worst.figure
            )))
        })
    }

    /// What to tune for, and then one safeguard: a wide incast. A winner of one fit on its own paths
    /// gains the most where that fit is right. One that wins under `doubts` too, and on any paths, gains more surely.
    pub fn scenarios(
        &self,
        routes: &Routes,
        equipment: Equipment,
        doubts: Option<&[Self]>,
    ) -> Result<Vec<Scenario>, InputError> {
        let scenario_of = |learnt: &Self| {
            let workload =
                Workload::parse(&Source::new("the learnt workload", &learnt.yaml), routes)?;
            Scenario::new(routes.clone(), workload, equipment)
        };
        let on_any_paths = scenario_of(self)?;
        let (mut scenarios, incast) =
            (vec![on_any_paths.with_paths_of(self.paths)], on_any_paths.incast(INCAST_SENDERS)?);
        for other in doubts.into_iter().flatten() {
            scenarios.push(scenario_of(other)?.with_paths_of(other.paths));
        }
        scenarios.extend(doubts.map(|_| on_any_paths).into_iter().chain([incast]));
        Ok(scenarios)
    }
}

impl From<InputError> for Refusal {
    fn from(error: InputError) -> Self {
        Self::Input(error.to_string())
    }
}
