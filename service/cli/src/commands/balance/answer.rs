//! What `weir balance` prints and saves.

use std::{collections::BTreeSet, fs, path::Path};

use serde::Serialize;
use serde_json::{Value, json};
use weir_api::{Failure, plans::Planned};
use weir_model::{
    topology::{PortId, PortName},
    workload::Workload,
};
use weir_orchestrator::{Balance, Demand, Lever, Network, Peak, StepTimes, launch::Launch};

use super::previous::VERSION;
use crate::{
    commands::plan,
    output::{count, csv, note, save, table},
};

const ROUTES: &str = "routes.csv";
const SOURCE_PORTS: &str = "source-ports.csv";

pub(super) struct Answer<'a> {
    pub(super) network: &'a Network,
    pub(super) workload: Workload,
    pub(super) demands: Vec<Demand>,
    pub(super) balance: Balance,
    pub(super) steps: Option<StepTimes>,
    pub(super) launches: Vec<Launch>,
    /// By demand, if counters were watched.
    pub(super) confirmed: Option<Vec<bool>>,
    pub(super) has_previous: bool,
    pub(super) caveats: Vec<String>,
    pub(super) planned: Option<Planned>,
}

/// A million flows would take gigabytes as a tree of values.
#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    figures: Value,
    flows: Vec<Flow<'a>>,
}

#[derive(Serialize)]
struct Flow<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<&'a str>,
    size_bytes: u64,
    path: Vec<&'a str>,
    /// Those by which it leaves each device but the last.
    ports: Vec<Port<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_port: Option<u16>,
    evidence: &'static str,
}

#[derive(Serialize)]
struct Port<'a> {
    device: &'a str,
    port: &'a str,
}

impl Answer<'_> {
    pub(super) fn json(&self) -> impl Serialize {
        let Self { network, balance, steps, .. } = self;
        let bytes = |peak: Peak, nanos| peak.lasting(network, nanos).bytes;
        let figures = json!({
            "version": VERSION,
            "by": balance.lever,
            "recommended": if balance.objection(steps.as_ref()).is_some() { "hashing" } else { "plan" },
            "verdict": balance.verdict(steps.as_ref()),
            "peak_load_bytes": balance.peak.bytes,
            "peak_port": balance.peak.port.map(|port| network.topology().name_of(port)),
            "lower_bound_bytes": bytes(balance.peak, balance.bound),
            "hashing_peak_load_bytes": bytes(balance.peak, balance.hashing.nanos),
            "between_switches": {
                "peak_load_bytes": balance.fabric_peak.bytes,
                "lower_bound_bytes": bytes(balance.fabric_peak, balance.fabric_bound),
                "hashing_peak_load_bytes": bytes(balance.fabric_peak, balance.hashing.fabric_nanos),
            },
            "simulated": steps.map(|steps| json!({"hashing_step_ns": steps.hashing as u64, "step_ns": steps.plan as u64, "lower_bound_ns": steps.bound as u64})),
            "moved": self.has_previous.then_some(balance.moved),
            "jobs": self.launches,
            "caveats": self.caveats,
            "plan": self.planned,
        });
        Json { figures, flows: self.flows().collect() }
    }

    pub(super) fn summary(&self, written: Option<String>) -> String {
        let Self { network, balance, steps, .. } = self;
        let rows = balance.rows(network, steps.as_ref()).into_iter().map(|row| {
            let [hashing, plan, bound] = row.values;
            [row.figure, hashing, plan, bound]
        });
        let heading =
            format!("{}, BY {}", count(self.demands.len(), "flow"), balance.lever).to_uppercase();
        let with = |evidence| self.flows().filter(|flow| flow.evidence == evidence).count();
        let kinds = ["confirmed", "predicted", "left to hashing"]
            .map(|evidence| (with(evidence), evidence));
        let kinds: Vec<String> = kinds
            .iter()
            .filter(|(paths, _)| *paths > 0)
            .map(|(paths, evidence)| format!("{paths} {evidence}"))
            .collect();
        let moved =
            if self.has_previous { format!("; {} moved", balance.moved) } else { String::new() };
        let parts = [
            Some(balance.verdict(steps.as_ref())),
            Some(table([&heading, ">HASHING", ">PLAN", ">LOWER BOUND"], rows)),
            (!kinds.is_empty()).then(|| format!("Paths: {}{moved}.", kinds.join(", "))),
            (!self.launches.is_empty()).then(|| self.at_launch()),
            self.planned.as_ref().map(plan::summary),
            written,
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    /// Says what it wrote.
    pub(super) fn save(&self, folder: &Path) -> Result<String, Failure> {
        let report = self
            .balance
            .report(self.network, self.steps.as_ref(), &self.caveats)
            .map_err(Failure::incomplete)?;
        let mut files = vec![
            ("report.html".to_owned(), report),
            ("balance.json".to_owned(), serde_json::to_string(&self.json()).unwrap_or_default()),
        ];
        files.extend(match self.balance.lever {
            _ if self.balance.hazard.is_some() => None,
            Lever::Flow => None,
            Lever::Destination => Some((ROUTES.to_owned(), self.routes())),
            Lever::SourcePort => Some((SOURCE_PORTS.to_owned(), self.source_ports())),
        });
        for launch in &self.launches {
            match launch.files() {
                Ok(own) => files
                    .extend(own.map(|(ending, text)| (format!("{}.{ending}", launch.name), text))),
                Err(why) => note("warning", &format!("a job has no host files: {why}")),
            }
        }
        fs::create_dir_all(folder).map_err(Failure::unwritable(folder))?;
        // An earlier run's table must not pass for this one's.
        [ROUTES, SOURCE_PORTS].into_iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        files.iter().try_for_each(|(name, text)| save(&folder.join(name), text))?;
        Ok(format!(
            "Wrote {} and {}.",
            folder.join(&files[0].0).display(),
            count(files.len() - 1, "more file")
        ))
    }

    fn flows(&self) -> impl Iterator<Item = Flow<'_>> {
        let (topology, Balance { paths, source_ports, lever, .. }) =
            (self.network.topology(), &self.balance);
        let device = |port: PortId| topology.device_of(port).name.as_str();
        self.demands.iter().zip(paths).enumerate().map(move |(place, (demand, path))| {
            let source_port = source_ports.get(place).copied().flatten();
            Flow {
                job: demand.job.map(|job| self.workload.jobs[job].name.as_str()),
                size_bytes: demand.size.0,
                path: path.iter().chain([&demand.to]).map(|&port| device(port)).collect(),
                ports: path
                    .iter()
                    .map(|&port| Port { device: device(port), port: &topology[port].name })
                    .collect(),
                source_port,
                evidence: match source_port {
                    None if *lever == Lever::SourcePort && path.len() > 2 => "left to hashing",
                    _ if self.confirmed.as_ref().is_some_and(|confirmed| confirmed[place]) => {
                        "confirmed"
                    }
                    _ => "predicted",
                },
            }
        })
    }

    fn at_launch(&self) -> String {
        let rows = self.launches.iter().map(|launch| {
            let change = |[old, new]: [weir_model::units::Bytes; 2]| {
                if old == new { format!("{old:#}") } else { format!("{old:#} -> {new:#}") }
            };
            let crossing = launch.crossing.map_or(String::new(), |dimension| {
                format!("; {dimension} parallelism crosses sites")
            });
            [
                launch.name.clone(),
                format!("{}{crossing}", if launch.is_reordered { "reorder" } else { "as given" }),
                change(launch.fabric_bytes),
                change(launch.long_haul_bytes),
                launch.queue_pairs.to_string(),
                format!("{:#}", launch.offset),
            ]
        });
        table(
            [
                "AT JOB START",
                "HOSTS",
                ">BETWEEN SWITCHES",
                ">LONG-HAUL",
                ">QUEUE PAIRS IF HASHED",
                ">START LATER BY",
            ],
            rows,
        )
    }

    fn routes(&self) -> String {
        let topology = self.network.topology();
        let hops = self.balance.paths.iter().flat_map(|path| {
            path.last()
                .into_iter()
                .flat_map(move |last| path.iter().map(move |&port| (port, last.peer())))
        });
        let has_choice = |&(port, nic): &(PortId, PortId)| {
            self.network.is_fabric(port)
                && self.network.routes().next_hops(topology[port].device, nic).len() > 1
        };
        let row = |(port, nic): (PortId, PortId)| {
            let PortName { device, port: name } = topology.name_of(port);
            [
                device,
                topology.name_of(nic).to_string(),
                name,
                topology.device_of(port.peer()).name.clone(),
            ]
        };
        let rows: BTreeSet<_> =
            BTreeSet::from_iter(hops).into_iter().filter(has_choice).map(row).collect();
        csv([["switch", "destination", "port", "next_switch"].map(str::to_owned)]
            .into_iter()
            .chain(rows))
    }

    fn source_ports(&self) -> String {
        let name = |port| self.network.topology().name_of(port).to_string();
        let rows = self.demands.iter().zip(self.flows()).map(|(demand, flow)| {
            let port = flow.source_port.map_or(String::new(), |port| port.to_string());
            [
                flow.job.unwrap_or_default().to_owned(),
                name(demand.from),
                name(demand.to),
                port,
                flow.path[1..flow.path.len() - 1].join(" "),
                flow.evidence.to_owned(),
            ]
        });
        csv(
            [["job", "source", "destination", "source_port", "path", "evidence"]
                .map(str::to_owned)]
            .into_iter()
            .chain(rows),
        )
    }
}
