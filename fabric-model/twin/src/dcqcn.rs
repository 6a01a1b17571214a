//! The sender's rate: DCQCN (Zhu et al., SIGCOMM 2015) as ConnectX NICs run it.
//!
//! Its three timers are not events. Each holds the time at which it is next due, and the ticks
//! that have passed are applied when the queue pair next sends or hears of congestion.

use weir_model::{
    knobs::{Knob, Knobs},
    units::{BitRate, Nanos},
};

use crate::{Model, NEVER, agenda::Moment, model::Dialect};

/// The NIC counts in Mb/s, so it has reached a rate when it is this close.
const RATE_RESOLUTION: u64 = BitRate::mbps(1).0;

/// One NIC's knobs, in nanoseconds, bits a second and fractions.
#[derive(Clone, Copy)]
pub(crate) struct DcqcnConfig {
    pub(crate) line_rate: u64,
    alpha_gain: f64,
    alpha_period: u64,
    initial_alpha: f64,
    first_cnp_rate: Option<u64>,
    cut_per_alpha: f64,
    least_kept: f64,
    min_rate: u64,
    cut_period: u64,
    clamp_always: bool,
    clamp_after_timer: bool,
    increase_period: u64,
    increase_bytes: Option<u64>,
    recovery_steps: u32,
    additive_step: u64,
    hyper_step: u64,
    release_rate: u64,
    pub(crate) cnp_gap: u64,
    /// The priority in which the NIC sends a CNP, and the one in which switches queue it.
    pub(crate) cnp_priority: u8,
    pub(crate) cnp_switch_priority: u8,
}

impl DcqcnConfig {
    pub(crate) fn new(model: Model, knobs: &Knobs, line_rate: BitRate) -> Self {
        let is_hpcc = model == Model::Hpcc;
        let value = |knob: Knob| {
            let spec = knob.spec();
            let given = if model.follows(knob) { knobs.or_default(knob) } else { spec.default };
            given.clamp(*spec.range.start(), *spec.range.end())
        };
        let time = |knob| Nanos::micros(value(knob).into()).0;
        let rate = |knob| BitRate::mbps(value(knob).into()).min(line_rate).0;
        let rate_unless_zero = |knob| Some(rate(knob)).filter(|&rate| rate > 0);
        Self {
            line_rate: line_rate.0,
            alpha_gain: 1.0 - f64::from(value(Knob::AlphaWeight)) / 1024.0,
            alpha_period: time(Knob::AlphaPeriod),
            initial_alpha: if is_hpcc {
                1.0
            } else {
                f64::from(value(Knob::InitialAlpha)) / 1024.0
            },
            first_cnp_rate: rate_unless_zero(Knob::FirstCnpRate),
            cut_per_alpha: 1024.0 / f64::from(1 << value(Knob::CutDivisor)),
            least_kept: f64::from(value(Knob::LeastKept)) / 100.0,
            min_rate: rate(Knob::MinRate),
            cut_period: time(Knob::CutPeriod),
            clamp_always: value(Knob::ClampTarget) == 1,
            clamp_after_timer: value(Knob::ClampAfterTimer) == 1,
            increase_period: time(Knob::IncreasePeriod),
            increase_bytes: Some(64 * u64::from(value(Knob::IncreaseBytes)))
                .filter(|&bytes| bytes > 0 && !is_hpcc),
            recovery_steps: value(Knob::RecoverySteps),
            additive_step: rate(Knob::AdditiveStep),
            hyper_step: rate(Knob::HyperStep),
            release_rate: rate_unless_zero(Knob::ReleaseRate).unwrap_or(line_rate.0),
            cnp_gap: time(Knob::CnpGap),
            cnp_priority: value(Knob::CnpPriority) as u8,
            cnp_switch_priority: value(Knob::CnpDscp) as u8 / 8,
        }
    }
}

impl DcqcnConfig {
    /// The longest that a sender goes between two moves of its rate, while it hears of congestion or recovers.
    pub(crate) fn slowest_period(&self) -> u64 {
        self.increase_period.max(self.cut_period).max(self.cnp_gap)
    }
}

/// One queue pair's rate limiter.
#[derive(Clone, Copy)]
pub(crate) struct Limiter {
    pub(crate) rate: u64,
    target: u64,
    /// False until the first CNP, and again once the limiter has let go.
    pub(crate) engaged: bool,
    /// The estimate of congestion, from 0 to 1.
    alpha: f64,
    alpha_due: u64,
    cnp_since_alpha: bool,
    /// The earliest time for another cut, and the time of the one that a CNP has asked for.
    cut_allowed: u64,
    cut_due: u64,
    increase_due: u64,
    timer_steps: u32,
    byte_steps: u32,
    bytes_since_step: u64,
}

impl Limiter {
    pub(crate) fn released(settings: &DcqcnConfig) -> Self {
        Self {
            rate: settings.line_rate,
            target: settings.line_rate,
            engaged: false,
            alpha: 0.0,
            alpha_due: NEVER,
            cnp_since_alpha: false,
            cut_allowed: 0,
            cut_due: NEVER,
            increase_due: NEVER,
            timer_steps: 0,
            byte_steps: 0,
            bytes_since_step: 0,
        }
    }

    /// Applies the cuts and increases that have fallen due.
    #[inline(always)]
    pub(crate) fn catch_up<D: Dialect>(&mut self, moment: Moment, settings: &DcqcnConfig) {
        if self.cut_due.min(self.increase_due) <= moment.now {
            self.run_timers::<D>(moment, settings);
        }
    }

    fn run_timers<D: Dialect>(&mut self, moment: Moment, settings: &DcqcnConfig) {
        let DcqcnConfig { cut_period, increase_period, .. } = *settings;
        loop {
            // Of two timers due together, the one with the longer period was set first.
            let cut_is_next = self.cut_due < self.increase_due
                || (self.cut_due == self.increase_due && cut_period >= increase_period);
            if cut_is_next && moment.is_past(self.cut_due, cut_period) {
                self.cut(settings);
            } else if !cut_is_next && moment.is_past(self.increase_due, increase_period) {
                self.increase_by_timer::<D>(settings);
            } else {
                return;
            }
        }
    }

    pub(crate) fn on_cnp<D: Dialect>(&mut self, moment: Moment, settings: &DcqcnConfig) {
        self.catch_up::<D>(moment, settings);
        if self.engaged {
            self.update_alpha(
                first_tick_ahead(self.alpha_due, settings.alpha_period, moment),
                settings,
            );
            self.cnp_since_alpha = true;
        } else {
            self.engage::<D>(moment.now, settings);
        }
        if self.cut_due == NEVER {
            self.cut_due = if D::RULES.cuts_on_ticks {
                first_tick_ahead(self.cut_allowed, settings.cut_period, moment)
            } else {
                self.cut_allowed.max(moment.now)
            };
        }
        if !self.engaged {
            self.engaged = true;
            self.take_first_cnp_rate(moment.now, settings);
        }
    }

    fn engage<D: Dialect>(&mut self, now: u64, settings: &DcqcnConfig) {
        self.alpha = settings.initial_alpha;
        self.alpha_due = now + settings.alpha_period;
        if D::RULES.cuts_on_ticks {
            // The extra nanosecond puts each cut after the update of alpha that it would meet.
            self.cut_allowed = now + settings.cut_period + 1;
        }
    }

    /// Where a rate is set for the first CNP, it stands in for the first cut.
    fn take_first_cnp_rate(&mut self, now: u64, settings: &DcqcnConfig) {
        if let Some(rate) = settings.first_cnp_rate {
            self.rate = rate.max(settings.min_rate);
            self.target = self.rate;
            self.restart_recovery(now, settings);
        }
    }

    /// Applies every tick of the alpha timer before `next_due`.
    fn update_alpha(&mut self, next_due: u64, settings: &DcqcnConfig) {
        if next_due <= self.alpha_due {
            return;
        }
        let kept = 1.0 - settings.alpha_gain;
        let quiet_ticks = (next_due - self.alpha_due) / settings.alpha_period - 1;
        self.alpha =
            kept * self.alpha + if self.cnp_since_alpha { settings.alpha_gain } else { 0.0 };
        self.alpha *= kept.powi(quiet_ticks.try_into().unwrap_or(i32::MAX));
        self.cnp_since_alpha = false;
        self.alpha_due = next_due;
    }

    fn cut(&mut self, settings: &DcqcnConfig) {
        let now = self.cut_due;
        let ticks = (now + 1).saturating_sub(self.alpha_due).div_ceil(settings.alpha_period);
        self.update_alpha(self.alpha_due + ticks * settings.alpha_period, settings);
        if settings.clamp_always
            || self.byte_steps > 0
            || (settings.clamp_after_timer && self.timer_steps > 0)
        {
            self.target = self.rate;
        }
        let kept = (1.0 - self.alpha * settings.cut_per_alpha).max(settings.least_kept);
        self.rate = ((self.rate as f64 * kept) as u64).max(settings.min_rate);
        self.restart_recovery(now, settings);
    }

    fn restart_recovery(&mut self, now: u64, settings: &DcqcnConfig) {
        (self.timer_steps, self.byte_steps, self.bytes_since_step) = (0, 0, 0);
        self.cut_due = NEVER;
        self.cut_allowed = now + settings.cut_period;
        self.increase_due = now + settings.increase_period;
    }

    fn increase_by_timer<D: Dialect>(&mut self, settings: &DcqcnConfig) {
        self.increase(settings);
        self.timer_steps = self.timer_steps.saturating_add(1);
        self.increase_due += settings.increase_period;
        self.release_if_recovered::<D>(settings);
    }

    #[inline(always)]
    pub(crate) fn on_sent<D: Dialect>(&mut self, bytes: u64, settings: &DcqcnConfig) {
        let Some(step) = settings.increase_bytes.filter(|_| self.engaged) else { return };
        self.bytes_since_step += bytes;
        while self.bytes_since_step >= step {
            self.bytes_since_step -= step;
            self.increase(settings);
            self.byte_steps = self.byte_steps.saturating_add(1);
            self.release_if_recovered::<D>(settings);
        }
    }

    /// Fast recovery until either count of steps reaches the threshold; hyper increase once both
    /// have passed it; additive increase between.
    fn increase(&mut self, settings: &DcqcnConfig) {
        let byte_steps =
            if settings.increase_bytes.is_some() { self.byte_steps } else { self.timer_steps };
        let step = if self.timer_steps.max(byte_steps) < settings.recovery_steps {
            0
        } else if self.timer_steps.min(byte_steps) <= settings.recovery_steps {
            settings.additive_step
        } else {
            settings.hyper_step
        };
        self.target = (self.target + step).min(settings.line_rate);
        self.rate = self.rate / 2 + self.target / 2;
    }

    fn release_if_recovered<D: Dialect>(&mut self, settings: &DcqcnConfig) {
        let recovered = self.rate + RATE_RESOLUTION >= settings.release_rate;
        if D::RULES.limiter_follows_rate && recovered && self.cut_due == NEVER {
            *self = Self::released(settings);
        }
    }

    /// A reduced run has skipped `time`, in which `bytes` were sent. A limiter that had gone `watched`
    /// without a cut would have gone on recovering. Any other is taken to be swinging about its level.
    pub(crate) fn skip(&mut self, time: u64, bytes: u64, watched: u64, settings: &DcqcnConfig) {
        let period = settings.increase_period;
        if self.engaged && (u64::from(self.timer_steps) + 1) * period > watched {
            let byte_steps = settings.increase_bytes.map_or(0, |step| bytes / step);
            self.byte_steps = self.byte_steps.saturating_add(byte_steps as u32);
            for _ in 0..time / period + byte_steps {
                self.increase(settings);
            }
        }
    }

    /// When `bytes` sent from `start` are paid for, counting the increases that come meanwhile.
    #[inline(always)]
    pub(crate) fn paid_at<D: Dialect>(
        &self,
        start: f64,
        bytes: u64,
        settings: &DcqcnConfig,
    ) -> f64 {
        let paid_at = start + bytes as f64 * 8e9 / self.rate as f64;
        if paid_at <= self.increase_due as f64 {
            paid_at
        } else {
            self.hastened::<D>(paid_at, settings)
        }
    }

    fn hastened<D: Dialect>(mut self, mut paid_at: f64, settings: &DcqcnConfig) -> f64 {
        while paid_at > self.increase_due as f64 {
            let (due, rate_before) = (self.increase_due as f64, self.rate as f64);
            self.increase_by_timer::<D>(settings);
            paid_at = due + (paid_at - due) * rate_before / self.rate as f64;
        }
        paid_at
    }
}

/// The first tick of a periodic timer, from `due` on, that has not yet fired.
fn first_tick_ahead(due: u64, period: u64, moment: Moment) -> u64 {
    let latest = due + moment.now.saturating_sub(due) / period * period;
    if moment.is_past(latest, period) { latest + period } else { latest }
}
