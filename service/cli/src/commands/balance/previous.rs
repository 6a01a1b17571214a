//! The paths of an earlier `balance.json`.

use std::collections::{HashMap, VecDeque};

use serde::Deserialize;
use weir_model::{
    input::{InputError, Source},
    topology::{PortId, PortName, Topology},
};
use weir_orchestrator::{Demand, Path};

pub(super) const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Heading {
    version: Option<u32>,
}

#[derive(Deserialize)]
struct Earlier {
    flows: Vec<Flow>,
}

#[derive(Deserialize)]
struct Flow {
    ports: Vec<PortName>,
}

/// The earlier plan's paths, by demand. The queue pairs of two NICs take their paths in turn, and one with none left
/// has an empty one.
pub(super) fn paths(
    source: &Source,
    topology: &Topology,
    demands: &[Demand],
) -> Result<Vec<Path>, InputError> {
    let not_ours = |error: serde_json::Error| {
        source.error(
            error.line().max(1),
            format!("it is not what `weir balance --json` prints: {error}"),
        )
    };
    if let Some(version) = serde_json::from_str::<Heading>(source.text())
        .map_err(not_ours)?
        .version
        .filter(|&version| version != VERSION)
    {
        return Err(
            source.error(1, format!("it has version {version}, and this Weir knows {VERSION}"))
        );
    }
    let mut known: HashMap<(PortId, PortId), VecDeque<Path>> = HashMap::new();
    for Flow { ports } in serde_json::from_str::<Earlier>(source.text()).map_err(not_ours)?.flows {
        let found: Vec<Option<PortId>> =
            ports.iter().map(|name| topology.find_port(&name.device, &name.port)).collect();
        if let [Some(from), .., Some(last)] = found[..] {
            // One that has lost a link of the topology is then broken, and counts as moved.
            known
                .entry((from, last.peer()))
                .or_default()
                .push_back(found.into_iter().flatten().collect());
        }
    }
    Ok(demands
        .iter()
        .map(|demand| {
            known
                .get_mut(&(demand.from, demand.to))
                .and_then(VecDeque::pop_front)
                .unwrap_or_default()
        })
        .collect())
}
