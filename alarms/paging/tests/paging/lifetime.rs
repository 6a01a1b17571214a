//! When an alarm opens, gets worse and closes.

use std::time::Duration;

use weir_model::{
    finding::{Check, Finding, Severity::*, Unchecked},
    topology::PortName,
};
use weir_paging::Heartbeat;

use crate::bench::{Bench, NOTHING, down, found};

#[test]
fn critical_pages_on_its_second_sighting_and_a_warning_after_its_hold_down() {
    let mut bench = Bench::new();
    let findings = [
        found(Check::LinkDown, Critical, "a"),
        found(Check::Optics, Warning, "b"),
        found(Check::Incast, Info, "c"),
    ];
    assert_eq!(bench.see(1, &findings), NOTHING);
    assert_eq!(bench.see(1, &findings), ["critical link-down/a/p1"]);
    assert_eq!(bench.see(1, &findings), NOTHING);
    assert_eq!(bench.see(1, &findings), ["warning optics/b/p1"]);
    assert_eq!((bench.see(360, &findings).len(), bench.alarms.open().count()), (0, 3));
}

#[test]
fn blips_page_nobody_and_a_fault_that_comes_and_goes_pages_once() {
    let (mut bench, mut told) = (Bench::new(), Vec::new());
    for _ in 0..10 {
        assert_eq!([bench.see(1, &down("a")), bench.see(6, &[])].concat(), NOTHING);
    }
    for _ in 0..50 {
        told.extend(
            [bench.see(1, &[found(Check::Optics, Warning, "a")]), bench.see(2, &[])].concat(),
        );
    }
    assert_eq!(told, ["warning optics/a/p1"]);
    assert_eq!(bench.see(2, &[]), ["resolved optics/a/p1"]);
}

#[test]
fn a_changing_value_keeps_its_key_and_only_getting_worse_pages_again() {
    let (mut bench, mut told) = (Bench::new(), Vec::new());
    let severities = [[Warning; 6], [Critical; 6], [Warning; 6], [Critical; 6]].concat();
    for (errors, severity) in severities.into_iter().enumerate() {
        let summary = format!("{errors} errors");
        told.extend(bench.see(1, &[Finding { summary, ..found(Check::CrcErrors, severity, "a") }]));
    }
    assert_eq!(told, ["warning crc-errors/a/p1", "critical crc-errors/a/p1"]);
    assert_eq!(bench.first().finding.summary, "23 errors");
}

#[test]
fn an_alarm_stays_open_and_stale_while_nobody_can_look() {
    let mut bench = Bench::new();
    // The host has no agent, so its storm is seen from the switch.
    let affected = vec![PortName::new("leaf", "p7")];
    bench.see(2, &[Finding { affected, ..found(Check::PauseStorm, Critical, "host") }]);
    bench.silent = vec!["leaf"];
    let unreachable = [Finding::new(Check::Unreachable, Warning, "leaf", None, bench.now)];
    assert_eq!(bench.see(100, &unreachable), ["warning unreachable/leaf"]);
    assert!(bench.first().stale);

    bench.silent.clear();
    let (check, why, devices) = (Check::PauseStorm, "frozen".into(), vec!["host".into()]);
    bench.unchecked = vec![Unchecked { check, why, devices }];
    assert_eq!(bench.see(100, &[]), ["resolved unreachable/leaf"]);
    bench.unchecked.clear();
    assert_eq!(bench.see(4, &[]), ["resolved pause-storm/host/p1"]);
}

#[test]
fn a_cause_on_a_device_that_was_never_read_can_still_resolve() {
    let mut bench = Bench::new();
    bench.silent = vec!["host"];
    bench.see(2, &[found(Check::PauseStorm, Critical, "host")]);
    assert_eq!(bench.see(4, &[]), ["resolved pause-storm/host/p1"]);
}

#[test]
fn an_outage_that_is_still_spreading_is_one_page() {
    let mut bench = Bench::new();
    let outage = |place: &str, devices| {
        let affected = vec![PortName::new("leaf", "management"); devices];
        [Finding { affected, ..Finding::new(Check::Unreachable, Critical, place, None, bench.now) }]
    };
    let steps =
        [outage("site-a", 10), outage("site-a", 64), outage("all", 128), outage("all", 128)];
    let told: Vec<_> = steps.iter().flat_map(|findings| bench.see(1, findings)).collect();
    assert_eq!(told, ["critical unreachable/all"]);
}

#[test]
fn after_a_restart_the_checks_get_time_to_find_it_again() {
    let mut bench = Bench::new();
    bench.see(2, &[down("a"), down("b")].concat());
    let before = std::mem::take(&mut bench.alarms);
    before.open().for_each(|alarm| bench.alarms.inherit(alarm.clone()));
    assert_eq!(bench.see(10, &[]), NOTHING);
    assert!(bench.first().stale);
    assert_eq!(bench.see(10, &down("a")), ["resolved link-down/b/p1"]);
    assert_eq!(bench.see(4, &[]), ["resolved link-down/a/p1"]);
}

#[test]
fn an_outbox_that_nobody_empties_stays_bounded_and_in_order() {
    let mut bench = Bench::new();
    bench.policy.routes[0].to.push("dead".into());
    let (to, every) = (vec!["dead".into(), "pager".into()], Duration::from_secs(60));
    bench.policy.heartbeat = Some(Heartbeat { to, every });
    let told = (0..100).flat_map(|_| [bench.see(2, &down("a")), bench.see(4, &[])].concat());
    assert_eq!(told.filter(|news| news == "heartbeat").count(), 100);
    let episodes = [["critical link-down/a/p1", "resolved link-down/a/p1"]; 25].concat();
    assert_eq!(bench.told("dead"), [episodes, vec!["heartbeat"]].concat());
}
