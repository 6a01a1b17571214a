//! Which of the free hosts a job should have.

use std::{cmp::Reverse, collections::BTreeSet};

use serde::Serialize;
use weir_model::hostlist::natural_order;

use super::places;
use crate::Network;

/// Its site, pod and leaf.
type Host<'a> = ([usize; 3], &'a str);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Choice {
    /// In the order of a ring that enters each leaf, pod and site once.
    pub hosts: Vec<String>,
    pub sites: usize,
    pub pods: usize,
    /// Of one rail.
    pub leaves: usize,
}

/// Chooses hosts on the fewest sites, then pods, then leaves. Of those that will do it takes the fullest, which keeps
/// room for larger jobs.
pub fn choose(network: &Network, free: &[&str], count: usize) -> Option<Choice> {
    let place = places(network);
    let mut hosts: Vec<Host<'_>> = free
        .iter()
        .filter_map(|&name| Some((place(*network.topology().nics_of(name).first()?), name)))
        .collect();
    let in_order = |hosts: &mut Vec<Host<'_>>| {
        hosts.sort_by_cached_key(|&(place, name)| (place, natural_order(name)))
    };
    in_order(&mut hosts);
    let mut chosen = (1..=hosts.len()).contains(&count).then(|| pick(&hosts, count, 0))?;
    in_order(&mut chosen);
    let [sites, pods, leaves] = spread(&chosen);
    Some(Choice {
        hosts: chosen.into_iter().map(|(_, name)| name.to_owned()).collect(),
        sites,
        pods,
        leaves,
    })
}

fn pick<'a>(hosts: &[Host<'a>], count: usize, level: usize) -> Vec<Host<'a>> {
    if level == 3 {
        return hosts[..count].to_vec();
    }
    let mut groups: Vec<&[Host<'a>]> = hosts.chunk_by(|a, b| a.0[level] == b.0[level]).collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    // The largest are taken until one more can make up the number, and each that can is weighed.
    let (mut taken, mut rest) = (Vec::new(), &groups[..]);
    while let [largest, others @ ..] = rest
        && taken.len() + largest.len() < count
    {
        taken.extend_from_slice(largest);
        rest = others;
    }
    let lasts = rest.iter().filter(|last| taken.len() + last.len() >= count);
    let rivals = lasts.map(|last| (pick(&[&taken, *last].concat(), count, level + 1), last.len()));
    rivals
        .min_by_key(|(chosen, room)| (spread(chosen), *room))
        .map(|(chosen, _)| chosen)
        .unwrap_or_default()
}

fn spread(hosts: &[Host<'_>]) -> [usize; 3] {
    [0, 1, 2].map(|level| BTreeSet::from_iter(hosts.iter().map(|(place, _)| place[level])).len())
}
