//! Slurm's `topology.conf`, and the output of `scontrol show topology`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use weir_model::{
    hostlist::{Hostlist, compress, natural_order},
    input::{InputError, Invalid, Source},
    topology::{DeviceId, DeviceKind, Link, PortName, Topology},
};

use crate::draft::Draft;

const MAX_NAMES: usize = 1_000_000;
/// Of the tree, block, ring and torus plugins.
pub(crate) const NAME_KEYS: [&str; 4] = ["switchname", "blockname", "ringname", "torusname"];

/// Slurm knows no ports, so each is named after the device at its far end.
pub(crate) fn read(source: &Source) -> Result<Draft, InputError> {
    let (mut draft, mut names_so_far) = (Draft::new(source.name()), 0);
    for (line, text) in joined_lines(source) {
        if text.to_lowercase().starts_with("include ") {
            return Err(source.error(
                line,
                "Weir does not follow Include: give it the output of `scontrol show topology`",
            ));
        }
        let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let fields = tight.split_whitespace().map(field).collect::<Result<HashMap<_, _>, _>>();
        let fields = fields.map_err(|why| source.error(line, why))?;
        let mut list = |key| {
            let Some(text) = fields.get(key).filter(|text| **text != "(null)") else {
                return Ok(Vec::new());
            };
            let Hostlist(names) = text.parse().map_err(|why| source.error(line, why))?;
            names_so_far += names.len();
            if names_so_far > MAX_NAMES {
                Err(source.error(line, format!("it names more than {MAX_NAMES} devices")))
            } else {
                Ok(names)
            }
        };
        // `scontrol` lists a host under every switch above it.
        let is_leaf =
            fields.get("level").map_or(!fields.contains_key("switches"), |level| *level == "0");
        let (hosts, below) = (if is_leaf { list("nodes")? } else { Vec::new() }, list("switches")?);
        let children = hosts
            .iter()
            .map(|name| (name, DeviceKind::Host))
            .chain(below.iter().map(|name| (name, DeviceKind::Switch)));
        match (fields.get(NAME_KEYS[0]), NAME_KEYS[1..].iter().find_map(|key| fields.get(*key))) {
            (Some(&switch), _) => {
                draft.declare(switch, line).kind = Some(DeviceKind::Switch);
                for (child, kind) in children {
                    draft.declare(child, line).kind = Some(kind);
                    draft.link(
                        [PortName::new(switch, child), PortName::new(child, switch)],
                        Link::default(),
                        line,
                    );
                }
            }
            (None, Some(&block)) => {
                for host in &hosts {
                    let node = draft.declare(host, line);
                    (node.kind, node.device.rack) =
                        (Some(DeviceKind::Host), Some(block.to_owned()));
                }
            }
            // An aggregated block only repeats the hosts of smaller ones.
            (None, None)
                if ["blocksizes", "aggregatedblock"]
                    .iter()
                    .any(|key| fields.contains_key(*key)) => {}
            (None, None) => {
                return Err(source.error(
                    line,
                    "a line begins with SwitchName=, BlockName=, RingName= or TorusName=",
                ));
            }
        }
    }
    Ok(draft)
}

/// A line that ends in a backslash goes on in the next, if there is one.
fn joined_lines(source: &Source) -> Vec<(usize, String)> {
    let (mut lines, mut is_continued) = (Vec::<(usize, String)>::new(), false);
    for (number, line) in source.content_lines() {
        let text = line.strip_suffix('\\').unwrap_or(line);
        // The indent that parted two keys has been trimmed.
        let is_key = text.split([',', '[', ' ']).next().is_some_and(|word| word.contains('='));
        match lines.last_mut().filter(|_| is_continued) {
            Some((_, joined)) => joined.extend([if is_key { " " } else { "" }, text]),
            None => lines.push((number, text.to_owned())),
        }
        is_continued = line.ends_with('\\');
    }
    lines
}

fn field(word: &str) -> Result<(String, &str), String> {
    let pair = word.split_once('=').map(|(key, value)| {
        let unquoted = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        (key.to_lowercase(), unquoted.unwrap_or(value))
    });
    pair.filter(|(_, value)| !value.contains('"'))
        .ok_or_else(|| format!("`{word:.60}` is not KEY=VALUE: a value holds no spaces"))
}

/// Slurm wants a tree. Switches over the same hosts or switches, as a group's rails and a pod's
/// spines are, become one, under the first's name.
pub fn write(topology: &Topology) -> Result<String, Invalid> {
    let hosts = topology.devices().filter(|(_, device)| device.kind == DeviceKind::Host);
    write_for(topology, hosts.map(|(_, device)| device.name.as_str()).collect())
}

/// Slurm refuses a host that is not one of its `nodes`, and starts no job on a node that has no switch.
pub fn write_for(topology: &Topology, nodes: BTreeSet<&str>) -> Result<String, Invalid> {
    let mut outside = nodes.clone();
    let tiers = topology.tiers();
    let tier = |device: DeviceId| tiers[device.0 as usize];
    let list = |devices: &BTreeSet<DeviceId>| {
        hostlist(devices.iter().map(|&device| topology[device].name.as_str()))
    };
    let (mut text, mut stands_for, mut tops) = (String::new(), HashMap::new(), BTreeSet::new());
    for level in 1..=tiers.iter().flatten().copied().max().unwrap_or(0) {
        let mut by_children: BTreeMap<BTreeSet<DeviceId>, DeviceId> = BTreeMap::new();
        for (switch, _) in topology.devices().filter(|&(device, _)| tier(device) == Some(level)) {
            let below = topology
                .ports_of(switch)
                .iter()
                .map(|port| topology[port.peer()].device)
                .filter(|&peer| tier(peer) == Some(level - 1));
            let listed = |child: DeviceId| {
                if level == 1 {
                    nodes.contains(topology[child].name.as_str()).then_some(child)
                } else {
                    stands_for.get(&child).copied()
                }
            };
            let children: BTreeSet<DeviceId> = below.filter_map(listed).collect();
            if !children.is_empty() {
                stands_for.insert(switch, *by_children.entry(children).or_insert(switch));
            }
        }
        for (children, switch) in by_children {
            text += &format!(
                "SwitchName={} {}={}\n",
                list(&[switch].into())?,
                if level == 1 { "Nodes" } else { "Switches" },
                list(&children)?
            );
            children.iter().for_each(|&child| _ = outside.remove(topology[child].name.as_str()));
            tops.retain(|top| !children.contains(top));
            tops.insert(switch);
        }
    }
    // A job spans only hosts that have a switch in common, so tops that are cabled together get one.
    let joins_two_tops = |(port, _): (weir_model::topology::PortId, &Link)| {
        let [a, b] = [port, port.peer()].map(|end| {
            stands_for.get(&topology[end].device).filter(|switch| tops.contains(switch))
        });
        a.is_some() && b.is_some() && a != b
    };
    if topology.links().any(joins_two_tops) {
        text += &format!("SwitchName=weir-root Switches={}\n", list(&tops)?);
    }
    if text.is_empty() {
        return Err("no host is cabled to a switch, so there is nothing for Slurm".into());
    }
    if !outside.is_empty() {
        text += &format!("SwitchName=weir-other Nodes={}\n", hostlist(outside.into_iter())?);
    }
    Ok(text)
}

fn hostlist<'a>(names: impl Iterator<Item = &'a str>) -> Result<String, String> {
    let mut names = Vec::from_iter(names);
    names.sort_by_cached_key(|name| natural_order(name));
    let is_fit = |name: &&str| {
        name.len() < 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match names.iter().find(|name| !is_fit(name)) {
        Some(name) => Err(format!("`{name}` cannot be a name in Slurm")),
        None => Ok(compress(&names)),
    }
}
