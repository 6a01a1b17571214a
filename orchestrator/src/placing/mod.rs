//! Chooses paths so that the busiest link carries as little as it can.
//!
//! It starts from the better of an edge colouring, which is exact for equal flows on two tiers, and
//! largest-first; then it lowers a ceiling step by step, and moves flows off the links that are above it.

mod board;
mod colouring;
mod improve;

use std::collections::HashMap;

use weir_model::topology::PortId;

use self::board::{Board, Freedom, Item};
use crate::{Demand, Network, Path};

/// So that few flows move, the busiest link may carry this much more than under a fresh plan.
const TOLERANCE: f64 = 1.05;
/// With more than so many items, one start is enough.
const FEW_ITEMS: usize = 100_000;

/// What a lever lets a plan choose.
#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    AnyPath,
    /// Flows to one NIC share each switch's next hop.
    ByDestination,
    /// For each demand, at least one.
    Among(&'a [Vec<Path>]),
}

/// `previous` has a path or an empty one for each demand, or nothing at all. No plan can beat `bound`.
pub(crate) fn place(
    network: &Network,
    demands: &[Demand],
    choice: Choice<'_>,
    previous: &[Path],
    bound: f64,
    seed: u64,
) -> Vec<Path> {
    let (items, owners) = gather(network, demands, choice);
    let mut board = Board::new(network, &items, bound, seed);
    let is_whole = colouring::lay(&mut board);
    board.lay_the_rest();
    if !board.has_reached(bound) && (items.len() <= FEW_ITEMS || !is_whole) {
        let mut other = Board::new(network, &items, bound, seed);
        other.lay_the_rest();
        board = if other.peak() < board.peak() { other } else { board };
    }
    board.improve(bound);

    let mut homes = vec![None; items.len()];
    for (path, owner) in previous.iter().zip(&owners).filter(|(path, _)| path.len() > 2) {
        owner.iter().for_each(|&item| _ = homes[item].get_or_insert(&path[1..path.len() - 1]));
    }
    if homes.iter().any(Option::is_some) {
        let (ceiling, mut kept) =
            (TOLERANCE * board.peak(), Board::new(network, &items, bound, seed));
        kept.homes.clone_from(&homes);
        kept.return_home(f64::INFINITY);
        kept.lay_the_rest();
        kept.improve(ceiling);
        board = if kept.has_reached(ceiling) { kept } else { Board { homes, ..board } };
        board.return_home(ceiling);
    }
    let path = |(demand, owner): (&Demand, Option<usize>)| {
        let across = owner.map_or(&[][..], |item| board.path(item)).iter().copied();
        [demand.from]
            .into_iter()
            .chain(across)
            .chain(Some(demand.to.peer()).filter(|&last| last != demand.from))
            .collect()
    };
    demands.iter().zip(owners).map(path).collect()
}

/// What is placed as one, and for each demand its item, unless it stays on one leaf.
fn gather<'a>(
    network: &Network,
    demands: &[Demand],
    choice: Choice<'a>,
) -> (Vec<Item<'a>>, Vec<Option<usize>>) {
    let (mut items, mut bundles) =
        (Vec::<Item<'a>>::new(), HashMap::<(usize, PortId), usize>::new());
    let owner = |(place, demand): (usize, &Demand)| {
        let (from, to) = network.leaves(demand.from, demand.to).filter(|(from, to)| from != to)?;
        let (freedom, item) = match choice {
            Choice::AnyPath => (Freedom::Any, items.len()),
            Choice::Among(paths) => (Freedom::Among(&paths[place]), items.len()),
            Choice::ByDestination => (
                Freedom::WithOthersTo(demand.to),
                *bundles.entry((from, demand.to)).or_insert(items.len()),
            ),
        };
        if item == items.len() {
            items.push(Item { from, to, bytes: 0.0, freedom });
        }
        items[item].bytes += demand.size.0 as f64;
        Some(item)
    };
    let owners = demands.iter().enumerate().map(owner).collect();
    (items, owners)
}
