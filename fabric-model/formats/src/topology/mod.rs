//! Our own topology file, and the HPCC text format.

mod hpcc;

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_model::{
    hostlist::{self, Hostlist},
    input::{InputError, Invalid, Source},
    topology::{
        Builder, Device, DeviceKind, DeviceState, Link, Nic, PortName, Reach, Topology, guess_kind,
    },
    units::{BitRate, Bytes, Millimetres, Nanos, Probability},
};

use crate::{
    files::starts_with_number,
    yaml::{self, Located, Text, ToYaml, Version, scalar},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    #[serde(default)]
    devices: Vec<Located<DeviceEntry>>,
    #[serde(default)]
    links: Vec<Located<LinkEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceEntry {
    name: Text<Hostlist>,
    kind: DeviceKind,
    role: Option<String>,
    site: Option<String>,
    rack: Option<String>,
    address: Option<String>,
    buffer: Option<Text<Bytes>>,
    #[serde(default)]
    state: DeviceState,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    nics: BTreeMap<String, Nic>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkEntry {
    a: String,
    b: String,
    speed: Option<Text<BitRate>>,
    length: Option<Text<Millimetres>>,
    delay: Option<Text<Nanos>>,
    #[serde(default)]
    long_haul: bool,
    loss: Option<Text<Probability>>,
}

/// Reads our YAML or the HPCC text format, whichever `source` holds.
pub fn parse_topology(source: &Source) -> Result<Topology, InputError> {
    let parse = if starts_with_number(source) { hpcc::parse } else { parse_yaml };
    Ok(parse(source)?.written_in(source.name()))
}

impl ToYaml for Topology {
    fn to_yaml(&self) -> String {
        write(self)
    }
}

fn parse_yaml(source: &Source) -> Result<Topology, InputError> {
    let file: File = yaml::parse(source, "`devices:` and `links:`")?;
    if file.devices.is_empty() && file.links.is_empty() {
        return Err(source.error(1, "the topology has no devices and no links"));
    }
    let mut builder = Builder::default();
    if file.devices.is_empty() {
        for Located { line, value } in infer_devices(&file.links, source)? {
            builder.add_device(value, line).map_err(|why| source.error(line, why))?;
        }
    }
    for Located { line, value: entry } in &file.devices {
        for name in &entry.name.0.0 {
            builder
                .add_device(entry.device(name), *line)
                .map_err(|why| source.error(*line, why))?;
        }
    }
    for Located { line, value: entry } in file.links {
        let mut add = || {
            let ends = [builder.parse_port(&entry.a)?, builder.parse_port(&entry.b)?];
            builder.add_link(ends, entry.link()?, line)
        };
        add().map_err(|why| source.error(line, why))?;
    }
    Ok(builder.finish())
}

fn infer_devices(
    links: &[Located<LinkEntry>],
    source: &Source,
) -> Result<Vec<Located<Device>>, InputError> {
    let mut found: Vec<(usize, String, Vec<String>)> = Vec::new();
    let mut positions = BTreeMap::new();
    for Located { line, value: link } in links {
        for end in [&link.a, &link.b] {
            let PortName { device, port } = end.parse().map_err(|why| source.error(*line, why))?;
            let position = *positions.entry(device.clone()).or_insert_with(|| {
                found.push((*line, device, Vec::new()));
                found.len() - 1
            });
            found[position].2.push(port);
        }
    }
    let device = |(line, name, ports): (_, String, Vec<String>)| Located {
        line,
        value: Device::new(&name, guess_kind(&name, ports.iter().map(String::as_str))),
    };
    Ok(found.into_iter().map(device).collect())
}

impl DeviceEntry {
    fn device(&self, name: &str) -> Device {
        Device {
            name: name.to_owned(),
            kind: self.kind,
            role: self.role.clone(),
            site: self.site.clone(),
            rack: self.rack.clone(),
            address: self.address.as_ref().map(|address| address.replace("{name}", name)),
            buffer: self.buffer.map(|buffer| buffer.0),
            state: self.state,
            labels: self.labels.clone(),
            nics: self.nics.clone(),
        }
    }
}

impl LinkEntry {
    fn link(&self) -> Result<Link, Invalid> {
        if self.length.is_some() && self.delay.is_some() {
            return Err("give a link's `length` or its `delay`, not both".into());
        }
        let length = self.length.map(|length| Reach::Length(length.0));
        Ok(Link {
            speed: self.speed.map(|speed| speed.0),
            reach: length.or(self.delay.map(|delay| Reach::Delay(delay.0))),
            long_haul: self.long_haul,
            loss: self.loss.map(|loss| loss.0).unwrap_or_default(),
        })
    }
}

fn write(topology: &Topology) -> String {
    let devices: Vec<_> =
        topology.devices().map(|(_, d)| (d.name.as_str(), device_fields(d))).collect();
    let mut text = String::from("version: 1\ndevices:\n");
    for alike in devices.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<&str> = alike.iter().map(|&(name, _)| name).collect();
        text += &format!("  - {{name: {}, {}}}\n", scalar(&hostlist::compress(&names)), alike[0].1);
    }
    text += if topology.links().len() == 0 { "links: []\n" } else { "links:\n" };
    for (port, link) in topology.links() {
        let [a, b] = [port, port.peer()].map(|end| scalar(&topology.name_of(end).to_string()));
        text += &format!("  - {{a: {a}, b: {b}{}}}\n", link_fields(link));
    }
    text
}

fn device_fields(device: &Device) -> String {
    let mut fields = vec![format!("kind: {}", device.kind)];
    let Device { role, site, rack, address, .. } = device;
    for (key, value) in [("role", role), ("site", site), ("rack", rack), ("address", address)] {
        fields.extend(value.as_ref().map(|value| format!("{key}: {}", scalar(value))));
    }
    fields.extend(device.buffer.map(|buffer| format!("buffer: {buffer}")));
    if device.state != DeviceState::Active {
        fields.push(format!("state: {}", device.state));
    }
    if !device.labels.is_empty() {
        fields.push(format!("labels: {}", yaml::json(&device.labels)));
    }
    if !device.nics.is_empty() {
        let nics = device.nics.iter().map(|(name, nic)| match nic {
            Nic { rail, id: None, addresses } if addresses.is_empty() => {
                format!("{}: {{rail: {rail}}}", scalar(name))
            }
            _ => format!("{}: {}", scalar(name), yaml::json(nic)),
        });
        fields.push(format!("nics: {{{}}}", nics.collect::<Vec<_>>().join(", ")));
    }
    fields.join(", ")
}

fn link_fields(link: &Link) -> String {
    let fields = [
        link.speed.map(|speed| format!(", speed: {speed}")),
        link.reach.map(|reach| match reach {
            Reach::Length(length) => format!(", length: {length}"),
            Reach::Delay(delay) => format!(", delay: {delay}"),
        }),
        link.long_haul.then(|| ", long_haul: true".to_owned()),
        (link.loss.0 > 0).then(|| format!(", loss: {}", link.loss)),
    ];
    fields.into_iter().flatten().collect()
}
