//! The culprits' fair levels, as caps on the finest lever that each has.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
};

use weir_model::{
    hostlist::compress,
    meter::{Measure, Window},
    plan::{Change, Part, Plan, Setting, Target, Value, nearest_nic_cap},
    reading::Snapshot,
    topology::PortId,
    units::Timestamp,
};
use weir_orchestrator::{Network, brake::Diagnosis};

/// The caps, by the NIC or the switch port that is capped.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Caps(BTreeMap<PortId, Cap>);

#[derive(Clone, Debug, PartialEq)]
struct Cap {
    target: Target,
    /// In Mb/s, as is the next. 0 is no limit.
    old: u32,
    new: u32,
}

impl Caps {
    /// Chooses the caps, and says what is left alone and why. No cap is below `floor`, a share of its port's speed.
    pub(super) fn of(
        diagnosis: &Diagnosis,
        network: &Network,
        snapshot: &Snapshot,
        floor: f64,
    ) -> (Self, Vec<String>) {
        let (topology, mut levers) = (network.topology(), BTreeMap::new());
        for device in snapshot
            .readings
            .iter()
            .map(|reading| &reading.device)
            .filter(|device| device.undoes_itself)
        {
            for (port, info) in topology.described(device) {
                let target =
                    || Target { device: device.name.clone(), part: Part::Port(info.name.clone()) };
                levers.extend(
                    info.rate_cap_mbps.map(|old| (port, Cap { target: target(), old, new: old })),
                );
            }
        }
        let (mut caps, mut beyond_reach) = (Self::default(), BTreeSet::new());
        for (&nic, &level) in &diagnosis.culprits {
            let own = levers.contains_key(&nic).then_some((nic, level));
            match own
                .or_else(|| diagnosis.shaper_for(network, nic, |port| levers.contains_key(&port)))
            {
                Some((port, bits)) => caps.put(network, port, &levers[&port], bits, floor),
                None => _ = beyond_reach.insert(&topology.device_of(nic).name),
            }
        }
        let why = "culprits with no class rate, and no shaper that they alone cross, behind an agent that allows `rate`";
        let left_alone = (!beyond_reach.is_empty())
            .then(|| format!("{}: {why}", compress(&Vec::from_iter(beyond_reach))));
        (caps, left_alone.into_iter().collect())
    }

    /// Unless it would limit nothing.
    fn put(&mut self, network: &Network, port: PortId, lever: &Cap, bits: f64, floor: f64) {
        let held = |mbps: u32| {
            if network.topology().is_nic(port) { nearest_nic_cap(mbps) } else { mbps.max(1) }
        };
        let least = (floor * network.speed(port) / 1e6).ceil() as u32;
        let new = ((bits / 1e6) as u32..).take(2_000_000).map(held).find(|&mbps| mbps >= least);
        let unlimited = if lever.old == 0 { network.speed(port) / 1e6 } else { lever.old.into() };
        if let Some(new) =
            new.filter(|_| bits / 1e6 < unlimited).filter(|&new| f64::from(new) < unlimited)
        {
            self.0.insert(port, Cap { new, ..lever.clone() });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These, and those of a later diagnosis, which takes these for what was there.
    pub(super) fn tightened(&self, later: Self) -> Self {
        let mut both = self.clone();
        for (port, cap) in later.0 {
            both.0.entry(port).and_modify(|own| own.new = own.new.min(cap.new)).or_insert(cap);
        }
        both
    }

    pub(super) fn scaled(
        &self,
        network: &Network,
        factor: impl Fn(PortId) -> f64,
        floor: f64,
    ) -> Self {
        let mut scaled = Self::default();
        self.0.iter().for_each(|(&port, cap)| {
            scaled.put(network, port, cap, 1e6 * f64::from(cap.new) * factor(port), floor)
        });
        scaled
    }

    /// How much of its cap a port uses. One that was not read is taken to use all.
    pub(super) fn use_of(&self, port: PortId, window: &Window) -> f64 {
        window
            .mean(port, Measure::Bits)
            .zip(self.0.get(&port))
            .map_or(1.0, |(bits, cap)| bits / 1e6 / f64::from(cap.new))
    }

    pub(super) fn highest_use(&self, window: &Window) -> f64 {
        self.0.keys().map(|&port| self.use_of(port, window)).fold(0.0, f64::max)
    }

    pub(super) fn plan(
        &self,
        network: &Network,
        reason: &str,
        expires: Timestamp,
        max_wave: Option<NonZeroUsize>,
    ) -> Plan {
        let mut devices: BTreeMap<_, Vec<Change>> = BTreeMap::new();
        for (&port, Cap { target, old, new }) in &self.0 {
            let change = Change::new(
                target.clone(),
                Setting::RateCapMbps,
                [*old, *new].map(|mbps| Some(Value::Number(mbps))),
                reason.to_owned(),
            );
            devices
                .entry(network.topology()[port].device)
                .or_default()
                .push(Change { expires: Some(expires), ..change });
        }
        Plan::by_site(
            devices
                .into_iter()
                .map(|(device, changes)| (&network.topology()[device].site, changes)),
            max_wave,
        )
    }

    pub(super) fn describe(&self) -> String {
        let devices: BTreeSet<&String> = self.0.values().map(|cap| &cap.target.device).collect();
        let rates = || self.0.values().map(|cap| cap.new);
        let (low, high) = (rates().min().unwrap_or(0), rates().max().unwrap_or(0));
        let range = if low == high { low.to_string() } else { format!("{low} to {high}") };
        format!("{} at {range} Mb/s", compress(&Vec::from_iter(devices)))
    }
}
