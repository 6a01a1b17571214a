//! Jobs, as people write them.

use serde::Deserialize;
use weir_model::{
    input::Invalid,
    invalid,
    routes::Routes,
    topology::PortId,
    units::{Bytes, Nanos, ROCE_PRIORITY},
    workload::{Algorithm, Collective, Group, Job, Phase},
};

use crate::{
    workload::{MAX_START, check_traffic, hosts_named, parallelism::Parallelism},
    yaml::{Text, Words},
};

const MAX_STEPS: u32 = 100_000;
const MAX_QUEUE_PAIRS: u32 = 128;
const STORAGE_ROLE: &str = "storage";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) name: String,
    hosts: Words,
    /// Which of each host's NICs take part. All of them, if left out.
    rails: Option<Vec<u16>>,
    collective: Collective,
    #[serde(default)]
    algorithm: Algorithm,
    size: Text<Bytes>,
    storage: Option<Words>,
    #[serde(default)]
    parallelism: Parallelism,
    tensor_size: Option<Text<Bytes>>,
    pipeline_size: Option<Text<Bytes>>,
    expert_size: Option<Text<Bytes>>,
    steps: Option<u32>,
    compute: Option<Text<Nanos>>,
    queue_pairs: Option<u32>,
    priority: Option<u8>,
    start: Option<Text<Nanos>>,
}

impl Entry {
    pub(super) fn into_job(self, routes: &Routes) -> Result<Job, Invalid> {
        let job = Job {
            phases: self.phases(routes)?,
            hosts: self.ranks(routes)?,
            stages: self.parallelism.pipeline,
            name: self.name,
            steps: self.steps.unwrap_or(1),
            compute: self.compute.map_or(Nanos(0), |compute| compute.0),
            priority: self.priority.unwrap_or(ROCE_PRIORITY),
            start: self.start.map_or(Nanos(0), |start| start.0),
        };
        for phase in &job.phases {
            check_traffic(phase.size, job.priority, job.start)?;
            phase.check()?;
        }
        if !(1..=MAX_STEPS).contains(&job.steps) {
            return Err(invalid!("`steps` must be from 1 to {MAX_STEPS}"));
        }
        if self.queue_pairs.is_some_and(|count| !(1..=MAX_QUEUE_PAIRS).contains(&count)) {
            return Err(invalid!("`queue_pairs` must be from 1 to {MAX_QUEUE_PAIRS}"));
        }
        if job.compute.0.saturating_mul(job.steps.into()) > MAX_START.0 {
            return Err(invalid!("its steps compute for more than the limit of {MAX_START}"));
        }
        Ok(job)
    }

    fn phases(&self, routes: &Routes) -> Result<Vec<Phase>, Invalid> {
        let mut hosts = self.ranks(routes)?;
        let phase = |collective, Text(size), groups| Phase {
            collective,
            algorithm: Algorithm::Ring,
            size,
            groups,
            storage: Vec::new(),
            queue_pairs: self.queue_pairs.unwrap_or(1),
        };
        let own = |groups| Phase {
            algorithm: self.algorithm,
            ..phase(self.collective, self.size, groups)
        };
        if self.collective == Collective::Checkpoint {
            let storage = self.storage(routes, &mut hosts)?;
            return Ok(vec![Phase { storage, ..own(vec![hosts]) }]);
        }
        if self.storage.is_some() {
            return Err("only a checkpoint has `storage`".into());
        }
        let mut dimensions = self.parallelism.divide(&hosts)?;
        // Activations go forward, and their gradients back. A ring of two already goes both ways.
        let back = dimensions
            .pipeline
            .iter()
            .filter(|stages| stages.len() > 2)
            .map(|stages| stages.iter().rev().cloned().collect());
        dimensions.pipeline.extend(back.collect::<Vec<Group>>());
        let mut phases = Vec::new();
        for (name, collective, size, groups) in [
            ("tensor", Collective::AllReduce, self.tensor_size, dimensions.tensor),
            ("expert", Collective::AllToAll, self.expert_size, dimensions.expert),
            ("pipeline", Collective::SendRecv, self.pipeline_size, dimensions.pipeline),
        ] {
            if !groups.is_empty() {
                let size = size.ok_or_else(|| {
                    format!("its {name} groups cross the fabric: give `{name}_size`")
                })?;
                phases.push(phase(collective, size, groups));
            }
        }
        phases.extend(Some(own(dimensions.data)).filter(|phase| !phase.groups.is_empty()));
        if phases.is_empty() { Err(ONE_HOST.into()) } else { Ok(phases) }
    }

    fn ranks(&self, routes: &Routes) -> Result<Group, Invalid> {
        let hosts = hosts_named(routes, &self.hosts, self.rails.as_deref())?;
        match hosts.iter().find(|nics| nics.len() != hosts[0].len()) {
            None => Ok(hosts),
            Some(odd) => {
                let [first, other] = [&hosts[0], odd]
                    .map(|nics| (&routes.topology().device_of(nics[0]).name, nics.len()));
                Err(invalid!(
                    "{} has {} NICs and {} has {}: choose as many on each with `rails`",
                    first.0,
                    first.1,
                    other.0,
                    other.1
                ))
            }
        }
    }

    /// The hosts that are named, or else those with the role. With neither, the first writer gathers it.
    fn storage(&self, routes: &Routes, writers: &mut Group) -> Result<Vec<PortId>, Invalid> {
        let topology = routes.topology();
        let is_writer = |nic: &PortId| {
            writers.iter().any(|nics| topology[nics[0]].device == topology[*nic].device)
        };
        if let Some(named) = &self.storage {
            let nics = hosts_named(routes, named, None)?.concat();
            return match nics.iter().find(|nic| is_writer(nic)) {
                Some(&nic) => {
                    Err(invalid!("{} is both a writer and `storage`", topology.device_of(nic).name))
                }
                None => Ok(nics),
            };
        }
        let has_role =
            |nic: &PortId| topology.device_of(*nic).role.as_deref() == Some(STORAGE_ROLE);
        let nics: Vec<PortId> =
            topology.nics().filter(|nic| has_role(nic) && !is_writer(nic)).collect();
        match (nics.is_empty(), writers.len()) {
            (false, _) => Ok(nics),
            (true, 1) => Err(ONE_HOST.into()),
            (true, _) => Ok(writers.remove(0)),
        }
    }
}

const ONE_HOST: &str = "it needs two hosts or more: traffic inside a host stays off the fabric";
