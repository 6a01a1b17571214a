//! Captures and sFlow, with every tag and tunnel.

#![no_main]

use weir_model::units::Timestamp;
use weir_remote::packets::{add_datagram, read_capture};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut tally = read_capture(bytes).unwrap_or_default();
    add_datagram(&mut tally, bytes, Timestamp::UNIX_EPOCH);
    tally.reading("tap", Timestamp::UNIX_EPOCH);
});
