//! The `sites` section: which sites are this server's, and who has the others.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Deserialize;
use url::Url;
use weir_local::messages::server_url;
use weir_model::{
    input::{InputError, Source},
    selection::Selection,
    topology::{Device, Topology},
    yaml::{Located, Words},
};

use super::credentials::Secret;
use crate::{
    Client, Config,
    peers::{Peer, Peers},
};

const MOST_PEERS: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    own: Words,
    peers: Vec<Located<GivenPeer>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenPeer {
    site: Words,
    url: String,
    token: Secret,
    ca: Option<PathBuf>,
}

/// Empty, if one server has the whole fabric.
#[derive(Default)]
pub(crate) struct Sites {
    pub(crate) own: Vec<String>,
    peers: Vec<(Url, Located<GivenPeer>)>,
}

impl Sites {
    pub(super) fn settle(
        given: Option<Located<Section>>,
        source: &Source,
        topology: Option<&Topology>,
        has_tokens: bool,
    ) -> Result<Self, InputError> {
        let Some(Located { line, value: Section { own: Words(own), peers } }) = given else {
            return Ok(Self::default());
        };
        let topology = topology
            .ok_or_else(|| source.error(line, "`sites` needs a `topology` that has all of them"))?;
        if !has_tokens {
            return Err(source.error(
                line,
                "the other servers log in with a token: add `serve: {tokens: tokens.yaml}`",
            ));
        } else if peers.len() > MOST_PEERS {
            return Err(source.error(line, format!("a server has at most {MOST_PEERS} peers")));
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
        let with_url = |peer: Located<GivenPeer>| {
            Ok((server_url(&peer.value.url).map_err(|why| source.error(peer.line, why))?, peer))
        };
        Ok(Self { own, peers: peers.into_iter().map(with_url).collect::<Result<_, InputError>>()? })
    }

    /// What the topology does not place belongs to whoever names it.
    pub(crate) fn owns(&self, device: &Device) -> bool {
        self.own.is_empty() || device.site.as_ref().is_none_or(|site| self.own.contains(site))
    }
}

impl Config {
    /// The sites that other servers watch.
    pub fn other_sites(&self) -> BTreeSet<String> {
        self.sites.peers.iter().flat_map(|(_, peer)| peer.value.site.0.clone()).collect()
    }

    /// A peer whose token cannot be read is out of reach, and says why.
    pub(crate) fn peers(&self) -> Peers {
        let connect = |(url, Located { line, value: given }): &(Url, Located<GivenPeer>)| {
            let ca = given.ca.as_ref().map(|file| self.folder.join(file));
            let client = given.token.read(&self.folder).and_then(|token| {
                Client::for_peer(url.clone(), &token, ca.as_deref())
                    .map_err(|failure| failure.message)
            });
            Peer::new(
                given.site.0.clone(),
                client.map_err(|why| self.source.error(*line, why).to_string()),
            )
        };
        Peers(self.sites.peers.iter().map(connect).collect())
    }

    /// The part of a topology that this server can tune: its own devices, and those at the ends of their links.
    pub fn own_part(&self, topology: &Topology) -> Result<Topology, String> {
        if self.sites.own.is_empty() {
            Ok(topology.clone())
        } else {
            topology.around(|device| self.sites.owns(device))
        }
    }

    /// Fails for a device of another server's.
    pub(crate) fn require_own(&self, name: &str) -> Result<(), String> {
        match self
            .device(name)
            .filter(|device| !self.sites.owns(device))
            .and_then(|device| device.site.as_ref())
        {
            Some(site) => Err(format!("{name} belongs to the server of site {site}")),
            None => Ok(()),
        }
    }
}
