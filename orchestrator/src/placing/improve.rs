//! Lowers the busiest link's load, by moving items off the links that are above a ceiling.
//!
//! A move may push another link above it, and so begin a chain, as swapping two colours does. A link
//! that stays above it is priced ever higher (Morris's breakout method), which leads out of local minima.

use rand::Rng;
use weir_model::topology::PortId;

use super::board::Board;

/// How far each ceiling is below the best peak so far.
const STEP: f64 = 0.003;
/// The items of a link that are weighed for each move.
const WEIGHED: usize = 6;
/// A ceiling is given up after so many moves, and so many more for each link that began above it.
const MAX_MOVES: (usize, usize) = (20_000, 200);
/// The search ends after pricing so many links, and so many more for each item.
const WORK: (u64, u64) = (8_000_000, 300);
/// Beside an excess of 1, which is a whole ceiling's worth: a link's load, and leaving an earlier plan's path.
const LOAD_PRICE: f64 = 1e-5;
const MOVING_PRICE: f64 = 1e-3;
const BARRED: f64 = 1e12;

struct Attempt {
    ceiling: f64,
    /// By port.
    weights: Vec<f64>,
    /// May hold some that no longer are.
    above: Vec<PortId>,
    /// Each moved item with the path that it left, to go back by.
    moves: Vec<(usize, Vec<PortId>)>,
}

impl Board<'_> {
    /// It never leaves the peak higher.
    pub(super) fn improve(&mut self, floor: f64) {
        let last_work = self.work + WORK.0 + WORK.1 * self.items.len() as u64;
        while !self.has_reached(floor) {
            let ceiling = ((1.0 - STEP) * self.peak()).max(floor * (1.0 + 1e-10));
            let above = self
                .network
                .topology()
                .ports()
                .filter(|port| self.busy[port.index()] > ceiling)
                .collect();
            self.work += self.busy.len() as u64;
            let mut attempt =
                Attempt { ceiling, weights: vec![1.0; self.busy.len()], above, moves: Vec::new() };
            if !self.reach(&mut attempt, last_work) {
                return self.go_back(attempt.moves);
            }
        }
    }

    fn reach(&mut self, attempt: &mut Attempt, last_work: u64) -> bool {
        let mut max_moves = MAX_MOVES.0 + MAX_MOVES.1 * attempt.above.len();
        while !attempt.above.is_empty() {
            // The latest is followed most of the time, so that a chain runs to its end.
            let place = if self.rng.random_ratio(1, 4) {
                self.rng.random_range(0..attempt.above.len())
            } else {
                attempt.above.len() - 1
            };
            let port = attempt.above[place];
            if self.busy[port.index()] <= attempt.ceiling {
                attempt.above.swap_remove(place);
            } else if max_moves == 0 || self.work > last_work {
                return false;
            } else {
                max_moves -= 1;
                self.relieve(port, attempt);
            }
        }
        true
    }

    /// Moves one item off a link: the one that does least harm elsewhere, even if that is some.
    fn relieve(&mut self, link: PortId, Attempt { ceiling, weights, above, moves }: &mut Attempt) {
        let (ceiling, last_moved) = (*ceiling, moves.last().map(|(item, _)| *item));
        let excess = |busy: f64| (busy / ceiling - 1.0).max(0.0);
        let price = |port: PortId, before: f64, after: f64| {
            weights[port.index()] * (excess(after) - excess(before)) + LOAD_PRICE * after / ceiling
        };
        let elsewhere = |port: PortId, before, after| {
            if port == link { BARRED } else { price(port, before, after) }
        };
        let (riders, turn) = (&self.riders[link.index()], self.rng.random::<u32>() as usize);
        let weighed: Vec<usize> = riders
            .iter()
            .cycle()
            .skip(turn % riders.len())
            .take(WEIGHED.min(riders.len()))
            .map(|&item| item as usize)
            .collect();
        let (mut best, mut old, mut new) =
            (None::<(f64, usize, Vec<PortId>)>, Vec::new(), Vec::new());
        for item in weighed.into_iter().filter(|&item| Some(item) != last_moved) {
            let for_moving = if self.is_at_home(item) { MOVING_PRICE } else { 0.0 };
            self.lift(item, &mut old);
            let cost = self.find_cheapest(item, &elsewhere, &mut new);
            let change = cost - self.cost(&self.items[item], &old, &price) + for_moving;
            self.lay(item, &old);
            if cost < BARRED && best.as_ref().is_none_or(|best| change < best.0) {
                best = Some((change, item, new.clone()));
            }
        }
        if best.as_ref().is_none_or(|best| best.0 >= 0.0) {
            weights[link.index()] += 1.0;
        }
        let Some((_, item, path)) = best else { return moves.push((usize::MAX, Vec::new())) };
        self.lift(item, &mut old);
        self.lay(item, &path);
        above.extend(path.iter().filter(|port| self.busy[port.index()] > ceiling));
        moves.push((item, old));
    }

    fn go_back(&mut self, moves: Vec<(usize, Vec<PortId>)>) {
        for (item, path) in moves.into_iter().rev().filter(|(_, path)| !path.is_empty()) {
            self.lift(item, &mut Vec::new());
            self.lay(item, &path);
        }
    }
}
