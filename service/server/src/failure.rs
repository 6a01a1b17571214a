//! How a command ended, whether it ran here or on a server.

use std::{fmt::Display, io, path::Path};

use serde::{Deserialize, Serialize};
use weir_model::{history::HistoryError, input::InputError};
use weir_paging::StoreError;
use weir_rollout::{JournalError, PlanError, WriterError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Done = 0,
    Refused = 1,
    BadInput = 2,
    Incomplete = 3,
    LeftChanged = 4,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(rename = "kind")]
    pub exit: Exit,
    #[serde(rename = "error")]
    pub message: String,
}

impl Exit {
    pub fn complete_if(is_complete: bool) -> Self {
        if is_complete { Self::Done } else { Self::Incomplete }
    }
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    pub fn incomplete(message: impl Display) -> Self {
        Self::new(Exit::Incomplete, message)
    }

    pub fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::usage(format!("{}: cannot be written: {error}", path.display()))
    }
}

macro_rules! exits {
    ($($error:ty { $($pattern:pat => $exit:ident),* })*) => {
        $(impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::new(match error { $($pattern => Exit::$exit),* }, error)
            }
        })*
    };
}

exits! {
    InputError { _ => BadInput }
    JournalError { _ => BadInput }
    StoreError { StoreError::Database(_) | StoreError::Files(_) => Incomplete, _ => BadInput }
    HistoryError { HistoryError::TooMuch(_) => BadInput, _ => Incomplete }
    PlanError { PlanError::Input(_) => BadInput, PlanError::Refused(_) => Refused }
    WriterError {
        WriterError::Journal(JournalError::NoSuchPlan(_)) => BadInput,
        WriterError::Abandoned(_) | WriterError::NotUndone { .. } => LeftChanged,
        _ => Refused
    }
}
