use rand::{Rng, SeedableRng};
use weir_model::{
    knobs::Knob,
    units::{Bytes, Nanos},
};
use weir_twin::{Model, Stall};

use crate::*;

#[test]
fn a_run_cut_into_slices_equals_the_uncut_run() {
    let jobs = "jobs:
      - {name: a, hosts: 'gpu[001-012]', collective: all-to-all, size: 3MB, steps: 2}
      - {name: b, hosts: 'gpu[001,005,009,002,006]', collective: all-reduce, size: 4MB, priority: 4}";
    for model in [Model::Connectx, Model::Hpcc] {
        let equipment = Equipment {
            model,
            buffer: Some(Bytes::mebibytes(2)),
            headroom: Some(Bytes(40_000)),
            ..Equipment::default()
        };
        let scenario = scenario(leaf_spine(3, 4, 2), jobs, equipment);
        let parameters = "{mlx5: {rpg_min_rate: 500}, ecn: [{kmin: 20KB, kmax: 900KB, pmax: 20%}]}";
        let uncut = start(&scenario, parameters).finish().unwrap();
        assert!(uncut.totals.pause_frames > 0 && uncut.totals.ecn_marked_packets > 0);

        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(3);
        let mut twin = start(&scenario, parameters);
        while !twin.is_finished() {
            let longest = 1 << rng.random_range(0..15);
            twin.run_until(Nanos(twin.now().0 + rng.random_range(0..=longest)));
        }
        assert_eq!(twin.outcome(), uncut);
    }
}

#[test]
fn pausing_one_priority_leaves_another_flowing() {
    let scenario = scenario(
        star(2, "1us"),
        &flows(&[(1, 0, 3, 20_000_000), (1, 0, 4, 20_000_000)]),
        Equipment { buffer: Some(Bytes::mebibytes(2)), ..Equipment::default() },
    );
    let (sender, receiver) = (nic(&scenario, "1"), nic(&scenario, "0"));
    let mut twin = start(&scenario, NO_MARKING);
    twin.set_pausing(receiver, 3, true);
    twin.run_until(Nanos::millis(10));
    assert!(twin.queue_counters(receiver.peer(), 3).tx_packets <= 1);
    assert_near(twin.outcome().flows[1].fct_ns, wire_ns(20_000_000), 0.02);
    assert_near(twin.queue_counters(sender, 3).rx_pause_ns, 10e6, 0.01);
    assert_eq!(twin.queue_counters(sender, 4).rx_pause_ns, 0);
    // Each pause lasts 335 us at 100G, and is repeated half-way through.
    assert_eq!(twin.queue_counters(receiver.peer(), 3).rx_pause_frames, 60);

    twin.set_pausing(receiver, 3, false);
    let outcome = twin.finish().unwrap();
    assert_near(outcome.flows[0].fct_ns, 10e6 + wire_ns(20_000_000), 0.01);
    assert_eq!(outcome.totals.drops, 0);
}

#[test]
fn a_pause_that_is_not_repeated_lapses() {
    let scenario = scenario(star(2, "1us"), &incast(1, 100_000_000), Equipment::default());
    let receiver = nic(&scenario, "0");
    let mut twin = start(&scenario, NO_MARKING);
    twin.set_pausing(receiver, 3, true);
    twin.run_until(Nanos::micros(10));
    twin.reroute(|routes| routes.set_link_up(receiver, false));
    twin.run_until(Nanos::millis(2));
    assert_eq!(twin.queue_counters(receiver.peer(), 3).rx_pause_ns, 65_535 * 512 / 100);
}

#[test]
fn a_nic_that_never_stops_pausing_is_named() {
    let scenario = scenario(star(2, "1us"), &incast(1, 10_000_000), Equipment::default());
    let mut twin = start(&scenario, NO_MARKING);
    twin.set_pausing(nic(&scenario, "0"), 3, true);
    assert!(
        matches!(twin.finish(), Err(Stall::PauseStorm { nic, priority: 3 }) if nic.device == "0")
    );
}

#[test]
fn a_rate_cap_holds_for_the_whole_nic() {
    let scenario = scenario(
        star(3, "1us"),
        &flows(&[(0, 1, 3, 5_000_000), (0, 2, 3, 5_000_000)]),
        Equipment::default(),
    );
    let mut twin = start(&scenario, "mlx5: {}");
    twin.set_rate_cap(nic(&scenario, "0"), Some(BitRate::gbps(10)));
    assert_near(twin.finish().unwrap().totals.completion_ns, 10.0 * wire_ns(10_000_000), 0.005);
}

#[test]
fn traffic_goes_round_a_link_that_fails() {
    let scenario = scenario(
        leaf_spine(2, 1, 2),
        &flows(&[("gpu001", "gpu002", 3, 50_000_000)]),
        Equipment::default(),
    );
    let mut twin = start(&scenario, "mlx5: {}");
    twin.run_until(Nanos::millis(1));
    let mut uplinks = ["Ethernet8", "Ethernet16"]
        .map(|port| scenario.topology().find_port("leaf01", port).unwrap());
    uplinks.sort_by_key(|&port| twin.queue_counters(port, 3).tx_bytes);
    let [spare, used] = uplinks;
    twin.reroute(|routes| routes.set_link_up(used, false));
    assert_near(twin.finish().unwrap().totals.completion_ns, wire_ns(50_000_000), 0.01);
    assert_near(twin.queue_counters(spare, 3).tx_bytes, 50e6 - 12.5e6 + 0.75e6, 0.02);
}

#[test]
fn settings_take_effect_in_the_middle_of_a_run() {
    let scenario = scenario(star(3, "1us"), &incast(2, 500_000_000), Equipment::default());
    let mut twin = start(&scenario, NO_MARKING);
    twin.run_until(Nanos::millis(2));
    assert_eq!(twin.totals().ecn_marked_packets, 0);
    twin.set_ecn(nic(&scenario, "0").peer(), Some(weir_model::ecn::Ecn::DEFAULT));
    twin.set_knobs(nic(&scenario, "1"), &[(Knob::LeastKept, 100)].into());
    twin.run_until(Nanos::millis(10));
    let [deaf, obedient] =
        ["1", "2"].map(|host| twin.queue_counters(nic(&scenario, host), 3).tx_bytes);
    assert!(deaf > 5 * obedient, "{deaf} and {obedient}");
}

#[test]
fn a_flow_can_join_a_run_and_either_half_of_dcqcn_can_be_switched_off() {
    let scenario = scenario(star(3, "1us"), &incast(1, 20_000_000), Equipment::default());
    let [receiver, first, second] = ["0", "1", "2"].map(|host| nic(&scenario, host));
    let counts = |sends_cnps, heeds_cnps| {
        let mut twin = start(&scenario, "mlx5: {rpg_min_rate: 1000}");
        twin.set_dcqcn(receiver, sends_cnps, true);
        twin.set_dcqcn(first, true, heeds_cnps);
        twin.run_until(Nanos::micros(100));
        twin.start_flow(&weir_model::workload::Flow::new(second, receiver, Bytes(10_000_000)));
        let outcome = twin.finish().unwrap();
        assert!(outcome.flows[1].fct_ns as f64 > wire_ns(10_000_000));
        let sender = twin.nic_counters(first).unwrap();
        [sender.cnp_handled > 0, sender.cnp_ignored > 0]
    };
    assert_eq!(
        [counts(true, true), counts(true, false), counts(false, true)],
        [[true, false], [false, true], [false, false]]
    );
}
