//! Graphviz DOT, as Cumulus Linux's PTM has it: `"leaf01":"swp1" -- "spine01":"swp1"`.

use std::{fmt::Display, str::FromStr};

use graphviz_rust::dot_structures::{Attribute, EdgeTy, Graph, Id, NodeId, Stmt, Vertex};
use serde::de::DeserializeOwned;
use weir_formats::yaml::json;
use weir_model::{
    input::{InputError, Source},
    topology::{DeviceKind, DeviceState, Link, PortName, Reach, Topology, kind_in_words},
};

use crate::draft::Draft;

/// The parser recurses, and backtracks, at each level.
const MAX_DEPTH: usize = 8;
/// The attribute of a graph that Weir wrote, in which nothing is to be guessed.
const OURS: &str = "weir_version";

pub(crate) fn read(source: &Source) -> Result<Draft, InputError> {
    if depth(source.text()) > MAX_DEPTH {
        return Err(source.error(1, format!("its subgraphs are more than {MAX_DEPTH} deep")));
    }
    let (Graph::Graph { stmts, .. } | Graph::DiGraph { stmts, .. }) =
        graphviz_rust::parse(source.text()).map_err(|report| {
            let line = report
                .split_once("--> ")
                .and_then(|(_, place)| place.split(':').next()?.parse().ok());
            source.error(
                line.unwrap_or(1),
                format!(
                    "this is not DOT: {}",
                    report.rsplit("= ").next().unwrap_or_default().trim()
                ),
            )
        })?;
    let mut reader = Reader { draft: Draft::new(source.name()), rest: source.text(), line: 1 };
    reader.add(&stmts).map_err(|why| source.error(reader.line, why))?;
    Ok(reader.draft)
}

/// Of braces, outside strings and comments.
fn depth(mut text: &str) -> usize {
    let (mut depth, mut deepest) = (0usize, 0);
    while let Some(at) = text.find(['{', '}', '"', '<', '#', '/']) {
        let (mark, rest) = text[at..].split_at(1);
        depth = (depth + usize::from(mark == "{")).saturating_sub(usize::from(mark == "}"));
        deepest = deepest.max(depth);
        let after = match mark {
            "\"" => {
                let mut is_escaped = false;
                let is_end = |c| {
                    let ends = c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    ends
                };
                rest.split_once(is_end).map(|(_, after)| after)
            }
            "<" => rest
                .match_indices('>')
                .find_map(|(at, _)| rest[at + 1..].trim_start().strip_prefix('>')),
            "/" if rest.starts_with('*') => rest[1..].split_once("*/").map(|(_, after)| after),
            "#" | "/" => rest.split_once('\n').map(|(_, after)| after),
            _ => Some(rest),
        };
        text = after.unwrap_or_default();
    }
    deepest
}

/// The parser keeps no positions, so this follows it through the text.
struct Reader<'a> {
    draft: Draft,
    rest: &'a str,
    line: usize,
}

impl Reader<'_> {
    fn add(&mut self, statements: &[Stmt]) -> Result<(), String> {
        for statement in statements {
            match statement {
                Stmt::Subgraph(inner) => self.add(&inner.stmts)?,
                Stmt::Node(declared) => {
                    let name = self.pass(&declared.id.0);
                    self.add_node(&name, &declared.attributes)?;
                }
                Stmt::Edge(edge) => {
                    let EdgeTy::Pair(a, b) = &edge.ty else {
                        return Err("write each cable as an edge of its own".to_owned());
                    };
                    let (ends, given) = ([self.end(a)?, self.end(b)?], &edge.attributes[..]);
                    let link = Link {
                        speed: parsed(given, "speed")?,
                        reach: parsed(given, "length")?
                            .map(Reach::Length)
                            .or(parsed(given, "delay")?.map(Reach::Delay)),
                        long_haul: parsed(given, "long_haul")?.unwrap_or_default(),
                        loss: parsed(given, "loss")?.unwrap_or_default(),
                    };
                    self.draft.cable(ends, link, attribute(given, "cable"), self.line);
                }
                Stmt::Attribute(Attribute(key, _)) => self.draft.has_all_roles |= text(key) == OURS,
                Stmt::GAttribute(_) => {}
            }
        }
        Ok(())
    }

    fn add_node(&mut self, name: &str, attributes: &[Attribute]) -> Result<(), String> {
        let (is_ours, given) = (self.draft.has_all_roles, |key| attribute(attributes, key));
        let node = if is_ours {
            self.draft.declare(name, self.line)
        } else {
            self.draft.node(name, self.line)
        };
        // `function` is what Cumulus's topology converter calls a role.
        let role = given("role").or(given("function"));
        node.kind = given("kind").or(role.clone()).as_deref().and_then(kind_in_words).or(node.kind);
        let device = &mut node.device;
        for (field, value) in [
            (&mut device.role, role.filter(|role| is_ours || role != "host")),
            (&mut device.site, given("site")),
            (&mut device.rack, given("rack")),
            (&mut device.address, given("address").or(given("mgmt_ip"))),
        ] {
            *field = value.or(field.take());
        }
        if is_ours {
            device.buffer = parsed(attributes, "buffer")?;
            device.state = from_json(given("state").map(|state| json(&state)))?;
            (device.labels, device.nics) = (from_json(given("labels"))?, from_json(given("nics"))?);
        }
        Ok(())
    }

    fn end(&mut self, vertex: &Vertex) -> Result<PortName, String> {
        let Vertex::N(NodeId(device, port)) = vertex else {
            return Err("a cable cannot end at a subgraph".to_owned());
        };
        let device = self.pass(device);
        let port = port
            .as_ref()
            .and_then(|port| port.0.as_ref().map(|id| self.pass(id)).or(port.1.clone()));
        let whole = || device.split_once(':').map(|(device, port)| PortName::new(device, port));
        port.map(|port| PortName::new(&device, port))
            .or_else(whole)
            .ok_or_else(|| format!("{device} has no port here: write \"{device}\":\"PORT\""))
    }

    fn pass(&mut self, id: &Id) -> String {
        let (Id::Html(raw) | Id::Escaped(raw) | Id::Plain(raw) | Id::Anonymous(raw)) = id;
        if let Some((before, after)) = self.rest.split_once(raw.as_str()) {
            (self.line, self.rest) = (self.line + before.matches('\n').count(), after);
        }
        text(id)
    }
}

fn text(id: &Id) -> String {
    let (Id::Html(raw) | Id::Escaped(raw) | Id::Plain(raw) | Id::Anonymous(raw)) = id;
    let inner = raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    // Weir quotes as JSON does, which DOT allows.
    let unquoted =
        |inner: &str| serde_json::from_str(raw).unwrap_or_else(|_| inner.replace("\\\"", "\""));
    inner.map_or(raw.clone(), unquoted)
}

fn attribute(attributes: &[Attribute], key: &str) -> Option<String> {
    attributes
        .iter()
        .find(|Attribute(name, _)| text(name) == key)
        .map(|Attribute(_, value)| text(value))
}

fn parsed<T: FromStr<Err: Display>>(
    attributes: &[Attribute],
    key: &str,
) -> Result<Option<T>, String> {
    attribute(attributes, key)
        .map(|text| text.parse())
        .transpose()
        .map_err(|why| format!("{key}: {why}"))
}

fn from_json<T: DeserializeOwned + Default>(text: Option<String>) -> Result<T, String> {
    text.map_or(Ok(T::default()), |text| serde_json::from_str(&text).map_err(|why| why.to_string()))
}

pub fn write(topology: &Topology) -> String {
    let quoted = |text: &str| json(&text);
    let attributes = |pairs: &[(&str, Option<String>)]| {
        let given: Vec<String> = pairs
            .iter()
            .filter_map(|(key, value)| Some(format!("{key}={}", quoted(value.as_ref()?))))
            .collect();
        if given.is_empty() { String::new() } else { format!(" [{}]", given.join(", ")) }
    };
    let mut dot = format!("graph fabric {{\n  {OURS}=1;\n");
    for (_, device) in topology.devices() {
        let shape = (device.kind == DeviceKind::Switch).then(|| "box".to_owned());
        let fields = [
            ("kind", Some(device.kind.to_string())),
            ("role", device.role.clone()),
            ("site", device.site.clone()),
            ("rack", device.rack.clone()),
            ("address", device.address.clone()),
            ("buffer", device.buffer.map(|buffer| buffer.to_string())),
            ("state", (device.state != DeviceState::Active).then(|| device.state.to_string())),
            ("labels", (!device.labels.is_empty()).then(|| json(&device.labels))),
            ("nics", (!device.nics.is_empty()).then(|| json(&device.nics))),
            ("shape", shape),
        ];
        dot += &format!("  {}{};\n", quoted(&device.name), attributes(&fields));
    }
    for (port, link) in topology.links() {
        let [a, b] = [port, port.peer()]
            .map(|end| topology.name_of(end))
            .map(|end| format!("{}:{}", quoted(&end.device), quoted(&end.port)));
        let reach = match link.reach {
            Some(Reach::Length(length)) => ("length", Some(length.to_string())),
            Some(Reach::Delay(delay)) => ("delay", Some(delay.to_string())),
            None => ("length", None),
        };
        let fields = [
            ("speed", link.speed.map(|speed| speed.to_string())),
            reach,
            ("long_haul", link.long_haul.then(|| "true".to_owned())),
            ("loss", (link.loss.0 > 0).then(|| link.loss.to_string())),
            ("cable", topology.cable_of(port).map(str::to_owned)),
        ];
        dot += &format!("  {a} -- {b}{};\n", attributes(&fields));
    }
    dot + "}\n"
}
