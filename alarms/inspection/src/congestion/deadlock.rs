//! Cycles of blocked ports, each waiting for room in the next switch.

use std::collections::{HashMap, VecDeque};

use weir_model::{
    counters::Counter::QueueBytes,
    finding::{Check, Finding, Severity},
};

use super::{
    episodes::Episodes,
    flow::{refresh_seconds, total},
    graph::Graph,
};
use crate::fabric::Port;

/// Two storms also make a ring of blocked ports, so a cycle counts only with a port that they do not explain.
pub(super) fn find<'a>(graph: &mut Graph<'a>, episodes: &mut Episodes) -> Vec<Finding> {
    let mut stuck = stuck_ports(graph);
    stuck.sort_by_cached_key(|port| port.name());
    let mut found = Vec::new();
    for &start in &stuck {
        if graph.is_explained(start) || !graph.flow(start).is_blocked() {
            continue;
        }
        let is_mostly_seen = |cycle: &Vec<Port<'a>>| {
            2 * cycle.iter().filter(|&&port| graph.flow(port).is_blocked()).count() > cycle.len()
        };
        let Some(mut cycle) = shortest_cycle(start, &stuck).filter(is_mostly_seen) else {
            continue;
        };
        // Its name must not depend on where the search began.
        let first = (0..cycle.len()).min_by_key(|&place| cycle[place].name()).unwrap_or(0);
        cycle.rotate_left(first);
        let mut finding = cycle[0].finding(Check::Deadlock, Severity::Critical);
        graph.explain(&mut finding, cycle.iter().copied());
        let names: Vec<String> = cycle.iter().map(|port| port.name().to_string()).collect();
        finding.summary = format!(
            "Suspected deadlock: {} wait on each other, and {} ports are stopped",
            names.join(" → "),
            finding.affected.len()
        );
        finding.action = "Shut and restore one link of the cycle to break it. Then look for a route that goes down and up again, and switch the PFC watchdog on".to_owned();
        finding.evidence = cycle.iter().map(|&port| graph.flow(port).describe(port)).collect();
        let episode = episodes.note_unbroken(&finding.key, graph.flow(start).read_at);
        found.extend(episode.report(finding, refresh_seconds(start)));
    }
    found
}

/// The ports between switches that are blocked or that neither end tells of, less those that lead only to an end or that nothing leads to.
fn stuck_ports<'a>(graph: &Graph<'a>) -> Vec<Port<'a>> {
    let is_stuck = |port: &Port<'a>| {
        let is_between_switches =
            port.peer().is_some_and(|peer| !peer.device().is_host() && !port.device().is_host());
        let is_unseen = || {
            [Some(*port), port.peer()]
                .into_iter()
                .flatten()
                .all(|end| end.device().heard().is_none())
        };
        is_between_switches
            && (graph.flow(*port).is_blocked() || is_unseen())
            && total(*port, QueueBytes) != Some(0)
    };
    let mut stuck: Vec<Port<'a>> = graph.fabric.ports().filter(is_stuck).collect();
    loop {
        let mut has_way = vec![[false; 2]; graph.fabric.devices().len()];
        for &port in &stuck {
            has_way[port.device().index][0] = true;
            has_way[next_switch(port)][1] = true;
        }
        let before = stuck.len();
        stuck.retain(|&port| has_way[next_switch(port)][0] && has_way[port.device().index][1]);
        if stuck.len() == before {
            return stuck;
        }
    }
}

/// A cable's two directions alone are no cycle: no packet goes back the way that it came.
fn shortest_cycle<'a>(start: Port<'a>, stuck: &[Port<'a>]) -> Option<Vec<Port<'a>>> {
    let mut leaving: HashMap<usize, Vec<Port<'a>>> = HashMap::new();
    stuck.iter().for_each(|&port| leaving.entry(port.device().index).or_default().push(port));
    let (mut came_from, mut frontier) =
        (HashMap::<usize, Port<'a>>::new(), VecDeque::from([start]));
    while let Some(port) = frontier.pop_front() {
        let onward = leaving.get(&next_switch(port)).into_iter().flatten().copied();
        for next in onward.filter(|&next| next_switch(next) != port.device().index) {
            if next.index == start.index {
                let mut cycle: Vec<_> =
                    std::iter::successors(Some(port), |port| came_from.get(&port.index).copied())
                        .collect();
                cycle.reverse();
                return Some(cycle);
            }
            came_from.entry(next.index).or_insert_with(|| {
                frontier.push_back(next);
                port
            });
        }
    }
    None
}

fn next_switch(port: Port<'_>) -> usize {
    port.peer().unwrap_or(port).device().index
}
