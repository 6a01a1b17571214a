//! The `serve` and `history` sections.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use weir_model::{
    history::Retention,
    input::{InputError, Source},
    units::{Bytes, Nanos},
    yaml::{Located, Text},
};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Serving {
    pub(crate) listen: SocketAddr,
    pub(crate) interval: Duration,
    /// The certificate chain and its key.
    pub(crate) tls: Option<[PathBuf; 2]>,
    pub(crate) tokens: Option<PathBuf>,
    pub(crate) all_priorities: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Serve {
    listen: Option<Text<SocketAddr>>,
    interval: Option<Text<Nanos>>,
    tls: Option<Tls>,
    tokens: Option<PathBuf>,
    all_priorities: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    certificate: PathBuf,
    key: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keeping {
    enabled: Option<bool>,
    full: Option<Text<Nanos>>,
    thinned: Option<Text<Nanos>>,
    thinned_interval: Option<Text<Nanos>>,
    max_size: Option<Text<Bytes>>,
    min_free: Option<Text<Bytes>>,
}

impl Serve {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
        folder: &Path,
    ) -> Result<Serving, InputError> {
        let Located { line, value: serve } =
            given.unwrap_or(Located { line: 1, value: Self::default() });
        let interval = serve.interval.map_or(Nanos::seconds(5), |Text(interval)| interval);
        let serving = Serving {
            listen: serve
                .listen
                .map_or((Ipv4Addr::LOCALHOST, 9740).into(), |Text(address)| address),
            interval: interval.into(),
            tls: serve.tls.map(|tls| [tls.certificate, tls.key].map(|file| folder.join(file))),
            tokens: serve.tokens.map(|file| folder.join(file)),
            all_priorities: serve.all_priorities,
        };
        if !(Nanos::millis(100)..=Nanos::seconds(3600)).contains(&interval) {
            return Err(source.error(line, "`interval` must be from 100ms to 1h"));
        }
        serving.check().map_err(|why| source.error(line, why)).map(|()| serving)
    }
}

impl Serving {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.listen.ip().is_loopback() || (self.tls.is_some() && self.tokens.is_some()) {
            return Ok(());
        }
        Err(format!(
            "to listen on {}, beyond this machine, `serve` needs both `tls` and `tokens`",
            self.listen
        ))
    }
}

impl Keeping {
    pub(super) fn settle(
        given: Option<Located<Self>>,
        source: &Source,
    ) -> Result<Option<Retention>, InputError> {
        let (Located { line, value: keeping }, usual) =
            (given.unwrap_or(Located { line: 1, value: Self::default() }), Retention::default());
        let retention = Retention {
            full: keeping.full.map_or(usual.full, |given| given.0),
            thinned: keeping.thinned.map_or(usual.thinned, |given| given.0),
            thinned_interval: keeping
                .thinned_interval
                .map_or(usual.thinned_interval, |given| given.0),
            max_size: keeping.max_size.map_or(usual.max_size, |given| given.0),
            min_free: keeping.min_free.map_or(usual.min_free, |given| given.0),
        };
        if retention.max_size < Bytes::mebibytes(1) {
            return Err(source.error(
                line,
                "`max_size` must be at least 1MiB; to keep no history, say `enabled: false`",
            ));
        }
        Ok((keeping.enabled != Some(false)).then_some(retention))
    }
}
