//! Where a device is, and which driver reads it: a target, as users type it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use url::{Host, Url, form_urlencoded};
use weir_local::host::Tool;
use weir_model::{input::unknown, topology::DeviceKind};
use weir_remote::{
    packets::Tap,
    tls::{Security, Tls},
};

pub(crate) const REDIS_PORT: u16 = weir_local::sonic::Redis::USUAL_PORT;
/// SONiC's default.
pub(crate) const GNMI_PORT: u16 = 8080;
pub(crate) const SNMP_PORT: u16 = 161;
const SFLOW_PORT: u16 = 6343;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// A folder that stands for `/sys`.
    Sysfs(PathBuf),
    ThisHost,
    /// This machine, as a switch.
    Tc,
    /// `global` is the `database_global.json` of a switch with several ASICs.
    Redis {
        host: String,
        port: u16,
        global: Option<PathBuf>,
    },
    /// With no dialect, the switch is asked.
    Gnmi {
        host: String,
        port: u16,
        security: Security,
        dialect: Option<Dialect>,
        /// Whether a write may save SONiC's whole running configuration.
        save_config: bool,
    },
    Snmp {
        host: String,
        port: u16,
    },
    SavedWalk(PathBuf),
    Capture(PathBuf),
    /// What a NIC vendor's tool printed.
    SavedOutput(Tool, PathBuf),
    Tap(Tap),
    /// It dials in. `exporter` is where its own `/metrics` is.
    Agent {
        kind: DeviceKind,
        exporter: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sonic,
    OpenConfig,
}

impl Endpoint {
    pub fn kind(&self) -> DeviceKind {
        match self {
            Self::Sysfs(_) | Self::ThisHost | Self::SavedOutput(..) => DeviceKind::Host,
            Self::Agent { kind, .. } => *kind,
            _ => DeviceKind::Switch,
        }
    }

    /// What a device is called that has no other name.
    pub fn name(&self) -> String {
        let own = matches!(self, Self::ThisHost | Self::Tc)
            .then(weir_local::host::own_name)
            .and_then(Result::ok);
        own.unwrap_or_else(|| self.to_string())
    }

    /// As a topology would give it.
    pub fn address(&self) -> Option<String> {
        match self {
            Self::Gnmi { host, port: GNMI_PORT, .. } | Self::Snmp { host, port: SNMP_PORT } => {
                Some(host.clone())
            }
            Self::Redis { host, port, .. }
            | Self::Gnmi { host, port, .. }
            | Self::Snmp { host, port } => Some(join(host, *port)),
            _ => None,
        }
    }

    /// Relative paths are taken from `folder`.
    pub fn anchored(mut self, folder: &Path) -> Self {
        match &mut self {
            Self::Sysfs(path)
            | Self::SavedWalk(path)
            | Self::Capture(path)
            | Self::SavedOutput(_, path)
            | Self::Redis { global: Some(path), .. } => {
                *path = folder.join(&*path);
            }
            Self::Gnmi { security: Security::Tls(tls), .. } => tls.anchor(folder),
            _ => {}
        }
        self
    }
}

pub(crate) fn join(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Reads `HOST`, `HOST:PORT`, or an IPv6 address with or without brackets.
pub(crate) fn host_and_port(address: &str) -> Result<(String, Option<u16>), String> {
    if address.parse::<std::net::Ipv6Addr>().is_ok() {
        return Ok((address.to_owned(), None));
    }
    if address.contains('@') {
        return Err("an address takes no user or password: put them in `credentials`, or in \
                    the environment"
            .to_owned());
    }
    let refuse = |why: &dyn fmt::Display| format!("`{address}` is not HOST or HOST:PORT: {why}");
    let url = Url::parse(&format!("any://{address}")).map_err(|error| refuse(&error))?;
    match url.host().filter(|_| !address.contains(['/', '?', '#'])) {
        Some(Host::Ipv6(host)) => Ok((host.to_string(), url.port())),
        Some(host) => Ok((host.to_string(), url.port())),
        None => Err(refuse(&"give a name or an IP address")),
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "host:, sysfs:DIR, tc:, sonic://HOST, gnmi://HOST, snmp://HOST, snmpwalk:FILE, \
                             hccn:FILE, mlnx-qos:FILE, pcap:FILE, mirror:INTERFACE or sflow://ADDRESS";
        let (scheme, rest) = text.split_once(':').ok_or_else(|| format!("a target is {FORMS}"))?;
        let (address, options) = rest.split_once('?').unwrap_or((rest, ""));
        let address = || host_and_port(address.trim_start_matches("//").trim_end_matches('/'));
        match scheme {
            "sysfs" if !rest.is_empty() => Ok(Self::Sysfs(rest.into())),
            "snmpwalk" if !rest.is_empty() => Ok(Self::SavedWalk(rest.into())),
            "pcap" if !rest.is_empty() => Ok(Self::Capture(rest.into())),
            "hccn" if !rest.is_empty() => Ok(Self::SavedOutput(Tool::Hccn, rest.into())),
            "mlnx-qos" if !rest.is_empty() => Ok(Self::SavedOutput(Tool::MlnxQos, rest.into())),
            "mirror" if !rest.is_empty() => Ok(Self::Tap(Tap::Mirror(rest.into()))),
            "snmp" if options.is_empty() => {
                address().map(|(host, port)| Self::Snmp { host, port: port.unwrap_or(SNMP_PORT) })
            }
            "sflow" if options.is_empty() => address().map(|(host, port)| {
                Self::Tap(Tap::Sflow { host, port: port.unwrap_or(SFLOW_PORT) })
            }),
            "host" if rest.is_empty() => Ok(Self::ThisHost),
            "tc" if rest.is_empty() => Ok(Self::Tc),
            "sonic" => {
                let ((host, port), mut global) = (address()?, None);
                for (key, file) in form_urlencoded::parse(options.as_bytes()) {
                    if key != "database_global" {
                        return Err(unknown("option", &key, ["database_global"]));
                    }
                    global = Some(PathBuf::from(&*file));
                }
                Ok(Self::Redis { host, port: port.unwrap_or(REDIS_PORT), global })
            }
            "gnmi" => {
                let ((host, port), (security, save_config)) = (address()?, gnmi_options(options)?);
                let port = port.unwrap_or(GNMI_PORT);
                Ok(Self::Gnmi { host, port, security, dialect: None, save_config })
            }
            _ => Err(format!("a target is {FORMS}")),
        }
    }
}

/// The flag is `save_config`.
fn gnmi_options(options: &str) -> Result<(Security, bool), String> {
    const KNOWN: [&str; 5] = ["plaintext", "ca", "pin", "server_name", "save_config"];
    let (mut plaintext, mut save_config, mut tls) = (false, false, Tls::default());
    for (key, value) in form_urlencoded::parse(options.as_bytes()) {
        match (&*key, &*value) {
            ("plaintext", "" | "true") => plaintext = true,
            ("save_config", "" | "true") => save_config = true,
            ("plaintext" | "save_config", _) => {
                return Err(format!("write `?{key}`, or leave it out"));
            }
            ("ca", file) => tls.ca = Some(file.into()),
            ("pin", file) => tls.pin = Some(file.into()),
            ("server_name", name) => tls.server_name = Some(name.to_owned()),
            _ => return Err(unknown("option", &key, KNOWN)),
        }
    }
    Ok((Security::new(plaintext, tls).map_err(|error| error.to_string())?, save_config))
}

/// What can be typed parses back.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sysfs(root) => write!(f, "sysfs:{}", root.display()),
            Self::ThisHost => write!(f, "host:"),
            Self::Tc => write!(f, "tc:"),
            Self::Redis { host, port, global } => {
                let mut options = form_urlencoded::Serializer::new(String::new());
                options.extend_pairs(
                    global.iter().map(|file| ("database_global", file.to_string_lossy())),
                );
                let text = format!("sonic://{}?{}", join(host, *port), options.finish());
                f.write_str(text.trim_end_matches('?'))
            }
            Self::SavedOutput(Tool::Hccn, file) => write!(f, "hccn:{}", file.display()),
            Self::SavedOutput(Tool::MlnxQos, file) => write!(f, "mlnx-qos:{}", file.display()),
            Self::Snmp { host, port } => write!(f, "snmp://{}", join(host, *port)),
            Self::SavedWalk(file) => write!(f, "snmpwalk:{}", file.display()),
            Self::Capture(file) => write!(f, "pcap:{}", file.display()),
            Self::Tap(Tap::Mirror(interface)) => write!(f, "mirror:{interface}"),
            Self::Tap(Tap::Sflow { host, port }) => write!(f, "sflow://{}", join(host, *port)),
            Self::Agent { .. } => write!(f, "its agent"),
            Self::Gnmi { host, port, security, save_config, .. } => {
                let mut options = form_urlencoded::Serializer::new(String::new());
                match security {
                    Security::Plaintext => options.append_key_only("plaintext"),
                    Security::Tls(Tls { ca, server_name, pin, .. }) => options
                        .extend_pairs(ca.iter().map(|ca| ("ca", ca.to_string_lossy())))
                        .extend_pairs(pin.iter().map(|pin| ("pin", pin.to_string_lossy())))
                        .extend_pairs(server_name.iter().map(|name| ("server_name", name))),
                };
                if *save_config {
                    options.append_key_only("save_config");
                }
                let text = format!("gnmi://{}?{}", join(host, *port), options.finish());
                f.write_str(text.trim_end_matches('?'))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_written_as_they_are_read() {
        for text in [
            "sysfs:/a b",
            "host:",
            "sonic://[::1]:7",
            "snmp://leaf:161",
            "snmpwalk:a",
            "pcap:a",
            "mirror:eth1",
            "sflow://0.0.0.0:6343",
            "gnmi://leaf:9?plaintext",
            "gnmi://leaf:9",
            "gnmi://leaf:9?pin=a&save_config",
            "sonic://leaf:7?database_global=a",
            "hccn:a",
            "mlnx-qos:a",
            "gnmi://leaf:9?ca=%2Fa&server_name=b",
        ] {
            assert_eq!(
                text.parse::<Endpoint>().map(|endpoint| endpoint.to_string()).as_deref(),
                Ok(text)
            );
        }
        assert_eq!(
            "sonic://leaf".parse(),
            Ok(Endpoint::Redis { host: "leaf".into(), port: 6379, global: None })
        );
    }

    #[test]
    fn a_bad_target_says_why_without_repeating_a_password() {
        let refusals = [
            ("leaf01", "a target is"),
            ("sysfs:", "a target is"),
            ("gnmi://", "HOST:PORT"),
            ("gnmi://leaf:99999", "port"),
            ("gnmi://leaf?plaintxt", "did you mean `plaintext`"),
            ("gnmi://leaf?plaintext&ca=x", "contradicts"),
            ("gnmi://leaf?pin=x&ca=x", "contradicts"),
            ("gnmi://admin:hunter2@leaf", "no user or password"),
        ];
        for (text, why) in refusals {
            let error = text.parse::<Endpoint>().err().unwrap_or_default();
            assert!(error.contains(why) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
