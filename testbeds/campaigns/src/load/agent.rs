//! Plays `weir-agent`: one connection, and one reading at a time.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::{SinkExt, StreamExt};
use tokio::time::{MissedTickBehavior, sleep};
use tokio_tungstenite::{
    connect_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};
use weir_local::messages::{Down, Hello, PATH, Packer, Up, VERSION};
use weir_model::{
    reading::{Reading, steady_now},
    units::Nanos,
};

use super::{Device, traffic};

pub(super) async fn report(
    device: Device,
    server: SocketAddr,
    delay: Duration,
    interval: Duration,
) -> Result<()> {
    sleep(delay).await;
    let config = WebSocketConfig::default().read_buffer_size(4096);
    let (mut socket, _) =
        connect_async_with_config(format!("ws://{server}{PATH}"), Some(config), true).await?;
    let message = |up: Up| serde_json::to_string(&up).map(Message::text);
    let hello = Hello {
        version: VERSION,
        name: device.name(),
        time: steady_now(),
        interval: Nanos(interval.as_nanos() as u64),
        metrics_port: None,
    };
    socket.send(message(Up { hello: Some(hello), ..Up::default() })?).await?;

    let (description, keys) = (Arc::new(device.describe()), device.kind.keys());
    let (mut packer, mut clock) = (Packer::default(), tokio::time::interval(interval));
    // As the agent does, so that a slow server shows as readings that are missing.
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        clock.tick().await;
        let (time, counters) = (steady_now(), device.counters(&keys, traffic::millis()));
        let packed = packer.pack(&Reading::new(description.clone(), time, counters), false);
        socket.send(message(Up { reading: Some(packed), ..Up::default() })?).await?;
        let answer = socket.next().await.context("the server hung up")??;
        let down: Down = serde_json::from_str(answer.to_text()?)?;
        ensure!(down.received == Some(time), "{} was refused: {:?}", device.name(), down.refusal);
    }
}
