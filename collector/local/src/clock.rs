//! The clock that stamps readings.

use std::{sync::OnceLock, time::Instant};

use weir_model::units::Timestamp;

/// The time for stamping readings. It follows the monotonic clock from the first call, so that a
/// step of the wall clock cannot distort a rate.
pub fn steady_now() -> Timestamp {
    static START: OnceLock<(Timestamp, Instant)> = OnceLock::new();
    let (wall, instant) = START.get_or_init(|| (Timestamp::now(), Instant::now()));
    wall.checked_add(instant.elapsed()).unwrap_or(Timestamp::MAX)
}
