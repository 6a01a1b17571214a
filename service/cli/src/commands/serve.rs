//! `weir serve`.

use std::{io::ErrorKind, net::SocketAddr, sync::Arc};

use clap::Args;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use weir_history::Store;
use weir_model::history::History;
use weir_server::{Exit, Failure, Server};

use crate::{context::Context, output::note, signals::Stop};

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
    let config = context.required_config()?;
    let (mut stop, mut hangup) =
        (Stop::listen()?, signal(SignalKind::hangup()).map_err(Failure::incomplete)?);
    let folder = config.history_dir();
    let history = match config.retention.map(|retention| Store::open(&folder, retention)) {
        Some(Err(error)) if error.kind() == ErrorKind::StorageFull => {
            note("warning", &format!("{}: {error}: this run keeps no history", folder.display()));
            None
        }
        opened => opened.transpose().map_err(Failure::unwritable(&folder))?,
    };
    let server = Server::start(
        config,
        arguments.listen,
        history.map(|store| Arc::new(store) as Arc<dyn History>),
    )
    .await?;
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
