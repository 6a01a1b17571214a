//! Scores parameters against the start, apart from the tuner and on seeds that it never uses.

use std::ops::RangeInclusive;

use anyhow::Result;
use rayon::prelude::*;
use weir_model::{knobs::Knob, params::Params};
use weir_twin::{Scenario, Totals, Twin};

use crate::statistics::mean;

const SEEDS: RangeInclusive<u64> = 101..=110;

pub(crate) struct Judge<'a> {
    scenario: &'a Scenario,
    start: &'a Params,
    before: Vec<Totals>,
}

/// Each figure is the new mean over the starting mean.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub mean_fct: f64,
    pub completion: f64,
    pub peak_queue: f64,
    pub paused: f64,
    pub within_limits: bool,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(scenario: &'a Scenario, start: &'a Params) -> Result<Self> {
        Ok(Self { scenario, start, before: runs(scenario, start)? })
    }

    /// Parameters under which a run cannot finish are infinitely bad.
    pub(crate) fn compare(&self, params: &Params) -> Verdict {
        let after = runs(self.scenario, params).ok();
        let ratio = |of: fn(&Totals) -> f64| {
            let mean_of = |runs: &Vec<Totals>| mean(&runs.iter().map(of).collect::<Vec<_>>());
            let after = after.as_ref().map_or(f64::INFINITY, mean_of);
            if after == 0.0 { 0.0 } else { after / mean_of(&self.before) }
        };
        let completion = ratio(|totals| totals.completion_ns as f64);
        let peak_queue = ratio(|totals| totals.peak_queue_bytes as f64);
        let paused = ratio(|totals| totals.paused_ns as f64);
        let is_lossless = after.iter().flatten().all(|totals| totals.drops == 0);
        let line_rate = self
            .scenario
            .topology()
            .nics()
            .map(|nic| self.scenario.speed(nic).0)
            .min()
            .unwrap_or(0);
        let floor = params.mlx5.or_default(Knob::MinRate);
        let is_floor_low = u64::from(floor) * 100_000_000 <= line_rate
            || floor == self.start.mlx5.or_default(Knob::MinRate);
        Verdict {
            mean_fct: ratio(|totals| totals.mean_fct_ns),
            completion,
            peak_queue,
            paused,
            within_limits: is_lossless
                && is_floor_low
                && completion <= 1.0
                && peak_queue <= 1.25
                && paused <= 1.0,
        }
    }
}

fn runs(scenario: &Scenario, params: &Params) -> Result<Vec<Totals>> {
    SEEDS
        .into_par_iter()
        .map(|seed| Ok(Twin::new(scenario, params, seed).finish()?.totals))
        .collect()
}
