//! Alertmanager's API v2. An alert is its labels, so no measurement is ever one.

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use weir_model::{finding::Severity, units::Timestamp};

use super::{Receiver, words};
use crate::{Alarm, Event, Message, text::after};

/// An alert outlives this many resends, or heartbeats, that do not come.
const LEASES: u32 = 4;

pub(super) fn request(receiver: &Receiver, batch: &[Message], now: Timestamp) -> RequestBuilder {
    let (mut alerts, lease) = (Vec::new(), after(now, receiver.resend * LEASES));
    let alert = |alarm, severity, ends| {
        let mut alert = alert(alarm, severity, ends);
        if let Some(link) = receiver.link_to(alarm) {
            alert["generatorURL"] = link.into();
        }
        alert
    };
    for Message { event, time, .. } in batch {
        match event {
            Event::Trigger { alarm, replaces } => {
                alerts.push(alert(alarm, alarm.finding.severity, lease));
                alerts.extend(replaces.map(|milder| alert(alarm, milder, *time)));
            }
            Event::Acknowledge { alarm, told } => alerts.push(alert(alarm, *told, lease)),
            Event::Resolve { alarm, told } => alerts.push(alert(alarm, *told, *time)),
            Event::Heartbeat { source, every, .. } => alerts.push(json!({
                "labels": {"alertname": "WeirHeartbeat", "severity": "none", "source": source},
                "annotations": {"summary": "Weir is inspecting the fabric. Page if this stops."},
                "startsAt": time,
                "endsAt": after(*time, *every * LEASES),
            })),
            Event::Notice(_) => {}
        }
    }
    let request = receiver.to(&["api", "v2", "alerts"], Value::from(alerts).to_string().into());
    match (&receiver.credentials.key, &receiver.credentials.login) {
        (Some(token), _) => request.bearer_auth(token),
        (_, Some((user, password))) => request.basic_auth(user, Some(password)),
        _ => request,
    }
}

/// Alertmanager drops the labels that are empty.
fn alert(alarm: &Alarm, severity: Severity, ends: Timestamp) -> Value {
    let finding = &alarm.finding;
    json!({
        "labels": {
            "alertname": words::class(alarm),
            "severity": severity,
            "source": alarm.source,
            "key": finding.key,
            "site": finding.site.as_deref().unwrap_or_default(),
            "device": finding.device,
            "port": finding.port.as_deref().unwrap_or_default(),
        },
        "annotations": {
            "summary": finding.summary,
            "description": words::details(alarm),
            "action": finding.action,
            "rack": finding.location.rack.as_deref().unwrap_or_default(),
            "cable": finding.location.cable.as_deref().unwrap_or_default(),
            "affected_ports": alarm.affected_ports.to_string(),
            "stale": alarm.stale.to_string(),
            "acknowledged_by": alarm.acknowledged.as_ref().map_or("", |given| &given.by),
        },
        "startsAt": alarm.opened.min(ends),
        "endsAt": ends,
    })
}
