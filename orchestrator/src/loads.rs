//! What each link carries in one step.

use weir_model::{
    topology::PortId,
    units::{Bytes, Nanos},
};

use crate::{Demand, Network, Path};

/// The links' loads in bytes, by the port that sends them.
#[derive(Clone, Debug, PartialEq)]
pub struct Loads(pub Vec<f64>);

/// The link that is busy for longest. Where speeds differ, another may carry more.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peak {
    pub port: Option<PortId>,
    pub bytes: Bytes,
    pub nanos: f64,
}

impl Loads {
    pub fn of<'a>(
        network: &Network,
        demands: &[Demand],
        paths: impl IntoIterator<Item = impl std::borrow::Borrow<Path> + 'a>,
    ) -> Self {
        let mut loads = vec![0.0; network.topology().ports().len()];
        for (demand, path) in demands.iter().zip(paths) {
            path.borrow().iter().for_each(|port| loads[port.index()] += demand.size.0 as f64);
        }
        Self(loads)
    }

    pub fn peak(&self, network: &Network) -> Peak {
        self.peak_among(network, |_| true)
    }

    /// The busiest link between switches, which is all that paths can change.
    pub fn fabric_peak(&self, network: &Network) -> Peak {
        self.peak_among(network, |port| network.is_fabric(port))
    }

    pub(crate) fn nanos(&self, network: &Network, port: PortId) -> f64 {
        self.0[port.index()] * network.nanos_a_byte(port)
    }

    fn peak_among(&self, network: &Network, counts: impl Fn(PortId) -> bool) -> Peak {
        let ports =
            network.topology().ports().filter(|&port| counts(port) && self.0[port.index()] > 0.0);
        let peaks = ports.map(|port| Peak {
            port: Some(port),
            bytes: Bytes(self.0[port.index()] as u64),
            nanos: self.nanos(network, port),
        });
        peaks.max_by(|a, b| a.nanos.total_cmp(&b.nanos)).unwrap_or_default()
    }
}

impl Peak {
    pub fn time(&self) -> Nanos {
        Nanos(self.nanos.round() as u64)
    }

    /// What its link would carry in so long.
    pub fn lasting(&self, network: &Network, nanos: f64) -> Self {
        Self {
            bytes: Bytes(
                self.port.map_or(0.0, |port| nanos / network.nanos_a_byte(port)).round() as u64
            ),
            nanos,
            ..*self
        }
    }
}
