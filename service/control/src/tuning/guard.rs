//! Decides, block by block, whether a change goes on, widens, stays or is undone. The canary must show
//! a gain, and each later stage no harm.

use super::{
    blocks::{Block, Doubt, Score, mean},
    stages::{Stage, Staging},
};

/// The canary has at least and at most so many blocks under each of old and new.
const LEAST_BLOCKS: usize = 4;
const MOST_BLOCKS: usize = 12;
/// It changes over after so many.
const IN_A_ROW: usize = 2;
/// How long each later stage is watched.
const SOAK_BLOCKS: usize = 3;
/// Few blocks may agree by chance, so no spread is taken to be less than this.
const LEAST_SPREAD: f64 = 0.01;
/// In standard errors: what shows a gain, and what is enough when the blocks run out.
const CLEAR: f64 = 3.0;
const LIKELY: f64 = 1.5;
/// A loss is harm if it is this large and so many standard errors: at the canary, and in the many
/// groups of later stages, where chance has more tries.
const CANARY_HARM: (f64, f64) = (0.01, 2.5);
const LATER_HARM: (f64, f64) = (0.03, 4.0);
/// One block alone shows harm only if it has lost this much.
const GLARING: f64 = 0.15;
/// Time paused may rise by this factor and this share of time.
const MORE_PAUSES: (f64, f64) = (1.5, 0.01);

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
    standard_errors: f64,
    new_blocks: usize,
}

impl Guard {
    pub(super) fn new(Staging { stages, control, .. }: &Staging) -> Self {
        Self {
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

    pub(super) fn rule(&mut self, block: Block) -> Ruling {
        let changed = self.stage.map_or(0, |stage| self.stages[stage].groups);
        if block.scores[..changed.max(1)]
            .iter()
            .any(|score| score.is_err_and(|doubt| doubt == Doubt::Stale))
        {
            return Ruling::NoVerdict("the telemetry stopped".to_owned());
        }
        if block.scores[0].is_err() {
            return Ruling::NoVerdict("the canary's traffic changed, or ended".to_owned());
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
            || self.beside_control().is_some_and(|effect| effect.standard_errors >= CLEAR);
        let needed = if fewest >= MOST_BLOCKS { LIKELY } else { CLEAR };
        if let Some(effect) = effect.filter(|effect| effect.standard_errors >= needed)
            && fewest >= LEAST_BLOCKS
            && is_its_own
            && self.stage.is_some()
        {
            self.canary_gain = effect.gain;
            return self.widen();
        }
        if fewest >= MOST_BLOCKS {
            return Ruling::Undo("the canary showed no gain".to_owned());
        }
        let in_a_row =
            if self.control.is_some() && !has_alternated { LEAST_BLOCKS } else { IN_A_ROW };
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

    fn harm(&self, group: usize) -> Option<String> {
        let who = if group == 0 { "the canary" } else { "a later group" };
        let means = |of: fn(&Score) -> f64| {
            self.series(group, |block| block.scores[group].as_ref().ok().map(of))
                .map(|values| mean(&values))
        };
        let ([old_drops, drops], [old_paused, paused]) =
            (means(|score| score.drops), means(|score| score.paused));
        if drops > 2.0 * old_drops {
            return Some(format!(
                "{who} dropped {drops:.1} packets a second, against {old_drops:.1}"
            ));
        }
        if paused > MORE_PAUSES.0 * old_paused + MORE_PAUSES.1 {
            return Some(format!(
                "{who} was paused {:.1}% of the time, against {:.1}%",
                100.0 * paused,
                100.0 * old_paused
            ));
        }
        let (least_loss, clearance) = if group == 0 { CANARY_HARM } else { LATER_HARM };
        let reported =
            Effect::of(&self.series(0, |block| block.reported_speed.filter(|_| group == 0)));
        let counted = Effect::of(&self.series(group, |block| speed(block, group)));
        let mut effects = reported.into_iter().chain(counted);
        let harm = effects.find(|effect| {
            effect.gain < -(if effect.new_blocks > 1 { least_loss } else { GLARING })
                && effect.standard_errors < -clearance
        })?;
        Some(format!("the steps of {who} were {:.1}% slower", 100.0 * (-harm.gain).exp_m1()))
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

impl Effect {
    /// Student's two-sample t. Nothing, with too few blocks to have a spread.
    fn of([old, new]: &[Vec<f64>; 2]) -> Option<Self> {
        if old.len() < 2 || new.is_empty() {
            return None;
        }
        let squares =
            |values: &[f64]| values.iter().map(|value| (value - mean(values)).powi(2)).sum::<f64>();
        let freedom = (old.len() + new.len() - 2) as f64;
        // A spread from few blocks is itself uncertain. This is near the ratio of t's quantiles to the normal's.
        let spread = ((squares(old) + squares(new)) / freedom).sqrt().max(LEAST_SPREAD)
            * (1.0 + 2.0 / freedom);
        let gain = mean(new) - mean(old);
        Some(Self {
            gain,
            new_blocks: new.len(),
            standard_errors: gain
                / (spread * (1.0 / old.len() as f64 + 1.0 / new.len() as f64).sqrt()),
        })
    }
}
