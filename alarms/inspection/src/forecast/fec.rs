//! `fec-forecast`: the loss that the FEC histogram projects, and the trend of corrected errors.

use weir_model::{
    counters::Counter::{FecCodewords, FecCorrected, FecCorrectedBits},
    finding::Severity,
    reading::Reading,
    units::BitRate,
};

use super::{
    DAY, HOUR,
    histogram::{BINS, DATA_BITS, projected_loss},
    outlook::{Held, Outlook, roughly},
    series::{Series, Trend},
};

const SCALES: &[i32] = &[300, 1200, HOUR, 4 * HOUR, DAY];
/// The signals, both as powers of ten: bit errors before correction, and frames lost after it.
const ERRORS: usize = 0;
const LOSS: usize = 1;
/// At 400G, that is an uncorrectable codeword about every 45 minutes.
const LOSS_LIMIT: f32 = -11.0;
/// About where that loss begins, if few errors come in bursts.
const ERRORS_LIMIT: f32 = -4.0;
/// The least rise of errors that is a trend, in powers of ten. Within a day, warmth does as much.
const MIN_RISE: f32 = 1.0;
const MIN_DAILY_RISE: f32 = 0.3;
const MIN_LOSS_RISE: f32 = 1.0;
/// With no rise in errors, as when they gather into bursts.
const MIN_LOSS_RISE_ALONE: f32 = 3.0;
/// The scale over which a projected loss must last: two hours.
const LASTING: usize = 1;
const BITS_ON_THE_WIRE: f64 = 5440.0;

const REPAIR: &str = "Drain the link at a quiet time. Clean and reseat both ends, and if the errors stay, replace the module or the cable.";
const WATCH: &str =
    "Nothing is lost yet. Look at this link's optics, and clean it at the next maintenance.";

pub(super) struct Fec {
    last: Counts,
    series: Series,
    pub(super) held: Held,
}

/// Cumulative.
pub(super) struct Counts {
    time: i32,
    bits: Option<u64>,
    codewords: Option<u64>,
    bins: Option<[u64; BINS]>,
}

impl Counts {
    /// Returns `None` if the port counts no corrected errors.
    pub(super) fn read(reading: &Reading, row: usize, time: i32) -> Option<Self> {
        let get = |key| reading.counters.get(key, row);
        let bin = |bin: usize| get(FecCodewords.at(bin as u8));
        let bins = bin(1).map(|_| std::array::from_fn(|index| bin(index).unwrap_or(0)));
        let (bits, codewords) = (get(FecCorrectedBits.of_port()), get(FecCorrected.of_port()));
        (bits.or(codewords).is_some() || bins.is_some()).then_some(Self {
            time,
            bits,
            codewords,
            bins,
        })
    }

    /// The two signals between `earlier` and these counts. Nothing across a reset.
    fn signals(&self, earlier: &Self, speed: BitRate) -> Option<[Option<f32>; 2]> {
        let gain = |now: Option<u64>, then: Option<u64>| match now.zip(then) {
            Some((now, then)) => now.checked_sub(then).map(Some),
            None => Some(None),
        };
        let mut bins = self.bins.filter(|_| earlier.bins.is_some());
        for (count, before) in bins.iter_mut().flatten().zip(earlier.bins.iter().flatten()).skip(1)
        {
            *count = count.checked_sub(*before)?;
        }
        let (bits, corrected) =
            (gain(self.bits, earlier.bits)?, gain(self.codewords, earlier.codewords)?);
        let codewords = f64::from(self.time - earlier.time) * speed.0 as f64 / DATA_BITS;

        // Some chips list a counter and leave it at 0, so the one that says most is believed.
        let symbols = |bins: [u64; BINS]| (1..BINS).map(|bin| bin as f64 * bins[bin] as f64).sum();
        let from_share = |count: u64| -codewords * (-(count as f64 / codewords).min(0.999)).ln_1p();
        let estimates =
            [bits.map(|bits| bits as f64), bins.map(symbols), corrected.map(from_share)];
        let errors = estimates.into_iter().flatten().reduce(f64::max);
        let errors =
            errors.map(|errors| (errors.max(1.0) / (codewords * BITS_ON_THE_WIRE)).log10());
        let loss = bins.and_then(|bins| projected_loss(&bins, codewords, speed));
        Some([errors, loss].map(|signal| signal.map(|value| value as f32)))
    }
}

impl Fec {
    pub(super) fn new(first: Counts) -> Self {
        Self { last: first, series: Series::new(2, SCALES), held: Held::default() }
    }

    pub(super) fn is_due(&self, now: i32) -> bool {
        now / SCALES[0] != self.last.time / SCALES[0]
    }

    /// `speed` is absent if the time since the last counts cannot be judged, as across a reset.
    pub(super) fn add(&mut self, counts: Counts, speed: Option<BitRate>) {
        let earlier = std::mem::replace(&mut self.last, counts);
        let now = self.last.time;
        if let Some(signals) = speed.and_then(|speed| self.last.signals(&earlier, speed)) {
            self.series.push(i32::midpoint(earlier.time, now), &signals);
        }
        let trends = self.series.scales().filter_map(|scale| self.by_trend(scale, now));
        let outlooks: Vec<Outlook> = trends.chain(self.by_level(now)).collect();
        self.held.renew(outlooks, now);
    }

    fn by_trend(&self, scale: usize, now: i32) -> Option<Outlook> {
        let window = self.series.window(scale, ERRORS)?;
        let holds = |signal| {
            move |trend: &Trend| {
                self.series.latest(signal).is_some_and(|now| trend.still_holds(now))
            }
        };
        let least = if window.is_daily() { MIN_DAILY_RISE } else { MIN_RISE };
        let errors = window.trend(least).filter(holds(ERRORS));
        let least = match errors {
            Some(_) => MIN_LOSS_RISE,
            None if window.is_daily() => MIN_LOSS_RISE_ALONE,
            None => return None,
        };
        let loss = self.series.window(scale, LOSS).and_then(|window| window.trend(least));
        let projected = loss.filter(holds(LOSS)).and_then(|loss| {
            // Loss rises ever faster as errors do, so its own line alone would be late.
            let by_errors = errors.and_then(|errors| Outlook::of(&errors, ERRORS_LIMIT, now));
            let both = Outlook::of(&loss, LOSS_LIMIT, now).into_iter().chain(by_errors);
            let outlook = both.min_by_key(|outlook| outlook.expected)?;
            let evidence =
                [Some(rise("projected frame loss", &loss)), errors.as_ref().map(rise_of_errors)];
            Some(Outlook {
                summary: format!("is expected to lose frames {}", outlook.when(now)),
                evidence: evidence.into_iter().flatten().chain([limit_in_words()]).collect(),
                action: if outlook.severity == Severity::Info { WATCH } else { REPAIR },
                ..outlook
            })
        });
        projected.or_else(|| by_errors_alone(&errors?, now))
    }

    fn by_level(&self, now: i32) -> Option<Outlook> {
        let level = self.series.window(LASTING, LOSS)?.median();
        (level.min(self.series.latest(LOSS)?) >= LOSS_LIMIT).then(|| Outlook {
            summary: "has no FEC margin left, and is expected to lose frames at any time"
                .to_owned(),
            evidence: vec![
                format!("its FEC histogram projects a lasting frame loss of {}", power(level)),
                limit_in_words(),
            ],
            action: REPAIR,
            ..Outlook::new(Severity::Warning, now)
        })
    }
}

/// Corrected errors lose nothing, so by themselves they are a trend and never a page.
fn by_errors_alone(errors: &Trend, now: i32) -> Option<Outlook> {
    let outlook = Outlook::of(errors, ERRORS_LIMIT, now)?;
    Some(Outlook {
        severity: Severity::Info,
        summary: format!("corrects ever more errors, and FEC may run out {}", outlook.when(now)),
        evidence: vec![
            rise_of_errors(errors),
            format!("frames are lost from about {}", power(ERRORS_LIMIT)),
        ],
        action: WATCH,
        ..outlook
    })
}

fn rise_of_errors(trend: &Trend) -> String {
    rise("the bit error ratio before correction", trend)
}

fn rise(what: &str, trend: &Trend) -> String {
    let (first, last) = (power(trend.first), power(trend.last));
    format!("{what} rose steadily from {first} to {last} in {}", roughly(trend.seconds))
}

fn limit_in_words() -> String {
    format!("a link is taken to fail when it loses {} of its frames", power(LOSS_LIMIT))
}

fn power(exponent: f32) -> String {
    format!("{:.0e}", 10f64.powf(exponent.into()))
}
