//! Cuts telemetry into blocks of whole training steps, and says how each group did in one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use weir_model::{
    topology::{PortId, Topology},
    units::Timestamp,
    workload::StepReport,
};
use weir_tuner::learn::{Measure, Window};

use super::stages::Group;

/// Steps show in the polls if one has less than this share of the mean rate.
const LULL: f64 = 0.5;
/// The first block is so many times as long, to see long steps too.
const SURVEY: u32 = 2;
/// Steps that showed in the polls have stopped showing after so many of them have not.
const MISSED_STEPS: f64 = 3.0;
/// The least steps in a block: where they show in the polls, and where jobs report them.
const STEPS_SEEN: usize = 4;
const STEPS_REPORTED: usize = 2;
/// A block that has not had its steps after so many times its length never will.
const MAX_OVERRUN: u32 = 10;
/// A NIC counts if it was read for this share of a block, and a group if this share of its NICs do.
const COVERED: f64 = 0.6;
const PRESENT: f64 = 0.95;
/// A NIC whose rate has moved by this factor has lost its job, or has another.
const OTHER_WORK: f64 = 3.0;

pub(super) struct Blocks {
    length: Duration,
    /// What the first block showed. That block is not judged.
    survey: Option<Survey>,
    open: Open,
    /// The canary's rate at the last poll, and when a step last began.
    last_rate: f64,
    last_edge: Timestamp,
}

struct Survey {
    window: Window,
    /// If the canary's steps show in the polls: its mean rate, and their length in seconds.
    pulses: Option<(f64, f64)>,
    reporting_jobs: BTreeSet<String>,
}

#[derive(Default)]
struct Open {
    /// Polls up to this time are left out.
    after: Timestamp,
    has_begun: bool,
    window: Window,
    /// The canary's, at each poll.
    rates: Vec<f64>,
    rises: usize,
    /// Each job's whole steps, in seconds.
    steps: BTreeMap<String, Vec<f64>>,
}

/// One group in one block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    /// The mean logarithm of its NICs' rates. Steps move the same data, so it rises as they shorten.
    pub(super) speed: f64,
    /// The rest are absent where they are not counted, or no longer at nearly all of the ports that did.
    pub(super) paused: Option<f64>,
    pub(super) pause_frames: Option<f64>,
    pub(super) drops: Option<f64>,
}

pub(super) struct Block {
    /// By group; or why the block says nothing of one.
    pub(super) scores: Vec<Result<Score, Doubt>>,
    /// As `speed`, from the step times that the canary's jobs report.
    pub(super) reported_speed: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    Stale,
    OtherTraffic,
}

impl Blocks {
    pub(super) fn new(length: Duration, now: Timestamp) -> Self {
        Self {
            length,
            survey: None,
            open: Open { after: now, ..Open::default() },
            last_rate: 0.0,
            last_edge: now,
        }
    }

    /// Delays the next block until after a write, whose effect must reach the senders, and then the counters.
    pub(super) fn begin_after(&mut self, time: Timestamp) {
        self.open = Open { after: time, ..Open::default() };
    }

    pub(super) fn add(
        &mut self,
        (topology, groups): (&Topology, &[Group]),
        poll: &Window,
        steps: &[StepReport],
        now: Timestamp,
    ) -> Option<Block> {
        let rate = poll.mean_over(groups[0].senders.iter().copied(), Measure::Bits);
        let (is_edge, canary, open) = (self.is_edge(rate, now), &groups[0], &mut self.open);
        let is_hopeless = now > open.after + MAX_OVERRUN * self.length;
        if !open.has_begun && !is_hopeless {
            (open.has_begun, open.after) =
                if now >= open.after && is_edge { (true, now) } else { (false, open.after) };
            return None;
        }
        open.window.add(poll);
        open.rates.extend(rate);
        open.rises += usize::from(is_edge);
        let is_canarys = |step: &&StepReport| {
            step.hosts
                .iter()
                .filter_map(|host| topology.find_device(host))
                .any(|host| canary.devices.contains(&host))
        };
        for step in steps.iter().filter(is_canarys) {
            let is_whole =
                step.ended.duration_since(open.after).as_secs_f64() >= step.took.as_seconds();
            open.steps
                .entry(step.job.clone())
                .or_default()
                .extend(is_whole.then_some(step.took.as_seconds()));
        }
        let jobs = self.survey.iter().flat_map(|survey| &survey.reporting_jobs);
        let has_steps = (self.survey.as_ref().is_none_or(|survey| survey.pulses.is_none())
            || open.rises >= STEPS_SEEN)
            && jobs
                .clone()
                .all(|job| open.steps.get(job).is_some_and(|steps| steps.len() >= STEPS_REPORTED));
        let length = if self.survey.is_some() { self.length } else { SURVEY * self.length };
        if !(is_hopeless || (now >= open.after + length && is_edge && has_steps)) {
            return None;
        }
        let ended =
            std::mem::replace(open, Open { after: now, has_begun: true, ..Open::default() });
        let seconds = now.duration_since(ended.after).as_secs_f64();
        let Some(survey) = &self.survey else {
            let pulses = pulses(&ended.rates, seconds);
            self.open.has_begun = pulses.is_none();
            self.survey = Some(Survey {
                window: ended.window,
                pulses,
                reporting_jobs: ended.steps.into_keys().collect(),
            });
            return None;
        };
        let mut scores: Vec<_> = groups
            .iter()
            .map(|group| score(topology, group, &survey.window, &ended.window, seconds))
            .collect();
        if is_hopeless {
            scores[0] = scores[0].and(Err(Doubt::OtherTraffic));
        }
        let speeds: Vec<f64> =
            jobs.filter_map(|job| ended.steps.get(job)).map(|steps| -mean(steps).ln()).collect();
        Some(Block { scores, reported_speed: (!speeds.is_empty()).then(|| mean(&speeds)) })
    }

    /// Whether a block may begin or end at this poll: at any, or where steps show, as one begins.
    fn is_edge(&mut self, rate: Option<f64>, now: Timestamp) -> bool {
        let last_rate = std::mem::replace(&mut self.last_rate, rate.unwrap_or(0.0));
        let Some((mean, step)) = self.survey.as_ref().and_then(|survey| survey.pulses) else {
            self.last_edge = now;
            return true;
        };
        if last_rate < mean && self.last_rate >= mean {
            self.last_edge = now;
        }
        self.last_edge == now
            || now.duration_since(self.last_edge).as_secs_f64() > MISSED_STEPS * step
    }
}

fn pulses(rates: &[f64], seconds: f64) -> Option<(f64, f64)> {
    let mean = mean(rates);
    let rises = rates.windows(2).filter(|pair| pair[0] < mean && pair[1] >= mean).count();
    rates.iter().any(|&rate| rate < LULL * mean).then(|| (mean, seconds / rises.max(1) as f64))
}

fn score(
    topology: &Topology,
    group: &Group,
    survey: &Window,
    block: &Window,
    seconds: f64,
) -> Result<Score, Doubt> {
    let enough = PRESENT * group.senders.len() as f64;
    let read = group.senders.iter().filter(|&&nic| block.seconds(nic) >= COVERED * seconds);
    let rates =
        read.filter_map(|&nic| block.mean(nic, Measure::Bits).zip(survey.mean(nic, Measure::Bits)));
    let mut speeds: Vec<f64> = rates.map(|(now, at_first)| (now / at_first).ln()).collect();
    if (speeds.len() as f64) < enough {
        return Err(Doubt::Stale);
    }
    speeds.retain(|speed| speed.abs() < OTHER_WORK.ln());
    if (speeds.len() as f64) < enough {
        return Err(Doubt::OtherTraffic);
    }
    let senders = || group.senders.iter().copied();
    let ports = group.devices.iter().flat_map(|&device| topology.ports_of(device)).copied();
    let per_nic =
        |measure| counted(senders(), measure, [survey, block]).map(|values| mean(&values));
    Ok(Score {
        speed: mean(&speeds),
        paused: per_nic(Measure::Paused),
        pause_frames: per_nic(Measure::PauseFrames),
        drops: counted(ports, Measure::Drops, [survey, block]).map(|values| values.iter().sum()),
    })
}

/// The block's values, at the ports that showed the measure in the survey.
fn counted(
    ports: impl Iterator<Item = PortId>,
    measure: Measure,
    [survey, block]: [&Window; 2],
) -> Option<Vec<f64>> {
    let surveyed: Vec<PortId> =
        ports.filter(|&port| survey.mean(port, measure).is_some()).collect();
    let values: Vec<f64> = surveyed.iter().filter_map(|&port| block.mean(port, measure)).collect();
    (!values.is_empty() && values.len() as f64 >= PRESENT * surveyed.len() as f64).then_some(values)
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
