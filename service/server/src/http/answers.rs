//! Errors as JSON, and large answers that are sent as they are made.

use std::{fmt, io, time::Duration};

use axum::{
    Json,
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, SemaphorePermit, mpsc},
    task::spawn_blocking,
    time::timeout,
};
use weir_api::{Exit, Failure};

const CHUNK_BYTES: usize = 256 << 10;
/// For a turn to come, and for a client to take the next chunk.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A failure as an answer. Its status follows from its kind.
pub(crate) struct ApiError(pub(crate) Failure);

impl<E: Into<Failure>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.0.exit {
            Exit::BadInput => StatusCode::BAD_REQUEST,
            Exit::Refused => StatusCode::CONFLICT,
            Exit::Incomplete => StatusCode::SERVICE_UNAVAILABLE,
            Exit::Done | Exit::LeftChanged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(self.0)).into_response()
    }
}

/// Waits for the right to make an answer that holds the whole fabric in memory.
pub(crate) async fn large_answer_permit() -> Result<SemaphorePermit<'static>, Failure> {
    static PERMITS: Semaphore = Semaphore::const_new(4);
    let permit = timeout(TIMEOUT, PERMITS.acquire()).await.ok().and_then(Result::ok);
    permit.ok_or_else(|| Failure::incomplete("the server is busy with other large answers"))
}

/// Runs work on a thread of its own, so that it holds up no other request, and ends even if its client hangs up.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(|| Handle::current().block_on(work())).await.map_err(Failure::incomplete)?
}

/// `write` says whether it came to its end.
pub(crate) fn streamed(
    content_type: &'static str,
    permit: SemaphorePermit<'static>,
    write: impl FnOnce(&mut Chunks) -> bool + Send + 'static,
) -> Response {
    let (sender, mut receiver) = mpsc::channel(4);
    spawn_blocking(move || {
        let (mut chunks, _permit) = (Chunks { sender, chunk: Vec::new() }, permit);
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

pub(crate) struct Chunks {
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
            .block_on(self.sender.send_timeout(Some(chunk), TIMEOUT))
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl fmt::Write for Chunks {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        io::Write::write_all(self, text.as_bytes()).map_err(|_| fmt::Error)
    }
}
