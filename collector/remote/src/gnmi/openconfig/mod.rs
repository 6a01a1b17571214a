//! A switch that streams OpenConfig, with its vendor's own paths for PFC.

mod leaves;
pub(crate) mod queues;
mod stream;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use tokio::{
    sync::{OnceCell, watch},
    task::JoinSet,
    time::timeout,
};
use weir_formats::yaml::{Text, Version};
use weir_local::{clock::steady_now, profile::Rules};
use weir_model::{
    columns::Column,
    counters::Key,
    fleet::DeviceError,
    hostlist::natural_order,
    placeholders::is_mtu,
    port_names::{management_address, neighbour, plain_mac},
    reading::{Description, PortInfo, Reading},
    topology::{DeviceKind, PortName},
    units::Nanos,
};

use self::{
    leaves::{EVERY_PORT, Leaf, Name, PortLeaves, Wanted},
    queues::Queue,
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
const QUEUE_ID: &str = "qos/queues/queue[]/state/queue-id";
/// Arista's, which is `MC` for a multicast queue.
const QUEUE_TYPE: &str = "qos/interfaces/interface/output/queues/queue[]/state/queue-type";
/// A sample comes as a burst of messages, and is whole once this long has passed with none.
const QUIET: Duration = Duration::from_millis(50);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    #[serde(default, rename = "version")]
    _version: Version,
    subscriptions: Vec<Subtree>,
    /// Numbers by name, for queues whose switch gives none.
    #[serde(default)]
    queues: BTreeMap<String, u8>,
    counters: Rules,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Subtree {
    path: String,
    /// In place of the polling interval.
    every: Option<Text<Nanos>>,
    /// Most switches lack it, so that is not reported.
    #[serde(default)]
    optional: bool,
}

pub struct OpenConfig {
    client: Arc<Client>,
    profile: Arc<Profile>,
    wanted: Arc<Wanted>,
    interval: Duration,
    /// Opened by the first read, and closed when this is dropped.
    streams: OnceCell<(JoinSet<()>, Vec<watch::Receiver<Feed>>)>,
}

impl OpenConfig {
    pub fn new(client: Arc<Client>, profiles: &Profiles, interval: Duration) -> Self {
        Self {
            client,
            wanted: profiles.openconfig.wanted().into(),
            profile: profiles.openconfig.clone(),
            interval: interval.max(Duration::from_secs(1)),
            streams: OnceCell::new(),
        }
    }

    /// The latest sample, with the time at which it came. Only the first subtree must be there.
    pub async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let (_, feeds) = self.streams.get_or_init(async || self.open()).await;
        for (mut feed, subtree) in feeds.iter().cloned().zip(&self.profile.subscriptions) {
            let _ = feed.wait_for(|feed| feed.is_synced || feed.error.is_some()).await;
            // Samples fall due at about the time of a poll, and one that came just after would be lost.
            let age = feed
                .borrow()
                .last_sample
                .map(|time| steady_now().duration_since(time).unsigned_abs());
            if let Some(age) =
                age.filter(|&age| subtree.every.is_none() && age > self.interval * 3 / 4)
            {
                let _ = timeout((self.interval * 3 / 2).saturating_sub(age), feed.changed()).await;
            }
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
                Some(format!(
                    "{}: {}",
                    subtree.path,
                    feed.error.as_ref().filter(|_| !subtree.optional)?
                ))
            });
        let mut unavailable: Vec<String> = failures.collect();
        let mut ports: BTreeMap<&String, Vec<&PortLeaves>> =
            first.leaves.ports.keys().map(|port| (port, Vec::new())).collect();
        for (port, leaves) in feeds.iter().flat_map(|feed| &feed.leaves.ports) {
            ports.get_mut(port).into_iter().for_each(|all| all.push(leaves));
        }
        let ids = feeds.iter().filter_map(|feed| feed.leaves.ports.get(EVERY_PORT)).flatten();
        let ids = ids.filter_map(|(name, id)| match name {
            Name::OfQueue(queue, _) => Some((&**queue, id.text().parse().ok()?)),
            _ => None,
        });
        let ids = ids.collect();
        let mut ports: Vec<Port<'_>> = ports
            .into_iter()
            .map(|(name, leaves)| Port::new(name, leaves, &self.wanted, &self.profile, &ids))
            .filter(Port::is_ethernet)
            .collect();
        ports.sort_by_cached_key(|port| natural_order(port.name));
        if let Some(queue) = ports.iter().find_map(|port| port.unnumbered) {
            unavailable.push(format!(
                "queue counters: the switch gives no number for queues such as {queue}; list them \
                 under `queues` in the profile openconfig.yaml"
            ));
        }

        let mut device = Description {
            vendor: Some("openconfig".to_owned()),
            ..Description::new(name, DeviceKind::Switch)
        };
        device.ports = ports.iter().map(Port::describe).collect();
        let mut columns: BTreeMap<Key, Column<u64>> = BTreeMap::new();
        for rule in self.profile.counters.0.iter().rev() {
            let names: Vec<_> = rule.from.iter().map(|path| self.wanted.name(path)).collect();
            let name = |path: &str| names[rule.from.iter().position(|from| from == path)?].as_ref();
            let column =
                columns.entry(rule.key).or_insert_with(|| Column::with_capacity(ports.len()));
            for (row, (port, info)) in ports.iter().zip(&device.ports).enumerate() {
                match rule.read(info.speed, |path| Ok(name(path).and_then(|name| port.named(name))))
                {
                    Ok(value) => value.into_iter().for_each(|value| column.set(row, value)),
                    Err(why) => unavailable.push(format!("{}: {why}", port.name)),
                }
            }
        }
        let counters = columns.into_iter().collect();
        Ok(Reading {
            unavailable,
            ..Reading::new(device, first.last_sample.unwrap_or_else(steady_now), counters)
        })
    }

    fn open(&self) -> (JoinSet<()>, Vec<watch::Receiver<Feed>>) {
        let mut tasks = JoinSet::new();
        let feeds = self.profile.subscriptions.iter().map(|Subtree { path, every, .. }| {
            let (feed, receiver) = watch::channel(Feed::default());
            let interval = every.map_or(self.interval, |every| every.0.into());
            tasks.spawn(
                Stream {
                    client: self.client.clone(),
                    wanted: self.wanted.clone(),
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

/// Lets the fuzzer give a response to the driver without a connection.
#[doc(hidden)]
pub fn parse_response(bytes: &[u8], profiles: &Profiles) {
    let (wanted, mut leaves) = (profiles.openconfig.wanted(), leaves::Leaves::default());
    let response = <super::messages::RawResponse as prost::Message>::decode(bytes);
    if let Ok(Some(notification)) = response.map(|response| response.update) {
        leaves.apply(notification, &wanted);
    }
    for (name, leaves) in &leaves.ports {
        Port::new(name, vec![leaves], &wanted, &profiles.openconfig, &BTreeMap::new()).describe();
    }
}

impl Profile {
    fn wanted(&self) -> Wanted {
        let counters = self.counters.0.iter().flat_map(|rule| rule.from.iter().cloned());
        let settings = SETTINGS.map(|(parent, leaf)| format!("{parent}{leaf}"));
        Wanted::new(counters.chain(settings).chain([QUEUE_ID, QUEUE_TYPE].map(str::to_owned)))
    }
}

/// What each stream has said of one interface.
struct Port<'a> {
    name: &'a str,
    leaves: Vec<&'a PortLeaves>,
    wanted: &'a Wanted,
    /// The switch's names, by number.
    queues: BTreeMap<u8, &'a Arc<str>>,
    /// One of its queues, if none has a number.
    unnumbered: Option<&'a str>,
}

impl<'a> Port<'a> {
    /// `ids` are the queues' own numbers, by name.
    fn new(
        name: &'a str,
        leaves: Vec<&'a PortLeaves>,
        wanted: &'a Wanted,
        profile: &Profile,
        ids: &BTreeMap<&str, u64>,
    ) -> Self {
        let kind = wanted.name(QUEUE_TYPE);
        let (mut names, mut multicast) = (BTreeSet::new(), BTreeSet::new());
        for (leaf, value) in leaves.iter().copied().flatten() {
            let Name::OfQueue(queue, place) = leaf else { continue };
            names.insert(queue);
            if matches!(kind, Some(Name::OfQueue(_, at)) if at == *place) && value.text() == "MC" {
                multicast.insert(queue);
            }
        }
        let unicast = || names.difference(&multicast).copied();
        let known = unicast().map(|name| Queue {
            name,
            declared: profile.queues.get(&**name).copied(),
            id: ids.get(&**name).copied(),
        });
        let queues = queues::by_number(name, known).into_iter();
        let queues: BTreeMap<_, _> = queues
            .filter_map(|(number, name)| Some((number, unicast().find(|it| &***it == name)?)))
            .collect();
        let unnumbered = unicast().next().filter(|_| queues.is_empty()).map(|name| &**name);
        Self { name, leaves, wanted, queues, unnumbered }
    }

    fn leaf(&self, path: &str) -> Option<Cow<'_, str>> {
        self.named(&self.wanted.name(path)?)
    }

    /// In `name`, a queue goes by its number.
    fn named(&self, name: &Name) -> Option<Cow<'_, str>> {
        let name = match name {
            Name::OfQueue(number, place) => {
                Name::OfQueue(Arc::clone(self.queues.get(&number.parse().ok()?)?), *place)
            }
            other => other.clone(),
        };
        self.leaves.iter().find_map(|leaves| leaves.get(&name)).map(Leaf::text)
    }

    fn is_ethernet(&self) -> bool {
        self.leaf(&format!("{STATE}type")).is_none_or(|kind| kind.ends_with("ethernetCsmacd"))
    }

    fn describe(&self) -> PortInfo {
        let settings = SETTINGS.map(|(parent, leaf)| self.leaf(&format!("{parent}{leaf}")));
        let [state, wish, mtu, _, set_speed, agreed_speed, mac, fec] =
            settings.each_ref().map(Option::as_deref);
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
            mtu: mtu.and_then(|mtu| mtu.parse().ok()).filter(is_mtu),
            speed: [agreed_speed, set_speed].into_iter().flatten().find_map(speed),
            mac: mac.and_then(plain_mac),
            fec: fec.map(|(_, ours)| ours.to_owned()),
            neighbor: self.neighbour(),
            neighbor_address: management_address(
                self.of_neighbour("management-address").and_then(|it| it.parse().ok()),
            ),
            ..PortInfo::default()
        }
    }

    fn of_neighbour(&self, field: &str) -> Option<String> {
        let mut paths =
            self.leaves.iter().flat_map(|leaves| leaves.keys()).filter_map(|name| {
                if let Name::OfNeighbour(path) = name { Some(path) } else { None }
            });
        let state = paths.find_map(|path| path.strip_suffix("/port-id"))?;
        self.leaf(&format!("{state}/{field}")).map(String::from)
    }

    fn neighbour(&self) -> Option<PortName> {
        let [system, chassis, id, description] =
            ["system-name", "chassis-id", "port-id", "port-description"]
                .map(|it| self.of_neighbour(it));
        neighbour(system.as_deref(), chassis.as_deref(), id.as_deref(), description.as_deref())
    }
}
