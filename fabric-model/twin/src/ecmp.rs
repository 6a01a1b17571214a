//! Which of the equal paths a queue pair takes. It is worked out once, not for each packet.

use weir_model::{routes::Routes, topology::PortId};

/// What switches hash: the two NICs and the UDP ports.
#[derive(Clone, Copy)]
pub(crate) struct Tuple {
    pub(crate) from: PortId,
    pub(crate) to: PortId,
    pub(crate) source_port: u16,
    pub(crate) destination_port: u16,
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

    /// MurmurHash3 of the addresses and ports, seeded with each switch's number, as in ns-3.
    pub(crate) fn path(self, routes: &Routes) -> Option<Vec<PortId>> {
        let topology = routes.topology();
        let address = |nic: PortId| {
            let rail = topology.nic(nic).map_or(0, |nic| nic.rail);
            0x0B00_0001 + 256 * topology[nic].device.0 + u32::from(rail)
        };
        let ports = u32::from(self.source_port) | u32::from(self.destination_port) << 16;
        let words = [address(self.from), address(self.to), ports].map(u32::to_le_bytes);
        routes.path(self.from, self.to, |switch| {
            murmur3::murmur3_32(&mut words.as_flattened(), switch.0).unwrap_or_default()
        })
    }
}
