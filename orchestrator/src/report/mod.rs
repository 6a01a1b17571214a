//! Hashing, the plan and the bound side by side: as rows, and as a page.

mod map;

use serde::Serialize;
use weir_model::{
    topology::PortId,
    units::{Bytes, Nanos, Timestamp},
};
use weir_report::{Error, render};

use self::map::Map;
use crate::{Balance, Loads, Network, Peak, StepTimes};

const WORST_LINKS: usize = 8;

/// What a page says beside the figures.
#[derive(Serialize)]
pub struct Circumstances<'a> {
    pub verdict: String,
    pub time: Timestamp,
    pub inputs: &'a [String],
    pub warnings: Vec<String>,
    /// How many paths are confirmed, and how many moved.
    pub paths: Option<String>,
    /// The table of advice for each job's start.
    pub launches: Vec<[String; 6]>,
    /// What was planned for the devices.
    pub plan: Option<String>,
}

#[derive(Serialize)]
struct Page<'a> {
    #[serde(flatten)]
    circumstances: Circumstances<'a>,
    lever: String,
    flows: usize,
    draws: usize,
    rows: Vec<[String; 4]>,
    /// Under hashing, and under the plan.
    worst: [Vec<[String; 6]>; 2],
    map: Map,
}

impl Balance {
    pub fn verdict(&self, steps: Option<&StepTimes>) -> String {
        match (self.objection(steps), steps) {
            (Some(why), _) => format!("Keep plain hashing: {why}."),
            (_, Some(steps)) => format!(
                "In simulation, the plan is {:.2} times as fast as hashing.",
                steps.hashing / steps.plan
            ),
            (_, None) => format!(
                "The plan's busiest link is busy for {:.0}% less time than hashing's.",
                100.0 * (1.0 - self.peak.nanos / self.hashing.nanos)
            ),
        }
    }

    /// Each has a figure's name, and its value under hashing, under the plan and at the bound.
    pub fn rows(&self, network: &Network, steps: Option<&StepTimes>) -> Vec<[String; 4]> {
        let name = |peak: Peak| {
            peak.port.map_or("-".to_owned(), |port| network.topology().name_of(port).to_string())
        };
        let loads = |hashing: Peak, plan: Peak, bound: f64| {
            [hashing, plan, plan.lasting(network, bound)].map(|peak| format!("{:#}", peak.bytes))
        };
        let (peak, fabric_peak) =
            (self.hashing.loads.peak(network), self.hashing.loads.fabric_peak(network));
        let times = [self.hashing.nanos, self.peak.nanos, self.bound];
        let rows = [
            Some(("busiest link", [name(peak), name(self.peak), "-".to_owned()])),
            Some(("its load", loads(peak, self.peak, self.bound))),
            Some(("mean time busy", times.map(time))),
            Some(("that over the bound", times.map(|nanos| format!("{:.2}", nanos / self.bound)))),
            self.fabric_peak.port.map(|_| {
                (
                    "busiest between switches",
                    loads(fabric_peak, self.fabric_peak, self.fabric_bound),
                )
            }),
            steps.map(|steps| {
                ("step time, simulated", [steps.hashing, steps.plan, steps.bound].map(time))
            }),
        ];
        let row = |(figure, [hashing, plan, bound]): (&str, [String; 3])| {
            [figure.to_owned(), hashing, plan, bound]
        };
        rows.into_iter().flatten().map(row).collect()
    }

    pub fn report(
        &self,
        network: &Network,
        steps: Option<&StepTimes>,
        circumstances: Circumstances<'_>,
    ) -> Result<String, Error> {
        let both = [&self.hashing.loads, &self.loads];
        let page = Page {
            circumstances,
            lever: self.lever.to_string(),
            flows: self.paths.len(),
            draws: self.hashing.draws,
            rows: self.rows(network, steps),
            worst: both.map(|loads| worst_links(network, loads, both)),
            map: Map::new(network, both, self.bound),
        };
        render("Weir balance report (predicted)", include_str!("report.html"), page)
    }
}

/// The links that are busy for longest under `order`, each with its loads under hashing and the plan.
fn worst_links(network: &Network, order: &Loads, both: [&Loads; 2]) -> Vec<[String; 6]> {
    let topology = network.topology();
    let mut ports = Vec::from_iter(topology.ports().filter(|port| order.0[port.index()] > 0.0));
    // Of equals the last is the peak, which must come first.
    ports.sort_by(|&a, &b| order.nanos(network, a).total_cmp(&order.nanos(network, b)));
    let row = |&port: &PortId| {
        let [from, to] = [port, port.peer()].map(|end| topology.name_of(end).to_string());
        let [hashing, plan] =
            both.map(|loads| format!("{:#}", Bytes(loads.0[port.index()] as u64)));
        let speed = topology.link_of(port).speed.map_or("-".to_owned(), |speed| speed.to_string());
        [from, to, speed, hashing, plan, time(order.nanos(network, port))]
    };
    ports.iter().rev().take(WORST_LINKS).map(row).collect()
}

fn time(nanos: f64) -> String {
    format!("{:#}", Nanos(nanos.round() as u64))
}
