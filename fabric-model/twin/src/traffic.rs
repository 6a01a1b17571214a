//! Turns a workload into queue pairs, and starts each flow and step when its time comes.

use std::{collections::HashMap, ops::Range};

use rand::Rng;
use weir_model::{
    topology::PortId,
    units::{Bytes, Nanos},
    workload::{Flow, Job, Phase, Transfer},
};

use crate::{
    Model, Twin,
    dcqcn::Limiter,
    ecmp::Tuple,
    model::Dialect,
    nic::DONE,
    packet::Event,
    receiver::Receiver,
    sender::{ACK_TIMEOUT, Message, Sender},
};

const ROCE_UDP_PORT: u16 = 4791;
/// RoCEv2 takes its source ports from the dynamic range.
const FIRST_SOURCE_PORT: u16 = 0xC000;
const FIRST_HPCC_SOURCE_PORT: u16 = 10_000;

#[derive(Default)]
pub(crate) struct Traffic {
    /// What each queue pair is for.
    pub(crate) pairs: Vec<Purpose>,
    /// The flows that have yet to start, latest first.
    waiting: Vec<(u64, u32)>,
    /// In the workload's order.
    pub(crate) flows: Vec<FlowRun>,
    pub(crate) jobs: Vec<JobRun>,
    /// Flows and jobs.
    pub(crate) unfinished: usize,
    /// How many connections each pair of NICs has had.
    connections: HashMap<(PortId, PortId), u16>,
}

#[derive(Clone, Copy)]
pub(crate) struct Purpose {
    pub(crate) tuple: Tuple,
    owner: Owner,
}

#[derive(Clone, Copy)]
enum Owner {
    Flow(u32),
    Job(Part),
}

/// A queue pair's part in a job.
#[derive(Clone, Copy)]
struct Part {
    job: u32,
    messages: u32,
    lead: u32,
    /// The queue pairs whose messages it passes on, and those that pass on its own.
    after: [Option<u32>; 2],
    feeds: [Option<u32>; 2],
}

#[derive(Clone, Copy, Default)]
pub(crate) struct FlowRun {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// What it would take with the fabric to itself.
    pub(crate) unloaded: u64,
}

pub(crate) struct JobRun {
    pub(crate) name: String,
    pub(crate) start: u64,
    /// Of the last step that has ended.
    pub(crate) end: u64,
    pub(crate) steps_done: u32,
    steps: u32,
    compute: u64,
    /// The queue pairs of each phase, and which phase is under way.
    phases: Vec<Range<u32>>,
    phase: usize,
    pairs_sending: usize,
}

impl Twin {
    pub(crate) fn load(&mut self, workload: &weir_model::workload::Workload) {
        let mut by_start: Vec<_> = (0..).zip(&workload.flows).collect();
        by_start.sort_by_key(|(_, flow)| flow.start);
        self.traffic.flows = vec![FlowRun::default(); by_start.len()];
        for (index, flow) in by_start {
            let pair = self.load_flow(index, flow);
            self.traffic.waiting.push((flow.start.0, pair));
        }
        self.traffic.waiting.reverse();
        self.await_next_flows();
        for job in &workload.jobs {
            self.load_job(job);
        }
        self.traffic.unfinished = workload.flows.len() + workload.jobs.len();
    }

    /// Gives its queue pair.
    pub(crate) fn load_flow(&mut self, index: u32, flow: &Flow) -> u32 {
        let tuple = self.open_ports(flow.from, flow.to, flow.destination_port);
        let pair =
            self.connect(Purpose { tuple, owner: Owner::Flow(index) }, flow.priority, flow.size);
        self.senders[pair as usize].quota = self.senders[pair as usize].message.packets;
        self.total_packets += self.senders[pair as usize].quota as f64;
        let unloaded = self.unloaded_time(pair, flow.size);
        self.traffic.flows[index as usize] = FlowRun { start: flow.start.0, end: 0, unloaded };
        pair
    }

    fn load_job(&mut self, job: &Job) {
        let index = self.traffic.jobs.len() as u32;
        let phases = job.phases.iter().map(|phase| self.load_phase(job, index, phase)).collect();
        self.traffic.jobs.push(JobRun {
            name: job.name.clone(),
            start: job.start.0,
            end: job.start.0,
            steps_done: 0,
            steps: job.steps,
            compute: job.compute.0,
            phases,
            phase: 0,
            pairs_sending: 0,
        });
        self.agenda.schedule(job.start.0 + job.compute.0, Event::PhaseStarts { job: index });
    }

    /// Gives its queue pairs.
    fn load_phase(&mut self, job: &Job, index: u32, phase: &Phase) -> Range<u32> {
        let (first, transfers) = (self.senders.len() as u32, phase.transfers());
        let mut feeds = vec![[None; 2]; transfers.len()];
        for (transfer, pair) in transfers.iter().zip(first..) {
            for feeder in transfer.after.into_iter().flatten() {
                feeds[feeder as usize] = [Some(pair), feeds[feeder as usize][0]];
            }
        }
        for (Transfer { from, to, message, messages, after, lead }, feeds) in
            transfers.into_iter().zip(feeds)
        {
            let after = after.map(|feeder| Some(first + feeder?));
            let owner = Owner::Job(Part { job: index, messages, lead, after, feeds });
            let tuple = self.open_ports(from, to, ROCE_UDP_PORT);
            let pair = self.connect(Purpose { tuple, owner }, job.priority, message);
            let packets = self.senders[pair as usize].message.packets as f64;
            self.total_packets += packets * f64::from(messages) * f64::from(job.steps);
        }
        first..self.senders.len() as u32
    }

    /// A real NIC's source port is as good as random, so there the seed decides the paths.
    fn open_ports(&mut self, from: PortId, to: PortId, destination_port: u16) -> Tuple {
        let source_port = match self.model {
            Model::Connectx => self.rng.random_range(FIRST_SOURCE_PORT..=u16::MAX),
            Model::Hpcc => {
                let next =
                    self.traffic.connections.entry((from, to)).or_insert(FIRST_HPCC_SOURCE_PORT);
                std::mem::replace(next, next.wrapping_add(1))
            }
        };
        Tuple { from, to, source_port, destination_port }
    }

    fn connect(&mut self, purpose: Purpose, priority: u8, size: Bytes) -> u32 {
        let Tuple { from, to, .. } = purpose.tuple;
        let pair = self.senders.len() as u32;
        let message = Message::new(size, self.payload);
        let limiter =
            Limiter::released(&self.nics[self.ports[from.index()].owner as usize].settings);
        self.senders.push(Sender::new(from, priority, message, limiter));
        self.receivers.push(Receiver::new(to, message.packets));
        self.ready_at.push(DONE);
        self.traffic.pairs.push(purpose);
        if !self.route(pair) {
            self.unroutable.get_or_insert(pair);
        }
        pair
    }

    /// Gives a queue pair its paths under the present routes. With none, it keeps those it had.
    /// Packets on their way keep the old path, so those are never overwritten.
    pub(crate) fn route(&mut self, pair: u32) -> bool {
        let tuple = self.traffic.pairs[pair as usize].tuple;
        let Some((out, back)) = tuple.path(&self.routes).zip(tuple.reversed().path(&self.routes))
        else {
            return false;
        };
        let (sender, receiver) =
            (&mut self.senders[pair as usize], &mut self.receivers[pair as usize]);
        let round_trip: u64 =
            out.iter().chain(&back).map(|port| self.ports[port.index()].wire.delay).sum();
        sender.timeout = ACK_TIMEOUT.max(4 * round_trip);
        for (start, path) in [(&mut sender.path, out), (&mut receiver.path, back)] {
            if !self.paths[*start as usize..].starts_with(&path) {
                *start = self.paths.len() as u32;
                self.paths.extend(path);
            }
        }
        true
    }

    /// The round trip, the whole message at the slowest link, and one frame at each other link.
    fn unloaded_time(&self, pair: u32, size: Bytes) -> u64 {
        let (sender, last) =
            (&self.senders[pair as usize], self.receivers[pair as usize].port.peer());
        let path = &self.paths[sender.path as usize..];
        let hops = path.iter().position(|&port| port == last).map_or(0, |position| position + 1);
        let wires = || path[..hops].iter().map(|port| &self.ports[port.index()].wire);
        let rules = self.model.rules();
        let framing = u64::from(rules.header + rules.frame_gap);
        let first_frame = size.0.min(self.payload.into()) + framing;
        let rest = size.0 + sender.message.packets * framing - first_frame;
        let time = |bytes, speed| weir_model::units::BitRate(speed).time_for(Bytes(bytes));
        let Nanos(bulk) = wires().map(|wire| time(rest, wire.speed)).max().unwrap_or_default();
        bulk + wires().map(|wire| 2 * wire.delay + time(first_frame, wire.speed).0).sum::<u64>()
    }

    pub(crate) fn install_due_flows(&mut self) {
        let now = self.agenda.now();
        while let Some((_, pair)) = self.traffic.waiting.pop_if(|(start, _)| *start == now) {
            self.agenda.schedule(0, Event::FlowInstalled { pair });
        }
        self.await_next_flows();
    }

    fn await_next_flows(&mut self) {
        if let Some(&(start, _)) = self.traffic.waiting.last() {
            self.agenda.schedule(start - self.agenda.now(), Event::FlowsDue);
        }
    }

    pub(crate) fn send_message<D: Dialect>(&mut self, pair: u32) {
        self.post::<D>(pair);
        self.serve_nic::<D>(self.senders[pair as usize].port);
    }

    pub(crate) fn start_phase<D: Dialect>(&mut self, job: u32) {
        let run = &mut self.traffic.jobs[job as usize];
        let pairs = run.phases[run.phase].clone();
        run.pairs_sending = pairs.len();
        for pair in pairs {
            if let Owner::Job(part) = self.traffic.pairs[pair as usize].owner {
                let sender = &mut self.senders[pair as usize];
                sender.quota += sender.message.packets * u64::from(part.messages);
            }
            self.pass_on::<D>(pair);
        }
    }

    pub(crate) fn message_arrived<D: Dialect>(&mut self, pair: u32) {
        if let Owner::Job(part) = self.traffic.pairs[pair as usize].owner {
            part.feeds.into_iter().flatten().for_each(|next| self.pass_on::<D>(next));
        }
    }

    /// Sends as many messages as have arrived on all the queue pairs that it waits for.
    fn pass_on<D: Dialect>(&mut self, pair: u32) {
        let Owner::Job(Part { after, lead, .. }) = self.traffic.pairs[pair as usize].owner else {
            return;
        };
        let arrived = |pair: u32| {
            self.receivers[pair as usize].expected / self.senders[pair as usize].message.packets
        };
        let allowed =
            after.into_iter().flatten().map(|feeder| arrived(feeder) + u64::from(lead)).min();
        let Sender { quota, message, .. } = self.senders[pair as usize];
        let end = allowed.map_or(quota, |messages| quota.min(messages * message.packets));
        while self.senders[pair as usize].posted < end {
            self.send_message::<D>(pair);
        }
    }

    /// A queue pair has had the last ACK of its flow, or of its part in a step.
    pub(crate) fn quota_met(&mut self, pair: u32) {
        let now = self.agenda.now();
        let traffic = &mut self.traffic;
        match traffic.pairs[pair as usize].owner {
            Owner::Flow(flow) => {
                traffic.flows[flow as usize].end = now;
                traffic.unfinished -= 1;
            }
            Owner::Job(Part { job, .. }) => {
                let run = &mut traffic.jobs[job as usize];
                run.pairs_sending -= 1;
                if run.pairs_sending > 0 {
                    return;
                }
                run.phase = (run.phase + 1) % run.phases.len();
                if run.phase > 0 {
                    return self.agenda.schedule(0, Event::PhaseStarts { job });
                }
                (run.end, run.steps_done) = (now, run.steps_done + 1);
                if run.steps_done == run.steps {
                    traffic.unfinished -= 1;
                } else {
                    self.agenda.schedule(run.compute, Event::PhaseStarts { job });
                }
            }
        }
    }
}
