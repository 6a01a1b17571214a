//! A fleet in memory, which misbehaves on request.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use weir_formats::{parse_params, parse_topology};
use weir_model::{
    columns::Columns,
    ecn::{Ecn, EcnLimits},
    fleet::{DeviceError, Effect, Fleet},
    input::Source,
    knobs::Knob,
    plan::{Part, Setting, Target, Value},
    reading::{Dcqcn, Description, EcnBinding, EcnProfile, PortInfo, Reading, Snapshot},
    topology::DeviceKind,
    units::{BitRate, Bytes, Probability, Timestamp},
};
use weir_rollout::{PlanError, Proposal, Request, propose};

pub(crate) const TUNED: &str =
    "mlx5: {rpg_ai_rate: 50, rpg_time_reset: 80}\necn: [{kmin: 2MB, kmax: 4MB}]";

pub(crate) fn switch(name: &str, ports: u32) -> Description {
    let port = |index| PortInfo {
        name: format!("Ethernet{index}"),
        speed: Some(BitRate::gbps(400)),
        pfc_priorities: Some(vec![3]),
        ecn_bindings: vec![EcnBinding { priority: 3, profile: "ROCE".into() }],
        ..PortInfo::default()
    };
    Description {
        ports: (0..ports).map(port).collect(),
        ecn_profiles: [("ROCE".into(), EcnProfile { curve: Ecn::DEFAULT.into(), marking: true })]
            .into(),
        ecn_limits: Some(EcnLimits {
            max_threshold: Bytes::mebibytes(64),
            threshold_step: Bytes(1),
            pmax_step: Probability::percent(1),
        }),
        ..Description::new(name, DeviceKind::Switch)
    }
}

pub(crate) fn host(name: &str) -> Description {
    let knobs = Knob::ALL.iter().map(|&knob| (knob, knob.spec().default));
    let mut dcqcn = Dcqcn::default();
    dcqcn.mlx5.0.extend(knobs);
    let nic = PortInfo { name: "eth0".into(), dcqcn: Some(dcqcn), ..PortInfo::default() };
    Description { ports: vec![nic], ..Description::new(name, DeviceKind::Host) }
}

pub(crate) fn snapshot(devices: &[Description]) -> Snapshot {
    let time = Timestamp::UNIX_EPOCH;
    let reading = |device: &Description| Reading::new(device.clone(), time, Columns::default());
    Snapshot { time, readings: devices.iter().map(reading).collect(), silent: Vec::new() }
}

pub(crate) fn plan(
    params: &str,
    devices: &[Description],
    topology: Option<&str>,
    force: bool,
) -> Result<Proposal, PlanError> {
    let (params, lines) = parse_params(&Source::new("params.yaml", params))?;
    let topology = topology.map(|text| parse_topology(&Source::new("fabric.yaml", text)).unwrap());
    let snapshot = snapshot(devices);
    propose(&Request {
        params: &params,
        lines: &lines,
        snapshot: &snapshot,
        topology: topology.as_ref(),
        force,
        max_wave: None,
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Unreachable,
    ReadOnly,
    /// It stores a number that is one too low.
    RoundsValue,
    LosesReplies,
    /// It stores anything, and its hardware takes only what it began with.
    HardwareRefuses,
    DiesAfterOneWrite,
}

#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) now: Vec<Description>,
    pub(crate) faults: BTreeMap<&'static str, Fault>,
    /// The device of each write that changed something.
    pub(crate) writes: Vec<String>,
    /// After this many more moments, no call ever returns.
    pub(crate) moments_left: Option<usize>,
}

pub(crate) struct Fabric {
    devices: Mutex<Devices>,
    pub(crate) original: Vec<Description>,
    pub(crate) frozen: tokio::sync::Notify,
}

impl Fabric {
    pub(crate) fn new() -> Self {
        let original = vec![
            switch("leaf1", 2),
            switch("leaf2", 2),
            switch("leaf3", 2),
            host("gpu1"),
            host("gpu2"),
        ];
        let devices = Mutex::new(Devices { now: original.clone(), ..Devices::default() });
        Self { devices, original, frozen: tokio::sync::Notify::new() }
    }

    pub(crate) fn devices(&self) -> MutexGuard<'_, Devices> {
        self.devices.lock().unwrap()
    }

    async fn moment(&self) {
        tokio::task::yield_now().await;
        let left = self.devices().moments_left;
        if left == Some(0) {
            self.frozen.notify_one();
            std::future::pending::<()>().await;
        }
        self.devices().moments_left = left.map(|left| left - 1);
    }

    fn fault(&self, target: &Target) -> Option<Fault> {
        self.devices().faults.get(target.device.as_str()).copied()
    }
}

/// Gives the value, after replacing it if there is a new one.
fn swap(
    devices: &mut [Description],
    target: &Target,
    setting: Setting,
    new: Option<Value>,
) -> Value {
    let device = devices.iter_mut().find(|device| device.name == target.device).unwrap();
    match (&target.part, setting) {
        (Part::Port(_), Setting::Knob(knob)) => {
            let held = device.ports[0].dcqcn.as_mut().unwrap().mlx5.0.get_mut(&knob).unwrap();
            if let Some(Value::Number(number)) = new {
                *held = number;
            }
            Value::Number(*held)
        }
        (Part::Profile(name), Setting::Ecn) => {
            let held = &mut device.ecn_profiles.get_mut(name).unwrap().curve;
            if let Some(Value::Ecn(curve)) = new {
                *held = curve;
            }
            Value::Ecn(*held)
        }
        other => panic!("{other:?}"),
    }
}

impl Fleet for Fabric {
    async fn poll(&self) -> Snapshot {
        snapshot(&self.devices().now)
    }

    async fn get(&self, target: &Target, setting: Setting) -> Result<Option<Value>, DeviceError> {
        self.moment().await;
        if self.fault(target) == Some(Fault::Unreachable) {
            return Err(DeviceError("no route to host".into()));
        }
        Ok(Some(swap(&mut self.devices().now, target, setting, None)))
    }

    async fn set(
        &self,
        target: &Target,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        let is_stored = self.get(target, setting).await? == value;
        let is_original = Some(swap(&mut self.original.clone(), target, setting, None)) == value;
        let fault =
            self.fault(target).filter(|&fault| !is_stored || fault == Fault::HardwareRefuses);
        let value = match (fault, value) {
            (Some(Fault::ReadOnly), _) => return Err(DeviceError("permission denied".into())),
            (Some(Fault::RoundsValue), Some(Value::Number(number))) if !is_original => {
                Some(Value::Number(number - 1))
            }
            _ => value,
        };
        if !is_stored {
            let mut devices = self.devices();
            swap(&mut devices.now, target, setting, value);
            devices.writes.push(target.device.clone());
        }
        self.moment().await;
        match fault {
            Some(Fault::LosesReplies) => Err(DeviceError("no answer in 90s".into())),
            Some(Fault::HardwareRefuses) if !is_original => {
                Err(DeviceError("the ASIC did not follow".into()))
            }
            Some(Fault::DiesAfterOneWrite) => {
                *self.devices().faults.get_mut(target.device.as_str()).unwrap() =
                    Fault::Unreachable;
                Ok(Effect::Applied)
            }
            _ => Ok(Effect::Applied),
        }
    }
}
