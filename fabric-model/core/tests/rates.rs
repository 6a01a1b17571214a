#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use weir_model::{
    counters::Counter::{self, AckTimeouts, LinkDowns, RxBytes, RxPauseNanos},
    rates::{Rates, Tracker},
    reading::Snapshot,
    units::Timestamp,
};

const GB: u64 = 1_000_000_000;

/// Feeds the tracker a switch with `ports`, read at `second`.
fn poll(tracker: &mut Tracker, second: i64, behaviour: &Value, ports: Value) -> Rates {
    let device = json!({"name": "s", "kind": "switch", "behaviour": {"counters": behaviour}, "ports": ports});
    let line = json!({"time": Timestamp::from_second(second).unwrap(), "devices": [device]});
    tracker.update(&serde_json::from_value::<Snapshot>(line).unwrap().readings[0])
}

/// The rates of one counter on a 400G port, from its second sample on.
fn rates(counter: Counter, behaviour: Value, samples: &[(i64, u64)]) -> Vec<Option<f64>> {
    let mut tracker = Tracker::default();
    let behaviour = json!({counter.name(): behaviour});
    let rates = samples.iter().map(|&(second, value)| {
        let ports =
            json!([{"name": "p", "speed_bps": 400 * GB, "counters": {counter.name(): value}}]);
        poll(&mut tracker, second, &behaviour, ports).per_second.get(counter.of_port(), 0)
    });
    rates.collect::<Vec<_>>().split_off(1)
}

#[test]
fn subtracts_before_converting() {
    let samples = [(0, 9_007_199_254_740_993), (1, 9_007_199_254_740_995)];
    assert_eq!(rates(RxBytes, json!({}), &samples), [Some(2.0)]);
}

#[test]
fn divides_by_the_time_that_passed() {
    assert_eq!(rates(RxBytes, json!({}), &[(0, 0), (14, 1400)]), [Some(100.0)]);
    assert_eq!(rates(RxPauseNanos, json!({}), &[(0, 0), (10, 2_500_000_000)]), [Some(0.25e9)]);
}

#[test]
fn a_clock_that_steps_back_gives_no_rate() {
    let samples = [(10, 0), (5, 100), (6, 200)];
    assert_eq!(rates(RxBytes, json!({}), &samples), [None, Some(100.0)]);
}

#[test]
fn a_reset_costs_one_interval() {
    let samples = [(0, 8_000_000), (1, 500), (2, 600)];
    assert_eq!(rates(RxBytes, json!({}), &samples), [None, Some(100.0)]);
}

#[test]
fn an_impossible_delta_is_dropped_and_counted() {
    let mut tracker = Tracker::default();
    let port =
        |bytes| json!([{"name": "p", "speed_bps": 400 * GB, "counters": {"rx_bytes": bytes}}]);
    poll(&mut tracker, 0, &json!({}), port(0));
    let rates = poll(&mut tracker, 1, &json!({}), port(375 * GB));
    assert_eq!((rates.per_second.get(RxBytes.of_port(), 0), rates.implausible), (None, 1));
}

#[test]
fn narrow_counters_wrap_or_saturate() {
    let narrow = || json!({"bits": 32});
    assert_eq!(rates(AckTimeouts, narrow(), &[(0, (1 << 32) - 3), (1, 7)]), [Some(10.0)]);
    assert_eq!(rates(AckTimeouts, narrow(), &[(0, 8_000_000), (1, 500)]), [None]);
    assert_eq!(rates(RxBytes, narrow(), &[(0, 0), (1, 1000)]), [None], "it wraps in 86 ms");
    let saturating = json!({"bits": 8, "saturates": true});
    assert_eq!(
        rates(LinkDowns, saturating, &[(0, 253), (1, 254), (2, 255), (3, 255)]),
        [Some(1.0), None, None]
    );
}

#[test]
fn a_slow_refresh_is_neither_idle_nor_a_spike() {
    let samples: Vec<_> = (0..=10).map(|poll| (2 * poll, poll as u64 / 5 * 500 * GB)).collect();
    let full = Some(50e9);
    let declared = rates(RxBytes, json!({"refresh_ns": 10 * GB}), &samples);
    assert_eq!(declared, [None, None, None, None, full, full, full, full, full, full]);
    assert_eq!(rates(RxBytes, json!({}), &samples)[4..], [full; 6], "learned from the leap");
}

#[test]
fn a_slow_counter_is_right_at_any_polling_period() {
    for period in 1..=10 {
        let samples: Vec<_> =
            (0..40).map(|poll| (period * poll, (period * poll) as u64 / 10 * 1000)).collect();
        let rates = rates(RxBytes, json!({"refresh_ns": 10 * GB}), &samples);
        assert!(rates[10..].iter().all(|&rate| rate == Some(100.0)), "every {period} s: {rates:?}");
    }
}

#[test]
fn a_slow_counter_that_stops_is_idle_in_the_end() {
    let samples = [(0, 0), (10, 1000), (15, 1000), (20, 1000), (25, 1000), (30, 1000), (35, 3000)];
    let expected = [100.0, 100.0, 100.0, 0.0, 0.0, 200.0].map(Some);
    assert_eq!(rates(RxBytes, json!({"refresh_ns": 10 * GB}), &samples), expected);
}

#[test]
fn counters_follow_a_port_through_renaming_and_not_through_a_breakout() {
    let port = |name, id, bytes| json!({"name": name, "id": id, "counters": {"rx_bytes": bytes}});
    let mut tracker = Tracker::default();
    poll(
        &mut tracker,
        0,
        &json!({}),
        json!([port("a", "1", 100), port("b", "2", 5000), port("c", "3", 0)]),
    );
    let after = json!([port("a", "2", 5020), port("b", "1", 110), port("c", "4", 900)]);
    let rates = poll(&mut tracker, 1, &json!({}), after).per_second;
    assert_eq!(
        [0, 1, 2].map(|row| rates.get(RxBytes.of_port(), row)),
        [Some(20.0), Some(10.0), None]
    );
}

#[test]
fn a_counter_that_stands_while_its_group_moves_has_stopped() {
    let (mut tracker, second) = (Tracker::default(), json!({"refresh_ns": GB}));
    let behaviour = json!({"tx_bytes": second, "link_downs": second});
    let rates = [(0, 0), (1, 5), (2, 5)].map(|(time, downs)| {
        let ports = json!([{"name": "p", "counters": {"tx_bytes": time, "link_downs": downs}}]);
        poll(&mut tracker, time, &behaviour, ports).per_second.get(LinkDowns.of_port(), 0)
    });
    assert_eq!(rates, [None, Some(5.0), Some(0.0)]);
}

/// Gb/s at each poll of a switch whose bytes are refreshed every `refresh` seconds.
fn polled(
    behaviour: Value,
    refresh: f64,
    times: impl Iterator<Item = f64>,
    bytes_at: impl Fn(f64) -> f64,
) -> Vec<f64> {
    let mut tracker = Tracker::default();
    let rates = times.filter_map(|time| {
        let bytes = bytes_at((time / refresh).floor() * refresh) as u64;
        let ports = json!([{"name": "p", "speed_bps": 400 * GB, "counters": {"tx_bytes": bytes}}]);
        let device = json!({"name": "s", "kind": "switch", "behaviour": {"counters": {"tx_bytes": behaviour}}, "ports": ports});
        let time = Timestamp::from_millisecond((1e3 * time).round() as i64).unwrap();
        let snapshot: Snapshot =
            serde_json::from_value(json!({"time": time, "devices": [device]})).unwrap();
        tracker.update(&snapshot.readings[0]).per_second.get(Counter::TxBytes.of_port(), 0)
    });
    rates.map(|rate| 8.0 * rate / 1e9).collect()
}

#[test]
fn a_steady_rate_is_steady_however_polls_fall_among_refreshes() {
    // Each poll comes just before a refresh or just after it.
    let jitter = [0.01, -0.01, -0.01, 0.01, -0.01, 0.01, 0.01, 0.01, -0.01, -0.02, 0.02];
    for (period, refresh) in [(1.0, 1), (2.0, 1), (5.0, 1), (1.0, 5), (5.0, 5), (1.4, 1), (7.0, 5)]
    {
        let times = (1..120).map(|poll| poll as f64 * period + jitter[poll % jitter.len()]);
        let behaviour = json!({"refresh_ns": refresh * GB});
        let rates = polled(behaviour, refresh as f64, times, |time| 5e9 * time);
        let is_right = |rate: &f64| (rate - 40.0).abs() < 0.4;
        assert!(rates[12..].iter().all(is_right), "{period} s over {refresh} s: {rates:.0?}");
    }
}

#[test]
fn a_rate_that_doubles_shows_within_two_polls() {
    let times = (0..20).map(|poll| f64::from(poll) + 0.5);
    let bytes = |time: f64| 5e9 * (time + (time - 10.0).max(0.0));
    let rates = polled(json!({"refresh_ns": GB}), 1.0, times, bytes);
    assert_eq!((&rates[..10], &rates[11..]), (&[40.0; 10][..], &[80.0; 8][..]));
}

#[test]
fn a_refresh_that_a_switch_does_not_state_is_learnt_below_line_rate_too() {
    for (period, refresh) in [(1.0, 3.0), (5.0, 10.0), (2.0, 3.0), (5.0, 30.0)] {
        let times = (0..150).map(|poll| f64::from(poll) * period + 0.3);
        let rates = polled(json!({}), refresh, times, |time| 5e9 * time);
        let is_right = |rate: &f64| (rate - 40.0).abs() < 2.0;
        assert!(rates[40..].iter().all(is_right), "{period} s over {refresh} s: {rates:.0?}");
    }
    // Live counters, with a burst every 3 s and then steady traffic.
    let bytes = |time: f64| 15e9 * (time.min(30.0) / 3.0).floor() + 5e9 * (time - 30.0).max(0.0);
    let rates = polled(json!({}), 1.0, (0..40).map(f64::from), bytes);
    assert_eq!(rates[30..], [40.0; 9]);
}
