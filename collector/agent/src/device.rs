//! What this agent reads, and whether it lets the server write.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use weir_local::{
    Profiles,
    host::{Host, Options},
    messages::{Answer, Order},
    sonic::{Redis, Sonic},
};
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::ChangeKind,
    reading::Reading,
};

const DESCRIBE_EVERY: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(id = "device")]
#[command(next_help_heading = "What it reads")]
pub(crate) struct Arguments {
    /// Read this SONiC switch through its Redis, on this port of loopback, in place of NICs
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "6379")]
    sonic: Option<u16>,
    /// Read only this folder, as if it were /sys, and ask the kernel nothing
    #[arg(long, value_name = "DIR", conflicts_with = "sonic")]
    sysfs: Option<PathBuf>,
    /// Interfaces to read though they have no RDMA. A name may end in *
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    interfaces: Vec<String>,
    /// Interfaces or RDMA devices never to touch. A name may end in *
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    exclude: Vec<String>,
    /// Where Ascend's hccn_tool is, if not in its usual place
    #[arg(long, value_name = "FILE")]
    hccn_tool: Option<PathBuf>,
    /// A folder of device profiles that replace or add to the built-in ones
    #[arg(long, value_name = "DIR")]
    profiles: Option<PathBuf>,
    /// The kinds of change that the server may write: ecn, dcqcn [default: none]
    #[arg(long, value_delimiter = ',', value_name = "KINDS")]
    allow: Vec<ChangeKind>,
}

pub(crate) struct Device {
    name: String,
    allowed: Vec<ChangeKind>,
    driver: Driver,
}

enum Driver {
    Host(Host),
    Switch(Box<Sonic<Redis>>),
}

impl Device {
    pub(crate) fn new(name: String, arguments: Arguments) -> Result<Self, String> {
        let profiles =
            Profiles::load(arguments.profiles.as_deref()).map_err(|error| error.to_string())?;
        let usual = arguments.sysfs.map_or_else(Options::this_machine, Options::tree);
        let options = Options {
            include: arguments.interfaces,
            exclude: arguments.exclude,
            hccn_tool: arguments.hccn_tool.unwrap_or(usual.hccn_tool),
            describe_every: DESCRIBE_EVERY,
            ..usual
        };
        let driver = match arguments.sonic {
            Some(port) => Driver::Switch(
                Sonic::new(Redis::new("127.0.0.1".to_owned(), port), &profiles, DESCRIBE_EVERY)
                    .into(),
            ),
            None => Driver::Host(Host::new(options, &profiles)),
        };
        Ok(Self { name, allowed: arguments.allow, driver })
    }

    pub(crate) async fn read(&self) -> Result<Reading, DeviceError> {
        match &self.driver {
            Driver::Host(host) => host.read(&self.name).await,
            Driver::Switch(switch) => switch.read(&self.name).await,
        }
    }

    pub(crate) async fn obey(&self, order: Order) -> Answer {
        let answer = self
            .carry_out(&order)
            .await
            .unwrap_or_else(|DeviceError(why)| Answer { error: Some(why), ..Answer::default() });
        Answer { id: order.id, ..answer }
    }

    async fn carry_out(
        &self,
        Order { part, setting, write, value, .. }: &Order,
    ) -> Result<Answer, DeviceError> {
        let present = match &self.driver {
            Driver::Host(host) => host.get(part, *setting).await?,
            Driver::Switch(switch) => switch.get(part, *setting).await?,
        };
        if !write {
            return Ok(Answer { value: present, ..Answer::default() });
        }
        if present != *value {
            if !self.allowed.contains(&setting.kind()) {
                return Err(DeviceError(format!(
                    "its agent was not started with --allow {}",
                    setting.kind()
                )));
            }
            crate::log(&format!("writing {part} {setting}: {}", weir_model::plan::show(*value)));
        }
        let effect = match &self.driver {
            // The value may change between the look and the write, so only an allowed one goes on.
            _ if !self.allowed.contains(&setting.kind()) => Effect::Applied,
            Driver::Host(host) => host.set(part, *setting, *value).await?,
            Driver::Switch(switch) => switch.set(part, *setting, *value).await?,
        };
        Ok(Answer {
            unconfirmed: if let Effect::Unconfirmed(why) = effect { Some(why) } else { None },
            ..Answer::default()
        })
    }
}
