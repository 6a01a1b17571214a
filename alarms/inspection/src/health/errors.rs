//! Counters that should stand still.

use weir_model::{
    counters::Counter,
    finding::{Check, Finding, Severity},
};

use super::episodes::Episodes;
use crate::{fabric::Fabric, findings::Findings, inspector::Family, words::counted};

#[derive(Default)]
pub(crate) struct Errors(Episodes);

impl Family for Errors {
    fn inspect(&mut self, fabric: &Fabric<'_>, findings: &mut Findings) {
        self.0.end_quiet_ones(fabric.now());
        for device in fabric.devices() {
            for (port, key, increase) in device.increases(Counter::RxCrcErrors) {
                self.0.count(port, key, increase, fabric.now());
            }
        }
        for (port, episode) in self.0.iter(fabric) {
            findings.add(Finding {
                since: episode.since,
                summary: format!(
                    "{} received {}",
                    port.name(),
                    counted(episode.events(), "damaged frame")
                ),
                action: "Clean or replace the cable, then the modules.".to_owned(),
                evidence: episode.evidence(),
                affected: port.ends().map(|end| end.name()).collect(),
                ..port.finding(Check::CrcErrors, Severity::Warning)
            });
        }
    }
}
