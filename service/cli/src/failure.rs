//! Exit statuses, and which one each kind of error gets.

use std::{fmt::Display, io, path::Path};

use weir_lab::LabError;
use weir_model::input::InputError;
use weir_rollout::{JournalError, PlanError, WriterError};
use weir_tuner::TuneError;

pub(crate) const HELP: &str = "\
Exit status:
  0  Done
  1  A change was refused or undone, and every device is as it was
  2  Bad usage or input
  3  Incomplete: a device could not be reached, or a simulation could not finish
  4  A change failed and left devices changed or unknown";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Refused = 1,
    BadInput = 2,
    Incomplete = 3,
    LeftChanged = 4,
}

pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

impl Exit {
    pub(crate) fn complete_if(is_complete: bool) -> Self {
        if is_complete { Self::Done } else { Self::Incomplete }
    }
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string() }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    pub(crate) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Self {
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
    LabError { LabError::System(_) => Incomplete, _ => BadInput }
    PlanError { PlanError::Input(_) => BadInput, PlanError::Refused(_) => Refused }
    TuneError { TuneError::LatencyOfJobs => BadInput, _ => Incomplete }
    WriterError {
        WriterError::Journal(JournalError::NoSuchPlan(_)) => BadInput,
        WriterError::Abandoned(_) => LeftChanged,
        _ => Refused
    }
}
