//! A job's host files and NCCL environment.

use weir_model::{input::Invalid, invalid};

use super::Launch;

impl Launch {
    /// Each file's ending and its text. A host's name that a launcher would misread is an error.
    pub fn files(&self) -> Result<[(&'static str, String); 3], Invalid> {
        let is_plain = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if let Some(name) = self.hosts.iter().chain([&self.name]).find(|name| !is_plain(name)) {
            return Err(invalid!("the name {name:?} is not a plain word"));
        }
        let Self { hosts, ranks_on_a_host: ranks, queue_pairs, offset, .. } = self;
        let for_slurm = hosts.iter().map(|host| format!("{host}\n").repeat(*ranks)).collect();
        let for_mpi = hosts.iter().map(|host| format!("{host} slots={ranks}\n")).collect();
        let mut environment = format!("export NCCL_IB_QPS_PER_CONNECTION={queue_pairs}\n");
        if *queue_pairs > 1 {
            environment += "export NCCL_IB_SPLIT_DATA_ON_QPS=1\n";
        }
        if *ranks > 1 {
            environment += "export NCCL_CROSS_NIC=0\n";
        }
        if offset.0 > 0 {
            environment += &format!(
                "# Begin the first step {offset:#} later than planned, so that this job sends while others compute.\n"
            );
        }
        Ok([("slurm-hosts", for_slurm), ("mpi-hosts", for_mpi), ("env", environment)])
    }
}
