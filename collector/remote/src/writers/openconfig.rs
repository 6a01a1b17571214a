//! OpenConfig's queue-management profiles through gNMI Get and Set, with the commit-confirmed extension
//! as its timer (`openconfig-qos-mem-mgmt.yang` and `gnmi_ext.proto`).

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use weir_model::fleet::DeviceError;

use super::{
    Access,
    curves::{Curves, Edit, number, numbers},
};
use crate::gnmi::{
    Client,
    messages::{
        Commit, CommitAction, Empty, Encoding, Extension, GetRequest, Path, Rollback, SetRequest,
        Update,
    },
    openconfig::queues::{self, Queue},
};

const LEAVES: [&str; 3] = ["min-threshold", "max-threshold", "max-drop-probability-percent"];
const PROFILES: [&str; 2] = ["queue-management-profiles", "queue-management-profile"];
const CURVE: [&str; 3] = ["wred", "uniform", "config"];
const COMMIT_ID: &str = "weir";

pub(super) struct OpenConfig {
    access: Access,
    client: Client,
}

/// Each leaf under `/qos`, by its path. A list's key follows the list's name.
type Leaves = BTreeMap<Vec<String>, Value>;

impl OpenConfig {
    pub(super) fn new(access: Access) -> Self {
        let Access { host, port, security, .. } = &access;
        let client = Client::new(host, *port, security.clone(), access.login().cloned());
        Self { access, client }
    }

    pub(super) async fn curves(&self) -> Result<Curves, DeviceError> {
        let mut curves = Curves::default();
        let profiles = self.leaves(PROFILES[0]).await?;
        for path in profiles.keys() {
            let [_, _, _, name, kind, _, state, leaf] = &path[..] else { continue };
            if (kind.as_str(), state.as_str()) != (CURVE[0], CURVE[2]) {
                continue;
            }
            let sibling = |leaf: &str| profiles.get(&[&path[..7], &[leaf.to_owned()]].concat());
            if leaf == LEAVES[0] {
                let marking = sibling("enable-ecn") == Some(&Value::Bool(true));
                curves.add(name, LEAVES.map(|leaf| sibling(leaf).and_then(number)), marking);
            } else if leaf == "min-threshold-percent" && sibling(LEAVES[0]).is_none() {
                curves.unreadable.insert(name.clone(), "has its thresholds in percent".to_owned());
            }
        }
        self.bind_ports(&mut curves).await?;
        Ok(curves)
    }

    async fn bind_ports(&self, curves: &mut Curves) -> Result<(), DeviceError> {
        let interfaces = self.leaves("interfaces").await?;
        // Some switches have no such list. The queues' names must then do.
        let listed = self.leaves("queues").await.unwrap_or_default();
        let mut ports = BTreeMap::<&str, BTreeMap<&str, Option<&str>>>::new();
        for (path, value) in &interfaces {
            let path: Vec<_> = path.iter().map(String::as_str).collect();
            if let [_, _, _, port, "output", "queues", "queue", queue, ref leaf @ ..] = path[..] {
                let profile = ports.entry(port).or_default().entry(queue).or_default();
                if leaf == ["config", PROFILES[1]] {
                    *profile = value.as_str();
                }
            }
        }
        let Access { queue: lossless, queue_name, .. } = &self.access;
        for (port, profiles) in ports {
            let known = profiles.keys().map(|&name| {
                let id = ["qos", "queues", "queue", name, "config", "queue-id"].map(str::to_owned);
                let declared = Some(*lossless).filter(|_| queue_name.as_deref() == Some(name));
                Queue { name, declared, id: listed.get(&id[..]).and_then(number) }
            });
            let numbered = queues::by_number(port, known);
            let is_unplaced = |(name, profile): &(&&str, &Option<&str>)| {
                profile.is_some() && !numbered.values().any(|known| known == *name)
            };
            match (numbered.get(lossless), profiles.iter().find(is_unplaced)) {
                (Some(name), _) => curves.bind(port, profiles[name]),
                (None, Some((name, _))) if queue_name.is_none() => {
                    return Err(self.access.error(format!(
                        "it does not say which queue of {port}, such as {name}, is number \
                         {lossless}: give the `writer` a `queue_name`"
                    )));
                }
                (None, _) => {}
            }
        }
        match queue_name {
            Some(name) if curves.ports.is_empty() => {
                Err(self.access.error(format!("no port has a queue named {name}")))
            }
            _ => Ok(()),
        }
    }

    async fn leaves(&self, subtree: &str) -> Result<Leaves, DeviceError> {
        let mut leaves = Leaves::new();
        let request = GetRequest {
            prefix: None,
            path: vec![Path::of(["qos", subtree])],
            encoding: Encoding::JsonIetf.into(),
        };
        let absent = || self.access.error(format!("it shows no /qos/{subtree}"));
        for notification in self.client.get(request).await?.ok_or_else(absent)?.notification {
            for update in &notification.update {
                let elements =
                    notification.prefix.iter().chain(&update.path).flat_map(|path| &path.elem);
                let path = elements.flat_map(|element| {
                    [plain(&element.name)].into_iter().chain(element.key.values().cloned())
                });
                // A leaf in an encoding that we lack is none of ours.
                flatten(path.collect(), update.json().unwrap_or_default(), &mut leaves);
            }
        }
        Ok(leaves)
    }

    /// One Set is one transaction, so the thresholds never cross.
    pub(super) async fn commit(
        &self,
        edits: &[Edit<'_>],
        timer: Option<u64>,
    ) -> Result<(), DeviceError> {
        let rollback = timer.map(Duration::from_secs).map(Rollback::after);
        if let Some(rollback) = rollback.clone()
            && self
                .client
                .set_if_waiting(timed(CommitAction::SetRollbackDuration(rollback)))
                .await?
        {
            return Ok(());
        }
        let mut request = rollback.map(CommitAction::Commit).map(timed).unwrap_or_default();
        for &(name, curve) in edits {
            for (leaf, value) in LEAVES.into_iter().zip(numbers(curve)) {
                let mut path =
                    Path::of(["qos"].into_iter().chain(PROFILES).chain(CURVE).chain([leaf]));
                path.elem[2].key.insert("name".to_owned(), name.to_owned());
                // JSON_IETF has 64-bit numbers as text (RFC 7951, 6.1).
                let json = |value: u64| {
                    if leaf == LEAVES[2] { value.into() } else { value.to_string().into() }
                };
                match value {
                    Some(value) => request.update.push(Update::json_ietf(path, &json(value))),
                    None => request.delete.push(path),
                }
            }
        }
        self.client.set(request).await.map(drop)
    }

    pub(super) async fn end_timer(&self, keep: bool) -> Result<(), DeviceError> {
        let action =
            if keep { CommitAction::Confirm(Empty {}) } else { CommitAction::Cancel(Empty {}) };
        self.client.set_if_waiting(timed(action)).await.map(drop)
    }
}

fn timed(action: CommitAction) -> SetRequest {
    let commit = Commit { id: COMMIT_ID.to_owned(), action: Some(action) };
    SetRequest { extension: vec![Extension { commit: Some(commit) }], ..SetRequest::default() }
}

fn flatten(path: Vec<String>, value: Value, leaves: &mut Leaves) {
    let below = |name: String| [path.clone(), vec![name]].concat();
    match value {
        Value::Object(members) => members
            .into_iter()
            .for_each(|(name, value)| flatten(below(plain(&name)), value, leaves)),
        Value::Array(entries) => {
            for entry in entries {
                let mut members = entry.as_object().into_iter().flatten();
                let key = members
                    .find(|(name, _)| ["name", "interface-id"].contains(&plain(name).as_str()));
                if let Some(key) = key.and_then(|(_, key)| key.as_str()).map(str::to_owned) {
                    flatten(below(key), entry, leaves);
                }
            }
        }
        leaf => _ = leaves.insert(path, leaf),
    }
}

/// Without its module's prefix.
fn plain(name: &str) -> String {
    name.rsplit(':').next().unwrap_or(name).to_owned()
}
