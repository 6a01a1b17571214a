//! A switch that runs plain Linux, as mlxsw's do: its queues through `tc`, and its routes by rtnetlink.

mod pins;
mod red;
mod shaper;
mod tc;

use std::{path::Path, sync::Arc};

use tokio::task::spawn_blocking;
use weir_model::{
    columns::Columns,
    fleet::{DeviceError, Effect},
    plan::{Part, Setting, Value},
    reading::{Description, PortInfo, Reading},
    topology::DeviceKind,
};

pub use self::red::SPECTRUM_STEP;
use self::{pins::Pins, tc::qdiscs};
use crate::{
    clock::steady_now,
    kernel::{Kernel, Linux, link, routes},
    lease::SettingStore,
};

/// The default one has no routes.
#[derive(Default)]
pub struct LinuxSwitch {
    pins: Option<Arc<Pins>>,
}

impl LinuxSwitch {
    /// A thread minds its host routes for as long as the process lives, and says its troubles to `log`.
    pub fn with_routes(state_dir: &Path) -> Result<Self, DeviceError> {
        let pins = Arc::new(Pins::open(state_dir)?);
        let minder = pins.clone();
        std::thread::Builder::new()
            .name("routes".to_owned())
            .spawn(move || minder.mind())
            .map_err(|error| error.to_string())?;
        Ok(Self { pins: Some(pins) })
    }

    pub async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let (mut device, pins) = (Description::new(name, DeviceKind::Switch), self.pins.clone());
        blocking(move || {
            let (all, addresses, mut counters) = (
                qdiscs()?,
                routes::addresses().map_err(|error| format!("its addresses: {error}"))?,
                Columns::default(),
            );
            for (row, of_port) in all
                .chunk_by(|a, b| a.dev == b.dev)
                .filter(|of_port| of_port[0].dev != "lo")
                .enumerate()
            {
                let name = &of_port[0].dev;
                let mut port = PortInfo {
                    name: name.clone(),
                    speed: tc::speed(name),
                    rate_cap_mbps: shaper::rate(of_port),
                    ..PortInfo::default()
                };
                Linux.describe(name, &mut port);
                if let Ok(link) = Linux.link(name) {
                    (port.up, port.enabled) = (Some(link.up), Some(link.enabled));
                    port.addresses = addresses
                        .iter()
                        .filter(|(index, _)| *index == link.index)
                        .map(|&(_, address)| address)
                        .collect();
                    link.traffic
                        .into_iter()
                        .chain(link.errors)
                        .for_each(|(key, value)| counters.set(key, row, value));
                }
                red::describe(of_port, &mut device, &mut port)
                    .into_iter()
                    .for_each(|(key, value)| counters.set(key, row, value));
                device.ports.push(port);
            }
            (device.vendor, device.routing) =
                (Some("linux".to_owned()), pins.map(|pins| pins.routing()).transpose()?);
            Ok(Reading::new(device, steady_now(), counters))
        })
        .await
    }

    fn pins(&self) -> Result<Arc<Pins>, DeviceError> {
        self.pins.clone().ok_or_else(|| DeviceError("routes take an agent with --tc and --state-dir, which withdraws them when a link dies".to_owned()))
    }
}

impl SettingStore for LinuxSwitch {
    async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        match (part.clone(), setting) {
            (Part::Profile(name), Setting::Ecn) => {
                blocking(move || red::get(&name).map(|curve| Some(Value::Ecn(curve)))).await
            }
            (Part::Port(name), Setting::RateCapMbps) => {
                blocking(move || shaper::get(&name).map(|rate| Some(Value::Number(rate)))).await
            }
            (Part::Destination(address), Setting::Route) => {
                let pins = self.pins()?;
                blocking(move || Ok(pins.get(address)?.map(Value::Route))).await
            }
            (Part::Port(name), Setting::Enabled) => Linux
                .link(&name)
                .map(|link| Some(Value::Flag(link.enabled)))
                .map_err(|error| DeviceError::caused(name, &error)),
            _ => Err(DeviceError(format!("Linux has no {setting} for {part}"))),
        }
    }

    async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        let route = async |address, pin| {
            let pins = self.pins()?;
            blocking(move || pins.set(address, pin)).await
        };
        match (part.clone(), setting, value) {
            (Part::Profile(name), Setting::Ecn, Some(Value::Ecn(curve))) => {
                blocking(move || red::set(&name, curve)).await
            }
            (Part::Port(name), Setting::RateCapMbps, Some(Value::Number(rate))) => {
                blocking(move || shaper::set(&name, rate)).await
            }
            (Part::Destination(address), Setting::Route, Some(Value::Route(pin))) => {
                route(address, Some(pin)).await
            }
            (Part::Destination(address), Setting::Route, None) => route(address, None).await,
            (Part::Port(name), Setting::Enabled, Some(Value::Flag(enabled))) => {
                link::set_enabled(&name, enabled)
                    .map(|()| Effect::Applied)
                    .map_err(|error| DeviceError::caused(name, &error))
            }
            _ => Err(DeviceError(format!("Linux cannot take that {setting} for {part}"))),
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, DeviceError> {
    spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(error.to_string()))
        .map_err(DeviceError::from)
}
