//! Jira Service Management's integration events, which are Opsgenie's alert API too.

use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use serde_json::{Value, json};
use weir_model::finding::Severity;

use super::{Again, Receiver, Refusal, answers::body_of, words};
use crate::{
    Alarm, Event, Message,
    text::{cut, hash, line},
};

/// Before each look at a request's status.
const WAITS_MS: [u64; 6] = [200, 400, 800, 1600, 3200, 6400];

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
    authorised(receiver, request)
}

fn authorised(receiver: &Receiver, request: RequestBuilder) -> Option<RequestBuilder> {
    Some(
        request.header("authorization", format!("GenieKey {}", receiver.credentials.key.as_ref()?)),
    )
}

/// A 202 only queues a request. It may still fail, or be overtaken by the next for its alert.
pub(super) async fn confirm(
    receiver: &Receiver,
    message: &Message,
    accepted: &[u8],
) -> Result<(), Refusal> {
    let accepted: Value = serde_json::from_slice(accepted).unwrap_or_default();
    let Some(id) = accepted["requestId"].as_str() else { return Ok(()) };
    let refuse = |why: String| Err(Refusal { why, again: Again::Soon });
    for wait in WAITS_MS {
        tokio::time::sleep(Duration::from_millis(wait)).await;
        let ask = receiver.client.get(receiver.url_of(&["v2", "alerts", "requests", id]));
        let Some(ask) = authorised(receiver, ask) else { return Ok(()) };
        let Ok(response) = ask.send().await else { break };
        let status = response.status();
        let answer: Value = serde_json::from_slice(&body_of(response).await).unwrap_or_default();
        let outcome = answer["data"]["status"].as_str().unwrap_or_default();
        // Somebody has closed or acknowledged the alert first.
        let is_needless = !matches!(message.event, Event::Trigger { .. })
            && ["not exist", "already"].iter().any(|words| outcome.contains(words));
        let is_pending = [StatusCode::NOT_FOUND, StatusCode::TOO_MANY_REQUESTS].contains(&status)
            && answer.is_object();
        match answer["data"]["success"].as_bool().or(answer["data"]["isSuccess"].as_bool()) {
            Some(false) if !is_needless => {
                return refuse(format!("it accepted the request, and then failed: {outcome}"));
            }
            None if is_pending => {}
            // Done, or the key may not read.
            _ => return Ok(()),
        }
    }
    refuse("it accepted the request, and has not said that it was carried out".to_owned())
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
    let link = receiver.link_to(alarm).unwrap_or_default();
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
