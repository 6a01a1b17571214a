//! The communicators in logs made with `NCCL_DEBUG=INFO`, and the calls on each.

use std::collections::{BTreeMap, HashMap};

use weir_model::{input::Source, workload::Collective};

use super::{NAMES, Rank, after, lines, number_after, process_in};

/// By `ncclDataType_t`.
const BYTES_IN_AN_ELEMENT: [u64; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

/// A host and a process id.
type Process = (String, u64);

#[derive(Default)]
pub(super) struct Log {
    pub(super) communicators: Vec<Communicator>,
    pub(super) queue_pairs: Option<u64>,
    /// The places of the communicators, by what all their ranks print alike.
    by_identity: HashMap<(Origin, u64), usize>,
    /// And by a process's address for them.
    handles: HashMap<(Process, String), usize>,
    /// How many communicators of each origin a GPU of a process has joined.
    joined: HashMap<(Process, Option<u64>, Origin), u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    /// The `commId`, which the oldest versions lack, and the size.
    Created(Option<String>, u64),
    /// The parent's place if the logs have it, and the colour.
    Split(Option<usize>, Option<u64>),
}

#[derive(Default)]
pub(super) struct Communicator {
    pub(super) size: u64,
    pub(super) ranks: BTreeMap<u64, Rank>,
    /// Two GPUs claim one rank, so it is really several that the logs do not tell apart.
    pub(super) is_ambiguous: bool,
    /// The bytes of all calls, and of the largest.
    pub(super) calls: BTreeMap<Collective, (u64, u64)>,
}

impl Log {
    pub(super) fn read(logs: &[Source]) -> Self {
        let mut log = Self::default();
        for line in logs.iter().flat_map(lines) {
            if let Some((prefix, message)) = line.split_once(" NCCL INFO ")
                && let Some((host, id)) = process_in(prefix)
            {
                log.read_message((host.to_owned(), id), message);
            }
        }
        log
    }

    fn read_message(&mut self, process: Process, message: &str) -> Option<()> {
        let words = Vec::from_iter(message.split_whitespace());
        if words.first() == Some(&"NCCL_IB_QPS_PER_CONNECTION") {
            self.queue_pairs = words.last()?.trim_end_matches('.').parse().ok();
            return Some(());
        }
        let handle = (process, after(&words, "comm")?.to_owned());
        if message.contains("Init COMPLETE") {
            return self.join(handle, &words);
        }
        let &(.., collective) = NAMES.iter().find(|(call, ..)| words.first() == Some(call))?;
        let communicator = &mut self.communicators[*self.handles.get(&handle)?];
        let element = BYTES_IN_AN_ELEMENT.get(number_after(&words, "datatype")? as usize)?;
        // These count one rank's share, and nccl-tests' size is the whole.
        let is_shared = matches!(
            collective,
            Collective::AllGather | Collective::ReduceScatter | Collective::AllToAll
        );
        let bytes = number_after(&words, "count")?
            .checked_mul(*element)?
            .checked_mul(if is_shared { communicator.size } else { 1 })?;
        let (all, largest) = communicator.calls.entry(collective).or_default();
        (*all, *largest) = (all.saturating_add(bytes), bytes.max(*largest));
        Some(())
    }

    fn join(&mut self, handle: (Process, String), words: &[&str]) -> Option<()> {
        let (rank, size) = number_after(words, "rank").zip(number_after(words, "nranks"))?;
        let gpu = number_after(words, "nvmlDev").or(number_after(words, "cudaDev"));
        let identity = self.identity(&handle.0, gpu, size, words);
        let place = *self.by_identity.entry(identity).or_insert(self.communicators.len());
        if place == self.communicators.len() {
            self.communicators.push(Communicator { size, ..Communicator::default() });
        }
        let (communicator, own) =
            (&mut self.communicators[place], Rank { host: handle.0.0.clone(), gpu });
        let other = communicator.ranks.insert(rank, own.clone());
        communicator.is_ambiguous |=
            other.is_some_and(|other| other != own) || size != communicator.size;
        self.handles.insert(handle, place);
        Some(())
    }

    /// Its origin, and which of the communicators with that origin it is.
    fn identity(
        &mut self,
        process: &Process,
        gpu: Option<u64>,
        size: u64,
        words: &[&str],
    ) -> (Origin, u64) {
        let mut count = |origin: Origin| {
            let joined = self.joined.entry((process.clone(), gpu, origin)).or_default();
            *joined += 1;
            *joined
        };
        let Some(address) = after(words, "parent") else {
            let origin = Origin::Created(after(words, "commId").map(str::to_owned), size);
            return (origin.clone(), count(origin));
        };
        let parent = self.handles.get(&(process.clone(), address.to_owned())).copied();
        let colour = number_after(words, "color");
        // Before 2.24 splits are not numbered. Every rank takes part in one whose colours are small.
        // PyTorch's colours are hashes, and the ranks that it leaves out print nothing.
        let is_hash = parent.is_none_or(|parent| colour >= Some(self.communicators[parent].size));
        let number = number_after(words, "splitCount").or(number_after(words, "childCount"));
        let number =
            number.unwrap_or_else(|| count(Origin::Split(parent, colour.filter(|_| is_hash))));
        (Origin::Split(parent, colour), number)
    }
}
