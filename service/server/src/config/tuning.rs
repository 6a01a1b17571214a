//! The `tuning` section.

use std::time::Duration;

use serde::Deserialize;
use weir_control::{Mode, tuning::Settings};
use weir_model::{
    input::{InputError, Source},
    units::{Nanos, Probability},
    yaml::{Located, Text},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    #[serde(default)]
    mode: Mode,
    window: Option<Text<Nanos>>,
    block: Option<Text<Nanos>>,
    rest: Option<Text<Nanos>>,
    lease: Option<Text<Nanos>>,
    evaluations: Option<u32>,
    max_canary: Option<Text<Probability>>,
}

/// What else the configuration has.
pub(super) struct Needs {
    pub(super) interval: Duration,
    pub(super) has_topology: bool,
    pub(super) may_write: bool,
}

impl Section {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
        needs: Needs,
    ) -> Result<Settings, InputError> {
        let (usual, interval) = (Settings::default(), needs.interval);
        // A slow poll needs longer windows and blocks, and more time to renew a lease.
        let usual = Settings {
            window: usual.window.max(6 * interval),
            block: usual.block.max(4 * interval),
            lease: usual.lease.max(6 * interval),
            ..usual
        };
        let Some(Located { line, value: section }) = given else { return Ok(usual) };
        let time =
            |given: Option<Text<Nanos>>, usual| given.map_or(usual, |Text(time)| time.into());
        let settings = Settings {
            mode: section.mode,
            window: time(section.window, usual.window),
            block: time(section.block, usual.block),
            rest: time(section.rest, usual.rest),
            lease: time(section.lease, usual.lease),
            evaluations: section.evaluations.unwrap_or(usual.evaluations),
            max_canary: section
                .max_canary
                .map_or(usual.max_canary, |Text(share)| share.as_fraction()),
        };
        let Settings { mode, window, block, rest, lease, evaluations, .. } = settings;
        let faults = [
            (mode == Mode::Auto && !needs.has_topology, "`auto` needs a `topology`"),
            (
                mode == Mode::Auto && !needs.may_write,
                "`auto` needs `write`, such as `write: {allow: [ecn, dcqcn]}`",
            ),
            (
                window.min(block) < 4 * interval,
                "`window` and `block` must each hold at least 4 polls of `serve.interval`",
            ),
            (lease < 6 * interval, "`lease` must last at least 6 polls of `serve.interval`"),
            (
                window.max(block).max(lease) > Duration::from_hours(23),
                "`window`, `block` and `lease` are at most 23h",
            ),
            (rest > Duration::from_hours(24 * 365), "`rest` is at most a year"),
            (!(1..=100_000).contains(&evaluations), "`evaluations` must be from 1 to 100000"),
        ];
        faults
            .into_iter()
            .find(|(is_so, _)| *is_so)
            .map_or(Ok(settings), |(_, why)| Err(source.error(line, why)))
    }
}
