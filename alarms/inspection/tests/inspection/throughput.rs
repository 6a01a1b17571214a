use serde_json::json;
use weir_inspection::{Expected, MeasuredDrop};
use weir_model::units::Timestamp;

use crate::bench::{Bench, pages};

const HOSTS: [&str; 3] = ["gpu1-1", "gpu1-2", "gpu1-3"];
const NOTHING: [&str; 0] = [];
const FOUND: [&str; 1] = ["throughput-drop/fabric"];

impl Bench {
    fn send(&mut self, gbps: f64) {
        for (host, number) in HOSTS.iter().zip(1..) {
            self.rate(&format!("{host}:eth0"), "tx_bytes", gbps * 1e9 / 8.0);
            self.rate(&format!("leaf1:down{number}"), "rx_bytes", gbps * 1e9 / 8.0);
        }
    }

    fn set_step(&mut self, step: u32) {
        for host in HOSTS {
            self.port(&format!("{host}:eth0"))["dcqcn"] = json!({"mlx5": {"rpg_ai_rate": step}});
        }
    }
}

fn busy() -> Bench {
    let mut bench = Bench::leaf_spine(1, HOSTS.len(), 0);
    bench.set_step(50);
    bench.send(95.0);
    bench.run(150, 5);
    bench
}

#[test]
fn a_fall_at_a_change_of_knobs_is_found_until_it_recovers_or_its_job_ends() {
    // A server sees the new knobs up to half a minute after their effect.
    for (lag, afterwards) in [(0, 90.0), (30, 0.0)] {
        let mut bench = busy();
        bench.send(12.0);
        bench.run(lag, 5);
        bench.set_step(5);
        assert_eq!(pages(&bench.run(20, 5)), NOTHING);
        let inspection = bench.run(600, 5);
        assert_eq!(pages(&inspection), FOUND);
        let finding = &inspection.findings[0];
        assert!(
            finding.summary.contains("on 3 hosts")
                && finding.evidence[0].contains("12.00 Gbps now"),
            "{finding:?}"
        );
        bench.send(afterwards);
        assert_eq!(pages(&bench.run(20, 5)), NOTHING);
    }
}

#[test]
fn a_job_that_ends_or_changes_is_no_finding() {
    // The new rate, and how long after the change of knobs it comes.
    let cases = [
        (0.0, Some(0)),
        (0.0, Some(10)),
        (0.0, Some(25)),
        (12.0, Some(60)),
        (12.0, Some(-80)),
        (12.0, None),
        (60.0, Some(0)),
    ];
    for (gbps, delay) in cases {
        let mut bench = busy();
        if let Some(delay @ 0..) = delay {
            bench.set_step(5);
            bench.run(delay, 5);
        }
        bench.send(gbps);
        if let Some(delay @ ..0) = delay {
            bench.run(-delay, 5);
            bench.set_step(5);
        }
        for _ in 0..40 {
            assert_eq!(pages(&bench.run(5, 5)), NOTHING, "{gbps} {delay:?}");
        }
    }
}

#[test]
fn a_short_look_finds_a_fall_that_a_plan_measured_if_it_still_holds() {
    for (gbps, expected) in [(12.0, &FOUND[..]), (90.0, &NOTHING), (0.0, &NOTHING)] {
        let mut bench = Bench::leaf_spine(1, HOSTS.len(), 0);
        let hosts = HOSTS.map(String::from).into();
        let measured = MeasuredDrop {
            plan: "1".into(),
            time: Timestamp::UNIX_EPOCH,
            hosts,
            before_bps: 3.0 * 95e9,
        };
        bench.inspector.expect(Expected { measured_drop: Some(measured), ..Expected::default() });
        bench.send(gbps);
        assert_eq!(pages(&bench.run(5, 1)), expected);
    }
}

#[test]
fn a_server_that_hears_of_a_fall_at_once_does_not_take_its_older_rates_for_a_recovery() {
    let mut bench = busy();
    let (time, hosts) = (Timestamp::from_second(150).unwrap(), HOSTS.map(String::from).into());
    let measured = MeasuredDrop { plan: "1".into(), time, hosts, before_bps: 3.0 * 95e9 };
    bench.inspector.expect(Expected { measured_drop: Some(measured), ..Expected::default() });
    bench.send(12.0);
    assert_eq!(pages(&bench.run(15, 1)), FOUND);
}
