//! How the balancing loop and the brake see the fabric: its rates, its live links and its flows.

use std::{sync::Arc, time::Duration};

use weir_model::{
    meter::{Measure, Meter, Window},
    reading::Snapshot,
    routes::Routes,
    topology::{PortId, Topology},
    units::Timestamp,
    workload::Workload,
};
use weir_orchestrator::{Demand, Network};

const CLEANUP_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct FabricView {
    /// With every link up.
    pub(crate) whole: Network,
    pub(crate) meter: Meter,
    described: Vec<Demand>,
    cleaned_up_at: Timestamp,
}

impl FabricView {
    /// The workload stands in where there are no flow samples.
    pub(crate) fn new(topology: Arc<Topology>, workload: Option<&Workload>) -> Self {
        Self {
            meter: Meter::new(topology.clone()),
            whole: Network::new(Routes::new(topology)),
            described: workload.map(Demand::of_workload).unwrap_or_default(),
            cleaned_up_at: Timestamp::MIN,
        }
    }

    /// The network and its flows, without the links that are down, and the flows that these cut off.
    pub(crate) fn flows(&self, snapshot: &Snapshot, window: &Window) -> (Network, Vec<Demand>) {
        let mut routes = self.whole.routes().clone();
        routes.follow(snapshot);
        let (network, mut flows) =
            (Network::new(routes), Demand::of_window(window, &self.described));
        flows.retain(|flow| network.connects(flow.from, flow.to));
        (network, flows)
    }

    /// Whether it is time to look for plans that were left half made.
    pub(crate) fn is_cleanup_due(&mut self, now: Timestamp) -> bool {
        let is_due = now >= self.cleaned_up_at + CLEANUP_INTERVAL;
        self.cleaned_up_at = if is_due { now } else { self.cleaned_up_at };
        is_due
    }
}

/// What these NICs sent, in bits a second. Returns `None` if any of them was not read.
pub(crate) fn sent_by<'a>(
    window: &Window,
    nics: impl IntoIterator<Item = &'a PortId>,
) -> Option<f64> {
    nics.into_iter().map(|&nic| window.mean(nic, Measure::Bits)).sum()
}
