//! A saved walk, and all that the SNMP driver makes of its tables.

#![no_main]

use std::sync::LazyLock;

use futures_util::FutureExt;
use weir_model::input::Source;
use weir_remote::{
    Profiles,
    snmp::{SavedWalk, Snmp},
};

static PROFILES: LazyLock<Option<Profiles>> = LazyLock::new(|| Profiles::load(None).ok());

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(PROFILES.is_some());
    if let (Ok(walk), Some(profiles)) = (SavedWalk::parse(&Source::new("walk", text)), &*PROFILES) {
        assert!(Snmp::new(walk, profiles).read("leaf").now_or_never().is_some());
    }
});
