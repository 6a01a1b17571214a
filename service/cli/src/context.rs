//! What all commands share: the configuration or the server, and the choice of devices.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use clap::{
    Args,
    builder::{StringValueParser, TypedValueParser},
    error::ErrorKind,
};
use nix::unistd::{Uid, User};
use serde::Serialize;
use weir_local::messages::server_url;
use weir_model::{
    fleet::Fleet,
    reading::{Silent, Snapshot},
    topology::Topology,
};
use weir_remote::Profiles;
use weir_server::{
    Access, Client, Config, Drivers, Endpoint, Failure, Member, Pace, Rules, jobs::Jobs,
};

use crate::output;

#[derive(Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Context {
    /// The path of weir.yaml
    #[arg(long, global = true, env = "WEIR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Ask this running server, and not the devices. Its token is in the file WEIR_TOKEN_FILE, and
    /// its certificate's authority in WEIR_CA_FILE
    #[arg(long, global = true, env = "WEIR_SERVER", value_name = "URL", hide_env_values = true)]
    server: Option<String>,
    /// Print the result as JSON, and nothing else
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Which devices")]
pub(crate) struct Narrowing {
    /// Only the devices at these sites
    #[arg(long, value_delimiter = ',')]
    site: Vec<String>,
    /// Only the devices with these roles; `switch` and `host` count as roles
    #[arg(long, value_delimiter = ',')]
    role: Vec<String>,
    /// Only these devices, such as leaf[01-04]
    #[arg(long, value_name = "HOSTLIST")]
    devices: Option<String>,
}

#[derive(Args, Default)]
#[group(id = "fleet")]
pub(crate) struct Devices {
    /// host:, sysfs:DIR, sonic://HOST, gnmi://HOST, snmp://HOST, snmpwalk:FILE, hccn:FILE, mlnx-qos:FILE, pcap:FILE,
    /// mirror:INTERFACE or sflow://ADDRESS [default: the devices of the configuration]
    #[arg(value_name = "TARGET", value_parser = TargetParser, conflicts_with_all = ["site", "role", "devices"])]
    pub(crate) targets: Vec<Endpoint>,
    #[command(flatten)]
    pub(crate) narrowing: Narrowing,
}

/// Where readings come from.
pub(crate) enum Readings {
    Devices(Drivers),
    Server(Client, weir_server::Narrowing),
}

/// Unlike clap's own parsers it does not repeat a bad value, which may hold a password.
#[derive(Clone)]
struct TargetParser;

impl Context {
    pub(crate) fn config(&self) -> Result<Option<Config>, Failure> {
        Ok(self.config.as_deref().map(Config::load).transpose()?)
    }

    pub(crate) fn required_config(&self) -> Result<Config, Failure> {
        Ok(Config::load(self.config_file()?)?)
    }

    pub(crate) fn config_file(&self) -> Result<&Path, Failure> {
        self.config.as_deref().ok_or_else(|| {
            Failure::usage("this needs weir.yaml: give --config, or set WEIR_CONFIG")
        })
    }

    /// The configuration's, or else the built-in ones.
    pub(crate) fn profiles(&self) -> Result<Profiles, Failure> {
        Ok(self.config()?.map_or_else(|| Profiles::load(None), |config| Ok(config.profiles))?)
    }

    pub(crate) fn client(&self) -> Result<Option<Client>, Failure> {
        let [token, ca] = ["WEIR_TOKEN_FILE", "WEIR_CA_FILE"]
            .map(|name| std::env::var_os(name).map(PathBuf::from));
        let connect = |url| {
            Client::new(server_url(url).map_err(Failure::usage)?, token.as_deref(), ca.as_deref())
        };
        self.server.as_deref().map(connect).transpose()
    }

    /// Targets come before a server, and a server before the configuration.
    pub(crate) fn readings(&self, devices: &Devices, pace: Pace) -> Result<Readings, Failure> {
        if !devices.targets.is_empty() {
            let profiles = self.profiles()?;
            let members =
                devices.targets.iter().cloned().map(Member::at).collect::<Result<_, _>>()?;
            return Ok(Readings::Devices(Drivers::new(members, &profiles, pace)?));
        }
        match self.client()? {
            Some(client) => Ok(Readings::Server(client, devices.narrowing.query())),
            None => {
                let config = self.config()?.ok_or_else(|| {
                    Failure::usage("name a target, such as `host:`, or give --config or --server")
                })?;
                devices.narrowing.drivers(&config, pace).map(Readings::Devices)
            }
        }
    }

    pub(crate) fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// The server's, or else what the state folder and the scheduler say.
    pub(crate) async fn jobs(&self) -> Result<Jobs, Failure> {
        let jobs: Jobs = match self.client()? {
            Some(client) => client.get(&["jobs"], &()).await?,
            None => self.config()?.as_ref().map(Jobs::of).transpose()?.unwrap_or_default(),
        };
        jobs.error.iter().for_each(|why| {
            output::note("warning", &format!("the jobs may be out of date: {why}"))
        });
        Ok(jobs)
    }

    /// The server's, or else the configuration's.
    pub(crate) async fn rules(&self) -> Result<Option<Rules>, Failure> {
        match self.client()? {
            Some(client) => client.get(&["rules"], &()).await.map(Some),
            None => {
                self.config()?.map(|config| Ok(Rules::new(&config, config.waivers()?))).transpose()
            }
        }
    }

    /// That of `--topology`, or else the fabric's.
    pub(crate) async fn required_topology(&self, file: Option<&Path>) -> Result<Topology, Failure> {
        match file {
            Some(file) => {
                Ok(crate::commands::topology::import(file, &weir_inventory::Options::default())?)
            }
            None => self
                .topology()
                .await?
                .ok_or_else(|| Failure::usage("give --topology, or a --config that has one")),
        }
    }

    pub(crate) fn has_fabric(&self) -> bool {
        self.config.is_some() || self.server.is_some()
    }

    /// The server's, or else the configuration's.
    pub(crate) async fn topology(&self) -> Result<Option<Topology>, Failure> {
        let Some(client) = self.client()? else {
            return Ok(self.config()?.and_then(|config| config.topology));
        };
        let answer: serde_json::Value = client.get(&["topology"], &()).await?;
        Ok(Some(Topology::parse(&weir_model::input::Source::new(
            "the server's topology",
            answer["yaml"].as_str().unwrap_or_default(),
        ))?))
    }

    /// The sites that other servers watch.
    pub(crate) async fn other_sites(&self) -> Result<BTreeSet<String>, Failure> {
        let Some(client) = self.client()? else {
            return Ok(self.config()?.map(|config| config.other_sites()).unwrap_or_default());
        };
        let status: serde_json::Value = client.get(&["status"], &()).await?;
        let peers = status["peers"].as_array().into_iter().flatten();
        let sites = peers.filter_map(|peer| peer["site"].as_str());
        Ok(sites.flat_map(|sites| sites.split(',')).map(str::to_owned).collect())
    }

    pub(crate) fn print<T: Serialize>(
        &self,
        json: impl FnOnce() -> T,
        text: impl FnOnce() -> String,
    ) {
        if self.json { output::print_json(&json()) } else { output::print(text()) }
    }
}

impl Readings {
    pub(crate) async fn poll(&self) -> Result<Snapshot, Failure> {
        match self {
            Self::Devices(drivers) => Ok(drivers.poll().await),
            Self::Server(client, narrowing) => client.get(&["snapshot"], narrowing).await,
        }
    }
}

impl Narrowing {
    pub(crate) fn to_devices<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self { devices: Some(names.collect::<Vec<_>>().join(",")), ..Self::default() }
    }

    pub(crate) fn is_given(&self) -> bool {
        !self.site.is_empty() || !self.role.is_empty() || self.devices.is_some()
    }

    pub(crate) fn query(&self) -> weir_server::Narrowing {
        let list = |words: &[String]| (!words.is_empty()).then(|| words.join(","));
        weir_server::Narrowing {
            site: list(&self.site),
            role: list(&self.role),
            devices: self.devices.clone(),
        }
    }

    /// For reading.
    pub(crate) fn drivers(&self, config: &Config, pace: Pace) -> Result<Drivers, Failure> {
        let selection = self.query().selection()?;
        selection
            .check(config.topology.as_ref().unwrap_or(&Topology::default()))
            .map_err(Failure::usage)?;
        selection
            .names
            .iter()
            .try_for_each(|name| config.require_device(name))
            .map_err(Failure::usage)?;
        let members = config.members(&selection, Access::Read)?;
        if members.is_empty() {
            let why = if self.is_given() {
                "no device fits --site, --role and --devices"
            } else {
                "there are no devices: add `groups` or `targets`"
            };
            return Err(Failure::usage(format!("{}:1: {why}", config.file())));
        }
        Ok(Drivers::new(members, &config.profiles, pace)?)
    }
}

impl TypedValueParser for TargetParser {
    type Value = Endpoint;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Endpoint, clap::Error> {
        let text = StringValueParser::new().parse_ref(command, argument, value)?;
        text.parse().map_err(|why| clap::Error::raw(ErrorKind::InvalidValue, format!("{why}\n")))
    }
}

/// Who the journal says gave the order. It goes by the real uid, which unlike the environment nobody can choose.
pub(crate) fn actor() -> String {
    let uid = Uid::current();
    User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
}

pub(crate) fn warn_of_silence(silent: &[Silent]) {
    for silent in silent {
        output::note("warning", &format!("{} was not read: {}", silent.name, silent.error));
    }
}
