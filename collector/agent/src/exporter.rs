//! `/metrics`, for a Prometheus that scrapes each node. A scrape never touches a device.

use std::{io, net::SocketAddr, time::Duration};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use tokio::{net::TcpListener, sync::watch};
use weir_local::metrics::{self, Family, Scrape};
use weir_model::reading::Reading;

#[derive(Default)]
pub(crate) struct Latest {
    /// Absent if the poll failed.
    pub(crate) reading: Option<Reading>,
    pub(crate) duration: Duration,
    pub(crate) waiting: usize,
    pub(crate) dropped: u64,
}

/// Gives the address that it got.
pub(crate) async fn start(
    address: SocketAddr,
    latest: watch::Receiver<Latest>,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(address).await?;
    let bound = listener.local_addr()?;
    let scrape = async move || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], render(&latest.borrow()));
    let routes =
        Router::new().route("/metrics", get(scrape)).route("/healthz", get(async || "ok\n"));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(bound)
}

fn render(Latest { reading, duration, waiting, dropped }: &Latest) -> String {
    let unavailable = reading.as_ref().map_or(0, |reading| reading.unavailable.len());
    let families = vec![
        Family::single(
            "weir_agent_up",
            "1 if the last poll succeeded",
            f64::from(reading.is_some()),
        ),
        Family::single(
            "weir_agent_unavailable",
            "Things that the last poll could not read",
            unavailable as f64,
        ),
        Family::single(
            "weir_agent_poll_duration_seconds",
            "How long the last poll took",
            duration.as_secs_f64(),
        ),
        Family::single(
            "weir_agent_backlog_readings",
            "Readings that the server does not have yet",
            *waiting as f64,
        ),
        Family::single(
            "weir_agent_dropped_readings_total",
            "Readings given up for want of room",
            *dropped as f64,
        ),
    ];
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = Scrape {
        readings: reading.iter().cloned().collect(),
        families,
        all_priorities: false,
        topology: None,
    }
    .encode(&mut text);
    text
}
