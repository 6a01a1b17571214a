//! The routes of plans, and the one that reloads.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{runtime::Handle, sync::mpsc, task::spawn_blocking};

use super::{
    Context,
    access::Actor,
    answers::{Asked, Posted, read},
    reads::narrowed,
};
use crate::{
    Config, Drivers, Exit, Failure, Narrowing,
    controls::{self, ApprovalRequest, Approved, Freeze, FreezeRequest, Trail},
    operations::{self, PlanRequest, Planned, Plans, RoutesRequest},
    serve::{Shared, fresh::read_again, observer::ServerObserver},
    writing::{Note, Order, WriteOptions, WriteRequest},
};

const MIN_POLLS_IN_A_BLOCK: u32 = 4;

pub(super) async fn plan(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    Asked(narrowing): Asked<Narrowing>,
    request: Posted<PlanRequest>,
) -> Result<Json<Planned>, Failure> {
    let (request, stale) = (read(request)?, narrowed(&shared, &narrowing)?);
    to_its_end(shared.clone(), async move |config, _| {
        operations::plan(
            Some(config),
            &Box::pin(read_again(&shared, stale)).await?,
            &request,
            &actor,
        )
    })
    .await
}

pub(super) async fn routes(
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    request: Posted<RoutesRequest>,
) -> Result<Json<Planned>, Failure> {
    let (request, stale) = (read(request)?, narrowed(&shared, &Narrowing::default())?);
    to_its_end(shared.clone(), async move |config, _| {
        operations::plan_routes(
            config,
            &Box::pin(read_again(&shared, stale)).await?,
            &request,
            &actor,
        )
    })
    .await
}

pub(super) async fn write(
    order: Order,
    State(shared): Context,
    Extension(Actor(actor)): Extension<Actor>,
    Path(id): Path<String>,
    Asked(options): Asked<WriteOptions>,
) -> Response {
    let (lines, mut receiver) = mpsc::unbounded_channel::<String>();
    let (notes, server) = (lines.clone(), shared.clone());
    let work = to_its_end(shared, async move |config, connect| {
        let stop = server.stopping.subscribe();
        if *stop.borrow() {
            return Err(Failure::new(
                Exit::Refused,
                "the server is stopping, and nothing was written",
            ));
        }
        let progress =
            |text: &str| _ = notes.send(json!(Note { progress: text.to_owned() }).to_string());
        let observe = |window| {
            if order == Order::Trial && window < MIN_POLLS_IN_A_BLOCK * config.serving.interval {
                return Err(Failure::usage(format!(
                    "a trial's --watch must hold {MIN_POLLS_IN_A_BLOCK} polls of `serve.interval`"
                )));
            }
            Ok(ServerObserver::new(server.clone(), &progress))
        };
        let request =
            WriteRequest { id: &id, order, options, actor: &actor, progress: &progress, stop };
        Box::pin(request.run_with(config, connect, observe)).await
    });
    if !options.progress {
        return work.await.into_response();
    }
    tokio::spawn(async move {
        let last = match work.await {
            Ok(Json(outcome)) => serde_json::to_string(&outcome),
            Err(failure) => serde_json::to_string(&failure),
        };
        lines.send(last.unwrap_or_default())
    });
    let body = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|line| line.map(|line| Ok::<_, Infallible>(line + "\n")))
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(body)).into_response()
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
