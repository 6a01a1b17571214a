//! A wrong setting that spreads after its page.

use weir_model::{
    finding::{Check::DcqcnOff, Finding, Severity::Warning},
    topology::PortName,
    units::Timestamp,
};
use weir_paging::{Acknowledgement, Matcher, Silence};

use crate::bench::{Bench, NOTHING, found};

const GROUP: &str = "dcqcn-off/fabric/all";

fn group(hosts: impl IntoIterator<Item = usize>) -> Vec<Finding> {
    let member = |number| {
        let host = format!("gpu{number}");
        Finding {
            caused_by: Some(GROUP.to_owned()),
            affected: vec![PortName::new(&host, "p1")],
            ..found(DcqcnOff, Warning, &host)
        }
    };
    let whole = Finding::new(DcqcnOff, Warning, "fabric", None, Timestamp::UNIX_EPOCH);
    let whole = Finding { key: GROUP.to_owned(), is_group: true, ..whole };
    hosts.into_iter().map(member).chain([whole]).collect()
}

fn paged() -> Bench {
    let mut bench = Bench::new();
    assert_eq!(bench.see(5, &group(1..=5)), [format!("warning {GROUP}")]);
    bench
}

fn silence(bench: &mut Bench, matcher: Matcher, seconds: u64) {
    let (from, until) = (bench.now, bench.later(seconds));
    bench.orders.silences.push(Silence {
        id: 1,
        matcher,
        from,
        until,
        by: "a".into(),
        reason: None,
    });
}

#[test]
fn a_new_member_of_an_acknowledged_group_pages_once_and_resolves_by_itself() {
    let mut bench = paged();
    let given = Acknowledgement { by: "a".into(), time: bench.now, note: None, severity: Warning };
    bench.orders.acknowledgements.insert(GROUP.to_owned(), given);
    assert_eq!(bench.see(1, &group(1..=5)), [format!("acknowledged {GROUP}")]);
    let before = std::mem::take(&mut bench.alarms);
    for alarm in before.open() {
        bench.alarms.inherit(serde_json::from_value(serde_json::json!(alarm)).unwrap());
    }
    assert_eq!(bench.see(50, &group(1..=6)), [format!("warning {GROUP}+gpu6:p1")]);
    assert_eq!(bench.see(5, &group(1..=5)), [format!("resolved {GROUP}+gpu6:p1")]);
}

#[test]
fn a_member_pages_again_if_it_was_mended_and_not_if_it_was_only_silent() {
    let mut bench = paged();
    bench.silent = vec!["gpu1"];
    assert_eq!(bench.see(10, &group(3..=5)), NOTHING);
    bench.silent.clear();
    assert_eq!(bench.see(10, &group(1..=5)), [format!("warning {GROUP}+gpu2:p1")]);
}

#[test]
fn a_silence_of_the_alarm_spares_newcomers_and_one_of_their_device_only_delays_them() {
    let mut bench = paged();
    silence(&mut bench, Matcher { keys: [GROUP.to_owned()].into(), ..Matcher::default() }, 9000);
    silence(&mut bench, Matcher { devices: ["gpu6".to_owned()].into(), ..Matcher::default() }, 200);
    assert_eq!(bench.see(15, &group(1..=6)), NOTHING);
    assert_eq!(bench.see(15, &group(1..=6)), [format!("warning {GROUP}+gpu6:p1")]);
}

#[test]
fn a_second_nic_of_one_host_pages() {
    let mut bench = Bench::new();
    let on = |ports: &[&str]| {
        let affected = ports.iter().map(|&port| PortName::new("gpu1", port)).collect();
        [Finding {
            affected,
            ..Finding::new(DcqcnOff, Warning, "gpu1", None, Timestamp::UNIX_EPOCH)
        }]
    };
    assert_eq!(bench.see(5, &on(&["a"])), ["warning dcqcn-off/gpu1"]);
    assert_eq!(bench.see(5, &on(&["a", "b"])), ["warning dcqcn-off/gpu1+gpu1:b"]);
}

#[test]
fn a_template_that_reaches_hosts_one_by_one_for_an_hour_is_a_few_pages_that_cover_them_all() {
    let mut bench = paged();
    let mut told: Vec<_> = (6..=365).flat_map(|last| bench.see(1, &group(1..=last))).collect();
    told.extend(bench.see(200, &group(1..=365)));
    assert!((4..=9).contains(&told.len()), "{told:?}");
    let paged = bench.alarms.open().filter(|alarm| !alarm.paged.is_empty());
    assert_eq!(paged.map(|alarm| alarm.covers.as_ref().unwrap().len()).sum::<usize>(), 365);
}
