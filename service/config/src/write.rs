//! The key `write`.

use std::{collections::BTreeMap, num::NonZeroUsize};

use serde::Deserialize;
use weir_formats::yaml::Located;
use weir_model::{
    input::{InputError, Source},
    plan::ChangeKind,
};
use weir_rollout::{Approval, Bounds, Policy};

use crate::credentials::Credentials;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Write {
    allow: Vec<ChangeKind>,
    pub(crate) credentials: Option<Located<Credentials>>,
    #[serde(default)]
    bounds: BTreeMap<String, Located<Vec<String>>>,
    #[serde(default)]
    approval: Approval,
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
