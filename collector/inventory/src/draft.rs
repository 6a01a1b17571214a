//! A topology while it is gathered, from a source that may not say what its devices are.

use std::collections::{BTreeMap, HashMap};

use weir_model::{
    input::InputError,
    spelling::folded,
    topology::{Builder, Device, DeviceKind, Link, PortName, Topology, guess_kind, guess_role},
};

use crate::Imported;

pub(crate) struct Draft {
    file: String,
    nodes: Vec<Node>,
    /// By name, and by folded name, since people do not keep to one spelling.
    places: HashMap<String, usize>,
    folded_places: HashMap<String, usize>,
    /// Weir wrote the source, so a switch without a role has none.
    pub(crate) has_all_roles: bool,
    /// Each with its line.
    links: Vec<(usize, [End; 2], Link)>,
    /// The lines that were skipped, by reason.
    skipped: BTreeMap<String, Vec<usize>>,
    /// The ports' own names, by device and by the name in the links. No device means every switch.
    port_names: HashMap<(Option<String>, String), String>,
    pub(crate) notes: Vec<String>,
}

/// A place in `nodes`, and a port.
type End = (usize, String);

pub(crate) struct Node {
    line: usize,
    /// Its own `kind` is settled at the end, from this or by guessing.
    pub(crate) device: Device,
    pub(crate) kind: Option<DeviceKind>,
}

impl Draft {
    pub(crate) fn new(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            nodes: Vec::new(),
            places: HashMap::new(),
            folded_places: HashMap::new(),
            has_all_roles: false,
            links: Vec::new(),
            skipped: BTreeMap::new(),
            port_names: HashMap::new(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn from(topology: &Topology, file: &str) -> Self {
        let mut draft = Self::new(file);
        for (_, device) in topology.devices() {
            *draft.declare(&device.name, 1) =
                Node { line: 1, device: device.clone(), kind: Some(device.kind) };
        }
        for (port, link) in topology.links() {
            draft.link([port, port.peer()].map(|end| topology.name_of(end)), *link, 1);
        }
        draft
    }

    /// Adds it if it is new.
    pub(crate) fn node(&mut self, name: &str, line: usize) -> &mut Node {
        let place = self.place(name, line);
        &mut self.nodes[place]
    }

    /// Like [`Self::node`], for a source in which names that are spelt differently are different devices.
    pub(crate) fn declare(&mut self, name: &str, line: usize) -> &mut Node {
        let place = self.places.get(name).copied().unwrap_or_else(|| self.add(name, line));
        &mut self.nodes[place]
    }

    pub(crate) fn link(&mut self, ends: [PortName; 2], link: Link, line: usize) {
        let ends = ends.map(|PortName { device, port }| (self.place(&device, line), port));
        self.links.push((line, ends, link));
    }

    /// Gives the name that it had been given before, if any.
    pub(crate) fn rename_port(
        &mut self,
        device: Option<&str>,
        label: &str,
        name: &str,
    ) -> Option<String> {
        let key = (device.map(str::to_lowercase), label.to_lowercase());
        self.port_names.insert(key, name.to_owned())
    }

    pub(crate) fn skip(&mut self, reason: impl Into<String>, line: usize) {
        self.skipped.entry(reason.into()).or_default().push(line);
    }

    pub(crate) fn finish(self) -> Result<Imported, InputError> {
        let Self { file, nodes, links, skipped, port_names, has_all_roles, mut notes, .. } = self;
        let error = |line, message| InputError { file: file.clone(), line: Some(line), message };
        notes.extend(skipped.iter().map(|(reason, lines)| {
            format!("skipped {}, from line {}: {reason}", lines.len(), lines[0])
        }));
        if nodes.is_empty() {
            return Err(error(
                1,
                ["it has no device and no link".to_owned()]
                    .into_iter()
                    .chain(notes)
                    .collect::<Vec<_>>()
                    .join("; "),
            ));
        }
        let mut ports = vec![Vec::new(); nodes.len()];
        links
            .iter()
            .flat_map(|(_, ends, _)| ends)
            .for_each(|(place, port)| ports[*place].push(port.as_str()));
        let (mut builder, mut guessed, mut kinds) = (Builder::default(), [0, 0], Vec::new());
        for (Node { line, device, kind }, ports) in nodes.iter().zip(ports) {
            let mut device = Device {
                kind: kind.unwrap_or_else(|| guess_kind(&device.name, ports)),
                ..device.clone()
            };
            guessed[usize::from(device.kind == DeviceKind::Host)] += usize::from(kind.is_none());
            if device.kind == DeviceKind::Switch && device.role.is_none() && !has_all_roles {
                device.role = guess_role(&device.name).map(str::to_owned);
            }
            kinds.push(device.kind);
            builder.add_device(device, *line).map_err(|why| error(*line, why.into()))?;
        }
        for (line, ends, link) in &links {
            let ends = ends.each_ref().map(|(place, label)| {
                let device = &nodes[*place].device.name;
                let renamed = |device| port_names.get(&(device, label.to_lowercase()));
                let on_any_switch =
                    || renamed(None).filter(|_| kinds[*place] == DeviceKind::Switch);
                let port = renamed(Some(device.to_lowercase())).or_else(on_any_switch);
                PortName::new(device, port.unwrap_or(label))
            });
            builder.add_link(ends, *link, *line).map_err(|why| error(*line, why.into()))?;
        }
        if let [switches, hosts] = guessed
            && switches + hosts > 0
        {
            notes.push(format!("by their names and ports, {switches} devices are taken for switches and {hosts} for hosts; a device table can say"));
        }
        Ok(Imported { topology: builder.finish().written_in(&file), notes })
    }

    fn place(&mut self, name: &str, line: usize) -> usize {
        let known =
            self.places.get(name).or_else(|| self.folded_places.get(&folded(name))).copied();
        known.unwrap_or_else(|| self.add(name, line))
    }

    fn add(&mut self, name: &str, line: usize) -> usize {
        let place = self.nodes.len();
        self.nodes.push(Node { line, device: Device::new(name, DeviceKind::Switch), kind: None });
        self.places.insert(name.to_owned(), place);
        self.folded_places.entry(folded(name)).or_insert(place);
        place
    }
}
