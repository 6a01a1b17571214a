//! Runs guessed jobs in the twin under the running parameters, and reads its counters as a fabric's are read.

use std::collections::HashMap;

use weir_model::{
    params::Params,
    topology::{PortId, Topology},
    units::{Nanos, ROCE_PRIORITY},
};
use weir_twin::{Scenario, Twin};

use super::{Measure, Window, guess::Guess};

/// After each of these, every job's time to compute is set afresh, giving the round this weight against
/// the earlier ones. Together they outlast the cold start.
const ROUNDS: [(Nanos, f64); 3] =
    [(Nanos::millis(12), 1.0), (Nanos::millis(16), 1.0), (Nanos::millis(22), 0.6)];
const MEASURED: Nanos = Nanos::millis(40);
/// On more traffic than this, in bits a second, those times shrink, and on less they grow, within these factors.
const DEFAULT_TRAFFIC: f64 = 0.7e12;
const TIME_FACTORS: [f64; 2] = [0.35, 3.0];
/// To be idle for as long as was seen, a job's rate may be off by this share of itself, and by so many
/// bits a second, since a starved job's rate wanders the most.
const RATE_SLACK: f64 = 0.08;
const SLACK_BPS: f64 = 0.5e9;

pub(super) struct Replay {
    pub(super) window: Window,
    /// For each job, the share of its time that it computed.
    pub(super) computing: Vec<f64>,
}

/// Gives each guess the time to compute that fits. `factor` multiplies the length of the run.
pub(super) fn replay(
    scenario: &Scenario,
    running: &Params,
    guesses: &mut [Guess],
    seed: u64,
    factor: f64,
) -> Replay {
    let traffic: f64 = guesses.iter().map(|guess| guess.cohort.total_bps()).sum();
    let share =
        factor * (DEFAULT_TRAFFIC / traffic).powf(0.7).clamp(TIME_FACTORS[0], TIME_FACTORS[1]);
    let longest = guesses.iter().map(|guess| guess.period().0).max().unwrap_or(0);
    // Each round must see every job send.
    let least = guesses.iter().map(|guess| 2 * guess.compute.0).max().unwrap_or(0).min(longest);
    let length = |baseline: Nanos| Nanos(((baseline.0 as f64 * share) as u64).max(least));
    let mut twin = Twin::new(&scenario.endless(), running, seed);
    let mut speeds = vec![0.0; guesses.len()];
    for (round, weight) in ROUNDS {
        let steps = run_for(&mut twin, length(round));
        for (place, (guess, step)) in guesses.iter_mut().zip(steps).enumerate() {
            let speed = 1.0 / step.saturating_sub(guess.compute.0).max(1) as f64;
            speeds[place] += weight * (speed - speeds[place]);
            guess.compute = compute_for(guess, 1.0 / speeds[place]);
            twin.set_compute(place, guess.compute);
        }
    }
    let (topology, measured) = (scenario.topology(), length(MEASURED).max(Nanos(longest)));
    let before = counters(topology, &twin);
    let steps = run_for(&mut twin, measured);
    let mut window = Window::of(topology);
    for ((port, measure, later), (.., earlier)) in counters(topology, &twin).into_iter().zip(before)
    {
        let is_level = measure == Measure::PeakQueueBytes;
        let value = if is_level { later } else { (later - earlier) / measured.as_seconds() };
        window.note(port, measure, Some(value), 1.0);
    }
    // The window cuts steps at both ends, so the jobs' rates are taken from their step times.
    let mut rates: HashMap<PortId, f64> = HashMap::new();
    for (guess, &step) in guesses.iter().zip(&steps) {
        let bps = guess.cohort.bps * guess.period().0 as f64 / step as f64;
        guess.cohort.senders().for_each(|nic| *rates.entry(nic).or_default() += bps);
    }
    rates.into_iter().for_each(|(nic, bps)| window.note(nic, Measure::Bits, Some(bps), 1.0));
    let computing =
        guesses.iter().zip(steps).map(|(guess, step)| guess.compute.0 as f64 / step as f64);
    Replay { window, computing: computing.collect() }
}

/// Gives each job's step time.
fn run_for(twin: &mut Twin, length: Nanos) -> Vec<u64> {
    twin.open_window(length);
    twin.run_until(Nanos(twin.now().0 + length.0));
    twin.outcome().jobs.iter().map(|job| job.step_ns.max(1)).collect()
}

/// What brings a job that sends for so many nanoseconds to the rate and the idle share that were seen.
fn compute_for(guess: &Guess, sending: f64) -> Nanos {
    let period = guess.period().0 as f64;
    let for_share = |share: f64| sending * share / (1.0 - share).max(0.001);
    let by_idleness =
        (period - sending).max(for_share(*guess.idle.start())).min(for_share(*guess.idle.end()));
    let slack = 1.0 + RATE_SLACK + SLACK_BPS / guess.cohort.bps;
    let [least, most] = [period / slack - sending, period * slack - sending];
    Nanos(by_idleness.clamp(least, most) as u64)
}

fn counters(topology: &Topology, twin: &Twin) -> Vec<(PortId, Measure, f64)> {
    let of_port = |port: PortId| {
        let (queue, nic) = (twin.queue_counters(port, ROCE_PRIORITY), twin.nic_counters(port));
        [
            (Measure::Bits, 8.0 * queue.tx_bytes as f64),
            (Measure::Marks, nic.map_or(queue.ecn_marked_packets, |nic| nic.ce_received) as f64),
            (Measure::Cnps, nic.map_or(0, |nic| nic.cnp_handled) as f64),
            (Measure::Paused, queue.rx_pause_ns as f64 / 1e9),
            (Measure::PauseFrames, queue.rx_pause_frames as f64),
            (Measure::PeakQueueBytes, queue.peak_queue_bytes as f64),
        ]
        .map(|(measure, value)| (port, measure, value))
    };
    topology.ports().flat_map(of_port).collect()
}
