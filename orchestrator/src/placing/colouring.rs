//! Spreads items evenly over the uplinks of both their ends, by colouring the edges of a bipartite
//! multigraph (König's theorem). A colour is a place in the list of next hops. Then it does the same
//! one tier up, between the two switches that those links lead to.

use std::collections::{BTreeMap, HashMap};

use weir_model::topology::PortId;

use super::board::Board;
use crate::network::Switch;

const FREE: u32 = u32::MAX;

/// The part of an item's path that is yet to be chosen.
#[derive(Clone, Copy)]
struct Leg {
    item: usize,
    from: Switch,
    to: Switch,
    /// How many ports are chosen at each end.
    depth: usize,
}

/// Lays the items whose ends have as many next hops, in the same order. Gives whether that was all.
pub(super) fn lay(board: &mut Board<'_>) -> bool {
    let (network, order) = (board.network, board.largest_first());
    let leg = |&item: &usize| Leg {
        item,
        from: board.items[item].from,
        to: board.items[item].to,
        depth: 0,
    };
    let mut legs: Vec<Leg> = order.iter().map(leg).collect();
    let (mut ports, mut turns) = (board.ports.clone(), HashMap::<(Switch, Switch), usize>::new());
    while !legs.is_empty() {
        let hops = |from: Switch, to: Switch| network.toward(to).sound(from);
        let mut by_width: BTreeMap<usize, Vec<Leg>> = BTreeMap::new();
        for leg @ Leg { item, from, to, depth } in std::mem::take(&mut legs) {
            let (start, out) = (board.ends[item] + depth, hops(from, to));
            match board.ends[item + 1] - depth - start {
                length if length != network.toward(to).distance(from) => {}
                0 => {}
                1 => {
                    let turn = turns.entry((from, to)).or_default();
                    (ports[start], *turn) = (out[*turn % out.len()], *turn + 1);
                }
                _ if out.len() == hops(to, from).len() => {
                    by_width.entry(out.len()).or_default().push(leg)
                }
                _ => {}
            }
        }
        for (width, alike) in by_width {
            for (&Leg { item, from, to, depth }, colour) in
                alike.iter().zip(colours(&alike, width, network.switches().len()))
            {
                let (up, down): (PortId, PortId) = (hops(from, to)[colour], hops(to, from)[colour]);
                (ports[board.ends[item] + depth], ports[board.ends[item + 1] - 1 - depth]) =
                    (up, down.peer());
                legs.push(Leg {
                    item,
                    from: network.beyond(up),
                    to: network.beyond(down),
                    depth: depth + 1,
                });
            }
        }
    }
    let mut is_whole = true;
    for item in order {
        let path = &ports[board.ends[item]..board.ends[item + 1]];
        if board.admits(item, path) { board.lay(item, path) } else { is_whole = false }
    }
    is_whole
}

/// Each end is cut into copies of `width` legs, in their order, and no copy has a colour twice. So
/// a switch with d legs has ⌊d/width⌋ or ⌈d/width⌉ of each colour, and those of like size differ.
fn colours(legs: &[Leg], width: usize, switches: usize) -> Vec<usize> {
    // For each switch and side: its latest copy, and the room left in that.
    let (mut open, mut copies) = (vec![[(0, 0); 2]; switches], 0);
    let mut copy_of = |switch: Switch, side: usize| {
        let (copy, room) = &mut open[switch][side];
        if *room == 0 {
            (*copy, *room, copies) = (copies, width, copies + 1);
        }
        *room -= 1;
        *copy
    };
    let ends: Vec<[usize; 2]> =
        legs.iter().map(|leg| [copy_of(leg.from, 0), copy_of(leg.to, 1)]).collect();
    // By copy and colour: the copy at the other end of that edge, and the edge.
    let mut edges = vec![(FREE, FREE); copies * width];
    for (edge, &[left, right]) in ends.iter().enumerate() {
        let is_free = |copy: usize, colour: usize| edges[copy * width + colour].0 == FREE;
        // Starting each elsewhere spreads a light load over the tier above, too.
        let mut in_turn = (edge % width..width).chain(0..edge % width);
        let colour = in_turn
            .clone()
            .find(|&colour| is_free(left, colour) && is_free(right, colour))
            .ok_or_else(|| {
                [
                    in_turn.clone().find(|&colour| is_free(left, colour)),
                    in_turn.find(|&colour| is_free(right, colour)),
                ]
                .map(|colour| colour.unwrap_or(0))
            });
        let colour = colour.unwrap_or_else(|[wanted, spare]| {
            // Swapping the two along the path that alternates them frees `wanted` here, and cannot reach `left`.
            let (mut copy, mut onward) = (right as u32, [wanted, spare]);
            while copy != FREE {
                let row = copy as usize * width;
                copy = edges[row + onward[0]].0;
                edges.swap(row + wanted, row + spare);
                onward.reverse();
            }
            wanted
        });
        edges[left * width + colour] = (right as u32, edge as u32);
        edges[right * width + colour] = (left as u32, edge as u32);
    }
    let mut colours = vec![0; legs.len()];
    for (slot, &(_, edge)) in edges.iter().enumerate().filter(|(_, (_, edge))| *edge != FREE) {
        colours[edge as usize] = slot % width;
    }
    colours
}
