//! Who is asking, and whether they may.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use weir_local::messages::is_loopback;

use crate::{Exit, Failure, serve::Shared, tokens::Role};

/// The token's name.
#[derive(Clone)]
pub(super) struct Actor(pub(super) String);

pub(super) async fn admit(
    State((shared, needed)): State<(Arc<Shared>, Role)>,
    mut request: Request,
    next: Next,
) -> Response {
    match identify(&shared, needed, &request) {
        Ok(actor) => {
            request.extensions_mut().insert(actor);
            next.run(request).await
        }
        Err((status, why)) => {
            (status, [(header::WWW_AUTHENTICATE, "Bearer")], Json(Failure::new(Exit::Refused, why)))
                .into_response()
        }
    }
}

fn identify(
    shared: &Shared,
    needed: Role,
    request: &Request,
) -> Result<Actor, (StatusCode, String)> {
    let settings = shared.settings();
    let Some(tokens) = &settings.tokens else {
        return match needed {
            Role::Operator => Err((
                StatusCode::FORBIDDEN,
                "this needs an operator's token, and the server has no `tokens`".to_owned(),
            )),
            Role::Peer => Err((
                StatusCode::FORBIDDEN,
                "this needs a peer's token, and the server has no `tokens`".to_owned(),
            )),
            Role::Job => Err((
                StatusCode::FORBIDDEN,
                "this needs a job's token, and the server has no `tokens`".to_owned(),
            )),
            _ if is_from_another_site(request) => Err((
                StatusCode::FORBIDDEN,
                "without `tokens`, the server answers only to a loopback address".to_owned(),
            )),
            _ => Ok(Actor("anyone".to_owned())),
        };
    };
    match bearer(request.headers()).and_then(|secret| tokens.find(secret)) {
        Some(token)
            if token.role == needed
                || (token.role == Role::Operator && matches!(needed, Role::Reader | Role::Job)) =>
        {
            Ok(Actor(token.name.clone()))
        }
        Some(token) => Err((
            StatusCode::FORBIDDEN,
            format!("this needs the role {needed}, and {} has the role {}", token.name, token.role),
        )),
        None => Err((StatusCode::UNAUTHORIZED, "the token is missing or unknown".to_owned())),
    }
}

/// Loopback alone does not keep out a web page that the operator's browser is showing.
fn is_from_another_site(request: &Request) -> bool {
    let named = |name| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default().rsplit("//").next().unwrap_or_default())
    };
    let is_local = |authority: &str| {
        authority.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host()))
    };
    ![named(header::HOST), named(header::ORIGIN), request.uri().authority().map(Authority::as_str)]
        .into_iter()
        .flatten()
        .all(is_local)
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret.trim())
}
