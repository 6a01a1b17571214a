//! Where a command's answers come from: this process, or a server.

use std::{
    cell::OnceCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tracing::warn;
use weir_api::{Client, Failure, NoParams, Route, fabric::*, jobs::JobQuery, plans::*, routes::*};
use weir_config::{Access, Config, device_at};
use weir_drivers::{Drivers, Endpoint, Intervals};
use weir_formats::{ToYaml, parse_topology};
use weir_inspection::{Expected, jobs::Answer};
use weir_jobs::JobList;
use weir_local::messages::server_url;
use weir_model::{
    finding::Inspection,
    fleet::Fleet,
    hostlist::Hostlist,
    input::Source,
    rates::Tracker,
    reading::{Silent, Snapshot},
    selection::Selection,
    topology::Topology,
};
use weir_remote::Profiles;

use crate::{
    app::{App, LiveState, no_topology},
    expected, fleet,
    handlers::Handle,
    plans, verdicts,
    write::{WriteOrder, WriteRequest},
};

#[derive(Default)]
pub struct ServiceOptions {
    pub config_file: Option<PathBuf>,
    pub server: Option<String>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub actor: String,
}

/// It reads the configuration and the token when they are first needed, and only once.
pub struct Service {
    pub options: ServiceOptions,
    config: OnceCell<Result<Option<Arc<Config>>, Failure>>,
    client: OnceCell<Result<Option<Client>, Failure>>,
    /// Present inside a server.
    live: Option<Arc<dyn LiveState>>,
}

/// The devices that a command is about: these targets, or else those of the fabric that pass the filter.
#[derive(Default)]
pub struct Targets {
    pub endpoints: Vec<Endpoint>,
    pub filter: DeviceFilter,
}

/// A source of snapshots.
pub enum Readings<'a> {
    Devices(Drivers),
    Server(&'a Client, DeviceFilter),
    /// The server that this runs in.
    Live(&'a dyn LiveState, DeviceFilter),
}

impl Service {
    pub fn new(options: ServiceOptions) -> Self {
        Self { options, config: OnceCell::new(), client: OnceCell::new(), live: None }
    }

    /// For a server that runs a command for somebody.
    pub fn within(App { config, actor, server }: App) -> Self {
        let service = Self::new(ServiceOptions { actor, ..ServiceOptions::default() });
        Self { config: Ok(Some(config)).into(), live: server, ..service }
    }

    /// Answers a route through the server, or else here.
    pub async fn call<R>(&self, params: R::Params, body: R::Body) -> Result<R::Response, Failure>
    where
        R: Route<Response: DeserializeOwned>,
        App: Handle<R>,
    {
        match self.client()? {
            Some(client) => client.call::<R>(params, &body).await,
            None => Handle::<R>::handle(&self.app()?, params, body).await,
        }
    }

    pub fn config(&self) -> Result<Option<&Arc<Config>>, Failure> {
        let load =
            || Ok(self.options.config_file.as_deref().map(Config::load).transpose()?.map(Arc::new));
        self.config.get_or_init(load).as_ref().map(Option::as_ref).map_err(Failure::clone)
    }

    pub fn required_config(&self) -> Result<&Arc<Config>, Failure> {
        self.config()?.ok_or_else(no_config)
    }

    pub fn config_file(&self) -> Result<&Path, Failure> {
        self.options.config_file.as_deref().ok_or_else(no_config)
    }

    pub fn client(&self) -> Result<Option<&Client>, Failure> {
        let ServiceOptions { server, token_file, ca_file, .. } = &self.options;
        let connect = |url| {
            Client::new(
                server_url(url).map_err(Failure::usage)?,
                token_file.as_deref(),
                ca_file.as_deref(),
            )
        };
        let client = self.client.get_or_init(|| server.as_deref().map(connect).transpose());
        client.as_ref().map(Option::as_ref).map_err(Failure::clone)
    }

    pub(crate) fn has_server(&self) -> bool {
        self.options.server.is_some() || self.live.is_some()
    }

    pub fn has_fabric(&self) -> bool {
        self.options.config_file.is_some() || self.has_server()
    }

    pub(crate) fn app(&self) -> Result<App, Failure> {
        Ok(App {
            config: self.required_config()?.clone(),
            actor: self.options.actor.clone(),
            server: self.live.clone(),
        })
    }

    /// The configuration's profiles, or else the built-in ones.
    pub fn profiles(&self) -> Result<Profiles, Failure> {
        Ok(self
            .config()?
            .map_or_else(|| Profiles::load(None), |config| Ok(config.profiles.clone()))?)
    }

    /// Targets come before a server, and a server before the configuration.
    pub fn readings(
        &self,
        targets: &Targets,
        intervals: Intervals,
    ) -> Result<Readings<'_>, Failure> {
        if !targets.endpoints.is_empty() {
            let profiles = self.profiles()?;
            let devices =
                targets.endpoints.iter().cloned().map(device_at).collect::<Result<_, _>>()?;
            return Ok(Readings::Devices(Drivers::new(devices, &profiles, intervals)?));
        } else if let Some(readings) = self.servers_readings(targets.filter.clone())? {
            return Ok(readings);
        }
        let nothing =
            || Failure::usage("name a target, such as `host:`, or give --config or --server");
        fleet::for_reading(self.config()?.ok_or_else(nothing)?, &targets.filter, intervals)
            .map(Readings::Devices)
    }

    /// Readings of the devices that have these names. The names that are not known are passed over.
    pub(crate) fn readings_of(
        &self,
        mut selection: Selection,
        intervals: Intervals,
    ) -> Result<Readings<'_>, Failure> {
        if self.has_server() {
            selection
                .names
                .retain(|name| name.parse().is_ok_and(|Hostlist(one)| one == [name.clone()]));
        }
        let filter = DeviceFilter::named(selection.names.iter().map(String::as_str));
        if let Some(readings) = self.servers_readings(filter)? {
            return Ok(readings);
        }
        let config = self.required_config()?;
        let devices = config.devices.select(&selection, Access::Read)?;
        Ok(Readings::Devices(Drivers::new(devices, &config.profiles, intervals)?))
    }

    fn servers_readings(&self, filter: DeviceFilter) -> Result<Option<Readings<'_>>, Failure> {
        Ok(match &self.live {
            Some(live) => Some(Readings::Live(&**live, filter)),
            None => self.client()?.map(|client| Readings::Server(client, filter)),
        })
    }

    /// The devices that the configuration names. A server's topology has those that it knows.
    pub(crate) fn device_names(&self) -> Result<Vec<String>, Failure> {
        let names = self.config()?.into_iter().flat_map(|config| config.devices.names());
        Ok(names.map(str::to_owned).collect())
    }

    pub async fn plan(
        &self,
        mut targets: Targets,
        request: PlanRequest,
    ) -> Result<Planned, Failure> {
        if targets.endpoints.is_empty() && self.has_fabric() {
            return self.call::<MakePlan>(targets.filter, request).await;
        }
        let here = std::env::current_dir().unwrap_or_default();
        targets.endpoints = targets.endpoints.into_iter().map(|it| it.for_plan(&here)).collect();
        let snapshot = self.readings(&targets, Intervals::ONCE)?.poll().await?;
        plans::plan(self.config()?.map(|it| &**it), &snapshot, &request, &self.options.actor)
    }

    /// `stop` is made only if this process writes. A server carries on whether or not we are listening.
    pub async fn write(
        &self,
        order: WriteOrder,
        params: WriteParams,
        stop: impl FnOnce() -> Result<watch::Receiver<bool>, Failure>,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<WriteOutcome, Failure> {
        match (self.client()?, order) {
            (None, _) => {
                WriteRequest { app: &self.app()?, order, params, progress, stop: stop()? }
                    .run()
                    .await
            }
            (Some(client), WriteOrder::Apply) => client.write::<ApplyPlan>(params, progress).await,
            (Some(client), WriteOrder::Trial) => client.write::<TryPlan>(params, progress).await,
            (Some(client), WriteOrder::RollBack) => {
                client.write::<RollBackPlan>(params, progress).await
            }
        }
    }

    pub async fn jobs(&self) -> Result<JobList, Failure> {
        if !self.has_fabric() {
            return Ok(JobList::default());
        }
        let jobs = self.call::<ListJobs>(NoParams {}, ()).await?;
        jobs.error.iter().for_each(|why| warn!("the jobs may be out of date: {why}"));
        Ok(jobs)
    }

    /// A server judges by its own topology.
    pub async fn verdict(
        &self,
        query: JobQuery,
        topology: Option<&Path>,
    ) -> Result<Answer, Failure> {
        if topology.is_none() || self.has_server() {
            return self.call::<GetVerdict>(query, ()).await;
        }
        let app = self.app()?;
        verdicts::judge(
            &app.config,
            &app.jobs()?,
            self.required_topology(topology).await?.into(),
            &query,
        )
        .await
    }

    pub async fn rules(&self) -> Result<Option<Rules>, Failure> {
        if self.has_fabric() {
            self.call::<GetRules>(NoParams {}, ()).await.map(Some)
        } else {
            Ok(None)
        }
    }

    pub async fn topology(&self) -> Result<Option<Topology>, Failure> {
        if let Some(live) = &self.live {
            let topology = live.topology()?;
            return Ok((topology.devices().len() > 0).then(|| Topology::clone(&topology)));
        }
        let Some(client) = self.client()? else {
            return Ok(self.config()?.and_then(|config| config.topology.as_deref().cloned()));
        };
        let TopologyFile { yaml } = client.call::<GetTopology>(NoParams {}, &()).await?;
        // A server with none in its configuration has none until it has read a device.
        let is_empty = yaml == Topology::default().to_yaml();
        Ok((!is_empty)
            .then(|| parse_topology(&Source::new("the server's topology", yaml)))
            .transpose()?)
    }

    /// The topology in `file`, or else the fabric's.
    pub async fn required_topology(&self, file: Option<&Path>) -> Result<Topology, Failure> {
        match file {
            Some(file) => Ok(weir_inventory::import(file, &Default::default())?.logging_notes()),
            None => self.topology().await?.ok_or_else(no_topology),
        }
    }

    /// The sites that other servers watch.
    pub(crate) async fn other_sites(&self) -> Result<BTreeSet<String>, Failure> {
        let Some(client) = self.client()? else {
            return Ok(self.config()?.map(|config| config.sites.others()).unwrap_or_default());
        };
        let peers = client.call::<GetStatus>(NoParams {}, &()).await?.peers;
        Ok(peers.iter().flat_map(|peer| peer.site.split(',')).map(str::to_owned).collect())
    }

    /// What the fabric is held to, by the server or else by the configuration.
    pub(crate) async fn expected(&self) -> Result<Expected, Failure> {
        if self.live.is_some() {
            return Ok(expected::for_server(self.required_config()?).0);
        }
        let Some(client) = self.client()? else { return self.configured() };
        let intended = client.call::<GetIntended>(NoParams {}, &()).await?;
        Ok(Expected {
            topology: self.topology().await?.map(Arc::new),
            elsewhere: self.other_sites().await?,
            ..expected::from_intended(intended)?
        })
    }

    /// What the configuration alone holds the fabric to.
    pub(crate) fn configured(&self) -> Result<Expected, Failure> {
        self.config()?.map_or(Ok(Expected::default()), |config| expected::now(config))
    }
}

impl Readings<'_> {
    pub async fn poll(&self) -> Result<Snapshot, Failure> {
        match self {
            Self::Devices(drivers) => Ok(drivers.poll().await),
            Self::Server(client, filter) => client.call::<GetSnapshot>(filter.clone(), &()).await,
            Self::Live(live, filter) => live.snapshot(filter),
        }
    }

    /// A server has rates already. Devices must be polled twice with one `tracker`.
    pub async fn worst_ports(
        &self,
        params: PortsParams,
        tracker: &mut Tracker,
    ) -> Result<WorstPorts, Failure> {
        if let Self::Server(client, _) = self {
            return client.call::<GetPorts>(params, &()).await;
        }
        let snapshot = self.poll().await?;
        let rates = Vec::from_iter(snapshot.readings.iter().map(|it| tracker.update(it)));
        Ok(WorstPorts::new(&snapshot, &rates, &params))
    }

    /// A server's own latest inspection, which has seen more than any short look can.
    pub(crate) async fn inspection(&self) -> Result<Option<Inspection>, Failure> {
        match self {
            Self::Devices(_) => Ok(None),
            Self::Server(client, _) => {
                client.call::<GetInspection>(NoParams {}, &()).await.map(Some)
            }
            Self::Live(live, _) => live.inspection().map(Some),
        }
    }
}

pub fn warn_of_silence(silent: &[Silent]) {
    silent.iter().for_each(|device| warn!("{} was not read: {}", device.name, device.error));
}

fn no_config() -> Failure {
    Failure::usage(
        "this needs weir.yaml: give --config, or set WEIR_CONFIG. `weir init` writes a first one",
    )
}
