//! Chooses the queue pairs to keep. A step ends with its slowest, so each phase keeps the groups
//! round its slowest queue pairs. A group is those that are joined by ports that they share.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    iter::successors,
};

use super::demand::{Demand, Stage, meet};

/// Like groups differ by the luck of marking, and the step waits for the unluckiest.
const MAX_ALIKE: usize = 4;
/// A phase stops looking after so many groups in a row that it had no room or no need for.
const MAX_MISSES: usize = 200;

struct Sharing<'a> {
    demands: &'a [Demand<'a>],
    /// By port: those whose data leaves by it, and those whose ACKs do.
    users: Vec<Vec<u32>>,
    acknowledged: Vec<Vec<u32>>,
}

/// A group as it grows.
#[derive(Default)]
struct Group {
    pairs: Vec<u32>,
    members: HashSet<u32>,
    /// Whose users have been added: a port, as seen from a stage.
    opened: HashSet<(usize, Option<Stage>)>,
}

/// Gives, by queue pair, whether it is kept.
pub(super) fn choose(demands: &[Demand<'_>], ports: usize, packet_hops: u64) -> Vec<bool> {
    let mut sharing =
        Sharing { demands, users: vec![Vec::new(); ports], acknowledged: vec![Vec::new(); ports] };
    let mut stages = BTreeMap::<_, Vec<u32>>::new();
    for (pair, demand) in (0..).zip(demands) {
        // Flows are all kept, so they need not join groups, and must not chain them together.
        let Some(stage) = demand.stage else { continue };
        demand.path.iter().for_each(|port| sharing.users[port.index()].push(pair));
        demand.way_back.iter().for_each(|port| sharing.acknowledged[port.index()].push(pair));
        stages.entry((stage.job, stage.phase)).or_default().push(pair);
    }
    let mut is_kept: Vec<bool> = demands.iter().map(|demand| demand.stage.is_none()).collect();
    let allowance = packet_hops / stages.len().max(1) as u64;
    for mut pairs in stages.into_values() {
        pairs.sort_by(|&a, &b| demands[b as usize].time.total_cmp(&demands[a as usize].time));
        sharing.keep_slowest(&pairs, allowance, &mut is_kept);
    }
    is_kept
}

impl Sharing<'_> {
    /// The group of the slowest is kept whatever it costs.
    fn keep_slowest(&self, slowest_first: &[u32], mut room: u64, is_kept: &mut [bool]) {
        let (mut seen, mut alike, mut refused) = (HashSet::new(), HashMap::<u64, usize>::new(), 0);
        for &pair in slowest_first {
            if seen.contains(&pair) {
                continue;
            }
            // Half at most, so that one sprawling group does not crowd out the next slowest.
            let group = self.group_round(pair, room / 2);
            let (cost, count) =
                (self.cost(&group, is_kept), alike.entry(self.shape(&group)).or_default());
            if seen.is_empty() || (cost <= room && *count < MAX_ALIKE) {
                group.iter().for_each(|&pair| is_kept[pair as usize] = true);
                (room, *count, refused) = (room.saturating_sub(cost), *count + 1, 0);
            } else if refused == MAX_MISSES {
                return;
            } else {
                refused += 1;
            }
            seen.extend(group);
        }
    }

    /// Always those that share a port with it; then their neighbours, and so on, while all of them fit.
    fn group_round(&self, pair: u32, room: u64) -> Vec<u32> {
        let mut group = Group::default();
        group.add(pair);
        self.add_inseparable(&mut group, 0);
        // Of serial transfers, the whole chain is the slow one.
        let core = if self.demands[pair as usize].is_serial { group.pairs.len() } else { 1 };
        let (mut outermost, mut fitting) = (0..core, 0);
        while !outermost.is_empty() {
            for place in outermost.clone() {
                let pair = group.pairs[place];
                self.add_users(&mut group, pair, usize::MAX);
                self.add_acknowledged(&mut group, pair);

                self.add_neighbours(&mut group, pair);
            }
            self.add_inseparable(&mut group, outermost.start);
            let cost: u64 = group.pairs.iter().map(|&pair| self.demands[pair as usize].cost).sum();
            if fitting == 0 || cost <= room {
                fitting = group.pairs.len();
            }
            if cost > room {
                break;
            }
            outermost = outermost.end..fitting;
        }
        group.pairs.truncate(fitting);
        let mut line = self.line_through(pair);
        line.retain(|pair| !group.pairs.contains(pair));
        [group.pairs, line].concat()
    }

    /// From a leaf of its tree to another, since each piece is delayed at every level.
    fn line_through(&self, pair: u32) -> Vec<u32> {
        let walk = |next: for<'d> fn(&'d Demand<'_>) -> &'d [u32]| {
            successors(Some(pair), move |&pair| {
                next(&self.demands[pair as usize]).iter().copied().max()
            })
            .skip(1)
        };
        walk(|demand| &demand.after).chain(walk(|demand| &demand.feeds)).collect()
    }

    fn add_neighbours(&self, group: &mut Group, pair: u32) {
        let Demand { after, feeds, .. } = &self.demands[pair as usize];
        after.iter().chain(feeds).for_each(|&other| group.add(other));
    }

    /// Without the others of its NIC a queue pair would send too fast, and without its chain too soon.
    fn add_inseparable(&self, group: &mut Group, mut place: usize) {
        while let Some(&pair) = group.pairs.get(place) {
            self.add_users(group, pair, 1);
            if self.demands[pair as usize].is_serial {
                self.add_neighbours(group, pair);
            }
            place += 1;
        }
    }

    /// Of the first so many ports of its path.
    fn add_users(&self, group: &mut Group, pair: u32, ports: usize) {
        let Demand { stage, path, .. } = self.demands[pair as usize];
        for port in path.iter().take(ports) {
            if group.opened.insert((port.index(), stage)) {
                let users = self.users[port.index()].iter().copied();
                users
                    .filter(|&user| meet(stage, self.demands[user as usize].stage))
                    .for_each(|user| group.add(user));
            }
        }
    }

    fn add_acknowledged(&self, group: &mut Group, pair: u32) {
        let Demand { stage, path, .. } = self.demands[pair as usize];
        let others = path.iter().flat_map(|port| &self.acknowledged[port.index()]).copied();
        others
            .filter(|&other| meet(stage, self.demands[other as usize].stage))
            .for_each(|other| group.add(other));
    }

    fn cost(&self, group: &[u32], is_kept: &[bool]) -> u64 {
        let new = group.iter().filter(|&&pair| !is_kept[pair as usize]);
        new.map(|&pair| self.demands[pair as usize].cost).sum()
    }

    /// The same for groups whose members send as much, as far, and are slowed as much.
    fn shape(&self, group: &[u32]) -> u64 {
        let of_pair = |&pair: &u32| {
            let Demand { stage, path, packets, time, .. } = self.demands[pair as usize];
            let mut hasher = DefaultHasher::new();
            (stage, path.len(), packets, (time as f32).to_bits()).hash(&mut hasher);
            hasher.finish()
        };
        group.iter().map(of_pair).fold(0, u64::wrapping_add)
    }
}

impl Group {
    fn add(&mut self, pair: u32) {
        if self.members.insert(pair) {
            self.pairs.push(pair);
        }
    }
}
