//! Finds where the congestion of a long link begins, who causes it and who only suffers, and what to cap.

use std::collections::{BTreeMap, BTreeSet};

use weir_model::{
    input::Invalid,
    invalid,
    meter::{Measure, Window},
    topology::PortId,
};

use crate::{Demand, Network};

/// A link is in trouble if it is paused for this share of the time, or marks this share of its packets.
const PAUSED: f64 = 0.01;
const MARKED: f64 = 0.001;
const PACKET_BITS: f64 = 8.0 * 4096.0;
/// The share of a root's capacity that is handed out. The rest lets its queue drain.
pub const FILL: f64 = 0.96;
const CERTAIN: f64 = 0.999;
/// A root shows at least this share of the worst one's congestion.
const COMPARABLE: f64 = 0.25;

pub struct Diagnosis {
    /// The ports at which the congestion begins, each with what it can carry, in bits a second.
    pub roots: Vec<(PortId, f64)>,
    /// NICs that are slowed, and send nothing that can reach a root.
    pub victims: BTreeSet<PortId>,
    /// NICs that would send more than their fair level through a root, each with all that it may send.
    pub culprits: BTreeMap<PortId, f64>,
    /// By NIC: the switch ports that its traffic may cross, with the bits a second that are expected there.
    crossings: BTreeMap<PortId, BTreeMap<PortId, Crossing>>,
}

#[derive(Clone, Copy, Default)]
struct Crossing {
    expected: f64,
    /// Of the flows that have no other way.
    certain: f64,
}

/// The long-haul ports that are paused, or mark.
pub fn troubled_links(network: &Network, window: &Window) -> Vec<PortId> {
    let topology = network.topology();
    let marks = |port| {
        window
            .mean(port, Measure::Marks)
            .zip(window.mean(port, Measure::Bits))
            .is_some_and(|(marks, bits)| marks > (MARKED * bits / PACKET_BITS).max(1.0))
    };
    topology
        .ports()
        .filter(|&port| {
            topology.link_of(port).long_haul
                && (paused(network, window, port) >= PAUSED || marks(port))
        })
        .collect()
}

/// Where only frames are counted, the most that it can be. Pauses and resumes are both counted.
fn paused(network: &Network, window: &Window, port: PortId) -> f64 {
    const MAX_PAUSE_BYTES: f64 = 65_535.0 * 64.0;
    let by_frames = || {
        Some(
            (window.mean(port, Measure::PauseFrames)? / 2.0
                * MAX_PAUSE_BYTES
                * network.nanos_a_byte(port)
                / 1e9)
                .min(1.0),
        )
    };
    window.mean(port, Measure::Paused).or_else(by_frames).unwrap_or(0.0)
}

impl Diagnosis {
    /// `flows` are in bytes a second. An error says why nobody should be capped.
    pub fn of(
        network: &Network,
        window: &Window,
        flows: &[Demand],
        links: &[PortId],
    ) -> Result<Self, Invalid> {
        let mut crossings: BTreeMap<PortId, BTreeMap<PortId, Crossing>> = BTreeMap::new();
        let mut suspects = BTreeSet::new();
        let is_paused = |port: PortId| paused(network, window, port) >= PAUSED;
        for flow in flows.iter().filter(|flow| network.connects(flow.from, flow.to)) {
            let (chances, bits) = (network.chances(flow.from, flow.to), 8.0 * flow.size.0 as f64);
            for &(port, chance) in &chances {
                let crossing = crossings.entry(flow.from).or_default().entry(port).or_default();
                crossing.expected += chance * bits;
                crossing.certain += if chance > CERTAIN { bits } else { 0.0 };
            }
            let mut onward = chances
                .iter()
                .map(|&(port, _)| port)
                .skip_while(|port| !links.contains(port))
                .peekable();
            let reach =
                if onward.peek().is_some_and(|&link| is_paused(link)) { usize::MAX } else { 1 };
            // A port that a switch pauses only passes congestion on.
            suspects.extend(
                onward.take(reach).filter(|&port| !is_paused(port) || !network.is_fabric(port)),
            );
        }
        if crossings.is_empty() {
            return Err("counters cannot tell culprits from victims: it takes flow samples, or a `workload`".into());
        }
        // The bursts that follow a pause fill, for a moment, even ports that have room for all their senders.
        let offered = |port: &PortId| {
            crossings
                .iter()
                .filter_map(|(&nic, ports)| {
                    Some(network.speed(nic) * ports.get(port)?.expected / sent(network, ports))
                })
                .sum::<f64>()
        };
        suspects.retain(|port| offered(port) > capacity(network, window, *port) / CERTAIN);
        let roots = roots(network, window, &suspects)
            .ok_or("no port beyond the link shows where the congestion begins")?;
        let reaches_a_root = |ports: &BTreeMap<PortId, Crossing>| {
            roots.iter().any(|(root, _)| ports.contains_key(root))
        };
        let suffers = |nic: PortId, ports: &BTreeMap<PortId, Crossing>| {
            is_paused(nic) || ports.keys().any(|&port| is_paused(port))
        };
        let victims = crossings
            .iter()
            .filter(|&(&nic, ports)| !reaches_a_root(ports) && suffers(nic, ports))
            .map(|(&nic, _)| nic)
            .collect();
        let mut diagnosis = Self { roots, victims, culprits: BTreeMap::new(), crossings };
        diagnosis.share_out(network, window);
        let root = network.topology().name_of(diagnosis.roots[0].0);
        match (diagnosis.victims.is_empty(), diagnosis.culprits.is_empty()) {
            (true, _) => {
                Err(invalid!("{root} is congested, and holds up nobody but its own senders"))
            }
            (_, true) => Err(invalid!(
                "{root} is congested, and no flow is sure to cross it above its share: if another path is idle, balance them"
            )),
            _ => Ok(diagnosis),
        }
    }

    /// A port on the way of these culprits alone, with what they may send through it. It is the first that all of one's traffic crosses.
    pub fn shaper_for(
        &self,
        network: &Network,
        culprit: PortId,
        can_shape: impl Fn(PortId) -> bool,
    ) -> Option<(PortId, f64)> {
        let all_of = |nic: &PortId| sent(network, &self.crossings[nic]);
        let own = self.crossings.get(&culprit)?.iter().filter(|&(&port, crossing)| {
            can_shape(port) && crossing.certain > CERTAIN * all_of(&culprit)
        });
        let mut ports: Vec<PortId> = own.map(|(&port, _)| port).collect();
        // Beyond its own site, a shaper would pause the long link itself.
        let halls = network.topology().halls();
        let hall = |port: PortId| halls[network.topology()[port].device.0 as usize];
        ports.retain(|&port| {
            hall(port) == hall(culprit) && self.roots.iter().all(|&(root, _)| root != port)
        });
        ports.sort_by_key(|&port| network.tier(network.at(port)));
        ports.into_iter().find_map(|port| {
            let users =
                self.crossings.iter().filter_map(|(nic, ports)| Some((nic, ports.get(&port)?)));
            Some((
                port,
                users
                    .map(|(nic, crossing)| {
                        Some(self.culprits.get(nic)? * crossing.expected / all_of(nic))
                    })
                    .sum::<Option<f64>>()?,
            ))
        })
    }

    /// The level L at which the demands, each cut to L, fill the root. A NIC that is held back sends
    /// less than it would, so its demand is taken to be its speed.
    fn share_out(&mut self, network: &Network, window: &Window) {
        let sent = |nic: &PortId| sent(network, &self.crossings[nic]);
        let wanted = |nic: &PortId| {
            if window.is_held_back(*nic) == Some(false) { sent(nic) } else { network.speed(*nic) }
        };
        for &(root, capacity) in &self.roots {
            let senders =
                self.crossings.iter().filter_map(|(nic, ports)| Some((nic, *ports.get(&root)?)));
            let (mut room, mut demands) = (FILL * capacity, Vec::new());
            for (nic, Crossing { expected, certain }) in senders {
                room -= expected - certain;
                demands.extend(
                    (certain > 0.0)
                        .then(|| (wanted(nic) * certain / sent(nic), certain / sent(nic), *nic)),
                );
            }
            demands.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (served, &(demand, share_through_root, nic)) in demands.iter().enumerate() {
                let level = (room / (demands.len() - served) as f64).max(0.0);
                room -= demand.min(level);
                if demand > level {
                    let cap = self.culprits.entry(nic).or_insert(f64::INFINITY);
                    *cap = cap.min(level / share_through_root);
                }
            }
        }
    }
}

/// By their marks; where none are counted, by how full they are while they may send.
fn roots(
    network: &Network,
    window: &Window,
    suspects: &BTreeSet<PortId>,
) -> Option<Vec<(PortId, f64)>> {
    let (speed, bits) =
        (|port| network.speed(port), |port| window.mean(port, Measure::Bits).unwrap_or(0.0));
    let fullness = |port| (bits(port) / speed(port) + paused(network, window, port) - 0.5).max(0.0);
    let has_marks = suspects.iter().any(|&port| window.mean(port, Measure::Marks) > Some(0.0));
    let score = |port| {
        if has_marks {
            window.mean(port, Measure::Marks).unwrap_or(0.0)
        } else {
            fullness(port).powi(8)
        }
    };
    let worst = suspects
        .iter()
        .map(|&port| score(port))
        .max_by(f64::total_cmp)
        .filter(|&worst| worst > 0.0)?;
    let mut roots: Vec<PortId> =
        suspects.iter().copied().filter(|&port| score(port) >= COMPARABLE * worst).collect();
    roots.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
    Some(roots.into_iter().map(|port| (port, capacity(network, window, port))).collect())
}

/// A NIC that pauses its switch takes only what it can drain.
fn capacity(network: &Network, window: &Window, port: PortId) -> f64 {
    network.speed(port) * (1.0 - window.mean(port, Measure::Paused).unwrap_or(0.0))
}

/// All that one NIC sends, which is what reaches other NICs.
fn sent(network: &Network, crossings: &BTreeMap<PortId, Crossing>) -> f64 {
    crossings
        .iter()
        .filter(|&(&port, _)| !network.is_fabric(port))
        .map(|(_, to)| to.certain)
        .sum::<f64>()
        .max(1.0)
}
