//! Which paused port waits on which. A paused port waits on the next switch's ports that its traffic
//! can leave by: counters do not say which, but a route never goes down the tiers and up again.

use std::collections::VecDeque;

use weir_model::finding::{Finding, PausedPort};

use super::flow::Flow;
use crate::fabric::{Fabric, Port};

const UNKNOWN_TIER: u32 = u32::MAX;

pub(super) struct Graph<'a> {
    pub(super) fabric: &'a Fabric<'a>,
    /// These two are by port.
    flows: Vec<Flow>,
    is_explained: Vec<bool>,
    /// By device: 0 for a host, 1 for a leaf, and so on.
    tiers: Vec<u32>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        let flows: Vec<Flow> = fabric.ports().map(Flow::measure).collect();
        Self { fabric, is_explained: vec![false; flows.len()], flows, tiers: tiers(fabric) }
    }

    pub(super) fn flow(&self, port: Port<'_>) -> &Flow {
        &self.flows[port.index]
    }

    pub(super) fn is_explained(&self, port: Port<'_>) -> bool {
        self.is_explained[port.index]
    }

    /// How the far end's tier compares with this one's. A port with no known peer faces a host.
    pub(super) fn slope(&self, port: Port<'_>) -> std::cmp::Ordering {
        port.peer()
            .map_or(0, |peer| self.tiers[peer.device().index])
            .cmp(&self.tiers[port.device().index])
    }

    /// Whether what `from` sends may leave the next switch by `onward`.
    pub(super) fn leads_to(&self, from: Port<'_>, onward: Port<'_>) -> bool {
        let turns_back =
            onward.peer().is_some_and(|peer| peer.device().index == from.device().index);
        let turns_up = self.slope(from).is_lt() && self.slope(onward).is_gt();
        (!turns_back || from.device().is_host())
            && !turns_up
            && from.peer().is_none_or(|peer| peer.index != onward.index)
    }

    /// The paused ports that may be waiting on `port`.
    pub(super) fn waiting_on(&self, port: Port<'a>) -> impl Iterator<Item = Port<'a>> {
        let senders =
            port.device().ports().filter(move |_| !port.device().is_host()).filter_map(Port::peer);
        senders.filter(move |&sender| self.flow(sender).is_paused() && self.leads_to(sender, port))
    }

    /// The tree that grows from the paused ports `first`: each port, and the place of the one that it
    /// waits on. Ordinary pauses stay out of it: each is paused at least a quarter as much as the first.
    fn tree(&self, first: impl IntoIterator<Item = Port<'a>>) -> Vec<(Port<'a>, Option<usize>)> {
        let mut members: Vec<(Port<'a>, Option<usize>)> =
            first.into_iter().map(|port| (port, None)).collect();
        let least =
            members.iter().map(|&(port, _)| self.flow(port).paused).fold(0.0, f64::max) / 4.0;
        let mut is_member = vec![false; self.flows.len()];
        members.iter().for_each(|(port, _)| is_member[port.index] = true);
        let mut next = 0;
        while let Some(&(port, _)) = members.get(next) {
            for victim in self.waiting_on(port).filter(|&victim| self.flow(victim).paused >= least)
            {
                if !std::mem::replace(&mut is_member[victim.index], true) {
                    members.push((victim, Some(next)));
                }
            }
            next += 1;
        }
        members
    }

    /// The shares of time paused, summed over the tree's tips: how many senders' worth is held back.
    pub(super) fn held_back(&self, first: impl IntoIterator<Item = Port<'a>>) -> f64 {
        let ports = self.tree(first).into_iter().map(|(port, _)| port);
        ports
            .filter(|&port| self.waiting_on(port).next().is_none())
            .map(|tip| self.flow(tip).paused)
            .sum()
    }

    pub(super) fn explain(
        &mut self,
        finding: &mut Finding,
        first: impl IntoIterator<Item = Port<'a>>,
    ) {
        for (port, waits_on) in self.tree(first) {
            self.is_explained[port.index] = true;
            finding.affected.push(port.name());
            finding.tree.push(PausedPort {
                port: port.name(),
                waits_on,
                paused: self.flow(port).paused,
            });
        }
    }
}

/// Hops from the nearest host. With no host in sight, a working port with no known peer stands for one.
fn tiers(fabric: &Fabric<'_>) -> Vec<u32> {
    let mut tiers: Vec<u32> =
        fabric.devices().map(|device| if device.is_host() { 0 } else { UNKNOWN_TIER }).collect();
    let switch_ports = || fabric.ports().filter(|port| !port.device().is_host());
    let mut edge: Vec<_> = switch_ports()
        .filter(|port| port.peer().is_some_and(|peer| peer.device().is_host()))
        .collect();
    if edge.is_empty() {
        let is_sending = |port: &Port<'_>| {
            Flow::measure(*port).load > Some(0.001) || Flow::measure(*port).is_paused()
        };
        edge = switch_ports().filter(|port| port.peer().is_none()).filter(is_sending).collect();
    }
    let mut frontier: VecDeque<_> = edge.into_iter().map(|port| (port.device(), 1)).collect();
    while let Some((device, tier)) = frontier.pop_front() {
        if tiers[device.index] == UNKNOWN_TIER {
            tiers[device.index] = tier;
            frontier.extend(
                device.ports().filter_map(Port::peer).map(|peer| (peer.device(), tier + 1)),
            );
        }
    }
    tiers
}
