//! The parts of a running server, as its HTTP handlers reach them.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;
use weir_api::{Failure, fabric::DeviceFilter};
use weir_app::{
    App, LiveState,
    state::{StateChannel, StateFeed},
};
use weir_drivers::Agents;
use weir_inspection::report::Waivers;
use weir_jobs::JobList;
use weir_model::{
    finding::Inspection,
    history::{self, Query},
    reading::Snapshot,
    topology::Topology,
};
use weir_paging::Pager;
use weir_workers::Pool;

use crate::{
    borders::Borders,
    config::{ConfigWatch, LoadedConfig},
    devices::DeviceTable,
    fresh::read_again,
    jobs::JobTracker,
    loops::LoopBoard,
    on_request::Requests,
    reload::Reloader,
    supervisor::Supervisor,
    views::{plans::PlanBoard, reports::Headlines},
};

pub(crate) struct ServerState {
    pub(crate) config: ConfigWatch,
    pub(crate) reloader: Reloader,
    pub(crate) devices: Arc<DeviceTable>,
    pub(crate) fabric: Arc<StateChannel>,
    pub(crate) pager: Arc<Pager>,
    pub(crate) jobs: Arc<JobTracker>,
    pub(crate) borders: Arc<Borders>,
    pub(crate) loops: Arc<LoopBoard>,
    pub(crate) supervisor: Arc<Supervisor>,
    pub(crate) requests: Requests,
    pub(crate) plans: PlanBoard,
    pub(crate) headlines: Headlines,
    /// Absent without `workers`.
    pub(crate) pool: Option<Arc<Pool>>,
    pub(crate) started: std::time::Instant,
    /// Each plan that is being written holds a receiver.
    pub(crate) stopping: watch::Sender<bool>,
}

impl ServerState {
    pub(crate) fn loaded(&self) -> Arc<LoadedConfig> {
        self.config.borrow().clone()
    }

    pub(crate) fn app(self: &Arc<Self>, actor: String) -> App {
        App { config: self.loaded().config.clone(), actor, server: Some(self.clone()) }
    }

    pub(crate) fn history(&self, query: &Query) -> Result<history::Answer, Failure> {
        let no_history = || Failure::incomplete("this server keeps no history");
        Ok(self.devices.history.as_ref().ok_or_else(no_history)?.query(query)?)
    }

    pub(crate) async fn reload(&self) -> Result<(), Failure> {
        self.reloader.reload(&self.devices, &self.pager, &self.supervisor).await
    }
}

#[async_trait]
impl LiveState for ServerState {
    async fn fresh_snapshot(&self, filter: &DeviceFilter) -> Result<Snapshot, Failure> {
        read_again(&self.loaded().config, &self.devices, self.devices.filtered(filter)?).await
    }

    fn snapshot(&self, filter: &DeviceFilter) -> Result<Snapshot, Failure> {
        self.devices.filtered(filter)
    }

    fn inspection(&self) -> Result<Inspection, Failure> {
        let too_soon = || Failure::incomplete("the first inspection has not ended yet");
        Ok(self.fabric.latest().ok_or_else(too_soon)?.inspection.clone())
    }

    fn topology(&self) -> Result<Arc<Topology>, Failure> {
        self.devices.topology(&self.loaded().config)
    }

    fn agents(&self) -> Agents {
        self.devices.agents()
    }

    fn pager(&self) -> &Pager {
        &self.pager
    }

    fn jobs(&self) -> JobList {
        self.jobs.list().clone()
    }

    fn waivers(&self) -> Waivers {
        self.loaded().waivers.clone()
    }

    fn subscribe(&self) -> StateFeed {
        self.fabric.subscribe()
    }
}
