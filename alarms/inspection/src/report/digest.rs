//! A report in a few lines, for a chat or a pager.

use weir_model::finding::Severity;

use super::{Change, Report, SoakResult, Summary, Verdict, place_of};

const LISTED: usize = 10;
const MAX_LINE_LENGTH: usize = 240;

impl Report {
    /// Such as `1 critical, 2 warning; 12 of 12 devices checked`. Symptoms are not counted.
    pub fn headline(&self) -> String {
        let causes = self.causes();
        let (waived, counted): (Vec<_>, Vec<_>) =
            causes.iter().map(|cause| cause.entry).partition(|entry| entry.waiver.is_some());
        let mut counts = Vec::new();
        for severity in [Severity::Critical, Severity::Warning, Severity::Info] {
            let number = counted.iter().filter(|entry| entry.finding.severity == severity).count();
            counts.extend((number > 0).then(|| format!("{number} {severity}")));
        }
        counts.extend((!waived.is_empty()).then(|| format!("{} waived", waived.len())));
        let mut coverage =
            format!("{} of {} devices checked", self.coverage.checked, self.coverage.expected);
        if !self.not_selected.is_empty() {
            coverage += &format!(", {} left out", self.not_selected.len());
        }
        let soak = self.soak.as_ref().and_then(SoakResult::shortfall);
        let counts = match (counts.is_empty(), &soak) {
            (true, None) if self.is_complete() => Some("No findings".to_owned()),
            (true, _) => None,
            (false, _) => Some(counts.join(", ")),
        };
        let parts = if self.is_complete() {
            [soak, counts, Some(coverage)]
        } else {
            [soak, Some(format!("Incomplete: {coverage}")), counts]
        };
        Vec::from_iter(parts.into_iter().flatten()).join("; ")
    }

    /// Such as `Since the run of TIME: 1 new, 2 standing, 0 fixed`.
    pub fn changes(&self) -> Option<String> {
        let (last_run, causes) = (self.last_run?, self.causes());
        let number =
            |change| causes.iter().filter(|cause| cause.entry.change == Some(change)).count();
        let mut line = format!(
            "Since the run of {last_run:.0}: {} new, {} standing, {} fixed",
            number(Change::New),
            number(Change::Ongoing),
            self.fixed.len()
        );
        if !self.not_rechecked.is_empty() {
            line += &format!(", {} not checked again", self.not_rechecked.len());
        }
        Some(line)
    }

    /// Plain text, of which the first line is the headline. Whoever sends it escapes it.
    pub fn digest(&self) -> String {
        let mut lines =
            vec![self.headline(), format!("From {:.0} to {:.0}", self.since, self.until)];
        lines.extend(self.changes());
        lines.extend(self.soak.as_ref().map(|soak| soak.headline()));
        let mut causes = self.causes();
        causes
            .retain(|cause| cause.entry.waiver.is_none() && !self.is_routine(&cause.entry.finding));
        lines.extend(self.summary.iter().flat_map(Summary::lines));
        for entry in causes.iter().take(LISTED).map(|cause| cause.entry) {
            let (finding, states) = (&entry.finding, entry.states().join(", "));
            let states = if states.is_empty() { states } else { format!(" ({states})") };
            let (severity, check, place) = (finding.severity, finding.check, place_of(finding));
            let rack = finding
                .location
                .rack
                .as_ref()
                .map(|rack| format!(" in rack {rack}"))
                .unwrap_or_default();
            lines.push(format!("- {severity} {check} {place}{rack}{states}: {}", finding.summary));
        }
        if causes.len() > LISTED {
            lines.push(format!("and {} more", causes.len() - LISTED));
        }
        let links = self.soak.iter().flat_map(|soak| &soak.links);
        let failed = links.filter(|link| link.verdict == Verdict::Fail).take(LISTED);
        lines.extend(failed.map(|link| format!("- failed {}: {}", link.a, link.why.join("; "))));
        let expired = self.waivers.iter().filter(|used| used.expired).count();
        lines.extend((expired > 0).then(|| format!("Expired waivers: {expired}")));
        lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
    }
}

fn one_line(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = characters.by_ref().take(MAX_LINE_LENGTH).collect();
    line.extend(characters.next().map(|_| '…'));
    line
}
