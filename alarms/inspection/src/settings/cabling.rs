//! What LLDP sees, against the topology; or without one, against the pattern of the rails.

use std::collections::{BTreeMap, HashMap, HashSet};

use weir_model::{
    finding::{Check, Finding, Severity},
    port_names::plain_mac,
    topology::{PortId, Topology},
};

use super::commonest;
use crate::{
    fabric::{Device, Fabric, Port},
    findings::Findings,
    words::{LISTED, counted, some_of},
};

/// A switch is on a rail if it has this many hosts, and three quarters are there with the same NIC.
const MIN_ON_A_RAIL: usize = 4;

/// A cable that LLDP sees, a switch's end first.
type Cable<'a> = [Port<'a>; 2];

pub(super) fn check(fabric: &Fabric<'_>, findings: &mut Findings) {
    for switch in fabric.devices().filter(|device| device.heard().is_some() && !device.is_host()) {
        if switch.planned().is_none() {
            findings.unchecked(
                Check::Miswired,
                "it is in no topology, so only its rails are checked",
                switch.name(),
            );
        } else if switch.ports().any(is_unmatched) {
            findings.unchecked(
                Check::Miswired,
                "it lacks some of the ports that the topology gives it",
                switch.name(),
            );
        } else if switch
            .ports()
            .any(|port| port.planned().is_some() && !port.is_down() && !port.ends().any(is_seen))
        {
            findings.unchecked(
                Check::Miswired,
                "some of its ports see no neighbour",
                switch.name(),
            );
        }
    }
    let Some(topology) = fabric.expected.topology.as_deref() else {
        return off_their_rails(fabric).into_iter().for_each(|finding| findings.add(finding));
    };
    let cables = fabric.ports().filter(|&port| is_seen(port)).filter_map(|near| {
        let mut ends = near.ends();
        let (first, second) = ends.next().zip(ends.next())?;
        (first.index == near.index || !is_seen(first)).then_some([first, second])
    });
    let by_plan: HashMap<PortId, Port<'_>> =
        fabric.ports().filter_map(|port| Some((port.planned()?, port))).collect();
    let wrong: Vec<Cable<'_>> = cables.filter(|&cable| is_wrong(cable, &by_plan)).collect();
    for tangle in tangles(&wrong) {
        findings.add(describe(&tangle, topology));
    }
    if let Some(finding) = port_names_differ(fabric, topology, &by_plan) {
        findings.add(finding);
    }
}

/// The topology has it, and its device does not.
fn is_unmatched(port: Port<'_>) -> bool {
    port.planned().is_some() && port.info().is_none()
}

/// Switches whose ports the topology calls by other names, such as their numbers on the faceplate.
/// Nothing can then be said of their cabling, and that must not pass for a clean result.
fn port_names_differ(
    fabric: &Fabric<'_>,
    topology: &Topology,
    by_plan: &HashMap<PortId, Port<'_>>,
) -> Option<Finding> {
    let meant = |port: Port<'_>| by_plan.get(&port.planned()?.peer()).copied();
    // Slurm's topology has no ports, so each is named after its far end.
    let is_named = |port: &Port<'_>| {
        let far = port.planned().map(|id| &topology.device_of(id.peer()).name);
        far.is_some_and(|far| !port.own_name().starts_with(far.as_str()))
    };
    let switches = fabric.devices().filter(|device| !device.is_host());
    let example = |switch: Device<'_>| {
        let unplanned = switch.described().find(|(port, _)| port.planned().is_none())?.0;
        let has_match = switch.described().any(|(port, _)| port.planned().is_some());
        let mut unmatched = switch.ports().filter(|&port| is_unmatched(port)).filter(is_named);
        // Where some names meet by chance, a cable still shows that the others are wrong.
        let is_cabled_elsewhere = |&port: &Port<'_>| {
            let seen_at = meant(port).and_then(Port::peer);
            seen_at.is_some_and(|at| at.device().index == switch.index && at.planned().is_none())
        };
        let planned =
            if has_match { unmatched.find(is_cabled_elsewhere) } else { unmatched.next() }?;
        Some([planned.name(), unplanned.name()])
    };
    let examples: Vec<_> = switches.filter_map(example).collect();
    let [planned, real] = examples.first()?;
    Some(Finding {
        key: format!("{}/fabric/port-names", Check::Miswired),
        is_group: true,
        summary: format!(
            "No port matches the topology's {planned}: that switch has names such as {}, so its cabling cannot be checked",
            real.port
        ),
        action: "Give a `port_table` that maps the topology's names to the switches', or correct the topology".to_owned(),
        evidence: vec![format!("On {}", some_of(examples.iter().map(|[port, _]| &port.device)))],
        affected: examples.iter().map(|[port, _]| port.clone()).collect(),
        ..fabric.device(&planned.device)?.finding(Check::Miswired, Severity::Warning)
    })
}

fn is_seen(port: Port<'_>) -> bool {
    port.info().is_some_and(|info| info.neighbor.is_some())
}

/// A name that we cannot place, such as a MAC address or another name for a port, proves nothing.
fn is_wrong([a, b]: Cable<'_>, by_plan: &HashMap<PortId, Port<'_>>) -> bool {
    [[a, b], [b, a]].into_iter().any(|[near, far]| {
        let Some(meant) = near.planned().and_then(|port| by_plan.get(&port.peer())) else {
            return false;
        };
        if meant.device().index == far.device().index {
            let are_both_known =
                far.planned().is_some() || (far.info().is_some() && meant.info().is_some());
            return meant.index != far.index && are_both_known;
        }
        let name = far.device().name();
        far.device().is_ours() || !(plain_mac(name).is_some() || name.starts_with("localhost"))
    })
}

/// Cables that have each other's ends belong together.
fn tangles<'a>(wrong: &[Cable<'a>]) -> Vec<Vec<Cable<'a>>> {
    let planned = |place: usize| wrong[place].into_iter().filter_map(Port::planned);
    let mut unclaimed: BTreeMap<PortId, usize> =
        (0..wrong.len()).flat_map(|place| planned(place).map(move |port| (port, place))).collect();
    let mut tangles = Vec::new();
    while let Some((_, &first)) = unclaimed.first_key_value() {
        let (mut tangle, mut pending) = (Vec::new(), vec![first]);
        while let Some(place) = pending.pop() {
            if planned(place).filter(|port| unclaimed.remove(port).is_some()).count() > 0 {
                tangle.push(wrong[place]);
                pending.extend(planned(place).filter_map(|port| unclaimed.get(&port.peer())));
            }
        }
        tangle.sort_by_cached_key(|[near, _]| near.name());
        tangles.push(tangle);
    }
    tangles
}

fn describe(tangle: &[Cable<'_>], topology: &Topology) -> Finding {
    let meant = |port: Port<'_>| port.planned().map(PortId::peer);
    let rail = |nic: Option<PortId>| Some(topology.nic(nic?)?.rail);
    let (mut evidence, mut moves, mut consequence) = (Vec::new(), Vec::new(), "");
    for &[near, far] in tangle {
        let should = meant(near).map_or("is not in the topology".to_owned(), |port| {
            format!("should have {}", topology.name_of(port))
        });
        let mut line = format!("{} has {}, and {should}", near.name(), far.name());
        if let Some((its, ours)) =
            rail(far.planned()).zip(rail(meant(near))).filter(|(its, ours)| its != ours)
        {
            line += &format!(": a NIC of rail {its} is on the wrong rail, {ours}");
            consequence = ", which puts a NIC on the wrong rail";
        }
        evidence.push(line);
        // The shorter move is within one device.
        let ways = [[far, near], [near, far]]
            .into_iter()
            .filter_map(|[kept, moved]| Some((kept, moved, meant(kept)?)));
        let best = ways.min_by_key(|&(kept, moved, to)| {
            moved.device().is_host()
                || (!kept.device().is_host()
                    && topology.device_of(to).name != moved.device().name())
        });
        moves.extend(best.map(|(kept, moved, to)| {
            format!(
                "the cable of {} from {} to {}",
                kept.name(),
                moved.name(),
                topology.name_of(to)
            )
        }));
    }
    let places = some_of(tangle.iter().map(|[near, _]| near.name()));
    let summary = match tangle.len() {
        1 => evidence.concat(),
        2 => format!("Two cables are swapped, at {places}{consequence}"),
        count => format!("{count} cables are in each other's ports, at {places}{consequence}"),
    };
    evidence.truncate(LISTED);
    Finding {
        summary,
        action: format!("Move {}. Or correct the topology", some_of(moves)),
        evidence,
        affected: tangle.iter().flatten().map(|end| end.name()).collect(),
        ..tangle[0][0].finding(Check::Miswired, Severity::Warning)
    }
}

/// One finding for each host, since its cables are usually swapped among themselves.
fn off_their_rails(fabric: &Fabric<'_>) -> Vec<Finding> {
    let rails: Vec<Option<&str>> = fabric.devices().map(rail_of).collect();
    let known: HashSet<&str> = rails.iter().flatten().copied().collect();
    let hosts = fabric.devices().filter(|device| device.is_host() && device.ports().len() > 1);
    let finding = |host: Device<'_>| {
        let astray = host.ports().filter(|nic| known.contains(nic.own_name())).filter_map(|nic| {
            let far = nic.peer()?;
            rails[far.device().index]
                .filter(|&rail| rail != nic.own_name())
                .map(|rail| (nic, far, rail))
        });
        let astray: Vec<_> = astray.collect();
        let line = |(nic, far, rail): &(Port<'_>, Port<'_>, &str)| {
            format!("{} is on {}, where the other hosts have their {rail}", nic.name(), far.name())
        };
        Some(Finding {
            summary: format!(
                "{} has {} on the wrong rail",
                host.name(),
                counted(astray.len(), "NIC")
            ),
            action: "Cable each NIC to the switch that has the other hosts' NICs of that name"
                .to_owned(),
            evidence: astray.iter().map(line).collect(),
            affected: astray.iter().flat_map(|(nic, far, _)| [nic.name(), far.name()]).collect(),
            ..astray.first()?.0.finding(Check::Miswired, Severity::Warning)
        })
    };
    hosts.filter_map(finding).collect()
}

fn rail_of(switch: Device<'_>) -> Option<&str> {
    let nics = switch
        .ports()
        .filter_map(Port::peer)
        .filter(|far| far.device().is_host())
        .map(Port::own_name);
    let (name, count) = (commonest(nics.clone())?, nics.clone().count());
    (count >= MIN_ON_A_RAIL && 4 * nics.filter(|&nic| nic == name).count() >= 3 * count)
        .then_some(name)
}
