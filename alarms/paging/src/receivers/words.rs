//! Messages as plain text. What matters most comes first, since the end may be cut off.

use serde_json::Value;
use weir_model::{
    finding::{Finding, Severity},
    units::Nanos,
};

use super::Receiver;
use crate::{
    Alarm, Event, Message,
    text::{between, cut, line},
};

/// Every message begins so, for chats that demand a keyword.
const PREFIX: &str = "[Weir]";
const PORTS_NAMED: usize = 8;
/// No chat shows more.
const DIGEST_LINES: usize = 200;

/// One line, that says what and where.
pub(super) fn title(alarm: &Alarm) -> String {
    let jobs = match &alarm.finding.jobs[..] {
        [] => String::new(),
        [one] => format!(", hitting job {one}"),
        [first, ..] => format!(", hitting job {first} and others"),
    };
    line(&format!("{}{jobs}: {}", subject(alarm), alarm.finding.summary), 4000)
}

/// The check's name. A test is none of the checks.
pub(super) fn class(alarm: &Alarm) -> &'static str {
    if alarm.finding.key.starts_with("test/") { "test" } else { alarm.finding.check.name() }
}

/// What to do, and why.
pub(super) fn details(alarm: &Alarm) -> String {
    let Finding { action, evidence, since, .. } = &alarm.finding;
    let mut lines = vec![format!("Do: {}", line(action, 600))];
    let directions = alarm.finding.directions().into_iter();
    lines.extend(directions.map(|(label, text)| format!("{label}: {}", line(&text, 600))));
    lines.extend(affected(alarm).map(|ports| format!("Affects {ports}")));
    lines.push(format!("Since {since:.0}. To acknowledge: weir alarms ack {}", alarm.id));
    lines.extend(evidence.iter().map(|fact| format!("- {}", line(fact, 500))));
    lines.join("\n")
}

pub(super) fn affected(alarm: &Alarm) -> Option<String> {
    let first = alarm.finding.affected.iter().take(PORTS_NAMED);
    let names = first.map(|port| line(&port.to_string(), 100)).collect::<Vec<_>>().join(", ");
    match alarm.affected_ports {
        0 => None,
        count if count <= PORTS_NAMED => Some(names),
        count => Some(format!("{count} ports: {names}, …")),
    }
}

/// One message in full, or a digest of several.
pub(super) fn text(batch: &[Message], receiver: &Receiver) -> String {
    let alarm = batch.first().filter(|_| batch.len() == 1).and_then(|one| one.event.alarm());
    let link = alarm.map_or(receiver.link.clone().map(String::from), |it| receiver.link_to(it));
    let link = link.map(|link| format!("\n{link}")).unwrap_or_default();
    match batch {
        [one @ Message { event: Event::Trigger { alarm, .. }, .. }] => {
            format!("{PREFIX} {}{link}\n{}", headline(one, 900), details(alarm))
        }
        [one @ Message { event: Event::Notice(notice), .. }] => {
            format!("{PREFIX} {}{link}\n{}", headline(one, 900), notice.text)
        }
        [one] => format!("{PREFIX} {}", headline(one, 900)),
        many => {
            let mut worst_first: Vec<&Message> = many.iter().collect();
            worst_first.sort_by_key(|message| std::cmp::Reverse(message.event.urgency()));
            let lines = worst_first.iter().take(DIGEST_LINES).map(|one| headline(one, 200));
            let lines = lines.collect::<Vec<_>>().join("\n");
            let counts = tally(many);
            format!(
                "{PREFIX} {counts}, worst first. `weir alarms list` shows all that are open.{link}\n{lines}"
            )
        }
    }
}

/// The JSON of the longest start of `text` for which it is at most `bytes` long.
pub(super) fn fit(text: &str, bytes: usize, body: impl Fn(&str) -> Value) -> Vec<u8> {
    let encoded = |length| body(&cut(text, length)).to_string().into_bytes();
    let lengths: Vec<usize> = (0..=text.len().min(bytes)).collect();
    encoded(lengths.partition_point(|&length| encoded(length).len() <= bytes).saturating_sub(1))
}

fn subject(alarm: &Alarm) -> String {
    let Finding { site, location, .. } = &alarm.finding;
    let parts = [("site", site), ("rack", &location.rack)].into_iter();
    let parts = Vec::from_iter(
        parts.filter_map(|(label, name)| Some(format!("{label} {}", name.as_ref()?))),
    );
    let within = if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) };
    format!("{} at {}{within}", class(alarm), alarm.place())
}

fn headline(message: &Message, bytes: usize) -> String {
    let whole = match &message.event {
        Event::Trigger { alarm, replaces } => {
            let now = if replaces.is_some() { "NOW " } else { "" };
            format!("{now}{} {}", alarm.finding.severity.to_string().to_uppercase(), title(alarm))
        }
        Event::Acknowledge { alarm, .. } => {
            let given = alarm.acknowledged.as_ref();
            let note = given.and_then(|given| given.note.as_ref()).map(|note| format!(": {note}"));
            let by = given.map_or("", |given| &given.by);
            format!("ACKNOWLEDGED {}, by {by}{}", subject(alarm), note.unwrap_or_default())
        }
        Event::Resolve { alarm, .. } => {
            let lasted = Nanos::seconds(between(alarm.opened, message.time).as_secs().max(1));
            format!("RESOLVED {}, after {lasted:#}", subject(alarm))
        }
        Event::Heartbeat { source, open, .. } => {
            format!("{source} is watching. Open alarms: {open}")
        }
        Event::Notice(notice) => format!("Report {} of {}", notice.name, notice.source),
    };
    line(&whole, bytes)
}

fn tally(messages: &[Message]) -> String {
    let word = |message: &Message| match &message.event {
        Event::Trigger { alarm, .. } => alarm.finding.severity.to_string(),
        Event::Acknowledge { .. } => "acknowledged".to_owned(),
        _ => "resolved".to_owned(),
    };
    let severities = [Severity::Critical, Severity::Warning, Severity::Info].map(|s| s.to_string());
    let kinds = severities.iter().map(String::as_str).chain(["acknowledged", "resolved"]);
    let counts = kinds.filter_map(|kind| {
        let count = messages.iter().filter(|message| word(message) == kind).count();
        (count > 0).then(|| format!("{count} {kind}"))
    });
    format!("{} alarms: {}", messages.len(), counts.collect::<Vec<_>>().join(", "))
}
