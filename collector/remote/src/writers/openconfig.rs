//! OpenConfig's queue-management profiles through gNMI Get and Set, with the commit-confirmed extension
//! as its timer (`openconfig-qos-mem-mgmt.yang` and `gnmi_ext.proto`).

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use weir_model::{fleet::DeviceError, reading::EcnProfile};

use super::{Curves, Edit, curve_of, number, numbers};
use crate::gnmi::{
    Client,
    messages::{
        Commit, CommitAction, Empty, Encoding, Extension, GetRequest, Path, Rollback, SetRequest,
        Update,
    },
};

const LEAVES: [&str; 3] = ["min-threshold", "max-threshold", "max-drop-probability-percent"];
const PROFILES: [&str; 2] = ["queue-management-profiles", "queue-management-profile"];
const CURVE: [&str; 3] = ["wred", "uniform", "config"];
const COMMIT_ID: &str = "weir";

pub(super) struct OpenConfig {
    pub(super) client: Client,
    pub(super) queue: u8,
}

/// Each leaf under `/qos`, by its path. A list's key follows the list's name.
type Leaves = BTreeMap<Vec<String>, Value>;

impl OpenConfig {
    pub(super) async fn curves(&self) -> Result<Curves, DeviceError> {
        let mut leaves = Leaves::new();
        for subtree in [PROFILES[0], "interfaces"] {
            let request = GetRequest {
                prefix: None,
                path: vec![Path::of(["qos", subtree])],
                encoding: Encoding::JsonIetf.into(),
            };
            for notification in self.client.get(request).await?.unwrap_or_default().notification {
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
        }
        let mut curves = Curves::default();
        for (path, value) in &leaves {
            match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [
                    "qos",
                    _,
                    "queue-management-profile",
                    name,
                    "wred",
                    "uniform",
                    "config",
                    "min-threshold",
                ] => {
                    let leaf = |leaf: &str| {
                        leaves.get(&[&path[..path.len() - 1], &[leaf.to_owned()]].concat())
                    };
                    let curve = curve_of(LEAVES.map(|name| leaf(name).and_then(number)));
                    let marking = leaf("enable-ecn") == Some(&Value::Bool(true));
                    curves.profiles.insert((*name).to_owned(), EcnProfile { curve, marking });
                }
                [
                    "qos",
                    _,
                    "interface",
                    port,
                    "output",
                    _,
                    "queue",
                    queue,
                    "config",
                    "queue-management-profile",
                ] if queue.trim_start_matches(|letter: char| !letter.is_ascii_digit())
                    == self.queue.to_string() =>
                {
                    curves.ports.extend(
                        value.as_str().map(|profile| ((*port).to_owned(), profile.to_owned())),
                    );
                }
                _ => {}
            }
        }
        Ok(curves)
    }

    /// One Set is one transaction, so the thresholds never cross.
    pub(super) async fn commit(
        &self,
        edits: &[Edit<'_>],
        timer: Option<Duration>,
    ) -> Result<(), DeviceError> {
        let rollback = timer.map(Rollback::after);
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
