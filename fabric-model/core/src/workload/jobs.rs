//! Jobs, as people write them.

use std::collections::HashSet;

use serde::Deserialize;

use super::{
    Collective, Job, MAX_CONNECTIONS, MAX_START, ROCE_PRIORITY, check_route, check_traffic, nics_of,
};
use crate::{
    hostlist::Hostlist,
    input::{InputError, Source},
    routes::Routes,
    topology::PortId,
    units::{Bytes, Nanos},
    yaml::{self, Located, Text, Version, Words},
};

const MAX_STEPS: u32 = 100_000;
const MAX_QUEUE_PAIRS: u32 = 128;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    jobs: Vec<Located<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    hosts: Words,
    /// Which of each host's NICs take part. All of them, if left out.
    rails: Option<Vec<u16>>,
    collective: Collective,
    #[serde(rename = "algorithm")]
    _algorithm: Option<Algorithm>,
    size: Text<Bytes>,
    steps: Option<u32>,
    compute: Option<Text<Nanos>>,
    queue_pairs: Option<u32>,
    priority: Option<u8>,
    start: Option<Text<Nanos>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Algorithm {
    Ring,
}

pub(super) fn parse(source: &Source, routes: &Routes) -> Result<Vec<Job>, InputError> {
    let file: File = yaml::parse(source, "`jobs:`, or a count and a list of flows")?;
    if file.jobs.is_empty() {
        return Err(source.error(1, "the workload has no jobs"));
    }
    let mut jobs = Vec::new();
    let mut names = HashSet::new();
    let mut room = MAX_CONNECTIONS;
    for Located { line, value: entry } in file.jobs {
        let name = entry.name.clone();
        let here = |why: String| source.error(line, format!("job {name}: {why}"));
        if !names.insert(name.clone()) {
            return Err(here("another job has this name".into()));
        }
        let job = entry.into_job(routes).map_err(here)?;
        let too_many = || here(format!("the jobs need more than {MAX_CONNECTIONS} queue pairs"));
        room = room.checked_sub(job.connection_count()).ok_or_else(too_many)?;
        for transfer in job.transfers() {
            check_route(routes, transfer.from, transfer.to).map_err(here)?;
        }
        jobs.push(job);
    }
    Ok(jobs)
}

impl Entry {
    fn into_job(self, routes: &Routes) -> Result<Job, String> {
        let job = Job {
            hosts: self.ranks(routes)?,
            name: self.name,
            collective: self.collective,
            size: self.size.0,
            steps: self.steps.unwrap_or(1),
            compute: self.compute.map_or(Nanos(0), |compute| compute.0),
            queue_pairs: self.queue_pairs.unwrap_or(1),
            priority: self.priority.unwrap_or(ROCE_PRIORITY),
            start: self.start.map_or(Nanos(0), |start| start.0),
        };
        check_traffic(job.size, job.priority, job.start)?;
        if !(1..=MAX_STEPS).contains(&job.steps) {
            return Err(format!("`steps` must be from 1 to {MAX_STEPS}"));
        }
        if !(1..=MAX_QUEUE_PAIRS).contains(&job.queue_pairs) {
            return Err(format!("`queue_pairs` must be from 1 to {MAX_QUEUE_PAIRS}"));
        }
        if job.compute.0.saturating_mul(job.steps.into()) > MAX_START.0 {
            return Err(format!("its steps compute for more than the limit of {MAX_START}"));
        }
        Ok(job)
    }

    fn ranks(&self, routes: &Routes) -> Result<Vec<Vec<PortId>>, String> {
        let Hostlist(names) = self.hosts.0.join(",").parse()?;
        if names.len() < 2 {
            return Err(
                "it needs two hosts or more: traffic inside a host stays off the fabric".into()
            );
        }
        let rail = |nic: &PortId| routes.topology().nic(*nic).map_or(0, |nic| nic.rail);
        let mut seen = HashSet::new();
        let mut hosts: Vec<Vec<PortId>> = Vec::new();
        for name in &names {
            if !seen.insert(name) {
                return Err(format!("host {name} is listed twice"));
            }
            let mut nics = nics_of(routes, name)?.to_vec();
            nics.retain(|nic| self.rails.as_ref().is_none_or(|rails| rails.contains(&rail(nic))));
            nics.sort_by_key(rail);
            if nics.is_empty() {
                return Err(format!("host {name} has no NIC on the rails given"));
            }
            if let Some(first) = hosts.first().filter(|first| first.len() != nics.len()) {
                return Err(format!(
                    "{} has {} NICs and {name} has {}: choose as many on each with `rails`",
                    names[0],
                    first.len(),
                    nics.len(),
                ));
            }
            hosts.push(nics);
        }
        Ok(hosts)
    }
}
