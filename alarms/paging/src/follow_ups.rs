//! A wrong setting that spreads after people were told of it.
//!
//! One alarm stands for many devices or ports. Once it is paged, acknowledged or silenced, it covers
//! only those that it had then. Newcomers become a follow-up, whose key is `KEY+PLACE`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use weir_model::{
    finding::{CheckTag, Finding},
    units::Timestamp,
};

use crate::{Alarm, Timing, muting::Muting, text::between, view::View};

/// The wait for the next follow-up doubles with each that is unacknowledged, up to so many times.
const MAX_DOUBLINGS: usize = 6;

/// By `DEVICE` or `DEVICE:PORT`, the finding that has each place.
type Places<'a> = BTreeMap<String, &'a Finding>;

pub(crate) struct FollowUps<'a> {
    pub(crate) view: &'a View<'a>,
    pub(crate) muting: &'a Muting<'a>,
    pub(crate) timing: Timing,
}

/// How long each place that an alarm covers has had no finding.
#[derive(Default)]
pub(crate) struct Absences(HashMap<String, Duration>);

impl FollowUps<'_> {
    /// The findings of the follow-ups that are open and still hold, and of those that are due.
    pub(crate) fn find(&self, open: &BTreeMap<&str, &Alarm>, now: Timestamp) -> Vec<Finding> {
        let mut found = Vec::new();
        for (&key, alarm) in open.iter().filter(|(_, alarm)| alarm.covers.is_some()) {
            let Some(whole) = self.view.finding(key).filter(|whole| whole.caused_by.is_none())
            else {
                continue;
            };
            let (mut rest, prefix) = (self.places(whole), format!("{key}+"));
            let earlier = open.range(prefix.as_str()..);
            let earlier: Vec<&Alarm> = earlier
                .map_while(|(key, alarm)| key.starts_with(&prefix).then_some(*alarm))
                .collect();
            for follow_up in &earlier {
                let own = rest.extract_if(.., |place, _| is_covered(follow_up, place)).collect();
                found.extend(describe(whole, &own, |_| follow_up.finding.key.clone()));
            }
            rest.retain(|place, finding| {
                !is_covered(alarm, place) && !self.is_muted_in(whole, finding)
            });
            if !self.takes_newcomers(alarm) && self.has_waited(&earlier, now) {
                found.extend(describe(whole, &rest, |place| {
                    let mut key = format!("{prefix}{place}");
                    while open.contains_key(key.as_str()) {
                        key.push('+');
                    }
                    key
                }));
            }
        }
        found
    }

    /// Keeps `covers` up to date. A place that is mended leaves it, so that it pages if it goes wrong again.
    pub(crate) fn track(&self, alarm: &mut Alarm, absences: &mut Absences, elapsed: Duration) {
        let finding = self.view.finding(&alarm.finding.key);
        let Some(whole) =
            finding.filter(|it| it.check.has(CheckTag::Setting) && it.caused_by.is_none())
        else {
            return;
        };
        let mut places = self.places(whole);
        let Some(covers) = alarm.covers.clone().filter(|_| !self.takes_newcomers(alarm)) else {
            places.retain(|_, finding| !self.is_muted_in(whole, finding));
            alarm.covers = Some(Arc::new(places.into_keys().collect()));
            return;
        };
        let is_absent = |place: &&String| {
            let device = place.rsplit_once(':').map_or(place.as_str(), |(device, _)| device);
            // A place is a port or a device, and a device's name may have a colon.
            let was_checked = |name| self.view.was_checked(whole.check, name);
            !places.contains_key(*place) && was_checked(device) && was_checked(place)
        };
        let absent = covers.iter().filter(is_absent).map(|place| {
            (place.clone(), absences.0.get(place).map_or(Duration::ZERO, |&time| time + elapsed))
        });
        absences.0 = absent.collect();
        let mended = absences.0.extract_if(|_, time| *time >= self.timing.clear_after);
        let mended: BTreeSet<String> = mended.map(|(place, _)| place).collect();
        if !mended.is_empty() {
            alarm.covers = Some(Arc::new(&*covers - &mended));
        }
    }

    fn places<'a>(&'a self, whole: &'a Finding) -> Places<'a> {
        let (mut places, alone) = (Places::new(), (!whole.is_group).then_some(whole));
        for finding in self.view.members_of(whole).chain(alone) {
            places.extend(finding.affected.iter().map(|port| (port.to_string(), finding)));
            if finding.affected.is_empty() {
                places.insert(finding.device.clone(), finding);
            }
        }
        places
    }

    fn is_muted_in(&self, whole: &Finding, member: &Finding) -> bool {
        whole.is_group && self.muting.own_reason(member).is_some()
    }

    /// While nobody knows of it, or a waiver has all of it.
    fn takes_newcomers(&self, alarm: &Alarm) -> bool {
        let key = &alarm.finding.key;
        let is_known = !alarm.paged.is_empty()
            || alarm.acknowledged.is_some()
            || self.muting.is_silenced_by_key(key);
        !is_known || self.view.is_waived(key)
    }

    /// So that a template which reaches a thousand hosts one by one is a few pages.
    fn has_waited(&self, earlier: &[&Alarm], now: Timestamp) -> bool {
        let unanswered = earlier.iter().filter(|alarm| alarm.acknowledged.is_none());
        let wait =
            self.timing.hold_down * ((1 << unanswered.clone().count().min(MAX_DOUBLINGS)) - 1);
        unanswered.map(|alarm| alarm.opened).max().is_none_or(|last| between(last, now) >= wait)
    }
}

fn is_covered(alarm: &Alarm, place: &str) -> bool {
    alarm.covers.as_ref().is_some_and(|covers| covers.contains(place))
}

/// Returns `None` without places. `key` is given the one that came first.
fn describe(
    whole: &Finding,
    places: &Places<'_>,
    key: impl FnOnce(&str) -> String,
) -> Option<Finding> {
    let (place, &first) = places.iter().min_by_key(|(_, finding)| finding.since)?;
    let findings: BTreeMap<&str, &Finding> =
        places.values().map(|&finding| (finding.key.as_str(), finding)).collect();
    let summary = match findings.len() {
        _ if !whole.is_group => format!("Now also at {place}: {}", first.summary),
        1 => first.summary.clone(),
        count => format!("{}; and {} more like it", first.summary, count - 1),
    };
    let affected = findings.values().flat_map(|finding| &finding.affected);
    Some(Finding {
        key: key(place),
        severity: findings.values().map(|finding| finding.severity).max()?,
        summary,
        evidence: [format!("This is new since the alarm {} was raised", whole.key)]
            .into_iter()
            .chain(first.evidence.iter().cloned())
            .collect(),
        affected: affected.filter(|port| places.contains_key(&port.to_string())).cloned().collect(),
        caused_by: None,
        ..first.clone()
    })
}
