//! `weir workload`.

use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;
use weir_api::{Exit, Failure};
use weir_formats::read_lossy;
use weir_jobs::nccl;
use weir_model::{units::Bytes, workload::Collective};

use crate::{context::Context, output::note};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the jobs that NCCL's logs, or the output of nccl-tests, describe
    Import {
        /// Every host's, from a run with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL
        #[arg(required = true, value_name = "LOG")]
        logs: Vec<PathBuf>,
        /// Such as all-reduce [default: the call that moved most bytes]
        #[arg(long)]
        collective: Option<Collective>,
        /// [default: its largest call's]
        #[arg(long)]
        size: Option<Bytes>,
    },
}

pub(crate) fn run(
    Command::Import { logs, collective, size }: Command,
    context: &Context,
) -> Result<Exit, Failure> {
    let logs = logs.iter().map(|file| read_lossy(file)).collect::<Result<Vec<_>, _>>()?;
    let nccl::ImportedJobs { yaml, notes } = nccl::import(&logs, nccl::Given { collective, size })?;
    notes.iter().for_each(|text| note("note", text));
    context.print(|| json!({"yaml": yaml, "notes": notes}), || yaml.trim_end().to_owned());
    Ok(Exit::Done)
}
