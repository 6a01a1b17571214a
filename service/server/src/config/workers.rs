//! The `workers` section: the NATS through which polls and searches are shared out.

use std::path::PathBuf;

use serde::Deserialize;
use weir_model::{
    input::InputError,
    yaml::{Located, Words},
};
use weir_workers::{Access, PoolName};

use super::credentials::Secret;
use crate::Config;

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    nats: Words,
    ca: Option<PathBuf>,
    secret: Option<Secret>,
    user: Option<String>,
    pool: Option<String>,
}

impl Config {
    /// Reads its secret. Nothing, without `workers`.
    pub fn nats(&self) -> Result<Option<Access>, InputError> {
        let Some(Located { line, value: given }) = &self.workers else { return Ok(None) };
        let secret = given.secret.as_ref().map(|secret| secret.read(&self.folder)).transpose();
        let access = secret.and_then(|secret| {
            let ca = given.ca.as_ref().map(|file| self.folder.join(file));
            let access =
                Access { urls: given.nats.0.clone(), ca, secret, user: given.user.clone() };
            access.check().map(|()| access)
        });
        access.map(Some).map_err(|why| self.source.error(*line, why))
    }

    /// Each site's server has its own by default, so that they can share one NATS.
    pub fn pool(&self) -> Option<PoolName> {
        let given = self.workers.as_ref()?.value.pool.as_ref();
        Some(PoolName::new(given.or(self.sites.own.first()).map_or("main", String::as_str)))
    }

    pub(crate) fn workers_section(&self) -> Option<Section> {
        self.workers.as_ref().map(|given| given.value.clone())
    }
}
