//! The readings of an agent that the server has not yet said it has.

use std::collections::VecDeque;

use weir_model::{
    fleet::DeviceError,
    reading::Reading,
    units::{Bytes, Timestamp},
};

pub struct Backlog {
    /// Oldest first.
    readings: VecDeque<Reading>,
    limit: Bytes,
    dropped: u64,
    /// The latest poll's time, or why it failed.
    latest: Option<Result<Timestamp, String>>,
    polls: u64,
}

pub enum Next {
    Fresh(Reading),
    Late(Reading),
    Failure(String),
}

impl Backlog {
    pub fn new(limit: Bytes) -> Self {
        Self { readings: VecDeque::new(), limit, dropped: 0, latest: None, polls: 0 }
    }

    pub fn add(&mut self, result: Result<Reading, DeviceError>) {
        self.polls += 1;
        self.latest =
            Some(result.as_ref().map(|reading| reading.time).map_err(ToString::to_string));
        let Ok(reading) = result else { return };
        // One device's readings are all about one size.
        let size = 256 + 8 * reading.counters.cells() + 112 * reading.counters.iter().count();
        self.readings.push_back(reading);
        while self.readings.len() > 1 && (self.readings.len() * size) as u64 > self.limit.0 {
            self.readings.pop_front();
            self.dropped += 1;
        }
    }

    /// The latest poll comes before anything older. `told` counts the polls that a connection has
    /// been brought up to date with.
    pub fn next(&self, told: &mut u64) -> Option<Next> {
        let is_news = std::mem::replace(told, self.polls) < self.polls;
        match (self.latest.as_ref().filter(|_| is_news), self.readings.back()) {
            (Some(Err(why)), _) => Some(Next::Failure(why.clone())),
            (Some(Ok(time)), Some(newest)) if newest.time == *time => {
                Some(Next::Fresh(newest.clone()))
            }
            _ => self.readings.front().cloned().map(Next::Late),
        }
    }

    pub fn forget(&mut self, time: Timestamp) {
        self.readings.retain(|reading| reading.time != time);
    }

    /// How many are waiting, and how many were given up.
    pub fn counts(&self) -> (usize, u64) {
        (self.readings.len(), self.dropped)
    }
}

#[cfg(test)]
mod tests {
    use weir_model::{columns::Columns, reading::Description, topology::DeviceKind};

    use super::*;

    #[test]
    fn it_is_bounded_and_fresh_readings_go_first() {
        let reading = |second| {
            Ok(Reading::new(
                Description::new("gpu1", DeviceKind::Host),
                Timestamp::from_second(second).unwrap(),
                Columns::default(),
            ))
        };
        let (mut backlog, mut told, mut sent) = (Backlog::new(Bytes(4 * 256)), 0, Vec::new());
        (1..=6).for_each(|second| backlog.add(reading(second)));
        assert_eq!(backlog.counts(), (4, 2));
        while let Some(next) = backlog.next(&mut told) {
            let (Next::Fresh(sending) | Next::Late(sending)) = &next else { panic!() };
            sent.push((sending.time.as_second(), matches!(next, Next::Late(_))));
            backlog.forget(sending.time);
            if sent.len() == 2 {
                backlog.add(reading(7));
            }
        }
        assert_eq!(sent, [(6, false), (3, true), (7, false), (4, true), (5, true)]);
    }
}
