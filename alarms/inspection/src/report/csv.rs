//! A report as rows. Whoever writes them out keeps a spreadsheet from running their text.

use weir_model::{finding::Finding, units::Timestamp};

use super::{Report, fold_ports};

const HEADINGS: [&str; 17] = [
    "kind",
    "state",
    "severity",
    "check",
    "device",
    "port",
    "site",
    "since",
    "until",
    "summary",
    "action",
    "evidence",
    "affected",
    "key",
    "caused_by",
    "expected_at",
    "waiver",
];

type Row = [String; HEADINGS.len()];

impl Report {
    /// Headings first. The column `kind` says what each row is about.
    pub fn rows(&self) -> Vec<Row> {
        let coverage = row([
            ("kind", "coverage".to_owned()),
            ("state", if self.is_complete() { "complete" } else { "incomplete" }.to_owned()),
            ("since", time(self.since)),
            ("until", time(self.until)),
            ("summary", self.headline()),
            ("evidence", self.notes.join("; ")),
        ]);
        let mut rows = vec![HEADINGS.map(str::to_owned), coverage];
        for cause in self.causes() {
            for entry in [cause.entry].into_iter().chain(cause.symptoms) {
                let reason = entry.waiver.as_ref().map(|waiver| ("waiver", waiver.reason.clone()));
                let cells = cells_of(&entry.finding, "finding", entry.states().join(" "));
                rows.push(row(cells.into_iter().chain(reason)));
            }
        }
        for (state, findings) in [("fixed", &self.fixed), ("not-rechecked", &self.not_rechecked)] {
            rows.extend(findings.iter().map(|found| row(cells_of(found, "earlier", state.into()))));
        }
        rows.extend(self.link_rows());
        rows.extend(self.unchecked_rows());
        rows.extend(self.waivers.iter().map(|used| {
            row([
                ("kind", "waiver".to_owned()),
                ("state", if used.expired { "expired" } else { "in-force" }.to_owned()),
                ("until", time(used.waiver.expires)),
                ("summary", used.waiver.covers.clone()),
                ("waiver", used.waiver.reason.clone()),
            ])
        }));
        rows
    }

    fn link_rows(&self) -> impl Iterator<Item = Row> {
        self.soak.iter().flat_map(|soak| &soak.links).map(|link| {
            row([
                ("kind", "link".to_owned()),
                ("state", link.verdict.name().to_owned()),
                ("device", link.a.device.clone()),
                ("port", link.a.port.clone()),
                ("summary", link.why.join("; ")),
                ("affected", link.b.as_ref().map(ToString::to_string).unwrap_or_default()),
            ])
        })
    }

    fn unchecked_rows(&self) -> impl Iterator<Item = Row> {
        self.blind_spots().into_iter().map(|spot| {
            row([
                ("kind", "unchecked".to_owned()),
                ("check", spot.checks),
                ("device", spot.devices),
                ("summary", spot.why),
            ])
        })
    }
}

fn cells_of(finding: &Finding, kind: &str, state: String) -> [(&'static str, String); 16] {
    [
        ("kind", kind.to_owned()),
        ("state", state),
        ("severity", finding.severity.to_string()),
        ("check", finding.check.to_string()),
        ("device", finding.device.clone()),
        ("port", finding.port.clone().unwrap_or_default()),
        ("site", finding.site.clone().unwrap_or_default()),
        ("since", time(finding.since)),
        ("until", finding.until.map(time).unwrap_or_default()),
        ("summary", finding.summary.clone()),
        ("action", finding.action.clone()),
        ("evidence", finding.evidence.join("; ")),
        ("affected", fold_ports(&finding.affected).join(" ")),
        ("key", finding.key.clone()),
        ("caused_by", finding.caused_by.clone().unwrap_or_default()),
        ("expected_at", finding.expected_at.map(time).unwrap_or_default()),
    ]
}

/// From cells by heading. The rest are empty.
fn row(cells: impl IntoIterator<Item = (&'static str, String)>) -> Row {
    let mut cells: std::collections::HashMap<_, _> = cells.into_iter().collect();
    HEADINGS.map(|heading| cells.remove(heading).unwrap_or_default())
}

fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}
