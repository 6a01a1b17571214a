//! Standard Webhooks.

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use weir_model::units::Timestamp;

use super::{Receiver, signing, words};
use crate::{Alarm, Event, Message, text::cut};

/// The specification advises under 20 KB.
const MAX_BYTES: usize = 19_000;

pub(super) fn request(receiver: &Receiver, message: &Message, now: Timestamp) -> RequestBuilder {
    let envelope = |kind, data| json!({"type": kind, "timestamp": message.time, "data": data});
    let of_alarm = |kind, alarm| {
        let bodies = [4000, 1000, 250, 50]
            .map(|room| envelope(kind, describe(receiver, alarm, room)).to_string());
        let smallest = bodies[3].clone();
        bodies.into_iter().find(|body| body.len() <= MAX_BYTES).unwrap_or(smallest).into_bytes()
    };
    let body = match &message.event {
        Event::Trigger { alarm, .. } => of_alarm("alarm.firing", alarm),
        Event::Acknowledge { alarm, .. } => of_alarm("alarm.acknowledged", alarm),
        Event::Resolve { alarm, .. } => of_alarm("alarm.resolved", alarm),
        Event::Heartbeat { source, open, .. } => {
            envelope("heartbeat", json!({"source": source, "open": open})).to_string().into()
        }
        Event::Notice(notice) => words::fit(&notice.text, MAX_BYTES, |text| {
            envelope("report", json!({"source": notice.source, "name": notice.name, "text": text}))
        }),
    };
    let (id, second) = (format!("msg_{}", message.id), now.as_second());
    let keys =
        receiver.credentials.secrets.iter().filter_map(|secret| signing::webhook_key(secret));
    let signatures: Vec<_> = keys.map(|key| signing::webhook(&key, &id, second, &body)).collect();
    receiver
        .to(&[], body)
        .header("webhook-id", id)
        .header("webhook-timestamp", second)
        .header("webhook-signature", signatures.join(" "))
}

/// Its texts and lists shrink with `room`.
fn describe(receiver: &Receiver, alarm: &Alarm, room: usize) -> Value {
    let finding = &alarm.finding;
    json!({
        "id": alarm.id,
        "link": receiver.link_to(alarm),
        "key": finding.key,
        "source": alarm.source,
        "check": words::class(alarm),
        "severity": finding.severity,
        "site": finding.site,
        "device": finding.device,
        "port": finding.port,
        "rack": finding.location.rack,
        "cable": finding.location.cable,
        "commands": finding.commands,
        "since": finding.since,
        "opened": alarm.opened,
        "summary": cut(&finding.summary, room),
        "action": cut(&finding.action, room),
        "evidence": finding.evidence.iter().take(room / 200).collect::<Vec<_>>(),
        "affected": finding.affected.iter().take(room / 40).collect::<Vec<_>>(),
        "affected_ports": alarm.affected_ports,
        "acknowledged": alarm.acknowledged,
    })
}
