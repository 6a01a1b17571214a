//! A switch that streams OpenConfig, with its vendor's own paths for PFC.

mod leaves;
mod stream;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use tokio::{
    sync::{OnceCell, watch},
    task::JoinSet,
    time::timeout,
};
use weir_local::profile::Rules;
use weir_model::{
    counters::Columns,
    fleet::DeviceError,
    hostlist::natural_order,
    port_names::{neighbour, plain_mac},
    reading::{Description, PortInfo, Reading, steady_now},
    topology::{DeviceKind, PortName},
    units::Nanos,
    yaml::{Text, Version},
};

use self::{
    leaves::{NEIGHBOURS, PortLeaves},
    stream::{Feed, Stream},
};
use super::Client;
use crate::Profiles;

const STATE: &str = "interfaces/interface/state/";
const ETHERNET: &str = "interfaces/interface/ethernet/state/";
const SETTINGS: [(&str, &str); 8] = [
    (STATE, "oper-status"),
    (STATE, "admin-status"),
    (STATE, "mtu"),
    (STATE, "type"),
    (ETHERNET, "port-speed"),
    (ETHERNET, "negotiated-port-speed"),
    (ETHERNET, "mac-address"),
    (ETHERNET, "fec-mode"),
];
/// A sample comes as a burst of messages, and is whole once this long has passed with none.
const QUIET: Duration = Duration::from_millis(50);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    #[serde(default, rename = "version")]
    _version: Version,
    subscriptions: Vec<Subtree>,
    counters: Rules,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Subtree {
    path: String,
    /// In place of the polling interval.
    every: Option<Text<Nanos>>,
}

pub struct OpenConfig {
    client: Arc<Client>,
    profile: Arc<Profile>,
    interval: Duration,
    /// Opened by the first read, and closed when this is dropped.
    streams: OnceCell<(JoinSet<()>, Vec<watch::Receiver<Feed>>)>,
}

impl OpenConfig {
    pub fn new(client: Arc<Client>, profiles: &Profiles, interval: Duration) -> Self {
        Self {
            client,
            profile: profiles.openconfig.clone(),
            interval: interval.max(Duration::from_secs(1)),
            streams: OnceCell::new(),
        }
    }

    /// The latest sample, with the time at which it came. Only the first subtree must be there.
    pub async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let (_, feeds) = self.streams.get_or_init(async || self.open()).await;
        for mut feed in feeds.iter().cloned() {
            let _ = feed.wait_for(|feed| feed.is_synced || feed.error.is_some()).await;
            let settled =
                async { while matches!(timeout(QUIET, feed.changed()).await, Ok(Ok(()))) {} };
            let _ = timeout(10 * QUIET, settled).await;
        }
        let feeds: Vec<_> = feeds.iter().map(watch::Receiver::borrow).collect();
        let Some(first) = feeds.first() else {
            return Err(DeviceError("the profile subscribes to nothing".to_owned()));
        };
        if let Some(why) = &first.error {
            return Err(DeviceError(why.clone()));
        }
        let failures =
            feeds.iter().zip(&self.profile.subscriptions).filter_map(|(feed, subtree)| {
                Some(format!("{}: {}", subtree.path, feed.error.as_ref()?))
            });
        let mut unavailable: Vec<String> = failures.collect();
        let mut ports: BTreeMap<&String, Vec<&PortLeaves>> =
            first.leaves.0.keys().map(|port| (port, Vec::new())).collect();
        for (port, leaves) in feeds.iter().flat_map(|feed| &feed.leaves.0) {
            ports.get_mut(port).into_iter().for_each(|all| all.push(leaves));
        }
        let mut ports: Vec<Port<'_>> = ports
            .into_iter()
            .map(|(name, leaves)| Port { name, leaves })
            .filter(Port::is_ethernet)
            .collect();
        ports.sort_by_cached_key(|port| natural_order(port.name));

        let mut device = Description {
            vendor: Some("openconfig".to_owned()),
            ..Description::new(name, DeviceKind::Switch)
        };
        let mut counters = Columns::default();
        for (row, port) in ports.iter().enumerate() {
            let info = port.describe();
            for rule in self.profile.counters.0.iter().rev() {
                match rule.read(info.speed, |path| Ok(port.leaf(path))) {
                    Ok(value) => {
                        value.into_iter().for_each(|value| counters.set(rule.key, row, value))
                    }
                    Err(why) => unavailable.push(format!("{}: {why}", port.name)),
                }
            }
            device.ports.push(info);
        }
        Ok(Reading {
            unavailable,
            ..Reading::new(device, first.last_sample.unwrap_or_else(steady_now), counters)
        })
    }

    fn open(&self) -> (JoinSet<()>, Vec<watch::Receiver<Feed>>) {
        let counters = self.profile.counters.0.iter().flat_map(|rule| rule.from.iter().cloned());
        let wanted: Arc<HashSet<String>> = Arc::new(
            counters.chain(SETTINGS.map(|(parent, leaf)| format!("{parent}{leaf}"))).collect(),
        );
        let mut tasks = JoinSet::new();
        let feeds = self.profile.subscriptions.iter().map(|Subtree { path, every }| {
            let (feed, receiver) = watch::channel(Feed::default());
            let interval = every.map_or(self.interval, |every| every.0.into());
            tasks.spawn(
                Stream {
                    client: self.client.clone(),
                    wanted: wanted.clone(),
                    path: path.clone(),
                    interval,
                    feed,
                }
                .keep_alive(),
            );
            receiver
        });
        let feeds = feeds.collect();
        (tasks, feeds)
    }
}

/// What each stream has said of one interface.
struct Port<'a> {
    name: &'a str,
    leaves: Vec<&'a PortLeaves>,
}

impl Port<'_> {
    fn leaf(&self, path: &str) -> Option<&str> {
        self.leaves.iter().find_map(|leaves| leaves.get(path)).map(String::as_str)
    }

    fn is_ethernet(&self) -> bool {
        self.leaf(&format!("{STATE}type")).is_none_or(|kind| kind.ends_with("ethernetCsmacd"))
    }

    fn describe(&self) -> PortInfo {
        let [state, wish, mtu, _, set_speed, agreed_speed, mac, fec] =
            SETTINGS.map(|(parent, leaf)| self.leaf(&format!("{parent}{leaf}")));
        // Identities are such as `openconfig-if-ethernet:SPEED_400GB`.
        let speed =
            |identity: &str| identity.split_once("SPEED_")?.1.trim_end_matches('B').parse().ok();
        let fec = fec.and_then(|mode| {
            [("FEC_RS", "rs"), ("FEC_FC", "fc"), ("FEC_DISABLED", "none")]
                .into_iter()
                .find(|(theirs, _)| mode.contains(theirs))
        });
        PortInfo {
            name: self.name.to_owned(),
            up: state.map(|state| state == "UP"),
            enabled: wish.map(|wish| wish == "UP"),
            mtu: mtu.and_then(|mtu| mtu.parse().ok()).filter(|&mtu| mtu > 0),
            speed: [agreed_speed, set_speed].into_iter().flatten().find_map(speed),
            mac: mac.and_then(plain_mac),
            fec: fec.map(|(_, ours)| ours.to_owned()),
            neighbor: self.neighbour(),
            ..PortInfo::default()
        }
    }

    fn neighbour(&self) -> Option<PortName> {
        let mut paths = self
            .leaves
            .iter()
            .flat_map(|leaves| leaves.keys())
            .filter(|path| path.starts_with(NEIGHBOURS));
        let state = paths.find_map(|path| path.strip_suffix("/port-id"))?;
        let field = |name| self.leaf(&format!("{state}/{name}"));
        neighbour(
            field("system-name"),
            field("chassis-id"),
            field("port-id"),
            field("port-description"),
        )
    }
}
