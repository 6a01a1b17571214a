//! What the fabric map shows. The page beside this file draws it.

use serde::Serialize;
use weir_model::{
    cluster::Run,
    finding::Severity,
    load::PortLoad,
    port_names::Directory,
    rates::Rates,
    reading::Snapshot,
    topology::{DeviceKind, Topology},
    units::Timestamp,
};
use weir_paging::Alarm;

#[derive(Serialize)]
pub(crate) struct Map {
    time: Timestamp,
    checked: usize,
    expected: usize,
    devices: Vec<Node>,
    links: Vec<Edge>,
    /// Worst first, and without symptoms.
    alarms: Vec<Marker>,
    jobs: Vec<Job>,
}

#[derive(Serialize)]
struct Job {
    label: String,
    /// Places in `devices`.
    hosts: Vec<u32>,
    is_hit: bool,
}

#[derive(Serialize)]
struct Marker {
    severity: Severity,
    title: String,
    summary: String,
    action: String,
    status: String,
    /// Nobody needs to look at it now.
    quiet: bool,
    /// Places in `devices` and `links`, if the map has them.
    device: Option<u32>,
    link: Option<usize>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    site: Option<String>,
    /// 0 for a host, 1 for a leaf, and so on.
    tier: u32,
    /// Why it was not read, if it should have been.
    error: Option<String>,
}

/// Each figure is that of the worse end, and is absent if neither end gives it.
#[derive(Serialize)]
struct Edge {
    /// A place in `devices`, and a port.
    ends: [(u32, String); 2],
    down: bool,
    load: Option<f32>,
    paused: Option<f32>,
    pause_frames: Option<f32>,
    marks: Option<f32>,
    errors: Option<f32>,
}

pub(crate) fn draw(
    topology: &Topology,
    snapshot: &Snapshot,
    rates: &[Rates],
    alarms: Vec<Alarm>,
    running: &[Run],
) -> Map {
    let node = |((_, device), tier): ((_, &weir_model::topology::Device), Option<u32>)| Node {
        name: device.name.clone(),
        site: device.site.clone(),
        // With no host in sight, a name is all that says what is above what.
        tier: tier.unwrap_or(
            if device.kind == DeviceKind::Switch && device.role.as_deref() == Some("spine") {
                2
            } else {
                1
            },
        ),
        error: None,
    };
    let mut devices: Vec<Node> = topology.devices().zip(topology.tiers()).map(node).collect();
    for (silent, id) in snapshot
        .silent
        .iter()
        .filter_map(|silent| Some((silent, topology.find_device(&silent.name)?)))
    {
        devices[id.0 as usize].error = Some(silent.error.clone());
    }
    let directory = Directory::new(rates.iter().map(|rates| &*rates.device));
    let edge = |(port, _): (weir_model::topology::PortId, _)| {
        let ends = [port, port.peer()];
        let loads = ends.map(|end| {
            directory.port(&topology.name_of(end)).map(|(place, row)| rates[place].load_of(row))
        });
        let worse = |of: fn(&PortLoad) -> [Option<f64>; 2]| {
            loads.iter().flatten().flat_map(of).flatten().reduce(f64::max).map(|value| value as f32)
        };
        Edge {
            ends: ends.map(|end| (topology[end].device.0, topology[end].name.clone())),
            down: loads.iter().flatten().any(|load| load.up == Some(false)),
            load: worse(|end| [end.load, None]),
            paused: worse(|end| [end.paused, None]),
            pause_frames: worse(|end| [end.rx_pause_frames, end.tx_pause_frames]),
            marks: worse(|end| [end.marks, None]),
            errors: worse(|end| [end.errors, end.drops]),
        }
    };
    let job = |run: &Run| Job {
        label: run.label(),
        hosts: run.hosts.iter().filter_map(|host| Some(topology.find_device(host)?.0)).collect(),
        is_hit: alarms.iter().any(|alarm| {
            alarm.finding.severity > Severity::Info && alarm.finding.jobs.contains(&run.label())
        }),
    };
    let mut jobs: Vec<Job> = running.iter().map(job).filter(|job| !job.hosts.is_empty()).collect();
    jobs.sort_by_key(|job| std::cmp::Reverse((job.is_hit, job.hosts.len())));
    Map {
        jobs,
        time: snapshot.time,
        checked: snapshot.readings.len(),
        expected: snapshot.expected(),
        devices,
        links: topology.links().map(edge).collect(),
        alarms: markers(topology, alarms),
    }
}

fn markers(topology: &Topology, mut alarms: Vec<Alarm>) -> Vec<Marker> {
    alarms.retain(|alarm| alarm.finding.caused_by.is_none());
    Alarm::sort_worst_first(&mut alarms);
    let marker = |alarm: Alarm| {
        let (title, status) =
            (format!("{} at {}", alarm.finding.check, alarm.place()), alarm.status());
        let finding = alarm.finding;
        let port = finding.port.and_then(|port| topology.find_port(&finding.device, &port));
        Marker {
            severity: finding.severity,
            title,
            summary: finding.summary,
            action: finding.action,
            status,
            quiet: alarm.muted.is_some() || finding.severity == Severity::Info,
            device: topology.find_device(&finding.device).map(|device| device.0),
            // A link's two ports are numbered side by side.
            link: port.map(|port| port.index() / 2),
        }
    };
    alarms.into_iter().map(marker).collect()
}
