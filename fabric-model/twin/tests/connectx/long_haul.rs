//! Headroom, and the two features for long links.

use weir_model::{
    headroom,
    sizing::Asic,
    units::{Bytes, Millimetres, Nanos},
};
use weir_twin::Border;

use super::*;

const SPEED: BitRate = BitRate::gbps(100);

/// Host `from` sends to host `to` over one long link.
fn two_sites(kilometres: u64, receiver: &str, equipment: Equipment) -> Scenario {
    let fabric = format!(
        "devices: [{{name: near, kind: switch, site: a}}, {{name: far, kind: switch, site: b}}, {{name: from, kind: host, site: a}}, {{name: to, kind: host, site: b}}]
links:
- {{a: 'near:1', b: 'from:eth0', speed: 100G, length: 3m}}
- {{a: 'near:2', b: 'far:2', speed: 100G, length: {kilometres}km}}
- {{a: 'far:1', b: 'to:eth0', speed: {receiver}, length: 3m}}"
    );
    scenario(
        topology(&fabric),
        &flows(&[("from", "to", 3, 10_000_000_000)]),
        Equipment { window: Bytes(1 << 32), ..equipment },
    )
}

fn after(scenario: &Scenario, parameters: &str, time: Nanos) -> Twin {
    let mut twin = start(scenario, parameters);
    twin.run_until(time);
    twin
}

#[test]
fn a_blocked_egress_loses_nothing_at_the_recommended_headroom_and_does_at_half_the_minimum() {
    for kilometres in [1, 10, 100, 1000] {
        let sizing = Asic::Generic.assumptions().size(SPEED, Millimetres(1_000_000 * kilometres));
        let drops = |headroom: Bytes| {
            let scenario = two_sites(
                kilometres,
                "100G",
                Equipment {
                    headroom: Some(headroom),
                    buffer: Some(Bytes(3 * sizing.full_rate.0)),
                    ..Equipment::default()
                },
            );
            let mut twin = start(&scenario, NO_MARKING);
            twin.set_pausing(nic(&scenario, "to"), 3, true);
            twin.run_until(Nanos::micros(1000 + 40 * kilometres));
            assert!(twin.totals().peak_queue_bytes > headroom.0.min(sizing.minimum.0) / 2);
            twin.totals().drops
        };
        assert!(
            drops(sizing.headroom) == 0 && drops(Bytes(sizing.minimum.0 / 2)) > 0,
            "{kilometres} km"
        );
    }
}

#[test]
fn plain_pfc_needs_two_round_trips_of_buffer_to_stay_full_and_pulsed_pfc_one() {
    let round_trip = headroom::pulsed(SPEED, Nanos::micros(500)).0 as f64;
    let use_of_receiver = |round_trips: f64, pulses_pfc| {
        // An eighth of a buffer stays with the other ports.
        let equipment = Equipment {
            buffer: Some(Bytes((round_trips * round_trip * 8.0 / 7.0) as u64)),
            ..Equipment::default()
        };
        let scenario =
            two_sites(100, "50G", equipment).with_border(Border { pulses_pfc, sends_cnps: false });
        let twin = after(&scenario, NO_MARKING, Nanos::millis(100));
        assert_eq!(twin.totals().drops, 0);
        2.0 * wire_ns(twin.delivered().map(|(_, bytes)| bytes.0).sum()) / 99e6
    };
    assert!(use_of_receiver(1.05, false) < 0.9);
    assert!(use_of_receiver(2.05, false) > 0.99 && use_of_receiver(1.05, true) > 0.99);
}

#[test]
fn the_border_switch_slows_a_sender_long_before_the_far_nic_could() {
    let cnps = |sends_cnps, micros| {
        let scenario = two_sites(100, "100G", Equipment::default())
            .with_border(Border { pulses_pfc: false, sends_cnps });
        let mut twin =
            start(&scenario, "ecn: [{long_haul: true, kmin: 100KB, kmax: 200KB, pmax: 100%}]");
        twin.set_rate_cap(
            scenario.topology().find_port("near", "2").unwrap(),
            Some(BitRate::gbps(50)),
        );
        twin.run_until(Nanos::micros(micros));
        twin.nic_counters(nic(&scenario, "from")).unwrap().cnp_handled
    };
    assert!(cnps(true, 100) > 0 && cnps(false, 1000) == 0 && cnps(false, 1200) > 0);
}
