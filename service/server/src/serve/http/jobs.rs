//! The routes of jobs.

use axum::{Json, extract::State, response::Response};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use weir_model::cluster::Run;

use super::{
    Context,
    answers::{self, Asked, Posted, read},
};
use crate::{Failure, jobs::Question};

pub(super) async fn list(State(shared): Context) -> Result<Response, Failure> {
    answers::json(&shared, |shared| Ok(shared.schedule.jobs().clone())).await
}

pub(super) async fn verdict(
    State(shared): Context,
    Asked(question): Asked<Question>,
) -> Result<Response, Failure> {
    answers::json(&shared, move |shared| {
        let jobs = shared.schedule.jobs().clone();
        Handle::current().block_on(jobs.judge(
            &shared.settings().config,
            shared.topology()?,
            &question,
        ))
    })
    .await
}

pub(super) async fn report(
    State(shared): Context,
    request: Posted<Run>,
) -> Result<Json<Value>, Failure> {
    let run = read(request)?;
    let stored =
        tokio::task::spawn_blocking(move || shared.schedule.report(&shared.settings().config, run));
    stored.await.map_err(Failure::incomplete)?.map(|()| Json(json!({"taken": true})))
}
