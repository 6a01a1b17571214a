//! How a command ended, whether it ran here or on a server.

use std::{fmt::Display, io, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_formats::state_file::StateFileError;
use weir_model::{
    history::HistoryError,
    input::{InputError, Invalid},
};
use weir_paging::StoreError;
use weir_rollout::{JournalError, PlanError, WriterError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Done = 0,
    Refused = 1,
    BadInput = 2,
    Incomplete = 3,
    LeftChanged = 4,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "kind")]
    pub exit: Exit,
    #[serde(rename = "error")]
    pub message: String,
    /// The answer would have been too large, so a smaller request may succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub too_large: bool,
}

impl Exit {
    pub fn complete_if(is_complete: bool) -> Self {
        if is_complete { Self::Done } else { Self::Incomplete }
    }
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), too_large: false }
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

impl From<HistoryError> for Failure {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::TooMuch(_) => Self { too_large: true, ..Self::usage(error) },
            HistoryError::Unreadable(_) => Self::incomplete(error),
        }
    }
}

/// The exit status of each kind of error. The HTTP status follows from that.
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
    Invalid { _ => BadInput }
    StateFileError { _ => Incomplete }
    PlanError { PlanError::Input(_) => BadInput, PlanError::Refused(_) => Refused }
    WriterError {
        WriterError::Journal(JournalError::NoSuchPlan(_)) => BadInput,
        WriterError::Abandoned(_) | WriterError::NotUndone { .. } => LeftChanged,
        _ => Refused
    }
}
