//! The links that a job's traffic may cross.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use weir_model::{
    cluster::Run,
    finding::{CheckTag, Finding},
    routes::Routes,
    topology::{PortId, Topology},
};

/// Both ends of its hosts' links, and of those on the shortest paths within each rail.
pub(super) struct Footprint(pub(super) HashSet<PortId>);

/// Keeps those of the running jobs.
pub struct Footprints {
    routes: Routes,
    by_hosts: HashMap<Vec<String>, Footprint>,
}

impl Footprint {
    pub(super) fn of(routes: &Routes, hosts: &[String]) -> Self {
        let (topology, mut ports) = (routes.topology(), HashSet::new());
        // For each rail, one NIC on each of its leaves.
        let mut rails: BTreeMap<_, BTreeMap<_, PortId>> = BTreeMap::new();
        for nic in hosts.iter().flat_map(|host| topology.nics_of(host)) {
            ports.extend([nic, nic.peer()]);
            rails
                .entry(topology.nic(nic).map(|nic| nic.rail))
                .or_default()
                .insert(topology[nic.peer()].device, nic);
        }
        for (leaves, &to) in
            rails.values().flat_map(|leaves| leaves.values().map(move |to| (leaves, to)))
        {
            let (mut reached, mut ahead) = (
                BTreeSet::from_iter(leaves.keys().copied()),
                Vec::from_iter(leaves.keys().copied()),
            );
            while let Some(switch) = ahead.pop() {
                for port in routes
                    .next_hops(switch, to)
                    .into_iter()
                    .filter(|port| !topology.is_nic(port.peer()))
                {
                    ports.extend([port, port.peer()]);
                    ahead.extend(
                        Some(topology[port.peer()].device).filter(|&next| reached.insert(next)),
                    );
                }
            }
        }
        Self(ports)
    }

    /// Whether the finding's cause, or any of its victims, is on the job's links.
    pub(super) fn is_hit(&self, topology: &Topology, finding: &Finding) -> bool {
        let has = |device: &str, port: Option<&str>| match (
            port.and_then(|port| topology.locate(device, port)),
            topology.find_device(device),
        ) {
            (Some(port), _) => self.0.contains(&port),
            // A host may have other names for its NICs than the topology has.
            (_, Some(id)) => topology
                .ports_of(id)
                .iter()
                .any(|own| self.0.contains(own) && (port.is_none() || topology.is_nic(*own))),
            _ => false,
        };
        has(&finding.device, finding.port.as_deref())
            || finding.affected.iter().any(|port| has(&port.device, Some(&port.port)))
    }
}

impl Footprints {
    pub fn new(topology: Arc<Topology>) -> Self {
        Self { routes: Routes::new(topology), by_hosts: HashMap::new() }
    }

    /// Gives each finding that slows traffic the jobs that ran on its links while it lasted.
    pub fn name_jobs<'a>(
        &mut self,
        findings: impl IntoIterator<Item = &'a mut Finding>,
        runs: &[&Run],
    ) {
        let wanted: HashSet<&Vec<String>> = runs.iter().map(|run| &run.hosts).collect();
        self.by_hosts.retain(|hosts, _| wanted.contains(hosts));
        for finding in
            findings.into_iter().filter(|finding| finding.check.has(CheckTag::SlowsTraffic))
        {
            let mut jobs = Vec::new();
            for run in runs
                .iter()
                .filter(|run| finding.until.is_none_or(|until| run.overlaps(finding.since, until)))
            {
                if !self.by_hosts.contains_key(&run.hosts) {
                    self.by_hosts
                        .insert(run.hosts.clone(), Footprint::of(&self.routes, &run.hosts));
                }
                jobs.extend(
                    self.by_hosts[&run.hosts]
                        .is_hit(self.routes.topology(), finding)
                        .then(|| run.label()),
                );
            }
            jobs.dedup();
            if !jobs.is_empty() {
                finding
                    .evidence
                    .insert(0, format!("Jobs on its links: {}", crate::words::some_of(&jobs)));
            }
            finding.jobs = jobs;
        }
    }
}
