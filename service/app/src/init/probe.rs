//! Finds which driver a switch answers to.

use std::{path::PathBuf, time::Duration};

use futures_util::future::join_all;
use tokio::{net::TcpStream, time::timeout};
use weir_drivers::{
    Auth, DeviceConfig, Endpoint, GroupDriver, Intervals, Labels, Location, OpenDevice, Secret,
};
use weir_model::{input::Invalid, reading::Reading, topology::Device};
use weir_remote::{
    Profiles,
    gnmi::Login,
    tls::{Security, Tls},
};

/// SONiC's, Arista's, IANA's, NX-OS's and Juniper's usual ports for gNMI.
const GNMI_PORTS: [u16; 5] = [8080, 6030, 9339, 50051, 32767];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// What was typed at a prompt. It takes the place of the environment's secrets.
#[derive(Clone, Default)]
pub struct Typed {
    pub login: Option<Login>,
    pub community: Option<String>,
}

#[derive(Clone, Default)]
pub struct Access {
    pub typed: Typed,
    pub ca: Option<PathBuf>,
    /// Whether a password may be sent without TLS.
    pub plaintext: bool,
    /// In place of the usual ones.
    pub port: Option<u16>,
}

/// How a device was read. Devices with the same share a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Way {
    pub(super) driver: &'static str,
    /// Absent if the address has one, or it is the driver's usual one.
    pub(super) port: Option<u16>,
    pub(super) plaintext: bool,
    pub(super) has_login: bool,
}

pub(super) struct Prober<'a> {
    pub(super) access: &'a Access,
    pub(super) profiles: &'a Profiles,
}

impl Prober<'_> {
    /// Tries gNMI, which gives most, then Redis, then SNMP. `only` is a target's scheme. An error is why none worked.
    pub(super) async fn find(
        &self,
        device: &Device,
        only: Option<&str>,
    ) -> Result<(Way, Reading), String> {
        let (mut failures, mut closed) = (Vec::new(), Vec::new());
        for driver in ["sonic-gnmi", "sonic-redis", "snmp"] {
            let candidates = self.candidates(driver, device).map_err(|why| why.0)?;
            let is_wanted = |(_, it): &(Way, DeviceConfig)| {
                only.is_none_or(|only| it.endpoint.driver.scheme == only)
            };
            let candidates = Vec::from_iter(candidates.into_iter().filter(is_wanted));
            let open =
                join_all(candidates.iter().map(|(_, config)| connect(&config.endpoint))).await;
            for ((way, config), open) in candidates.into_iter().zip(open) {
                match open {
                    Err(why) => closed.push(why),
                    Ok(()) => match self.read(config).await {
                        Ok(reading) => return Ok((way.of(&reading), reading)),
                        Err(why) => failures.push(why),
                    },
                }
            }
        }
        // What a service answered says more than a closed port does.
        let none = "SNMP needs WEIR_SNMP_COMMUNITY, or a user".to_owned();
        Err(failures.into_iter().chain(closed).next().unwrap_or(none))
    }

    fn candidates(
        &self,
        name: &'static str,
        device: &Device,
    ) -> Result<Vec<(Way, DeviceConfig)>, Invalid> {
        let (GroupDriver(driver), Access { ca, plaintext, port, typed }) =
            (name.parse()?, self.access);
        let endpoint = |port, security| {
            Endpoint::of_device(driver, device, port, Location { security, ..Location::default() })
        };
        let tls = Security::Tls(Tls { ca: ca.clone(), ..Tls::default() });
        let (usual, is_gnmi) =
            (endpoint(None, Security::default())?.location.port, driver.auth == Auth::Tls);
        let has_own_port = endpoint(Some(0), Security::default())?.location.port != 0;
        let ports = match port {
            _ if has_own_port => vec![None],
            None if is_gnmi => GNMI_PORTS.map(Some).into(),
            _ => vec![*port],
        };
        let securities = match is_gnmi {
            true if *plaintext => vec![Security::Plaintext],
            true => vec![tls, Security::Plaintext],
            false => vec![Security::default()],
        };
        let mut candidates = Vec::new();
        for (port, security) in
            ports.iter().flat_map(|&port| securities.iter().map(move |it| (port, it)))
        {
            let (is_plain, mut endpoint) =
                (*security == Security::Plaintext, endpoint(port, security.clone())?);
            if is_gnmi {
                // A target's driver asks the switch which models it has.
                endpoint.driver = "gnmi://any".parse::<Endpoint>()?.driver;
            }
            let bare = DeviceConfig {
                name: device.name.clone(),
                labels: Labels::default(),
                endpoint,
                secret: None,
                writer: None,
            };
            let mut config = match (driver.auth, &typed.login, &typed.community) {
                // A login goes in the clear only where that was asked for.
                _ if is_plain && !plaintext => bare,
                (Auth::Tls, Some(login), _) => {
                    DeviceConfig { secret: Some(Secret::Password(login.clone())), ..bare }
                }
                (Auth::Snmp, _, Some(community)) => DeviceConfig {
                    secret: Some(Secret::Snmp(weir_remote::snmp::Secrets::Community(
                        community.clone(),
                    ))),
                    ..bare
                },
                _ => weir_config::device_at(bare.endpoint).map_err(|error| error.message)?,
            };
            config.name.clone_from(&device.name);
            let has_login = config.secret.is_some() || config.has_login();
            if has_login || driver.auth != Auth::Snmp {
                let port = port.filter(|&port| port != usual);
                candidates
                    .push((Way { driver: name, port, plaintext: is_plain, has_login }, config));
            }
        }
        Ok(candidates)
    }

    async fn read(&self, config: DeviceConfig) -> Result<Reading, String> {
        let device = OpenDevice::new(config, self.profiles, Intervals::ONCE)
            .map_err(|error| error.message)?;
        let late = |_| format!("it was still answering after {READ_TIMEOUT:?}");
        timeout(READ_TIMEOUT, device.read()).await.map_err(late)?.map_err(|error| error.0)
    }
}

impl Way {
    fn of(self, reading: &Reading) -> Self {
        let is_openconfig = reading.device.vendor.as_deref() == Some("openconfig");
        Self { driver: if is_openconfig { "openconfig-gnmi" } else { self.driver }, ..self }
    }
}

/// So that filtered ports cost one short wait between them.
async fn connect(Endpoint { driver, location, .. }: &Endpoint) -> Result<(), String> {
    if driver.auth == Auth::Snmp {
        return Ok(());
    }
    let Location { host, port, .. } = location;
    match timeout(CONNECT_TIMEOUT, TcpStream::connect((host.as_str(), *port))).await {
        Ok(connected) => connected.map(drop).map_err(|error| format!("{host}:{port}: {error}")),
        Err(_) => Err(format!("{host}:{port}: no answer")),
    }
}
