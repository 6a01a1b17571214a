use weir_model::{
    headroom,
    units::{Bytes, Nanos},
};
use weir_twin::{Model, Stall};

use crate::*;

/// One sender over 10 km, into a NIC that has stopped taking anything.
fn drops_into_a_blocked_port(headroom: Option<Bytes>) -> u64 {
    let equipment = Equipment { headroom, window: Bytes::mebibytes(64), ..Equipment::default() };
    let scenario = scenario(star(2, "50us"), &incast(1, 100_000_000), equipment);
    let mut twin = start(&scenario, NO_MARKING);
    twin.set_pausing(nic(&scenario, "0"), 3, true);
    twin.run_until(Nanos::millis(10));
    twin.totals().drops
}

#[test]
fn enough_headroom_loses_nothing_and_too_little_does() {
    let minimum = headroom::minimum(BitRate::gbps(100), Nanos::micros(50), Bytes(4158));
    assert_eq!(drops_into_a_blocked_port(None), 0);
    assert_eq!(drops_into_a_blocked_port(Some(minimum)), 0);
    assert!(drops_into_a_blocked_port(Some(Bytes(minimum.0 * 9 / 10))) > 0);
}

#[test]
fn a_buffer_too_small_for_a_long_link_is_said_to_be_and_go_back_n_recovers() {
    let equipment = Equipment { buffer: Some(Bytes::mebibytes(2)), ..Equipment::default() };
    let scenario = scenario(star(5, "100us"), &incast(4, 8_000_000), equipment);
    assert!(scenario.caveats(&Params::default())[0].contains("cannot be lossless"));
    let mut twin = start(&scenario, NO_MARKING);
    assert!(twin.finish().unwrap().totals.drops > 0);
    assert_eq!(twin.progress(), 1.0);
    assert!(twin.nic_counters(nic(&scenario, "0")).unwrap().out_of_sequence > 0);
}

fn lossy_pair(loss: f64) -> Topology {
    topology(&format!("3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us {loss}\n"))
}

#[test]
fn every_message_arrives_over_a_corrupting_link() {
    let job =
        "jobs: [{name: j, hosts: '[0-1]', collective: all-reduce, size: 1000001B, steps: 20}]";
    let scenario = scenario(lossy_pair(0.02), job, Equipment::default());
    let mut twin = start(&scenario, "mlx5: {}");
    assert_eq!(twin.finish().unwrap().jobs[0].steps, 20);
    let sender = twin.nic_counters(nic(&scenario, "1")).unwrap();
    assert!(sender.sequence_naks > 0 && sender.ack_timeouts > 0, "{sender:?}");
    assert_eq!(twin.progress(), 1.0);
}

#[test]
fn a_dead_link_ends_the_run_with_the_reason() {
    let stall = |model| {
        let scenario = scenario(
            lossy_pair(1.0),
            &incast(1, 10_000),
            Equipment { model, ..Equipment::default() },
        );
        start(&scenario, "mlx5: {}").finish().unwrap_err()
    };
    assert!(matches!(stall(Model::Connectx), Stall::RetriesExceeded { .. }));
    assert!(matches!(stall(Model::Hpcc), Stall::Lost { drops: 10, .. }));
}

#[test]
fn a_cycle_of_paused_ports_is_named() {
    // Five switches in a ring, and each host sends two switches on.
    let links = (0..5).map(|n| {
        format!("{n} {} 100Gbps 1us 0\n{} {} 100Gbps 1us 0\n", n + 5, n + 5, (n + 1) % 5 + 5)
    });
    let ring = format!("10 5 10\n5 6 7 8 9\n{}", links.collect::<String>());
    let workload = flows(&[0, 1, 2, 3, 4].map(|from| (from, (from + 2) % 5, 3, 100_000_000)));
    for model in [Model::Connectx, Model::Hpcc] {
        let equipment =
            Equipment { model, buffer: Some(Bytes::mebibytes(1)), ..Equipment::default() };
        let stall = start(&scenario(topology(&ring), &workload, equipment), NO_MARKING)
            .finish()
            .unwrap_err();
        let Stall::Deadlock { priority: 3, cycle } = stall else { panic!("{stall}") };
        let mut switches: Vec<_> = cycle.into_iter().map(|port| port.device).collect();
        switches.sort();
        assert_eq!(switches, ["5", "6", "7", "8", "9"]);
    }
}

#[test]
fn a_long_silence_between_flows_is_no_stall() {
    let outcome = run(star(2, "1us"), "2\n0 1 3 1 1000 0\n0 1 3 1 1000 3600\n", "mlx5: {}");
    assert!(outcome.flows[0].fct_ns.abs_diff(outcome.flows[1].fct_ns) <= 4);
}
