//! Finds the jobs under which the twin shows what the fabric did. Mean rates fix only a burst over a
//! step's time. Marks, CNPs, pauses and queues tell long rare bursts from short frequent ones.

use rayon::prelude::*;
use weir_model::{
    input::{InputError, Source},
    params::Params,
    routes::Routes,
    topology::PortId,
    units::Nanos,
    workload::{ROCE_PRIORITY, Workload},
};
use weir_twin::{Equipment, JobOutcome, Scenario, Twin};

use super::{
    Cohort, Match, Measure, Window,
    agreement::compare,
    guess::{Guess, Shape, shapes},
};

/// How long a burst would take at line rate. Beyond the last, DCQCN has long settled.
const BURSTS: [Nanos; 6] = [
    Nanos::micros(60),
    Nanos::micros(120),
    Nanos::micros(250),
    Nanos::micros(500),
    Nanos::millis(1),
    Nanos::millis(2),
];
/// A fabric has been running for long, so a run is measured only after this, and after a step.
const WARM_UP: Nanos = Nanos::millis(12);
/// Draws of the hash, of which the fabric has one.
const SEEDS: u64 = 6;
/// The steps that the slowest job of a learnt workload is given, and the least time for them.
const STEPS: u64 = 4;
const LEAST_LENGTH: Nanos = Nanos::millis(20);
const MOST_STEPS: u64 = 200;

pub(super) struct Fitter<'a> {
    pub(super) routes: &'a Routes,
    pub(super) equipment: Equipment,
    pub(super) running: &'a Params,
    pub(super) observed: &'a Window,
}

#[derive(Clone)]
pub(super) struct Fit {
    guesses: Vec<Guess>,
    pub(super) seed: u64,
    pub(super) matches: Vec<Match>,
}

impl Fitter<'_> {
    /// One job's guess at a time, with the others held.
    pub(super) fn fit(&self, mut cohorts: Vec<Cohort>) -> Result<Fit, InputError> {
        let topology = self.routes.topology();
        let shapes: Vec<Vec<Shape>> =
            cohorts.iter_mut().map(|cohort| shapes(topology, self.observed, cohort)).collect();
        let guesses = cohorts
            .iter()
            .zip(&shapes)
            .map(|(cohort, shapes)| self.guess(cohort, shapes[0], BURSTS[2]));
        let mut best = self.settle(guesses.collect(), 1)?;
        for is_first in [true, false] {
            for (place, cohort) in cohorts.iter().enumerate() {
                let shapes =
                    if is_first { shapes[place].clone() } else { vec![best.guesses[place].shape] };
                let rivals = shapes
                    .into_iter()
                    .flat_map(|shape| BURSTS.map(|burst| (shape, burst)))
                    .map(|(shape, burst)| {
                        let mut guesses = best.guesses.clone();
                        guesses[place] = self.guess(cohort, shape, burst);
                        (guesses, best.seed)
                    });
                best = self.closest(rivals.collect(), best);
            }
            best =
                self.closest((1..=SEEDS).map(|seed| (best.guesses.clone(), seed)).collect(), best);
        }
        Ok(best)
    }

    /// The same jobs with no short bursts, if any has them. DCQCN can be slower to settle than a
    /// replay is long, which makes long bursts look like short ones.
    pub(super) fn with_long_bursts(&self, fit: &Fit) -> Option<Fit> {
        let longer = |guess: &Guess| {
            Some(self.guess(&guess.cohort, guess.shape, BURSTS[4]))
                .filter(|long| long.burst > guess.burst)
                .unwrap_or(guess.clone())
        };
        let guesses = Some(fit.guesses.iter().map(longer).collect::<Vec<_>>())
            .filter(|guesses| *guesses != fit.guesses)?;
        let first = self.settle(guesses.clone(), 1).ok()?;
        Some(self.closest((2..=SEEDS).map(|seed| (guesses.clone(), seed)).collect(), first))
    }

    /// A rival that the topology cannot carry, as an all-to-all across unjoined rails, drops out.
    fn closest(&self, rivals: Vec<(Vec<Guess>, u64)>, best: Fit) -> Fit {
        let fits = rivals
            .into_par_iter()
            .with_max_len(1)
            .filter_map(|(guesses, seed)| self.settle(guesses, seed).ok());
        let misfit =
            |fit: &Fit| fit.matches.iter().map(|figure| figure.misfit.powi(2)).sum::<f64>();
        let fits: Vec<Fit> = fits.collect();
        fits.into_iter()
            .fold(best, |best, fit| if misfit(&fit) < misfit(&best) { fit } else { best })
    }

    fn guess(&self, cohort: &Cohort, shape: Shape, burst: Nanos) -> Guess {
        let speed = self.routes.topology().link_of(cohort.hosts[0][0]).speed.unwrap_or_default();
        // Many send to few, and it is the few that are busy for that long.
        let fan_in = cohort.senders().count().div_ceil(cohort.storage.concat().len().max(1)) as u64;
        let share =
            if cohort.storage.is_empty() { burst } else { Nanos(4 * burst.0 / fan_in.max(4)) };
        let guess = Guess {
            cohort: cohort.clone(),
            shape,
            burst: speed.bytes_in(share),
            compute: Nanos(0),
        };
        Guess { compute: Nanos(guess.period().0 / 3), ..guess }
    }

    /// Gives each job the time to compute that brings its mean rate to what was seen.
    fn settle(&self, mut guesses: Vec<Guess>, seed: u64) -> Result<Fit, InputError> {
        let mut predicted = Window::default();
        for is_last in [false, false, true] {
            let step_times;
            (predicted, step_times) = self.replay(&guesses, seed)?;
            let computes = guesses
                .iter()
                .zip(step_times)
                .map(|(guess, step)| (guess.compute.0 + guess.period().0).saturating_sub(step));
            let computes: Vec<u64> = computes.collect();
            let is_near = |(guess, compute): (&Guess, &u64)| {
                compute.abs_diff(guess.compute.0) < guess.period().0 / 25
            };
            if is_last || guesses.iter().zip(&computes).all(is_near) {
                break;
            }
            guesses
                .iter_mut()
                .zip(computes)
                .for_each(|(guess, compute)| guess.compute = Nanos(compute));
        }
        let of_job = |(place, guess): (usize, &Guess)| {
            compare(self.routes.topology(), &name(place), &guess.cohort, self.observed, &predicted)
        };
        Ok(Fit { matches: guesses.iter().enumerate().flat_map(of_job).collect(), guesses, seed })
    }

    /// The counters and each job's step time, over whole steps of the slowest.
    fn replay(&self, guesses: &[Guess], seed: u64) -> Result<(Window, Vec<u64>), InputError> {
        let mut workload = Workload::parse(&self.source(guesses), self.routes)?;
        workload.jobs.iter_mut().for_each(|job| job.steps = u32::MAX);
        let scenario = Scenario::new(self.routes.clone(), workload, self.equipment)?;
        let mut twin = Twin::new(&scenario, self.running, seed);
        let longest = guesses.iter().map(|guess| guess.period().0).max().unwrap_or(0);
        let before = run_whole_steps(&mut twin, WARM_UP, longest);
        let (counted, began) = (self.counters(&twin), twin.now());
        twin.clear_watermarks();
        let after = run_whole_steps(&mut twin, WARM_UP, longest);
        let (mut window, seconds) =
            (Window::of(self.routes.topology()), Nanos(twin.now().0 - began.0).as_seconds());
        for ((port, measure, later), (.., earlier)) in self.counters(&twin).into_iter().zip(counted)
        {
            let value = if measure == Measure::PeakQueueBytes {
                later
            } else {
                (later - earlier) / seconds
            };
            window.note(port, measure, Some(value), 1.0);
        }
        let spent = |job: &JobOutcome| job.step_ns * u64::from(job.steps);
        let step_time = |(before, after): (&JobOutcome, &JobOutcome)| {
            spent(after)
                .saturating_sub(spent(before))
                .checked_div((after.steps - before.steps).into())
                .unwrap_or(u64::MAX)
        };
        Ok((window, before.iter().zip(&after).map(step_time).collect()))
    }

    fn counters(&self, twin: &Twin) -> Vec<(PortId, Measure, f64)> {
        let of_port = |port: PortId| {
            let (queue, nic) = (twin.queue_counters(port, ROCE_PRIORITY), twin.nic_counters(port));
            [
                (Measure::Bits, 8.0 * queue.tx_bytes as f64),
                (
                    Measure::Marks,
                    nic.map_or(queue.ecn_marked_packets, |nic| nic.ce_received) as f64,
                ),
                (Measure::Cnps, nic.map_or(0, |nic| nic.cnp_handled) as f64),
                (Measure::Paused, queue.rx_pause_ns as f64 / 1e9),
                (Measure::PauseFrames, queue.rx_pause_frames as f64),
                (Measure::PeakQueueBytes, queue.peak_queue_bytes as f64),
            ]
            .map(|(measure, value)| (port, measure, value))
        };
        self.routes.topology().ports().flat_map(of_port).collect()
    }

    pub(super) fn workload(&self, fit: &Fit) -> Source {
        self.source(&fit.guesses)
    }

    /// The jobs last about as long as each other, so that none has the fabric to itself.
    fn source(&self, guesses: &[Guess]) -> Source {
        let longest = guesses.iter().map(|guess| guess.period().0).max().unwrap_or(0);
        let length = (STEPS * longest).max(LEAST_LENGTH.0);
        let jobs = guesses.iter().enumerate().map(|(place, guess)| {
            let steps = (length / guess.period().0.max(1)).clamp(1, MOST_STEPS);
            guess.to_yaml(self.routes.topology(), &name(place), steps)
        });
        Source::new(
            "the learnt workload",
            format!("version: 1\njobs:\n{}", jobs.collect::<String>()),
        )
    }
}

/// For at least `least`, and until every job has ended a step. It gives up on one that takes five periods.
fn run_whole_steps(twin: &mut Twin, least: Nanos, period: u64) -> Vec<JobOutcome> {
    let (began, mut last) = (twin.now().0, twin.outcome().jobs);
    let first = last.clone();
    for look in 1..=40 * (5 + least.0 / period.max(1)) {
        twin.run_until(Nanos(began + look * period / 40));
        let jobs = twin.outcome().jobs;
        let slowest = (0..jobs.len()).max_by_key(|&job| jobs[job].step_ns).unwrap_or(0);
        let is_whole = jobs[slowest].steps > last[slowest].steps;
        last = jobs;
        if is_whole
            && twin.now().0 >= began + least.0
            && last.iter().zip(&first).all(|(now, then)| now.steps > then.steps)
        {
            break;
        }
    }
    last
}

fn name(place: usize) -> String {
    format!("learnt{}", place + 1)
}
