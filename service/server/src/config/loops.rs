//! The sections `tuning`, `balance`, `brake` and `repair`.

use std::time::Duration;

use serde::Deserialize;
use weir_control::{Mode, balancing, brake, repair, tuning::Settings};
use weir_model::{
    input::{InputError, Source},
    units::{Nanos, Probability},
    yaml::{Located, Text},
};

const LONGEST: Duration = Duration::from_hours(23);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tuning {
    #[serde(default)]
    mode: Mode,
    window: Option<Text<Nanos>>,
    block: Option<Text<Nanos>>,
    rest: Option<Text<Nanos>>,
    lease: Option<Text<Nanos>>,
    evaluations: Option<u32>,
    max_canary: Option<Text<Probability>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Balance {
    #[serde(default)]
    mode: Mode,
    after: Option<Text<Nanos>>,
    rest: Option<Text<Nanos>>,
    lease: Option<Text<Nanos>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Brake {
    #[serde(default)]
    mode: Mode,
    expiry: Option<Text<Nanos>>,
    floor: Option<Text<Probability>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Repair {
    #[serde(default)]
    storm: Mode,
    #[serde(default)]
    nic_link: Mode,
    #[serde(default)]
    fabric_link: Mode,
    min_paths: Option<Text<Probability>>,
    per_hour: Option<usize>,
    max_out: Option<usize>,
    at_once: Option<usize>,
    verify: Option<Text<Nanos>>,
    probation: Option<Text<Nanos>>,
}

/// What else the configuration has.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub(super) interval: Duration,
    pub(super) has_topology: bool,
    pub(super) may_write: bool,
    pub(super) has_slurm: bool,
}

impl Tuning {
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
            ..usual
        };
        let Settings { mode, window, block, rest, lease, evaluations, .. } = settings;
        let faults = [
            (
                window.min(block) < 4 * interval,
                "`window` and `block` must each hold at least 4 polls of `serve.interval`",
            ),
            (lease < 6 * interval, "`lease` must last at least 6 polls of `serve.interval`"),
            (
                window.max(block).max(lease) > LONGEST,
                "`window`, `block` and `lease` are at most 23h",
            ),
            (rest > Duration::from_hours(24 * 365), "`rest` is at most a year"),
            (!(1..=100_000).contains(&evaluations), "`evaluations` must be from 1 to 100000"),
        ];
        needs
            .check((mode, "ecn, dcqcn"), &faults)
            .map(|()| settings)
            .map_err(|why| source.error(line, why))
    }
}

impl Balance {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
        needs: Needs,
    ) -> Result<balancing::Settings, InputError> {
        let usual = balancing::Settings::default();
        let after = usual.after.max(6 * needs.interval);
        let Some(Located { line, value: section }) = given else {
            return Ok(balancing::Settings { after, lease: usual.lease.max(2 * after), ..usual });
        };
        let (mode, after) = (section.mode, time(section.after, after));
        let (rest, lease) =
            (time(section.rest, usual.rest), time(section.lease, usual.lease.max(2 * after)));
        let faults = [
            (after < 6 * needs.interval, "`after` must hold at least 6 polls of `serve.interval`"),
            (lease < 2 * after, "`lease` must be at least twice `after`"),
            (lease.max(rest) > LONGEST, "`lease` and `rest` are at most 23h"),
        ];
        needs
            .check((mode, "routes"), &faults)
            .map(|()| balancing::Settings { mode, after, rest, lease })
            .map_err(|why| source.error(line, why))
    }
}

impl Brake {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
        needs: Needs,
    ) -> Result<brake::Settings, InputError> {
        let (usual, shortest) = (brake::Settings::default(), 20 * needs.interval);
        let usual = brake::Settings { expiry: usual.expiry.max(shortest), ..usual };
        let Some(Located { line, value: Self { mode, expiry, floor } }) = given else {
            return Ok(usual);
        };
        let (expiry, floor) = (
            time(expiry, usual.expiry),
            floor.map_or(usual.floor, |Text(share)| share.as_fraction()),
        );
        let faults = [
            (
                !(shortest..=LONGEST).contains(&expiry),
                "`expiry` must be from 20 polls of `serve.interval` to 23h",
            ),
            (!(0.001..=0.9).contains(&floor), "`floor` must be from 0.1% to 90%"),
        ];
        needs
            .check((mode, "rate"), &faults)
            .map(|()| brake::Settings { mode, expiry, floor })
            .map_err(|why| source.error(line, why))
    }
}

impl Repair {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
        needs: Needs,
    ) -> Result<repair::Settings, InputError> {
        let (usual, shortest) = (repair::Settings::default(), 6 * needs.interval);
        let usual = repair::Settings {
            verify: usual.verify.max(shortest),
            probation: usual.probation.max(shortest),
            ..usual
        };
        let Some(Located { line, value: section }) = given else { return Ok(usual) };
        let settings = repair::Settings {
            storm: section.storm,
            nic_link: section.nic_link,
            fabric_link: section.fabric_link,
            min_paths: section.min_paths.map_or(usual.min_paths, |Text(share)| share.as_fraction()),
            per_hour: section.per_hour.unwrap_or(usual.per_hour),
            max_out: section.max_out.unwrap_or(usual.max_out),
            at_once: section.at_once.unwrap_or(usual.at_once),
            verify: time(section.verify, usual.verify),
            probation: time(section.probation, usual.probation),
        };
        let repair::Settings {
            storm,
            nic_link,
            min_paths,
            per_hour,
            max_out,
            at_once,
            verify,
            probation,
            ..
        } = settings;
        let faults = [
            (
                storm.max(nic_link) == Mode::Auto && !needs.has_slurm,
                "`storm` and `nic_link` on `auto` need `jobs: {slurm: {}}`",
            ),
            (!(0.01..=1.0).contains(&min_paths), "`min_paths` must be from 1% to 100%"),
            (
                per_hour.min(max_out).min(at_once) == 0,
                "`per_hour`, `max_out` and `at_once` are at least 1",
            ),
            (
                verify.min(probation) < shortest || verify.max(probation) > LONGEST,
                "`verify` and `probation` must be from 6 polls of `serve.interval` to 23h",
            ),
        ];
        needs
            .check((settings.mode(), "nodes, ports, jobs"), &faults)
            .map(|()| settings)
            .map_err(|why| source.error(line, why))
    }
}

impl Needs {
    /// Gives the first fault of a loop that writes these kinds of change.
    fn check(self, (mode, kinds): (Mode, &str), faults: &[(bool, &str)]) -> Result<(), String> {
        match (mode, faults.iter().find(|(is_so, _)| *is_so)) {
            (Mode::Auto, _) if !self.has_topology => Err("`auto` needs a `topology`".to_owned()),
            (Mode::Auto, _) if !self.may_write => {
                Err(format!("`auto` needs `write`, such as `write: {{allow: [{kinds}]}}`"))
            }
            (_, fault) => fault.map_or(Ok(()), |(_, why)| Err((*why).to_owned())),
        }
    }
}

fn time(given: Option<Text<Nanos>>, usual: Duration) -> Duration {
    given.map_or(usual, |Text(time)| time.into())
}
