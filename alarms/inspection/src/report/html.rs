//! One page, with no scripts and nothing to fetch.

use serde::Serialize;
use weir_model::finding::Finding;
use weir_report::{Error, render};

use super::{BlindSpot, Entry, PauseTree, Report, SoakResult, fold_ports, place_of};

#[derive(Serialize)]
struct Page<'a> {
    report: &'a Report,
    headline: &'a str,
    warnings: Vec<String>,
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
    tree: Option<PauseTree>,
    symptoms: Vec<Card<'a>>,
}

impl Report {
    pub fn to_html(&self) -> Result<String, Error> {
        let causes = self.causes().into_iter().map(|cause| Card {
            symptoms: cause.symptoms.into_iter().map(Card::new).collect(),
            tree: PauseTree::of(&cause.entry.finding.tree),
            ..Card::new(cause.entry)
        });
        let (routine, causes) = causes.partition(|card| self.is_routine(card.finding));
        let headline = &self.headline();
        let page = Page {
            report: self,
            headline,
            warnings: self.left_out_in_words().into_iter().chain(self.notes.clone()).collect(),
            changes: self.changes(),
            soak: self.soak.as_ref().map(SoakResult::headline),
            causes,
            routine,
            blind_spots: self.blind_spots(),
        };
        render(&format!("Weir inspection: {headline}"), include_str!("report.html"), page)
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
            tree: None,
            symptoms: Vec::new(),
        }
    }
}
