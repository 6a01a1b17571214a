//! The routes that read what only a running server has.

use std::io::Write;

use axum::{http::StatusCode, response::Response};
use weir_api::{
    DAMAGED_HEADER, Failure,
    fabric::*,
    routes::*,
    sites::{PEER_VERSION, SiteReport},
};
use weir_app::LiveState;
use weir_local::clock::steady_now;
use weir_model::{
    finding::{Coverage, Inspection},
    history::{self, Query},
    rates::Tracker,
    reading::Snapshot,
    selection::Selection,
    topology::PortName,
    units::Nanos,
};

use super::{
    answers::{ApiError, blocking, large_answer_permit, streamed},
    call::Call,
};
use crate::metrics::{self, parts::Part};

/// Clients limit the number of headers.
const MAX_DAMAGED_NAMED: usize = 50;

pub(super) async fn ready(Call { server, .. }: Call<Ready>) -> (StatusCode, String) {
    match server.devices.unpolled().iter().filter(|(_, is_agent)| !is_agent).count() {
        0 => (StatusCode::OK, "ready\n".to_owned()),
        count => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("{count} devices are yet to be polled\n"))
        }
    }
}

pub(super) async fn metrics(
    Call { server, params, .. }: Call<Metrics>,
) -> Result<Response, ApiError> {
    let part: Option<Part> = params.part.as_deref().map(str::parse).transpose()?;
    let permit = large_answer_permit().await?;
    let (mut scrape, permit) =
        blocking(async move || Ok((metrics::scrape(&server), permit))).await?;
    part.into_iter().for_each(|part| part.narrow(&mut scrape));
    Ok(streamed(weir_local::metrics::CONTENT_TYPE, permit, |out| scrape.encode(out).is_ok()))
}

/// Lists the agents that serve `/metrics` themselves, reachable or not.
pub(super) async fn discovery(call: Call<Discovery>) -> Result<Vec<ScrapeTarget>, Failure> {
    Ok(call.server.devices.each(&Selection::default(), |state| {
        let labels = [
            ("__meta_weir_device", state.device.name.clone()),
            ("__meta_weir_site", state.device.site.clone().unwrap_or_default()),
        ];
        Some(ScrapeTarget { targets: [state.exporter.clone()?], labels: labels.into() })
    }))
}

pub(super) async fn status(Call { server, .. }: Call<GetStatus>) -> Result<ServerStatus, Failure> {
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        coverage: Coverage::of(&server.devices.snapshot(&Selection::default())),
        history: server.devices.history.as_ref().map(|history| history.health()),
        paging: serde_json::json!(server.pager.health()),
        peers: server.borders.statuses(&server.loaded()),
        workers: metrics::shards(&server),
    })
}

pub(super) async fn snapshot(call: Call<GetSnapshot>) -> Result<Snapshot, Failure> {
    let mut snapshot = call.server.devices.filtered(&call.params)?;
    call.server.loaded().config.devices.sort(&mut snapshot);
    Ok(snapshot)
}

pub(super) async fn ports(
    Call { server, params, .. }: Call<GetPorts>,
) -> Result<WorstPorts, Failure> {
    let rates = server.devices.rates(&params.devices.selection()?);
    Ok(WorstPorts::new(&server.devices.filtered(&params.devices)?, &rates, &params))
}

pub(super) async fn inspection(call: Call<GetInspection>) -> Result<Inspection, Failure> {
    call.server.inspection()
}

pub(super) async fn border(
    Call { server, app, .. }: Call<PeerBorder>,
) -> Result<SiteReport, Failure> {
    let interval = app.config.serve.interval;
    Ok(SiteReport {
        version: PEER_VERSION,
        sites: app.config.sites.own.clone(),
        interval: Nanos(interval.as_nanos() as u64),
        border: server.borders.own(interval).map_err(Failure::incomplete)?,
        frozen: server.fabric.latest().and_then(|state| state.journal.frozen.clone()),
    })
}

pub(super) async fn history(
    Call { server, params, .. }: Call<GetHistory>,
) -> Result<Response, ApiError> {
    let ports = params.ports.iter().flat_map(|list| list.split(',')).map(str::parse);
    let filter = DeviceFilter { devices: params.devices, ..DeviceFilter::default() };
    let query = Query {
        ports: ports.collect::<Result<_, _>>()?,
        devices: filter.selection()?.names.into_iter().collect(),
        ..params.range.query(steady_now())?
    };
    let permit = large_answer_permit().await?;
    let (history::Answer { snapshots, damaged }, permit) =
        blocking(async move || Ok((server.history(&query)?, permit))).await?;
    let mut response = streamed("application/x-ndjson", permit, move |out| {
        snapshots.iter().all(|line| {
            serde_json::to_writer(&mut *out, line).is_ok() && out.write_all(b"\n").is_ok()
        })
    });
    for name in damaged.iter().filter_map(|name| name.parse().ok()).take(MAX_DAMAGED_NAMED) {
        response.headers_mut().append(DAMAGED_HEADER, name);
    }
    Ok(response)
}

pub(super) async fn series(
    Call { server, params, .. }: Call<GetSeries>,
) -> Result<Series, Failure> {
    let ports = [PortName::new(params.device, params.port)].into();
    let query = Query { ports, ..params.range.query(steady_now())? };
    let (history::Answer { snapshots, damaged }, mut tracker) =
        (server.history(&query)?, Tracker::default());
    let point = |Snapshot { time, readings, .. }| SeriesPoint {
        time,
        rates: readings.first().and_then(|reading| tracker.update(reading).loads().next()),
    };
    Ok(Series { points: snapshots.into_iter().map(point).collect(), damaged })
}
