//! The routes that the servers of other sites ask. None of them asks a server in turn.

use axum::{Json, body::Bytes, extract::State, response::Response};
use serde::Deserialize;
use weir_model::{hostlist::as_one_input, units::Nanos};
use weir_rollout::{Deed, Journal};

use super::{
    Context,
    answers::{self, Asked, Posted, read},
    writes::to_its_end,
};
use crate::{
    Failure,
    controls::{self, Freeze},
    peers::{News, Runs, Turn, VERSION},
};

const MOST_RUNS: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Job {
    id: String,
}

pub(super) async fn border(State(shared): Context) -> Result<Json<News>, Failure> {
    let config = &shared.settings().config;
    Ok(Json(News {
        version: VERSION,
        sites: config.sites.own.clone(),
        interval: Nanos(config.serving.interval.as_nanos() as u64),
        border: shared.borders.own(config.serving.interval).map_err(Failure::incomplete)?,
        frozen: shared.watchman.plans().frozen.clone(),
    }))
}

pub(super) async fn turn(State(shared): Context) -> Result<Json<Turn>, Failure> {
    to_its_end(shared, async |config, _| {
        let plan =
            Journal::open_if_there(&config.state_dir)?.map(|journal| journal.plan_at_its_turn());
        Ok(Turn { plan: plan.transpose()?.flatten() })
    })
    .await
}

pub(super) async fn freeze(
    State(shared): Context,
    order: Posted<Deed>,
) -> Result<Json<Freeze>, Failure> {
    let order = read(order)?;
    to_its_end(shared, async move |config, _| {
        Ok(Freeze { frozen: controls::obey(config, &order)?, unreached: Vec::new() })
    })
    .await
}

pub(super) async fn runs(
    State(shared): Context,
    Asked(Job { id }): Asked<Job>,
) -> Result<Response, Failure> {
    answers::json(&shared, move |shared| {
        let jobs = shared.schedule.jobs().clone();
        Ok(Runs { runs: jobs.runs_of(&id, Some(&shared.settings().config)).unwrap_or_default() })
    })
    .await
}

pub(super) async fn verdict(State(shared): Context, body: Bytes) -> Result<Response, Failure> {
    let Runs { runs } = as_one_input(|| serde_json::from_slice(&body)).map_err(Failure::usage)?;
    if !(1..=MOST_RUNS).contains(&runs.len()) {
        return Err(Failure::usage(format!("give 1 to {MOST_RUNS} runs")));
    }
    answers::json(&shared, move |shared| {
        let jobs = shared.schedule.jobs().clone();
        Ok(jobs.judge_here(&shared.settings().config, shared.topology()?, runs)?.0)
    })
    .await
}
