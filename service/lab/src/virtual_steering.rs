//! What the virtual lab needs to be balanced, braked and repaired: addresses, host routes, caps, ports to shut and flow samples.

use std::net::{IpAddr, Ipv4Addr};

use weir_model::{
    flows::{FlowId, SeenFlow},
    plan::{Part, Setting, Value, nearest_nic_cap},
    reading::{Description, Routing},
    topology::{DeviceId, DeviceKind, PortId, Topology},
    units::{BitRate, Timestamp},
};
use weir_twin::Twin;

const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 0).to_bits();
const PACKET_BYTES: u64 = 4096;
/// One packet in so many is sampled, so a slow flow is missed.
const SAMPLING: u64 = 1024;

/// What each queue pair had delivered at the last poll.
#[derive(Default)]
pub(crate) struct Sampler(Vec<u64>);

fn address(port: PortId) -> IpAddr {
    Ipv4Addr::from_bits(FIRST_ADDRESS + port.0).into()
}

pub(crate) fn equip(device: &mut Description, ports: &[PortId]) {
    for (info, &port) in device.ports.iter_mut().zip(ports) {
        (info.addresses, info.rate_cap_mbps, info.enabled) =
            (vec![address(port)], Some(0), Some(true));
    }
    device.routing = (device.kind == DeviceKind::Switch)
        .then(|| Routing { names_gateway: true, ..Routing::default() });
}

/// Returns `None` if the device refuses.
pub(crate) fn write(
    device: &mut Description,
    part: &Part,
    setting: Setting,
    value: Option<Value>,
) -> Option<()> {
    match (part, setting, value) {
        (Part::Port(name), Setting::RateCapMbps, Some(Value::Number(mbps))) => {
            let is_held =
                device.kind == DeviceKind::Switch || mbps == 0 || nearest_nic_cap(mbps) == mbps;
            *device
                .ports
                .iter_mut()
                .find(|port| port.name == *name && is_held)?
                .rate_cap_mbps
                .as_mut()? = mbps;
        }
        (Part::Port(name), Setting::Enabled, Some(Value::Flag(enabled))) => {
            let port = device.ports.iter_mut().find(|port| port.name == *name)?;
            (port.enabled, port.up) = (Some(enabled), Some(enabled));
        }
        (&Part::Destination(to), Setting::Route, Some(Value::Route(pin))) => {
            _ = device.routing.as_mut()?.host_routes.insert(to, Some(pin))
        }
        (Part::Destination(to), Setting::Route, None) => {
            _ = device.routing.as_mut()?.host_routes.remove(to)
        }
        _ => return None,
    }
    Some(())
}

pub(crate) fn configure(twin: &mut Twin, topology: &Topology, id: DeviceId, device: &Description) {
    for (&port, info) in topology.ports_of(id).iter().zip(&device.ports) {
        twin.set_rate_cap(
            port,
            info.rate_cap_mbps.filter(|&mbps| mbps > 0).map(|mbps| BitRate::mbps(mbps.into())),
        );
    }
    let Some(Routing { host_routes, .. }) = &device.routing else { return };
    twin.reroute(|routes| {
        for nic in topology.nics() {
            let gateway = host_routes.get(&address(nic)).and_then(|pin| pin.as_ref()?.gateway);
            let via = topology
                .ports_of(id)
                .iter()
                .copied()
                .filter(|port| Some(address(port.peer())) == gateway);
            routes.set_override(id, nic, via.collect());
        }
    });
}

impl Sampler {
    pub(crate) fn take(
        &mut self,
        twin: &Twin,
        time_scale: u64,
        [first, last]: [Timestamp; 2],
    ) -> Vec<SeenFlow> {
        let before =
            std::mem::replace(&mut self.0, twin.delivered().map(|(_, bytes)| bytes.0).collect());
        let seen = twin.delivered().zip(0u32..).map(|((tuple, total), pair)| {
            let samples = total.0.saturating_sub(before.get(pair as usize).copied().unwrap_or(0))
                * time_scale
                / PACKET_BYTES
                / SAMPLING;
            let (source, destination, bytes) =
                (address(tuple.from), address(tuple.to), samples * SAMPLING * PACKET_BYTES);
            SeenFlow {
                id: FlowId {
                    seen_at: "lab".to_owned(),
                    source,
                    destination,
                    source_port: tuple.source_port,
                    destination_qp: pair,
                },
                dscp: 26,
                packets: samples * SAMPLING,
                bytes,
                ecn_marked_packets: 0,
                cnps: 0,
                samples,
                first,
                last,
                rate_bps: Some(BitRate(
                    (8.0 * bytes as f64 / last.duration_since(first).as_secs_f64()) as u64,
                )),
            }
        });
        seen.filter(|flow| flow.samples > 0).collect()
    }
}
