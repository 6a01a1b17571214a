//! A group's `writer`: the API through which its switches' curves are read and written.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use weir_model::{
    units::Bytes,
    workload::{PRIORITIES, ROCE_PRIORITY},
    yaml::{Located, Text},
};
use weir_remote::{
    tls::{Security, Tls},
    writers::{Access, Api},
};

use super::credentials::Credentials;
use crate::Endpoint;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Writer {
    api: Api,
    port: Option<u16>,
    #[serde(default)]
    plaintext: bool,
    ca: Option<PathBuf>,
    /// For reading the curves.
    pub(super) credentials: Option<Located<Credentials>>,
    queue: Option<u8>,
    step: Option<Text<Bytes>>,
    commit_timer: Option<bool>,
}

impl Writer {
    /// For the switch whose counters are at `endpoint`. It has no login yet.
    pub(super) fn access(&self, endpoint: &Endpoint, folder: &Path) -> Result<Access, String> {
        let (host, of_gnmi) = match endpoint {
            Endpoint::Gnmi { host, port, security, .. } => (host, Some((*port, security))),
            Endpoint::Snmp { host, .. } => (host, None),
            _ => {
                return Err(
                    "a `writer` goes with the drivers `snmp` and `openconfig-gnmi`".to_owned()
                );
            }
        };
        let (of_gnmi, is_gnmi) =
            (of_gnmi.filter(|_| self.api == Api::Openconfig), self.api == Api::Openconfig);
        let tls = Tls { ca: self.ca.as_ref().map(|ca| folder.join(ca)), ..Tls::default() };
        let own = Security::new(self.plaintext, tls).map_err(|error| error.to_string())?;
        let is_unsaid = own == Security::Tls(Tls::default());
        let (queue, step) = (
            self.queue.unwrap_or(ROCE_PRIORITY),
            self.step.map_or(self.api.usual_step(), |step| step.0),
        );
        if usize::from(queue) >= PRIORITIES || !(Bytes(1)..=Bytes::mebibytes(1)).contains(&step) {
            return Err(
                "a writer's `queue` is from 0 to 7, and its `step` from 1B to 1MiB".to_owned()
            );
        }
        Ok(Access {
            api: self.api,
            host: host.clone(),
            port: self.port.or(of_gnmi.map(|(port, _)| port)).unwrap_or(self.api.usual_port()),
            security: of_gnmi.filter(|_| is_unsaid).map_or(own, |(_, security)| security.clone()),
            login: None,
            queue,
            step,
            // A gNMI server that lacks the extension passes over it, and keeps the change for good.
            has_timer: self.commit_timer.unwrap_or(!is_gnmi),
        })
    }
}
