//! The repair loop on a virtual clock, with an executor that only records what it is asked.

#![allow(clippy::unwrap_used)]

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::FutureExt;
use weir_control::{
    Action, ActivePlan, Executor, ExecutorError, LoopInput, Mode, Outcome, TrialLock, TuningMemory,
    repair::{RepairConfig, RepairLoop},
};
use weir_model::{
    finding::{Check, Finding, Severity},
    plan::{Change, ChangeKind, Plan},
    reading::{Description, PortInfo, Reading, Snapshot},
    topology::{PortId, Topology, generate::Blueprint},
    units::{BitRate, Timestamp},
};
use weir_rollout::{PlanOrigin, Policy, Status};

const POLL: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Recorder {
    policy: Policy,
    now: Timestamp,
    failure: Option<ExecutorError>,
    plans: RefCell<BTreeMap<String, (Plan, Status, Timestamp)>>,
    /// The second of each action, and the status that it asked for.
    actions: RefCell<Vec<(i64, Status)>>,
}

impl Executor for Recorder {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn propose(
        &self,
        _: &str,
        plan: &Plan,
        _: Option<PlanOrigin>,
    ) -> Result<String, ExecutorError> {
        let new = (plan.clone(), Status::Planned, self.now);
        self.plans.borrow_mut().entry(plan.id()).or_insert(new);
        Ok(plan.id())
    }

    async fn execute(&self, _: &str, id: &str, action: Action<'_>) -> Result<(), ExecutorError> {
        let status = match action {
            Action::Confirm => Status::Applied,
            Action::Undo => Status::RolledBack,
            Action::Try { .. } | Action::TakeOver(_) => panic!("a repair is never a trial"),
        };
        self.actions.borrow_mut().push((self.now.as_second(), status));
        self.failure.clone().map_or(Ok(()), Err)?;
        let mut plans = self.plans.borrow_mut();
        let stored = plans.get_mut(id).unwrap();
        (stored.1, stored.2) = (status, self.now);
        Ok(())
    }

    fn status(&self, id: &str) -> Result<Option<Status>, ExecutorError> {
        Ok(self.plans.borrow().get(id).map(|stored| stored.1))
    }

    fn active_plans(&self, _: &str) -> Result<Vec<ActivePlan>, ExecutorError> {
        let plans = self.plans.borrow().clone().into_iter();
        let plans = plans.map(|(id, (plan, status, since))| ActivePlan { id, status, since, plan });
        Ok(plans.filter(|plan| plan.status == Status::Applied).collect())
    }

    fn changes_in_force(&self) -> Result<Vec<Change>, ExecutorError> {
        let plans = self.active_plans("")?;
        Ok(plans.iter().flat_map(|active| active.plan.changes().cloned()).collect())
    }

    fn check_permitted(&self, _: &str) -> Result<(), ExecutorError> {
        Ok(())
    }

    async fn check_other_sites(&self) -> Result<(), ExecutorError> {
        Ok(())
    }

    fn begin_trial(&self, _: &str) -> Result<Box<dyn TrialLock>, ExecutorError> {
        panic!("a repair is never a trial")
    }

    fn save_memory(&self, _: &TuningMemory) -> Result<(), ExecutorError> {
        panic!("only tuning has a memory")
    }
}

/// Two leaves under four spines.
struct Fabric {
    topology: Arc<Topology>,
    repair: RepairLoop,
    executor: Recorder,
}

impl Fabric {
    fn new(mode: Mode) -> Self {
        let topology =
            Arc::new(Blueprint::leaf_spine(2, 2, 4, BitRate::gbps(100)).build().unwrap());
        let config = RepairConfig { fabric_link: mode, ..RepairConfig::default() };
        let policy = Policy { allow: vec![ChangeKind::Ports], ..Policy::default() };
        let executor = Recorder { policy, ..Recorder::default() };
        Self { repair: RepairLoop::new(config, topology.clone()), topology, executor }
    }

    fn shut_ports(&self) -> Vec<String> {
        let changes = self.executor.changes_in_force().unwrap();
        changes
            .iter()
            .map(|Change { target, .. }| format!("{}:{}", target.device, target.part))
            .collect()
    }

    fn snapshot(&self) -> Snapshot {
        let (topology, time, shut) = (&self.topology, self.executor.now, self.shut_ports());
        let is_enabled = |port| !shut.contains(&topology.name_of(port).to_string());
        let info = |&port: &PortId| PortInfo {
            name: topology.name_of(port).port,
            up: Some(is_enabled(port) && is_enabled(port.peer())),
            enabled: Some(is_enabled(port)),
            ..PortInfo::default()
        };
        let readings = topology.devices().map(|(id, device)| {
            let ports = topology.ports_of(id).iter().map(info).collect();
            let device = Description { ports, ..Description::new(&device.name, device.kind) };
            Reading::new(device, time, Default::default())
        });
        Snapshot { time, readings: readings.collect(), silent: Vec::new() }
    }

    /// Polls while so many of the first leaf's uplinks have CRC errors.
    fn run(&mut self, polls: usize, faulty: usize) {
        let ports = self.topology.ports_of(self.topology.find_device("leaf01").unwrap());
        let uplinks = ports.iter().filter(|port| !self.topology.is_nic(port.peer()));
        let finding = |&port| {
            let (name, now) = (self.topology.name_of(port), self.executor.now);
            Finding::new(Check::CrcErrors, Severity::Warning, &name.device, Some(&name.port), now)
        };
        let findings: Vec<Finding> = uplinks.take(faulty).map(finding).collect();
        for _ in 0..polls {
            self.executor.now += POLL;
            let snapshot = &self.snapshot();
            let input = LoopInput { snapshot, findings: &findings, steps: &[], cluster: None };
            self.repair.step(input, &self.executor).now_or_never().unwrap();
        }
    }

    fn outcomes(&self) -> Vec<Outcome> {
        self.repair.status().events.iter().map(|event| event.outcome).collect()
    }
}

#[test]
fn a_link_is_shut_at_its_third_bad_poll_and_enabled_after_half_an_hour() {
    let mut fabric = Fabric::new(Mode::Auto);
    fabric.run(3, 1);
    fabric.run(400, 0);
    assert_eq!(fabric.executor.actions.take(), [(30, Status::Applied), (1830, Status::RolledBack)]);
    assert_eq!(fabric.outcomes(), [Outcome::Repaired, Outcome::Kept, Outcome::Released]);
    assert_eq!(fabric.repair.status().detail, "the loop itself holds nothing out of service");
}

#[test]
fn a_fault_that_never_lasts_three_polls_is_left_alone() {
    let mut fabric = Fabric::new(Mode::Auto);
    for _ in 0..10 {
        fabric.run(2, 1);
        fabric.run(1, 0);
    }
    assert!(fabric.executor.plans.take().is_empty());
}

#[test]
fn advice_is_given_once_and_asks_for_no_action() {
    let mut fabric = Fabric::new(Mode::Advise);
    fabric.run(20, 1);
    assert_eq!(fabric.outcomes(), [Outcome::Advised]);
    assert_eq!(fabric.executor.actions.take(), []);
}

#[test]
fn a_leaf_keeps_half_of_its_uplinks_and_a_person_is_called_for_the_rest() {
    let mut fabric = Fabric::new(Mode::Auto);
    fabric.run(10, 3);
    assert_eq!(fabric.shut_ports().len(), 2);
    assert_eq!(fabric.repair.findings("weir").len(), 1);
}

#[test]
fn four_faults_at_once_halt_all_repairs() {
    let mut fabric = Fabric::new(Mode::Auto);
    fabric.run(10, 4);
    fabric.run(10, 1);
    assert_eq!(fabric.executor.actions.take(), []);
    assert!(fabric.repair.findings("weir")[0].summary.starts_with("Repairs have stopped"));
}

#[test]
fn a_busy_writer_is_asked_at_every_poll_and_a_failed_write_is_not_repeated() {
    for (failure, attempts, calls) in [
        (ExecutorError::Busy("busy".to_owned()), 8, 0),
        (ExecutorError::Failed("refused".to_owned()), 1, 1),
    ] {
        let mut fabric = Fabric::new(Mode::Auto);
        fabric.executor.failure = Some(failure);
        fabric.run(10, 1);
        assert_eq!(fabric.executor.actions.take().len(), attempts);
        assert_eq!(fabric.repair.findings("weir").len(), calls);
    }
}

#[test]
fn a_node_that_cannot_be_drained_is_explained_by_its_one_cause() {
    let elsewhere = weir_model::cluster::Cluster::default();
    for (can_drain, cluster, cause) in [
        (false, None, "there is no scheduler that can drain gpu001"),
        (true, None, "the scheduler does not answer, and `weir jobs` says why"),
        (true, Some(&elsewhere), "the scheduler has no node gpu001"),
    ] {
        let mut fabric = Fabric::new(Mode::Auto);
        let config = RepairConfig { nic_link: Mode::Auto, can_drain, ..RepairConfig::default() };
        fabric.repair = RepairLoop::new(config, fabric.topology.clone());
        let findings = &[Finding::new(
            Check::CrcErrors,
            Severity::Warning,
            "gpu001",
            Some("eth0"),
            fabric.executor.now,
        )];
        for _ in 0..3 {
            fabric.executor.now += POLL;
            let input = LoopInput { snapshot: &fabric.snapshot(), findings, steps: &[], cluster };
            fabric.repair.step(input, &fabric.executor).now_or_never().unwrap();
        }
        assert_eq!(
            fabric.repair.findings("weir")[0].summary,
            format!("crc-errors at gpu001:eth0 is not repaired: {cause}")
        );
    }
}
