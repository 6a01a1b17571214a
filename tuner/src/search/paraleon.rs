//! Paraleon+, the successor of Paraleon (ICNP 2024): annealing whose moves favour the commoner size of flow.
//!
//! It has our goal as its score. It spends no move on a knob that the twin or the devices lack, and
//! when its schedule ends with budget to spare, it begins again from its best.

use rand::{Rng, seq::IndexedRandom};
use weir_model::{
    ecn::Ecn,
    knobs::Knob,
    params::Params,
    units::{Bytes, Probability},
};
use weir_twin::Scenario;

use super::{IDLE_ROUNDS, Random};
use crate::ledger::Ledger;

const HOT: f64 = 0.1;
const COLD: f64 = 0.01;
const COOLING: f64 = 0.76;
const TRIALS_AT_A_TEMPERATURE: usize = 8;
const SHARE_MOVED: f64 = 8.0 / 13.0;
/// A trial that loses more than this is a setback, and setbacks loosen the favoured direction.
const SETBACK: f64 = 0.01;
const SETBACK_GAIN: f64 = 0.15;
const LARGE_FLOW: Bytes = Bytes::mebibytes(1);

#[derive(Clone, Copy)]
enum Setting {
    Knob(Knob),
    /// As a percentage of the NIC's speed.
    FirstCnpRate,
    /// In kilobytes.
    Kmin,
    Kmax,
    /// In percent.
    Pmax,
}

/// Its lowest and highest value, and its step, signed to favour large flows.
const SETTINGS: [(Setting, f64, f64, f64); 13] = [
    (Setting::Knob(Knob::IncreasePeriod), 50.0, 600.0, -50.0),
    (Setting::Knob(Knob::AdditiveStep), 5.0, 100.0, 5.0),
    (Setting::Knob(Knob::HyperStep), 30.0, 600.0, 50.0),
    (Setting::FirstCnpRate, 30.0, 80.0, 10.0),
    // Its limit on a cut, of 0.3 to 0.8, is here what a cut leaves.
    (Setting::Knob(Knob::LeastKept), 20.0, 70.0, 10.0),
    (Setting::Knob(Knob::MinRate), 1.0, 5000.0, 300.0),
    (Setting::Knob(Knob::CutDivisor), 11.0, 13.0, 1.0),
    (Setting::Knob(Knob::CnpGap), 4.0, 128.0, 8.0),
    (Setting::Knob(Knob::AlphaWeight), 960.0, 1020.0, -5.0),
    (Setting::Knob(Knob::InitialAlpha), 1.0, 1023.0, -16.0),
    (Setting::Kmin, 40.0, 1600.0, 100.0),
    (Setting::Kmax, 480.0, 6400.0, 400.0),
    (Setting::Pmax, 10.0, 40.0, -1.0),
];

pub(super) fn search(ledger: &mut Ledger<'_>, scenarios: &[Scenario], mut rng: Random, until: f64) {
    let space = ledger.space;
    let has_effect = |&(setting, ..): &(Setting, f64, f64, f64)| match setting {
        Setting::Knob(knob) => space
            .holds(knob)
            .is_some_and(|range| range.start() < range.end() && knob != Knob::CutDivisor),
        Setting::FirstCnpRate => space.holds(Knob::FirstCnpRate).is_some(),
        _ => space.tuned_rules().next().is_some(),
    };
    let settings: Vec<_> = SETTINGS.into_iter().filter(has_effect).collect();
    let large = scenarios.iter().map(large_share).sum::<f64>() / scenarios.len() as f64;
    let (majority, way) = if large >= 0.5 { (large, 1.0) } else { (1.0 - large, -1.0) };
    let (mut present, mut cost) = (space.template().clone(), ledger.panel().cost(&ledger.baseline));
    let (mut temperature, mut setbacks) = (HOT, 0.0);
    for trial in (1..).take_while(|_| !settings.is_empty()) {
        if ledger.round_until(until) == 0 || ledger.idle_rounds >= 8 * IDLE_ROUNDS {
            return;
        }
        let (mut moved, cap) = (present.clone(), 0.7 - 0.2 * setbacks);
        let count = (SHARE_MOVED * settings.len() as f64).ceil() as usize;
        for &(setting, low, high, step) in
            settings.choose_multiple(&mut rng, count).collect::<Vec<_>>()
        {
            let sign = if rng.random_bool(majority.min(cap)) { way } else { -way };
            let change = sign * step * rng.random_range(0.5..1.0);
            adjust(ledger, &mut moved, setting, |value| (value + change).clamp(low, high));
        }
        let index = ledger.score(vec![moved.clone()])[0];
        let loss = ledger.candidates[index].cost - cost;
        setbacks += SETBACK_GAIN * (f64::from(loss > SETBACK) - setbacks);
        if rng.random::<f64>() < (-loss / temperature).exp() {
            (present, cost) = (moved, cost + loss);
        }
        temperature *= if trial % TRIALS_AT_A_TEMPERATURE == 0 { COOLING } else { 1.0 };
        if let Some(best) = ledger.best().filter(|_| temperature < COLD) {
            (present, cost, temperature) =
                (ledger.candidates[best].params.clone(), ledger.candidates[best].cost, HOT);
        }
    }
}

fn adjust(ledger: &Ledger<'_>, params: &mut Params, setting: Setting, change: impl Fn(f64) -> f64) {
    let space = ledger.space;
    let kilobytes = |threshold: Bytes| Bytes((1e3 * change(threshold.0 as f64 / 1e3)) as u64);
    match setting {
        Setting::Knob(knob) => {
            space.set_knob(params, knob, change(params.mlx5.or_default(knob).into()))
        }
        Setting::FirstCnpRate => {
            let percent = space.line_rate.0 as f64 / 1e8;
            let present = Some(params.mlx5.or_default(Knob::FirstCnpRate)).filter(|&rate| rate > 0);
            space.set_knob(
                params,
                Knob::FirstCnpRate,
                percent * change(present.map_or(50.0, |rate| f64::from(rate) / percent)),
            );
        }
        Setting::Kmin => {
            space.change_curves(params, |curve, _| Ecn { kmin: kilobytes(curve.kmin), ..curve })
        }
        Setting::Kmax => {
            space.change_curves(params, |curve, _| Ecn { kmax: kilobytes(curve.kmax), ..curve })
        }
        Setting::Pmax => space.change_curves(params, |curve, _| Ecn {
            pmax: Probability::from_fraction(change(100.0 * curve.pmax.as_fraction()) / 100.0),
            ..curve
        }),
    }
}

fn large_share(scenario: &Scenario) -> f64 {
    let workload = scenario.workload();
    let of_jobs = workload.jobs.iter().flat_map(|job| {
        let transfers = job.phases.iter().flat_map(|phase| phase.transfers());
        transfers.map(|transfer| {
            transfer.message.0.saturating_mul(u64::from(transfer.messages) * u64::from(job.steps))
        })
    });
    let sizes: Vec<u64> = workload.flows.iter().map(|flow| flow.size.0).chain(of_jobs).collect();
    sizes.iter().filter(|&&size| size >= LARGE_FLOW.0).count() as f64 / sizes.len() as f64
}
