//! PagerDuty's Events API v2.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Receiver, words};
use crate::{
    Alarm, Event, Message,
    text::{cut, hash, line},
};

const MAX_SUMMARY: usize = 1024;
const MAX_KEY: usize = 255;
const MAX_REPORT_BYTES: usize = 50_000;

pub(super) fn request(receiver: &Receiver, message: &Message) -> Option<RequestBuilder> {
    let act = |action, alarm| json!({"event_action": action, "dedup_key": dedup_key(alarm)});
    let (mut body, mut path) = (Value::Null, &["v2", "enqueue"][..]);
    match &message.event {
        Event::Trigger { alarm, .. } => {
            body = act("trigger", alarm);
            (body["payload"], body["client"]) = (payload(alarm), "Weir".into());
            if let Some(link) = receiver.link_to(alarm) {
                body["client_url"] = link.into();
            }
        }
        Event::Acknowledge { alarm, .. } => body = act("acknowledge", alarm),
        Event::Resolve { alarm, .. } => body = act("resolve", alarm),
        // A change event pages nobody.
        Event::Notice(notice) => {
            path = &["v2", "change", "enqueue"];
            let first = notice.text.lines().next().unwrap_or_default();
            body["payload"] = json!({
                "summary": line(&format!("Report {}: {first}", notice.name), MAX_SUMMARY),
                "source": notice.source,
                "timestamp": message.time,
                "custom_details": {"report": cut(&notice.text, MAX_REPORT_BYTES)},
            });
        }
        Event::Heartbeat { .. } => return None,
    }
    body["routing_key"] = receiver.credentials.key.clone().into();
    Some(receiver.to(path, body.to_string().into()))
}

fn dedup_key(alarm: &Alarm) -> String {
    let identity = alarm.identity();
    if identity.len() <= MAX_KEY { identity } else { hash(&identity, 64) }
}

fn payload(alarm: &Alarm) -> Value {
    let finding = &alarm.finding;
    let mut payload = json!({
        "summary": cut(&words::title(alarm), MAX_SUMMARY),
        "source": line(&finding.device, MAX_KEY),
        "severity": finding.severity,
        "timestamp": finding.since,
        "class": words::class(alarm),
        "custom_details": {
            "action": finding.action,
            "evidence": finding.evidence,
            "affected": words::affected(alarm),
            "alarm": alarm.id,
        },
    });
    for (label, text) in finding.directions() {
        payload["custom_details"][label.to_lowercase()] = text.into();
    }
    for (field, value) in [("component", &finding.port), ("group", &finding.site)] {
        if let Some(value) = value {
            payload[field] = line(value, MAX_KEY).into();
        }
    }
    payload
}
