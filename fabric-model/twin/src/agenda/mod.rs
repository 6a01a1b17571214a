//! The clock and the events to come.
//!
//! Events due in one nanosecond run in the order of their creation, as in ns-3. Most are frames
//! that cross like cables, and those wait in rings; the rest wait in a wheel. An event that will
//! probably have nothing to do can just reserve its turn, and be put in later if it has.

mod ring;
mod wheel;

use self::{ring::Ring, wheel::Wheel};

/// `A` is the smaller kind of event that the rings hold.
#[derive(Clone)]
pub(crate) struct Agenda<E, A> {
    moment: Moment,
    /// Events are numbered as they are created. These are the numbers of the running one and the latest.
    running: u64,
    created: u64,
    rings: [Ring<A>; 2],
    wheel: Wheel<E>,
}

/// A place in the order of events.
#[derive(Clone, Copy, Default)]
pub(crate) struct Turn {
    pub(crate) time: u64,
    number: u64,
    seniority: u64,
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
    seniority: u64,
}

impl Moment {
    /// Whether a timer of this period, due at `due`, has already fired.
    #[inline]
    pub(crate) fn is_past(self, due: u64, period: u64) -> bool {
        due < self.now || (due == self.now && self.seniority <= 2 * period)
    }
}

impl Turn {
    const NEVER: Self = Self { time: crate::NEVER, number: 0, seniority: 0 };

    /// The earlier turn has the lower.
    #[inline(always)]
    fn rank(self) -> u128 {
        u128::from(self.time) << 64 | u128::from(self.number)
    }
}

impl<E: Copy + Default + From<A>, A> Agenda<E, A> {
    pub(crate) fn new() -> Self {
        Self {
            moment: Moment { now: 0, seniority: 0 },
            running: 0,
            created: 0,
            rings: [Ring::new(), Ring::new()],
            wheel: Wheel::new(),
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
        let turn = self.reserve(delay);
        self.take(turn, event);
    }

    /// The same, and quicker if the events of each sort mostly have one delay.
    #[inline(always)]
    pub(crate) fn schedule_like(&mut self, sort: bool, delay: u64, event: A) {
        let turn = self.reserve(delay);
        match &mut self.rings[usize::from(sort)] {
            ring if ring.admits(turn) => ring.push(turn, event),
            _ => self.take(turn, event.into()),
        }
    }

    #[inline(always)]
    pub(crate) fn reserve(&mut self, delay: u64) -> Turn {
        let waited = 2 * delay;
        self.created += 1;
        Turn {
            time: self.now() + delay,
            number: self.created,
            seniority: waited + u64::from(self.moment.seniority > waited),
        }
    }

    #[inline(always)]
    pub(crate) fn has_come(&self, turn: &Turn) -> bool {
        turn.time + u64::from(turn.number > self.running) <= self.now()
    }

    /// Puts an event in a turn that has yet to come, ahead of those that were created since.
    #[inline(always)]
    pub(crate) fn take(&mut self, turn: Turn, event: E) {
        self.wheel.push(self.moment.now, turn, event);
    }

    /// The next event that is due by `limit`. With none, the clock moves to `limit`.
    #[inline(always)]
    pub(crate) fn pop(&mut self, limit: u64) -> Option<E> {
        let [one, other] = &mut self.rings;
        let sooner = one.first_rank().min(other.first_rank());
        if self.wheel.next_time().min((sooner >> 64) as u64) > limit {
            (self.moment, self.running) = (Moment { now: limit, seniority: 0 }, self.created);
            return None;
        }
        let (Turn { time, number, seniority }, event) = if self.wheel.precedes(sooner) {
            self.wheel.pop()?
        } else if one.first_rank() == sooner {
            one.pop().map(|(turn, event)| (turn, event.into()))?
        } else {
            other.pop().map(|(turn, event)| (turn, event.into()))?
        };
        (self.moment, self.running) = (Moment { now: time, seniority }, number);
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use std::{cmp::Reverse, collections::BinaryHeap};

    use rand::{Rng, SeedableRng, seq::IndexedRandom};

    use super::*;

    #[test]
    fn events_come_by_time_and_then_by_creation() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut agenda = Agenda::<i32, i32>::new();
        let mut expected = BinaryHeap::new();
        for created in 0..50_000 {
            let delay =
                [0, 1, 63, 64, 1000, 4095, 4096, 4097, 5096, 100_000].choose(&mut rng).unwrap();
            match rng.random_range(0..3) {
                0 => agenda.schedule(*delay, created),
                sort => agenda.schedule_like(sort == 1, *delay, created),
            }
            expected.push(Reverse((agenda.now() + delay, created)));
            let limit = agenda.now() + rng.random_range(0..3) * rng.random_range(0..3000);
            for _ in 0..rng.random_range(0..4) {
                let due = expected.peek().is_some_and(|first| first.0.0 <= limit);
                let popped = agenda.pop(limit).map(|event| Reverse((agenda.now(), event)));
                assert_eq!(popped, if due { expected.pop() } else { None });
            }
        }
    }

    #[test]
    fn a_reserved_turn_keeps_its_place_whenever_it_is_taken() {
        for (delay, reserved) in
            [5, 5000].into_iter().flat_map(|delay| (0..3).map(move |place| (delay, place)))
        {
            let mut agenda = Agenda::<i32, i32>::new();
            let mut turn = Turn::default();
            for event in 0..3 {
                if event == reserved {
                    turn = agenda.reserve(delay)
                } else {
                    agenda.schedule(delay, event)
                }
            }
            assert_eq!(agenda.pop(3), None);
            agenda.take(turn, reserved);
            for event in 0..3 {
                assert_eq!(agenda.pop(delay), Some(event));
                assert_eq!(agenda.has_come(&turn), event >= reserved);
            }
        }
    }
}
