//! Who is paged, and who is not.

use std::time::Duration;

use weir_formats::parse_topology;
use weir_model::{
    finding::{Check, Finding, Severity::*},
    input::Source,
    topology::PortName,
};
use weir_paging::{Acknowledgement, Matcher, Recurrence, Route, Silence, Window};

use crate::bench::{Bench, NOTHING, down, found};

fn symptom(device: &str, root: Option<&Finding>) -> Finding {
    let caused_by = root.map(|root| root.key.clone());
    Finding { caused_by, ..found(Check::LosslessDrops, Critical, device) }
}

#[test]
fn a_storm_with_a_thousand_symptoms_is_one_page_although_they_outlast_it() {
    let mut bench = Bench::new();
    let storm = found(Check::PauseStorm, Critical, "gpu");
    let symptoms = |root| Vec::from_iter((0..1000).map(|n| symptom(&format!("leaf{n}"), root)));
    let all = [symptoms(Some(&storm)), vec![storm.clone()]].concat();
    assert_eq!(bench.see(5, &all), ["critical pause-storm/gpu/p1"]);
    assert_eq!(bench.see(30, &symptoms(None)), ["resolved pause-storm/gpu/p1"]);
    assert_eq!(bench.see(30, &[symptom("leaf7", None)]), ["critical lossless-drops/leaf7/p1"]);
}

#[test]
fn no_cause_swallows_a_page() {
    let mut bench = Bench::new();
    let mild = found(Check::Incast, Info, "a");
    assert_eq!(bench.see(2, &[symptom("b", Some(&mild)), mild.clone()]), ["critical incast/a/p1"]);
    assert_eq!(
        Bench::new().see(2, &[symptom("b", Some(&mild))]).len(),
        1,
        "its cause is not there"
    );
    let each_other =
        [("a", "b"), ("b", "a")].map(|(one, other)| symptom(one, Some(&symptom(other, None))));
    assert_eq!(Bench::new().see(2, &each_other).len(), 2);
}

#[test]
fn a_silence_holds_pages_back_and_never_a_resolve() {
    let mut bench = Bench::new();
    bench.see(2, &down("paged"));
    let (matcher, from, until) = (Matcher::default(), bench.later(10), bench.later(205));
    bench.orders.silences =
        vec![Silence { id: 1, matcher, from, until, by: "ada".into(), reason: None }];
    let during = [down("lasts"), down("mended")].concat();
    assert_eq!(bench.see(19, &during), ["resolved link-down/paged/p1"]);
    assert_eq!(bench.see(9, &down("lasts")), ["critical link-down/lasts/p1"]);
}

#[test]
fn an_acknowledgement_lapses_when_the_alarm_gets_worse() {
    let mut bench = Bench::new();
    let [mild, bad] = [Warning, Critical].map(|severity| [found(Check::Optics, severity, "a")]);
    bench.see(4, &mild);
    let given =
        Acknowledgement { by: "ada".into(), time: bench.now, note: None, severity: Warning };
    bench.orders.acknowledgements.insert("optics/a/p1".into(), given);
    assert_eq!(bench.see(9, &mild), ["acknowledged optics/a/p1"]);
    assert_eq!(bench.see(2, &bad), ["critical optics/a/p1"]);
    assert_eq!(
        [bench.see(4, &[]), bench.see(4, &mild)].concat(),
        ["resolved optics/a/p1", "warning optics/a/p1"]
    );
}

#[test]
fn devices_that_are_not_active_page_nobody_and_nor_do_their_links() {
    let mut bench = Bench::new();
    let text = "devices:
  - {name: new, kind: switch, state: commissioning}
  - {name: shop, kind: switch, state: maintenance}
  - {name: gpu, kind: host}
links: [{a: 'new:p1', b: 'gpu:p1'}, {a: 'shop:p1', b: 'new:p2'}]";
    bench.topology = Some(parse_topology(&Source::new("fabric.yaml", text)).unwrap());
    let links = [down("new"), down("shop"), down("gpu")].concat();
    assert_eq!(bench.see(9, &links), NOTHING);
    assert_eq!(bench.first().muted.as_deref(), Some("new is being commissioned"));
    let storm = found(Check::PauseStorm, Critical, "gpu");
    assert_eq!(bench.see(2, &[storm]), ["critical pause-storm/gpu/p1"]);
}

#[test]
fn an_outage_of_silenced_devices_pages_only_if_it_takes_another() {
    let mut bench = Bench::new();
    let matcher =
        Matcher { devices: ["a", "b", "c"].map(String::from).into(), ..Matcher::default() };
    let (from, until) = (bench.now, bench.later(3600));
    bench.orders.silences.push(Silence {
        id: 1,
        matcher,
        from,
        until,
        by: "ada".into(),
        reason: None,
    });
    let outage = |devices: &[&str]| {
        let affected = devices.iter().map(|&device| PortName::new(device, "management")).collect();
        [Finding { affected, ..Finding::new(Check::Unreachable, Critical, "network", None, from) }]
    };
    assert_eq!(bench.see(9, &outage(&["a", "b", "c"])), NOTHING);
    assert_eq!(bench.see(1, &outage(&["a", "b", "c", "d"])), ["critical unreachable/network"]);
}

#[test]
fn a_maintenance_window_is_in_its_own_time_zone() {
    let mut bench = Bench::new();
    // The bench starts on a Friday, at 14:00 there.
    let starts = Recurrence::new("30 13 * * FRI", "Asia/Shanghai").unwrap();
    let (name, lasts) = ("weekly".to_owned(), Duration::from_secs(3600));
    bench.policy.windows = vec![Window { name, matcher: Matcher::default(), starts, lasts }];
    assert_eq!(bench.see(179, &down("a")), NOTHING);
    assert_eq!(bench.see(1, &down("a")), ["critical link-down/a/p1"]);
}

#[test]
fn a_nightly_time_comes_once_on_each_night_that_the_clocks_change() {
    let nightly = Recurrence::new("30 2 * * *", "Europe/Berlin").unwrap();
    let two_after = |time: &str| {
        let first = nightly.next_after(time.parse().unwrap()).unwrap();
        [first, nightly.next_after(first).unwrap()].map(|time| time.to_string())
    };
    assert_eq!(two_after("2027-03-27T12:00:00Z"), ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
    assert_eq!(two_after("2027-10-30T12:00:00Z"), ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
}

#[test]
fn every_route_that_fits_is_followed_once() {
    let mut bench = Bench::new();
    let route = |severity, matcher, to: &str| Route { severity, matcher, to: vec![to.to_owned()] };
    let at_b = Matcher { sites: ["b".to_owned()].into(), ..Matcher::default() };
    let optics = Matcher { checks: [Check::Optics].into(), ..Matcher::default() };
    bench.policy.routes = vec![
        route(Critical, at_b.clone(), "pager"),
        route(Warning, at_b, "pager"),
        route(Info, optics, "cabling"),
    ];
    let in_b = Finding { site: Some("b".into()), ..found(Check::Optics, Critical, "b1") };
    let findings = [in_b, found(Check::Optics, Info, "a1"), found(Check::LinkDown, Critical, "a2")];
    assert_eq!(bench.see(9, &findings), ["critical optics/b1/p1"]);
    assert_eq!(bench.told("cabling"), ["critical optics/b1/p1", "info optics/a1/p1"]);
}

#[test]
fn a_group_is_muted_only_while_all_of_its_members_are() {
    let mut bench = Bench::new();
    let file = "devices: [{name: \"new[1-2]\", kind: switch, state: commissioning}]\nlinks: [{a: \"new1:x\", b: \"new2:x\"}]";
    bench.topology = Some(parse_topology(&Source::new("fabric", file)).unwrap());
    let group = Finding { is_group: true, ..found(Check::WatchdogOff, Critical, "fabric") };
    let of = |devices: &[&str]| -> Vec<Finding> {
        let member = |device: &&str| Finding {
            caused_by: Some(group.key.clone()),
            ..found(group.check, Critical, device)
        };
        devices.iter().map(member).chain([group.clone()]).collect()
    };
    assert_eq!(bench.see(9, &of(&["new1", "new2"])), NOTHING);
    assert_eq!(bench.see(1, &of(&["new1", "new2", "old"])), ["critical watchdog-off/fabric/p1"]);
}
