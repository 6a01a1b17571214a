//! A report as rows. Whoever writes them out keeps a spreadsheet from running their text.

use weir_model::{
    finding::{Finding, PhysicalLocation},
    units::Timestamp,
};

use super::{Report, fold_ports};

const HEADINGS: [&str; 25] = [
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
    "rack",
    "cable",
    "far_rack",
    "isolate",
    "undo",
    "value",
    "previous",
    "unit",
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
        rows.extend(self.summary_rows());
        for cause in self.causes() {
            for entry in [cause.entry].into_iter().chain(cause.symptoms) {
                let reason = entry.waiver.as_ref().map(|waiver| ("waiver", waiver.reason.clone()));
                let cells = cells_of(&entry.finding, "finding", entry.states().join(" "));
                rows.push(row(cells.chain(reason)));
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

    fn summary_rows(&self) -> impl Iterator<Item = Row> {
        let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        let sections = self.summary.iter().flat_map(|summary| &summary.sections);
        sections.flat_map(move |section| {
            section.figures.iter().map(move |figure| {
                let (device, port) = figure.port.clone().map(|it| (it.device, it.port)).unzip();
                let cells = [
                    ("kind", section.kind.clone()),
                    ("device", device.unwrap_or_default()),
                    ("port", port.unwrap_or_default()),
                    ("summary", figure.name.clone()),
                    ("evidence", figure.detail.clone()),
                    ("value", number(figure.value)),
                    ("previous", number(figure.previous)),
                    ("unit", figure.unit.clone()),
                ];
                row(cells.into_iter().chain(location_cells(&figure.location)))
            })
        })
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
            ]
            .into_iter()
            .chain(location_cells(&link.location)))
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

fn cells_of(
    finding: &Finding,
    kind: &str,
    state: String,
) -> impl Iterator<Item = (&'static str, String)> {
    let commands = finding.commands.as_deref().into_iter().flat_map(|commands| {
        [("isolate", &commands.isolate), ("undo", &commands.undo)].map(|(heading, lines)| {
            (heading, format!("on {}: {}", commands.device, lines.join(" ; ")))
        })
    });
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
    .into_iter()
    .chain(location_cells(&finding.location))
    .chain(commands)
}

fn location_cells(location: &PhysicalLocation) -> [(&'static str, String); 3] {
    [("rack", &location.rack), ("cable", &location.cable), ("far_rack", &location.far_rack)]
        .map(|(heading, value)| (heading, value.clone().unwrap_or_default()))
}

/// From cells by heading. The rest are empty.
fn row(cells: impl IntoIterator<Item = (&'static str, String)>) -> Row {
    let mut cells: std::collections::HashMap<_, _> = cells.into_iter().collect();
    HEADINGS.map(|heading| cells.remove(heading).unwrap_or_default())
}

fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}
