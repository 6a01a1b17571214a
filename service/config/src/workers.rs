//! The `workers` section: the NATS through which polls and searches are shared out.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;
use weir_formats::yaml::{Located, Words};
use weir_model::input::InputError;
use weir_workers::{Access, PoolName};

use crate::{credentials::Secret, file::ConfigFile};

#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    /// The servers of one NATS cluster, 2.9 or later with JetStream. `nats://`, which has no TLS, is taken only for
    /// loopback.
    nats: Words,
    /// Their certificates' authority. Default: the system's.
    ca: Option<PathBuf>,
    /// A secret: a `.creds` file or a token; or with `user`, the password.
    secret: Option<Secret>,
    /// For a login with a password.
    user: Option<String>,
    /// Which workers poll for this server. Servers that share a NATS need different ones. Default: its first site, or
    /// `main`.
    pool: Option<String>,
}

pub struct WorkersConfig {
    /// Each site's server has its own by default, so that they can share one NATS.
    pub pool: PoolName,
    section: Located<Section>,
    file: Arc<ConfigFile>,
}

impl WorkersConfig {
    pub(crate) fn new(
        section: Located<Section>,
        file: Arc<ConfigFile>,
        site: Option<&String>,
    ) -> Self {
        let pool =
            PoolName::new(section.value.pool.as_ref().or(site).map_or("main", String::as_str));
        Self { pool, section, file }
    }

    /// Says how to reach NATS, and reads its secret.
    pub fn nats(&self) -> Result<Access, InputError> {
        let (Located { line, value: given }, ConfigFile { source, folder }) =
            (&self.section, &*self.file);
        let secret = given.secret.as_ref().map(|secret| secret.read(folder)).transpose();
        let access = Access {
            urls: given.nats.0.clone(),
            ca: given.ca.as_ref().map(|file| folder.join(file)),
            secret: secret.map_err(|why| source.error(*line, why))?,
            user: given.user.clone(),
        };
        access.check().map(|()| access).map_err(|why| source.error(*line, why))
    }
}

impl PartialEq for WorkersConfig {
    fn eq(&self, other: &Self) -> bool {
        (&self.pool, &self.section.value) == (&other.pool, &other.section.value)
    }
}
