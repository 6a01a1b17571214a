//! The rules of `apply` and `apply --trial`, one at a time on a modelled fabric, and a slice of their campaign.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use weir_app::applying::Observation;
use weir_campaigns::{
    at_once,
    reviewed::{
        Reviewed, UNDER_NOISE,
        model::{Behaviour, Model, Site},
    },
};
use weir_model::{
    counters::Counter,
    finding::{Check, Finding, Severity},
};
use weir_rollout::{Journal, Measurement, Operation, Report, Status, Verdict};

const SECOND: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(10);
const TYPICAL: Behaviour = Behaviour { interval: SECOND, noise: (0.05, SECOND), ..UNDER_NOISE };

fn apply(site: &Site, behaviour: Behaviour, seed: u64) -> Result<Report, String> {
    let mut model = Model::new(site, behaviour, seed).unwrap();
    at_once(site.rollout(WINDOW).apply(&mut model)).unwrap().map_err(|error| error.to_string())
}

fn try_out(site: &Site, behaviour: Behaviour) -> Report {
    let mut model = Model::new(site, behaviour, 1).unwrap();
    at_once(site.rollout(60 * SECOND).trial(600 * SECOND, &mut model)).unwrap().unwrap()
}

#[track_caller]
fn assert_undone(site: &Site, report: Report, why: &str) {
    let given = report.undone_because.unwrap_or_default();
    assert!(given.contains(why), "{given}");
    assert_eq!((report.verdict, report.entry.status), (Verdict::Undone, Status::Undone));
    assert!(site.changed().is_empty());
}

fn measurements(site: &Site) -> Vec<Measurement> {
    Journal::open(site.folder.path()).unwrap().measurements(&site.id).unwrap()
}

fn add_finding(poll: &mut Observation, check: Check, device: &str) {
    poll.findings.push(Finding::new(check, Severity::Critical, device, None, poll.snapshot.time));
}

fn remove_counter(poll: &mut Observation, counter: Counter) {
    for reading in &mut poll.snapshot.readings {
        let others = reading.counters.iter().filter(|(key, _)| key.counter != counter);
        reading.counters = others.map(|(key, column)| (key, column.clone())).collect();
    }
}

#[test]
fn bad_plans_stop_at_the_canary_and_good_ones_go_through() {
    let reviewed = Reviewed::measure(0..24).unwrap();
    for run in &reviewed.runs {
        let is_right = if run.change > 0.0 { run.stopped_at_canary } else { run.went_through };
        assert!(is_right && !run.left_changed, "{reviewed}");
    }
}

#[test]
fn a_trial_keeps_its_plans_id_and_measures_the_canary_that_it_undid() {
    let site = Site::new(false).unwrap();
    let report = try_out(
        &site,
        Behaviour { once_changed_steps: [0.25; 2], reports_steps: true, ..UNDER_NOISE },
    );
    assert_undone(&site, report, "the steps of the canary were");
    let [measured] = &measurements(&site)[..] else { panic!() };
    assert_eq!(
        (measured.operation, measured.throughput_of.as_str()),
        (Operation::Trial, "gpu[001-004]")
    );
    assert!((measured.throughput_bps.change().unwrap().mean + 0.2).abs() < 0.05, "{measured:?}");
    assert!((measured.step_ns.change().unwrap().mean - 0.25).abs() < 0.06, "{measured:?}");
    assert_eq!(Journal::open(site.folder.path()).unwrap().statuses().unwrap().len(), 1);
}

#[test]
fn a_trial_does_not_take_counters_that_vanish_for_zero() {
    let site = Site::new(false).unwrap();
    type Tamper = fn(&mut Observation, bool);
    let cases: [(Tamper, &str); 2] = [
        (|poll, is_changed| _ = is_changed.then(|| remove_counter(poll, Counter::Drops)), "drops"),
        (
            |poll, is_changed| _ = is_changed.then(|| remove_counter(poll, Counter::RxPauseNanos)),
            "pauses",
        ),
    ];
    for (tamper, name) in cases {
        let report = try_out(&site, Behaviour { tamper, ..UNDER_NOISE });
        assert_undone(&site, report, &format!("the {name} of the canary are not known"));
    }
}

#[test]
fn apply_goes_through_on_noise_and_while_old_and_new_nics_are_unfair() {
    for (seed, noise) in
        (0..12).zip([(0.05, SECOND), (0.3, SECOND), (0.05, WINDOW)].into_iter().cycle())
    {
        let site = Site::new(false).unwrap();
        let report =
            apply(&site, Behaviour { noise, once_changed_steps: [0.2, 0.0], ..TYPICAL }, seed)
                .unwrap();
        assert_eq!(
            (report.undone_because, site.changed().len()),
            (None, site.devices()),
            "seed {seed}"
        );
    }
}

#[test]
fn apply_undoes_a_steep_fall_at_its_first_host_and_a_smaller_one_at_its_end() {
    let site = Site::new(true).unwrap();
    let mut model =
        Model::new(&site, Behaviour { once_changed_steps: [2.0; 2], ..TYPICAL }, 1).unwrap();
    let report = at_once(site.rollout(WINDOW).apply(&mut model)).unwrap().unwrap();
    assert_undone(&site, report, "throughput fell by 6");
    assert_eq!(model.ever_changed.iter().filter(|name| name.starts_with("gpu")).count(), 1);
    let report = apply(&site, Behaviour { once_changed_steps: [0.0, 0.2], ..TYPICAL }, 1).unwrap();
    assert_undone(&site, report, "throughput fell by 1");
    assert!(measurements(&site).iter().all(|measured| measured.undone_because.is_some()));
}

#[test]
fn apply_undoes_on_new_drops_a_storm_or_lost_telemetry() {
    let site = Site::new(false).unwrap();
    let storm = |poll: &mut Observation, is_changed: bool| {
        is_changed.then(|| add_finding(poll, Check::PauseStorm, "gpu012"));
    };
    let silence =
        |poll: &mut Observation, is_changed: bool| poll.snapshot.readings.retain(|_| !is_changed);
    for (behaviour, why) in [
        (Behaviour { once_changed_drops: 20.0, ..TYPICAL }, "packets a second were dropped"),
        (Behaviour { tamper: storm, ..TYPICAL }, "pause-storm/gpu012"),
        (Behaviour { tamper: silence, ..TYPICAL }, "the telemetry stopped"),
    ] {
        assert_undone(&site, apply(&site, behaviour, 1).unwrap(), why);
    }
}

#[test]
fn only_a_critical_finding_that_touches_the_plan_refuses_it() {
    let site = Site::new(false).unwrap();
    let here =
        Behaviour { tamper: |poll, _| add_finding(poll, Check::LinkDown, "leaf01"), ..TYPICAL };
    assert!(apply(&site, here, 1).err().unwrap().contains("link-down/leaf01"));
    assert!(site.changed().is_empty());
    let elsewhere =
        Behaviour { tamper: |poll, _| add_finding(poll, Check::LinkDown, "leaf99"), ..TYPICAL };
    assert_eq!(apply(&site, elsewhere, 1).unwrap().verdict, Verdict::Done);
}

#[test]
fn what_is_measured_holds_the_true_change_and_what_is_not_counted_stays_unknown() {
    let site = Site::new(false).unwrap();
    let tamper = |poll: &mut Observation, _| remove_counter(poll, Counter::Drops);
    let behaviour =
        Behaviour { once_changed_steps: [0.0, -0.2], reports_steps: true, tamper, ..TYPICAL };
    apply(&site, behaviour, 1).unwrap();
    let mut model = Model::new(&site, behaviour, 2).unwrap();
    at_once(site.rollout(WINDOW).roll_back(false, &mut model)).unwrap().unwrap();
    let [applied, rolled_back] = &measurements(&site)[..] else { panic!() };
    for (values, truth) in [
        (applied.throughput_bps, 0.25),
        (applied.step_ns, -0.2),
        (rolled_back.throughput_bps, -0.2),
        (rolled_back.step_ns, 0.25),
    ] {
        let change = values.change().unwrap();
        assert!(
            (change.mean - truth).abs() < change.error.unwrap() && change.error < Some(0.12),
            "{change:?}"
        );
    }
    assert_eq!(
        (applied.drops.before, applied.drops.after, applied.pause_frames.after),
        (None, None, None)
    );
    assert_eq!(applied.paused.after.unwrap().mean, 0.0);
}
