//! Why the writer refused or failed.

use crate::JournalError;

#[derive(Debug, thiserror::Error)]
pub enum WriterError {
    /// No device was written.
    #[error("{0}")]
    Refused(String),
    /// No device was written.
    #[error("another writer is at work, on plan {0}: wait for it")]
    Busy(String),
    /// No device was written.
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("{0}; devices may be half changed: mend that, then run `weir changes`")]
    Abandoned(JournalError),
    #[error("the trial ended, since {why}, and could not be undone: {cause}; run `weir changes`")]
    NotUndone { why: String, cause: Box<WriterError> },
}
