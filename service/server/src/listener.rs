//! The server's socket, with or without TLS.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    time::Duration,
};

use axum::Router;
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use hyper_util::rt::TokioTimer;
use tokio::task::JoinHandle;
use weir_api::Failure;

const HEADERS_TIMEOUT: Duration = Duration::from_secs(20);
/// Thousands of agents come back at once after a restart.
const BACKLOG: i32 = 4096;

pub(crate) struct Listener {
    socket: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<RustlsConfig>,
}

impl Listener {
    pub(crate) fn bind(wanted: SocketAddr, tls: Option<RustlsConfig>) -> Result<Self, Failure> {
        let bound = TcpListener::bind(wanted).and_then(|socket| {
            socket.set_nonblocking(true)?;
            rustix::net::listen(&socket, BACKLOG)?;
            Ok(Self { address: socket.local_addr()?, socket, tls })
        });
        bound.map_err(|error| Failure::usage(format!("cannot listen on {wanted}: {error}")))
    }

    /// Its URL for other machines. One that listens on every address goes by this machine's name.
    pub(crate) fn public_url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        if self.address.ip().is_unspecified() {
            format!("{scheme}://{name}:{}", self.address.port())
        } else {
            format!("{scheme}://{}", self.address)
        }
    }

    /// Gives its URL, and the task that accepts connections.
    pub(crate) fn serve(
        self,
        router: Router,
    ) -> Result<(String, JoinHandle<io::Result<()>>), Failure> {
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let mut server = axum_server::from_tcp(self.socket)
            .map_err(Failure::incomplete)?
            .acceptor(NoDelayAcceptor);
        let mut http = server.http_builder().http1();
        http.timer(TokioTimer::new()).header_read_timeout(HEADERS_TIMEOUT).max_buf_size(64 << 10);
        Ok(match self.tls {
            Some(tls) => {
                let server = server.map(|plain| RustlsAcceptor::new(tls).acceptor(plain));
                (format!("https://{}", self.address), tokio::spawn(server.serve(service)))
            }
            None => (format!("http://{}", self.address), tokio::spawn(server.serve(service))),
        })
    }
}
