//! A corrupting or flapping link between switches.

use std::collections::BTreeSet;

use weir_model::{
    plan::{Change, Setting, Value},
    topology::PortId,
};
use weir_orchestrator::shares::objection;

use super::{Fault, RepairInput, RepairLoop};
use crate::Executor;

impl RepairLoop {
    /// An error says why a person is needed.
    pub(super) async fn repair_link(
        &mut self,
        link: PortId,
        fault: &Fault,
        input: &RepairInput<'_, impl Executor>,
    ) -> Result<(), String> {
        // Its finding outlasts the errors, so one that is back on probation must have new ones.
        if !self.is_confirmed(link)
            || self
                .repairs
                .get(&link)
                .is_some_and(|repair| repair.shut.is_some() || !repair.has_relapsed)
        {
            return Ok(());
        }
        self.cannot_spare(link, input).map_or(Ok(()), Err)?;
        self.check_limits(link, input.now)?;
        self.has_moved_a_link |= self.shut(link, fault, input).await?;
        Ok(())
    }

    /// Links that Weir has shut count as out, whether or not a poll shows that yet.
    pub(super) fn cannot_spare(
        &self,
        link: PortId,
        input: &RepairInput<'_, impl Executor>,
    ) -> Option<String> {
        let shut = self
            .repairs
            .iter()
            .filter(|(_, repair)| repair.shut.is_some())
            .flat_map(|(&link, _)| [link, link.peer()]);
        let out: BTreeSet<PortId> = input.ports.out().into_iter().chain(shut).collect();
        objection(&self.view.whole, &out, link, self.settings.min_paths)
    }

    pub(super) async fn shut(
        &mut self,
        link: PortId,
        fault: &Fault,
        input: &RepairInput<'_, impl Executor>,
    ) -> Result<bool, String> {
        if self.unhelped.contains_key(&link) {
            return Err("shutting its port did not help".to_owned());
        }
        let Some(target) = input.ports.switch_port(link) else {
            return if input.ports.is_up(link) {
                Err("no switch shows whether its port is enabled".to_owned())
            } else {
                Ok(false)
            };
        };
        let what = format!("shut {target}");
        let change = Change::new(
            target,
            Setting::Enabled,
            [true, false].map(|enabled| Some(Value::Flag(enabled))),
            fault.reason.clone(),
        );
        self.carry_out((link, fault), change, what, input).await
    }
}
