//! A pause tree for people. Branches that look alike are given once, so that a thousand paused ports take a screen.

use serde::Serialize;
use weir_model::{finding::PausedPort, gather, topology::PortName};

use super::fold_names;

/// Beyond this, the smaller branches are joined.
const MAX_BRANCHES: usize = 6;
const MAX_HOPS: usize = 12;
const MAX_LINES: usize = 120;

#[derive(Serialize)]
pub struct PauseTree {
    /// Those that wait on the cause itself.
    branches: Vec<Branch>,
    /// Ports that lie further out than is shown.
    left_out: usize,
}

weir_model::schema_as!(PauseTree, {"type": "object"});

#[derive(Serialize)]
struct Branch {
    /// Both are hostlists.
    devices: String,
    ports: String,
    /// The port, if there is only one.
    only: Option<PortName>,
    figures: String,
    /// Those that wait on this one.
    branches: Vec<Branch>,
}

struct Folder<'a> {
    tree: &'a [PausedPort],
    /// The ports that wait on each port.
    waiting: Vec<Vec<usize>>,
    /// For each port, how many hops lie behind it, and how many ports with itself.
    reach: Vec<(usize, usize)>,
    lines: usize,
    shown: usize,
}

impl PauseTree {
    /// Returns `None` if no port is paused.
    pub fn of(tree: &[PausedPort]) -> Option<Self> {
        let count = tree.len();
        let (mut waiting, mut reach) = (vec![Vec::new(); count], vec![(0, 1); count]);
        let mut first = Vec::new();
        for (place, port) in tree.iter().enumerate().rev() {
            match port.waits_on.filter(|&parent| parent < place) {
                Some(parent) => {
                    waiting[parent].push(place);
                    let ((hops, ports), (further, more)) = (reach[parent], reach[place]);
                    reach[parent] = (hops.max(further + 1), ports + more);
                }
                None => first.push(place),
            }
        }
        let mut folder = Folder { tree, waiting, reach, lines: 0, shown: 0 };
        let branches = folder.fold(first, 1);
        (count > 0).then_some(Self { branches, left_out: count - folder.shown })
    }
}

impl Folder<'_> {
    /// These ports, and all behind them.
    fn fold(&mut self, ports: Vec<usize>, hop: usize) -> Vec<Branch> {
        let mut branches = Vec::new();
        for alike in self.alike(ports) {
            if hop > MAX_HOPS || self.lines >= MAX_LINES {
                break;
            }
            (self.lines, self.shown) = (self.lines + 1, self.shown + alike.len());
            let behind = alike.iter().flat_map(|&port| &self.waiting[port]).copied().collect();
            let behind = self.fold(behind, hop + 1);
            branches.push(self.branch(&alike, behind));
        }
        branches
    }

    /// Ports go together if their devices are named alike and the pauses go as far behind them.
    fn alike(&self, ports: Vec<usize>) -> Vec<Vec<usize>> {
        let likeness = |port: usize| {
            let device = &self.tree[port].port.device;
            (device.split(|c: char| c.is_ascii_digit()).next(), self.reach[port].0)
        };
        let groups = gather(ports.into_iter().map(|port| (likeness(port), port)));
        let mut groups: Vec<Vec<usize>> = groups.into_iter().map(|(_, ports)| ports).collect();
        let size = |ports: &[usize]| ports.iter().map(|&port| self.reach[port].1).sum::<usize>();
        groups.sort_by_key(|ports| std::cmp::Reverse(size(ports)));
        if groups.len() > MAX_BRANCHES {
            let smaller = groups.split_off(MAX_BRANCHES - 1);
            groups.push(smaller.concat());
        }
        groups
    }

    fn branch(&self, alike: &[usize], branches: Vec<Branch>) -> Branch {
        let ports = || alike.iter().map(|&place| &self.tree[place]);
        let shares = || ports().map(|port| port.paused.clamp(0.0, 1.0));
        let (least, most) = (shares().fold(1.0, f64::min), shares().fold(0.0, f64::max));
        let [low, high] = [least, most].map(|share| (100.0 * share).round());
        let share = if low == high { format!("{high}%") } else { format!("{low}–{high}%") };
        Branch {
            devices: fold_names(ports().map(|paused| &paused.port.device)),
            ports: fold_names(ports().map(|paused| &paused.port.port)),
            only: ports().next().filter(|_| alike.len() == 1).map(|paused| paused.port.clone()),
            figures: match alike.len() {
                1 => format!("paused {share}"),
                many => format!("{many} ports, paused {share}"),
            },
            branches,
        }
    }
}
