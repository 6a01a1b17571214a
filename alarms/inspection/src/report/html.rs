//! One page, with no scripts and nothing to fetch.

use minijinja::{Environment, Error, value::Serde};
use serde::Serialize;
use weir_model::finding::Finding;

use super::{BlindSpot, Entry, Report, SoakResult, fold_ports, place_of, tree::Drawing};

#[derive(Serialize)]
struct Page<'a> {
    report: &'a Report,
    headline: String,
    changes: Option<String>,
    soak: Option<String>,
    causes: Vec<Card<'a>>,
    routine: Vec<Card<'a>>,
    blind_spots: Vec<BlindSpot>,
}

#[derive(Serialize)]
struct Card<'a> {
    finding: &'a Finding,
    waiver: Option<&'a super::Waiver>,
    place: String,
    directions: Vec<(&'static str, String)>,
    states: Vec<&'static str>,
    affected: Vec<String>,
    drawing: Option<Drawing>,
    symptoms: Vec<Card<'a>>,
}

impl Report {
    pub fn to_html(&self) -> Result<String, Error> {
        let causes = self.causes().into_iter().map(|cause| Card {
            symptoms: cause.symptoms.into_iter().map(Card::new).collect(),
            drawing: Drawing::of(&cause.entry.finding),
            ..Card::new(cause.entry)
        });
        let (routine, causes) = causes.partition(|card| self.is_routine(card.finding));
        let page = Page {
            report: self,
            headline: self.headline(),
            changes: self.changes(),
            soak: self.soak.as_ref().map(SoakResult::headline),
            causes,
            routine,
            blind_spots: self.blind_spots(),
        };
        let mut environment = Environment::new();
        environment.add_filter("time", |time: &str| {
            format!("{} UTC", time.split(['.', 'Z']).next().unwrap_or(time).replace('T', " "))
        });
        environment.add_filter("number", |value: f64| value.to_string());
        // The name's ending is what turns escaping on.
        environment.render_named_str("report.html", include_str!("report.html"), Serde(page))
    }
}

impl<'a> Card<'a> {
    fn new(entry: &'a Entry) -> Self {
        Self {
            finding: &entry.finding,
            waiver: entry.waiver.as_ref(),
            place: place_of(&entry.finding),
            directions: entry.finding.directions(),
            states: entry.states(),
            affected: fold_ports(&entry.finding.affected),
            drawing: None,
            symptoms: Vec::new(),
        }
    }
}
