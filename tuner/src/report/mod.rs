//! `report.html`: one page with no scripts and nothing to fetch.

mod chart;
mod trace;

use serde::Serialize;
use weir_formats::ToYaml;
use weir_model::{
    params::Params,
    units::{BitRate, Bytes, Nanos, Timestamp},
};
use weir_report::{Error, render};
use weir_twin::{Scenario, Totals};

use self::{
    chart::{Chart, Quantity, Series},
    trace::Trace,
};
use crate::{
    Difference, Influence, Stress, Summary, Trial, Tuning, WorkloadResult, learn::Learnt,
    scorer::Scorer,
};

/// One figure under the starting parameters and under the winner.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub name: String,
    pub before: String,
    pub after: String,
    /// As a signed percentage, where there is one.
    pub change: String,
}

#[derive(Serialize)]
struct Page<'a> {
    tuning: &'a Tuning,
    time: Timestamp,
    warnings: Vec<String>,
    assumptions: Vec<String>,
    learnt: Option<&'a Learnt>,
    agreement: Vec<[String; 5]>,
    inputs: Vec<String>,
    /// Of the changes that the winner has.
    influences: Vec<&'a Influence>,
    comparisons: Vec<Comparison>,
    /// Whether the comparisons have two sides.
    has_candidate: bool,
    changes: &'a [Difference],
    limits: Vec<String>,
    plots: Vec<Chart>,
    search: Chart,
    trade: Chart,
    stresses: Vec<StressRow<'a>>,
    cut_short: usize,
    params: String,
}

#[derive(Serialize)]
struct StressRow<'a> {
    stress: &'a Stress,
    /// Before and after: the last completion, the time paused, the peak queue and the drops.
    figures: [String; 4],
}

/// Worse candidates are drawn here, so that they do not flatten the rest.
const CEILING: f64 = 1.5;

impl Tuning {
    /// Runs the first workload, which is `scenario`, four more times to draw the plots.
    pub fn report(
        &self,
        scenario: &Scenario,
        learnt: Option<&Learnt>,
        time: Timestamp,
    ) -> Result<String, Error> {
        let first = &self.workloads[0];
        let span = first.length_ns(&first.baseline).max(first.length_ns(&first.best));
        let trace = |params| Trace::record(scenario, params, self.seeds[0], span);
        let (before, after) =
            rayon::join(|| trace(&self.start), || self.changed.then(|| trace(&self.winner)));
        let plot = |title, x, y, points: fn(&Trace) -> Vec<(f64, f64)>| {
            let after = after.as_ref().map(|after| Series::line("after", points(after)));
            let series = [Some(Series::line("before", points(&before))), after];
            Chart::new(title, x, y, series.into_iter().flatten().collect())
        };
        let elapsed = Quantity::Time("simulated time");
        let finished = if self.baseline.jobs.is_empty() {
            (Quantity::Time("a flow's completion time"), Quantity::Share("flows done"))
        } else {
            (elapsed, Quantity::Size("data delivered"))
        };
        let twin = format!("twin: the {} model, searched by {}", self.model, self.strategy);
        let is_kept = |it: &&Influence| self.changes.iter().any(|change| change.name == it.name);
        let rejected = self.rejected.as_ref();
        let page = Page {
            tuning: self,
            time,
            warnings: [self.warnings(), self.caveats.clone()].concat(),
            assumptions: self
                .assumptions(scenario)
                .into_iter()
                .filter(|it| !self.caveats.contains(it))
                .collect(),
            agreement: learnt.map(Learnt::agreement).unwrap_or_default(),
            learnt,
            inputs: self.inputs.iter().cloned().chain([twin]).collect(),
            influences: self.influences.iter().filter(is_kept).collect(),
            comparisons: self.comparisons(),
            has_candidate: self.changed || rejected.is_some_and(|it| !it.workloads.is_empty()),
            changes: rejected.map_or(&self.changes, |rejected| &rejected.changes),
            limits: self.limits_in_words(),
            plots: vec![
                plot(
                    if self.baseline.jobs.is_empty() { "Completion times" } else { "Progress" },
                    finished.0,
                    finished.1,
                    Trace::completions,
                ),
                plot("Queue depth", elapsed, Quantity::Size("deepest queue"), Trace::queue_depths),
                plot("Pauses", elapsed, Quantity::Time("paused so far, all ports"), Trace::pauses),
            ],
            search: self.search_chart(),
            trade: self.trade_chart(scenario),
            stresses: self.stresses.iter().map(StressRow::of).collect(),
            cut_short: self.steps.iter().filter(|step| step.ratio.is_none()).count(),
            params: self.params.to_yaml(),
        };
        render("Weir tuning report (simulated)", include_str!("report.html"), page)
    }

    /// The start beside the winner, or else beside the best candidate.
    pub fn comparisons(&self) -> Vec<Comparison> {
        let rejected = self.rejected.as_ref().map(|rejected| &rejected.workloads);
        let results = rejected.filter(|results| !results.is_empty()).unwrap_or(&self.workloads);
        results
            .iter()
            .zip(0..)
            .flat_map(|(result, place)| self.comparisons_of(result, place))
            .collect()
    }

    fn comparisons_of(&self, result: &WorkloadResult, place: usize) -> Vec<Comparison> {
        let WorkloadResult { baseline, best, window_ns, .. } = result;
        let time = |nanos: f64| format!("{:#}", Nanos(nanos.round() as u64));
        let size = |bytes: f64| format!("{:#}", Bytes(bytes as u64));
        let count = |count: f64| count.to_string();
        let row = |name: &str, of: &dyn Fn(&Summary) -> f64, show: fn(f64) -> String| {
            let (before, after) = (of(baseline), of(best));
            let change = if before == 0.0 || before == after {
                String::new()
            } else {
                format!("{:+.1}%", 100.0 * (after / before - 1.0))
            };
            Comparison {
                name: self.of_workload(name, place),
                before: show(before),
                after: show(after),
                change,
            }
        };
        let jobs = baseline.jobs.iter().enumerate().map(|(index, job)| {
            row(&format!("step time of {}", job.name), &|s| s.jobs[index].step_ns as f64, time)
        });
        let mut rows: Vec<Comparison> = jobs.collect();
        if rows.is_empty() {
            let slowdown = |summary: &Summary| summary.small_flow_slowdown.unwrap_or(1.0);
            rows.push(row("mean completion time", &|s| s.totals.mean_fct_ns, time));
            rows.push(row("small flows' slowdown, p99", &slowdown, |times| format!("{times:.2}x")));
        } else {
            let rate = |bps: f64| format!("{:#}", BitRate(bps as u64));
            rows.push(row("throughput", &|s| s.throughput_bps.unwrap_or_default(), rate));
        }
        let within =
            window_ns.map_or(String::new(), |window| format!(" in {}", time(window as f64)));
        rows.extend(
            window_ns
                .is_none()
                .then(|| row("last completion", &|s| s.totals.completion_ns as f64, time)),
        );
        rows.extend([
            row(&format!("time paused{within}"), &|s| s.totals.paused_ns as f64, time),
            row("pause frames", &|s| s.totals.pause_frames as f64, count),
            row("peak queue", &|s| s.totals.peak_queue_bytes as f64, size),
            row("drops", &|s| s.totals.drops as f64, count),
        ]);
        rows
    }

    fn limits_in_words(&self) -> Vec<String> {
        let limits = self.limits;
        let multiples = [
            ("time paused", limits.paused),
            ("peak queue", limits.peak_queue),
            (
                "last completion",
                Some(limits.completion).filter(|_| self.workloads[0].window_ns.is_none()),
            ),
            (
                "each job's step time",
                Some(limits.step_time).filter(|_| !self.baseline.jobs.is_empty()),
            ),
        ];
        let multiples = multiples
            .into_iter()
            .filter_map(|(name, most)| Some(format!("{name} at most {}× the start's", most?)));
        let others = [
            format!("at most {} drops", limits.drops),
            format!("rpg_min_rate at most {}% of line rate", (1e6 * limits.min_rate).round() / 1e4),
        ];
        multiples.chain(others).collect()
    }

    fn trade_chart(&self, scenario: &Scenario) -> Chart {
        let candidates = |within_limits| {
            let steps = self.steps.iter().filter(|step| step.within_limits == within_limits);
            steps
                .filter_map(|step| Some((step.paused_ns as f64, step.ratio?.min(CEILING))))
                .collect()
        };
        let series = vec![
            Series::dots("breaks a limit", candidates(false)),
            Series::dots("within the limits", candidates(true)),
            Series::dots("PFC alone", Vec::from_iter(self.without_marking(scenario))),
        ];
        let axes =
            (Quantity::Time("paused, all ports"), Quantity::Share("goal, against the start"));
        Chart::new("The goal against pauses", axes.0, axes.1, series)
    }

    /// The far end of the trade, which the search cuts short: the time paused, and the goal against the start.
    fn without_marking(&self, scenario: &Scenario) -> Option<(f64, f64)> {
        let run = |params| {
            [Trial { params, workload: 0, seed: self.seeds[0], cutoff: None }.run(scenario)]
        };
        let unmarked = Params { ecn: Some(Vec::new()), ..self.start.clone() };
        let (baseline, runs) = rayon::join(|| run(self.start.clone()), || run(unmarked));
        let ratio =
            Scorer { goal: self.goal, limits: self.limits, baseline: &baseline }.ratio(&runs);
        runs[0].finished.then(|| (runs[0].totals.paused_ns as f64, ratio.min(CEILING)))
    }

    fn search_chart(&self) -> Chart {
        let candidates = |within_limits| {
            let steps = self.steps.iter().filter(move |step| step.within_limits == within_limits);
            steps.filter_map(|step| Some((step.evaluations, step.ratio?.min(CEILING))))
        };
        let mut best = vec![(0.0, 1.0)];
        let mut lowest = 1.0;
        for (evaluations, ratio) in candidates(true) {
            if ratio < lowest {
                best.extend([(evaluations, lowest), (evaluations, ratio)]);
                lowest = ratio;
            }
        }
        best.push((self.evaluations, lowest));
        let series = vec![
            Series::dots("breaks a limit", candidates(false).collect()),
            Series::dots("within the limits", candidates(true).collect()),
            Series::line("best so far", best),
        ];
        let axes = (Quantity::Count("evaluations"), Quantity::Share("goal, against the start"));
        Chart::new("The search", axes.0, axes.1, series)
    }
}

impl<'a> StressRow<'a> {
    fn of(stress: &'a Stress) -> Self {
        let shown: [fn(&Totals) -> String; 4] = [
            |totals| format!("{:#}", Nanos(totals.completion_ns)),
            |totals| format!("{:#}", Nanos(totals.paused_ns)),
            |totals| format!("{:#}", Bytes(totals.peak_queue_bytes)),
            |totals| totals.drops.to_string(),
        ];
        Self {
            stress,
            figures: shown
                .map(|show| format!("{} → {}", show(&stress.baseline), show(&stress.best))),
        }
    }
}
