//! Decides, block by block, whether a change goes on, widens, stays or is undone. The canary must meet
//! its criterion, and each later stage show no harm.

use super::{
    blocks::{Block, Doubt, Score, mean},
    stages::{Stage, Staging},
};
use crate::trial::Criterion;

/// The canary has at least and at most so many blocks under each of old and new.
const MIN_BLOCKS: usize = 4;
const MAX_BLOCKS: usize = 12;
/// It changes over after so many.
const IN_A_ROW: usize = 2;
/// How long each later stage is watched.
const SOAK_BLOCKS: usize = 3;
/// Few blocks may agree by chance, so no spread is taken to be less than this.
const MIN_SPREAD: f64 = 0.01;
/// In standard errors: what shows a gain, and what is enough when the blocks run out.
const CLEAR: f64 = 3.0;
const LIKELY: f64 = 1.5;
/// A reviewed plan must be shown to lose less than this, by so many standard errors. When the blocks
/// run out, it is enough to have lost less than half of it.
const NO_HARM: (f64, f64) = (0.05, 3.5);
/// A loss is harm if it is this large and so many standard errors: at the canary, and in the many
/// groups of later stages, where chance has more tries.
const CANARY_HARM: (f64, f64) = (0.01, 2.5);
const REVIEWED_CANARY_HARM: (f64, f64) = (0.025, 3.5);
const LATER_HARM: (f64, f64) = (0.03, 4.0);
/// One block alone shows harm only if it has lost this much.
const GLARING: f64 = 0.15;
/// Time paused may rise by this factor and this share of time.
const MORE_PAUSES: (f64, f64) = (1.5, 0.01);
/// Where that is not counted, each NIC's pause frames may rise by this factor and so many a second.
const MORE_PAUSE_FRAMES: (f64, f64) = (2.0, 100.0);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ruling {
    /// Watch on, with so many of the plan's waves made.
    Hold(usize),
    /// With the canary's measured gain in speed.
    Keep(f64),
    Undo(String),
    /// Undo, and hold nothing against the parameters.
    NoVerdict(String),
}

pub(super) struct Guard {
    criterion: Criterion,
    stages: Vec<Stage>,
    control: Option<usize>,
    /// Absent while the canary is on its old values.
    stage: Option<usize>,
    /// Each with how many groups were on the new values.
    blocks: Vec<(usize, Block)>,
    blocks_in_stage: usize,
    canary_gain: f64,
}

/// New over old, in the logarithm.
struct Effect {
    gain: f64,
    standard_error: f64,
    new_blocks: usize,
}

impl Guard {
    pub(super) fn new(Staging { stages, control, criterion, .. }: &Staging) -> Self {
        Self {
            criterion: *criterion,
            stages: stages.clone(),
            control: *control,
            stage: None,
            blocks: Vec::new(),
            blocks_in_stage: 0,
            canary_gain: 0.0,
        }
    }

    /// Such as `canary, old values`.
    pub(super) fn place(&self) -> String {
        match self.stage {
            None => "canary, old values".to_owned(),
            Some(0) => "canary, new values".to_owned(),
            Some(stage) => format!("stage {} of {}", stage + 1, self.stages.len()),
        }
    }

    pub(super) fn groups_changed(&self) -> usize {
        self.stage.map_or(0, |stage| self.stages[stage].groups)
    }

    pub(super) fn rule(&mut self, block: Block) -> Ruling {
        let changed = self.groups_changed();
        if block.scores[..changed.max(1)]
            .iter()
            .any(|score| score.is_err_and(|doubt| doubt == Doubt::Stale))
        {
            return Ruling::NoVerdict("the telemetry stopped".to_owned());
        }
        if block.scores[0].is_err() {
            return Ruling::NoVerdict("the canary's traffic changed, or ended".to_owned());
        }
        if let Some(why) = (0..changed.max(1)).find_map(|group| self.unknown(group, &block)) {
            return Ruling::NoVerdict(why);
        }
        self.control.take_if(|&mut control| block.scores[control].is_err());
        self.blocks.push((changed, block));
        self.blocks_in_stage += 1;
        if let Some(why) = (0..changed).find_map(|group| self.harm(group)) {
            return Ruling::Undo(why);
        }
        match self.stage {
            None | Some(0) => self.rule_on_canary(),
            Some(_) if self.blocks_in_stage >= SOAK_BLOCKS => self.widen(),
            Some(_) => self.hold(),
        }
    }

    /// A control group shows what else has changed meanwhile. With none, or no clear answer, going
    /// back and forth does.
    fn rule_on_canary(&mut self) -> Ruling {
        let speeds = self.series(0, |block| block.reported_speed.or(speed(block, 0)));
        let (fewest, effect) = (speeds[0].len().min(speeds[1].len()), Effect::of(&speeds));
        let has_alternated = self.blocks.windows(2).any(|pair| pair[0].0 > pair[1].0);
        let is_its_own = has_alternated
            || self.beside_control().is_some_and(|effect| self.criterion.is_met(&effect, false));
        if let Some(effect) =
            effect.filter(|effect| self.criterion.is_met(effect, fewest >= MAX_BLOCKS))
            && fewest >= MIN_BLOCKS
            && is_its_own
            && self.stage.is_some()
        {
            self.canary_gain = effect.gain;
            return self.widen();
        }
        if fewest >= MAX_BLOCKS {
            return Ruling::Undo(match (self.criterion, Effect::of(&speeds)) {
                (Criterion::NoHarm, Some(effect)) => effect.as_loss("the canary"),
                _ => "the canary showed no gain".to_owned(),
            });
        }
        let in_a_row =
            if self.control.is_some() && !has_alternated { MIN_BLOCKS } else { IN_A_ROW };
        if self.blocks_in_stage >= in_a_row {
            (self.stage, self.blocks_in_stage) = (self.stage.is_none().then_some(0), 0);
        }
        self.hold()
    }

    fn widen(&mut self) -> Ruling {
        let next = self.stage.map_or(0, |stage| stage + 1);
        if next == self.stages.len() {
            return Ruling::Keep(self.canary_gain.exp_m1());
        }
        (self.stage, self.blocks_in_stage) = (Some(next), 0);
        self.hold()
    }

    fn hold(&self) -> Ruling {
        Ruling::Hold(self.stage.map_or(0, |stage| self.stages[stage].waves))
    }

    /// Unknown is not zero: what a group has counted must stay known, and the loop needs both counted.
    fn unknown(&self, group: usize, block: &Block) -> Option<String> {
        let score = block.scores[group].ok()?;
        let first = self.blocks.iter().find_map(|(_, block)| block.scores[group].ok());
        type Shows = fn(&Score) -> bool;
        let counters: [(&str, Shows, Shows); 2] = [
            ("pauses", |score| score.paused.is_some(), |score| score.pause_frames.is_some()),
            ("drops", |score| score.drops.is_some(), |_| false),
        ];
        counters.into_iter().find_map(|(name, shows, stands_in)| {
            let judged_by =
                [shows, stands_in].into_iter().find(|shows| shows(&first.unwrap_or(score)));
            let is_known =
                judged_by.map_or(self.criterion == Criterion::NoHarm, |shows| shows(&score));
            (!is_known).then(|| format!("the {name} of {} are not known", name_of(group)))
        })
    }

    fn harm(&self, group: usize) -> Option<String> {
        let who = name_of(group);
        let means = |of: fn(&Score) -> Option<f64>| {
            let [old, new] = self.series(group, |block| of(block.scores[group].as_ref().ok()?));
            (!old.is_empty() && !new.is_empty()).then(|| [mean(&old), mean(&new)])
        };
        if let Some([old, new]) = means(|score| score.drops).filter(|[old, new]| *new > 2.0 * old) {
            return Some(format!("{who} dropped {new:.1} packets a second, against {old:.1}"));
        }
        match (means(|score| score.paused), means(|score| score.pause_frames)) {
            (Some([old, new]), _) if new > MORE_PAUSES.0 * old + MORE_PAUSES.1 => {
                let [old, new] = [old, new].map(|share| 100.0 * share);
                return Some(format!("{who} was paused {new:.1}% of the time, against {old:.1}%"));
            }
            (None, Some([old, new])) if new > MORE_PAUSE_FRAMES.0 * old + MORE_PAUSE_FRAMES.1 => {
                return Some(format!(
                    "each NIC of {who} had {new:.0} pause frames a second, against {old:.0}"
                ));
            }
            _ => {}
        }
        let (least_loss, clearance) = match (group, self.criterion) {
            (0, Criterion::Gain) => CANARY_HARM,
            (0, Criterion::NoHarm) => REVIEWED_CANARY_HARM,
            _ => LATER_HARM,
        };
        let reported =
            Effect::of(&self.series(0, |block| block.reported_speed.filter(|_| group == 0)));
        let counted = Effect::of(&self.series(group, |block| speed(block, group)));
        let mut effects = reported.into_iter().chain(counted);
        let harm = effects.find(|effect| {
            effect.gain < -(if effect.new_blocks > 1 { least_loss } else { GLARING })
                && effect.gain < -clearance * effect.standard_error
        })?;
        Some(harm.as_loss(who))
    }

    fn beside_control(&self) -> Option<Effect> {
        let control = self.control?;
        Effect::of(&self.series(0, |block| {
            Some(block.reported_speed.or(speed(block, 0))? - speed(block, control)?)
        }))
    }

    /// A value of each block in which the group was on its old values, and of each on its new.
    fn series(&self, group: usize, value: impl Fn(&Block) -> Option<f64>) -> [Vec<f64>; 2] {
        [false, true].map(|is_new| {
            let blocks = self.blocks.iter().filter(|(changed, _)| (group < *changed) == is_new);
            blocks.filter_map(|(_, block)| value(block)).collect()
        })
    }
}

fn speed(block: &Block, group: usize) -> Option<f64> {
    block.scores[group].ok().map(|score| score.speed)
}

fn name_of(group: usize) -> &'static str {
    if group == 0 { "the canary" } else { "a later group" }
}

impl Criterion {
    fn is_met(self, &Effect { gain, standard_error, .. }: &Effect, is_final: bool) -> bool {
        match (self, is_final) {
            (Self::Gain, false) => gain >= CLEAR * standard_error,
            (Self::Gain, true) => gain >= LIKELY * standard_error,
            (Self::NoHarm, false) => gain + NO_HARM.0 >= NO_HARM.1 * standard_error,
            (Self::NoHarm, true) => gain > -NO_HARM.0 / 2.0,
        }
    }
}

impl Effect {
    fn as_loss(&self, who: &str) -> String {
        format!("the steps of {who} were {:.1}% slower", 100.0 * (-self.gain).exp_m1())
    }

    /// Student's two-sample t. Nothing, with too few blocks to have a spread.
    fn of([old, new]: &[Vec<f64>; 2]) -> Option<Self> {
        if old.len() < 2 || new.is_empty() {
            return None;
        }
        let squares =
            |values: &[f64]| values.iter().map(|value| (value - mean(values)).powi(2)).sum::<f64>();
        let freedom = (old.len() + new.len() - 2) as f64;
        // A spread from few blocks is itself uncertain. This is near the ratio of t's quantiles to the normal's.
        let spread = ((squares(old) + squares(new)) / freedom).sqrt().max(MIN_SPREAD)
            * (1.0 + 2.0 / freedom);
        let gain = mean(new) - mean(old);
        Some(Self {
            gain,
            new_blocks: new.len(),
            standard_error: spread * (1.0 / old.len() as f64 + 1.0 / new.len() as f64).sqrt(),
        })
    }
}
