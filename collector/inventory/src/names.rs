//! The names that every export and every hostlist can hold.

use weir_model::{input::InputError, topology::Topology};

pub(crate) fn check(topology: &Topology) -> Result<(), InputError> {
    for (id, device) in topology.devices() {
        let name = &device.name;
        let mut starts = name.match_indices(':').map(|(at, _)| name[..at].trim());
        let checked = match starts.find(|start| topology.find_device(start).is_some()) {
            Some(other) => {
                Err(format!("`{name}` could be a port of the device `{other}`: rename one"))
            }
            None => check_device(name),
        };
        checked.map_err(|why| topology.device_error(id, why))?;
    }
    topology.ports().try_for_each(|port| {
        check_spaces(&topology[port].name).map_err(|why| topology.link_error(port, why))
    })
}

pub(crate) fn check_device(name: &str) -> Result<(), String> {
    if name.contains([',', '[', ']']) {
        return Err(format!(
            "`{name:.80}` cannot be one device's name, since commas and brackets make a list of names: rename it, or list each device by itself"
        ));
    }
    check_spaces(name)
}

fn check_spaces(name: &str) -> Result<(), String> {
    if name.trim() != name
        || name.contains(|c: char| c.is_control() || (c.is_whitespace() && c != ' '))
    {
        return Err(format!(
            "{name:.80?} is not a name: use printable characters, and no space at either end"
        ));
    }
    Ok(())
}
