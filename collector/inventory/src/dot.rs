//! Graphviz DOT, as Cumulus Linux's PTM has it: `"leaf01":"swp1" -- "spine01":"swp1"`.

use graphviz_rust::dot_structures::{Attribute, EdgeTy, Graph, Id, NodeId, Stmt, Vertex};
use weir_model::{
    input::{InputError, Source},
    topology::{DeviceKind, Link, PortName, Reach, Topology, kind_in_words},
};

use crate::draft::Draft;

/// The parser recurses, and backtracks, at each level.
const MAX_DEPTH: i32 = 8;

pub(crate) fn read(source: &Source) -> Result<Draft, InputError> {
    let mut depths = source.text().chars().scan(0, |depth, c| {
        *depth = (*depth + i32::from("{<".contains(c)) - i32::from("}>".contains(c))).max(0);
        Some(*depth)
    });
    if depths.any(|depth| depth > MAX_DEPTH) {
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
                    let (node, given) = (self.draft.node(&name, self.line), |key| {
                        attribute(&declared.attributes, key)
                    });
                    // `function` is what Cumulus's topology converter calls a role.
                    let role = given("role").or(given("function"));
                    node.kind = given("kind")
                        .or(role.clone())
                        .as_deref()
                        .and_then(kind_in_words)
                        .or(node.kind);
                    node.device.role = role.filter(|role| role != "host");
                    (node.device.site, node.device.address) =
                        (given("site"), given("address").or(given("mgmt_ip")));
                }
                Stmt::Edge(edge) => {
                    let EdgeTy::Pair(a, b) = &edge.ty else {
                        return Err("write each cable as an edge of its own".to_owned());
                    };
                    let (ends, given) =
                        ([self.end(a)?, self.end(b)?], |key| attribute(&edge.attributes, key));
                    let link = Link {
                        speed: given("speed")
                            .map(|text| text.parse())
                            .transpose()
                            .map_err(|why| format!("{why}"))?,
                        reach: given("length")
                            .map(|text| text.parse().map(Reach::Length))
                            .transpose()
                            .map_err(|why| format!("{why}"))?,
                        ..Link::default()
                    };
                    self.draft.link(ends, link, self.line);
                }
                Stmt::Attribute(_) | Stmt::GAttribute(_) => {}
            }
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
    inner.map_or(raw.clone(), |inner| inner.replace("\\\"", "\"").replace("\\\\", "\\"))
}

fn attribute(attributes: &[Attribute], key: &str) -> Option<String> {
    attributes
        .iter()
        .find(|Attribute(name, _)| text(name) == key)
        .map(|Attribute(_, value)| text(value))
}

pub fn write(topology: &Topology) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let attributes = |pairs: &[(&str, Option<String>)]| {
        let given: Vec<String> = pairs
            .iter()
            .filter_map(|(key, value)| Some(format!("{key}={}", quoted(value.as_ref()?))))
            .collect();
        if given.is_empty() { String::new() } else { format!(" [{}]", given.join(", ")) }
    };
    let mut dot = String::from("graph fabric {\n");
    for (_, device) in topology.devices() {
        let shape = (device.kind == DeviceKind::Switch).then(|| "box".to_owned());
        let fields = [
            ("kind", Some(device.kind.to_string())),
            ("role", device.role.clone()),
            ("site", device.site.clone()),
            ("address", device.address.clone()),
            ("shape", shape),
        ];
        dot += &format!("  {}{};\n", quoted(&device.name), attributes(&fields));
    }
    for (port, link) in topology.links() {
        let [a, b] = [port, port.peer()]
            .map(|end| topology.name_of(end))
            .map(|end| format!("{}:{}", quoted(&end.device), quoted(&end.port)));
        let length = if let Some(Reach::Length(length)) = link.reach {
            Some(length.to_string())
        } else {
            None
        };
        dot += &format!(
            "  {a} -- {b}{};\n",
            attributes(&[("speed", link.speed.map(|speed| speed.to_string())), ("length", length)])
        );
    }
    dot + "}\n"
}
