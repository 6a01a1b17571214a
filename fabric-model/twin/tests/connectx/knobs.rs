//! Each knob moves the result the way that its documentation says.

use weir_model::{
    ecn::Ecn,
    knobs::Knob::{self, *},
    units::{Bytes, Nanos, Probability},
};

use crate::*;

/// Marks whatever finds another packet waiting.
const HAIR_TRIGGER: Ecn = Ecn { kmin: Bytes(0), kmax: Bytes(0), pmax: Probability::CERTAIN };

/// A lone long flow, which is marked on demand. A short flow first leaves a standing queue.
struct Probe {
    twin: Twin,
    sender: PortId,
    receiver: PortId,
}

impl Probe {
    fn new(knobs: &[(Knob, u32)]) -> Self {
        let workload = flows(&[(1, 0, 3, 1 << 39), (2, 0, 3, 2_000_000)]);
        let scenario = scenario(star(3, "1us"), &workload, Equipment::default());
        let mut parameters = params(NO_MARKING);
        parameters.mlx5.0.extend(knobs.iter().copied());
        let twin = Twin::new(&scenario, &parameters, 1);
        let mut probe = Self { twin, sender: nic(&scenario, "1"), receiver: nic(&scenario, "0") };
        probe.wait(600);
        probe
    }

    fn wait(&mut self, micros: u64) -> &mut Self {
        self.twin.run_until(Nanos(self.twin.now().0 + 1000 * micros));
        self
    }

    /// One microsecond of marks makes one CNP.
    fn mark_for(&mut self, micros: u64) -> &mut Self {
        self.twin.set_ecn(self.receiver.peer(), Some(HAIR_TRIGGER));
        self.wait(micros);
        self.twin.set_ecn(self.receiver.peer(), None);
        self.wait(10)
    }

    /// The sending rate in Gb/s over the next 100 us.
    fn rate(&mut self) -> f64 {
        let before = self.twin.queue_counters(self.sender, 3).tx_packets;
        self.wait(100);
        let after = self.twin.queue_counters(self.sender, 3).tx_packets;
        (after - before) as f64 * 4178.0 * 8.0 / 100_000.0
    }
}

#[track_caller]
fn assert_rate(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 0.8, "{actual:.1} Gb/s, not {expected}");
}

fn after_one_cnp(knobs: &[(Knob, u32)]) -> f64 {
    Probe::new(knobs).mark_for(1).rate()
}

#[test]
fn the_size_of_a_cut() {
    assert_rate(after_one_cnp(&[]), 50.0);
    assert_rate(after_one_cnp(&[(InitialAlpha, 512)]), 75.0);
    assert_rate(after_one_cnp(&[(InitialAlpha, 256), (CutDivisor, 10)]), 75.0);
    assert_rate(after_one_cnp(&[(LeastKept, 80)]), 80.0);
    assert_rate(after_one_cnp(&[(LeastKept, 100)]), 100.0);
    assert_rate(after_one_cnp(&[(MinRate, 60_000)]), 60.0);
    assert_rate(after_one_cnp(&[(FirstCnpRate, 20_000)]), 20.0);
}

#[test]
fn the_spacing_of_cuts_and_of_cnps() {
    let gentle = [(LeastKept, 90), (AlphaPeriod, 1000)];
    let after_35_us = |knob| Probe::new(&[gentle[0], gentle[1], knob]).mark_for(35).wait(40).rate();
    assert_rate(after_35_us((CutPeriod, 4)), 100.0 * 0.9f64.powi(9));
    assert_rate(after_35_us((CutPeriod, 20)), 100.0 * 0.9f64.powi(3));
    assert_rate(after_35_us((CnpGap, 20)), 100.0 * 0.9f64.powi(2));
}

#[test]
fn alpha_decays_by_its_weight_once_a_period() {
    let second_cut = |weight, period| {
        let knobs = [(InitialAlpha, 200), (AlphaWeight, weight), (AlphaPeriod, period)];
        let mut probe = Probe::new(&knobs);
        let first = probe.mark_for(1).rate();
        1.0 - probe.mark_for(1).rate() / first
    };
    // The second CNP comes 111 us after the first.
    for (weight, period, ticks) in [(1023, 100, 1), (512, 100, 1), (512, 50, 2), (1019, 1, 111)] {
        let expected = 200.0 / 1024.0 * (f64::from(weight) / 1024.0).powi(ticks) / 2.0;
        assert!(
            (second_cut(weight, period) - expected).abs() < 0.006,
            "{weight} every {period} us"
        );
    }
}

#[test]
fn the_pace_of_recovery() {
    let later = |knobs: &[(Knob, u32)]| Probe::new(knobs).mark_for(1).wait(300).rate();
    assert_rate(later(&[(IncreaseBytes, 0)]), 75.0);
    assert_rate(later(&[(IncreaseBytes, 0), (IncreasePeriod, 150)]), 87.5);
    assert_rate(later(&[(IncreaseBytes, 0), (IncreasePeriod, 1000)]), 50.0);
    assert_rate(later(&[(IncreaseBytes, 28_000), (IncreasePeriod, 1000)]), 75.0);
    assert_rate(later(&[(IncreaseBytes, 0), (ReleaseRate, 70_000)]), 100.0);
}

#[test]
fn the_stages_of_increase() {
    let after_steps = |steps: u64, knobs: &[(Knob, u32)]| {
        let base = [
            (FirstCnpRate, 10_000),
            (IncreaseBytes, 0),
            (IncreasePeriod, 200),
            (AdditiveStep, 8000),
            (HyperStep, 20_000),
        ];
        Probe::new(&[&base, knobs].concat()).mark_for(1).wait(200 * steps).rate()
    };
    assert_rate(after_steps(1, &[]), 10.0);
    assert_rate(after_steps(2, &[]), 14.0);
    assert_rate(after_steps(2, &[(AdditiveStep, 16_000)]), 18.0);
    assert_rate(after_steps(3, &[]), 26.0);
    assert_rate(after_steps(3, &[(HyperStep, 40_000)]), 36.0);
    assert_rate(after_steps(3, &[(RecoverySteps, 3)]), 10.0);
    // With a byte counter that has not passed the threshold too, the step stays additive.
    assert_rate(after_steps(3, &[(IncreaseBytes, 32_767)]), 20.0);
}

#[test]
fn clamping_decides_what_recovery_aims_at() {
    let recovered = |pause: u64, knob| {
        let base = [
            (LeastKept, 90),
            (AlphaPeriod, 10_000),
            (IncreaseBytes, 0),
            (IncreasePeriod, 50),
            (RecoverySteps, 31),
            knob,
        ];
        Probe::new(&base).mark_for(1).wait(pause).mark_for(1).wait(800).rate()
    };
    assert_rate(recovered(0, (ClampTarget, 0)), 100.0);
    assert_rate(recovered(0, (ClampTarget, 1)), 90.0);
    assert_rate(recovered(50, (ClampAfterTimer, 1)), 95.0);
    assert_rate(recovered(50, (ClampAfterTimer, 0)), 100.0);
}

#[test]
fn cnps_travel_in_the_priorities_that_they_are_given() {
    for (knobs, from_nic, from_switch) in
        [(vec![], 6, 6), (vec![(CnpPriority, 5)], 5, 6), (vec![(CnpDscp, 56)], 6, 7)]
    {
        let mut probe = Probe::new(&knobs);
        let Probe { twin, sender, receiver } = probe.mark_for(1);
        assert_eq!(twin.queue_counters(*receiver, from_nic).tx_packets, 1);
        assert_eq!(twin.queue_counters(sender.peer(), from_switch).tx_packets, 1);
        assert_eq!(twin.nic_counters(*sender).unwrap().cnp_handled, 1);
    }
}

#[test]
fn marks_follow_the_curve() {
    let share_marked = |kmin: f64, kmax: f64, percent| {
        let mut probe = Probe::new(&[(LeastKept, 100)]);
        let egress = probe.receiver.peer();
        let before = probe.twin.queue_counters(egress, 3);
        let [kmin, kmax] =
            [kmin, kmax].map(|share| Bytes((share * before.queue_bytes as f64) as u64));
        probe.twin.set_ecn(egress, Some(Ecn { kmin, kmax, pmax: Probability::percent(percent) }));
        let after = probe.wait(5000).twin.queue_counters(egress, 3);
        after.ecn_marked_packets as f64 / (after.tx_packets - before.tx_packets) as f64
    };
    assert_eq!(share_marked(1.1, 2.0, 100), 0.0);
    assert!((share_marked(0.5, 1.5, 40) - 0.2).abs() < 0.02);
    assert_eq!(share_marked(0.1, 0.9, 1), 1.0);
}

#[test]
fn a_queue_pair_keeps_its_rate_from_one_step_to_the_next() {
    let workload = "jobs:
      - {name: steps, hosts: '[0-1]', collective: all-gather, size: 2MB, steps: 20}
      - {name: burst, hosts: '[2,1]', collective: all-gather, size: 200KB}";
    let parameters = "{mlx5: {rate_to_set_on_first_cnp: 10000, rpg_min_rate: 10000, rpg_time_reset: 100000, rpg_byte_reset: 0}, \
                      ecn: [{kmin: 20KB, kmax: 20KB}]}";
    assert_near(
        run(star(3, "1us"), workload, parameters).jobs[0].step_ns,
        10.0 * wire_ns(1_000_000),
        0.03,
    );
}
