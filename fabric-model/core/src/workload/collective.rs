//! What a collective puts on the fabric. Traffic between ranks of one host stays off it.

use serde::{Deserialize, Serialize};

use super::Job;
use crate::{topology::PortId, units::Bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
}

/// What one queue pair sends in each step of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: PortId,
    pub to: PortId,
    pub message: Bytes,
    /// The first is sent when the step begins; each other one waits until this transfer is fed.
    pub messages: u32,
    /// The transfer, by its place in the job's list, that may send one more message each time
    /// one of these has wholly arrived.
    pub feeds: Option<usize>,
}

impl Job {
    pub fn transfers(&self) -> Vec<Transfer> {
        let laps = self.hosts.len() as u32 - 1;
        match self.collective {
            Collective::AllReduce => self.rings(2 * laps),
            Collective::AllGather | Collective::ReduceScatter => self.rings(laps),
            Collective::AllToAll => self.all_pairs(),
        }
    }

    pub(super) fn connection_count(&self) -> usize {
        let peers = match self.collective {
            Collective::AllToAll => self.ranks() - self.hosts[0].len(),
            _ => 1,
        };
        self.ranks().saturating_mul(peers).saturating_mul(self.queue_pairs as usize)
    }

    fn ranks(&self) -> usize {
        self.hosts.len() * self.hosts[0].len()
    }

    /// Every message is one rank's share of the whole, split over the queue pairs.
    fn message(&self) -> Bytes {
        Bytes(self.size.0.div_ceil(self.ranks() as u64 * u64::from(self.queue_pairs)))
    }

    /// A ring through the hosts for each rail and queue pair.
    fn rings(&self, messages: u32) -> Vec<Transfer> {
        let hosts = self.hosts.len();
        let mut transfers = Vec::new();
        for rail in 0..self.hosts[0].len() {
            for _ in 0..self.queue_pairs {
                let first = transfers.len();
                transfers.extend((0..hosts).map(|host| Transfer {
                    from: self.hosts[host][rail],
                    to: self.hosts[(host + 1) % hosts][rail],
                    message: self.message(),
                    messages,
                    feeds: Some(first + (host + 1) % hosts),
                }));
            }
        }
        transfers
    }

    /// Each rank sends to all the others at once, starting from the next host.
    fn all_pairs(&self) -> Vec<Transfer> {
        let mut transfers = Vec::new();
        for (host, ranks) in self.hosts.iter().enumerate() {
            let others = || self.hosts[host + 1..].iter().chain(&self.hosts[..host]).flatten();
            for (&from, &to) in ranks.iter().flat_map(|from| others().map(move |to| (from, to))) {
                let transfer =
                    Transfer { from, to, message: self.message(), messages: 1, feeds: None };
                transfers.extend(std::iter::repeat_n(transfer, self.queue_pairs as usize));
            }
        }
        transfers
    }
}
