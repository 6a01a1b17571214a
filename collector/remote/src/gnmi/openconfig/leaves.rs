//! The latest value of each leaf that we use, by port.
//!
//! A leaf is named by its path, without module prefixes or the key that chooses the port. Other
//! keys stay, in brackets: `qos/interfaces/interface/output/queues/queue[3]/state/transmit-pkts`.
//! What `/qos/queues` says of the queues of all ports is kept under the port [`EVERY_PORT`].

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use prost::Message;
use serde_json::Value;

use crate::gnmi::messages::{Path, RawNotification, RawUpdate, Update};

const MAX_PORTS: usize = 4096;
const MAX_LEAVES_OF_A_PORT: usize = 1024;
const MAX_TEXT: usize = 1024;
const MAX_ROUTES: usize = 16_384;
/// The members by which OpenConfig's lists are keyed.
const KEYS: [&str; 6] = ["name", "interface-id", "index", "priority", "dot1p", "id"];
pub(super) const EVERY_PORT: &str = "";
const QUEUE: &str = "/queues/queue[";
const NEIGHBOURS: &str = "lldp/interfaces/interface/neighbors/neighbor[";

/// The paths of the leaves that we use, in order, without the key of a queue.
pub(super) struct Wanted(Vec<String>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    /// A place in [`Wanted`].
    Wanted(usize),
    /// With the name that the switch gives the queue.
    OfQueue(Arc<str>, usize),
    OfNeighbour(Box<str>),
}

pub(super) enum Leaf {
    Count(u64),
    Text(Box<str>),
}

pub(super) type PortLeaves = BTreeMap<Name, Leaf>;

#[derive(Default)]
pub(super) struct Leaves {
    pub(super) ports: BTreeMap<String, PortLeaves>,
    /// By the prefix's path and whether it names a port, and then by an update's encoded path.
    routes: HashMap<(String, bool), HashMap<Vec<u8>, Route>>,
    route_count: usize,
}

/// Where an update leads: to the port that its own path names, if any, and to a leaf that we use.
struct Route {
    port: Option<String>,
    name: Option<Name>,
}

#[derive(Clone, Default)]
struct Place {
    port: Option<String>,
    path: String,
}

impl Wanted {
    pub(super) fn new(paths: impl Iterator<Item = String>) -> Self {
        let mut paths: Vec<_> =
            paths.map(|path| split_queue(&path).map_or(path.clone(), |(_, rest)| rest)).collect();
        paths.sort();
        paths.dedup();
        Self(paths)
    }

    pub(super) fn name(&self, path: &str) -> Option<Name> {
        if path.len() > MAX_TEXT {
            return None;
        }
        let place = |path: &str| self.0.binary_search_by(|wanted| wanted.as_str().cmp(path)).ok();
        if let Some((queue, rest)) = split_queue(path) {
            return Some(Name::OfQueue(queue.into(), place(&rest)?));
        }
        let of_neighbour = || path.starts_with(NEIGHBOURS).then(|| Name::OfNeighbour(path.into()));
        place(path).map(Name::Wanted).or_else(of_neighbour)
    }

    fn path<'a>(&'a self, name: &'a Name) -> Cow<'a, str> {
        match name {
            Name::Wanted(place) => self.0[*place].as_str().into(),
            Name::OfQueue(queue, place) => {
                self.0[*place].replacen(QUEUE, &format!("{QUEUE}{queue}"), 1).into()
            }
            Name::OfNeighbour(path) => path[..].into(),
        }
    }
}

/// A queue's name, and the path without it.
fn split_queue(path: &str) -> Option<(&str, String)> {
    let (before, rest) = path.split_once(QUEUE)?;
    let (queue, after) = rest.rsplit_once("]/")?;
    Some((queue, format!("{before}{QUEUE}]/{after}")))
}

impl Leaf {
    pub(super) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Count(count) => count.to_string().into(),
            Self::Text(text) => Cow::Borrowed(text),
        }
    }
}

impl Leaves {
    /// Timestamps are passed over: some targets stamp a leaf with the time that it last changed.
    pub(super) fn apply(&mut self, notification: RawNotification, wanted: &Wanted) {
        let prefix = Place::default().along(notification.prefix.as_ref());
        for path in &notification.delete {
            let gone = prefix.clone().along(Some(path));
            let is_gone = |leaf: &str| {
                leaf.strip_prefix(&gone.path).is_some_and(|rest| {
                    rest.is_empty() || rest.starts_with(['/', '[']) || gone.path.is_empty()
                })
            };
            self.ports.retain(|port, leaves| {
                if gone.port.as_ref().is_none_or(|name| name == port) {
                    leaves.retain(|leaf, _| !is_gone(&wanted.path(leaf)));
                }
                !leaves.is_empty()
            });
        }
        if self.route_count > MAX_ROUTES {
            (self.routes, self.route_count) = Default::default();
        }
        // Long paths are not worth their room.
        let (mut unkept, key) = (HashMap::new(), (prefix.path.clone(), prefix.port.is_some()));
        let routes =
            if key.0.len() <= MAX_TEXT { self.routes.entry(key).or_default() } else { &mut unkept };
        self.route_count += usize::from(routes.is_empty());
        for RawUpdate { path, val } in notification.update {
            let Ok(value) = (Update { path: None, val }).json() else { continue };
            if let Some(Route { port, name }) = routes.get(&path[..]).filter(|_| !value.is_object())
            {
                keep(&mut self.ports, prefix.port.as_ref().or(port.as_ref()), name.clone(), value);
                continue;
            }
            let Ok(decoded) = Path::decode(&path[..]) else { continue };
            let place = prefix.clone().along(Some(&decoded));
            if !value.is_object() && path.len() <= MAX_TEXT && self.route_count <= MAX_ROUTES {
                let route = Route { port: place.port.clone(), name: wanted.name(&place.path) };
                routes.insert(path.to_vec(), route);
                self.route_count += 1;
            }
            add(&mut self.ports, place, value, wanted);
        }
    }
}

/// A value may be one leaf, or a whole subtree.
fn add(ports: &mut BTreeMap<String, PortLeaves>, place: Place, value: Value, wanted: &Wanted) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                let Value::Array(items) = member else {
                    add(ports, place.clone().down(&name, None), member, wanted);
                    continue;
                };
                for item in items {
                    let key = KEYS.iter().find_map(|key| item.get(key)).cloned().map(text);
                    add(ports, place.clone().down(&name, key.as_deref()), item, wanted);
                }
            }
        }
        leaf => keep(ports, place.port.as_ref(), wanted.name(&place.path), leaf),
    }
}

fn keep(
    ports: &mut BTreeMap<String, PortLeaves>,
    port: Option<&String>,
    name: Option<Name>,
    value: Value,
) {
    let Some((port, name)) = port.zip(name) else { return };
    let leaf = match (value.as_u64(), value) {
        (Some(count), _) => Leaf::Count(count),
        (_, Value::Array(_) | Value::Null) => return,
        (_, Value::String(text)) if text.len() > MAX_TEXT => return,
        (_, other) => Leaf::Text(text(other).into()),
    };
    if let Some(leaves) = ports.get_mut(port) {
        if leaves.len() < MAX_LEAVES_OF_A_PORT || leaves.contains_key(&name) {
            leaves.insert(name, leaf);
        }
    } else if ports.len() < MAX_PORTS {
        ports.insert(port.clone(), [(name, leaf)].into());
    }
}

impl Place {
    fn along(self, path: Option<&Path>) -> Self {
        let elements = path.into_iter().flat_map(|path| &path.elem);
        elements.fold(self, |place, element| {
            place.down(&element.name, element.key.values().next().map(String::as_str))
        })
    }

    fn down(mut self, name: &str, key: Option<&str>) -> Self {
        let name = name.rsplit(':').next().unwrap_or(name);
        self.path.extend([if self.path.is_empty() { "" } else { "/" }, name]);
        if self.path == "qos/queues" {
            self.port = Some(EVERY_PORT.to_owned());
        }
        match key {
            Some(port) if name == "interface" && self.port.is_none() => {
                self.port = Some(port.chars().take(MAX_TEXT).collect())
            }
            Some(key) => self.path.extend(["[", key, "]"]),
            None => {}
        }
        self
    }
}

fn text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}
