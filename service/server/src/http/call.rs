//! A request, read as its route declares it.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::header,
};
use weir_api::{Failure, Route};
use weir_app::App;
use weir_model::hostlist::as_one_input;

use super::{access::Actor, answers::ApiError};
use crate::state::ServerState;

pub(crate) struct Call<R: Route> {
    pub(crate) server: Arc<ServerState>,
    pub(crate) app: App,
    pub(crate) params: R::Params,
    pub(crate) body: R::Body,
}

impl<R: Route> FromRequest<Arc<ServerState>> for Call<R> {
    type Rejection = ApiError;

    async fn from_request(request: Request, server: &Arc<ServerState>) -> Result<Self, ApiError> {
        let (mut parts, body) = request.into_parts();
        let path =
            RawPathParams::from_request_parts(&mut parts, &()).await.map_err(Failure::usage)?;
        let path = serde_urlencoded::to_string(Vec::from_iter(&path)).map_err(Failure::usage)?;
        let query = format!("{path}&{}", parts.uri.query().unwrap_or_default());
        let params = serde_urlencoded::from_str(&query)
            .map_err(|why| Failure::usage(format!("the query is not understood: {why}")))?;
        let actor = parts.extensions.remove().map(|Actor(name)| name).unwrap_or_default();
        // A form on another site's page cannot send this type.
        let is_json = parts
            .headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
        let bytes = match (R::HAS_BODY, is_json) {
            (false, _) => Bytes::from_static(b"null"),
            (true, false) => {
                return Err(
                    Failure::usage("the body needs `Content-Type: application/json`").into()
                );
            }
            (true, true) => Bytes::from_request(Request::from_parts(parts, body), &())
                .await
                .map_err(|why| Failure::usage(why.body_text()))?,
        };
        let Json(body) = as_one_input(|| Json::from_bytes(&bytes))
            .map_err(|why| Failure::usage(why.body_text()))?;
        Ok(Self { server: server.clone(), app: server.app(actor), params, body })
    }
}
