//! Jobs from what NCCL (`NCCL_DEBUG=INFO`) and nccl-tests print.

mod errors;

use std::collections::{BTreeMap, HashMap};

use weir_model::{
    hostlist::compress,
    input::{InputError, Source},
    units::Bytes,
    workload::Collective,
    yaml,
};

pub use self::errors::{TransportError, first_error};

/// By `ncclDataType_t`.
const BYTES_IN_AN_ELEMENT: [u64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];
/// As NCCL names each call, and as nccl-tests names its program.
const NAMES: [(&str, &str, Collective); 6] = [
    ("AllReduce:", "all_reduce_perf", Collective::AllReduce),
    ("AllGather:", "all_gather_perf", Collective::AllGather),
    ("ReduceScatter:", "reduce_scatter_perf", Collective::ReduceScatter),
    ("Broadcast:", "broadcast_perf", Collective::Broadcast),
    ("AlltoAll:", "alltoall_perf", Collective::AllToAll),
    ("Send:", "sendrecv_perf", Collective::SendRecv),
];

/// For a log that does not say, or in place of what it says.
#[derive(Clone, Copy, Default)]
pub struct Given {
    pub collective: Option<Collective>,
    pub size: Option<Bytes>,
}

/// A workload file, and what was guessed or left out.
pub struct ImportedJobs {
    /// What nccl-tests measured at its largest size, in place.
    pub measured: Option<Measured>,
    pub yaml: String,
    pub notes: Vec<String>,
}

/// Bandwidths are in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measured {
    pub size: u64,
    pub algorithm_bandwidth: f64,
    pub bus_bandwidth: f64,
}

#[derive(Default)]
struct Log<'a> {
    /// By `commId`. Old versions print none, and go by their size.
    communicators: BTreeMap<String, Communicator<'a>>,
    /// By process and address.
    handles: HashMap<(&'a str, &'a str), (String, u64)>,
    queue_pairs: Option<u64>,
    /// These three are nccl-tests' own.
    listed_ranks: BTreeMap<u64, &'a str>,
    program: Option<Collective>,
    largest_row: Option<Measured>,
}

#[derive(Default)]
struct Communicator<'a> {
    size: u64,
    /// Each rank's host, and its GPU there.
    ranks: BTreeMap<u64, (&'a str, Option<u64>)>,
    /// The bytes of all calls, and of the largest.
    calls: BTreeMap<Collective, (u64, u64)>,
}

/// A job for each communicator that spans hosts, running the call that moved most bytes.
pub fn import(logs: &[Source], given: Given) -> Result<ImportedJobs, InputError> {
    let mut log = Log::default();
    for source in logs {
        let mut bandwidth_column = None;
        source.text().lines().for_each(|line| log.read(line, &mut bandwidth_column));
    }
    let refuse = |why: &str| InputError {
        file: logs.first().map_or("", Source::name).to_owned(),
        line: None,
        message: why.to_owned(),
    };
    if log.communicators.is_empty() && !log.listed_ranks.is_empty() {
        let ranks = log.listed_ranks.iter().map(|(&rank, &host)| (rank, (host, None))).collect();
        log.communicators.insert(
            String::new(),
            Communicator { size: log.listed_ranks.len() as u64, ranks, calls: BTreeMap::new() },
        );
    }
    if log.communicators.is_empty() {
        return Err(refuse(
            "no rank is named here: run with NCCL_DEBUG=INFO, or give the output of nccl-tests",
        ));
    }
    let mut imported =
        ImportedJobs { measured: log.largest_row, yaml: String::new(), notes: Vec::new() };
    let mut communicators: Vec<_> = log.communicators.values().collect();
    communicators.sort_by_key(|communicator| &communicator.ranks);
    for (communicator, number) in communicators.into_iter().zip(1..) {
        log.add_job(communicator, &format!("nccl-{number}"), given, &mut imported);
    }
    if imported.yaml.is_empty() {
        return Err(refuse(&imported.notes.join("; ")));
    }
    Ok(ImportedJobs { yaml: format!("version: 1\njobs:\n{}", imported.yaml), ..imported })
}

impl<'a> Log<'a> {
    /// A launcher may put anything before a line, and ranks' lines are mixed.
    fn read(&mut self, line: &'a str, bandwidth_column: &mut Option<usize>) {
        if let Some((prefix, message)) = line.split_once(" NCCL INFO ") {
            process_in(prefix)
                .into_iter()
                .for_each(|(process, host)| _ = self.read_message(process, host, message));
            return;
        }
        let line = line.rsplit_once(">:").map_or(line, |(_, rest)| rest);
        let words: Vec<&str> = line.split_whitespace().collect();
        match words[..] {
            ["#", "Rank", ..] => {
                self.listed_ranks.extend(number_after(&words, "Rank").zip(after(&words, "on")))
            }
            ["#", "Collective", "test", "starting:", program] => {
                self.program = NAMES
                    .iter()
                    .find(|(_, name, _)| *name == program)
                    .map(|&(.., collective)| collective)
            }
            ["#", "size", ..] => {
                *bandwidth_column =
                    words.iter().rposition(|&word| word == "algbw").map(|place| words.len() - place)
            }
            _ => {
                // Counted from the right, since old versions leave a column empty.
                let row = bandwidth_column.and_then(|column| {
                    let figure = |place: usize| {
                        words.get(words.len().checked_sub(place)?)?.parse::<f64>().ok()
                    };
                    Some(Measured {
                        size: words.first()?.parse().ok()?,
                        algorithm_bandwidth: 1e9 * figure(column)?,
                        bus_bandwidth: 1e9 * figure(column - 1)?,
                    })
                });
                self.largest_row =
                    self.largest_row.into_iter().chain(row).max_by_key(|row| row.size);
            }
        }
    }

    fn read_message(&mut self, process: &'a str, host: &'a str, message: &'a str) -> Option<()> {
        let words: Vec<&str> = message.split_whitespace().collect();
        if words.first() == Some(&"NCCL_IB_QPS_PER_CONNECTION") {
            self.queue_pairs = words.last()?.trim_end_matches('.').parse().ok();
            return Some(());
        }
        let handle = (process, after(&words, "comm")?);
        if message.contains("Init COMPLETE") {
            let (rank, size) = number_after(&words, "rank").zip(number_after(&words, "nranks"))?;
            let id = after(&words, "commId").map_or(size.to_string(), str::to_owned);
            let communicator = self
                .communicators
                .entry(id.clone())
                .or_insert(Communicator { size, ..Communicator::default() });
            communicator.ranks.insert(
                rank,
                (host, number_after(&words, "nvmlDev").or(number_after(&words, "cudaDev"))),
            );
            self.handles.insert(handle, (id, size));
            return Some(());
        }
        let &(.., collective) = NAMES.iter().find(|(call, ..)| words.first() == Some(call))?;
        let (id, ranks) = self.handles.get(&handle)?;
        let element = BYTES_IN_AN_ELEMENT.get(number_after(&words, "datatype")? as usize)?;
        // These count one rank's share, and nccl-tests' size is the whole.
        let is_shared = matches!(
            collective,
            Collective::AllGather | Collective::ReduceScatter | Collective::AllToAll
        );
        let bytes = number_after(&words, "count")?
            .checked_mul(*element)?
            .checked_mul(if is_shared { *ranks } else { 1 })?;
        let (all, largest) = self.communicators.get_mut(id)?.calls.entry(collective).or_default();
        (*all, *largest) = (all.saturating_add(bytes), bytes.max(*largest));
        Some(())
    }

    fn add_job(
        &self,
        communicator: &Communicator<'_>,
        name: &str,
        given: Given,
        imported: &mut ImportedJobs,
    ) {
        let mut note = |text: String| imported.notes.push(format!("{name} {text}"));
        let Communicator { size: ranks, ranks: known, calls } = communicator;
        let mut hosts: Vec<&str> = Vec::new();
        known
            .values()
            .for_each(|&(host, _)| hosts.extend((!hosts.contains(&host)).then_some(host)));
        if known.len() as u64 != *ranks {
            return note(format!(
                "has {ranks} ranks, of which the logs have {}: give every host's log",
                known.len()
            ));
        }
        if hosts.len() < 2 {
            return note("is inside one host, and puts nothing on the fabric".to_owned());
        }
        let heaviest = calls.iter().max_by_key(|(_, (all, _))| all);
        let stated =
            given.collective.or(heaviest.map(|(&collective, _)| collective)).or(self.program);
        // Only an all-reduce has a bus bandwidth above its algorithm's.
        let by_bandwidth = self
            .largest_row
            .filter(|row| row.bus_bandwidth > 1.1 * row.algorithm_bandwidth)
            .map(|_| Collective::AllReduce);
        let Some(collective) = stated.or(by_bandwidth) else {
            return note("does not say which collective it runs: give --collective, or log with NCCL_DEBUG_SUBSYS=INIT,COLL".to_owned());
        };
        let logged = calls
            .get(&collective)
            .map(|&(_, largest)| largest)
            .or(self.largest_row.map(|row| row.size));
        let Some(size) = given.size.or(logged.map(Bytes)).filter(|size| size.0 > 0) else {
            return note("does not say how much it sends: give --size".to_owned());
        };
        let mut job = format!(
            "  - name: {name}\n    hosts: {}\n    collective: {collective}\n    size: {size}\n",
            yaml::scalar(&compress(&hosts))
        );
        let gpus: Option<Vec<u64>> =
            known.values().filter(|&&(host, _)| host == hosts[0]).map(|&(_, gpu)| gpu).collect();
        if let Some(gpus) = gpus.filter(|gpus| gpus.len() < self.most_gpus()) {
            note("uses only some GPUs of each host, and each is taken to have the rail of its own number".to_owned());
            job += &format!("    rails: {gpus:?}\n");
        }
        job.extend(self.queue_pairs.map(|count| format!("    queue_pairs: {count}\n")));
        imported.yaml += &job;
    }

    fn most_gpus(&self) -> usize {
        let gpus = self
            .communicators
            .values()
            .flat_map(|communicator| communicator.ranks.values())
            .filter_map(|&(_, gpu)| gpu);
        gpus.max().map_or(0, |last| (last as usize).saturating_add(1))
    }
}

fn after<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.get(words.iter().position(|&word| word == key)? + 1).copied()
}

fn number_after(words: &[&str], key: &str) -> Option<u64> {
    after(words, key)?.parse().ok()
}

/// From the last `HOST:PID:THREAD` before a message: the process, and its host.
fn process_in(prefix: &str) -> Option<(&str, &str)> {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    prefix.split_whitespace().rev().find_map(|word| {
        let (process, _) = word.rsplit_once(':').filter(|(_, thread)| is_number(thread))?;
        let (before, _) = process.rsplit_once(':').filter(|(_, id)| is_number(id))?;
        Some((process, before.rsplit([':', ']', '>']).next().filter(|host| !is_number(host))?))
    })
}
