//! The routes of the latest inspection, alarms and silences.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, State},
    response::Response,
};
use tokio::{runtime::Handle, task::spawn_blocking};
use weir_model::reading::Timestamp;
use weir_paging::Silence;

use super::{
    Context,
    access::Actor,
    answers::{Posted, json, read},
};
use crate::{
    Failure,
    alarms::{AckRequest, Console, Listing, SilenceRequest, TestRequest, Tested},
    serve::Shared,
};

type Who = Extension<Actor>;
type Answer<T> = Result<Json<T>, Failure>;

pub(super) async fn inspection(State(shared): Context) -> Result<Response, Failure> {
    let too_soon = || Failure::incomplete("the first inspection has not ended yet");
    json(&shared, move |shared| shared.watchman.latest().ok_or_else(too_soon)).await
}

pub(super) async fn list(State(shared): Context, who: Who) -> Answer<Listing> {
    at_console(shared, who, |console| console.list()).await
}

pub(super) async fn acknowledge(
    State(shared): Context,
    who: Who,
    body: Posted<AckRequest>,
) -> Answer<Listing> {
    at_console(shared, who, |console| console.acknowledge(read(body)?)).await
}

pub(super) async fn silence(
    State(shared): Context,
    who: Who,
    body: Posted<SilenceRequest>,
) -> Answer<Silence> {
    at_console(shared, who, |console| console.silence(read(body)?)).await
}

pub(super) async fn end_silence(
    State(shared): Context,
    who: Who,
    Path(id): Path<String>,
) -> Answer<Silence> {
    let id = id.parse().map_err(|_| Failure::usage("a silence's id is a number"))?;
    at_console(shared, who, move |console| console.end_silence(id)).await
}

pub(super) async fn test(
    State(shared): Context,
    who: Who,
    body: Posted<TestRequest>,
) -> Answer<Tested> {
    at_console(shared, who, |console| Handle::current().block_on(console.test(read(body)?))).await
}

/// On a thread of its own, so that a client that hangs up cannot leave a test page open.
async fn at_console<T: Send + 'static>(
    shared: Arc<Shared>,
    Extension(Actor(actor)): Who,
    work: impl FnOnce(&Console<'_>) -> Result<T, Failure> + Send + 'static,
) -> Answer<T> {
    let work = spawn_blocking(move || {
        let (config, pager) = (&shared.settings().config, Some(&shared.watchman.pager));
        work(&Console { config, pager, actor: &actor, now: Timestamp::now() })
    });
    work.await.map_err(Failure::incomplete)?.map(Json)
}
