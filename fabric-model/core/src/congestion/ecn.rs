//! A switch queue's marking curve.

use std::{fmt, ops::RangeInclusive};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    input::Invalid,
    invalid,
    units::{Bytes, Probability},
};

/// No mark up to `kmin`, a ramp to `pmax` at `kmax`, and every packet marked beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ecn {
    pub kmin: Bytes,
    pub kmax: Bytes,
    pub pmax: Probability,
}

/// A curve of which any part may be left out, in a file or on a device.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub struct PartialEcn {
    #[serde(rename = "kmin_bytes", default, skip_serializing_if = "Option::is_none")]
    pub kmin: Option<Bytes>,
    #[serde(rename = "kmax_bytes", default, skip_serializing_if = "Option::is_none")]
    pub kmax: Option<Bytes>,
    #[serde(rename = "pmax_ppb", default, skip_serializing_if = "Option::is_none")]
    pub pmax: Option<Probability>,
}

/// The curves that a switch can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EcnLimits {
    #[serde(rename = "max_threshold_bytes")]
    pub max_threshold: Bytes,
    #[serde(rename = "threshold_step_bytes")]
    pub threshold_step: Bytes,
    #[serde(rename = "pmax_step_ppb")]
    pub pmax_step: Probability,
}

/// The lowest and highest value that an operator allows for each part of a curve.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CurveBounds {
    pub kmin: Option<RangeInclusive<Bytes>>,
    pub kmax: Option<RangeInclusive<Bytes>>,
    pub pmax: Option<RangeInclusive<Probability>>,
}

impl Ecn {
    /// The RoCE default of Cumulus Linux, which the twin uses where nothing else is given.
    pub const DEFAULT: Self = Self {
        kmin: Bytes::kilobytes(150),
        kmax: Bytes::kilobytes(1500),
        pmax: Probability::CERTAIN,
    };
}

impl From<Ecn> for PartialEcn {
    fn from(Ecn { kmin, kmax, pmax }: Ecn) -> Self {
        Self { kmin: Some(kmin), kmax: Some(kmax), pmax: Some(pmax) }
    }
}

impl PartialEcn {
    /// These values, with the gaps filled from `present`.
    pub fn over(self, present: Self) -> Self {
        Self {
            kmin: self.kmin.or(present.kmin),
            kmax: self.kmax.or(present.kmax),
            pmax: self.pmax.or(present.pmax),
        }
    }

    pub fn or(self, default: Ecn) -> Ecn {
        Ecn {
            kmin: self.kmin.unwrap_or(default.kmin),
            kmax: self.kmax.unwrap_or(default.kmax),
            pmax: self.pmax.unwrap_or(default.pmax),
        }
    }

    /// What holds for any switch.
    pub fn check(&self) -> Result<(), Invalid> {
        if let Some((kmin, kmax)) = self.kmin.zip(self.kmax).filter(|(kmin, kmax)| kmin > kmax) {
            return Err(invalid!("kmin ({kmin}) is above kmax ({kmax}): lower kmin or raise kmax"));
        }
        match self.pmax {
            Some(pmax) if pmax > Probability::CERTAIN => {
                Err(invalid!("pmax ({pmax}) is above 100%"))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for PartialEcn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.kmin.map(|kmin| format!("kmin: {kmin}")),
            self.kmax.map(|kmax| format!("kmax: {kmax}")),
            self.pmax.map(|pmax| format!("pmax: {pmax}")),
        ];
        f.pad(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl CurveBounds {
    /// The nearest curve within the bounds that a switch holds. Returns `None` if there is none.
    pub fn nearest(&self, curve: Ecn, limits: EcnLimits) -> Option<Ecn> {
        let within = |value: u64, step: u64, [low, high]: [u64; 2]| {
            let (low, high) = (low.next_multiple_of(step.max(1)), high - high % step.max(1));
            (low <= high).then(|| value.clamp(low, high))
        };
        let ends = |range: &Option<RangeInclusive<Bytes>>| {
            let [low, high] =
                range.as_ref().map_or([0, u64::MAX], |range| [range.start().0, range.end().0]);
            [low, high.min(limits.max_threshold.0)]
        };
        let (step, of_kmin, of_kmax) =
            (limits.threshold_step.0, ends(&self.kmin), ends(&self.kmax));
        let kmin = within(curve.kmin.0, step, [of_kmin[0], of_kmin[1].min(of_kmax[1])])?;
        let kmax = within(curve.kmax.0, step, [of_kmax[0].max(kmin), of_kmax[1]])?;
        let of_pmax = self.pmax.clone().unwrap_or(Probability(0)..=Probability::CERTAIN);
        let pmax = within(curve.pmax.0, limits.pmax_step.0, [of_pmax.start().0, of_pmax.end().0])?;
        Some(Ecn { kmin: Bytes(kmin), kmax: Bytes(kmax), pmax: Probability(pmax) })
    }
}

impl EcnLimits {
    /// The limits for thresholds up to 2 GiB in such steps, and whole percents, which is all that any switch takes.
    pub fn in_steps_of(threshold_step: Bytes) -> Self {
        Self {
            max_threshold: Bytes(i32::MAX as u64),
            threshold_step,
            pmax_step: Probability::percent(1),
        }
    }

    /// What both switches hold.
    pub fn and(self, other: Self) -> Self {
        let common = |a: u64, b: u64| {
            let (mut divisor, mut rest) = (a.max(1), b.max(1));
            while rest > 0 {
                (divisor, rest) = (rest, divisor % rest);
            }
            (a.max(1) / divisor).saturating_mul(b.max(1))
        };
        Self {
            max_threshold: self.max_threshold.min(other.max_threshold),
            threshold_step: Bytes(common(self.threshold_step.0, other.threshold_step.0)),
            pmax_step: Probability(common(self.pmax_step.0, other.pmax_step.0)),
        }
    }

    /// Refuses what the switch cannot hold exactly. Nothing is rounded behind the user's back.
    pub fn check(&self, ecn: &PartialEcn) -> Result<(), Invalid> {
        ecn.check()?;
        let Self { max_threshold, threshold_step, pmax_step } = *self;
        for threshold in [ecn.kmin, ecn.kmax].into_iter().flatten() {
            if threshold > max_threshold {
                return Err(invalid!("{threshold} is above the switch's limit of {max_threshold}"));
            }
            if !threshold.0.is_multiple_of(threshold_step.0) {
                let near = Bytes(threshold.0.next_multiple_of(threshold_step.0.max(1)));
                return Err(invalid!(
                    "{threshold} is not a multiple of {threshold_step}, as {near} is"
                ));
            }
        }
        match ecn.pmax {
            Some(pmax) if !pmax.0.is_multiple_of(pmax_step.0) => Err(invalid!(
                "the switch holds pmax in steps of {pmax_step}, and {pmax} is not one"
            )),
            _ => Ok(()),
        }
    }
}
