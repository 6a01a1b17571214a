//! Events that were created in the order in which they fall due, and so need no sorting at all.

use std::collections::VecDeque;

use super::Turn;

#[derive(Clone)]
pub(super) struct Ring<E> {
    events: VecDeque<(Turn, E)>,
    /// The rank of the first event's turn, kept here since it is asked for before every event.
    first: u128,
    last_time: u64,
}

impl<E> Ring<E> {
    pub(super) fn new() -> Self {
        Self { events: VecDeque::new(), first: Turn::NEVER.rank(), last_time: 0 }
    }

    #[inline(always)]
    pub(super) fn first_rank(&self) -> u128 {
        self.first
    }

    /// Whether the latest turn to be reserved can join the end.
    #[inline(always)]
    pub(super) fn admits(&self, turn: Turn) -> bool {
        turn.time >= self.last_time
    }

    #[inline(always)]
    pub(super) fn push(&mut self, turn: Turn, event: E) {
        if self.events.is_empty() {
            self.first = turn.rank();
        }
        self.last_time = turn.time;
        self.events.push_back((turn, event));
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Turn, E)> {
        let first = self.events.pop_front();
        self.first = self.events.front().map_or(Turn::NEVER, |next| next.0).rank();
        first
    }
}
