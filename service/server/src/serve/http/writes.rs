//! The routes of plans, and the one that reloads.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{runtime::Handle, task::spawn_blocking};

use super::{
    Context,
    access::Actor,
    answers::{Asked, Posted, read},
    reads::narrowed,
};
use crate::{
    Config, Drivers, Exit, Failure, Narrowing,
    controls::{self, ApprovalRequest, Approved, Freeze, FreezeRequest, Trail},
    operations::{self, Order, Outcome, PlanRequest, Planned, Plans, RoutesRequest},
    serve::Shared,
};

#[derive(Deserialize)]
pub(super) struct Undoing {
    #[serde(default)]
    skip_conflicts: bool,
}

pub(super) async fn plan(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    Asked(narrowing): Asked<Narrowing>,
    request: Posted<PlanRequest>,
) -> Result<Json<Planned>, Failure> {
    let (request, snapshot) = (read(request)?, narrowed(&shared, &narrowing)?);
    to_its_end(shared, async move |config, _| {
        operations::plan(Some(config), &snapshot, &request, &actor)
    })
    .await
}

pub(super) async fn routes(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    request: Posted<RoutesRequest>,
) -> Result<Json<Planned>, Failure> {
    let (request, snapshot) = (read(request)?, narrowed(&shared, &Narrowing::default())?);
    to_its_end(shared, async move |config, _| {
        operations::plan_routes(config, &snapshot, &request, &actor)
    })
    .await
}

pub(super) async fn apply(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    Path(id): Path<String>,
) -> Result<Json<Outcome>, Failure> {
    to_its_end(shared, async move |config, connect| {
        operations::carry_out(config, connect, &id, Order::Apply, &actor).await
    })
    .await
}

pub(super) async fn roll_back(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    Path(id): Path<String>,
    Asked(Undoing { skip_conflicts }): Asked<Undoing>,
) -> Result<Json<Outcome>, Failure> {
    to_its_end(shared, async move |config, connect| {
        operations::carry_out(config, connect, &id, Order::RollBack { skip_conflicts }, &actor)
            .await
    })
    .await
}

pub(super) async fn all_plans(State(shared): Context) -> Result<Json<Plans>, Failure> {
    to_its_end(shared, async |config, connect| operations::list(config, connect, None).await).await
}

pub(super) async fn one_plan(
    State(shared): Context,
    Path(id): Path<String>,
) -> Result<Json<Plans>, Failure> {
    to_its_end(shared, async move |config, connect| {
        operations::list(config, connect, Some(&id)).await
    })
    .await
}

pub(super) async fn approve(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    Path(id): Path<String>,
    request: Posted<ApprovalRequest>,
) -> Result<Json<Approved>, Failure> {
    let request = read(request)?;
    to_its_end(shared, async move |config, _| controls::approve(config, &id, &request, &actor))
        .await
}

pub(super) async fn freeze(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    request: Posted<FreezeRequest>,
) -> Result<Json<Freeze>, Failure> {
    let request = read(request)?;
    to_its_end(shared, async move |config, _| controls::freeze(config, request, &actor).await).await
}

pub(super) async fn audit(State(shared): Context) -> Result<Json<Trail>, Failure> {
    to_its_end(shared, async |config, _| controls::trail(config)).await
}

pub(super) async fn reload(State(shared): Context) -> Result<Json<Value>, Failure> {
    shared.reload().await.map(|()| Json(json!({"reloaded": true})))
}

/// On a thread of its own, so that a client that hangs up cannot leave a plan half applied.
pub(super) async fn to_its_end<T: Send + 'static>(
    shared: Arc<Shared>,
    work: impl AsyncFnOnce(&Config, &dyn Fn(Drivers) -> Drivers) -> Result<T, Failure> + Send + 'static,
) -> Result<Json<T>, Failure> {
    let work = spawn_blocking(move || {
        let connect = |mut drivers: Drivers| {
            drivers.set_agents(shared.fabric.agents());
            drivers
        };
        Handle::current().block_on(work(&shared.settings().config, &connect))
    });
    work.await.map_err(|error| Failure::new(Exit::LeftChanged, error))?.map(Json)
}
