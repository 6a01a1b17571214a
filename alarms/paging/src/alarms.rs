//! Decides which alarms are open, and who is told of them. There is no I/O and no clock here.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use weir_model::{
    finding::{Finding, Inspection},
    units::Timestamp,
};

use crate::{
    Alarm, Event, Orders, Outbox, Policy, Surroundings, Timing,
    follow_ups::{Absences, FollowUps},
    hold_down::HoldDown,
    muting::Muting,
    symptoms::{Symptoms, memory_of},
    text::between,
    view::View,
};

#[derive(Default)]
pub struct Alarms {
    /// By key.
    open: BTreeMap<String, Watched>,
    pub outbox: Outbox,
    hold_down: HoldDown,
    symptoms: Symptoms,
    last_inspection: Option<Timestamp>,
    last_heartbeat: Option<Timestamp>,
}

struct Watched {
    alarm: Alarm,
    /// Inspections that could have found it and did not, and the time since the first of them.
    misses: u32,
    missed_for: Duration,
    /// It is from before a restart, and has not been seen since.
    is_inherited: bool,
    absences: Absences,
}

impl Alarms {
    /// Takes up an alarm from before a restart.
    pub fn inherit(&mut self, alarm: Alarm) {
        let key = alarm.finding.key.clone();
        if let Some(root) = &alarm.finding.caused_by {
            self.symptoms.blame(&key, root);
        }
        self.open.entry(key).or_insert(Watched { is_inherited: true, ..Watched::new(alarm) });
    }

    /// The open alarms, in order of key.
    pub fn open(&self) -> impl Iterator<Item = &Alarm> {
        self.open.values().map(|watched| &watched.alarm)
    }

    /// Opens and closes alarms, and puts what receivers must hear in the outbox.
    pub fn observe(
        &mut self,
        inspection: &Inspection,
        surroundings: &Surroundings<'_>,
        policy: &Policy,
        orders: &Orders,
        now: Timestamp,
    ) {
        let (mut view, timing) = (View::new(inspection, surroundings), policy.timing);
        let open = self.open.iter().map(|(key, watched)| (key.as_str(), &watched.alarm)).collect();
        let muting = &Muting::new(&view, policy, orders, now);
        let follow_ups = FollowUps { view: &view, muting, timing }.find(&open, now);
        view.add(&follow_ups);
        let last = self.last_inspection.replace(inspection.time);
        let elapsed = last.map_or(Duration::ZERO, |last| between(last, inspection.time));
        self.hold_down.pass(elapsed, policy.timing);
        for finding in inspection.findings.iter().chain(&follow_ups) {
            self.see(finding, &view, elapsed, policy, now);
        }
        let over = self.open.extract_if(.., |key, watched| {
            !view.has(key) && watched.miss(&view, elapsed, policy.timing)
        });
        for (key, Watched { alarm, .. }) in over {
            let alarm = Arc::new(alarm);
            for (receiver, &told) in &alarm.paged {
                self.outbox.push(receiver, Event::Resolve { alarm: alarm.clone(), told }, now);
            }
            self.hold_down.forget(&key);
        }
        self.symptoms.retain(|key| view.has(key) || self.open.contains_key(key));
        let muting = Muting::new(&view, policy, orders, now);
        let follow_ups = FollowUps { view: &view, muting: &muting, timing };
        for Watched { alarm, misses, absences, .. } in self.open.values_mut() {
            follow_ups.track(alarm, absences, elapsed);
            // The end of a silence must not page for what was mended during it.
            let clearing = (alarm.muted.is_some() && *misses > 0).then(|| "clearing".to_owned());
            alarm.muted = muting.reason(&alarm.finding).or(clearing);
            announce(alarm, &mut self.outbox, policy, orders, now);
        }
        self.beat(policy, now);
    }

    /// Drops what is owed to receivers that are no longer configured.
    pub fn keep_receivers(&mut self, is_kept: impl Fn(&str) -> bool) {
        for watched in self.open.values_mut() {
            watched.alarm.paged.retain(|receiver, _| is_kept(receiver));
        }
        self.outbox.keep_receivers(is_kept);
    }

    fn see(
        &mut self,
        finding: &Finding,
        view: &View<'_>,
        elapsed: Duration,
        policy: &Policy,
        now: Timestamp,
    ) {
        let key = &finding.key;
        let root =
            self.symptoms.root_of(finding, view, elapsed, |root| self.open.contains_key(root));
        let held = self.open.get(key).map(|watched| watched.alarm.finding.severity);
        let severities = (view.severity_of(finding), held);
        if let Some(earned) = self.hold_down.observe(finding, severities, elapsed, policy.timing) {
            let new = || Watched::new(Alarm::open(finding, &policy.name, now));
            let alarm = &mut self.open.entry(key.clone()).or_insert_with(new).alarm;
            alarm.finding.severity = earned;
            if held.is_none() {
                alarm.opened_as = Some(earned);
            }
        }
        if let Some(watched) = self.open.get_mut(key) {
            watched.see(finding, view);
            watched.alarm.finding.caused_by = root;
        }
    }

    /// It beats only as inspections end, so it stops if they do.
    fn beat(&mut self, policy: &Policy, now: Timestamp) {
        let Some(heartbeat) = &policy.heartbeat else { return };
        if self
            .last_heartbeat
            .is_some_and(|last| last <= now && between(last, now) < heartbeat.every)
        {
            return;
        }
        self.last_heartbeat = Some(now);
        for receiver in &heartbeat.to {
            let (source, every) = (policy.name.clone(), heartbeat.every);
            self.outbox.push(
                receiver,
                Event::Heartbeat { source, every, open: self.open.len() },
                now,
            );
        }
    }
}

/// Tells each receiver what it has not yet been told.
fn announce(
    alarm: &mut Alarm,
    outbox: &mut Outbox,
    policy: &Policy,
    orders: &Orders,
    now: Timestamp,
) {
    let severity = alarm.finding.severity;
    let given = orders.acknowledgement_of(alarm).cloned();
    let was_acknowledged = std::mem::replace(&mut alarm.acknowledged, given).is_some();
    if alarm.acknowledged.is_some() && !was_acknowledged {
        for (receiver, &told) in &alarm.paged {
            outbox.push(receiver, Event::Acknowledge { alarm: alarm.clone().into(), told }, now);
        }
    }
    if alarm.muted.is_some() || alarm.acknowledged.is_some() {
        return;
    }
    for receiver in policy.receivers_for(&alarm.finding) {
        let replaces = alarm.paged.insert(receiver.clone(), severity);
        if replaces < Some(severity) {
            outbox.push(receiver, Event::Trigger { alarm: alarm.clone().into(), replaces }, now);
        }
    }
}

impl Watched {
    fn new(alarm: Alarm) -> Self {
        let absences = Absences::default();
        Self { alarm, misses: 0, missed_for: Duration::ZERO, is_inherited: false, absences }
    }

    fn see(&mut self, finding: &Finding, view: &View<'_>) {
        self.alarm.update(finding);
        let witnesses = view.witnesses(finding);
        self.alarm.stale =
            self.alarm.witnesses.contains(&finding.device) && !witnesses.contains(&finding.device);
        if self.alarm.witnesses.len() < 2 {
            self.alarm.witnesses.extend(witnesses);
        }
        (self.misses, self.missed_for, self.is_inherited) = (0, Duration::ZERO, false);
        self.alarm.partly_checked = view.is_unchecked(finding);
    }

    /// Says whether the alarm is over.
    fn miss(&mut self, view: &View<'_>, elapsed: Duration, timing: Timing) -> bool {
        let is_blind = self.alarm.witnesses.iter().any(|device| view.is_unheard(device))
            || (view.is_unchecked(&self.alarm.finding) && !self.alarm.partly_checked);
        self.alarm.stale = is_blind || self.is_inherited;
        if is_blind {
            (self.misses, self.missed_for) = (0, Duration::ZERO);
            return false;
        }
        if self.misses > 0 {
            self.missed_for += elapsed;
        }
        self.misses += 1;
        let to_find_again = timing.restart_grace.max(memory_of(self.alarm.finding.check));
        let grace = if self.is_inherited { to_find_again } else { Duration::ZERO };
        self.misses >= 2 && self.missed_for >= timing.clear_after.max(grace)
    }
}
