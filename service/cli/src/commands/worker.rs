//! `weir worker`, and the flags that `weir tune` shares with it.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, value_parser};
use serde_json::json;
use tokio::signal::unix::{self, Signal, SignalKind};
use weir_api::{Exit, Failure};
use weir_formats::read_secret;
use weir_server::shards::Shard;
use weir_workers::{Access, Nats, work};

use crate::{
    context::Context,
    output::{count, note},
    signals::Stop,
};

#[derive(Args)]
#[command(
    after_help = "With a --config that has `workers`, it also polls that server's switches. SIGHUP reloads it."
)]
pub(crate) struct Arguments {
    /// Runs of the twin at once. With 0 it only polls [default: the number of cores]
    #[arg(long, value_parser = value_parser!(u16).range(0..=512))]
    threads: Option<u16>,
    #[command(flatten)]
    nats: NatsFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Workers")]
pub(super) struct NatsFlags {
    /// The NATS servers through which runs of the twin are shared out, as tls://HOST:PORT
    #[arg(
        long = "nats",
        env = "WEIR_NATS",
        hide_env_values = true,
        value_delimiter = ',',
        value_name = "URL"
    )]
    urls: Vec<String>,
    /// The authority of their certificates [default: the system's]
    #[arg(long, env = "WEIR_NATS_CA_FILE", value_name = "FILE")]
    nats_ca: Option<PathBuf>,
    /// A .creds file; or one with a token, or with the password of --nats-user
    #[arg(long, env = "WEIR_NATS_SECRET_FILE", value_name = "FILE")]
    nats_secret: Option<PathBuf>,
    /// Where NATS has users with passwords
    #[arg(long, env = "WEIR_NATS_USER", value_name = "NAME", requires = "nats_secret")]
    nats_user: Option<String>,
}

pub(crate) async fn run(
    Arguments { threads, nats }: Arguments,
    context: &Context,
) -> Result<Exit, Failure> {
    let mut signal = Stop::listen()?;
    let config = context.service.config()?;
    let access = match (nats.access()?, &config) {
        (None, Some(config)) => config.workers.as_ref().map(|it| it.nats()).transpose()?,
        (given, _) => given,
    };
    let access =
        access.ok_or_else(|| Failure::usage("give --nats, or a --config that has `workers`"))?;
    let polling = config
        .and_then(|config| Some((config.workers.as_ref()?.pool.clone(), config)))
        .map(|(pool, config)| Shard::new(config).map(|shard| (shard, pool)))
        .transpose()?;
    if polling.is_none() && threads == Some(0) {
        return Err(Failure::usage(
            "with --threads 0 it has nothing to do: give a --config that has `workers`",
        ));
    }
    let hangup = unix::signal(SignalKind::hangup()).map_err(Failure::incomplete)?;
    let nats = access.connect().await.map_err(Failure::incomplete)?;
    let threads = threads.map_or_else(
        || std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
        usize::from,
    );
    let (stop, stopping) = tokio::sync::watch::channel(false);
    tokio::spawn(async move {
        signal.requested().await;
        stop.send_replace(true);
        signal.requested().await;
        std::process::exit(130);
    });
    let pool = polling.as_ref().map(|(_, pool)| pool.to_string());
    let duty =
        pool.as_ref().map_or(String::new(), |pool| format!(", and polling in the pool {pool}"));
    context.print(
        || json!({"threads": threads, "pool": pool}),
        || format!("Working, on {}{duty}.", count(threads, "thread")),
    );
    let poll = async {
        let Some((shard, pool)) = polling else { return };
        tokio::select! {
            () = shard.clone().poll(nats.clone(), pool, stopping.clone()) => {}
            () = keep_reloading(&shard, hangup, context) => {}
        }
    };
    let (runs, ()) = tokio::join!(work(nats.clone(), threads, stopping.clone()), poll);
    note("stopped", &format!("after {}", count(runs as usize, "run")));
    Ok(Exit::Done)
}

async fn keep_reloading(shard: &Shard, mut hangup: Signal, context: &Context) {
    while hangup.recv().await.is_some() {
        match context.load_config().and_then(|config| Ok(shard.reload(&config)?)) {
            Ok(()) => note("note", "reloaded"),
            Err(failure) => note("error", &format!("not reloaded: {}", failure.message)),
        }
    }
}

impl NatsFlags {
    /// Returns `None` without `--nats`.
    pub(super) async fn connect(&self) -> Result<Option<Nats>, Failure> {
        let Some(access) = self.access()? else { return Ok(None) };
        access.connect().await.map(Some).map_err(Failure::incomplete)
    }

    fn access(&self) -> Result<Option<Access>, Failure> {
        if self.urls.is_empty() {
            return Ok(None);
        }
        let secret = self.nats_secret.as_deref().map(read_secret).transpose()?;
        let access = Access {
            urls: self.urls.clone(),
            ca: self.nats_ca.clone(),
            secret,
            user: self.nats_user.clone(),
        };
        access.check().map(|()| Some(access)).map_err(Failure::usage)
    }
}
