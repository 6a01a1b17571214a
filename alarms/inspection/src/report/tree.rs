//! Lays a pause tree out from left to right. Branches that look alike are drawn once, so that a
//! thousand paused ports take a screen or two.

use serde::Serialize;
use weir_model::{finding::Finding, gather};

use super::{fold_names, place_of};

const COLUMN: usize = 216;
const BOX_WIDTH: usize = 186;
const ROW: usize = 62;
const BOX_HEIGHT: usize = 54;
/// What fits in a box.
const CHARACTERS: usize = 25;
/// Beyond this, the smaller branches share a box.
const MAX_BRANCHES: usize = 6;
const MAX_HOPS: usize = 12;
const MAX_BOXES: usize = 120;

#[derive(Serialize)]
pub(super) struct Drawing {
    width: usize,
    height: usize,
    box_width: usize,
    box_height: usize,
    boxes: Vec<Node>,
    /// Ports that lie further out than is drawn.
    left_out: usize,
}

#[derive(Serialize)]
struct Node {
    x: usize,
    y: usize,
    /// The SVG path from the box that it waits on. The cause has none.
    edge: Option<String>,
    devices: String,
    ports: String,
    figures: String,
    /// The names in full.
    title: String,
    paused: f64,
}

struct Layout<'a> {
    finding: &'a Finding,
    /// The ports that wait on each port.
    waiting: Vec<Vec<usize>>,
    /// For each port, how many hops lie behind it, and how many ports with itself.
    reach: Vec<(usize, usize)>,
    boxes: Vec<Node>,
    drawn: usize,
}

impl Drawing {
    /// Returns `None` if the finding has no tree.
    pub(super) fn of(finding: &Finding) -> Option<Self> {
        let count = finding.tree.len();
        if count == 0 {
            return None;
        }
        let (mut waiting, mut reach) = (vec![Vec::new(); count], vec![(0, 1); count]);
        let mut first = Vec::new();
        for (place, port) in finding.tree.iter().enumerate().rev() {
            match port.waits_on.filter(|&parent| parent < place) {
                Some(parent) => {
                    waiting[parent].push(place);
                    let ((hops, ports), (further, more)) = (reach[parent], reach[place]);
                    reach[parent] = (hops.max(further + 1), ports + more);
                }
                None => first.push(place),
            }
        }
        let cause = Node {
            x: 0,
            y: 0,
            edge: None,
            devices: clip(&finding.device),
            ports: clip(finding.port.as_deref().unwrap_or_default()),
            figures: "the cause".to_owned(),
            title: place_of(finding),
            paused: 0.0,
        };
        let mut layout = Layout { finding, waiting, reach, boxes: vec![cause], drawn: 0 };
        let rows = layout.place(first, 1, 0);
        let Layout { boxes, drawn, .. } = layout;
        Some(Self {
            width: boxes.iter().map(|node| node.x).max().unwrap_or(0) + BOX_WIDTH,
            height: (rows.max(1) - 1) * ROW + BOX_HEIGHT,
            box_width: BOX_WIDTH,
            box_height: BOX_HEIGHT,
            boxes,
            left_out: count - drawn,
        })
    }
}

impl Layout<'_> {
    /// Draws these ports and all behind them, beside a box in `first_row`. Gives the rows taken.
    fn place(&mut self, ports: Vec<usize>, hop: usize, first_row: usize) -> usize {
        let mut rows = 0;
        for branch in self.branches(ports) {
            if hop > MAX_HOPS || self.boxes.len() >= MAX_BOXES {
                break;
            }
            let row = first_row + rows;
            self.boxes.push(self.node(&branch, hop, row, first_row));
            self.drawn += branch.len();
            let behind = branch.iter().flat_map(|&port| &self.waiting[port]).copied().collect();
            rows += self.place(behind, hop + 1, row).max(1);
        }
        rows
    }

    /// Ports go together if their devices are named alike and the pauses go as far behind them.
    fn branches(&self, ports: Vec<usize>) -> Vec<Vec<usize>> {
        let likeness = |port: usize| {
            let device = &self.finding.tree[port].port.device;
            (device.split(|c: char| c.is_ascii_digit()).next(), self.reach[port].0)
        };
        let groups = gather(ports.into_iter().map(|port| (likeness(port), port)));
        let mut branches: Vec<Vec<usize>> = groups.into_iter().map(|(_, ports)| ports).collect();
        let size = |ports: &[usize]| ports.iter().map(|&port| self.reach[port].1).sum::<usize>();
        branches.sort_by_key(|ports| std::cmp::Reverse(size(ports)));
        if branches.len() > MAX_BRANCHES {
            let smaller = branches.split_off(MAX_BRANCHES - 1);
            branches.push(smaller.concat());
        }
        branches
    }

    fn node(&self, branch: &[usize], hop: usize, row: usize, parent_row: usize) -> Node {
        let ports = || branch.iter().map(|&place| &self.finding.tree[place]);
        let devices = fold_names(ports().map(|paused| &paused.port.device));
        let names = fold_names(ports().map(|paused| &paused.port.port));
        let shares = || ports().map(|port| port.paused.clamp(0.0, 1.0));
        let (least, most) = (shares().fold(1.0, f64::min), shares().fold(0.0, f64::max));
        let [low, high] = [least, most].map(|share| (100.0 * share).round());
        let share = if low == high { format!("{high}%") } else { format!("{low}–{high}%") };
        let (x, y) = (hop * COLUMN, row * ROW);
        let (gap, middle) = (COLUMN - BOX_WIDTH, BOX_HEIGHT / 2);
        let (from_x, from_y) = (x - gap, parent_row * ROW + middle);
        Node {
            x,
            y,
            edge: Some(format!("M{from_x} {from_y}h{}V{}H{x}", gap / 2, y + middle)),
            title: format!("{devices}: {names}"),
            devices: clip(&devices),
            ports: clip(&names),
            figures: match branch.len() {
                1 => format!("paused {share}"),
                many => format!("{many} ports, paused {share}"),
            },
            paused: (100.0 * most).round() / 100.0,
        }
    }
}

fn clip(text: &str) -> String {
    if text.chars().count() <= CHARACTERS {
        return text.to_owned();
    }
    text.chars().take(CHARACTERS - 1).chain(['…']).collect()
}
