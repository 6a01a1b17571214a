//! The `sites` section: which sites are this server's, and who has the others.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use weir_formats::yaml::{Located, Words};
use weir_local::messages::server_url;
use weir_model::{
    input::InputError,
    selection::Selection,
    topology::{Device, Topology},
};

use crate::{credentials::Secret, file::ConfigFile};

const MAX_PEERS: usize = 64;

/// A server reads and writes only the devices of its own sites, and refuses other sites' agents.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    /// The site that this server watches, or a list of them.
    own: Words,
    /// The other servers. At most 64.
    peers: Vec<Located<PeerEntry>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PeerEntry {
    /// The site that it watches, or a list of them.
    site: Words,
    /// Where it listens.
    url: String,
    /// A secret: a token of the role `peer` that it has issued.
    token: Secret,
    /// Its certificate's authority. Default: the system's.
    ca: Option<PathBuf>,
}

/// Empty, if one server has the whole fabric.
#[derive(Default)]
pub struct Sites {
    pub own: Vec<String>,
    pub peers: Vec<PeerConfig>,
}

/// The server of other sites.
pub struct PeerConfig {
    pub sites: Vec<String>,
    pub url: Url,
    pub ca: Option<PathBuf>,
    token: Located<Secret>,
    file: Arc<ConfigFile>,
}

impl Sites {
    pub(crate) fn resolve(
        given: Option<Located<Section>>,
        file: &Arc<ConfigFile>,
        topology: Option<&Topology>,
        has_tokens: bool,
    ) -> Result<Self, InputError> {
        let Some(Located { line, value: Section { own: Words(own), peers } }) = given else {
            return Ok(Self::default());
        };
        let source = &file.source;
        let topology = topology
            .ok_or_else(|| source.error(line, "`sites` needs a `topology` that has all of them"))?;
        if !has_tokens {
            return Err(source.error(
                line,
                "the other servers log in with a token: add `serve: {tokens: tokens.yaml}`",
            ));
        } else if peers.len() > MAX_PEERS {
            return Err(source.error(line, format!("a server has at most {MAX_PEERS} peers")));
        }
        let mut owned = BTreeSet::new();
        for (line, sites) in [(line, &own)]
            .into_iter()
            .chain(peers.iter().map(|peer| (peer.line, &peer.value.site.0)))
        {
            Selection { sites: sites.clone(), ..Selection::default() }
                .check(topology)
                .map_err(|why| source.error(line, why))?;
            if sites.is_empty() {
                return Err(source.error(line, "each server has at least one site"));
            } else if let Some(site) = sites.iter().find(|&site| !owned.insert(site)) {
                return Err(source.error(
                    line,
                    format!("site {site} has a server already: name each site once"),
                ));
            }
        }
        if let Some((id, device)) = topology
            .devices()
            .find(|(_, device)| device.site.as_ref().is_none_or(|site| !owned.contains(site)))
        {
            let why = format!(
                "no server owns `{}`: give it a `site` that {}:{line} names",
                device.name,
                source.name()
            );
            return Err(topology.device_error(id, why));
        }
        let resolve_peer = |Located { line, value: peer }: Located<PeerEntry>| {
            Ok(PeerConfig {
                sites: peer.site.0,
                url: server_url(&peer.url).map_err(|why| source.error(line, why))?,
                ca: peer.ca.map(|ca| file.folder.join(ca)),
                token: Located { line, value: peer.token },
                file: file.clone(),
            })
        };
        Ok(Self {
            own,
            peers: peers.into_iter().map(resolve_peer).collect::<Result<_, InputError>>()?,
        })
    }

    /// The sites that other servers watch.
    pub fn others(&self) -> BTreeSet<String> {
        self.peers.iter().flat_map(|peer| peer.sites.clone()).collect()
    }

    /// What the topology does not place belongs to whoever names it.
    pub fn owns(&self, device: &Device) -> bool {
        self.own.is_empty() || device.site.as_ref().is_none_or(|site| self.own.contains(site))
    }
}

impl PeerConfig {
    pub fn read_token(&self) -> Result<String, InputError> {
        self.token.value.read(&self.file.folder).map_err(|why| self.error(why))
    }

    /// An error at the line that names this peer.
    pub fn error(&self, why: impl std::fmt::Display) -> InputError {
        self.file.source.error(self.token.line, why)
    }
}
