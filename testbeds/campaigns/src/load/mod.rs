//! A made-up fabric on loopback, cheap enough to run at full size beside the server that reads it.

mod agent;
mod device;
mod gnmi;
pub(crate) mod snmp;
pub(crate) mod traffic;

use std::{
    fmt::{self, Write},
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, UdpSocket},
    task::JoinSet,
};

pub(crate) use self::device::{Device, Kind};

pub(crate) const NICS_OF_A_HOST: usize = 8;
pub(crate) const PORTS_OF_A_SWITCH: usize = 64;
/// The server's and the agent's default.
pub const INTERVAL: Duration = Duration::from_secs(5);

/// How many devices there are of each kind.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub hosts: usize,
    pub sonic: usize,
    pub snmp: usize,
    pub gnmi: usize,
    /// The first NIC of so many hosts has no link.
    pub hosts_with_a_nic_down: usize,
}

/// The devices answer until this is dropped.
pub(crate) struct Load {
    pub(crate) config: PathBuf,
    pub(crate) snmp_addresses: Vec<SocketAddr>,
    size: Size,
    interval: Duration,
    tasks: JoinSet<Result<()>>,
}

impl Size {
    /// Half of the switches run the agent, a quarter answer SNMP and a quarter stream gNMI.
    pub fn mixed(hosts: usize, switches: usize) -> Self {
        let quarter = (switches + 1) / 4;
        Self {
            hosts,
            sonic: switches - 2 * quarter,
            snmp: quarter,
            gnmi: quarter,
            ..Self::default()
        }
    }

    pub fn switches(self) -> usize {
        self.sonic + self.snmp + self.gnmi
    }

    pub fn nics(self) -> usize {
        self.hosts * NICS_OF_A_HOST
    }

    pub fn ports(self) -> usize {
        self.nics() + self.switches() * PORTS_OF_A_SWITCH
    }

    pub(crate) fn devices(self) -> impl ExactSizeIterator<Item = Device> {
        (0..self.hosts + self.switches()).map(move |number| Device::new(self, number))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { hosts, sonic, snmp, gnmi, .. }, nics, switches) =
            (self, self.nics(), self.switches());
        write!(f, "{nics} NICs on {hosts} agents, {switches} switches ")?;
        write!(f, "({sonic} agents on SONiC, {snmp} SNMP v2c, {gnmi} gNMI)")
    }
}

impl Load {
    /// Starts the switches that are polled, and writes a `weir.yaml` that ends with `settings`.
    pub(crate) async fn start(
        size: Size,
        interval: Duration,
        folder: &Path,
        settings: &str,
    ) -> Result<Self> {
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let (mut tasks, mut snmp_addresses) = (JoinSet::new(), Vec::new());
        let (mut devices, mut links) = (String::new(), String::new());
        for device in size.devices() {
            let mut address = String::new();
            if device.kind == Kind::Snmp {
                let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
                address = format!(", address: \"{}\"", socket.local_addr()?);
                snmp_addresses.push(socket.local_addr()?);
                tasks.spawn(snmp::serve(socket, device, interval / 2));
            } else if device.kind == Kind::Gnmi {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
                address = format!(", address: \"{}\"", listener.local_addr()?);
                tasks.spawn(gnmi::serve(listener, device));
            }
            let (name, kind, role) = (device.name(), device.kind.in_topology(), device.kind.role());
            writeln!(
                devices,
                "  - {{name: {name}, kind: {kind}, role: {role}, site: hall1{address}}}"
            )?;
            for port in 0..device.ports() {
                let (near, far) = (device.port_name(port), device.neighbour(port));
                if near < far {
                    writeln!(links, "  - {{a: \"{near}\", b: \"{far}\", speed: 400G}}")?;
                }
            }
        }
        let groups = [
            (size.hosts, "{role: gpu}, driver: agent"),
            (size.sonic, "{role: sonic}, driver: agent"),
            (size.snmp, "{role: snmp}, driver: snmp, credentials: {community: {file: community}}"),
            (size.gnmi, "{role: gnmi}, driver: openconfig-gnmi, plaintext: true"),
        ];
        let mut text = "topology: fabric.yaml\ngroups:\n".to_owned();
        for (_, group) in groups.iter().filter(|(count, _)| *count > 0) {
            writeln!(text, "  - {{match: {group}}}")?;
        }
        let config = folder.join("weir.yaml");
        fs::write(folder.join("fabric.yaml"), format!("devices:\n{devices}links:\n{links}"))?;
        fs::write(folder.join("community"), weir_lab::snmp::COMMUNITY)?;
        fs::write(&config, text + settings)?;
        Ok(Self { config, snmp_addresses, size, interval, tasks })
    }

    /// They start at moments spread over one interval, with the tokens that lie beside the configuration.
    pub(crate) fn connect_agents(&mut self, server: SocketAddr) {
        for (kind, count) in [(Kind::Host, self.size.hosts), (Kind::Sonic, self.size.sonic)] {
            for (device, place) in self.size.devices().filter(|device| device.kind == kind).zip(0..)
            {
                let delay = self.interval * place / count as u32;
                let token = fs::read_to_string(
                    self.config.with_file_name(format!("{}.token", device.name())),
                )
                .ok();
                self.tasks.spawn(agent::report(device, server, token, delay, self.interval));
            }
        }
    }

    /// No device ever stops of its own accord.
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(ended) = self.tasks.try_join_next() else { return Ok(()) };
        ended??;
        bail!("a simulated device has stopped")
    }
}

impl device::Kind {
    /// The counters that one port of such a device has.
    pub(crate) fn keys(self) -> Vec<weir_model::counters::Key> {
        match self {
            Self::Snmp => snmp::keys().collect(),
            Self::Gnmi => gnmi::keys().collect(),
            Self::Host | Self::Sonic => self.native_keys(),
        }
    }
}
