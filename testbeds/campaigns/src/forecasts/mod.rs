//! Forecasts against fixed thresholds, on synthetic links.
//!
//! Each threshold is chosen with hindsight, on the very links that it is scored on: the one that
//! warns earliest with no more false alarms than the forecasts raised.
//!
//! Of 1,000 links of each kind, two in ten fail, within two days or in 5 to 20. The others are sound, poor but
//! steady, or have a step, bad spells or a drift that stops.

mod links;
mod month;
mod story;

use std::{fmt, ops::Range};

use rayon::prelude::*;

pub use self::links::Ailment;
use self::{
    month::{POLLS_A_DAY, Trace},
    story::Fate,
};
use crate::statistics::percentile;

/// The method was developed on seeds below 100.
const REPORTED_SEEDS: Range<u64> = 1000..1050;
/// A threshold must be passed for an hour on end, as anyone would set it.
const HOLD_POLLS: usize = POLLS_A_DAY / 24;
const POLLS_AN_HOUR: f64 = POLLS_A_DAY as f64 / 24.0;

pub struct Contest {
    ailment: Ailment,
    pub forecast: Score,
    /// For each measure, the threshold with no more false alarms than the forecasts.
    pub as_quiet: Vec<(f32, Score)>,
    /// For each measure, the highest threshold that warns as early of slow failures.
    as_early: Vec<(f32, Score)>,
    /// The time that the first warning gave, over the time that was left.
    estimates: Vec<f64>,
}

pub struct Score {
    /// Links that did not fail and were warned of, however often or for however long.
    pub false_alarms: Vec<Fate>,
    pub link_months: usize,
    /// In hours, for each link that failed. 0 if there was none.
    fast_warnings: Vec<f64>,
    slow_warnings: Vec<f64>,
}

pub fn report() -> String {
    Ailment::ALL.map(|ailment| format!("{}\n", Contest::measure(ailment, REPORTED_SEEDS))).concat()
}

impl Contest {
    /// Twenty links for each seed.
    pub fn measure(ailment: Ailment, seeds: Range<u64>) -> Self {
        let traces: Vec<Trace> =
            seeds.into_par_iter().flat_map(|seed| month::watch(ailment, seed)).collect();
        let first_warning = |trace: &Trace, from| trace.warned.iter().skip(from).position(|&on| on);
        let forecast = Score::of(&traces, |link, from| first_warning(&traces[link], from));
        let (as_quiet, as_early) =
            (0..2).map(|measure| rivals(&traces, measure, &forecast)).unzip();
        let estimates = traces.iter().filter(|trace| trace.fate.fails()).filter_map(|trace| {
            let left = trace.warned.len() - trace.onset - first_warning(trace, trace.onset)?;
            Some(trace.polls_expected? / left as f64)
        });
        Self { ailment, estimates: estimates.collect(), forecast, as_quiet, as_early }
    }
}

/// The thresholds on one measure that are as quiet as the forecasts, and as early.
fn rivals(traces: &[Trace], measure: usize, forecast: &Score) -> ((f32, Score), (f32, Score)) {
    let lowest = |polls: &[f32]| polls.iter().copied().fold(f32::INFINITY, f32::min);
    let held = |trace: &Trace| -> Vec<f32> {
        let windows = trace.measures[measure].windows(HOLD_POLLS).map(lowest);
        std::iter::repeat_n(f32::NEG_INFINITY, HOLD_POLLS - 1).chain(windows).collect()
    };
    let levels: Vec<Vec<f32>> = traces.iter().map(held).collect();
    let score = |threshold: f32| {
        let passes =
            |link: usize, from| levels[link].iter().skip(from).position(|&it| it > threshold);
        (threshold, Score::of(traces, passes))
    };
    // False alarms change only where a threshold meets the peak of a link that survives.
    let survivors = levels.iter().zip(traces).filter(|(_, trace)| !trace.fate.fails());
    let mut peaks: Vec<f32> =
        survivors.map(|(levels, _)| levels.iter().copied().fold(f32::MIN, f32::max)).collect();
    peaks.sort_by(|a, b| b.total_cmp(a));
    let is_later = |&peak: &f32| score(peak).1.slow_hours() < forecast.slow_hours();
    let at = |place: usize| score(peaks[place.min(peaks.len() - 1)]);
    (at(forecast.false_alarms.len()), at(peaks.partition_point(is_later)))
}

impl Score {
    /// `first_alarm` is given a link and a poll, and says how many polls later its alarm is on.
    fn of(traces: &[Trace], first_alarm: impl Fn(usize, usize) -> Option<usize>) -> Self {
        let links = || traces.iter().enumerate();
        let survivors = || links().filter(|(_, trace)| !trace.fate.fails());
        let warnings = |fate| {
            let failing = links().filter(|(_, trace)| trace.fate == fate);
            let polls = failing.map(|(link, trace)| {
                let delay = first_alarm(link, trace.onset);
                delay.map_or(0, |delay| trace.warned.len() - trace.onset - delay)
            });
            polls.map(|polls| polls as f64 / POLLS_AN_HOUR).collect()
        };
        let alarmed = survivors().filter(|&(link, _)| first_alarm(link, 0).is_some());
        Self {
            false_alarms: alarmed.map(|(_, trace)| trace.fate).collect(),
            link_months: survivors().count(),
            fast_warnings: warnings(Fate::FailsFast),
            slow_warnings: warnings(Fate::FailsSlowly),
        }
    }

    /// The median warning of a fast failure.
    pub fn fast_hours(&self) -> f64 {
        percentile(&self.fast_warnings, 50)
    }

    pub fn slow_hours(&self) -> f64 {
        percentile(&self.slow_warnings, 50)
    }

    /// The share of failures with an hour's warning or more.
    pub fn foreseen(&self) -> f64 {
        let all = || self.fast_warnings.iter().chain(&self.slow_warnings);
        all().filter(|&&hours| hours >= 1.0).count() as f64 / all().count() as f64
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = self.false_alarms.len() as f64 / self.link_months as f64;
        let (foreseen, fast, slow) =
            (100.0 * self.foreseen(), self.fast_hours(), self.slow_hours());
        write!(f, "{rate:12.4} {foreseen:8.1}% {fast:7.1}h {slow:7.1}h")
    }
}

impl fmt::Display for Contest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ailment, forecast, estimates, .. } = self;
        let failures = forecast.fast_warnings.len() + forecast.slow_warnings.len();
        let title = format!(
            "{} (synthetic): {} link-months, {failures} failures",
            ailment.name(),
            forecast.link_months
        );
        writeln!(f, "{title:58} false alarms  foreseen     fast     slow")?;
        writeln!(f, "{:58} {forecast}", "forecast")?;
        for (aim, rivals) in [("as quiet", &self.as_quiet), ("as early", &self.as_early)] {
            for ((threshold, score), measure) in rivals.iter().zip(ailment.measures()) {
                writeln!(
                    f,
                    "{:58} {score}",
                    format!("threshold {aim}: {measure} > {threshold:.2}")
                )?;
            }
        }
        let [low, median, high] = [10, 50, 90].map(|percent| percentile(estimates, percent));
        writeln!(
            f,
            "time first given over time left: median {median:.2}, from {low:.2} to {high:.2} in 80%"
        )?;
        writeln!(f, "the forecast's false alarms: {:?}", forecast.false_alarms)
    }
}
