//! A virtual lab that can be steered, with the brake and the balancing loop on it.

use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;
use weir_app::JournalExecutor;
use weir_control::{
    LoopInput, Mode,
    balancing::{BalancingConfig, BalancingLoop},
    brake::{Brake, BrakeConfig},
};
use weir_inspection::{Expected, Inspector};
use weir_lab::{Hardware, Setup, Telemetry, VirtualFleet, Watching};
use weir_model::{fleet::Fleet, plan::ChangeKind, reading::Snapshot, topology::Topology};
use weir_rollout::Policy;

use crate::troubled::at_once;

/// It polls once a second.
pub struct Rig {
    pub fleet: VirtualFleet,
    pub brake: Brake,
    pub balancing: BalancingLoop,
    pub policy: Policy,
    pub folder: TempDir,
    pub topology: Arc<Topology>,
    inspector: Inspector,
}

impl Rig {
    /// The brake is on `auto`, and balancing is off.
    pub fn new(setup: &Setup, time_scale: u64) -> Result<Self> {
        let (watching, topology) = (
            Watching { telemetry: Telemetry::Full, interval_seconds: 1, silent_share: 0.0 },
            Arc::new(setup.topology().clone()),
        );
        Ok(Self {
            fleet: VirtualFleet::new(setup, watching, Hardware::default()).steerable(time_scale),
            brake: Brake::new(
                BrakeConfig { mode: Mode::Auto, ..Default::default() },
                topology.clone(),
                None,
            ),
            balancing: BalancingLoop::new(
                BalancingConfig { mode: Mode::Off, ..Default::default() },
                topology.clone(),
                None,
            ),
            policy: Policy {
                allow: vec![ChangeKind::Rate, ChangeKind::Routes],
                ..Policy::default()
            },
            folder: TempDir::new()?,
            topology,
            inspector: Inspector::new(Expected::default()),
        })
    }

    pub fn step(&mut self) -> Result<()> {
        self.step_with(|_| {})
    }

    /// One poll, which `distort` may change before the loops see it.
    pub fn step_with(&mut self, distort: impl FnOnce(&mut Snapshot)) -> Result<()> {
        let mut snapshot = at_once(self.fleet.poll())?;
        distort(&mut snapshot);
        let seen = LoopInput {
            snapshot: &snapshot,
            findings: &self.inspector.inspect(&snapshot).findings,
            steps: &[],
            cluster: None,
        };
        let executor = JournalExecutor::new(self.folder.path(), &self.fleet, &self.policy);
        at_once(self.brake.step(seen, &executor))?;
        at_once(self.balancing.step(seen, &executor))
    }

    /// Each capped port as `DEVICE:PORT`, with its Mb/s.
    pub fn caps(&self) -> Vec<(String, u32)> {
        let mut caps = Vec::new();
        for device in self.fleet.settings() {
            caps.extend(device.ports.iter().filter_map(|port| {
                Some((
                    format!("{}:{}", device.name, port.name),
                    port.rate_cap_mbps.filter(|&mbps| mbps > 0)?,
                ))
            }));
        }
        caps
    }
}
