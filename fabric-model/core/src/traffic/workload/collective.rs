//! What a collective puts on the fabric. Traffic between ranks of one host stays off it.

use serde::{Deserialize, Serialize};

use crate::{input::Invalid, invalid, topology::PortId, units::Bytes};

/// What is passed along a chain or a tree goes in pieces, as NCCL's slices do.
const PIECE: Bytes = Bytes(512 << 10);
const MAX_PIECES: u64 = 4096;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Broadcast,
    SendRecv,
    Checkpoint,
}
crate::parse_by_name!(Collective, "collective");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Algorithm {
    #[default]
    Ring,
    Tree,
    HalvingDoubling,
}

/// The ranks of one communicator: for each host, its NICs. Every host has as many.
pub type Group = Vec<Vec<PortId>>;

/// One collective, which several groups of ranks run side by side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub collective: Collective,
    pub algorithm: Algorithm,
    /// The quantity in the size column of nccl-tests.
    pub size: Bytes,
    pub groups: Vec<Group>,
    /// Where a checkpoint goes.
    pub storage: Vec<PortId>,
    /// How many queue pairs share the traffic between two ranks.
    pub queue_pairs: u32,
}

/// What one queue pair sends in each step of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: PortId,
    pub to: PortId,
    pub message: Bytes,
    pub messages: u32,
    /// The transfers whose messages it passes on, by their places in the phase's list.
    pub after: [Option<u32>; 2],
    /// How many messages it may send before any of theirs has arrived.
    pub lead: u32,
}

/// The transfers of a phase, as they are added.
struct Plan(Vec<Transfer>);

impl Phase {
    pub fn transfers(&self) -> Vec<Transfer> {
        let mut plan = Plan(Vec::new());
        for hosts in &self.groups {
            match self.collective {
                Collective::AllToAll => self.all_pairs(hosts, &mut plan),
                Collective::SendRecv => self.to_the_next(hosts, &mut plan),
                Collective::Checkpoint => self.to_storage(hosts, &mut plan),
                _ => self.rail_by_rail(hosts, &mut plan),
            }
        }
        plan.0
    }

    pub fn check(&self) -> Result<(), Invalid> {
        use Collective::{AllGather, AllReduce, Broadcast, ReduceScatter};
        let uneven = self.groups.iter().map(Vec::len).find(|hosts| !hosts.is_power_of_two());
        match (self.algorithm, self.collective, uneven) {
            (Algorithm::Ring, ..) | (Algorithm::Tree, AllReduce | Broadcast, _) => Ok(()),
            (Algorithm::HalvingDoubling, AllReduce | AllGather | ReduceScatter, None) => Ok(()),
            (Algorithm::HalvingDoubling, AllReduce | AllGather | ReduceScatter, Some(hosts)) => {
                Err(invalid!("halving-doubling needs a power of two of hosts, and not {hosts}"))
            }
            (_, collective, _) => {
                Err(invalid!("{collective} has no such algorithm: leave `algorithm` out"))
            }
        }
    }

    /// An upper bound on the connections, found without making them.
    pub fn connection_count(&self) -> usize {
        let of_group = |hosts: &Group| {
            let peers = match (self.collective, self.algorithm) {
                (Collective::AllToAll, _) => ranks(hosts) - hosts[0].len(),
                (_, Algorithm::Ring) => 1,
                (_, Algorithm::Tree) => 4,
                (_, Algorithm::HalvingDoubling) => 2 * hosts.len().ilog2() as usize,
            };
            ranks(hosts).saturating_mul(peers).saturating_mul(self.queue_pairs as usize)
        };
        self.groups.iter().map(of_group).fold(0, usize::saturating_add)
    }

    /// The whole over so many parts, each split over the queue pairs.
    fn share(&self, parts: usize) -> Bytes {
        Bytes(self.size.0.div_ceil(parts as u64 * u64::from(self.queue_pairs)))
    }

    /// Each rail takes its share across the hosts, and the hosts share it out inside.
    fn rail_by_rail(&self, hosts: &Group, plan: &mut Plan) {
        let (rails, laps) = (hosts[0].len(), hosts.len() as u32 - 1);
        let [halves, doubles] = [Collective::ReduceScatter, Collective::AllGather]
            .map(|part| [part, Collective::AllReduce].contains(&self.collective));
        for rail in (0..rails).flat_map(|rail| std::iter::repeat_n(rail, self.queue_pairs as usize))
        {
            let nics: Vec<PortId> = hosts.iter().map(|nics| nics[rail]).collect();
            match (self.algorithm, self.collective) {
                (Algorithm::Ring, Collective::Broadcast) => plan.chain(&nics, self.share(rails)),
                (Algorithm::Ring, _) => plan.ring(
                    &nics,
                    self.share(ranks(hosts)),
                    laps * (u32::from(halves) + u32::from(doubles)),
                ),
                (Algorithm::Tree, Collective::Broadcast) => {
                    plan.tree(&nics, self.share(rails), false)
                }
                (Algorithm::Tree, _) => {
                    plan.tree(&nics, self.share(2 * rails), true);
                    plan.tree(&for_second_tree(nics), self.share(2 * rails), true);
                }
                (Algorithm::HalvingDoubling, _) => {
                    plan.exchanges(&nics, self.share(rails), [halves, doubles])
                }
            }
        }
    }

    /// Each rank sends to all the others at once, starting from the next host.
    fn all_pairs(&self, hosts: &Group, plan: &mut Plan) {
        for (host, nics) in hosts.iter().enumerate() {
            let others = || hosts[host + 1..].iter().chain(&hosts[..host]).flatten();
            for (&from, &to) in nics.iter().flat_map(|from| others().map(move |to| (from, to))) {
                plan.repeat(Transfer::once(from, to, self.share(ranks(hosts))), self.queue_pairs);
            }
        }
    }

    /// Each rank sends to the next, so only a host's last crosses the fabric. It keeps to its rail.
    fn to_the_next(&self, hosts: &Group, plan: &mut Plan) {
        let last = hosts[0].len() - 1;
        for (nics, next) in hosts.iter().zip(hosts.iter().cycle().skip(1)) {
            plan.repeat(Transfer::once(nics[last], next[last], self.share(1)), self.queue_pairs);
        }
    }

    fn to_storage(&self, hosts: &Group, plan: &mut Plan) {
        for (&from, &to) in hosts.iter().flatten().zip(self.storage.iter().cycle()) {
            plan.repeat(Transfer::once(from, to, self.share(ranks(hosts))), self.queue_pairs);
        }
    }
}

impl Transfer {
    fn once(from: PortId, to: PortId, message: Bytes) -> Self {
        Self { from, to, message, messages: 1, after: [None; 2], lead: 0 }
    }

    fn in_pieces(from: PortId, to: PortId, whole: Bytes) -> Self {
        let pieces = whole.0.div_ceil(PIECE.0).min(MAX_PIECES);
        Self { messages: pieces as u32, ..Self::once(from, to, Bytes(whole.0.div_ceil(pieces))) }
    }
}

impl Plan {
    /// Gives its place.
    fn add(&mut self, transfer: Transfer) -> u32 {
        self.0.push(transfer);
        self.0.len() as u32 - 1
    }

    fn repeat(&mut self, transfer: Transfer, times: u32) {
        self.0.extend(std::iter::repeat_n(transfer, times as usize));
    }

    /// A rank that has received a chunk passes one on.
    fn ring(&mut self, nics: &[PortId], chunk: Bytes, messages: u32) {
        let (first, count) = (self.0.len(), nics.len());
        self.0.extend((0..count).map(|place| Transfer {
            messages,
            after: [Some((first + (place + count - 1) % count) as u32), None],
            lead: 1,
            ..Transfer::once(nics[place], nics[(place + 1) % count], chunk)
        }));
    }

    fn chain(&mut self, nics: &[PortId], whole: Bytes) {
        let mut last = None;
        for pair in nics.windows(2) {
            last = Some(self.add(Transfer {
                after: [last, None],
                ..Transfer::in_pieces(pair[0], pair[1], whole)
            }));
        }
    }

    /// Down from the first NIC; if it `reduces`, after all has been summed on the way up.
    fn tree(&mut self, nics: &[PortId], whole: Bytes, reduces: bool) {
        let mut from_the_leaves: Vec<usize> = (1..nics.len()).collect();
        from_the_leaves.sort_by_key(|place| place.trailing_zeros());
        let mut incoming = vec![[None; 2]; nics.len()];
        for &child in from_the_leaves.iter().filter(|_| reduces) {
            let parent = parent_of(child, nics.len());
            let up = self.add(Transfer {
                after: incoming[child],
                ..Transfer::in_pieces(nics[child], nics[parent], whole)
            });
            incoming[parent][usize::from(child > parent)] = Some(up);
        }
        for &child in from_the_leaves.iter().rev() {
            let parent = parent_of(child, nics.len());
            let down = self.add(Transfer {
                after: incoming[parent],
                ..Transfer::in_pieces(nics[parent], nics[child], whole)
            });
            incoming[child] = [Some(down), None];
        }
    }

    /// Ranks swap halves with ever nearer partners, and then wholes with ever further ones.
    fn exchanges(&mut self, nics: &[PortId], whole: Bytes, [halves, doubles]: [bool; 2]) {
        let distances = (0..nics.len().ilog2()).map(|power| 1usize << power);
        let rounds =
            distances.clone().rev().filter(|_| halves).chain(distances.filter(|_| doubles));
        let mut incoming = vec![None; nics.len()];
        for distance in rounds {
            let (first, part) =
                (self.0.len(), Bytes(whole.0.div_ceil((nics.len() / distance) as u64)));
            for (place, last) in incoming.iter_mut().enumerate() {
                self.add(Transfer {
                    after: [*last, None],
                    ..Transfer::once(nics[place], nics[place ^ distance], part)
                });
                *last = Some((first + (place ^ distance)) as u32);
            }
        }
    }
}

/// In a binary tree whose leaves are the odd places, and whose root is 0 with one child.
fn parent_of(place: usize, count: usize) -> usize {
    let lowest_bit = 1 << place.trailing_zeros();
    Some((place ^ lowest_bit) | lowest_bit << 1)
        .filter(|&above| above < count)
        .unwrap_or(place ^ lowest_bit)
}

/// The leaves of one tree are the inner nodes of the other, so that every link is used both ways.
fn for_second_tree(mut nics: Vec<PortId>) -> Vec<PortId> {
    if nics.len().is_multiple_of(2) {
        nics.reverse()
    } else {
        nics.rotate_left(1)
    }
    nics
}

fn ranks(hosts: &Group) -> usize {
    hosts.len() * hosts[0].len()
}
