//! A group's `writer`: the API through which its switches' curves are read and written.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use weir_drivers::{Auth, Endpoint, Location};
use weir_formats::yaml::{Located, Text};
use weir_model::{
    input::Invalid,
    invalid,
    units::{Bytes, PRIORITIES, ROCE_PRIORITY},
};
use weir_remote::{
    tls::{Security, Tls},
    writers::{Access, Api, Secret},
};

use crate::credentials::Credentials;

/// A writer edits the curve of the lossless queue in the ECN profiles that a switch has. It makes and binds none, and
/// Pmax is a whole percent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Writer {
    /// `openconfig`, `arista-eapi`, `cumulus-nvue`, `dell-restconf`, `junos-netconf`, `nxos-netconf` or `h3c-snmp`.
    #[schemars(with = "String")]
    api: Api,
    /// Default: 443 for eAPI and RESTCONF, 8765 for NVUE and 830 for NETCONF. OpenConfig and H3C take the driver's, or
    /// else 6030 and 161.
    port: Option<u16>,
    /// As a group's.
    #[serde(default)]
    plaintext: bool,
    /// As a group's.
    ca: Option<PathBuf>,
    /// As a group's.
    server_name: Option<String>,
    /// As a group's.
    pin: Option<PathBuf>,
    /// For NETCONF: the file that has the switch's host key. Default: the user's own.
    known_hosts: Option<PathBuf>,
    /// For reading the curves. Default: the group's. `write.credentials` take their place for writing.
    pub(crate) credentials: Option<Located<Credentials>>,
    /// The lossless queue. Default: 3.
    queue: Option<u8>,
    /// For OpenConfig: the lossless queue's name, if the switch does not number its queues.
    queue_name: Option<String>,
    /// Your ASIC's own rounding of thresholds, which plans and searches keep to. Default: 1 byte; for Cumulus 36,864,
    /// which every Spectrum holds.
    step: Option<Text<Bytes>>,
    /// Required for Junos, which counts thresholds in whole percents of the queue's buffer: the size of that buffer.
    queue_buffer: Option<Text<Bytes>>,
    /// Required for H3C, whose MIB names no unit: the size of your ASIC's cell.
    cell: Option<Text<Bytes>>,
    /// Required for H3C, whose MIB does not show whether a table marks or drops: `true`, once you have seen `queue 3
    /// ecn` in its tables.
    #[serde(default)]
    marks: bool,
    /// Whether to use the switch's commit timer. Default: `true` where the API has one, except for OpenConfig, where a
    /// switch that lacks gNMI's extension would ignore it.
    commit_timer: Option<bool>,
}

impl Writer {
    /// How to log in for the switch `name`, whose counters are at `endpoint`. It has no secret yet.
    pub(crate) fn access(
        &self,
        name: &str,
        endpoint: &Endpoint,
        folder: &Path,
    ) -> Result<Access, Invalid> {
        self.check_keys()?;
        // A writer that speaks its driver's protocol also goes the same way.
        let Location { host, port, security, .. } = &endpoint.location;
        let (port, of_driver) = match (endpoint.driver.auth, self.api) {
            (Auth::Tls, Api::Openconfig) => (*port, Some(security)),
            (Auth::Snmp, Api::H3cSnmp) => (*port, None),
            (Auth::Tls | Auth::Snmp, api) => (api.default_port(), None),
            _ => return Err("a `writer` goes with the drivers `snmp` and `openconfig-gnmi`".into()),
        };
        let (ca, server_name, pin) = (self.ca.clone(), self.server_name.clone(), self.pin.clone());
        let mut tls = Tls { ca, server_name, pin, identity: None }.for_device(name);
        tls.anchor(folder);
        let own = Security::new(self.plaintext, tls).map_err(|error| error.to_string())?;
        let is_unsaid = own == Security::Tls(Tls::default());
        let (queue, step) = (self.queue.unwrap_or(ROCE_PRIORITY), self.step()?);
        if usize::from(queue) >= PRIORITIES || !(Bytes(1)..=Bytes::mebibytes(1)).contains(&step) {
            return Err("a writer's `queue` is from 0 to 7, and its `step`, its `cell` or a \
                        hundredth of its `queue_buffer` from 1B to 1MiB"
                .into());
        }
        // A gNMI server that lacks the extension passes over it, and keeps the change for good.
        let is_timed = !matches!(self.api, Api::Openconfig | Api::DellRestconf | Api::H3cSnmp);
        Ok(Access {
            api: self.api,
            host: host.clone(),
            port: self.port.unwrap_or(port),
            security: of_driver.filter(|_| is_unsaid).cloned().unwrap_or(own),
            known_hosts: self.known_hosts.as_ref().map(|file| folder.join(file)),
            secret: None,
            queue,
            queue_name: self.queue_name.clone(),
            step,
            has_timer: self.commit_timer.unwrap_or(is_timed),
        })
    }

    fn step(&self) -> Result<Bytes, Invalid> {
        let step = match self.api {
            Api::JunosNetconf => self.queue_buffer.map(|size| Bytes(size.0.0 / 100)).ok_or(
                "Junos counts in percent of the lossless queue's buffer: give its size as \
                 `queue_buffer`",
            ),
            Api::H3cSnmp => self.cell.filter(|_| self.marks).map(|cell| cell.0).ok_or(
                "H3C's MIB has no unit and no ECN flag: give the size of the ASIC's `cell`, and say \
                 `marks: true` if its WRED tables have `queue N ecn`",
            ),
            api => Ok(self.step.map_or(api.default_step(), |step| step.0)),
        };
        step.map_err(Invalid::from)
    }

    /// A key that its API has no use for is a mistake, and may be one about security.
    fn check_keys(&self) -> Result<(), Invalid> {
        let api = self.api;
        let (is_junos, is_h3c) = (api == Api::JunosNetconf, api == Api::H3cSnmp);
        let is_ssh = is_junos || api == Api::NxosNetconf;
        let has_tls = !is_ssh && !is_h3c;
        let keys = [
            ("plaintext", self.plaintext, has_tls),
            ("ca", self.ca.is_some(), has_tls),
            ("server_name", self.server_name.is_some(), has_tls),
            ("pin", self.pin.is_some(), has_tls),
            ("known_hosts", self.known_hosts.is_some(), is_ssh),
            ("queue_name", self.queue_name.is_some(), api == Api::Openconfig),
            ("step", self.step.is_some(), !is_junos && !is_h3c),
            ("queue_buffer", self.queue_buffer.is_some(), is_junos),
            ("cell", self.cell.is_some(), is_h3c),
            ("marks", self.marks, is_h3c),
            ("commit_timer", self.commit_timer == Some(true), !is_h3c && api != Api::DellRestconf),
        ];
        let stray = keys.into_iter().find(|&(_, is_given, is_used)| is_given && !is_used);
        stray.map_or(Ok(()), |(key, ..)| Err(invalid!("this writer's `api` takes no `{key}`")))
    }
}

/// Gives a writer the secret that its API needs.
pub(crate) fn apply_credentials(
    writer: &mut Access,
    given: &Credentials,
    folder: &Path,
) -> Result<(), Invalid> {
    writer.secret = match writer.api {
        Api::JunosNetconf | Api::NxosNetconf => Some(Secret::Ssh(given.ssh(folder)?)),
        Api::H3cSnmp => Some(Secret::Snmp(given.snmp(folder)?)),
        _ => given.for_tls(&mut writer.security, folder)?.map(Secret::Password),
    };
    Ok(())
}
