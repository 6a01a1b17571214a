//! What befalls one synthetic link in a month. None of it comes from real hardware.

use std::f64::consts::TAU;

use rand::Rng;

pub(super) type Random = rand_xoshiro::Xoshiro256PlusPlus;

pub(super) const DAYS: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Sound,
    /// Close to its limit from the first day, and no closer on the last.
    Poor,
    /// Worse at once, as after a connector was reseated, and then steady.
    Step,
    /// Worse for up to two hours, three times.
    Spells,
    /// Drifts for some days, and stops well short of failing.
    Settles,
    /// From the first sign to failure in 6 to 48 hours, or in 5 to 20 days.
    FailsFast,
    FailsSlowly,
}

/// Of every twenty links.
pub(super) const MIX: [(Fate, usize); 7] = [
    (Fate::Sound, 9),
    (Fate::Poor, 2),
    (Fate::Step, 2),
    (Fate::Spells, 2),
    (Fate::Settles, 1),
    (Fate::FailsFast, 2),
    (Fate::FailsSlowly, 2),
];

/// Times are in days.
pub(super) struct Story {
    pub(super) fate: Fate,
    pub(super) onset: f64,
    length: f64,
    /// Above 1, the decline gathers pace.
    curve: f64,
    /// The share of its margin that a link that survives loses.
    depth: f64,
    spells: [(f64, f64); 3],
    swing_kelvins: f64,
    swing_phase: f64,
    /// What jobs add to the module's temperature as they come and go.
    load_kelvins: f64,
    wander: f64,
}

impl Fate {
    pub fn fails(self) -> bool {
        matches!(self, Self::FailsFast | Self::FailsSlowly)
    }
}

impl Story {
    pub(super) fn new(fate: Fate, random: &mut Random) -> Self {
        let length = match fate {
            Fate::FailsFast => random.random_range(0.25..2.0),
            Fate::FailsSlowly => random.random_range(5.0..20.0),
            _ => random.random_range(2.0..10.0),
        };
        Self {
            fate,
            onset: random.random_range(2.0..DAYS - 1.0 - length),
            length,
            curve: random.random_range(1.0..2.5),
            depth: random.random_range(0.1..if fate == Fate::Settles { 0.35 } else { 0.6 }),
            spells: [(); 3]
                .map(|()| (random.random_range(0.0..DAYS), random.random_range(0.01..0.083))),
            swing_kelvins: random.random_range(1.0..6.0),
            swing_phase: random.random_range(0.0..TAU),
            load_kelvins: 0.0,
            wander: 0.0,
        }
    }

    pub(super) fn failure(&self) -> Option<f64> {
        self.fate.fails().then_some(self.onset + self.length)
    }

    /// The share of its margin that is gone. At 1 it fails.
    pub(super) fn wear(&self, day: f64) -> f64 {
        let progress = ((day - self.onset) / self.length).clamp(0.0, 1.0);
        let is_in_spell =
            || self.spells.iter().any(|&(from, days)| (from..from + days).contains(&day));
        match self.fate {
            Fate::Step if day >= self.onset => self.depth,
            Fate::Spells if is_in_spell() => self.depth,
            Fate::Settles => self.depth * progress,
            Fate::FailsFast | Fate::FailsSlowly => progress.powf(self.curve),
            _ => 0.0,
        }
    }

    /// Moves on by `step` days. Gives the kelvins above the module's usual temperature, and a
    /// slow noise of deviation 1 that no sensor explains.
    pub(super) fn weather(&mut self, day: f64, step: f64, random: &mut Random) -> (f64, f64) {
        if random.random_bool(step.min(1.0)) {
            self.load_kelvins = random.random_range(-3.0..3.0);
        }
        // It forgets in about twelve hours.
        let kept = (-2.0 * step).exp();
        self.wander = kept * self.wander + (1.0 - kept * kept).sqrt() * normal(random);
        (self.swing_kelvins * (TAU * day + self.swing_phase).sin() + self.load_kelvins, self.wander)
    }
}

/// By the method of Box and Muller.
pub(super) fn normal(random: &mut Random) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

/// For a large mean, the normal distribution stands in.
pub(super) fn poisson(mean: f64, random: &mut Random) -> u64 {
    if mean > 30.0 {
        return (mean + mean.sqrt() * normal(random)).round() as u64;
    }
    let (floor, mut product, mut count) = ((-mean).exp(), random.random::<f64>(), 0);
    while product > floor {
        product *= random.random::<f64>();
        count += 1;
    }
    count
}
