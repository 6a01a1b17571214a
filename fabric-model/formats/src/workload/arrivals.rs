//! Flows that arrive at random, with sizes from a distribution. The same file always gives the same flows.

use std::collections::BTreeMap;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{
    input::Invalid,
    invalid,
    routes::Routes,
    topology::PortId,
    units::{Bytes, Nanos, Probability, ROCE_PRIORITY},
    workload::Flow,
};

use crate::{
    workload::{check_route, check_traffic, hosts_named},
    yaml::{Text, Words},
};

/// Each NIC starts flows at random times (Poisson). Each flow goes to a NIC on the same rail of another host. The flows
/// depend only on this file. Beside jobs they are background, and `mean_fct_ns` is of the jobs alone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    /// A hostlist of the senders.
    hosts: Words,
    /// A hostlist of the receivers. Default: `hosts`.
    to: Option<Words>,
    /// Which NICs of each host take part. Default: all.
    rails: Option<Vec<u16>>,
    /// The share of each sending NIC's speed.
    load: Text<Probability>,
    /// For how long flows keep starting.
    duration: Text<Nanos>,
    /// The share of flows that is no larger than each size, such as `{10KB: 50%, 30MB: 100%}`, joined by straight
    /// lines.
    #[schemars(with = "String")]
    sizes: BTreeMap<Text<Bytes>, Text<Probability>>,
    /// Default: 3.
    priority: Option<u8>,
    /// Default: `0s`.
    start: Option<Text<Nanos>>,
    /// Of the random draws.
    seed: Option<u64>,
}

/// Points of a cumulative distribution, joined by straight lines: a size, and its share.
struct Sizes(Vec<(f64, f64)>);

impl Entry {
    /// Each NIC sends to the NIC in the same place on another host. `usual_seed` tells entries apart.
    pub(super) fn draw(
        self,
        routes: &Routes,
        default_seed: u64,
        room: usize,
    ) -> Result<Vec<Flow>, Invalid> {
        let rails = self.rails.as_deref();
        let senders = hosts_named(routes, &self.hosts, rails)?;
        let receivers = hosts_named(routes, self.to.as_ref().unwrap_or(&self.hosts), rails)?;
        let (sizes, priority) = (Sizes::new(&self.sizes)?, self.priority.unwrap_or(ROCE_PRIORITY));
        let start = self.start.map_or(0, |start| start.0.0);
        let end = Nanos(start.saturating_add(self.duration.0.0));
        self.sizes.keys().try_for_each(|size| check_traffic(size.0, priority, end))?;
        if !(1..=Probability::CERTAIN.0).contains(&self.load.0.0) {
            return Err(invalid!("a load of {} is outside 0% to 100%", self.load.0));
        }
        let (mut rng, mut flows) =
            (Xoshiro256PlusPlus::seed_from_u64(self.seed.unwrap_or(default_seed)), Vec::new());
        for (nics, (place, &from)) in
            senders.iter().flat_map(|nics| nics.iter().enumerate().map(move |nic| (nics, nic)))
        {
            let speed = routes
                .topology()
                .link_of(from)
                .speed
                .ok_or("a load needs the `speed` of the hosts' links")?;
            let mean_gap = 8e9 * sizes.mean() / (self.load.0.as_fraction() * speed.0 as f64);
            let mut time = start as f64;
            loop {
                time -= mean_gap * (1.0 - rng.random::<f64>()).ln();
                if time >= end.0 as f64 {
                    break;
                }
                let to = another(&receivers, nics, place, &mut rng)
                    .ok_or("it needs another host to send to")?;
                check_route(routes, from, to)?;
                if flows.len() == room {
                    return Err("that is too many flows: shorten the `duration`".into());
                }
                let size = sizes.at(rng.random());
                flows.push(Flow {
                    priority,
                    start: Nanos(time as u64),
                    ..Flow::new(from, to, size)
                });
            }
        }
        flows.sort_by_key(|flow| flow.start);
        if flows.is_empty() {
            Err("no flow arrives in that time: raise the `load` or the `duration`".into())
        } else {
            Ok(flows)
        }
    }
}

fn another(
    hosts: &[Vec<PortId>],
    own: &[PortId],
    place: usize,
    rng: &mut impl Rng,
) -> Option<PortId> {
    let draws = std::iter::repeat_with(|| &hosts[rng.random_range(0..hosts.len())]);
    let mut draws = draws.take(if hosts.len() == 1 { 1 } else { usize::MAX });
    draws.find(|nics| **nics != own).map(|nics| nics[place % nics.len()])
}

impl Sizes {
    /// No flow is smaller than the first size.
    fn new(given: &BTreeMap<Text<Bytes>, Text<Probability>>) -> Result<Self, Invalid> {
        if !given.values().is_sorted() || given.values().last() != Some(&Text(Probability::CERTAIN))
        {
            return Err(
                "`sizes` gives the share of flows up to each size, so it must rise to 100%".into(),
            );
        }
        let points = given.iter().map(|(size, share)| (size.0.0 as f64, share.0.as_fraction()));
        Ok(Self(points.clone().take(1).map(|(size, _)| (size, 0.0)).chain(points).collect()))
    }

    fn mean(&self) -> f64 {
        self.0.windows(2).map(|ends| (ends[1].1 - ends[0].1) * ends[0].0.midpoint(ends[1].0)).sum()
    }

    /// `share` is at least 0 and below 1.
    fn at(&self, share: f64) -> Bytes {
        let above = self.0.partition_point(|&(_, reached)| reached <= share);
        let ((small, from), (large, to)) = (self.0[above - 1], self.0[above]);
        Bytes((small + (large - small) * (share - from) / (to - from)) as u64)
    }
}
