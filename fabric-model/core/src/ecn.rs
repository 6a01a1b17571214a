//! A switch queue's marking curve.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Probability};

/// No mark up to `kmin`, a ramp to `pmax` at `kmax`, and every packet marked beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ecn {
    pub kmin: Bytes,
    pub kmax: Bytes,
    pub pmax: Probability,
}

/// A curve of which any part may be left out, in a file or on a device.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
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
    pub fn check(&self) -> Result<(), String> {
        if let Some((kmin, kmax)) = self.kmin.zip(self.kmax).filter(|(kmin, kmax)| kmin > kmax) {
            return Err(format!("kmin ({kmin}) is above kmax ({kmax}): lower kmin or raise kmax"));
        }
        match self.pmax {
            Some(pmax) if pmax > Probability::CERTAIN => {
                Err(format!("pmax ({pmax}) is above 100%"))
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

impl EcnLimits {
    /// Refuses what the switch cannot hold exactly. Nothing is rounded behind the user's back.
    pub fn check(&self, ecn: &PartialEcn) -> Result<(), String> {
        ecn.check()?;
        let Self { max_threshold, threshold_step, pmax_step } = *self;
        for threshold in [ecn.kmin, ecn.kmax].into_iter().flatten() {
            if threshold > max_threshold {
                return Err(format!("{threshold} is above the switch's limit of {max_threshold}"));
            }
            if !threshold.0.is_multiple_of(threshold_step.0) {
                return Err(format!("{threshold} is not a multiple of {threshold_step}"));
            }
        }
        match ecn.pmax {
            Some(pmax) if !pmax.0.is_multiple_of(pmax_step.0) => {
                Err(format!("the switch holds pmax in steps of {pmax_step}, and {pmax} is not one"))
            }
            _ => Ok(()),
        }
    }
}
