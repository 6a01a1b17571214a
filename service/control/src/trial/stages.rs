//! Divides a fabric into groups that share no bottleneck, and a plan into stages of whole groups.
//!
//! NICs with other parameters than their neighbours at a bottleneck starve them or are starved, which
//! says nothing of how the parameters would do on all. So a group is always changed as one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use weir_model::{
    plan::Plan,
    topology::{DeviceId, DeviceKind, PortId, Topology},
};
use weir_rollout::TrialOrder;
use weir_tuner::learn::{Measure, Partition, Window, cohorts, is_busy, is_congested};

/// Each stage after the canary may reach so many times the NICs that have been changed.
const GROWTH: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub senders: BTreeSet<PortId>,
    pub devices: BTreeSet<DeviceId>,
    is_congested: bool,
}

pub struct Staging {
    pub order: TrialOrder,
    pub criterion: Criterion,
    /// The canary is the first.
    pub groups: Vec<Group>,
    /// A place in `groups`. It is changed last.
    pub control: Option<usize>,
    pub stages: Vec<Stage>,
}

/// How many of the plan's waves, and of the groups, are changed by its end.
#[derive(Clone, Copy)]
pub struct Stage {
    pub waves: usize,
    pub groups: usize,
}

/// What the canary must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    /// For a plan that nobody has reviewed.
    Gain,
    /// A person may have other reasons for a plan than speed.
    NoHarm,
}

impl Staging {
    /// The waves keep their order within a stage, and so their size and their one site.
    /// Returns `None` if the plan changes no group that could be the canary. Only a congested one can gain.
    pub fn new(
        topology: &Topology,
        window: &Window,
        plan: &Plan,
        criterion: Criterion,
    ) -> Option<Self> {
        let id = |name: &String| topology.find_device(name);
        let changed: BTreeSet<DeviceId> =
            plan.changes().filter_map(|change| id(&change.target.device)).collect();
        let mut groups = groups(topology, window);
        groups.sort_by_key(|group| group.senders.len());
        let is_changed = |group: &Group| !group.devices.is_disjoint(&changed);
        let congested = groups.iter().position(|group| group.is_congested && is_changed(group));
        let any = groups.iter().position(is_changed).filter(|_| criterion == Criterion::NoHarm);
        let canary = congested.or(any)?;
        groups[..=canary].rotate_right(1);
        let site =
            |group: &Group| group.devices.first().and_then(|&device| topology[device].site.clone());
        let canary_site = site(&groups[0]);
        groups[1..].sort_by_key(|group| (site(group) != canary_site, site(group)));

        let (mut ends, mut changed_nics, mut in_stage) = (vec![1], groups[0].senders.len(), 0);
        for (place, group) in groups.iter().enumerate().skip(1) {
            in_stage += group.senders.len();
            let next = groups.get(place + 1).filter(|_| place + 2 < groups.len());
            if next.is_none_or(|next| {
                site(next) != site(group) || in_stage + next.senders.len() > GROWTH * changed_nics
            }) {
                ends.push(place + 1);
                changed_nics += std::mem::take(&mut in_stage);
            }
        }
        let stage_of = |group: usize| ends.partition_point(|&end| end <= group);
        let stages: HashMap<DeviceId, usize> = (groups.iter().enumerate())
            .flat_map(|(place, group)| {
                group.devices.iter().map(move |&device| (device, stage_of(place)))
            })
            .collect();
        let (mut waves, mut staged) = (Vec::new(), Vec::<Stage>::new());
        // What is in no group, as an idle host or a spine that several cross, comes after them all.
        for stage in 0..=ends.len() {
            let is_due = |name: &String| {
                id(name).and_then(|id| stages.get(&id).copied()).unwrap_or(ends.len()) == stage
            };
            let parts = plan
                .waves()
                .iter()
                .map(|wave| wave.iter().filter(|change| is_due(&change.target.device)));
            waves.extend(
                parts.map(|part| part.cloned().collect::<Vec<_>>()).filter(|wave| !wave.is_empty()),
            );
            if staged.last().is_none_or(|last| last.waves < waves.len()) {
                staged.push(Stage {
                    waves: waves.len(),
                    groups: ends.get(stage).copied().unwrap_or(groups.len()),
                });
            }
        }
        let control = Some(groups.len() - 1).filter(|&last| last > 0);
        let order = TrialOrder { plan: Plan::new(waves), unleased: BTreeSet::new() };
        Some(Self { order, criterion, groups, control, stages: staged })
    }
}

/// Hosts belong with their job and their leaves, since a switch has one curve for all its ports.
fn groups(topology: &Topology, window: &Window) -> Vec<Group> {
    let (cohorts, mut sets) = (cohorts(topology, window), Partition::new(topology.devices().len()));
    let index = |port: PortId| topology[port].device.0 as usize;
    for cohort in &cohorts {
        let nics: Vec<PortId> = cohort.nics().collect();
        for &nic in &nics {
            sets.join(index(nic), index(nics[0]));
            sets.join(index(nic), index(nic.peer()));
        }
    }
    let switches = topology.devices().filter(|(_, device)| device.kind == DeviceKind::Switch);
    for (switch, _) in switches {
        let ports = topology.ports_of(switch).iter().copied();
        let used: Vec<PortId> = ports
            .filter(|&port| [port, port.peer()].iter().any(|&end| is_busy(topology, window, end)))
            .collect();
        let may_be_bottleneck = used.iter().any(|&port| {
            window.mean(port, Measure::Marks).is_none_or(|marks| marks > 0.0)
                || window.mean(port.peer(), Measure::PauseFrames).is_some_and(|frames| frames > 0.0)
        });
        let neighbours: BTreeSet<usize> =
            used.iter().map(|port| sets.root(index(port.peer()))).collect();
        let is_leaf = used.iter().any(|port| topology.is_nic(port.peer()));
        if !is_leaf && (may_be_bottleneck || neighbours.len() == 1) {
            neighbours.into_iter().for_each(|neighbour| sets.join(switch.0 as usize, neighbour));
        }
    }
    let mut groups: BTreeMap<usize, Group> = BTreeMap::new();
    for cohort in &cohorts {
        for nic in cohort.senders().take(1) {
            let group = groups.entry(sets.root(index(nic))).or_default();
            group.senders.extend(cohort.senders());
            group.is_congested |= is_congested(topology, cohort, window) == Some(true);
        }
    }
    for (device, _) in topology.devices() {
        groups
            .entry(sets.root(device.0 as usize))
            .and_modify(|group| _ = group.devices.insert(device));
    }
    groups.into_values().collect()
}
