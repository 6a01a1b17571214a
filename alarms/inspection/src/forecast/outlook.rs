//! What is expected of one port, and for how long that stands.

use weir_model::finding::Severity;

use super::{DAY, HOUR, series::Trend};

/// A failure that is further off than this is `info`, and beyond the second, nothing.
const WARNING_HORIZON: i32 = 14 * DAY;
const HORIZON: i32 = 90 * DAY;
/// A trend earns a warning no further ahead than this many times the time for which it was seen.
const MAX_EXTRAPOLATION: i32 = 10;
/// An outlook outlives its evidence by this long, so that a trend near the noise does not flap.
const HOLD: i32 = 6 * HOUR;

/// Times are in seconds from the port's origin.
pub(super) struct Outlook {
    pub(super) severity: Severity,
    pub(super) expected: i32,
    /// What follows the port's name in the summary.
    pub(super) summary: String,
    pub(super) evidence: Vec<String>,
    pub(super) action: &'static str,
}

#[derive(Default)]
pub(super) struct Held(Option<Box<(Outlook, i32)>>);

impl Outlook {
    /// The outlook of a trend, with no text yet. `None` if it takes too long to reach its limit.
    pub(super) fn of(trend: &Trend, limit: f32, now: i32) -> Option<Self> {
        let expected = trend.reaches(limit).max(now);
        let horizon = WARNING_HORIZON.min(trend.seconds.saturating_mul(MAX_EXTRAPOLATION));
        let severity = if expected - now <= horizon { Severity::Warning } else { Severity::Info };
        (expected - now <= HORIZON).then(|| Self::new(severity, expected))
    }

    pub(super) fn new(severity: Severity, expected: i32) -> Self {
        Self { severity, expected, summary: String::new(), evidence: Vec::new(), action: "" }
    }

    /// Such as `in about 3 days`.
    pub(super) fn when(&self, now: i32) -> String {
        match self.expected - now {
            ..HOUR => "at any time".to_owned(),
            ahead => format!("in about {}", roughly(ahead)),
        }
    }
}

impl Held {
    pub(super) fn get(&self) -> Option<&Outlook> {
        self.0.as_deref().map(|(outlook, _)| outlook)
    }

    /// Renews the forecast with the most pressing of these outlooks.
    pub(super) fn renew(&mut self, outlooks: impl IntoIterator<Item = Outlook>, now: i32) {
        self.0.take_if(|held| now - held.1 > HOLD);
        let urgency = |outlook: &Outlook| (outlook.severity, -outlook.expected);
        if let Some(worst) = outlooks.into_iter().max_by_key(urgency)
            && self.get().is_none_or(|held| worst.severity >= held.severity)
        {
            self.0 = Some(Box::new((worst, now)));
        }
    }
}

/// A length of time, in the one unit that suits it.
pub(super) fn roughly(seconds: i32) -> String {
    let units = [(DAY, "days"), (HOUR, "hours"), (60, "minutes")];
    match units.into_iter().find(|&(unit, _)| seconds >= 2 * unit) {
        Some((unit, name)) => format!("{:.0} {name}", f64::from(seconds) / f64::from(unit)),
        None => format!("{seconds} seconds"),
    }
}
