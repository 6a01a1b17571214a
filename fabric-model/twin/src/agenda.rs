//! The clock and the events to come.
//!
//! Events due in one nanosecond run in the order of their creation, as in ns-3. A wheel with a
//! first-in, first-out list for each nanosecond keeps that order with no sorting. Only events
//! beyond the wheel's horizon pay for a heap.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::NEVER;

const SLOTS: usize = 4096;
const END: u32 = 0;

pub(crate) struct Agenda<E> {
    moment: Moment,
    /// The links of every list. Entry `s` is the head of slot `s`; entry `SLOTS + n` follows node `n`.
    links: Vec<u32>,
    /// For each slot, the link that ends its list.
    tails: Box<[u32; SLOTS]>,
    occupied: [u64; SLOTS / 64],
    nodes: Vec<Node<E>>,
    free: u32,
    /// By time and then by order of creation. Each names its node.
    far: BinaryHeap<Reverse<(u64, u64, u32)>>,
    far_created: u64,
    /// The time of the first far event.
    far_from: u64,
}

#[derive(Clone, Copy)]
struct Node<E> {
    event: E,
    seniority: u32,
}

/// The time, and the running event's place within its nanosecond.
///
/// DCQCN's timers are not events: they are worked out when next needed. To settle a tie between
/// one of them and a real event, it is enough to know which was created first. So an event carries
/// its seniority: twice the time for which it waited, plus one if its own parent was senior to a
/// timer of that same period.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) now: u64,
    seniority: u32,
}

impl Moment {
    /// Whether a timer of this period, due at `due`, has already fired.
    #[inline]
    pub(crate) fn is_past(self, due: u64, period: u64) -> bool {
        due < self.now || (due == self.now && u64::from(self.seniority) <= 2 * period)
    }
}

impl<E: Copy> Agenda<E> {
    pub(crate) fn new() -> Self {
        Self {
            moment: Moment { now: 0, seniority: 0 },
            links: vec![END; SLOTS],
            tails: Box::new(std::array::from_fn(|slot| slot as u32)),
            occupied: [0; SLOTS / 64],
            nodes: Vec::new(),
            free: END,
            far: BinaryHeap::new(),
            far_created: 0,
            far_from: NEVER,
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.moment.now
    }

    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        self.moment
    }

    #[inline(always)]
    pub(crate) fn schedule(&mut self, delay: u64, event: E) {
        let waited = 2 * delay.min(u64::from(u32::MAX / 2)) as u32;
        let node = self.allocate(Node {
            event,
            seniority: waited + u32::from(self.moment.seniority > waited),
        });
        let time = self.now() + delay;
        if delay < SLOTS as u64 { self.append(time, node) } else { self.postpone(time, node) }
    }

    /// The next event that is due by `limit`. With none, the clock moves to `limit`.
    #[inline(always)]
    pub(crate) fn pop(&mut self, limit: u64) -> Option<E> {
        if self.links[slot_of(self.now())] == END && !self.advance(limit) {
            return None;
        }
        let slot = slot_of(self.now());
        let node = self.links[slot];
        let next = std::mem::replace(&mut self.links[node as usize], self.free);
        self.free = node;
        self.links[slot] = next;
        self.tails[slot] = if next == END { slot as u32 } else { self.tails[slot] };
        let Node { event, seniority } = self.nodes[node as usize - SLOTS];
        self.moment.seniority = seniority;
        Some(event)
    }

    #[inline(always)]
    fn allocate(&mut self, node: Node<E>) -> u32 {
        if self.free == END {
            self.grow(node);
        }
        let index = self.free;
        self.free = std::mem::replace(&mut self.links[index as usize], END);
        self.nodes[index as usize - SLOTS] = node;
        index
    }

    #[cold]
    fn grow(&mut self, filler: Node<E>) {
        self.free = self.links.len() as u32;
        self.nodes.push(filler);
        self.links.push(END);
    }

    #[inline(always)]
    fn append(&mut self, time: u64, node: u32) {
        let slot = slot_of(time);
        self.links[std::mem::replace(&mut self.tails[slot], node) as usize] = node;
        self.occupied[slot / 64] |= 1 << (slot % 64);
    }

    #[inline(never)]
    fn postpone(&mut self, time: u64, node: u32) {
        self.far.push(Reverse((time, self.far_created, node)));
        self.far_created += 1;
        self.far_from = self.far_from.min(time);
    }

    /// Moves the clock to the next event, or to `limit` if that is sooner. Says which.
    #[inline(always)]
    fn advance(&mut self, limit: u64) -> bool {
        let slot = slot_of(self.now());
        self.occupied[slot / 64] &= !(1 << (slot % 64));
        let next =
            self.slots_to_next(slot).map_or(self.far_from, |slots| self.now() + slots as u64);
        self.moment = Moment { now: next.min(limit), seniority: 0 };
        // Far events join the wheel before anything can be scheduled directly into their slot.
        if self.far_from - self.now() < SLOTS as u64 {
            self.admit_far_events();
        }
        next <= limit
    }

    #[inline(always)]
    fn slots_to_next(&self, slot: usize) -> Option<usize> {
        let rest_of_word = self.occupied[slot / 64] >> (slot % 64);
        if rest_of_word != 0 {
            return Some(rest_of_word.trailing_zeros() as usize);
        }
        (1..=SLOTS / 64).find_map(|words| {
            let word = self.occupied[(slot / 64 + words) % (SLOTS / 64)];
            (word != 0).then(|| 64 * words + word.trailing_zeros() as usize - slot % 64)
        })
    }

    #[inline(never)]
    fn admit_far_events(&mut self) {
        while self.far_from - self.now() < SLOTS as u64
            && let Some(Reverse((time, _, node))) = self.far.pop()
        {
            self.append(time, node);
            self.far_from = self.far.peek().map_or(NEVER, |first| first.0.0);
        }
    }
}

#[inline]
fn slot_of(time: u64) -> usize {
    time as usize % SLOTS
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn events_come_by_time_and_then_by_creation() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut agenda = Agenda::new();
        let mut expected = BinaryHeap::new();
        for created in 0..50_000 {
            let delay =
                [0, 1, 63, 64, 1000, 4095, 4096, 4097, 5096, 100_000].choose(&mut rng).unwrap();
            agenda.schedule(*delay, created);
            expected.push(Reverse((agenda.now() + delay, created)));
            let limit = agenda.now() + rng.random_range(0..3) * rng.random_range(0..3000);
            for _ in 0..rng.random_range(0..4) {
                let due = expected.peek().is_some_and(|first| first.0.0 <= limit);
                let popped = agenda.pop(limit).map(|event| Reverse((agenda.now(), event)));
                assert_eq!(popped, if due { expected.pop() } else { None });
            }
        }
    }
}
