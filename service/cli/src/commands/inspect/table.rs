//! A report for the terminal.

use weir_inspection::report::{Cause, Report, SoakResult, fold_ports, place_of};
use weir_model::finding::{Finding, PhysicalLocation};

use crate::output::{count, or_unknown, printable, table};

/// The other forms have everything.
const MAX_IN_DETAIL: usize = 20;
const MAX_ITEMS: usize = 8;

pub(super) fn render(report: &Report) -> String {
    let causes = report.causes();
    let mut parts = Vec::new();
    if !causes.is_empty() {
        parts.push(overview(&causes));
    }
    parts.extend(causes.iter().take(MAX_IN_DETAIL).map(detail));
    if causes.len() > MAX_IN_DETAIL {
        let rest = causes.len() - MAX_IN_DETAIL;
        parts.push(format!("--html, --json and --csv have the evidence for the other {rest}."));
    }
    parts.extend(earlier("FIXED", &report.fixed));
    parts.extend(earlier("NOT CHECKED AGAIN", &report.not_rechecked));
    parts.extend(waivers(report));
    parts.extend(blind_spots(report));
    parts.extend(report.soak.as_ref().filter(|soak| !soak.links.is_empty()).map(links));

    // Last, where the eye lands.
    let notes = report.left_out_in_words().into_iter().chain(report.notes.clone());
    let mut summary: Vec<String> =
        notes.map(|note| format!("Note: {}", printable(&note))).collect();
    summary.extend(report.changes());
    summary.extend(report.soak.as_ref().map(SoakResult::headline));
    summary.push(format!("{}, from {:.0} to {:.0}", report.headline(), report.since, report.until));
    parts.push(summary.join("\n"));
    parts.join("\n\n")
}

fn overview(causes: &[Cause<'_>]) -> String {
    let rows = causes.iter().map(|Cause { entry, .. }| {
        let finding = &entry.finding;
        [
            finding.severity.to_string(),
            finding.check.to_string(),
            place_of(finding),
            or_unknown(finding.location.rack.as_ref()),
            finding.affected.len().to_string(),
            format!("{:.0}", finding.since),
            entry.states().join(", "),
        ]
    });
    table(["SEVERITY", "CHECK", "CAUSE", "RACK", ">AFFECTED", "SINCE", "STATE"], rows)
}

fn detail(Cause { entry, symptoms }: &Cause<'_>) -> String {
    let finding = &entry.finding;
    let symptoms = symptoms.iter().map(|symptom| {
        let found = &symptom.finding;
        format!("{} {}: {}", found.check, place_of(found), found.summary)
    });
    let waiver = entry.waiver.iter();
    let sections: [(&str, Vec<String>); 8] = [
        ("Found", vec![finding.summary.clone()]),
        ("Expected", finding.expected_at.iter().map(|time| format!("{time:.0}")).collect()),
        ("Ended", finding.until.iter().map(|time| format!("{time:.0}")).collect()),
        ("Evidence", finding.evidence.clone()),
        ("Affected", abridged(fold_ports(&finding.affected))),
        (if finding.is_group { "To mend" } else { "Symptoms" }, abridged(symptoms.collect())),
        ("Waived", waiver.map(|it| format!("until {:.0}: {}", it.expires, it.reason)).collect()),
        ("Action", vec![finding.action.clone()]),
    ];
    let mut lines = vec![printable(&finding.key)];
    for (label, items) in sections {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        lines.extend(
            labels.zip(items).map(|(label, item)| format!("  {label:9} {}", printable(&item))),
        );
    }
    let directions = finding.directions().into_iter();
    lines.extend(directions.map(|(label, text)| format!("  {label:9} {}", printable(&text))));
    lines.join("\n")
}

fn abridged(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MAX_ITEMS {
        let rest = items.split_off(MAX_ITEMS - 1).len();
        items.push(format!("and {}, which --html lists", count(rest, "more line")));
    }
    items
}

fn earlier(heading: &str, findings: &[Finding]) -> Option<String> {
    let rows = findings
        .iter()
        .map(|found| [found.check.to_string(), place_of(found), found.summary.clone()]);
    (!findings.is_empty()).then(|| table([heading, "CAUSE", "WAS"], rows))
}

fn waivers(report: &Report) -> Option<String> {
    let rows = report.waivers.iter().map(|used| {
        let state = if used.expired { ", expired" } else { "" };
        [
            used.waiver.covers.clone(),
            format!("{:.0}{state}", used.waiver.expires),
            used.findings.to_string(),
            used.waiver.reason.clone(),
        ]
    });
    (!report.waivers.is_empty()).then(|| table(["WAIVER", "UNTIL", ">FINDINGS", "REASON"], rows))
}

/// Not a table: any of its three parts may be long.
fn blind_spots(report: &Report) -> Option<String> {
    let spots = report.blind_spots().into_iter();
    let lines: Vec<String> = spots
        .map(|spot| printable(&format!("  {} on {}: {}", spot.checks, spot.devices, spot.why)))
        .collect();
    (!lines.is_empty()).then(|| format!("NOT CHECKED\n{}", lines.join("\n")))
}

fn links(soak: &SoakResult) -> String {
    let rows = soak.links.iter().map(|link| {
        let verdict = link.verdict.name().to_owned();
        let PhysicalLocation { rack, cable, .. } = &link.location;
        let [rack, cable] = [rack, cable].map(|it| or_unknown(it.as_ref()));
        [verdict, link.a.to_string(), or_unknown(link.b.as_ref()), rack, cable, link.why.join("; ")]
    });
    table(["SOAK", "ONE END", "THE OTHER", "RACK", "CABLE", "WHY"], rows)
}
