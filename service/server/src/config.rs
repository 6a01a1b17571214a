//! The configuration in force, with the files that it names.

use std::{net::SocketAddr, path::Path, sync::Arc};

use axum_server::tls_rustls::RustlsConfig;
use tokio::sync::watch;
use weir_api::{Failure, peers::Peers};
use weir_app::{fleet, tokens::Tokens};
use weir_config::Config;
use weir_inspection::report::Waivers;
use weir_rollout::{Journal, JournalError};

/// It changes at each reload.
pub(crate) type ConfigWatch = watch::Receiver<Arc<LoadedConfig>>;

pub(crate) struct LoadedConfig {
    pub(crate) config: Arc<Config>,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) waivers: Waivers,
    pub(crate) peers: Peers,
}

impl LoadedConfig {
    pub(crate) fn new(mut config: Config, listen: Option<SocketAddr>) -> Result<Self, Failure> {
        config.serve.listen = listen.unwrap_or(config.serve.listen);
        config.serve.check()?;
        // Whatever else is wrong with the journal is an alarm, and must not stop polling and paging.
        if let Err(newer @ JournalError::Newer { .. }) = Journal::open_if_there(&config.state_dir) {
            return Err(newer.into());
        }
        fleet::for_loops(&config)?;
        let peers = fleet::peers(&config);
        if let Some(error) = peers.0.iter().find_map(|peer| peer.client.as_ref().err()) {
            return Err(error.clone().into());
        }
        let tokens = config.serve.tokens.as_deref().map(Tokens::load).transpose()?;
        Ok(Self { tokens, waivers: config.waivers()?, peers, config: config.into() })
    }

    pub(crate) async fn tls(&self) -> Result<Option<RustlsConfig>, Failure> {
        let Some([certificate, key]) = &self.config.serve.tls else { return Ok(None) };
        let unusable = |error| {
            Failure::usage(format!("{} and {}: {error}", certificate.display(), key.display()))
        };
        RustlsConfig::from_pem_file(certificate, key).await.map(Some).map_err(unusable)
    }
}

/// Opens all that a server would, besides its state and its port.
pub async fn check_config(file: &Path) -> Result<(), Failure> {
    LoadedConfig::new(Config::load(file)?, None)?.tls().await.map(drop)
}

/// The receivers, whose messages link to `url` unless the configuration gives another.
pub(crate) fn receivers(config: &Config, url: &str) -> Result<Vec<weir_paging::Receiver>, Failure> {
    let mut receivers = config.receivers()?;
    for receiver in &mut receivers {
        receiver.link = receiver.link.take().or(url.parse().ok());
    }
    Ok(receivers)
}
