//! What all commands share: the configuration or the server, and the choice of devices.

use std::{ffi::OsStr, path::PathBuf};

use clap::{
    ArgMatches, Args,
    builder::{StringValueParser, TypedValueParser},
    error::ErrorKind,
};
use nix::unistd::{Uid, User};
use serde::Serialize;
use weir_api::{Failure, fabric::DeviceFilter};
use weir_app::{Service, ServiceOptions, Targets};
use weir_config::Config;
use weir_drivers::Endpoint;

use crate::output;

#[derive(Args)]
#[command(next_help_heading = "General")]
pub(crate) struct GeneralFlags {
    /// The path of weir.yaml [default: the one in this folder, for a command that is not given its own inputs]
    #[arg(long, global = true, env = "WEIR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Ask this running server, and not the devices. Its token is in the file WEIR_TOKEN_FILE, and
    /// its certificate's authority in WEIR_CA_FILE
    #[arg(long, global = true, env = "WEIR_SERVER", value_name = "URL", hide_env_values = true)]
    server: Option<String>,
    /// Print the result as JSON, and nothing else
    #[arg(long, global = true)]
    json: bool,
}

/// What every command is given.
pub(crate) struct Context {
    pub(crate) service: Service,
    pub(crate) json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Which devices")]
pub(crate) struct FilterFlags {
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

#[derive(Args)]
#[group(id = "fleet")]
pub(crate) struct TargetFlags {
    /// host:, sysfs:DIR, sonic://HOST, gnmi://HOST, snmp://HOST, snmpwalk:FILE, hccn:FILE, mlnx-qos:FILE, pcap:FILE,
    /// tc:, mirror:INTERFACE or sflow://ADDRESS [default: the devices of the configuration]
    #[arg(value_name = "TARGET", value_parser = TargetParser, conflicts_with_all = ["site", "role", "devices"])]
    targets: Vec<Endpoint>,
    #[command(flatten)]
    filter: FilterFlags,
}

/// Unlike clap's own parsers it does not repeat a bad value, which may hold a password.
#[derive(Clone)]
struct TargetParser;

impl GeneralFlags {
    /// A command that has its own inputs must not reach a live fabric by chance.
    pub(crate) fn default_to_config_here(&mut self, matches: &ArgMatches) {
        const OWN_INPUTS: [&str; 5] = ["targets", "replay", "topology", "nccl_log", "nccl_tests"];
        let mut commands =
            std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
        let stands_alone = commands.any(|(name, flags)| {
            ["demo", "worker"].contains(&name)
                || flags.ids().any(|id| OWN_INPUTS.contains(&id.as_str()))
        });
        let here = PathBuf::from("weir.yaml");
        if self.server.is_none() && !stands_alone && here.is_file() {
            self.config.get_or_insert(here);
        }
    }
}

impl From<GeneralFlags> for Context {
    fn from(GeneralFlags { config, server, json }: GeneralFlags) -> Self {
        let [token_file, ca_file] = ["WEIR_TOKEN_FILE", "WEIR_CA_FILE"]
            .map(|name| std::env::var_os(name).map(PathBuf::from));
        let options =
            ServiceOptions { config_file: config, server, token_file, ca_file, actor: actor() };
        Self { service: Service::new(options), json }
    }
}

impl Context {
    /// Loads the configuration afresh, for a process that keeps running.
    pub(crate) fn load_config(&self) -> Result<Config, Failure> {
        Ok(Config::load(self.service.config_file()?)?)
    }

    pub(crate) fn print<T: Serialize>(
        &self,
        json: impl FnOnce() -> T,
        text: impl FnOnce() -> String,
    ) {
        if self.json { output::print_json(&json()) } else { output::print(text()) }
    }
}

impl FilterFlags {
    pub(crate) fn filter(&self) -> DeviceFilter {
        let list = |words: &[String]| (!words.is_empty()).then(|| words.join(","));
        DeviceFilter {
            site: list(&self.site),
            role: list(&self.role),
            devices: self.devices.clone(),
        }
    }
}

impl TargetFlags {
    pub(crate) fn targets(&self) -> Targets {
        Targets { endpoints: self.targets.clone(), filter: self.filter.filter() }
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

/// The name for the audit trail. It goes by the real uid, which unlike the environment nobody can choose.
fn actor() -> String {
    let uid = Uid::current();
    User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
}
