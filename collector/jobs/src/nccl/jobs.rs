//! A workload file from logs.

use weir_formats::yaml;
use weir_model::{
    hostlist::compress,
    input::{InputError, Source},
    units::Bytes,
    workload::Collective,
};

use super::{
    Rank, by_host,
    communicators::{Communicator, Log},
    runs,
};

/// nccl-tests names only the GPUs that it uses, so with fewer than this some may be idle.
const GPUS_OF_A_SERVER: usize = 8;

/// Values that the user gives, which fill in or override the log's.
#[derive(Clone, Copy, Default)]
pub struct Given {
    pub collective: Option<Collective>,
    pub size: Option<Bytes>,
}

/// A workload file, and what was guessed or left out.
pub struct ImportedJobs {
    pub yaml: String,
    pub notes: Vec<String>,
}

/// One communicator that may become a job.
struct Draft {
    /// Or what is wrong with them.
    ranks: Result<Vec<Rank>, String>,
    collective: Option<Collective>,
    size: Option<u64>,
    gpus_of_a_host: usize,
}

/// A job for each communicator that spans hosts, running the call that moved most bytes.
pub fn import(logs: &[Source], given: Given) -> Result<ImportedJobs, InputError> {
    let file = logs.first().map_or("", Source::name).to_owned();
    let refuse = |message: String| InputError { file, line: None, message };
    let log = Log::read(logs);
    let mut drafts = of_nccl_tests(logs, &log, given);
    if drafts.is_empty() {
        drafts = of_communicators(&log, given);
    }
    if drafts.is_empty() {
        let why =
            "no rank is named here: run with NCCL_DEBUG=INFO, or give the output of nccl-tests";
        return Err(refuse(why.to_owned()));
    }
    let (mut yaml, mut notes) = (String::new(), Vec::new());
    for (draft, number) in drafts.into_iter().zip(1..) {
        let name = format!("nccl-{number}");
        match draft.into_yaml(given) {
            Ok((job, note)) => {
                yaml += &format!("  - name: {name}\n{job}");
                yaml.extend(log.queue_pairs.map(|count| format!("    queue_pairs: {count}\n")));
                notes.extend(note.map(|note| format!("{name} {note}")));
            }
            Err(why) => notes.push(format!("{name} {why}")),
        }
    }
    if yaml.is_empty() {
        return Err(refuse(notes.join("; ")));
    }
    Ok(ImportedJobs { yaml: format!("version: 1\njobs:\n{yaml}"), notes })
}

/// It lists every rank, where NCCL's own lines may be those of one host. The first run counts.
fn of_nccl_tests(logs: &[Source], log: &Log, given: Given) -> Vec<Draft> {
    let Some(run) = logs.iter().flat_map(runs).next() else { return Vec::new() };
    let logged = log.communicators.iter().find_map(|communicator| heaviest(communicator, given));
    let draft = |ranks| Draft {
        ranks,
        collective: run.collective().or(logged.map(|(collective, _)| collective)),
        size: run.largest().map(|row| row.size).or(logged.map(|(_, size)| size)),
        gpus_of_a_host: GPUS_OF_A_SERVER,
    };
    run.groups().map_or_else(
        |why| vec![draft(Err(why.into()))],
        |groups| groups.into_iter().map(Ok).map(draft).collect(),
    )
}

fn of_communicators(log: &Log, given: Given) -> Vec<Draft> {
    let ranks = log.communicators.iter().flat_map(|communicator| communicator.ranks.values());
    let last_gpu = ranks.filter_map(|rank| rank.gpu).max();
    let draft = |communicator: &Communicator| {
        let Communicator { size, ranks, is_ambiguous, .. } = communicator;
        let (collective, bytes) = heaviest(communicator, given).unzip();
        let ranks = if *is_ambiguous {
            Err("is several communicators, which these logs do not tell apart".to_owned())
        } else if ranks.len() as u64 != *size {
            Err(format!(
                "has {size} ranks, of which the logs have {}: give every host's log",
                ranks.len()
            ))
        } else {
            Ok(ranks.values().cloned().collect())
        };
        // One GPU uses one NIC, however many its host has.
        let gpus_of_a_host = last_gpu.map_or(0, |last| (last as usize).saturating_add(1).max(2));
        Draft { ranks, collective, size: bytes, gpus_of_a_host }
    };
    let mut communicators = Vec::from_iter(&log.communicators);
    communicators.sort_by_key(|communicator| &communicator.ranks);
    communicators.into_iter().map(draft).collect()
}

/// The call that is asked for, or else that which moved most bytes, with its largest size.
fn heaviest(communicator: &Communicator, given: Given) -> Option<(Collective, u64)> {
    let calls = communicator
        .calls
        .iter()
        .filter(|(call, _)| given.collective.is_none_or(|it| it == **call));
    calls.max_by_key(|(_, (all, _))| all).map(|(&collective, &(_, largest))| (collective, largest))
}

impl Draft {
    /// Its keys, and what was guessed.
    fn into_yaml(self, given: Given) -> Result<(String, Option<&'static str>), String> {
        let ranks = self.ranks?;
        let (hosts, gpus): (Vec<_>, Vec<_>) = by_host(&ranks).into_iter().unzip();
        if hosts.len() < 2 {
            return Err("is inside one host, and puts nothing on the fabric".to_owned());
        }
        let collective = given.collective.or(self.collective).ok_or(
            "does not say which collective it runs: give --collective, or log with NCCL_DEBUG_SUBSYS=INIT,COLL",
        )?;
        let size = given.size.or(self.size.map(Bytes)).filter(|size| size.0 > 0);
        let size = size.ok_or("does not say how much it sends: give --size")?;
        let hosts = yaml::scalar(&compress(&hosts)).to_string();
        let job = format!("    hosts: {hosts}\n    collective: {collective}\n    size: {size}\n");
        Ok(if gpus[0].len() < self.gpus_of_a_host {
            let note =
                "uses few GPUs of each host, and each is taken to have the rail of its own number";
            (format!("{job}    rails: {:?}\n", gpus[0]), Some(note))
        } else {
            (job, None)
        })
    }
}
