//! The topology, the devices' latest readings and the open alarms, joined for one answer.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use weir_api::{
    Failure,
    lists::{AlarmMark, DeviceRow, Freshness},
};
use weir_app::LiveState;
use weir_model::{
    finding::{Finding, Severity},
    selection::Selection,
    topology::{Device, DeviceState, PortId, PortName, Topology},
    units::Nanos,
};
use weir_paging::Alarm;

use crate::{devices, state::ServerState};

pub(super) struct Fabric {
    pub(super) topology: Arc<Topology>,
    /// Why LLDP gives no topology. The devices and the alarms are shown all the same.
    pub(super) topology_error: Option<Failure>,
    /// By name: those that are polled, and the rest of the topology's.
    pub(super) devices: BTreeMap<String, DeviceRow>,
    /// Worst first.
    pub(super) alarms: Vec<Alarm>,
    /// The places in `alarms` of the warnings and worse that are not muted, nor symptoms of one that is.
    pub(super) troubles: Vec<usize>,
}

impl Fabric {
    pub(super) fn new(server: &ServerState) -> Self {
        let (topology, interval) = (server.topology(), server.loaded().config.serve.interval);
        let (topology_error, topology) =
            (topology.as_ref().err().cloned(), topology.unwrap_or_default());
        let planned = topology.devices().filter(|(_, device)| device.state != DeviceState::Planned);
        let mut devices = BTreeMap::from_iter(
            planned.map(|(_, device)| (device.name.clone(), unwatched(device))),
        );
        let polled = server.devices.each(&Selection::default(), |state| {
            let planned = topology.find_device(&state.device.name).map(|id| &topology[id]);
            let reading = freshness(state, interval);
            let age = state.read_at.filter(|_| reading != Freshness::Fresh).map(|at| at.elapsed());
            Some(DeviceRow {
                reading,
                age_ns: age.map(|age| Nanos(age.as_nanos() as u64)),
                error: state.latest.as_ref().err().cloned(),
                ..unwatched(planned.unwrap_or(&state.device))
            })
        });
        devices.extend(polled.into_iter().map(|row| (row.name.clone(), row)));
        let mut alarms = server.pager.alarms();
        Alarm::sort_worst_first(&mut alarms);
        let troubles = troubles(&alarms);
        let mut fabric = Self { topology, topology_error, devices, alarms, troubles };
        fabric.mark_devices();
        fabric
    }

    pub(super) fn troubles(&self) -> impl Iterator<Item = &Alarm> {
        self.troubles.iter().map(|&place| &self.alarms[place])
    }

    pub(super) fn port_of(&self, finding: &Finding) -> Option<PortId> {
        self.topology.locate(&finding.device, finding.port.as_ref()?)
    }

    pub(super) fn far_end(&self, finding: &Finding) -> Option<PortName> {
        self.port_of(finding).map(|port| self.topology.name_of(port.peer()))
    }

    /// Whether it is on this device, or on this port of it, or at the other end of the cable.
    pub(super) fn is_at(&self, finding: &Finding, device: &str, port: Option<&str>) -> bool {
        match port.map(|port| (port, self.topology.locate(device, port))) {
            Some((_, Some(id))) => {
                self.port_of(finding).is_some_and(|own| own == id || own == id.peer())
            }
            Some((port, None)) => finding.device == device && finding.port.as_deref() == Some(port),
            None => {
                finding.device == device
                    || self.far_end(finding).is_some_and(|far| far.device == device)
            }
        }
    }

    fn mark_devices(&mut self) {
        for &place in &self.troubles {
            let alarm = &self.alarms[place];
            let far = self.far_end(&alarm.finding).map(|far| far.device);
            for name in [&alarm.finding.device].into_iter().chain(&far) {
                if let Some(row) = self.devices.get_mut(name) {
                    row.alarm.get_or_insert_with(|| mark(alarm));
                }
            }
        }
    }
}

pub(super) fn mark(alarm: &Alarm) -> AlarmMark {
    AlarmMark { id: alarm.id.clone(), check: alarm.finding.check, severity: alarm.finding.severity }
}

pub(super) fn freshness(state: &devices::DeviceState, interval: Duration) -> Freshness {
    let interval = state.agent.as_ref().map_or(interval, |agent| agent.interval);
    match (&state.latest, state.read_at) {
        (Ok(_), Some(at)) if at.elapsed() <= interval.saturating_mul(3) / 2 => Freshness::Fresh,
        (Ok(_), _) => Freshness::Old,
        (Err(_), _) => Freshness::NotRead,
    }
}

fn troubles(alarms: &[Alarm]) -> Vec<usize> {
    let by_key: HashMap<&str, &Alarm> =
        alarms.iter().map(|it| (it.finding.key.as_str(), it)).collect();
    let is_trouble = |&place: &usize| {
        let alarm = &alarms[place];
        let cause = alarm.finding.caused_by.as_deref().and_then(|key| by_key.get(key).copied());
        alarm.finding.severity > Severity::Info && cause.unwrap_or(alarm).muted.is_none()
    };
    let mut places = Vec::from_iter((0..alarms.len()).filter(is_trouble));
    places.sort_by_key(|&place| std::cmp::Reverse(alarms[place].finding.severity));
    places
}

fn unwatched(Device { name, kind, role, site, rack, .. }: &Device) -> DeviceRow {
    DeviceRow {
        name: name.clone(),
        kind: *kind,
        role: role.clone(),
        site: site.clone(),
        rack: rack.clone(),
        reading: Freshness::NotWatched,
        age_ns: None,
        error: None,
        alarm: None,
    }
}
