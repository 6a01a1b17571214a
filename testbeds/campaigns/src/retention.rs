//! How far back history reaches when a large fabric has filled it for a month.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};
use weir_history::Store;
use weir_model::{
    history::{Query, Retention},
    units::{Bytes, Timestamp},
};

use crate::{
    history::{Source, fill},
    load::{INTERVAL, Size},
};

const POLLS_IN_A_DAY: u32 = 17_280;
/// The polls from one round of upkeep to the next. A small `max_size` closes spools sooner.
const POLLS_IN_A_ROUND: u32 = 360;

pub struct Reach {
    fabric: Size,
    max_size: Bytes,
    /// Of the whole fabric's samples, the one device that is stored has one in so many.
    scale: u64,
    /// After every round of upkeep.
    pub is_within_size: bool,
    /// For each day, the oldest first.
    pub readings: Vec<usize>,
}

impl Reach {
    /// It stores one host of `fabric`, in that host's share of `max_size`.
    pub fn measure(fabric: Size, max_size: Bytes, days: u32) -> Result<Self> {
        let samples = fabric.devices().map(|device| device.kind.keys().len() * device.ports());
        let samples = Vec::from_iter(samples);
        let host = fabric.devices().next().context("the fabric has no device")?;
        let scale = samples.iter().sum::<usize>().div_ceil(samples[0]) as u64;
        let retention = Retention { max_size: Bytes(max_size.0 / scale), ..Retention::default() };
        // Ahead of the clock, so that only the upkeep at simulated times finds anything old.
        let start: Timestamp = "2200-01-01T00:00:00Z".parse()?;
        let (folder, sources, mut is_within_size) =
            (tempfile::tempdir()?, [Source::new(host)], true);
        for first in (0..days * POLLS_IN_A_DAY).step_by(POLLS_IN_A_ROUND as usize) {
            let store = Store::open(folder.path(), retention)?;
            fill(&store, &sources, start, first..first + POLLS_IN_A_ROUND)?;
            store.close(start + (first + POLLS_IN_A_ROUND) * INTERVAL)?;
            is_within_size &= weir_history::size_of(folder.path()) <= retention.max_size.0;
        }
        let readings_of = |day: u32| {
            let since = start + day * POLLS_IN_A_DAY * INTERVAL;
            let (until, ports) = (since + Duration::from_hours(24), [host.port_name(0)].into());
            let query = Query { since, until, devices: [].into(), ports };
            Ok(weir_history::query(folder.path(), &query)?.snapshots.len())
        };
        let readings = (0..days).map(readings_of).collect::<Result<_>>()?;
        Ok(Self { fabric, max_size, scale, is_within_size, readings })
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fabric, max_size, scale, is_within_size, readings } = self;
        writeln!(f, "{fabric}, in {max_size}, both scaled down by {scale}")?;
        writeln!(f, "  within its size throughout: {is_within_size}")?;
        writeln!(f, "  readings kept of each simulated day, the first first: {readings:?}")
    }
}
