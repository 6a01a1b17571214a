//! Hashing, the plan and the bound side by side: as rows, and as a page with no scripts and nothing to fetch.

use minijinja::{Environment, Error, value::Serde};
use serde::Serialize;
use weir_model::{topology::PortId, units::Nanos};

use crate::{Balance, Loads, Network, Peak, StepTimes};

/// The busiest so many switches are drawn, each with so many of its ports.
const MAX_SWITCHES: usize = 96;
const MAX_PORTS: usize = 128;
/// A link's load over the lower bound, up to which it has each shade.
const SHADES: [f64; 5] = [0.0, 0.5, 1.02, 1.5, 2.5];

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub figure: String,
    /// Hashing, the plan and the lower bound.
    pub values: [String; 3],
}

#[derive(Serialize)]
struct Page<'a> {
    verdict: &'a str,
    lever: String,
    flows: usize,
    draws: usize,
    rows: Vec<Row>,
    caveats: &'a [String],
    switches: Vec<Strip>,
    left_out: usize,
    cell: usize,
}

/// One switch's links to others: under hashing, and under the plan.
#[derive(Serialize)]
struct Strip {
    name: String,
    cells: [Vec<Cell>; 2],
}

#[derive(Serialize)]
struct Cell {
    shade: usize,
    title: String,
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
                "The plan's busiest link carries {:.0}% less than hashing's.",
                100.0 * (1.0 - self.peak.nanos / self.hashing.nanos)
            ),
        }
    }

    pub fn rows(&self, network: &Network, steps: Option<&StepTimes>) -> Vec<Row> {
        let time = |nanos: f64| format!("{:#}", Nanos(nanos.round() as u64));
        let of_link = |peak: Peak, nanos: [f64; 3]| {
            nanos.map(|nanos| format!("{:#}", peak.lasting(network, nanos).bytes))
        };
        let (all, fabric) = (
            [self.hashing.nanos, self.peak.nanos, self.bound],
            [self.hashing.fabric_nanos, self.fabric_peak.nanos, self.fabric_bound],
        );
        let rows = [
            Some(("busiest link", of_link(self.peak, all))),
            Some(("  is busy for", all.map(time))),
            Some(("  over the bound", all.map(|nanos| format!("{:.2}", nanos / self.bound)))),
            self.fabric_peak
                .port
                .map(|_| ("busiest between switches", of_link(self.fabric_peak, fabric))),
            steps.map(|steps| {
                ("step time, simulated", [steps.hashing, steps.plan, steps.bound].map(time))
            }),
        ];
        rows.into_iter()
            .flatten()
            .map(|(figure, values)| Row { figure: figure.to_owned(), values })
            .collect()
    }

    pub fn report(
        &self,
        network: &Network,
        steps: Option<&StepTimes>,
        caveats: &[String],
    ) -> Result<String, Error> {
        let (topology, both) = (network.topology(), [&self.hashing.loads, &self.loads]);
        let worst = |port: &PortId| {
            both.map(|loads| loads.nanos(network, *port) as u64).into_iter().max().unwrap_or(0)
        };
        let busiest = |switch: &usize| network.exits(*switch).iter().map(worst).max().unwrap_or(0);
        let mut switches: Vec<usize> =
            (0..network.switches().len()).filter(|switch| busiest(switch) > 0).collect();
        switches.sort_by_cached_key(|switch| std::cmp::Reverse(busiest(switch)));
        let left_out = switches.split_off(MAX_SWITCHES.min(switches.len())).len();
        switches.sort_by_key(|&switch| (network.tier(switch), switch));
        let cell = |loads: &Loads, port: PortId| {
            let (ratio, bytes) = (
                loads.nanos(network, port) / self.fabric_bound,
                weir_model::units::Bytes(loads.0[port.index()] as u64),
            );
            let title = format!(
                "{} to {}: {bytes:#}, {ratio:.2} times the bound",
                topology.name_of(port),
                topology.device_of(port.peer()).name
            );
            Cell { shade: SHADES.iter().filter(|&&top| ratio > top).count(), title }
        };
        let strip = |switch: usize| {
            let mut ports = network.exits(switch).to_vec();
            ports.sort_by_key(|port| std::cmp::Reverse(worst(port)));
            ports.truncate(MAX_PORTS);
            ports.sort();
            Strip {
                name: topology[network.switches()[switch]].name.clone(),
                cells: both.map(|loads| ports.iter().map(|&port| cell(loads, port)).collect()),
            }
        };
        let switches: Vec<Strip> = switches.into_iter().map(strip).collect();
        let widest = switches.iter().map(|strip| strip.cells[0].len()).max().unwrap_or(1);
        let page = Page {
            verdict: &self.verdict(steps),
            lever: self.lever.to_string(),
            flows: self.paths.len(),
            draws: self.hashing.draws,
            rows: self.rows(network, steps),
            caveats,
            cell: (460 / widest).clamp(4, 22),
            switches,
            left_out,
        };
        Environment::new().render_named_str("report.html", include_str!("report.html"), Serde(page))
    }
}
