//! What all commands share: the configuration, and the choice of devices.

use std::{ffi::OsStr, path::PathBuf};

use clap::{
    Args,
    builder::{StringValueParser, TypedValueParser},
    error::ErrorKind,
};
use serde_json::{Value, json};
use weir_local::Profiles;
use weir_model::{hostlist::Hostlist, reading::Snapshot, selection::Selection, topology::Topology};
use weir_server::{Access, Config, Drivers, Endpoint, Member, login_from_environment};

use crate::{failure::Failure, output};

#[derive(Args)]
#[command(next_help_heading = "General")]
pub(crate) struct Context {
    /// The path of weir.yaml
    #[arg(long, global = true, env = "WEIR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as JSON, and nothing else
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Args, Default)]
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
    devices: Option<Hostlist>,
}

#[derive(Args)]
pub(crate) struct Devices {
    /// sysfs:DIR, host:, sonic://HOST:PORT or gnmi://HOST:PORT[?plaintext|?ca=FILE]
    /// [default: the devices of the configuration]
    #[arg(value_name = "TARGET", value_parser = TargetParser, conflicts_with_all = ["site", "role", "devices"])]
    pub(crate) targets: Vec<Endpoint>,
    #[command(flatten)]
    narrowing: Narrowing,
}

/// Unlike clap's own parsers it does not repeat a bad value, which may hold a password.
#[derive(Clone)]
struct TargetParser;

impl Context {
    pub(crate) fn config(&self) -> Result<Option<Config>, Failure> {
        Ok(self.config.as_deref().map(Config::load).transpose()?)
    }

    pub(crate) fn required_config(&self) -> Result<Config, Failure> {
        self.config()?.ok_or_else(|| {
            Failure::usage("this needs weir.yaml: give --config, or set WEIR_CONFIG")
        })
    }

    pub(crate) fn print(&self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) {
        if self.json { output::print_json(&json()) } else { output::print(text()) }
    }
}

impl Narrowing {
    pub(crate) fn is_given(&self) -> bool {
        !self.selection().is_everything()
    }

    /// For reading.
    pub(crate) fn drivers(&self, config: &Config) -> Result<Drivers, Failure> {
        let selection = self.selection();
        selection
            .check(config.topology.as_ref().unwrap_or(&Topology::default()))
            .map_err(Failure::usage)?;
        for name in self.devices.iter().flat_map(|Hostlist(names)| names) {
            config.require_device(name).map_err(Failure::usage)?;
        }
        let members = config.members(&selection, Access::Read)?;
        if members.is_empty() {
            let why = if self.is_given() {
                "no device fits --site, --role and --devices"
            } else {
                "there are no devices: add `groups` or `targets`"
            };
            return Err(Failure::usage(format!("{}:1: {why}", config.file())));
        }
        Ok(Drivers::new(members, &config.profiles))
    }

    fn selection(&self) -> Selection {
        let names = self.devices.iter().flat_map(|Hostlist(names)| names.iter().cloned());
        Selection {
            sites: self.site.clone(),
            roles: self.role.clone(),
            kind: None,
            names: names.collect(),
        }
    }
}

impl Devices {
    pub(crate) fn drivers(&self, config: Option<&Config>) -> Result<Drivers, Failure> {
        let profiles = match config {
            Some(config) if self.targets.is_empty() => return self.narrowing.drivers(config),
            None if self.targets.is_empty() => {
                return Err(Failure::usage("name a target, such as `host:`, or give --config"));
            }
            Some(config) => config.profiles.clone(),
            None => Profiles::load(None)?,
        };
        let members =
            self.targets.iter().map(|target| Member::at(target.clone(), login_from_environment()));
        Ok(Drivers::new(members.collect(), &profiles))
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

/// Who the journal says gave the order.
pub(crate) fn actor() -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME"]
        .into_iter()
        .find_map(|variable| std::env::var(variable).ok());
    name.unwrap_or_else(|| "unknown".to_owned())
}

pub(crate) fn coverage(snapshot: &Snapshot) -> Value {
    json!({"checked": snapshot.readings.len(), "expected": snapshot.expected(), "silent": snapshot.silent})
}

pub(crate) fn warn_of_silence(snapshot: &Snapshot) {
    for silent in &snapshot.silent {
        output::note("warning", &format!("{} was not read: {}", silent.name, silent.error));
    }
}
