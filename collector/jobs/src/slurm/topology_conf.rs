//! Keeps Slurm's `topology.conf` up to date.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use weir_formats::state_file::write_atomically_with;
use weir_model::{cluster::Cluster, topology::Topology};

use crate::scheduler::SchedulerError::{self, Failed};

const HEADING: &str = "# Written by Weir from the fabric's topology. Changes made here are lost.\n";

/// Says whether it wrote the file. One that Weir did not write is left as it is.
pub(super) fn update(
    file: &Path,
    topology: &Topology,
    cluster: &Cluster,
) -> Result<bool, SchedulerError> {
    let nodes = cluster.nodes.keys().map(String::as_str).collect();
    let text = HEADING.to_owned() + &weir_inventory::to_slurm_for(topology, nodes)?;
    let newer = file.with_file_name("topology.yaml");
    if newer.exists() {
        return Err(Failed(format!(
            "Slurm reads {} in place of {}: remove it, or `topology_conf`",
            newer.display(),
            file.display()
        )));
    }
    let is_readable = fs::metadata(file).is_ok_and(|it| it.permissions().mode() & 0o004 != 0);
    match fs::read_to_string(file) {
        Ok(present) if present == text && is_readable => return Ok(false),
        Ok(present) if !present.trim().is_empty() && !present.starts_with(HEADING) => {
            return Err(Failed(format!(
                "{} is not Weir's, and is left as it is: begin it with the line {:?}",
                file.display(),
                HEADING.trim()
            )));
        }
        _ => {}
    }
    write(file, &text)
        .map_err(|error| Failed(format!("cannot write {}: {error}", file.display())))?;
    tracing::info!("wrote {}", file.display());
    Ok(true)
}

/// slurmctld has a user of its own, and does not start on a file that it cannot read.
fn write(file: &Path, text: &str) -> io::Result<()> {
    // Through a link, so that Slurm's folder may point into one that is Weir's.
    let file = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let written = write_atomically_with(&file, |draft| {
        draft.set_permissions(Permissions::from_mode(0o644))?;
        draft.write_all(text.as_bytes())
    });
    match written.as_ref().map_err(io::Error::kind) {
        // Weir may be given the one file, and not Slurm's whole folder.
        Err(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => fs::write(&file, text),
        _ => written,
    }
}
