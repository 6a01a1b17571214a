//! Damage to the state folder: the findings that tell of it, and recovering the journal.

use std::path::{Path, PathBuf};

use serde::Serialize;
use weir_api::{Exit, Failure};
use weir_config::Config;
use weir_formats::state_file::damaged_files;
use weir_model::{
    finding::{Check, Finding, Severity},
    units::Timestamp,
};
use weir_rollout::{Journal, JournalError};

use crate::backup;

#[derive(Serialize)]
pub struct Recovered {
    /// Where the damaged journal now is. Absent if it was gone.
    pub set_aside: Option<PathBuf>,
    /// When the backup was made, if there was one.
    pub as_of: Option<Timestamp>,
}

/// A warning for each file that was set aside, and one for all of history's. Each stands until they are removed.
pub fn set_aside(config: &Config) -> Vec<Finding> {
    let server = config.server_name();
    let name = |file: &PathBuf| file.file_name().unwrap_or_default().display().to_string();
    let action = "Check the disk, and `weir backup`'s latest copy. Removing what was set aside ends this alarm";
    let finding = |subject: &str, files: &[PathBuf]| Finding {
        summary: format!("{subject} was damaged. Weir has set it aside, and goes on without it"),
        action: action.to_owned(),
        evidence: files.iter().map(|file| file.display().to_string()).collect(),
        ..about(server, &name(&files[0]), Severity::Warning)
    };
    let (files, of_history) =
        (damaged_files(&config.state_dir), damaged_files(&config.history_dir()));
    let history = (!of_history.is_empty()).then(|| Finding {
        key: about(server, "history", Severity::Warning).key,
        ..finding("A part of history", &of_history)
    });
    files.chunks(1).map(|file| finding(&name(&file[0]), file)).chain(history).collect()
}

/// Critical, since no plan can be undone meanwhile.
pub fn of_journal(server: &str, error: &JournalError) -> Finding {
    Finding {
        summary: error.to_string(),
        action: "Polling and paging go on, and no plan can be applied or undone. Check the disk. `weir recover` replaces a damaged journal".to_owned(),
        ..about(server, Journal::FILE, Severity::Critical)
    }
}

fn about(server: &str, file: &str, severity: Severity) -> Finding {
    let check = Check::StateDamaged;
    Finding {
        key: format!("{check}/{file}"),
        ..Finding::new(check, severity, server, None, Timestamp::now())
    }
}

/// What is wrong with the journal, on reading all of it.
pub(crate) fn verify_journal(state_dir: &Path) -> Result<(), JournalError> {
    Journal::open_if_there(state_dir)?.map_or(Ok(()), |journal| journal.verify())
}

/// Replaces a damaged journal with that of a backup, or with an empty one.
pub fn recover(config: &Config, from: Option<&Path>, actor: &str) -> Result<Recovered, Failure> {
    match verify_journal(&config.state_dir) {
        Err(JournalError::Damaged(_)) => {}
        Err(other) => return Err(other.into()),
        Ok(()) => {
            return Err(Failure::new(Exit::Refused, "the journal is sound, and is left as it is"));
        }
    }
    let earlier = from.map(|backup| backup::verified_file(backup, Journal::FILE)).transpose()?;
    let (file, as_of) = earlier.unzip();
    Ok(Recovered { set_aside: Journal::replace(&config.state_dir, file.as_deref(), actor)?, as_of })
}
