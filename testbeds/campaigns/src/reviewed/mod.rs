//! What `apply --trial` stops and what it lets through, of reviewed plans whose effect is known.
//!
//! Each job's step time is the plan's known effect times 2% of normal noise, drawn anew each minute, and no
//! inspection runs. A quarter of the fabrics have one job. Half report their steps, and half of the devices have no
//! timed rollback.

pub mod model;

use std::{fmt, ops::Range, time::Duration};

use anyhow::{Context, Result};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use weir_control::tuning::TuningConfig;
use weir_rollout::Verdict;

use self::model::{Behaviour, Model, Site};
use crate::troubled::at_once;

/// A draw lasts a whole block, so that little of the noise averages out within one. Four polls are the fewest that a block may have.
pub const UNDER_NOISE: Behaviour = Behaviour {
    interval: Duration::from_secs(15),
    noise: (0.02, Duration::from_mins(1)),
    reports_steps: false,
    once_changed_steps: [0.0; 2],
    once_changed_drops: 0.0,
    tamper: |_, _| {},
};

pub struct Reviewed {
    pub runs: Vec<Run>,
}

pub struct Run {
    /// Of step time.
    pub change: f64,
    is_spanning: bool,
    /// Every device has the plan.
    pub went_through: bool,
    /// It was undone, and no device outside the first stage was ever written.
    pub stopped_at_canary: bool,
    /// It did not go through, and yet some device is not as it was.
    pub left_changed: bool,
    minutes: f64,
}

impl Reviewed {
    /// Even seeds are bad plans, and odd ones good. Half of each lie on the edge: 5% slower, or no faster.
    pub fn measure(seeds: Range<u64>) -> Result<Self> {
        let runs = seeds
            .into_par_iter()
            .map(|seed| Run::measure(seed).with_context(|| format!("seed {seed}")));
        Ok(Self { runs: runs.collect::<Result<_>>()? })
    }
}

impl Run {
    fn measure(seed: u64) -> Result<Self> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let change = [0.05, 0.0, rng.random_range(0.05..0.15), rng.random_range(-0.15..0.0)]
            [seed as usize % 4];
        let (is_spanning, reports_steps) = (rng.random_bool(0.25), rng.random_bool(0.5));
        let site = Site::new(is_spanning)?;
        for device in site.fleet.settings() {
            let is_timed = rng.random_bool(0.5);
            site.fleet.refit(&device.name, |device| device.undoes_itself = is_timed);
        }
        let behaviour = Behaviour { reports_steps, once_changed_steps: [change; 2], ..UNDER_NOISE };
        let (mut model, TuningConfig { block, lease, .. }) =
            (Model::new(&site, behaviour, rng.random())?, TuningConfig::default());
        let verdict = at_once(site.rollout(block).trial(lease, &mut model))??.verdict;
        let changed = site.changed().len();
        Ok(Self {
            change,
            is_spanning,
            went_through: verdict == Verdict::Done && changed == site.devices(),
            stopped_at_canary: verdict == Verdict::Undone
                && model.ever_changed == model.first_changed,
            left_changed: verdict != Verdict::Done && changed > 0,
            minutes: model.elapsed.as_secs_f64() / 60.0,
        })
    }
}

impl fmt::Display for Reviewed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:28} runs  stopped at the canary  went through  left changed  minutes",
            "modelled, steps"
        )?;
        type Kind = (&'static str, fn(&Run) -> bool);
        let kinds: [Kind; 6] = [
            ("5 to 15% slower", |run| run.change > 0.0),
            ("  exactly 5%", |run| run.change == 0.05),
            ("  with no control group", |run| run.change > 0.0 && run.is_spanning),
            ("0 to 15% faster", |run| run.change <= 0.0),
            ("  exactly 0%", |run| run.change == 0.0),
            ("  with no control group", |run| run.change <= 0.0 && run.is_spanning),
        ];
        for (name, fits) in kinds {
            let runs: Vec<&Run> = self.runs.iter().filter(|run| fits(run)).collect();
            let count = |is: fn(&Run) -> bool| runs.iter().filter(|run| is(run)).count();
            writeln!(
                f,
                "{name:28} {:4}  {:21}  {:12}  {:12}  {:7.1}",
                runs.len(),
                count(|run| run.stopped_at_canary),
                count(|run| run.went_through),
                count(|run| run.left_changed),
                runs.iter().map(|run| run.minutes).sum::<f64>() / runs.len() as f64,
            )?;
        }
        Ok(())
    }
}
