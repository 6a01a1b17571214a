use tempfile::TempDir;
use weir_model::{
    knobs::Knob,
    plan::ChangeKind::{Dcqcn, Ecn},
};
use weir_rollout::{Journal, Policy, Report, Writer, WriterError};

use crate::fabric::{Fabric, TUNED, plan};

/// Each step opens the journal afresh, as each command does.
pub(crate) struct Bench {
    pub(crate) fabric: Fabric,
    pub(crate) policy: Policy,
    pub(crate) folder: TempDir,
    pub(crate) id: String,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let mut bench = Self {
            fabric: Fabric::new(),
            policy: Policy { allow: vec![Ecn, Dcqcn], ..Policy::default() },
            folder: TempDir::new().unwrap(),
            id: String::new(),
        };
        bench.id = bench.propose(TUNED);
        bench
    }

    pub(crate) fn journal(&self) -> Journal {
        Journal::open(self.folder.path()).unwrap()
    }

    pub(crate) fn propose(&self, params: &str) -> String {
        let proposal = plan(params, &self.fabric.devices().now, None, false).unwrap();
        self.journal().propose(&proposal.plan, "tester").unwrap()
    }

    pub(crate) async fn apply_plan(&self, id: &str) -> Result<Report, WriterError> {
        Writer::new(&mut self.journal(), &self.fabric, id, &self.policy, "tester")?.apply().await
    }

    pub(crate) async fn apply(&self) -> Report {
        self.apply_plan(&self.id).await.unwrap()
    }

    pub(crate) async fn roll_back(&self, skip_conflicts: bool) -> Report {
        let mut journal = self.journal();
        Writer::new(&mut journal, &self.fabric, &self.id, &self.policy, "tester")
            .unwrap()
            .roll_back(skip_conflicts)
            .await
            .unwrap()
    }

    /// Drops the work where it stands after so many moments. False if it ended before that.
    pub(crate) async fn kill_after(
        &self,
        moments: usize,
        work: impl Future<Output = Report>,
    ) -> bool {
        self.fabric.devices().moments_left = Some(moments);
        let killed =
            tokio::select! { _ = work => false, () = self.fabric.frozen.notified() => true };
        self.fabric.devices().moments_left = None;
        killed
    }

    pub(crate) fn is_as_it_was(&self) -> bool {
        self.fabric.devices().now == self.fabric.original
    }

    pub(crate) fn changes_to_go(&self) -> usize {
        plan(TUNED, &self.fabric.devices().now, None, false).unwrap().plan.changes().count()
    }

    pub(crate) fn edit_by_hand(&self, value: u32) {
        self.fabric.devices().now[4].ports[0]
            .dcqcn
            .as_mut()
            .unwrap()
            .mlx5
            .0
            .insert(Knob::AdditiveStep, value);
    }
}
