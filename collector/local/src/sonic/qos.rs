//! Which priorities of a port are lossless, which queue serves each, and which profile marks it.

use std::collections::BTreeMap;

use weir_model::{
    reading::{EcnBinding, PortInfo, Trust},
    units::PRIORITIES,
};

use super::Table;

pub(super) struct Qos {
    /// `PORT_QOS_MAP`, `MAP_PFC_PRIORITY_TO_QUEUE`, `DSCP_TO_TC_MAP` and `TC_TO_QUEUE_MAP`.
    ports: Table,
    queue_maps: Table,
    dscp_maps: Table,
    class_maps: Table,
    bindings: Bindings,
}

/// The profile of each port and queue, or priority group.
pub(super) type Bindings = BTreeMap<(String, u8), String>;

impl Qos {
    pub(super) fn new(
        [ports, queue_maps, dscp_maps, class_maps]: [Table; 4],
        queues: &Table,
    ) -> Self {
        Self {
            ports,
            queue_maps,
            dscp_maps,
            class_maps,
            bindings: bindings(queues, "wred_profile"),
        }
    }

    /// A traffic class is taken to be the priority of the same number, as SONiC's templates have it.
    pub(super) fn describe(&self, port: &mut PortInfo) {
        port.pfc_priorities = self.pfc_priorities(&port.name);
        port.ecn_bindings = self.ecn_bindings(&port.name);
        let map = [&port.name, "global"]
            .into_iter()
            .find_map(|key| self.port_field(key, "dscp_to_tc_map"));
        if let Some(map) = map.and_then(|map| self.dscp_maps.get(referent(map))) {
            let class = |dscp: u8| char::from_digit(map.get(&dscp.to_string())?.parse().ok()?, 8);
            port.dscp_priorities = Some((0..64).map(|dscp| class(dscp).unwrap_or('-')).collect());
            port.trust = Some(Trust::Dscp);
            let queues = self.port_field(&port.name, "tc_to_queue_map");
            let queues =
                queues.and_then(|name| self.class_maps.get(referent(name))).map(|queues| {
                    let class = |dscp: u8| map.get(&dscp.to_string()).map_or("0", String::as_str);
                    let queue = |dscp| char::from_digit(queues.get(class(dscp))?.parse().ok()?, 36);
                    String::from_iter((0..64).map(|dscp| queue(dscp).unwrap_or('0')))
                });
            let priorities = port.dscp_priorities.as_ref().map(|all| all.replace('-', "0"));
            port.dscp_queues = queues.filter(|queues| Some(queues) != priorities.as_ref());
        }
    }

    pub(super) fn bound_ports(&self) -> impl Iterator<Item = &String> {
        self.bindings.keys().map(|(port, _)| port)
    }

    /// Unknown on a switch that has no QoS configuration at all.
    fn pfc_priorities(&self, port: &str) -> Option<Vec<u8>> {
        let list = self.port_field(port, "pfc_enable").unwrap_or_default();
        let priorities = list.split(',').filter_map(|priority| priority.trim().parse().ok());
        (!self.ports.is_empty())
            .then(|| priorities.filter(|&priority| usize::from(priority) < PRIORITIES).collect())
    }

    pub(super) fn queue_of(&self, port: &str, priority: u8) -> u8 {
        let map = self
            .port_field(port, "pfc_to_queue_map")
            .and_then(|map| self.queue_maps.get(referent(map)));
        map.and_then(|map| map.get(&priority.to_string())?.parse().ok()).unwrap_or(priority)
    }

    fn ecn_bindings(&self, port: &str) -> Vec<EcnBinding> {
        let binding = |priority| {
            let profile = self.bindings.get(&(port.to_owned(), self.queue_of(port, priority)))?;
            Some(EcnBinding { priority, profile: profile.clone() })
        };
        (0..PRIORITIES as u8).filter_map(binding).collect()
    }

    fn port_field(&self, port: &str, field: &str) -> Option<&str> {
        let entry = self.ports.get(port).or_else(|| {
            self.ports
                .iter()
                .find(|(ports, _)| ports.split(',').any(|name| name == port))
                .map(|(_, entry)| entry)
        });
        entry?.get(field).map(String::as_str)
    }
}

/// A key of `QUEUE` or `BUFFER_PG` ends in ports and numbers: `Ethernet0|3`, or on old images
/// `Ethernet0,Ethernet4|3-4`. APPL_DB has a colon for the bar.
pub(super) fn bindings(queues: &Table, field: &str) -> Bindings {
    let mut bindings = Bindings::new();
    for (key, fields) in queues {
        let mut parts = key.rsplit(['|', ':']);
        let (Some(range), Some(ports)) = (parts.next(), parts.next()) else { continue };
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Ok(first), Ok(last)) = (first.parse::<u8>(), last.parse::<u8>()) else { continue };
        let Some(profile) =
            fields.get(field).map(|name| referent(name)).filter(|name| !name.is_empty())
        else {
            continue;
        };
        for port in ports.split(',') {
            bindings
                .extend((first..=last).map(|queue| ((port.to_owned(), queue), profile.to_owned())));
        }
    }
    bindings
}

/// Old images write a reference as `[TABLE|name]`.
pub(super) fn referent(reference: &str) -> &str {
    let inside = reference.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    inside.map_or(reference, |inside| inside.split_once(['|', ':']).map_or("", |(_, name)| name))
}
