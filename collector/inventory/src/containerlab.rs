//! A containerlab topology. It has many keys that mean nothing to us, and those are passed over.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use weir_formats::yaml::{self, Located};
use weir_model::{
    input::{InputError, Source},
    topology::{DeviceKind, Link, PortName, kind_in_words},
};

use crate::draft::Draft;

/// Ends that are not nodes of the lab.
const OUTSIDE: [&str; 3] = ["host", "mgmt-net", "macvlan"];
/// The kinds that forward nothing, and those that may be a host or a router.
const HOSTS: [&str; 5] =
    ["ext-container", "k8s-kind", "host", "keysight_ixia-c-one", "spirent_stc"];
const GENERAL: [&str; 4] = ["linux", "generic_vm", "freebsd", "openbsd"];

#[derive(Deserialize)]
struct File {
    topology: Lab,
}

#[derive(Deserialize)]
struct Lab {
    defaults: Option<Node>,
    groups: Option<BTreeMap<String, Option<Node>>>,
    nodes: BTreeMap<String, Located<Option<Node>>>,
    links: Option<Vec<Located<Cable>>>,
}

#[derive(Default, Deserialize)]
struct Node {
    kind: Option<String>,
    group: Option<String>,
    #[serde(rename = "mgmt-ipv4")]
    address: Option<String>,
    #[serde(rename = "mgmt-ipv6")]
    ipv6_address: Option<String>,
}

#[derive(Deserialize)]
struct Cable {
    /// Each is `node:port`, or has `node` and `interface`.
    #[serde(default)]
    endpoints: Vec<Value>,
}

pub(crate) fn read(source: &Source) -> Result<Draft, InputError> {
    let File { topology: lab } = yaml::parse(source, "`topology:`")?;
    let mut draft = Draft::new(source.name());
    for (name, Located { line, value }) in &lab.nodes {
        let group = |node: &Option<Node>| lab.groups.as_ref()?.get(node.as_ref()?.group.as_ref()?);
        let lineage = [Some(value), group(value), group(&lab.defaults), Some(&lab.defaults)];
        let kind = lineage.into_iter().find_map(|node| node?.as_ref()?.kind.as_deref());
        let node = draft.declare(name, *line);
        // containerlab fills in variables of the environment, which is not known here.
        node.kind = kind.filter(|kind| !kind.contains('$')).map(|kind| match kind {
            _ if GENERAL.contains(&kind) => kind_in_words(name).unwrap_or(DeviceKind::Host),
            _ if HOSTS.contains(&kind) => DeviceKind::Host,
            _ => DeviceKind::Switch,
        });
        node.device.address =
            value.as_ref().and_then(|node| node.address.clone().or(node.ipv6_address.clone()));
    }
    for Located { line, value: cable } in lab.links.unwrap_or_default() {
        let end = |end: &Value| {
            let short = || end.as_str()?.split_once(':');
            let (device, port) = short()
                .or_else(|| Some((end.get("node")?.as_str()?, end.get("interface")?.as_str()?)))?;
            Some(PortName::new(device.trim(), port.trim()))
        };
        let ends: Option<Vec<PortName>> = cable.endpoints.iter().map(end).collect();
        let ends =
            ends.ok_or_else(|| source.error(line, "an endpoint is written as node:interface"))?;
        let stranger = ends.iter().find(|end| !lab.nodes.contains_key(&end.device));
        match (stranger, <[PortName; 2]>::try_from(ends.clone())) {
            (Some(end), _) if !OUTSIDE.contains(&end.device.as_str()) => {
                return Err(source.error(
                    line,
                    weir_model::input::unknown(
                        "node",
                        &end.device,
                        lab.nodes.keys().map(String::as_str),
                    ),
                ));
            }
            (None, Ok(ends)) => draft.link(ends, Link::default(), line),
            _ => draft.skip("links that do not join two nodes", line),
        }
    }
    Ok(draft)
}
