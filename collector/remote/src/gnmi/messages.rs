//! The messages of gNMI 0.10 that we use, by the field numbers of its specification
//! (github.com/openconfig/gnmi, `proto/gnmi/gnmi.proto`). No maintained crate has them.

use std::collections::BTreeMap;

use prost::{Enumeration, Message, Oneof, bytes::Bytes};
use weir_model::{input::Invalid, invalid};

pub const CAPABILITIES: &str = "/gnmi.gNMI/Capabilities";
pub const GET: &str = "/gnmi.gNMI/Get";
pub const SET: &str = "/gnmi.gNMI/Set";
pub const SUBSCRIBE: &str = "/gnmi.gNMI/Subscribe";

#[derive(Clone, PartialEq, Message)]
pub struct Path {
    #[prost(string, tag = "2")]
    pub origin: String,
    #[prost(message, repeated, tag = "3")]
    pub elem: Vec<PathElem>,
    #[prost(string, tag = "4")]
    pub target: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct PathElem {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub key: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TypedValue {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4, 10, 11")]
    pub value: Option<Value>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Value {
    #[prost(string, tag = "1")]
    String(String),
    #[prost(int64, tag = "2")]
    Int(i64),
    #[prost(uint64, tag = "3")]
    Uint(u64),
    #[prost(bool, tag = "4")]
    Bool(bool),
    #[prost(bytes, tag = "10")]
    Json(Vec<u8>),
    #[prost(bytes, tag = "11")]
    JsonIetf(Vec<u8>),
}

#[derive(Clone, PartialEq, Message)]
pub struct Update {
    #[prost(message, optional, tag = "1")]
    pub path: Option<Path>,
    #[prost(message, optional, tag = "3")]
    pub val: Option<TypedValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Notification {
    /// Nanoseconds since 1970.
    #[prost(int64, tag = "1")]
    pub timestamp: i64,
    #[prost(message, optional, tag = "2")]
    pub prefix: Option<Path>,
    #[prost(message, repeated, tag = "4")]
    pub update: Vec<Update>,
    #[prost(message, repeated, tag = "5")]
    pub delete: Vec<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Encoding {
    Json = 0,
    Proto = 2,
    JsonIetf = 4,
}

#[derive(Clone, PartialEq, Message)]
pub struct CapabilityRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct CapabilityResponse {
    #[prost(message, repeated, tag = "1")]
    pub supported_models: Vec<ModelData>,
    #[prost(enumeration = "Encoding", repeated, tag = "2")]
    pub supported_encodings: Vec<i32>,
    #[prost(string, tag = "3")]
    pub gnmi_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ModelData {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub organization: String,
    #[prost(string, tag = "3")]
    pub version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetRequest {
    #[prost(message, optional, tag = "1")]
    pub prefix: Option<Path>,
    #[prost(message, repeated, tag = "2")]
    pub path: Vec<Path>,
    #[prost(enumeration = "Encoding", tag = "5")]
    pub encoding: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetResponse {
    #[prost(message, repeated, tag = "1")]
    pub notification: Vec<Notification>,
}

/// One transaction: deletes, then replaces, then updates.
#[derive(Clone, PartialEq, Message)]
pub struct SetRequest {
    #[prost(message, optional, tag = "1")]
    pub prefix: Option<Path>,
    #[prost(message, repeated, tag = "2")]
    pub delete: Vec<Path>,
    #[prost(message, repeated, tag = "3")]
    pub replace: Vec<Update>,
    #[prost(message, repeated, tag = "4")]
    pub update: Vec<Update>,
    #[prost(message, repeated, tag = "5")]
    pub extension: Vec<Extension>,
}

/// This and the next four are from `proto/gnmi_ext/gnmi_ext.proto`.
#[derive(Clone, PartialEq, Message)]
pub struct Extension {
    #[prost(message, optional, tag = "4")]
    pub commit: Option<Commit>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Commit {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(oneof = "CommitAction", tags = "2, 3, 4, 5")]
    pub action: Option<CommitAction>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum CommitAction {
    #[prost(message, tag = "2")]
    Commit(Rollback),
    #[prost(message, tag = "3")]
    Confirm(Empty),
    #[prost(message, tag = "4")]
    Cancel(Empty),
    #[prost(message, tag = "5")]
    SetRollbackDuration(Rollback),
}

#[derive(Clone, PartialEq, Message)]
pub struct Rollback {
    #[prost(message, optional, tag = "1")]
    pub rollback_duration: Option<Seconds>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

/// The whole part of a `google.protobuf.Duration`.
#[derive(Clone, PartialEq, Message)]
pub struct Seconds {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetResponse {
    #[prost(message, optional, tag = "1")]
    pub prefix: Option<Path>,
    #[prost(message, repeated, tag = "2")]
    pub response: Vec<UpdateResult>,
    #[prost(int64, tag = "4")]
    pub timestamp: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct UpdateResult {
    #[prost(message, optional, tag = "2")]
    pub path: Option<Path>,
    #[prost(enumeration = "Operation", tag = "4")]
    pub op: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Operation {
    Invalid = 0,
    Delete = 1,
    Replace = 2,
    Update = 3,
}

/// The first request of a stream has `subscribe`; any later one is a poll.
#[derive(Clone, PartialEq, Message)]
pub struct SubscribeRequest {
    #[prost(message, optional, tag = "1")]
    pub subscribe: Option<SubscriptionList>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubscriptionList {
    #[prost(message, optional, tag = "1")]
    pub prefix: Option<Path>,
    #[prost(message, repeated, tag = "2")]
    pub subscription: Vec<Subscription>,
    #[prost(enumeration = "ListMode", tag = "5")]
    pub mode: i32,
    #[prost(enumeration = "Encoding", tag = "8")]
    pub encoding: i32,
    #[prost(bool, tag = "9")]
    pub updates_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ListMode {
    Stream = 0,
    Once = 1,
    Poll = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct Subscription {
    #[prost(message, optional, tag = "1")]
    pub path: Option<Path>,
    #[prost(enumeration = "StreamMode", tag = "2")]
    pub mode: i32,
    /// Nanoseconds.
    #[prost(uint64, tag = "3")]
    pub sample_interval: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum StreamMode {
    TargetDefined = 0,
    OnChange = 1,
    Sample = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct SubscribeResponse {
    #[prost(oneof = "Response", tags = "1, 3")]
    pub response: Option<Response>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Response {
    #[prost(message, tag = "1")]
    Update(Notification),
    /// Every path has been sent once.
    #[prost(bool, tag = "3")]
    Sync(bool),
}

/// A [`SubscribeResponse`] whose updates' paths stay encoded. Every sample repeats them, and
/// decoding them would be most of its cost.
#[derive(Message)]
pub(super) struct RawResponse {
    #[prost(message, optional, tag = "1")]
    pub(super) update: Option<RawNotification>,
    #[prost(bool, optional, tag = "3")]
    pub(super) sync: Option<bool>,
}

#[derive(Message)]
pub(super) struct RawNotification {
    #[prost(message, optional, tag = "2")]
    pub(super) prefix: Option<Path>,
    #[prost(message, repeated, tag = "4")]
    pub(super) update: Vec<RawUpdate>,
    #[prost(message, repeated, tag = "5")]
    pub(super) delete: Vec<Path>,
}

#[derive(Message)]
pub(super) struct RawUpdate {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) path: Bytes,
    #[prost(message, optional, tag = "3")]
    pub(super) val: Option<TypedValue>,
}

impl Rollback {
    pub fn after(time: std::time::Duration) -> Self {
        Self { rollback_duration: Some(Seconds { seconds: time.as_secs().max(1) as i64 }) }
    }
}

impl Path {
    /// A path of plain elements, without keys.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let elem =
            names.into_iter().map(|name| PathElem { name: name.to_owned(), key: BTreeMap::new() });
        Self { elem: elem.collect(), ..Self::default() }
    }
}

impl Update {
    pub fn json_ietf(path: Path, value: &serde_json::Value) -> Self {
        Self {
            path: Some(path),
            val: Some(TypedValue { value: Some(Value::JsonIetf(value.to_string().into_bytes())) }),
        }
    }

    pub(super) fn json_bytes(&self) -> Option<&[u8]> {
        match self.val.as_ref()?.value.as_ref()? {
            Value::Json(bytes) | Value::JsonIetf(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The value as JSON, in whichever encoding it came.
    pub fn json(&self) -> Result<serde_json::Value, Invalid> {
        match self.val.as_ref().and_then(|val| val.value.as_ref()) {
            Some(Value::Json(bytes) | Value::JsonIetf(bytes)) => serde_json::from_slice(bytes)
                .map_err(|error| invalid!("the value is not JSON: {error}")),
            Some(Value::String(text)) => Ok(text.as_str().into()),
            Some(Value::Int(number)) => Ok((*number).into()),
            Some(Value::Uint(number)) => Ok((*number).into()),
            Some(Value::Bool(flag)) => Ok((*flag).into()),
            None => Err("the value is missing, or in an encoding that was not asked for".into()),
        }
    }
}
