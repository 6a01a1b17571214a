//! Whether the fabric can spare a link (as in CorrOpt, SIGCOMM 2017).

use std::collections::BTreeSet;

use weir_model::topology::PortId;

use crate::{Network, network::Switch};

/// Why it cannot, if it cannot. `whole` has every link up, and `out` has both ends of each that is down, shut or unseen.
/// Each leaf below the link must keep `least` of its paths to the top tier, and a switch in common with every other leaf.
pub fn objection(
    whole: &Network,
    out: &BTreeSet<PortId>,
    link: PortId,
    least: f64,
) -> Option<String> {
    let (topology, name) =
        (whole.topology(), |switch: Switch| &whole.topology()[whole.switches()[switch]].name);
    let is_left = |port: PortId| !out.contains(&port) && port != link && port != link.peer();
    if topology.link_of(link).long_haul
        || whole.tier(whole.at(link)) == whole.tier(whole.beyond(link))
    {
        let (halls, is_long) = (topology.halls(), topology.link_of(link).long_haul);
        let side = |port: PortId| {
            if is_long {
                halls[topology[port].device.0 as usize]
            } else {
                topology[port].device.0 as usize
            }
        };
        let beside: Vec<PortId> = topology
            .ports()
            .filter(|&port| [port, port.peer()].map(side) == [link, link.peer()].map(side))
            .collect();
        let left = beside.iter().filter(|&&port| is_left(port)).count();
        return (left == 0 || (left as f64) < least * beside.len() as f64)
            .then(|| format!("only {left} of the {} links beside it would be left", beside.len()));
    }
    let (all, left) = (Above::of(whole, |_| true), Above::of(whole, is_left));
    let lower = [whole.at(link), whole.beyond(link)]
        .into_iter()
        .min_by_key(|&switch| whole.tier(switch))?;
    let leaves = || (0..whole.switches().len()).filter(|&switch| whole.tier(switch) == 1);
    leaves().filter(|&leaf| all.switches[leaf].contains(&lower)).find_map(|leaf| {
        let share = left.paths[leaf] / all.paths[leaf];
        if share < least - 1e-9 || share == 0.0 {
            return Some(format!(
                "{} would keep only {:.0}% of its paths",
                name(leaf),
                100.0 * share
            ));
        }
        let meet = |above: &Above, other: Switch| {
            !above.switches[leaf].is_disjoint(&above.switches[other])
        };
        let parted = leaves()
            .find(|&other| meet(&all, other) && left.paths[other] > 0.0 && !meet(&left, other))?;
        Some(format!("{} and {} would have no switch in common", name(leaf), name(parted)))
    })
}

/// By switch: its paths up to the top tier, and the switches on the way with itself.
struct Above {
    paths: Vec<f64>,
    switches: Vec<BTreeSet<Switch>>,
}

impl Above {
    fn of(whole: &Network, is_usable: impl Fn(PortId) -> bool) -> Self {
        let mut order: Vec<Switch> = (0..whole.switches().len()).collect();
        let mut above = Self {
            paths: vec![0.0; order.len()],
            switches: order.iter().map(|&switch| [switch].into()).collect(),
        };
        order.sort_by_key(|&switch| std::cmp::Reverse(whole.tier(switch)));
        for switch in order {
            let goes_up = |&&port: &&PortId| {
                whole.tier(whole.beyond(port)) > whole.tier(switch)
                    && !whole.topology().link_of(port).long_haul
            };
            let uplinks: Vec<&PortId> = whole.exits(switch).iter().filter(goes_up).collect();
            above.paths[switch] = f64::from(uplinks.is_empty());
            for next in
                uplinks.into_iter().filter(|&&port| is_usable(port)).map(|&port| whole.beyond(port))
            {
                let further = above.switches[next].clone();
                above.paths[switch] += above.paths[next];
                above.switches[switch].extend(further);
            }
        }
        above
    }
}
