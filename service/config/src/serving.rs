//! The `serve` and `history` sections.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use weir_formats::yaml::{Located, Text};
use weir_model::{
    history::Retention,
    input::{InputError, Invalid, Source},
    invalid,
    units::{Bytes, Nanos},
};

#[derive(Clone, PartialEq, Eq)]
pub struct ServeConfig {
    pub listen: SocketAddr,
    pub interval: Duration,
    /// The certificate chain and its key.
    pub tls: Option<[PathBuf; 2]>,
    pub tokens: Option<PathBuf>,
    pub all_priorities: bool,
    /// For how long one step of a task may run before the task is restarted.
    pub task_timeout: Duration,
}

/// SIGHUP reloads the configuration and all that it names. One with an error is logged, and the old one stays. Changing
/// `listen`, `state_dir` or `workers`, or switching `tls` or `history` on or off, takes a restart.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServeSection {
    /// Any address but loopback needs both `tls` and `tokens`. Default: `127.0.0.1:9740`.
    listen: Option<Text<SocketAddr>>,
    /// From 100ms to 1h. A poll that comes due while the last is running is skipped, and counted. Default: `5s`.
    interval: Option<Text<Nanos>>,
    /// The server's certificate.
    tls: Option<Tls>,
    /// The file of tokens' hashes, which `weir tokens` keeps. Without it, anyone on this machine may read and its
    /// agents may report, but nobody may write or report jobs.
    tokens: Option<PathBuf>,
    /// Export every priority, with no limit on a port's series. Default: `false`.
    all_priorities: bool,
    /// How long one of the server's tasks may work on one step before it counts as hung, and is restarted. Default:
    /// `10m`.
    task_timeout: Option<Text<Nanos>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tls {
    /// A PEM file.
    certificate: PathBuf,
    /// A PEM file.
    key: PathBuf,
}

/// Counters are cumulative, so thinning keeps totals exact. It also keeps the peaks of queues, and both sides of each
/// reset, gap and change of settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistorySection {
    /// Default: `true`.
    enabled: Option<bool>,
    /// For how long every poll is kept. Default: `1d`.
    full: Option<Text<Nanos>>,
    /// For how long one poll in each `thinned_interval` is kept. Default: `30d`.
    thinned: Option<Text<Nanos>>,
    /// Default: `1m`.
    thinned_interval: Option<Text<Nanos>>,
    /// At this size history is thinned early, and then to 5, 15 and 60 times `thinned_interval`, the oldest most. The
    /// newest readings stay whole in a quarter of the room. Only then are the oldest deleted. Default: `50GiB`.
    max_size: Option<Text<Bytes>>,
    /// How much of the disk it leaves free. Below that, `weir_history_failing` is 1 and polling goes on: agents keep
    /// their readings, and those of polled switches are dropped and counted. Default: `256MiB`.
    min_free: Option<Text<Bytes>>,
}

impl ServeSection {
    pub(crate) fn resolve(
        given: Option<Located<Self>>,
        source: &Source,
        folder: &Path,
    ) -> Result<ServeConfig, InputError> {
        let Located { line, value: serve } =
            given.unwrap_or(Located { line: 1, value: Self::default() });
        let interval = serve.interval.map_or(Nanos::seconds(5), |Text(interval)| interval);
        let task_timeout = serve.task_timeout.map_or(Nanos::seconds(600), |Text(time)| time);
        let serving = ServeConfig {
            listen: serve
                .listen
                .map_or((Ipv4Addr::LOCALHOST, 9740).into(), |Text(address)| address),
            interval: interval.into(),
            tls: serve.tls.map(|tls| [tls.certificate, tls.key].map(|file| folder.join(file))),
            tokens: serve.tokens.map(|file| folder.join(file)),
            all_priorities: serve.all_priorities,
            task_timeout: task_timeout.into(),
        };
        if !(Nanos::millis(100)..=Nanos::seconds(3600)).contains(&interval) {
            return Err(source.error(line, "`interval` must be from 100ms to 1h"));
        } else if !(Nanos::seconds(1)..=Nanos::seconds(86_400)).contains(&task_timeout) {
            return Err(source.error(line, "`task_timeout` must be from 1s to 1d"));
        }
        serving.check().map_err(|why| source.error(line, why)).map(|()| serving)
    }
}

impl ServeConfig {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.listen.ip().is_loopback() || (self.tls.is_some() && self.tokens.is_some()) {
            return Ok(());
        }
        Err(invalid!(
            "to listen on {}, beyond this machine, `serve` needs both `tls` and `tokens`",
            self.listen
        ))
    }
}

impl HistorySection {
    pub(crate) fn resolve(
        given: Option<Located<Self>>,
        source: &Source,
    ) -> Result<Option<Retention>, InputError> {
        let (Located { line, value: section }, default) =
            (given.unwrap_or(Located { line: 1, value: Self::default() }), Retention::default());
        let retention = Retention {
            full: section.full.map_or(default.full, |given| given.0),
            thinned: section.thinned.map_or(default.thinned, |given| given.0),
            thinned_interval: section
                .thinned_interval
                .map_or(default.thinned_interval, |given| given.0),
            max_size: section.max_size.map_or(default.max_size, |given| given.0),
            min_free: section.min_free.map_or(default.min_free, |given| given.0),
        };
        if retention.max_size < Bytes::mebibytes(1) {
            return Err(source.error(
                line,
                "`max_size` must be at least 1MiB; to keep no history, say `enabled: false`",
            ));
        }
        Ok((section.enabled != Some(false)).then_some(retention))
    }
}
