//! Errors as JSON, and large answers that are sent as they are made.

use std::{fmt, io, sync::Arc, time::Duration};

use axum::{
    Json,
    body::Body,
    extract::{FromRequestParts, Query, rejection::JsonRejection},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, mpsc},
    task::spawn_blocking,
    time::timeout,
};

use crate::{Exit, Failure, serve::Shared};

const CHUNK_BYTES: usize = 256 << 10;
/// For a turn to come, and for a client to take the next chunk.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Posted<T> = Result<Json<T>, JsonRejection>;

pub(super) fn read<T>(body: Posted<T>) -> Result<T, Failure> {
    body.map(|Json(request)| request).map_err(|rejection| Failure::usage(rejection.body_text()))
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.exit {
            Exit::BadInput => StatusCode::BAD_REQUEST,
            Exit::Refused => StatusCode::CONFLICT,
            Exit::Incomplete => StatusCode::SERVICE_UNAVAILABLE,
            Exit::Done | Exit::LeftChanged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self)).into_response()
    }
}

/// A query string, whose faults are reported as any other is.
pub(super) struct Asked<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(asked)| Self(asked))
            .map_err(|rejection| Failure::usage(rejection.body_text()))
    }
}

/// Work that would hold up other requests if it ran among them.
pub(super) async fn in_turn<T: Send + 'static>(
    shared: &Arc<Shared>,
    work: impl FnOnce(&Shared) -> Result<T, Failure> + Send + 'static,
) -> Result<(T, OwnedSemaphorePermit), Failure> {
    let turn = timeout(PATIENCE, shared.large_answers.clone().acquire_owned()).await;
    let (turn, shared) = (
        turn.ok()
            .and_then(Result::ok)
            .ok_or_else(|| Failure::incomplete("the server is busy with other large answers"))?,
        shared.clone(),
    );
    spawn_blocking(move || Ok((work(&shared)?, turn))).await.map_err(Failure::incomplete)?
}

pub(super) async fn json<T: Serialize + Send + 'static>(
    shared: &Arc<Shared>,
    work: impl FnOnce(&Shared) -> Result<T, Failure> + Send + 'static,
) -> Result<Response, Failure> {
    let (value, turn) = in_turn(shared, work).await?;
    Ok(streamed("application/json", turn, move |out| serde_json::to_writer(out, &value).is_ok()))
}

/// `write` says whether it came to its end.
pub(super) fn streamed(
    content_type: &'static str,
    turn: OwnedSemaphorePermit,
    write: impl FnOnce(&mut Chunks) -> bool + Send + 'static,
) -> Response {
    let (sender, mut receiver) = mpsc::channel(4);
    spawn_blocking(move || {
        let (mut chunks, _turn) = (Chunks { sender, chunk: Vec::new() }, turn);
        let _ = write(&mut chunks)
            && io::Write::flush(&mut chunks).is_ok()
            && chunks.sender.blocking_send(None).is_ok();
    });
    // Without its last word, the body ends in an error, so that half an answer is not taken for a whole.
    let chunks = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|next| {
            next.map_or(Some(Err(io::Error::other("cut short"))), |chunk| chunk.map(Ok))
        })
    });
    ([(header::CONTENT_TYPE, content_type)], Body::from_stream(chunks)).into_response()
}

pub(super) struct Chunks {
    sender: mpsc::Sender<Option<Vec<u8>>>,
    chunk: Vec<u8>,
}

impl io::Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.chunk.extend_from_slice(bytes);
        if self.chunk.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let chunk =
            std::mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK_BYTES + (32 << 10)));
        Handle::current()
            .block_on(self.sender.send_timeout(Some(chunk), PATIENCE))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl fmt::Write for Chunks {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        io::Write::write_all(self, text.as_bytes()).map_err(|_| fmt::Error)
    }
}
