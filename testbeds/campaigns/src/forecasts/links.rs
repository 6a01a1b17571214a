//! What a synthetic 400G link reports. Each fails at a limit of its own, which Weir is not told.

use rand::Rng;
use weir_model::{
    columns::Columns,
    counters::Counter::{FecCodewords, FecCorrected, LaserBias, ModuleTemperature, RxPower},
};

use super::story::{Fate, Random, normal, poisson};

const CODEWORDS_A_SECOND: f64 = 400e9 / 5140.0;
const BITS_IN_A_CODEWORD: f64 = 5440.0;
const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ailment {
    BitErrors,
    FadingLight,
    AgeingLaser,
}

/// The state of a link at one poll.
pub(super) struct Moment {
    pub(super) wear: f64,
    pub(super) kelvins: f64,
    pub(super) wander: f64,
    /// Since the last poll.
    pub(super) seconds: f64,
}

pub(super) trait Link {
    /// Sets its counters. Gives the measures that [`Ailment::measures`] names; more is worse.
    fn poll(
        &mut self,
        at: &Moment,
        row: usize,
        counters: &mut Columns<u64>,
        random: &mut Random,
    ) -> [f64; 2];
}

impl Ailment {
    pub const ALL: [Self; 3] = [Self::BitErrors, Self::FadingLight, Self::AgeingLaser];

    pub(super) fn name(self) -> &'static str {
        ["bit errors", "fading light", "ageing laser"][self as usize]
    }

    /// What a fixed threshold might be set on.
    pub(super) fn measures(self) -> [&'static str; 2] {
        match self {
            Self::BitErrors => ["log10 of bit error ratio", "highest FEC bin"],
            Self::FadingLight => ["-dBm of weakest lane", "dB between lanes"],
            Self::AgeingLaser => ["mA of highest bias", "dB between lanes"],
        }
    }

    pub(super) fn link(self, fate: Fate, random: &mut Random) -> Box<dyn Link> {
        match self {
            Self::BitErrors => Box::new(Coded::new(fate, random)),
            _ => Box::new(Lit::new(self, fate, random)),
        }
    }
}

/// Errors arrive at random, and each spreads to the next symbol with some probability. It fails
/// when a codeword in each hour is beyond correction.
struct Coded {
    /// Powers of ten of the bit error ratio.
    sound: f64,
    failed: f64,
    per_kelvin: f64,
    spread: f64,
    bins: [u64; 16],
}

impl Coded {
    fn new(fate: Fate, random: &mut Random) -> Self {
        let spread = random.random_range(0.0..0.12);
        let loses = |level: &f64| {
            shares(*level, spread)[16..].iter().sum::<f64>() * CODEWORDS_A_SECOND * 3600.0 >= 1.0
        };
        let failed = (-800..-300).map(|level| f64::from(level) / 100.0).find(loses).unwrap_or(-3.0);
        let margin = if fate == Fate::Poor { 0.7..1.5 } else { 1.5..5.0 };
        let sound = failed - random.random_range(margin);
        Self { sound, failed, per_kelvin: random.random_range(0.0..0.05), spread, bins: [0; 16] }
    }
}

impl Link for Coded {
    fn poll(
        &mut self,
        at: &Moment,
        row: usize,
        counters: &mut Columns<u64>,
        random: &mut Random,
    ) -> [f64; 2] {
        let noise = self.per_kelvin * at.kelvins + 0.08 * at.wander + 0.05 * normal(random);
        let level = self.sound + at.wear * (self.failed - self.sound) + noise;
        let codewords = CODEWORDS_A_SECOND * at.seconds;
        let (mut symbols, mut highest) = (1, 0);
        for (bin, (total, share)) in
            self.bins.iter_mut().zip(shares(level, self.spread)).enumerate()
        {
            let count = poisson(share * codewords, random);
            *total += count;
            symbols += count * bin as u64;
            highest = if count > 0 { bin } else { highest };
            counters.set(FecCodewords.at(bin as u8), row, *total);
        }
        counters.set(FecCorrected.of_port(), row, self.bins[1..].iter().sum());
        [(symbols as f64 / (codewords * BITS_IN_A_CODEWORD)).log10(), highest as f64]
    }
}

/// The share of codewords with each number of bad symbols: the Pólya-Aeppli distribution.
fn shares(level: f64, spread: f64) -> [f64; 24] {
    let events = 10f64.powf(level) * BITS_IN_A_CODEWORD * (1.0 - spread);
    let mut shares = [(-events).exp(); 24];
    shares[1] = shares[0] * events * (1.0 - spread);
    for bin in 2..shares.len() {
        let count = bin as f64;
        let from_last = (events * (1.0 - spread) + 2.0 * spread * (count - 1.0)) * shares[bin - 1];
        shares[bin] = (from_last - spread * spread * (count - 2.0) * shares[bin - 2]) / count;
    }
    shares
}

/// One gauge of a module with four lanes, in decibels over 1 mW or 1 mA.
struct Lit {
    is_bias: bool,
    sound: [f64; LANES],
    /// How far each lane has moved when the link fails.
    moves: [f64; LANES],
    per_kelvin: f64,
    has_thermometer: bool,
}

impl Lit {
    fn new(ailment: Ailment, fate: Fate, random: &mut Random) -> Self {
        let is_bias = ailment == Ailment::AgeingLaser;
        let is_poor = fate == Fate::Poor;
        let (level, margin, scatter, per_kelvin) = if is_bias {
            // Modules of one kind: 50 mA, or 65 mA for a poor one. A laser dies 30% to 80% higher.
            let level = if is_poor { 18.1 } else { 17.0 } + 0.4 * normal(random);
            (level, random.random_range(1.15..2.55), 0.15, random.random_range(0.01..0.045))
        } else {
            // A receiver needs about -7 dBm.
            let margin = random.random_range(if is_poor { 1.5..3.0 } else { 3.0..8.0 });
            (margin - 7.0 + 0.7 * normal(random), -margin, 0.4, random.random_range(-0.04..0.02))
        };
        let only_lane = random.random_bool(0.6).then(|| random.random_range(0..LANES));
        Self {
            is_bias,
            sound: [(); LANES].map(|()| level + scatter * normal(random)),
            moves: std::array::from_fn(|lane| {
                if only_lane.is_none_or(|only| only == lane) { margin } else { 0.0 }
            }),
            per_kelvin,
            has_thermometer: random.random_bool(0.8),
        }
    }
}

impl Link for Lit {
    fn poll(
        &mut self,
        at: &Moment,
        row: usize,
        counters: &mut Columns<u64>,
        random: &mut Random,
    ) -> [f64; 2] {
        let (counter, unit, noise) =
            if self.is_bias { (LaserBias, 1e3, 0.02) } else { (RxPower, 1e6, 0.1) };
        let (mut lowest, mut highest) = (f64::INFINITY, f64::NEG_INFINITY);
        for lane in 0..LANES {
            let drift = at.wear * self.moves[lane] + self.per_kelvin * at.kelvins;
            let level = self.sound[lane] + drift + noise * (at.wander + normal(random));
            counters.set(counter.at(lane as u8), row, (unit * 10f64.powf(level / 10.0)) as u64);
            (lowest, highest) = (lowest.min(level), highest.max(level));
        }
        if self.has_thermometer {
            let kelvins = 323.0 + at.kelvins + 0.2 * normal(random);
            counters.set(ModuleTemperature.of_port(), row, (1e3 * kelvins) as u64);
        }
        [if self.is_bias { 10f64.powf(highest / 10.0) } else { -lowest }, highest - lowest]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_sum_to_one_and_give_the_error_ratio() {
        let shares = shares(-4.0, 0.1);
        let symbols: f64 = shares.iter().enumerate().map(|(bin, share)| bin as f64 * share).sum();
        assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-9);
        assert!((symbols / BITS_IN_A_CODEWORD - 1e-4).abs() < 1e-12);
    }
}
