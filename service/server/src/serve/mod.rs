//! `weir serve`: polls on schedule, takes in the agents, and answers from what it last heard.

mod agents;
mod alarm_metrics;
mod borders;
mod fabric;
mod fresh;
mod health;
mod http;
mod loops;
mod map;
mod observer;
mod parts;
mod plans;
mod pollers;
mod recall;
mod scheduler;
mod schedules;
mod watchman;

use std::{
    io::Write,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum_server::tls_rustls::RustlsConfig;
use hyper_util::rt::TokioTimer;
use tokio::{
    sync::{Mutex, Semaphore, watch},
    task::JoinHandle,
};
use weir_inspection::report::Waivers;
use weir_model::{
    history::History,
    reading::Timestamp,
    selection::Selection,
    topology::{Device, Topology},
};
use weir_rollout::{Journal, JournalError};
use weir_workers::Pool;

pub(crate) use self::agents::AgentLink;
use self::{
    borders::Borders, fabric::Fabric, loops::Loops, pollers::Pollers, scheduler::Schedule,
    watchman::Watchman,
};
pub use self::{fabric::Narrowing, plans::journal_findings};
use crate::{Access, Config, Failure, peers::Peers, tokens::Tokens};

/// Answers that hold the whole fabric in memory while they are made.
const LARGE_ANSWERS_AT_ONCE: usize = 4;
/// For the clients of plans that a stop has undone to be told so.
const LAST_ANSWERS: Duration = Duration::from_secs(2);
const HEADERS_TIMEOUT: Duration = Duration::from_secs(20);

/// It runs until it is dropped.
pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
    listener: JoinHandle<std::io::Result<()>>,
    loops: Option<std::thread::JoinHandle<()>>,
}

struct Shared {
    file: PathBuf,
    address: SocketAddr,
    settings: RwLock<Arc<Settings>>,
    tls: Option<RustlsConfig>,
    fabric: Arc<Fabric>,
    pollers: Mutex<Pollers>,
    watchman: Watchman,
    borders: Borders,
    /// Absent without `workers`.
    pool: Option<Arc<Pool>>,
    loops: Loops,
    schedule: Schedule,
    reload_failed: AtomicBool,
    large_answers: Arc<Semaphore>,
    /// Each plan that is being written holds a receiver.
    stopping: watch::Sender<bool>,
}

/// What a reload replaces.
struct Settings {
    config: Config,
    topology: Option<Arc<Topology>>,
    tokens: Option<Tokens>,
    waivers: Waivers,
    peers: Peers,
}

impl Server {
    pub async fn start(
        config: Config,
        listen: Option<SocketAddr>,
        history: Option<Arc<dyn History>>,
    ) -> Result<Self, Failure> {
        crate::drivers::allow_many_sockets();
        let settings = Settings::new(config, listen)?;
        let (wanted, tls) = (settings.config.serving.listen, settings.tls().await?);
        let cannot_listen = |error| Failure::usage(format!("cannot listen on {wanted}: {error}"));
        let socket = TcpListener::bind(wanted)
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))
            .map_err(cannot_listen)?;
        // Thousands of agents come back at once after a restart.
        let _ = rustix::net::listen(&socket, 4096);
        let address = socket.local_addr().map_err(cannot_listen)?;

        let pool = settings
            .config
            .nats()?
            .zip(settings.config.pool())
            .map(|(nats, name)| Pool::watch(nats, name, log));
        let (fabric, mut pollers) = (Arc::new(Fabric::new(history)), Pollers::new(pool.clone()));
        pollers.follow(
            &settings.config,
            settings.config.members(&Selection::default(), Access::Read)?,
            &fabric,
        )?;
        let shared = Arc::new(Shared {
            file: settings.config.file().into(),
            address,
            watchman: Watchman::start(&settings.config)?,
            loops: Loops::default(),
            borders: Borders::default(),
            pool,
            schedule: Schedule::open(&settings.config)?,
            settings: RwLock::new(settings.into()),
            tls: tls.clone(),
            fabric,
            pollers: pollers.into(),
            reload_failed: false.into(),
            stopping: watch::Sender::new(false),
            large_answers: Semaphore::new(LARGE_ANSWERS_AT_ONCE).into(),
        });
        tokio::spawn(watchman::keep_watch(Arc::downgrade(&shared)));
        borders::keep_in_touch(&shared);
        let loops = Some(loops::start(Arc::downgrade(&shared)).map_err(Failure::incomplete)?);
        scheduler::start(Arc::downgrade(&shared)).map_err(Failure::incomplete)?;
        let service =
            http::routes(shared.clone()).into_make_service_with_connect_info::<SocketAddr>();
        let mut server = axum_server::from_tcp(socket)
            .map_err(cannot_listen)?
            .acceptor(axum_server::accept::NoDelayAcceptor);
        server
            .http_builder()
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADERS_TIMEOUT)
            .max_buf_size(64 << 10);
        let (scheme, listener) = match tls {
            Some(tls) => (
                "https",
                tokio::spawn(
                    server
                        .map(|plain| {
                            axum_server::tls_rustls::RustlsAcceptor::new(tls).acceptor(plain)
                        })
                        .serve(service),
                ),
            ),
            None => ("http", tokio::spawn(server.serve(service))),
        };
        Ok(Self { url: format!("{scheme}://{address}"), shared, listener, loops })
    }

    /// Waits while the plans that are being applied or tried are undone, and those that are being rolled back end.
    pub async fn stop(mut self) {
        self.shared.stopping.send_replace(true);
        let loops = self.loops.take();
        if !self.shared.stopping.is_closed() {
            self.shared.stopping.closed().await;
            tokio::time::sleep(LAST_ANSWERS).await;
        }
        let _ = tokio::task::spawn_blocking(|| loops.map(std::thread::JoinHandle::join)).await;
    }

    /// A configuration that cannot be used is logged, and the old one stays.
    pub async fn reload(&self) {
        let _ = self.shared.reload().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

impl Shared {
    fn settings(&self) -> Arc<Settings> {
        self.settings.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The configuration's, or else what LLDP shows now.
    fn topology(&self) -> Result<Arc<Topology>, Failure> {
        if let Some(topology) = &self.settings().topology {
            return Ok(topology.clone());
        }
        let snapshot = self.fabric.snapshot(&Selection::default());
        if snapshot.readings.is_empty() {
            return Ok(Arc::default());
        }
        Ok(weir_inventory::discover(&snapshot, |read| Device::new(&read.name, read.kind))?
            .topology
            .into())
    }

    async fn reload(self: &Arc<Self>) -> Result<(), Failure> {
        let result = self.replace_settings().await;
        self.reload_failed.store(result.is_err(), Ordering::Relaxed);
        log(&result.as_ref().map_or_else(
            |failure| format!("error: not reloaded: {}", failure.message),
            |()| "reloaded".to_owned(),
        ));
        result
    }

    /// Devices that stay keep their readings, rates and connections.
    async fn replace_settings(self: &Arc<Self>) -> Result<(), Failure> {
        let mut pollers = self.pollers.lock().await;
        let (old, new) =
            (self.settings(), Settings::new(Config::load(&self.file)?, Some(self.address))?);
        let fixed = |config: &Config| {
            (
                config.state_dir.clone(),
                config.serving.tls.is_some(),
                config.retention.is_some(),
                config.workers_section(),
                config.pool(),
            )
        };
        if fixed(&old.config) != fixed(&new.config) {
            return Err(Failure::usage(
                "changing `state_dir` or `workers`, or switching `tls` or `history` on or off, takes a restart",
            ));
        }
        let (tls, receivers) = (new.tls().await?, new.config.receivers()?);
        pollers.follow(
            &new.config,
            new.config.members(&Selection::default(), Access::Read)?,
            &self.fabric,
        )?;
        if let Some((running, renewed)) = self.tls.as_ref().zip(tls) {
            running.reload_from_config(renewed.get_inner());
        }
        if let Some((history, retention)) = self.fabric.history.as_ref().zip(new.config.retention) {
            history.set_retention(retention);
        }
        self.watchman.pager.configure(new.config.alarming.policy.clone(), receivers);
        *self.settings.write().unwrap_or_else(PoisonError::into_inner) = new.into();
        borders::keep_in_touch(self);
        Ok(())
    }
}

impl Settings {
    fn new(mut config: Config, listen: Option<SocketAddr>) -> Result<Self, Failure> {
        config.serving.listen = listen.unwrap_or(config.serving.listen);
        config.serving.check().map_err(Failure::usage)?;
        // Whatever else is wrong with the journal is an alarm, and must not stop polling and paging.
        if let Err(newer @ JournalError::Newer { .. }) = Journal::open_if_there(&config.state_dir) {
            return Err(newer.into());
        }
        config.loop_drivers()?;
        let tokens = config.tokens_file().map(Tokens::load).transpose()?;
        Ok(Self {
            topology: config.topology.clone().map(Arc::new),
            tokens,
            waivers: config.waivers()?,
            peers: config.peers().check()?,
            config,
        })
    }

    async fn tls(&self) -> Result<Option<RustlsConfig>, Failure> {
        let Some([certificate, key]) = &self.config.serving.tls else { return Ok(None) };
        let unusable = |error| {
            Failure::usage(format!("{} and {}: {error}", certificate.display(), key.display()))
        };
        RustlsConfig::from_pem_file(certificate, key).await.map(Some).map_err(unusable)
    }
}

/// Opens all that a server would, besides its state and its port.
pub(crate) async fn rehearse(file: &std::path::Path) -> Result<(), Failure> {
    Settings::new(Config::load(file)?, None)?.tls().await.map(drop)
}

/// One line, whatever a device has put in it.
pub(crate) fn log(line: &str) {
    let _ = writeln!(
        std::io::stderr(),
        "{:.0} {:.1000}",
        Timestamp::now(),
        line.replace(char::is_control, " ")
    );
}
