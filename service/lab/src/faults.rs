//! What can be made to go wrong. Each fault is named after the check that should find it.

use std::path::PathBuf;

use weir_formats::read_text;
use weir_model::{
    finding::Check,
    input::{Invalid, Source},
    invalid,
    topology::{PortId, PortName, Topology},
};

use crate::{LabError, Setup, files, traffic_faults};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub check: Check,
    /// The cause, as the finding should name it.
    pub port: PortId,
}

impl Fault {
    /// Reads such as `pause-storm=gpu001:eth0`.
    pub fn parse(text: &str, topology: &Topology) -> Result<Self, Invalid> {
        let (check, place) = text
            .split_once('=')
            .ok_or("write a fault as CHECK=DEVICE:PORT, such as pause-storm=gpu001:eth0")?;
        let PortName { device, port } = place.trim().parse()?;
        topology.require_device(&device)?;
        let port = topology
            .find_port(&device, &port)
            .ok_or_else(|| format!("{device} has no cabled port `{port}`"))?;
        match check.trim().parse()? {
            Check::PcieStall => Err("only a driver's statistics show PCIe stalls, and the lab's hosts have only sysfs. slow-receiver has the same effect on traffic".into()),
            check => Self::new(check, port, topology),
        }
    }

    pub fn new(check: Check, port: PortId, topology: &Topology) -> Result<Self, Invalid> {
        let fault = Self { check, port };
        fault
            .wanted_place(topology)
            .map_or(Ok(fault), |place| Err(invalid!("{check} takes {place}")))
    }

    /// The ports that a finding may rightly name.
    pub fn roots(self, topology: &Topology) -> Vec<PortId> {
        let ring =
            traffic_faults::square(topology, self.port).filter(|_| self.check == Check::Deadlock);
        ring.map_or(vec![self.port], Vec::from)
    }

    /// Where it should be, if it cannot be where it is.
    fn wanted_place(self, topology: &Topology) -> Option<&'static str> {
        let [is_nic, faces_nic] = [self.port, self.port.peer()].map(|end| topology.is_nic(end));
        let (fits, place) = match self.check {
            Check::PauseStorm
            | Check::SlowReceiver
            | Check::CnpPathBroken
            | Check::DscpMismatch
            | Check::GidIndex
            | Check::ConfigDrift
            | Check::FirmwareDrift
            | Check::DcqcnOff
            | Check::Retransmits
            | Check::PcieStall => (is_nic, "a host's port"),
            Check::PfcMismatch | Check::FecMismatch | Check::LinkDown => {
                (!is_nic && !faces_nic, "a port between switches")
            }
            Check::Miswired => (
                faces_nic && swapped_with(topology, self.port).is_some(),
                "the switch port of a host, beside another",
            ),
            Check::Incast => (faces_nic, "the switch port of a host"),
            Check::HashCollision => (
                !is_nic && !faces_nic && topology.ports_of(topology[self.port].device).len() > 2,
                "a port between switches that two others can feed",
            ),
            Check::Deadlock => (
                traffic_faults::square(topology, self.port).is_some(),
                "an uplink of a leaf that shares two spines with another",
            ),
            Check::FecForecast
            | Check::OpticsForecast
            | Check::InspectionMissed
            | Check::PlanUnfinished
            | Check::StateDamaged
            | Check::Repair => (false, "hours, or a server: the lab has no such fault"),
            Check::ThroughputDrop => (false, "a change of settings: the lab has no such fault"),
            _ => (!is_nic, "a switch's port"),
        };
        (!fits).then_some(place)
    }
}

/// Another host's port on the same switch.
pub(crate) fn swapped_with(topology: &Topology, port: PortId) -> Option<PortId> {
    let mut ports = topology.ports_of(topology[port].device).iter().copied();
    ports.rfind(|&other| other != port && topology.is_nic(other.peer()))
}

pub(crate) struct FaultFile {
    path: PathBuf,
    text: String,
    faults: Vec<Fault>,
}

impl FaultFile {
    pub(crate) fn create(path: PathBuf, setup: &Setup) -> Result<Self, LabError> {
        let line =
            |fault: &Fault| format!("{}={}\n", fault.check, setup.topology().name_of(fault.port));
        let text: String = setup.faults.iter().map(line).collect();
        files::write(&path, &text)?;
        Ok(Self { path, text, faults: setup.faults.clone() })
    }

    /// A file with a bad line is reported once, and changes nothing.
    pub(crate) fn present(&mut self, topology: &Topology) -> &[Fault] {
        let source = read_text(&self.path).unwrap_or_else(|_| Source::new("", ""));
        if source.text() != self.text {
            let parse =
                |(line, text)| Fault::parse(text, topology).map_err(|why| source.error(line, why));
            match source.content_lines().map(parse).collect() {
                Ok(faults) => self.faults = faults,
                Err(error) => eprintln!("warning: {error}"),
            }
            source.text().clone_into(&mut self.text);
        }
        &self.faults
    }
}
