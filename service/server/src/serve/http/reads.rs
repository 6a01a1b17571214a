//! The routes that only read.

use std::{io::Write, sync::Arc};

use axum::{Json, extract::State, response::Response};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_local::metrics;
use weir_model::{
    history::{self, Query, parse_time},
    load::{Order, PortLoad},
    rates::Tracker,
    reading::{Snapshot, steady_now},
    selection::Selection,
    topology::PortName,
};

use super::{
    Context,
    answers::{Asked, in_turn, json, streamed},
};
use crate::{
    Failure, Narrowing, Rules,
    client::DAMAGED_HEADER,
    operations::Coverage,
    serve::{Shared, health, map, parts::Part},
};

/// Clients limit the number of headers.
const MAX_DAMAGED_NAMED: usize = 50;

type Answer = Result<Response, Failure>;

#[derive(Deserialize)]
pub(super) struct Ranking {
    #[serde(default)]
    order: Order,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Span {
    since: Option<String>,
    until: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Ports {
    ports: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Share {
    part: Option<Part>,
}

pub(super) async fn metrics(State(shared): Context, Asked(Share { part }): Asked<Share>) -> Answer {
    let (mut scrape, turn) = in_turn(&shared, |shared| Ok(health::scrape(shared))).await?;
    if let Some(part) = part {
        part.narrow(&mut scrape);
    }
    Ok(streamed(metrics::CONTENT_TYPE, turn, |out| scrape.encode(out).is_ok()))
}

/// The agents that serve `/metrics` themselves, reachable or not.
pub(super) async fn discovery(State(shared): Context) -> Json<Vec<Value>> {
    Json(shared.fabric.each(&Selection::default(), |watch| {
        let labels = json!({"__meta_weir_device": watch.device.name, "__meta_weir_site": watch.device.site.as_deref().unwrap_or_default()});
        Some(json!({"targets": [watch.exporter.as_ref()?], "labels": labels}))
    }))
}

pub(super) async fn status(State(shared): Context) -> Json<Value> {
    let coverage = Coverage::of(&shared.fabric.snapshot(&Selection::default()));
    let history = shared.fabric.history.as_ref().map(|history| history.health());
    let (peers, workers) = (shared.borders.standings(&shared.settings()), health::shards(&shared));
    let paging = tokio::task::spawn_blocking(move || shared.watchman.pager.health()).await.ok();
    let version = env!("CARGO_PKG_VERSION");
    Json(
        json!({"version": version, "coverage": coverage, "history": history, "paging": paging, "peers": peers, "workers": workers}),
    )
}

pub(super) async fn snapshot(State(shared): Context, Asked(narrowing): Asked<Narrowing>) -> Answer {
    json(&shared, move |shared| narrowed(shared, &narrowing)).await
}

pub(super) async fn ports(
    State(shared): Context,
    Asked(narrowing): Asked<Narrowing>,
    Asked(ranking): Asked<Ranking>,
) -> Answer {
    json(&shared, move |shared| {
        let coverage = Coverage::of(&narrowed(shared, &narrowing)?);
        let rates = shared.fabric.each(&narrowing.selection()?, |watch| watch.rates.clone());
        let mut ports: Vec<PortLoad> = rates.iter().flat_map(|rates| rates.loads()).collect();
        ranking.order.sort(&mut ports);
        ports.truncate(ranking.limit.unwrap_or(100));
        Ok(json!({"time": steady_now(), "coverage": coverage, "ports": ports}))
    })
    .await
}

pub(super) async fn topology(State(shared): Context) -> Answer {
    json(&shared, |shared| Ok(json!({"yaml": shared.topology()?.to_yaml()}))).await
}

pub(super) async fn rules(State(shared): Context) -> Json<Rules> {
    let settings = shared.settings();
    Json(Rules::new(&settings.config, settings.waivers.clone()))
}

pub(super) async fn intended(State(shared): Context) -> Answer {
    json(&shared, |shared| Ok(shared.settings().config.intended())).await
}

pub(super) async fn map(State(shared): Context) -> Answer {
    json(&shared, |shared| {
        let rates = shared.fabric.each(&Selection::default(), |watch| watch.rates.clone());
        Ok(map::draw(
            &*shared.topology()?,
            &shared.fabric.snapshot(&Selection::default()),
            &rates,
            shared.watchman.pager.alarms(),
            &shared.schedule.running(),
        ))
    })
    .await
}

pub(super) async fn history(
    State(shared): Context,
    Asked(span): Asked<Span>,
    Asked(narrowing): Asked<Narrowing>,
    Asked(Ports { ports }): Asked<Ports>,
) -> Answer {
    let ports = ports
        .iter()
        .flat_map(|list| list.split(','))
        .map(str::parse)
        .collect::<Result<_, String>>()
        .map_err(Failure::usage)?;
    let query = Query {
        ports,
        devices: narrowing.selection()?.names.into_iter().collect(),
        ..span.query()?
    };
    let (history::Answer { snapshots, damaged }, turn) =
        in_turn(&shared, move |shared| look_back(shared, &query)).await?;
    let mut response = streamed("application/x-ndjson", turn, move |out| {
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
    State(shared): Context,
    Asked(span): Asked<Span>,
    Asked(port): Asked<PortName>,
) -> Answer {
    let query = Query { ports: [port].into(), ..span.query()? };
    json(&shared, move |shared| {
        let mut tracker = Tracker::default();
        let point = |snapshot: Snapshot| json!({"time": snapshot.time, "rates": snapshot.readings.first().and_then(|reading| tracker.update(reading).loads().next())});
        let history::Answer { snapshots, damaged } = look_back(shared, &query)?;
        Ok(json!({"points": snapshots.into_iter().map(point).collect::<Vec<_>>(), "damaged": damaged}))
    })
    .await
}

impl Span {
    fn query(&self) -> Result<Query, Failure> {
        let time = |given: &Option<String>, usual| {
            parse_time(given.as_deref().unwrap_or(usual), steady_now()).map_err(Failure::usage)
        };
        Ok(Query {
            since: time(&self.since, "1h ago")?,
            until: time(&self.until, "now")?,
            devices: [].into(),
            ports: [].into(),
        })
    }
}

pub(super) fn narrowed(shared: &Shared, narrowing: &Narrowing) -> Result<Snapshot, Failure> {
    let selection = narrowing.selection()?;
    let snapshot = shared.fabric.snapshot(&selection);
    if snapshot.expected() == 0 && !selection.is_everything() {
        Err(Failure::usage("no device fits that site, role and list of devices"))
    } else {
        Ok(snapshot)
    }
}

fn look_back(shared: &Shared, query: &Query) -> Result<history::Answer, Failure> {
    let history: &Arc<_> = shared
        .fabric
        .history
        .as_ref()
        .ok_or_else(|| Failure::incomplete("this server keeps no history"))?;
    Ok(history.query(query)?)
}
