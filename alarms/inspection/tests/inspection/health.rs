use serde_json::json;
use weir_model::finding::{Check, Severity};

use crate::bench::{Bench, LINE_RATE, pages};

#[test]
fn new_errors_are_found_at_the_port_that_counts_them_and_old_totals_are_not() {
    let cases = [
        ("spine1:down1", "rx_crc_errors", Some("crc-errors/spine1/down1")),
        ("spine1:down1", "rx_errors", Some("crc-errors/spine1/down1")),
        ("spine1:down1", "fec_uncorrectable_codewords", Some("fec-uncorrectable/spine1/down1")),
        ("spine1:down1", "fec_corrected_codewords", None),
        ("spine1:down1", "drops.3", Some("lossless-drops/spine1/down1")),
        ("spine1:down1", "rx_drops.3", Some("lossless-drops/spine1/down1")),
        ("spine1:down1", "drops.0", None),
        ("spine1:down1", "rx_drops", None),
        ("gpu1-1:eth0", "ack_timeouts", Some("retransmits/gpu1-1/eth0")),
        ("gpu1-1:eth0", "out_of_buffer", None),
        ("gpu1-1:eth0", "pcie_stalls", Some("pcie-stall/gpu1-1/eth0")),
    ];
    for (port, counter, page) in cases {
        let mut bench = Bench::leaf_spine(2, 1, 1);
        *bench.counter(port, counter) = json!(1_000_000);
        assert_eq!(bench.run(20, 10).findings, []);
        bench.rate(port, counter, 10.0);
        assert_eq!(pages(&bench.run(40, 10)), Vec::from_iter(page), "{counter}");
        bench.rate(port, counter, 0.0);
        assert_eq!(bench.run(300, 10).findings, []);
    }
}

#[test]
fn a_ports_discards_are_lossless_drops_while_it_pauses_its_neighbour() {
    let mut bench = Bench::leaf_spine(2, 1, 1);
    bench.rate("spine1:down1", "rx_drops", 5.0);
    bench.rate("spine1:down1", "tx_pause_frames.3", 100.0);
    assert_eq!(pages(&bench.run(2, 1)), ["lossless-drops/spine1/down1"]);
}

#[test]
fn a_dim_lane_pages_once_for_all_that_follows_from_it() {
    let mut bench = Bench::leaf_spine(2, 2, 1);
    bench.port("spine1:down1")["lanes"] = json!({"0": {"rx_power_nw": 900_000}, "1": {"rx_power_nw": 800_000}, "2": {"rx_power_nw": 100}});
    assert_eq!(bench.run(1, 1).findings, [], "a dark lane of a working link is not in use");
    bench.port("spine1:down1")["lanes"]["1"]["rx_power_nw"] = json!(400_000);
    bench.port("spine1:down1")["optics_limits"] = json!({"rx_power_nw": [500_000, 2_000_000]});
    ["rx_crc_errors", "fec_uncorrectable_codewords", "link_downs"]
        .iter()
        .for_each(|counter| bench.rate("spine1:down1", counter, 1.0));
    ["gpu1-1:eth0", "gpu2-2:eth0"].iter().for_each(|nic| bench.rate(nic, "sequence_naks", 50.0));
    let inspection = bench.run(60, 10);
    assert_eq!((pages(&inspection), inspection.findings.len()), (vec!["optics/spine1/down1"], 6));
    let optics = inspection.findings.iter().find(|found| found.check == Check::Optics).unwrap();
    assert_eq!(
        optics.evidence,
        ["the receive power of lane 1 is -4.0 dBm, below its limit of -3.0 dBm"]
    );
}

#[test]
fn a_second_drop_makes_a_flap_which_fades_and_both_ends_are_one_finding() {
    let mut bench = Bench::leaf_spine(2, 1, 1);
    let mut after = |drops: u64, seconds| {
        ["leaf1:up1", "spine1:down1"]
            .iter()
            .for_each(|end| *bench.counter(end, "link_downs") = json!(40 + drops));
        bench.run(10, 10);
        bench.run(seconds, 60).findings
    };
    assert_eq!([after(0, 60), after(0, 60)], [[], []]);
    assert_eq!(Vec::from_iter(after(1, 60).iter().map(|found| found.severity)), [Severity::Info]);
    assert_eq!(after(1, 600), []);
    let flapping = after(2, 60);
    assert_eq!(
        Vec::from_iter(flapping.iter().map(|found| (found.key.as_str(), found.severity))),
        [("link-flap/leaf1/up1", Severity::Warning)]
    );
    assert!(flapping[0].expected_at.is_some());
    assert_eq!([after(2, 1800).len(), after(2, 600).len()], [1, 0]);
}

#[test]
fn a_dead_switch_is_one_page_whether_or_not_it_was_polled_and_a_spare_port_is_none() {
    for (is_polled, page) in [(true, "unreachable/spine1"), (false, "link-down/spine1/all")] {
        let mut bench = Bench::leaf_spine(3, 1, 2);
        bench.devices.get_mut("leaf1").unwrap()["ports"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "spare", "up": false}));
        assert_eq!(bench.run(1, 1).findings, []);
        if is_polled {
            bench.silence("spine1")
        } else {
            drop(bench.devices.remove("spine1"))
        }
        (1..=3).for_each(|leaf| bench.port(&format!("leaf{leaf}:up1"))["up"] = json!(false));
        let inspection = bench.run(2, 1);
        assert_eq!(pages(&inspection), [page]);
    }
    let mut bench = Bench::leaf_spine(2, 1, 2);
    ["leaf1:up1", "spine1:down1"].iter().for_each(|end| bench.port(end)["up"] = json!(false));
    assert_eq!(pages(&bench.run(1, 1)), ["link-down/leaf1/up1"]);
}

#[test]
fn losing_the_management_network_is_one_page() {
    let mut bench = Bench::leaf_spine(8, 4, 4);
    bench.run(1, 1);
    Vec::from_iter(bench.devices.keys().cloned()).iter().for_each(|name| bench.silence(name));
    let inspection = bench.run(1, 1);
    assert_eq!(
        (pages(&inspection), inspection.coverage.checked),
        (vec!["unreachable/management-network"], 0)
    );
}

#[test]
fn counters_that_stand_still_under_traffic_are_frozen_and_neither_idle_nor_a_storm() {
    let mut bench = Bench::leaf_spine(1, 1, 1);
    bench.rate("leaf1:up1", "tx_bytes", 0.0);
    bench.rate("spine1:down1", "rx_bytes", 0.0);
    assert_eq!(bench.run(60, 2).findings, [], "both are idle");
    bench.rate("spine1:down1", "rx_bytes", 0.9 * LINE_RATE);
    for refresh in 1..=6 {
        assert_eq!(bench.run(8, 2).findings, [], "it only refreshes slowly");
        *bench.counter("leaf1:up1", "tx_bytes") = json!(refresh * 300_000_000_000u64);
        bench.run(2, 2);
    }
    bench.run(30, 2);
    bench.rate("spine1:down1", "tx_pause_frames.3", 20_000.0);
    assert_eq!(pages(&bench.run(10, 2)), ["counters-frozen/leaf1"]);
}

#[test]
fn a_counter_that_can_show_nothing_leaves_its_check_unmade() {
    let mut bench = Bench::leaf_spine(1, 1, 1);
    bench.cable("leaf1:down2", "gpu1-1:eth1");
    bench.devices.get_mut("gpu1-1").unwrap()["behaviour"] =
        json!({"counters": {"link_downs": {"bits": 8, "saturates": true}}});
    *bench.counter("gpu1-1:eth0", "link_downs") = json!(3);
    let mut gap = |second_nic: Option<u64>| {
        bench.port("gpu1-1:eth1")["counters"] =
            second_nic.map_or(json!({}), |count| json!({"link_downs": count}));
        let mut gaps = bench.run(1, 1).unchecked.into_iter();
        gaps.find(|gap| gap.check == Check::LinkFlap && gap.devices.iter().any(|it| it == "gpu1-1"))
            .map(|gap| gap.why)
    };
    assert_eq!(gap(Some(254)), None);
    assert!(gap(Some(255)).unwrap().contains("highest value"));
    assert!(gap(None).unwrap().contains("does not count"));
}

#[test]
fn optics_that_all_read_dark_are_not_checked() {
    let mut bench = Bench::leaf_spine(1, 1, 1);
    for (nanowatts, is_checked) in [(100, false), (900_000, true)] {
        bench.port("spine1:down1")["lanes"] = json!({"0": {"rx_power_nw": nanowatts}});
        let gaps = bench.run(1, 1).unchecked;
        assert_eq!(gaps.iter().all(|gap| !gap.why.contains("no light")), is_checked);
    }
}
