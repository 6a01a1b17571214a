//! The state of one run, and the loop that drives it.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_model::{
    params::{Params, PortClass},
    routes::Routes,
    topology::{DeviceKind, PortId},
    units::Nanos,
};

use crate::{
    Model, Scenario,
    agenda::Agenda,
    buffer::{Division, Pool},
    dcqcn::Settings,
    model::{Connectx, Dialect, Hpcc},
    nic::Nic,
    packet::{Event, Kind},
    port::{Lanes, Port, priorities},
    receiver::Receiver,
    sender::Sender,
    traffic::Traffic,
};

/// One run of a scenario. The same scenario, parameters and seed always give the same run,
/// however it is cut into slices.
pub struct Twin {
    pub(crate) agenda: Agenda<Event>,
    pub(crate) rng: Xoshiro256PlusPlus,
    /// By `PortId`.
    pub(crate) ports: Vec<Port>,
    pub(crate) lanes: Lanes,
    pub(crate) pools: Vec<Pool>,
    pub(crate) nics: Vec<Nic>,
    /// These three are by queue pair. When each may next send is kept apart, for quick searches.
    pub(crate) senders: Vec<Sender>,
    pub(crate) receivers: Vec<Receiver>,
    pub(crate) ready_at: Vec<u64>,
    /// Every path, end to end, as the ports by which a packet leaves.
    pub(crate) paths: Vec<PortId>,
    pub(crate) traffic: Traffic,
    pub(crate) routes: Routes,

    pub(crate) model: Model,
    pub(crate) lossless: u8,
    pub(crate) payload: u16,
    pub(crate) window_packets: u64,

    pub(crate) total_packets: f64,
    pub(crate) packet_hops: u64,
    pub(crate) lost_on_wires: u64,
    /// The first queue pair to have no path, and the first to run out of retries.
    pub(crate) unroutable: Option<u32>,
    pub(crate) gave_up: Option<u32>,
}

impl Twin {
    pub fn new(scenario: &Scenario, params: &Params, seed: u64) -> Self {
        let topology = scenario.topology();
        let mut twin = Self {
            agenda: Agenda::new(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            ports: topology.ports().map(|id| Port::new(scenario, id)).collect(),
            lanes: Lanes::default(),
            pools: Vec::new(),
            nics: Vec::new(),
            senders: Vec::new(),
            receivers: Vec::new(),
            ready_at: Vec::new(),
            paths: Vec::new(),
            traffic: Traffic::default(),
            routes: scenario.routes.clone(),
            model: scenario.model(),
            lossless: scenario.lossless,
            payload: scenario.payload(),
            window_packets: scenario.window_packets(),
            total_packets: 0.0,
            packet_hops: 0,
            lost_on_wires: 0,
            unroutable: None,
            gave_up: None,
        };
        // ns-3's class 0 carries data without being lossless.
        let class_zero = u8::from(twin.model == Model::Hpcc);
        for priority in priorities(scenario.lossless | class_zero) {
            twin.lanes.open(priority, twin.ports.len());
        }
        for (switch, _) in
            topology.devices().filter(|(_, device)| device.kind == DeviceKind::Switch)
        {
            let division = Division::of(scenario, switch);
            for (&id, (headroom, shift)) in topology.ports_of(switch).iter().zip(division.ports) {
                let port = &mut twin.ports[id.index()];
                (port.owner, port.headroom, port.threshold_shift) =
                    (twin.pools.len() as u32, headroom, shift);
                twin.set_ecn(id, params.simulated_curve(PortClass::of(topology, id)));
            }
            twin.pools.push(division.pool);
        }
        for id in topology.nics() {
            let settings = Settings::new(twin.model, &params.mlx5, scenario.speed(id));
            twin.open_cnp_lanes(&settings);
            twin.ports[id.index()].owner = twin.nics.len() as u32;
            twin.nics.push(Nic::new(settings));
        }
        twin.load(scenario.workload());
        twin
    }

    pub fn now(&self) -> Nanos {
        Nanos(self.agenda.now())
    }

    /// Whether every flow and job has ended. The clock stops there.
    pub fn is_finished(&self) -> bool {
        self.traffic.unfinished == 0
    }

    /// Runs everything that is due by `time`.
    pub fn run_until(&mut self, time: Nanos) {
        // Far enough below `NEVER` that no sum of times can reach it.
        let limit = time.0.clamp(self.agenda.now(), 1 << 62);
        match self.model {
            _ if self.unroutable.is_some() => {}
            Model::Connectx => self.run::<Connectx>(limit),
            Model::Hpcc => self.run::<Hpcc>(limit),
        }
    }

    fn run<D: Dialect>(&mut self, limit: u64) {
        while !self.is_finished()
            && let Some(event) = self.agenda.pop(limit)
        {
            match event {
                Event::SwitchReceives(packet) => self.switch_receives::<D>(packet),
                Event::NicReceives(packet) if packet.kind == Kind::Data => {
                    self.receiver_hears::<D>(packet)
                }
                Event::NicReceives(packet) => self.sender_hears::<D>(packet),
                Event::SwitchPortFree(port) => {
                    self.ports[port.index()].busy = false;
                    self.serve_switch_port::<D>(port);
                }
                Event::NicPortFree(port) => {
                    self.ports[port.index()].busy = false;
                    self.serve_nic::<D>(port);
                }
                Event::NicWakes(port) => self.wake_nic::<D>(port),
                Event::PfcArrives { port, priority, pause } => {
                    self.pfc_arrives::<D>(port, priority, pause)
                }
                Event::PauseRepeats { port, priority } => self.repeat_pause::<D>(port, priority),
                Event::PauseLapses { port, priority } => self.lapse_pause::<D>(port, priority),
                Event::AckOverdue { pair } => self.check_for_timeout::<D>(pair),
                Event::FlowsDue => self.install_due_flows(),
                Event::FlowInstalled { pair } => {
                    self.agenda.schedule(0, Event::FlowStarts { pair })
                }
                Event::FlowStarts { pair } => self.send_message::<D>(pair),
                Event::PhaseStarts { job } => self.start_phase::<D>(job),
            }
        }
    }

    pub(crate) fn open_cnp_lanes(&mut self, settings: &Settings) {
        if self.model.rules().sends_cnps {
            self.lanes.open(settings.cnp_priority, self.ports.len());
            self.lanes.open(settings.cnp_switch_priority, self.ports.len());
        }
    }
}
