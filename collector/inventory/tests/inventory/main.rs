#![allow(clippy::unwrap_used)]

mod formats;
mod lldp;
mod round_trip;
mod samples;
mod several;
mod tables;

use weir_inventory::{Imported, Options, import};
use weir_model::{input::InputError, topology::Topology};

fn read_with(content: impl AsRef<[u8]>, options: &Options) -> Result<Imported, InputError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    import(file.path(), options)
}

fn read(content: impl AsRef<[u8]>) -> Result<Imported, InputError> {
    read_with(content, &Options::default())
}

/// Each as `a:1 b:2`, with the lesser end first, in order.
fn links(topology: &Topology) -> Vec<String> {
    let link = |(port, _): (weir_model::topology::PortId, _)| {
        let mut ends = [port, port.peer()].map(|end| topology.name_of(end).to_string());
        ends.sort();
        ends.join(" ")
    };
    let mut links: Vec<String> = topology.links().map(link).collect();
    links.sort();
    links
}

#[track_caller]
fn refusal(content: impl AsRef<[u8]>) -> (usize, String) {
    let error = read(content).err().unwrap();
    (error.line.unwrap(), error.message)
}
