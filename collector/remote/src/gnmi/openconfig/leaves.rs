//! The latest value of each leaf that we use, by port.
//!
//! A leaf is named by its path, without module prefixes or the key that chooses the port. Other
//! keys stay, in brackets: `qos/interfaces/interface/output/queues/queue[3]/state/transmit-pkts`.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::gnmi::messages::{Notification, Path};

const MAX_PORTS: usize = 4096;
const MAX_LEAVES_OF_A_PORT: usize = 1024;
const MAX_TEXT: usize = 1024;
/// The members by which OpenConfig's lists are keyed.
const KEYS: [&str; 5] = ["name", "interface-id", "index", "priority", "id"];
pub(super) const NEIGHBOURS: &str = "lldp/interfaces/interface/neighbors/neighbor[";

pub(super) type PortLeaves = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Leaves(pub(super) BTreeMap<String, PortLeaves>);

#[derive(Clone, Default)]
struct Place {
    port: Option<String>,
    path: String,
}

impl Leaves {
    /// Timestamps are passed over: some targets stamp a leaf with the time that it last changed.
    pub(super) fn apply(&mut self, notification: &Notification, wanted: &HashSet<String>) {
        let prefix = Place::default().along(notification.prefix.as_ref());
        for path in &notification.delete {
            let gone = prefix.clone().along(Some(path));
            let is_gone = |leaf: &str| {
                leaf.strip_prefix(&gone.path).is_some_and(|rest| {
                    rest.is_empty() || rest.starts_with(['/', '[']) || gone.path.is_empty()
                })
            };
            self.0.retain(|port, leaves| {
                if gone.port.as_ref().is_none_or(|name| name == port) {
                    leaves.retain(|leaf, _| !is_gone(leaf));
                }
                !leaves.is_empty()
            });
        }
        for update in &notification.update {
            if let Ok(value) = update.json() {
                self.add(prefix.clone().along(update.path.as_ref()), value, wanted);
            }
        }
    }

    /// A value may be one leaf, or a whole subtree.
    fn add(&mut self, place: Place, value: Value, wanted: &HashSet<String>) {
        match value {
            Value::Object(members) => {
                for (name, member) in members {
                    let Value::Array(items) = member else {
                        self.add(place.clone().down(&name, None), member, wanted);
                        continue;
                    };
                    for item in items {
                        let key = KEYS.iter().find_map(|key| item.get(key)).cloned().map(text);
                        self.add(place.clone().down(&name, key.as_deref()), item, wanted);
                    }
                }
            }
            Value::Array(_) | Value::Null => {}
            leaf => {
                let Some(port) = place
                    .port
                    .filter(|_| wanted.contains(&place.path) || place.path.starts_with(NEIGHBOURS))
                else {
                    return;
                };
                if self.0.len() < MAX_PORTS || self.0.contains_key(&port) {
                    let (leaves, text) = (self.0.entry(port).or_default(), text(leaf));
                    let has_room =
                        leaves.len() < MAX_LEAVES_OF_A_PORT || leaves.contains_key(&place.path);
                    if has_room && text.len().max(place.path.len()) <= MAX_TEXT {
                        leaves.insert(place.path, text);
                    }
                }
            }
        }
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
        match key {
            Some(port) if name == "interface" && self.port.is_none() => {
                self.port = Some(port.chars().take(MAX_TEXT).collect())
            }
            // Unicast queue 3 may be `3`, `UC3` or `Ethernet1-3`.
            Some(queue) if name == "queue" && !queue.to_lowercase().contains("mc") => {
                let number = queue
                    .rsplit(|c: char| !c.is_ascii_digit())
                    .next()
                    .filter(|number| !number.is_empty());
                self.path.extend(["[", number.unwrap_or(queue), "]"]);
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
