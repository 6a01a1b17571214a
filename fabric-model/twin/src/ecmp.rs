//! Which of the equal paths a queue pair takes. It is worked out once, not for each packet.

use std::ops::RangeInclusive;

use weir_model::{
    routes::Routes,
    topology::{DeviceId, PortId, Topology},
};

/// RoCEv2 takes them from the dynamic range.
pub const SOURCE_PORTS: RangeInclusive<u16> = 0xC000..=u16::MAX;

/// What switches hash: the two NICs and the UDP ports.
#[derive(Clone, Copy)]
pub struct Tuple {
    pub from: PortId,
    pub to: PortId,
    pub source_port: u16,
    pub destination_port: u16,
}

impl Tuple {
    pub(crate) fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            source_port: self.destination_port,
            destination_port: self.source_port,
        }
    }

    pub fn path(self, routes: &Routes) -> Option<Vec<PortId>> {
        routes.path(self.from, self.to, self.hash(routes.topology()))
    }

    /// MurmurHash3 of the addresses and ports, seeded with each switch's number, as in ns-3.
    pub fn hash(self, topology: &Topology) -> impl Fn(DeviceId) -> u32 + use<> {
        let address = |nic: PortId| {
            let rail = topology.nic(nic).map_or(0, |nic| nic.rail);
            0x0B00_0001 + 256 * topology[nic].device.0 + u32::from(rail)
        };
        let ports = u32::from(self.source_port) | u32::from(self.destination_port) << 16;
        let words = [address(self.from), address(self.to), ports].map(u32::to_le_bytes);
        move |switch| murmur3::murmur3_32(&mut words.as_flattened(), switch.0).unwrap_or_default()
    }
}
