//! Jira Service Management's integration events, which are Opsgenie's alert API too.

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use weir_model::finding::Severity;

use super::{Receiver, words};
use crate::{
    Alarm, Event, Message,
    text::{cut, hash, line},
};

pub(super) fn request(receiver: &Receiver, message: &Message) -> Option<RequestBuilder> {
    let alarm = message.event.alarm()?;
    let alias = alias(
        alarm,
        match message.event {
            Event::Acknowledge { told, .. } | Event::Resolve { told, .. } => told,
            _ => alarm.finding.severity,
        },
    );
    let act = |action| {
        let body = json!({"source": "Weir"}).to_string().into();
        receiver.to(&["v2", "alerts", &alias, action], body).query(&[("identifierType", "alias")])
    };
    let request = match message.event {
        Event::Acknowledge { .. } => act("acknowledge"),
        Event::Resolve { .. } => act("close"),
        _ => receiver.to(&["v2", "alerts"], alert(receiver, alarm, &alias).to_string().into()),
    };
    Some(
        request.header("authorization", format!("GenieKey {}", receiver.credentials.key.as_ref()?)),
    )
}

/// Jira closes an alert some time after it is asked to, so an alarm that got worse needs another alias.
/// It is in hex, since it goes in a path and ports' names hold slashes.
fn alias(alarm: &Alarm, told: Severity) -> String {
    match alarm.opened_as {
        Some(first) if first != told => hash(&format!("{}/{told}", alarm.identity()), 32),
        _ => hash(&alarm.identity(), 32),
    }
}

fn alert(receiver: &Receiver, alarm: &Alarm, alias: &str) -> Value {
    let (finding, title) = (&alarm.finding, words::title(alarm));
    let link = receiver.link.as_ref().map_or("", |link| link.as_str());
    let description = format!("{title}\n{}\n{link}", words::details(alarm));
    let tags = [words::class(alarm)].into_iter().chain(finding.site.as_deref());
    json!({
        "message": cut(&title, 130),
        "alias": alias,
        "description": cut(&description.replace('<', "&lt;"), 15_000),
        "entity": line(&alarm.place(), 512),
        "source": "Weir",
        "tags": tags.map(|tag| line(tag, 50)).collect::<Vec<_>>(),
        "details": {"key": line(&alarm.identity(), 1000), "alarm": alarm.id},
        "priority": match finding.severity {
            Severity::Critical => "P1",
            Severity::Warning => "P3",
            Severity::Info => "P5",
        },
    })
}
