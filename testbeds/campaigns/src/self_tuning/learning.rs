//! What `auto` gains on fabrics whose workload it is not told, beside a search that is told, and one on the live fabric.

use std::fmt;

use anyhow::Result;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use weir_control::{Outcome, State, tuning::TuningConfig};

use super::{
    fabrics::{Fabric, Job},
    live_search,
    rig::{Lab, POLLS_A_MINUTE, Rig, settings},
};

/// A fabric counts if tuning with its true workload gains this much.
const WORTH_TUNING: f64 = 0.1;
/// Step times are measured over so many polls.
const MEASURED: usize = 20 * POLLS_A_MINUTE;
const MAX_POLLS: usize = 180 * POLLS_A_MINUTE;
/// The sibling of the first fabric has bursts so many times as large, at the same mean rate.
const LARGER_BURSTS: u64 = 3;

pub struct Learning {
    pub rows: Vec<Row>,
    /// Drawn, and not worth tuning.
    passed_over: Vec<(String, f64)>,
}

pub struct Row {
    name: String,
    is_hidden: bool,
    mean_gbps: f64,
    pub told: f64,
    pub auto: Attempt,
    live: Option<Attempt>,
    pub next: Option<Change>,
}

/// The gains are the share by which step time fell, on the lab.
pub struct Attempt {
    pub gain: f64,
    pub trials: usize,
    minutes: f64,
    /// In minutes of the whole fabric's throughput.
    lost: f64,
}

/// After the workload has changed.
pub struct Change {
    name: String,
    pub told: f64,
    /// With what had been kept for the first workload.
    stale: f64,
    pub auto: Attempt,
    pub was_noticed: bool,
}

#[derive(Clone, Copy)]
pub struct Effort {
    pub evaluations: u32,
    pub has_peer: bool,
    pub changes_workload: bool,
}

/// On the lab, under the vendors' defaults and under the winner of a search with the true workload.
struct Reference {
    step_time: f64,
    bytes_a_poll: f64,
    told: f64,
}

impl Learning {
    pub fn of_one(fabric: &Fabric, effort: Effort) -> Result<Row> {
        Row::measure(fabric, &Reference::of(fabric, effort.evaluations)?, effort)
    }

    /// Draws until so many with hidden differences, and as many without, are worth tuning.
    pub fn measure(first: u64, each_kind: usize, effort: Effort) -> Result<Self> {
        let (mut chosen, mut passed_over) = (Vec::<(Fabric, Reference)>::new(), Vec::new());
        for number in first.. {
            let alike = |fabric: &Fabric| fabric.seed % 2 == number % 2;
            if chosen.len() >= 2 * each_kind {
                break;
            } else if chosen.iter().filter(|(fabric, _)| alike(fabric)).count() >= each_kind {
                continue;
            }
            let fabric = Fabric::draw(number);
            let needs_sibling = number.is_multiple_of(2)
                && each_kind > 1
                && !chosen.iter().any(|(fabric, _)| alike(fabric));
            let sibling = needs_sibling.then(|| with_larger_bursts(&fabric)).transpose()?;
            let drawn = [fabric].into_iter().chain(sibling);
            let drawn = drawn
                .map(|fabric| Ok((Reference::of(&fabric, effort.evaluations)?, fabric)))
                .collect::<Result<Vec<_>>>()?;
            if drawn.iter().all(|(reference, _)| reference.told >= WORTH_TUNING) {
                chosen.extend(drawn.into_iter().map(|(reference, fabric)| (fabric, reference)));
            } else {
                passed_over.extend(
                    drawn.into_iter().map(|(reference, fabric)| (fabric.name, reference.told)),
                );
            }
        }
        let rows = chosen
            .par_iter()
            .with_max_len(1)
            .map(|(fabric, reference)| Row::measure(fabric, reference, effort));
        Ok(Self { rows: rows.collect::<Result<_>>()?, passed_over })
    }
}

/// It computes for as long as gives it the same mean rates.
fn with_larger_bursts(fabric: &Fabric) -> Result<Fabric> {
    let wanted = LARGER_BURSTS as f64 * Lab::new(fabric)?.step_time(MEASURED)?;
    let larger = |job: &Job| Job {
        kilobytes: LARGER_BURSTS * job.kilobytes,
        compute_us: LARGER_BURSTS * job.compute_us,
        ..job.clone()
    };
    let mut sibling = Fabric {
        name: format!("{}, larger bursts", fabric.name),
        jobs: fabric.jobs.iter().map(larger).collect(),
        ..fabric.clone()
    };
    for _ in 0..3 {
        let excess_us = 1e6 * (Lab::new(&sibling)?.step_time(MEASURED)? - wanted)
            / weir_lab::VIRTUAL_TIME_SCALE as f64;
        sibling
            .jobs
            .iter_mut()
            .for_each(|job| job.compute_us = (job.compute_us as f64 - excess_us) as u64);
    }
    Ok(sibling)
}

impl Reference {
    fn of(fabric: &Fabric, evaluations: u32) -> Result<Self> {
        let mut lab = Lab::new(fabric)?;
        let step_time = lab.step_time(MEASURED)?;
        let bytes_a_poll = (lab.sent[lab.sent.len() - 1] - lab.sent[lab.sent.len() - 1 - MEASURED])
            / MEASURED as f64;
        lab.set(&fabric.winner(evaluations)?)?;
        Ok(Self { step_time, bytes_a_poll, told: 1.0 - lab.step_time(MEASURED)? / step_time })
    }

    /// For a search that has run since poll `began`.
    fn judge(&self, lab: &mut Lab, began: usize, trials: usize) -> Result<Attempt> {
        let (period, polls) = (2 * POLLS_A_MINUTE, lab.sent.len() - began);
        let marks: Vec<f64> = lab.sent[began..].iter().copied().step_by(period).collect();
        let shortfalls = marks
            .windows(2)
            .map(|pair| (1.0 - (pair[1] - pair[0]) / (period as f64 * self.bytes_a_poll)).max(0.0));
        let (minutes, lost) = (polls as f64 / POLLS_A_MINUTE as f64, 2.0 * shortfalls.sum::<f64>());
        Ok(Attempt { gain: 1.0 - lab.step_time(MEASURED)? / self.step_time, trials, minutes, lost })
    }
}

impl Row {
    fn measure(fabric: &Fabric, reference: &Reference, effort: Effort) -> Result<Self> {
        let mut rig =
            Rig::new(fabric, TuningConfig { evaluations: effort.evaluations, ..settings() })?;
        let (auto, _) = leave_to_itself(&mut rig, reference)?;
        let mut change = || -> Result<Change> {
            let kind = if fabric.jobs[0].collective.starts_with("checkpoint") {
                "hashed rings"
            } else {
                "checkpoint"
            };
            let next = fabric.carrying(kind, &mut Xoshiro256PlusPlus::seed_from_u64(!fabric.seed));
            let reference = Reference::of(&next, effort.evaluations)?;
            rig.lab.fleet.run(&next.setup()?);
            let stale = 1.0 - rig.lab.step_time(MEASURED)? / reference.step_time;
            let (auto, was_noticed) = leave_to_itself(&mut rig, &reference)?;
            Ok(Change { name: kind.to_owned(), told: reference.told, stale, auto, was_noticed })
        };
        let live = || -> Result<Attempt> {
            let mut lab = Lab::new(fabric)?;
            let (best, trials) = live_search::search(fabric, &mut lab)?;
            lab.set(&live_search::whole(&best))?;
            reference.judge(&mut lab, 0, trials)
        };
        Ok(Self {
            name: fabric.name.clone(),
            is_hidden: fabric.seed % 2 == 1,
            mean_gbps: 8e-9 * reference.bytes_a_poll * POLLS_A_MINUTE as f64 / 60.0,
            told: reference.told,
            next: effort.changes_workload.then(&mut change).transpose()?,
            live: effort.has_peer.then(live).transpose()?,
            auto,
        })
    }
}

/// Until it has searched and has nothing more to try. Also gives whether it searched at all.
fn leave_to_itself(rig: &mut Rig, reference: &Reference) -> Result<(Attempt, bool)> {
    let tried = |rig: &Rig| -> u64 {
        [Outcome::Kept, Outcome::Undone, Outcome::NoVerdict]
            .map(|outcome| rig.tuning.status().count(outcome))
            .iter()
            .sum()
    };
    let (began, tried_before, mut has_searched) = (rig.lab.sent.len(), tried(rig), false);
    for poll in 0..MAX_POLLS {
        rig.step(None)?;
        let status = rig.tuning.status();
        has_searched |= status.state == State::Searching;
        let is_done = status.detail.starts_with("nothing more");
        if (has_searched && is_done) || (!has_searched && poll > 15 * POLLS_A_MINUTE) {
            break;
        }
    }
    let trials = (tried(rig) - tried_before) as usize;
    Ok((reference.judge(&mut rig.lab, began, trials)?, has_searched))
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gain, trials, minutes, lost } = self;
        write!(f, "{:5.1}% in {trials:2} trials, {minutes:3.0} min, {lost:4.1} lost", 100.0 * gain)
    }
}

impl fmt::Display for Learning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:44} {:>6} {:>6} {:>5}  auto; paraleon-plus on the live lab",
            "simulated", "Gb/s", "told", "share"
        )?;
        for Row { name, is_hidden, mean_gbps, told, auto, live, next } in &self.rows {
            let name = format!("{name}{}", if *is_hidden { ", hidden" } else { "" });
            let live = live.as_ref().map_or(String::new(), |live| format!("; {live}"));
            writeln!(
                f,
                "{name:44} {mean_gbps:6.0} {:5.1}% {:4.0}%  {auto}{live}",
                100.0 * told,
                100.0 * auto.gain / told
            )?;
            if let Some(Change { name, told, stale, auto, was_noticed }) = next {
                let noticed = if *was_noticed { "noticed" } else { "NOT NOTICED" };
                let (share, told, stale) = (100.0 * auto.gain / told, 100.0 * told, 100.0 * stale);
                writeln!(
                    f,
                    "  then {name:44} {told:5.1}% {share:4.0}%  {auto}; {noticed}, from {stale:.1}%"
                )?;
            }
        }
        for (name, gain) in &self.passed_over {
            writeln!(f, "passed over: {name}, {:.1}%", 100.0 * gain)?;
        }
        Ok(())
    }
}
