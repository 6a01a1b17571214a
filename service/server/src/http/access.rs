//! Who is asking, and whether they may.

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use weir_api::{Exit, Failure, Role, views::Session};
use weir_app::tokens::Tokens;
use weir_local::messages::is_loopback;

use crate::config::ConfigWatch;

/// The token's name.
#[derive(Clone)]
pub(crate) struct Actor(pub(crate) String);

pub(crate) async fn admit(
    State((config, needed)): State<(ConfigWatch, Role)>,
    mut request: Request,
    next: Next,
) -> Response {
    let identity = identify(config.borrow().tokens.as_ref(), needed, &request);
    match identity {
        Ok(actor) => {
            request.extensions_mut().insert(actor);
            next.run(request).await
        }
        Err((status, why)) => {
            let challenge = if is_report(&request) {
                "Basic realm=\"Weir: give a token as the password\""
            } else {
                "Bearer"
            };
            (
                status,
                [(header::WWW_AUTHENTICATE, challenge)],
                Json(Failure::new(Exit::Refused, why)),
            )
                .into_response()
        }
    }
}

/// A refusal is an answer here, so that the console can ask before it has a token.
pub(crate) fn session(tokens: Option<&Tokens>, request: &Request) -> Session {
    let identity = identify(tokens, Role::Reader, request);
    let role = identify(tokens, Role::Operator, request).map_or(Role::Reader, |_| Role::Operator);
    Session {
        needs_token: tokens.is_some(),
        role: identity.is_ok().then_some(role),
        name: identity.clone().ok().map(|Actor(name)| name),
        refusal: identity.err().map(|(_, why)| why),
    }
}

fn identify(
    tokens: Option<&Tokens>,
    needed: Role,
    request: &Request,
) -> Result<Actor, (StatusCode, String)> {
    let Some(tokens) = tokens else {
        return match needed {
            Role::Operator | Role::Peer | Role::Job => {
                let article = if needed == Role::Operator { "an" } else { "a" };
                Err((
                    StatusCode::FORBIDDEN,
                    format!(
                        "this needs {article} {needed}'s token, and the server has no `tokens`"
                    ),
                ))
            }
            _ if is_from_another_site(request) => Err((
                StatusCode::FORBIDDEN,
                "without `tokens`, the server answers only to a loopback address".to_owned(),
            )),
            _ => Ok(Actor("anyone".to_owned())),
        };
    };
    let password = is_report(request).then(|| password(request.headers())).flatten();
    match bearer(request.headers()).or(password.as_deref()).and_then(|secret| tokens.find(secret)) {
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

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret.trim())
}

/// A link in a chat cannot carry a token, so the browser asks for one. It would send that along from any site's page,
/// and so no other route takes it.
fn is_report(request: &Request) -> bool {
    request.uri().path().starts_with("/reports/")
}

fn password(headers: &HeaderMap) -> Option<String> {
    let encoded = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    Some(login.split_once(':')?.1.trim().to_owned())
}
