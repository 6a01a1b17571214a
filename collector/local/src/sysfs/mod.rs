//! A host's RDMA NICs, through sysfs. Every call may block for as long as the firmware likes.

mod dcqcn;
mod discover;
mod file;

use std::{path::PathBuf, sync::Arc};

use weir_model::{
    counters::Columns,
    fleet::{DeviceError, Effect},
    knobs::Knob,
    plan::{Part, Setting, Value},
    reading::{Description, PortInfo, Reading, steady_now},
    topology::DeviceKind,
};

use self::{dcqcn::Layout, discover::Nic};
use crate::profile::{Mlx5, Profiles};

#[derive(Clone, Debug)]
pub struct Sysfs {
    /// Stands for `/sys`.
    root: PathBuf,
    profile: Arc<Mlx5>,
}

impl Sysfs {
    pub fn new(root: PathBuf, profiles: &Profiles) -> Self {
        Self { root, profile: profiles.mlx5.clone() }
    }

    /// A host with no RDMA device has no ports, which is no error.
    pub fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let mut device = Description::new(name, DeviceKind::Host);
        let (mut counters, mut unavailable) = (Columns::default(), Vec::new());
        let nics = self.nics()?;
        let time = steady_now();
        for (row, nic) in nics.iter().enumerate() {
            let Some((_, folder)) = &nic.rdma else { continue };
            for mapping in &self.profile.counters {
                let key = mapping.counter.0.of_port();
                match mapping.read(None, |name| file::read(&folder.join(name))) {
                    Ok(Some(value)) => {
                        counters.set(key, row, value);
                        device.behaviours.declare(key, mapping.behaviour(None));
                    }
                    Ok(None) => {}
                    Err(why) => unavailable.push(format!("{}: {why}", nic.name)),
                }
            }
        }
        for nic in &nics {
            let mut problems = Vec::new();
            let layout =
                Layout::of(&self.root, nic, &self.profile).map_err(|why| problems.push(why));
            let dcqcn =
                layout.ok().flatten().and_then(|layout| layout.read(nic.speed(), &mut problems));
            device.ports.push(PortInfo { dcqcn, ..nic.describe() });
            unavailable.extend(problems.into_iter().map(|why| format!("{}: {why}", nic.name)));
        }
        Ok(Reading { device: device.into(), time, epoch: None, counters, unavailable })
    }

    pub fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        let (layout, knob) = self.locate(part, setting)?;
        Ok(layout.get(knob).map_err(DeviceError)?.map(Value::Number))
    }

    /// The driver sends each write to the firmware before it returns.
    pub fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        let (layout, knob) = self.locate(part, setting)?;
        let Some(Value::Number(number)) = value else {
            return Err(DeviceError(format!("{knob} takes a number, and cannot be removed")));
        };
        layout.set(knob, number).map(|()| Effect::Applied).map_err(DeviceError)
    }

    fn nics(&self) -> Result<Vec<Nic>, DeviceError> {
        discover::nics(&self.root).map_err(DeviceError)
    }

    fn locate(&self, part: &Part, setting: Setting) -> Result<(Layout<'_>, Knob), DeviceError> {
        let (Part::Port(port), Setting::Knob(knob)) = (part, setting) else {
            return Err(DeviceError(format!("a host has no {setting} on {part}")));
        };
        let nic = self.nics()?.into_iter().find(|nic| nic.name == *port);
        let nic = nic.ok_or_else(|| DeviceError(format!("there is no NIC called {port}")))?;
        let layout = Layout::of(&self.root, &nic, &self.profile).map_err(DeviceError)?;
        Ok((layout.ok_or_else(|| DeviceError(format!("{port} shows no DCQCN knobs")))?, knob))
    }
}
