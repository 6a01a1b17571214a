//! Slices of `braking`, and what the brake does when things go otherwise.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use weir_campaigns::{
    at_once,
    braking::{
        Length, Run, Scheme,
        case::{Case, NO_MARKING},
        rig::Rig,
    },
};
use weir_control::{
    Mode, Outcome, State,
    brake::{Brake, BrakeConfig},
};
use weir_model::{
    counters::Counter, fleet::Fleet, params::Params, topology::DeviceKind, units::Bytes,
};
use weir_rollout::{Journal, Status, Writer};

const AUTO: BrakeConfig =
    BrakeConfig { mode: Mode::Auto, expiry: Duration::from_secs(24), floor: 0.01 };

fn case() -> Case {
    Case { culprits: 4, victims: 2, has_local: false, ..Case::draw(10, 1) }
}

fn rig(settings: BrakeConfig) -> Rig {
    let mut rig = Rig::new(&case().setup(NO_MARKING).unwrap(), 100).unwrap();
    rig.brake = Brake::new(settings, rig.topology.clone(), None);
    rig
}

fn run(rig: &mut Rig, polls: usize) {
    (0..polls).for_each(|_| rig.step().unwrap());
}

fn culprits_at(mbps: u32) -> Vec<(String, u32)> {
    (0..4).map(|number| (format!("culprit{number}:eth0"), mbps)).collect()
}

fn statuses(rig: &Rig) -> Vec<(String, Status)> {
    Journal::open(rig.folder.path()).unwrap().statuses().unwrap()
}

#[test]
fn victims_recover_at_every_distance_and_the_bottleneck_stays_full() {
    for (kilometres, time_scale, scheme) in [
        (10, 40, Scheme::BrakeOnPfc),
        (100, 40, Scheme::BrakeOnDcqcn),
        (100, 40, Scheme::BrakeOnPfc),
        (1000, 8, Scheme::BrakeOnPfc),
    ] {
        let run =
            Run::of(Case::draw(kilometres, 2), scheme, Length { polls: 11, time_scale }).unwrap();
        let story = format!("{kilometres} km, {scheme:?}: {:?} {}", run.shares, run.last_word);
        assert!(
            run.shares[2][0] < 0.9 && run.acted_after.is_some_and(|polls| polls <= 5),
            "{story}"
        );
        assert!(
            run.settled().iter().all(|&share| share >= 0.9) && run.totals.drops == 0,
            "{story}"
        );
        assert!(!run.capped.iter().any(|port| port.starts_with("victim")), "{:?}", run.capped);
    }
}

#[test]
fn with_32_mib_packets_are_lost_only_where_weir_says_that_the_link_cannot_be_lossless() {
    for (kilometres, is_lossless) in [(10, true), (100, true), (1000, false)] {
        let case = Case { buffer: Bytes::mebibytes(32), culprits: 8, ..Case::draw(kilometres, 1) };
        let drops = Run::of(case, Scheme::PlainPfc, Length { polls: 2, time_scale: 40 })
            .unwrap()
            .totals
            .drops;
        let is_warned = case
            .scenario(Bytes(1 << 20))
            .unwrap()
            .caveats(&Params::default())
            .concat()
            .contains("cannot be lossless");
        assert_eq!(
            [drops == 0, !is_warned, case.sizing().lossless <= case.buffer],
            [is_lossless; 3],
            "{kilometres} km"
        );
    }
}

#[test]
fn caps_drain_then_hold_at_the_fair_level_and_come_back_if_releasing_them_hurts() {
    let mut rig = rig(AUTO);
    let mut levels = Vec::new();
    for _ in 0..34 {
        rig.step().unwrap();
        levels.push(rig.caps().first().map_or(0, |(_, mbps)| *mbps));
        assert!(statuses(&rig).iter().all(|(_, status)| !status.is_abandoned()));
    }
    levels.dedup();
    assert_eq!(levels, [0, 3000, 6000, 7500, 3000, 6000], "{:?}", rig.brake.status().events);
    assert_eq!(rig.caps(), culprits_at(6000));
}

#[test]
fn caps_are_released_in_steps_once_the_culprits_have_gone() {
    let mut rig = rig(BrakeConfig { expiry: Duration::from_mins(10), ..AUTO });
    run(&mut rig, 12);
    rig.fleet.run(&case().setup_without_culprits().unwrap());
    let mut levels = Vec::new();
    for _ in 0..24 {
        rig.step().unwrap();
        levels.push(rig.caps().first().map_or(0, |(_, mbps)| *mbps));
    }
    levels.dedup();
    assert_eq!(levels, [6000, 7500, 9300, 11_600, 0]);
    assert_eq!(
        (rig.brake.status().count(Outcome::Released), rig.brake.status().state),
        (1, State::Watching)
    );
    assert!(statuses(&rig).iter().all(|(_, status)| *status == Status::RolledBack));
}

#[test]
fn caps_expire_with_the_server_gone() {
    let mut rig = rig(AUTO);
    run(&mut rig, 8);
    assert_eq!(rig.caps(), culprits_at(6000));
    (0..25).for_each(|_| drop(at_once(rig.fleet.poll())));
    assert_eq!(rig.caps(), []);
}

#[test]
fn a_floor_holds_and_caps_that_do_not_help_are_undone_and_tried_only_twice() {
    let mut rig = rig(BrakeConfig { floor: 0.8, ..AUTO });
    run(&mut rig, 5);
    assert_eq!(rig.caps(), culprits_at(20_000));
    run(&mut rig, 70);
    assert_eq!((rig.caps(), rig.brake.status().count(Outcome::Undone)), (vec![], 2));
}

#[test]
fn without_a_class_rate_it_shapes_a_port_that_only_culprits_cross() {
    let mut rig = rig(AUTO);
    (0..4).for_each(|number| {
        rig.fleet.refit(&format!("culprit{number}"), |host| host.ports[0].rate_cap_mbps = None)
    });
    run(&mut rig, 12);
    assert_eq!(
        (rig.caps(), rig.brake.status().count(Outcome::Kept)),
        (vec![("leaf:up".to_owned(), 24_000)], 1)
    );

    let mut rig = self::rig(AUTO);
    for device in ["leaf", "culprit0", "culprit1", "culprit2", "culprit3"] {
        rig.fleet.refit(device, |device| {
            device.ports.iter_mut().for_each(|port| port.rate_cap_mbps = None)
        });
    }
    run(&mut rig, 8);
    assert!(
        rig.caps().is_empty() && rig.brake.status().left_alone[0].starts_with("culprit[0-3]: "),
        "the victims cross `near:long`"
    );
}

#[test]
fn it_needs_to_know_the_flows_from_samples_or_from_a_workload() {
    let unsampled = |rig: &mut Rig| {
        (0..8).for_each(|_| {
            rig.step_with(|snapshot| {
                snapshot.readings.iter_mut().for_each(|reading| reading.flows.clear())
            })
            .unwrap()
        })
    };
    let mut rig = rig(AUTO);
    unsampled(&mut rig);
    assert!(rig.caps().is_empty() && rig.brake.status().detail.contains("flow samples"));
    rig.brake = Brake::new(
        AUTO,
        rig.topology.clone(),
        Some(case().scenario(Bytes(1 << 30)).unwrap().workload()),
    );
    unsampled(&mut rig);
    assert_eq!(rig.caps(), culprits_at(6000));
}

#[test]
fn pause_frames_are_enough_where_switches_count_no_time_paused() {
    let mut rig = rig(AUTO);
    for _ in 0..12 {
        let step = rig.step_with(|snapshot| {
            for reading in snapshot
                .readings
                .iter_mut()
                .filter(|reading| reading.device.kind == DeviceKind::Switch)
            {
                let all = std::mem::take(&mut reading.counters);
                for (key, column) in all.iter().filter(|(key, _)| {
                    ![Counter::RxPauseNanos, Counter::EcnMarkedPackets].contains(&key.counter)
                }) {
                    column.values().for_each(|(row, value)| reading.counters.set(key, row, value));
                }
            }
        });
        step.unwrap();
    }
    assert_eq!(rig.caps(), culprits_at(6000));
}

#[test]
fn advice_changes_nothing_and_cannot_be_applied_after_it_has_expired() {
    let mut rig = rig(BrakeConfig { mode: Mode::Advise, ..AUTO });
    run(&mut rig, 12);
    let ([(id, Status::Planned)], []) = (&statuses(&rig)[..], &rig.caps()[..]) else {
        panic!("{:?}", statuses(&rig))
    };
    assert!(
        rig.brake.status().events[0]
            .detail
            .starts_with("cap culprit[0-3] at 6000 Mb/s: congestion at far:sink")
    );
    // The lab's clock is in 1970.
    let mut journal = Journal::open(rig.folder.path()).unwrap();
    let applied = at_once(
        Writer::new(&mut journal, &rig.fleet, id, &rig.policy, "operator").unwrap().apply(),
    )
    .unwrap();
    assert!(applied.is_err_and(|error| error.to_string().contains("expired")));
}
