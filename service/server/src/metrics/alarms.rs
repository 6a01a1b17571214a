//! The metrics of open alarms and their delivery.

use weir_local::metrics::Family;
use weir_model::{finding::Severity, units::Timestamp};
use weir_paging::{Alarm, Pager, ReceiverHealth};

/// Beyond this many, alarms are only counted.
const ALARMS_NAMED: usize = 200;

type Figure = fn(&ReceiverHealth, Timestamp) -> f64;

const OF_EACH_RECEIVER: [(&str, &str, Figure); 5] = [
    ("weir_receiver_delivered_total", "Messages that it accepted", |health, _| {
        health.delivered as f64
    }),
    ("weir_receiver_failures_total", "Requests that failed or were refused", |health, _| {
        health.failures as f64
    }),
    ("weir_receiver_failing", "1 if the last request to it failed", |health, _| {
        f64::from(health.error.is_some())
    }),
    ("weir_receiver_queued_messages", "Messages in its outbox", |health, _| health.queued as f64),
    (
        "weir_receiver_oldest_message_age_seconds",
        "How long the oldest has waited; 0 if none",
        |health, now| {
            health.oldest.map_or(0.0, |time| now.duration_since(time).as_secs_f64().max(0.0))
        },
    ),
];

pub(crate) fn families(pager: &Pager) -> Vec<Family> {
    let (health, now) = (pager.health(), Timestamp::now());
    let mut families = Vec::from(OF_EACH_RECEIVER.map(|(name, help, figure)| {
        let receivers = health.receivers.iter();
        let samples =
            receivers.map(|(name, one)| (vec![("receiver", name.clone())], figure(one, now)));
        Family { name, help, samples: samples.collect() }
    }));
    let mut alarms = pager.alarms();
    Alarm::sort_worst_first(&mut alarms);
    let causes = alarms.iter().filter(|alarm| alarm.finding.caused_by.is_none());
    families.extend([
        Family { name: "weir_alarms", help: "Open alarms", samples: counts(&alarms) },
        Family {
            name: "weir_alarm_opened_timestamp_seconds",
            help: "When each of the worst alarms opened, leaving out symptoms",
            samples: causes.take(ALARMS_NAMED).map(sample).collect(),
        },
        Family::single(
            "weir_alarms_unsaved",
            "1 while alarms cannot be saved, and a restart would forget them",
            f64::from(health.store_error.is_some()),
        ),
    ]);
    families
}

fn counts(alarms: &[Alarm]) -> Vec<(Vec<(&'static str, String)>, f64)> {
    let of_severity = |severity: Severity| {
        Alarm::STATES.map(|state| {
            let fits =
                |alarm: &&Alarm| (alarm.finding.severity, alarm.state()) == (severity, state);
            let labels = vec![("severity", severity.to_string()), ("state", state.to_owned())];
            (labels, alarms.iter().filter(fits).count() as f64)
        })
    };
    [Severity::Critical, Severity::Warning, Severity::Info]
        .into_iter()
        .flat_map(of_severity)
        .collect()
}

fn sample(alarm: &Alarm) -> (Vec<(&'static str, String)>, f64) {
    let finding = &alarm.finding;
    let labels = [
        ("site", finding.site.clone()),
        ("device", Some(finding.device.clone())),
        ("port", finding.port.clone()),
        ("check", Some(finding.check.to_string())),
        ("severity", Some(finding.severity.to_string())),
        ("state", Some(alarm.state().to_owned())),
        ("alarm", Some(alarm.id.clone())),
    ];
    let given = labels.into_iter().filter_map(|(name, value)| Some((name, value?)));
    (given.collect(), alarm.opened.as_second() as f64)
}
