//! A period's figures beside those of the one before, as the tables of a scheduled report.

use serde::{Deserialize, Serialize};
use weir_model::{finding::PhysicalLocation, topology::PortName, units::Timestamp};

use super::{
    Report,
    statistics::{PortTotals, Statistics},
};

const MAX_PORTS: usize = 10;
const MAX_ROWS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// When the period before began. Absent in a schedule's first report.
    pub previous_since: Option<Timestamp>,
    /// The totals come first.
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub kind: String,
    pub title: String,
    pub figures: Vec<Figure>,
    /// How many more there are, with smaller values.
    pub left_out: usize,
}

/// A value that is absent was not measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub detail: String,
    pub port: Option<PortName>,
    #[serde(flatten)]
    pub location: PhysicalLocation,
    pub value: Option<f64>,
    pub previous: Option<f64>,
    pub unit: String,
}

/// Something that was done with a plan.
pub struct PlanResult {
    pub plan: String,
    pub time: Timestamp,
    /// What was done, by whom, and what else was measured.
    pub detail: String,
    /// In bits a second, before and after.
    pub throughput: [Option<f64>; 2],
}

/// One count that is kept for each port.
struct Count {
    unit: &'static str,
    of: fn(&PortTotals) -> f64,
    is_known: fn(&Statistics) -> bool,
}

const LINK_DOWNS: Count =
    Count { unit: "link downs", of: |it| it.link_downs, is_known: |it| it.counts_link_downs };
const ERRORS: Count = Count { unit: "errors", of: |it| it.errors, is_known: |it| it.counts_errors };
const PAUSED: Count =
    Count { unit: "s", of: |it| it.paused_seconds, is_known: |it| it.timed_seconds > 0.0 };
const FRAMES: Count =
    Count { unit: "frames", of: |it| it.pause_frames, is_known: |it| it.counts_pause_frames };

impl Summary {
    /// `plans` may go back further than both periods.
    pub fn new(
        report: &Report,
        now: &Statistics,
        before: Option<&Statistics>,
        plans: &[PlanResult],
    ) -> Self {
        let previous_since = before.and_then(|it| it.since);
        let (recent, earlier): (Vec<_>, Vec<_>) =
            plans.iter().partition(|plan| Some(plan.time) >= now.since);
        let earlier =
            previous_since.map(|since| earlier.iter().filter(|plan| plan.time >= since).count());
        let mut totals = totals(now, before);
        totals.push(Figure::new(
            "Changes",
            "",
            Some(recent.len() as f64),
            earlier.map(|count| count as f64),
        ));
        let worst = |count: Count| count.worst(now, before);
        let paused = worst(if (PAUSED.is_known)(now) { PAUSED } else { FRAMES });
        let sections = [
            Section::new("total", "Totals", totals, MAX_ROWS),
            Section::new("link-downs", "Links that went down most", worst(LINK_DOWNS), MAX_PORTS),
            Section::new("link-errors", "Links with most errors", worst(ERRORS), MAX_PORTS),
            Section::new("time-paused", "Ports that were paused most", paused, MAX_PORTS),
            Section::new(
                "forecast",
                "Links that are expected to fail",
                forecasts(report, now, before),
                MAX_ROWS,
            ),
            Section::new(
                "change",
                "Changes, and the throughput after and before each",
                recent.into_iter().map(change).collect(),
                MAX_ROWS,
            ),
            Section::new("page", "Pages", pages(now, before), MAX_ROWS),
            Section::new("job-hit", "Jobs that a fault hit", jobs(now, before), MAX_ROWS),
        ];
        Self { previous_since, sections: sections.into() }
    }

    /// The totals, and the worst of each other table.
    pub(super) fn lines(&self) -> Vec<String> {
        let (totals, others) = self.sections.split_at(1.min(self.sections.len()));
        let totals = totals
            .iter()
            .flat_map(|it| &it.figures)
            .map(|it| format!("{}: {}", it.name, it.compared()));
        let worst = others
            .iter()
            .filter(|section| section.figures.first().is_some_and(|it| it.port.is_some()));
        let worst = worst.map(|Section { title, figures, .. }| {
            let first = &figures[0];
            let within =
                first.location.describe().map(|text| format!(" ({text})")).unwrap_or_default();
            format!("{title}: {}{within}, {}", first.name, first.compared())
        });
        totals.chain(worst).collect()
    }
}

impl Section {
    fn new(kind: &str, title: &str, mut figures: Vec<Figure>, most: usize) -> Self {
        let left_out = figures.split_off(most.min(figures.len())).len();
        Self { kind: kind.to_owned(), title: title.to_owned(), figures, left_out }
    }
}

impl Figure {
    fn new(name: &str, unit: &str, value: Option<f64>, previous: Option<f64>) -> Self {
        let [value, previous] = [value, previous].map(|value| value.map(rounded));
        Self { name: name.to_owned(), unit: unit.to_owned(), value, previous, ..Self::default() }
    }

    fn compared(&self) -> String {
        let text = |value: f64| format!("{value} {}", self.unit).trim().replace(" %", "%");
        let previous = self.previous.map(|value| format!(" (was {})", text(value)));
        self.value.map_or("not measured".to_owned(), text) + &previous.unwrap_or_default()
    }
}

impl Count {
    fn total(&self, period: &Statistics) -> Option<f64> {
        (self.is_known)(period)
            .then(|| period.ports.values().map(self.of).fold(0.0, |sum, it| sum + it))
    }

    fn worst(&self, now: &Statistics, before: Option<&Statistics>) -> Vec<Figure> {
        let figure = |(name, port): (&String, &PortTotals)| {
            let previous = before
                .filter(|it| (self.is_known)(it))
                .map(|it| it.ports.get(name).map_or(0.0, self.of));
            Figure {
                detail: port.far_end.as_ref().map(|end| format!("to {end}")).unwrap_or_default(),
                port: Some(port.port.clone()),
                location: port.location.clone(),
                ..Figure::new(name, self.unit, Some((self.of)(port)), previous)
            }
        };
        largest_first(now.ports.iter().filter(|(_, port)| (self.of)(port) > 0.0).map(figure))
    }
}

fn totals(now: &Statistics, before: Option<&Statistics>) -> Vec<Figure> {
    type Total = fn(&Statistics) -> Option<f64>;
    let totals: [(&str, &str, Total); 8] = [
        ("Time watched", "h", |it| Some(it.watched_seconds / 3600.0)),
        ("Time paused, as a mean over ports", "%", |it| {
            Some(100.0 * PAUSED.total(it)? / it.timed_seconds)
        }),
        ("Pause frames", "", |it| FRAMES.total(it)),
        ("Link errors", "", |it| ERRORS.total(it)),
        ("Link downs", "", |it| LINK_DOWNS.total(it)),
        ("Forecasts of failure", "", |it| Some(it.forecasts.len() as f64)),
        ("Pages", "", |it| Some(it.pages.values().map(|pages| pages.count).sum::<u32>().into())),
        ("Jobs hit", "", |it| Some(it.jobs.len() as f64)),
    ];
    totals
        .map(|(name, unit, total)| Figure::new(name, unit, total(now), before.and_then(total)))
        .into()
}

/// The soonest first.
fn forecasts(report: &Report, now: &Statistics, before: Option<&Statistics>) -> Vec<Figure> {
    let figures = report.findings.iter().map(|entry| &entry.finding).filter_map(|finding| {
        let [value, previous] =
            [Some(now), before].map(|period| period?.forecasts.get(&finding.key).copied());
        Some(Figure {
            detail: finding.summary.clone(),
            port: finding.port.as_ref().map(|port| PortName::new(&finding.device, port)),
            location: finding.location.clone(),
            ..Figure::new(&super::place_of(finding), "days", Some(value?), previous)
        })
    });
    largest_first(figures).into_iter().rev().collect()
}

fn change(PlanResult { plan, time, detail, throughput }: &PlanResult) -> Figure {
    let [before, after] = throughput.map(|bits| Some(bits? / 1e9));
    Figure { detail: format!("{time:.0}: {detail}"), ..Figure::new(plan, "Gbps", after, before) }
}

fn pages(now: &Statistics, before: Option<&Statistics>) -> Vec<Figure> {
    largest_first(now.pages.iter().map(|(key, pages)| {
        let previous = before.map(|it| it.pages.get(key).map_or(0, |pages| pages.count).into());
        Figure {
            detail: pages.check.to_string(),
            location: pages.location.clone(),
            ..Figure::new(&pages.place, "", Some(pages.count.into()), previous)
        }
    }))
}

fn jobs(now: &Statistics, before: Option<&Statistics>) -> Vec<Figure> {
    largest_first(now.jobs.iter().map(|(job, hit)| {
        let previous = before.map(|it| it.jobs.get(job).map_or(0.0, |hit| hit.seconds / 60.0));
        Figure {
            detail: Vec::from_iter(hit.causes.iter().cloned()).join(", "),
            ..Figure::new(job, "min", Some(hit.seconds / 60.0), previous)
        }
    }))
}

fn largest_first(figures: impl Iterator<Item = Figure>) -> Vec<Figure> {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(|a, b| b.value.unwrap_or(0.0).total_cmp(&a.value.unwrap_or(0.0)));
    figures
}

/// To three significant figures, or to a whole number where that has more.
fn rounded(value: f64) -> f64 {
    let scale = 10f64.powf((2.0 - value.abs().log10().floor()).clamp(0.0, 9.0));
    (value * scale).round() / scale
}
