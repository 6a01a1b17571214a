//! `weir serve`.

use std::net::SocketAddr;

use clap::Args;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use weir_api::{Exit, Failure};
use weir_server::Server;

use crate::{context::Context, signals::Stop};

#[derive(Args)]
#[command(
    after_help = "SIGHUP reloads the configuration, the topology, the receivers, the tokens and the certificate."
)]
pub(crate) struct Arguments {
    /// In place of the configuration's [default: 127.0.0.1:9740]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let config = context.load_config()?;
    let (mut stop, mut hangup) =
        (Stop::listen()?, signal(SignalKind::hangup()).map_err(Failure::incomplete)?);
    let server = Server::start(config, arguments.listen).await?;
    context.print(
        || json!({"url": server.url}),
        || format!("Serving {0}: the map is there, and the metrics at {0}/metrics", server.url),
    );
    loop {
        tokio::select! {
            _ = hangup.recv() => server.reload().await,
            () = stop.requested() => break,
        }
    }
    server.stop().await;
    Ok(Exit::Done)
}
