//! `weir worker`, and the flags that `weir tune` shares with it.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, value_parser};
use serde_json::json;
use weir_server::{Exit, Failure};
use weir_workers::{Access, Nats, work};

use crate::{
    context::Context,
    output::{count, note},
    signals::Stop,
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Runs of the twin at once [default: the number of cores]
    #[arg(long, value_parser = value_parser!(u16).range(1..=512))]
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
    let nats = nats.connect().await?.ok_or_else(|| Failure::usage("give --nats"))?;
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
    context.print(
        || json!({"threads": threads}),
        || format!("Working, on {}.", count(threads, "thread")),
    );
    let runs = work(nats, threads, stopping, warn).await;
    note("stopped", &format!("after {}", count(runs as usize, "run")));
    Ok(Exit::Done)
}

pub(super) fn warn(why: &str) {
    note("warning", why);
}

impl NatsFlags {
    /// Nothing, without `--nats`.
    pub(super) async fn connect(&self) -> Result<Option<Nats>, Failure> {
        if self.urls.is_empty() {
            return Ok(None);
        }
        let access = Access {
            urls: self.urls.clone(),
            ca: self.nats_ca.clone(),
            secret: self.nats_secret.clone(),
            user: self.nats_user.clone(),
        };
        access.check().map_err(Failure::usage)?;
        access.connect().await.map(Some).map_err(Failure::incomplete)
    }
}
