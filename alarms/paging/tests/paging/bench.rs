//! Alarms that are shown one inspection every 10 s, with one receiver that accepts everything.

use std::time::Duration;

use weir_model::{
    finding::{Check, Coverage, Finding, Inspection, Severity, Unchecked},
    reading::Silent,
    topology::{DeviceKind, Topology},
    units::Timestamp,
};
use weir_paging::{Alarm, Alarms, Event, Matcher, Orders, Policy, Route, Surroundings};

pub(crate) const NOTHING: [&str; 0] = [];

pub(crate) struct Bench {
    pub(crate) alarms: Alarms,
    pub(crate) policy: Policy,
    pub(crate) orders: Orders,
    pub(crate) topology: Option<Topology>,
    pub(crate) silent: Vec<&'static str>,
    pub(crate) unchecked: Vec<Unchecked>,
    pub(crate) now: Timestamp,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let to = vec!["pager".to_owned()];
        let route = Route { severity: Severity::Warning, matcher: Matcher::default(), to };
        Self {
            alarms: Alarms::default(),
            policy: Policy { routes: vec![route], ..Policy::default() },
            orders: Orders::default(),
            topology: None,
            silent: Vec::new(),
            unchecked: Vec::new(),
            now: "2026-12-25T06:00:00Z".parse().unwrap(),
        }
    }

    /// Gives what the receiver is told, such as `critical link-down/leaf01/p1`.
    pub(crate) fn see(&mut self, times: usize, findings: &[Finding]) -> Vec<String> {
        for _ in 0..times {
            self.now = self.later(10);
            let silent = self.silent.iter().map(|&name| Silent {
                name: name.to_owned(),
                kind: DeviceKind::Switch,
                error: "timed out".to_owned(),
            });
            let inspection = Inspection {
                time: self.now,
                findings: findings.to_vec(),
                coverage: Coverage { silent: silent.collect(), ..Coverage::default() },
                unchecked: self.unchecked.clone(),
            };
            let around =
                Surroundings { topology: self.topology.as_ref(), ..Surroundings::default() };
            self.alarms.observe(&inspection, &around, &self.policy, &self.orders, self.now);
        }
        self.told("pager")
    }

    pub(crate) fn told(&mut self, receiver: &str) -> Vec<String> {
        let mut told = Vec::new();
        while let Some(message) = self.alarms.outbox.ready(receiver).first().copied().cloned() {
            self.alarms.outbox.remove(receiver, &message);
            told.push(match message.event {
                Event::Trigger { alarm, .. } => {
                    format!("{} {}", alarm.finding.severity, alarm.finding.key)
                }
                Event::Acknowledge { alarm, .. } => format!("acknowledged {}", alarm.finding.key),
                Event::Resolve { alarm, .. } => format!("resolved {}", alarm.finding.key),
                Event::Heartbeat { .. } | Event::Notice(_) => "heartbeat".to_owned(),
            });
        }
        told
    }

    pub(crate) fn first(&self) -> &Alarm {
        self.alarms.open().next().unwrap()
    }

    pub(crate) fn later(&self, seconds: u64) -> Timestamp {
        self.now.checked_add(Duration::from_secs(seconds)).unwrap()
    }
}

pub(crate) fn found(check: Check, severity: Severity, device: &str) -> Finding {
    Finding::new(check, severity, device, Some("p1"), Timestamp::UNIX_EPOCH)
}

pub(crate) fn down(device: &str) -> [Finding; 1] {
    [found(Check::LinkDown, Severity::Critical, device)]
}
