//! Replaces the configuration of a running server.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum_server::tls_rustls::RustlsConfig;
use tokio::sync::{Mutex, watch};
use tracing::{error, info};
use weir_api::Failure;
use weir_config::Config;
use weir_paging::Pager;

use crate::{
    config::{ConfigWatch, LoadedConfig, receivers},
    devices::DeviceTable,
    listener::Listener,
    pollers::Pollers,
    supervisor::Supervisor,
};

pub(crate) struct Reloader {
    config: watch::Sender<Arc<LoadedConfig>>,
    address: SocketAddr,
    url: String,
    tls: Option<RustlsConfig>,
    pollers: Mutex<Pollers>,
    has_failed: AtomicBool,
}

impl Reloader {
    pub(crate) fn new(config: Arc<LoadedConfig>, listener: &Listener, pollers: Pollers) -> Self {
        let (address, tls) = (listener.address, listener.tls.clone());
        Self {
            config: watch::Sender::new(config),
            address,
            url: listener.public_url(),
            tls,
            pollers: pollers.into(),
            has_failed: false.into(),
        }
    }

    pub(crate) fn subscribe(&self) -> ConfigWatch {
        self.config.subscribe()
    }

    /// Whether the last reload failed, so that an older configuration is in force.
    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    pub(crate) async fn reload(
        &self,
        devices: &Arc<DeviceTable>,
        pager: &Pager,
        supervisor: &Supervisor,
    ) -> Result<(), Failure> {
        let result = self.replace(devices, pager).await;
        supervisor.set_timeout(self.config.borrow().config.serve.task_timeout);
        self.has_failed.store(result.is_err(), Ordering::Relaxed);
        result.inspect(|()| info!("reloaded")).inspect_err(|why| error!("not reloaded: {why}"))
    }

    /// Devices that stay keep their readings, rates and connections.
    async fn replace(&self, devices: &Arc<DeviceTable>, pager: &Pager) -> Result<(), Failure> {
        let mut pollers = self.pollers.lock().await;
        let old = self.config.borrow().config.clone();
        let loaded = LoadedConfig::new(Config::load(old.file().as_ref())?, Some(self.address))?;
        let new = &loaded.config;
        let switches = |config: &Config| (config.serve.tls.is_some(), config.retention.is_some());
        if old.state_dir != new.state_dir
            || old.workers != new.workers
            || switches(&old) != switches(new)
        {
            return Err(Failure::usage(
                "changing `state_dir` or `workers`, or switching `tls` or `history` on or off, takes a restart",
            ));
        }
        let (tls, receivers) = (loaded.tls().await?, receivers(new, &self.url)?);
        pollers.update(new, devices)?;
        if let Some((running, renewed)) = self.tls.as_ref().zip(tls) {
            running.reload_from_config(renewed.get_inner());
        }
        if let Some((history, retention)) = devices.history.as_ref().zip(new.retention) {
            history.set_retention(retention);
        }
        pager.configure(new.alarms.policy.clone(), receivers);
        self.config.send_replace(loaded.into());
        Ok(())
    }
}
