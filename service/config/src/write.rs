//! The key `write`.

use std::{collections::BTreeMap, num::NonZeroUsize};

use schemars::JsonSchema;
use serde::Deserialize;
use weir_formats::yaml::Located;
use weir_model::{
    input::{InputError, Source},
    plan::ChangeKind,
};
use weir_rollout::{Approval, Bounds, Policy};

use crate::credentials::Credentials;

/// None of these holds back an undo or a rollback, for as long as `write` itself is there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Write {
    /// The kinds of change that may be written: `ecn`, `dcqcn`, `routes`, `rate`, `ports`, `nodes` and `jobs`.
    #[schemars(with = "String")]
    allow: Vec<ChangeKind>,
    /// The login for `apply`, `rollback` and loops on `auto`. No other command opens its secret. Default: each device's
    /// own.
    pub(crate) credentials: Option<Located<Credentials>>,
    /// The lowest and highest value of any knob, `kmin`, `kmax` or `pmax`, such as `{kmin: [50KB, 2MB]}`. Each takes
    /// the place of that setting's tested range. While a part of the curve is bounded, marking cannot be switched off.
    #[serde(default)]
    bounds: BTreeMap<String, Located<Vec<String>>>,
    /// With `required`, each apply needs its own `weir approve`. With `second-person`, that must come from somebody who
    /// has not made the plan. Default: none is needed.
    #[serde(default)]
    #[schemars(with = "String")]
    approval: Approval,
    /// The most devices that are changed in one wave.
    max_wave: Option<NonZeroUsize>,
}

impl Write {
    pub(crate) fn policy(&self, source: &Source) -> Result<Policy, InputError> {
        let mut bounds = Bounds::default();
        for (name, Located { line, value }) in &self.bounds {
            bounds.add(name, value).map_err(|why| source.error(*line, why))?;
        }
        Ok(Policy {
            is_read_only: false,
            allow: self.allow.clone(),
            bounds,
            approval: self.approval,
            max_wave: self.max_wave,
        })
    }
}
