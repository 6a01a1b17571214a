//! The routes. `openapi.yaml` describes them, and a test holds the two together.

mod access;
mod alarms;
mod answers;
mod jobs;
mod loops;
mod peers;
mod reads;
mod writes;

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::{ConnectInfo, DefaultBodyLimit, State, WebSocketUpgrade},
    http::{HeaderMap, StatusCode, header},
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use weir_local::messages;
use weir_model::{input::Source, selection::Selection, yaml};

use super::{Shared, agents, loops::Loop};
use crate::{Endpoint, Failure, tokens::Role, writing::Order};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_PATHS_BYTES: usize = 64 << 20;
const NOTHING_FROM_OUTSIDE: &str =
    "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'";

type Context = State<Arc<Shared>>;

pub(super) fn routes(shared: Arc<Shared>) -> Router {
    let needs = |role| from_fn_with_state((shared.clone(), role), access::admit);
    let standing = |of| get(async move |shared: Context| loops::standing(of, shared));
    let write = |order| {
        post(move |shared, actor, id, options| writes::write(order, shared, actor, id, options))
    };
    let for_readers = Router::new()
        .route("/metrics", get(reads::metrics))
        .route("/api/v1/discovery", get(reads::discovery))
        .route("/api/v1/status", get(reads::status))
        .route("/api/v1/snapshot", get(reads::snapshot))
        .route("/api/v1/ports", get(reads::ports))
        .route("/api/v1/topology", get(reads::topology))
        .route("/api/v1/rules", get(reads::rules))
        .route("/api/v1/intended", get(reads::intended))
        .route("/api/v1/map", get(reads::map))
        .route("/api/v1/history", get(reads::history))
        .route("/api/v1/series", get(reads::series))
        .route("/api/v1/inspection", get(alarms::inspection))
        .route("/api/v1/alarms", get(alarms::list))
        .route("/api/v1/tuning", standing(Loop::Tuning))
        .route("/api/v1/balancing", standing(Loop::Balancing))
        .route("/api/v1/brake", standing(Loop::Brake))
        .route("/api/v1/repairs", standing(Loop::Repair))
        .route("/api/v1/jobs", get(jobs::list))
        .route("/api/v1/verdict", get(jobs::verdict))
        .route("/api/v1/audit", get(writes::audit))
        .route("/api/v1/plans", get(writes::all_plans))
        .route("/api/v1/plans/{id}", get(writes::one_plan));
    let for_operators = Router::new()
        .route("/api/v1/plans", post(writes::plan))
        .route("/api/v1/routes", post(writes::routes).layer(DefaultBodyLimit::max(MAX_PATHS_BYTES)))
        .route("/api/v1/freeze", post(writes::freeze))
        .route("/api/v1/plans/{id}/approve", post(writes::approve))
        .route("/api/v1/plans/{id}/apply", write(Order::Apply))
        .route("/api/v1/plans/{id}/trial", write(Order::Trial))
        .route("/api/v1/plans/{id}/rollback", write(Order::RollBack))
        .route("/api/v1/alarms/acknowledge", post(alarms::acknowledge))
        .route("/api/v1/alarms/test", post(alarms::test))
        .route("/api/v1/silences", post(alarms::silence))
        .route("/api/v1/silences/{id}/end", post(alarms::end_silence))
        .route("/api/v1/reload", post(writes::reload));
    let for_peers = Router::new()
        .route("/api/v1/peer/border", get(peers::border))
        .route("/api/v1/peer/turn", get(peers::turn))
        .route("/api/v1/peer/freeze", post(peers::freeze))
        .route("/api/v1/peer/runs", get(peers::runs))
        .route("/api/v1/peer/verdict", post(peers::verdict));
    let page = |kind: &'static str, text: &'static str| {
        get(async move || {
            (
                [
                    (header::CONTENT_TYPE, kind),
                    (header::CONTENT_SECURITY_POLICY, NOTHING_FROM_OUTSIDE),
                ],
                text,
            )
        })
    };
    Router::new()
        .route("/", page("text/html; charset=utf-8", include_str!("../map/index.html")))
        .route("/map.css", page("text/css", include_str!("../map/map.css")))
        .route("/map.js", page("text/javascript", include_str!("../map/map.js")))
        .route("/canvas.js", page("text/javascript", include_str!("../map/canvas.js")))
        .route("/model.js", page("text/javascript", include_str!("../map/model.js")))
        .route("/panel.js", page("text/javascript", include_str!("../map/panel.js")))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/api/v1/openapi.json", get(openapi))
        .route(messages::PATH, get(agent).route_layer(needs(Role::Agent)))
        .route("/api/v1/steps", post(loops::step).route_layer(needs(Role::Job)))
        .route("/api/v1/jobs", post(jobs::report).route_layer(needs(Role::Job)))
        .merge(for_peers.route_layer(needs(Role::Peer)))
        .merge(for_readers.route_layer(needs(Role::Reader)))
        .merge(for_operators.route_layer(needs(Role::Operator)))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(shared)
}

/// Once every device that the server polls has been tried.
async fn ready(State(shared): Context) -> (StatusCode, String) {
    let is_polled = |endpoint: &Endpoint| !matches!(endpoint, Endpoint::Agent { .. });
    let untried = shared.fabric.each(&Selection::default(), |watch| {
        (watch.totals.polls == 0 && watch.endpoint.as_ref().is_some_and(is_polled)).then_some(())
    });
    match untried.len() {
        0 => (StatusCode::OK, "ready\n".to_owned()),
        count => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("{count} devices are yet to be polled\n"))
        }
    }
}

async fn openapi() -> Result<Json<serde_json::Value>, Failure> {
    Ok(Json(yaml::parse(
        &Source::new("openapi.yaml", include_str!("openapi.yaml")),
        "an OpenAPI document",
    )?))
}

async fn agent(
    State(shared): Context,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let secret = access::bearer(&headers).map(str::to_owned);
    let limited = upgrade
        .read_buffer_size(4096)
        .max_message_size(messages::MAX_MESSAGE_BYTES)
        .max_frame_size(messages::MAX_MESSAGE_BYTES);
    limited.on_upgrade(move |socket| agents::attend(socket, shared, secret, peer)).into_response()
}
