//! The quantities that a candidate must keep within a multiple of the start's.

use std::fmt;

use serde::{Serialize, Serializer};
use weir_model::units::{Bytes, Nanos};

use crate::Measurement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    Paused,
    PeakQueue,
    Completion,
    LocalTime,
    /// Of the job in this place.
    StepTime(usize),
    Drops,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) quantity: Quantity,
    pub(crate) multiple: f64,
    /// How far below the limit, as a share of it, the search would like to stay.
    pub(crate) margin: f64,
}

/// A limit that some runs do not keep, or not clearly. In JSON it is the limit's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Breach {
    pub name: String,
    pub(crate) quantity: Quantity,
    pub(crate) workload: usize,
    /// Their mean, and the most that it may be. Absent for a run that was cut short.
    pub(crate) figures: Option<[f64; 2]>,
}

impl Quantity {
    pub(crate) fn of(self, run: &Measurement) -> f64 {
        match self {
            Self::Paused => run.totals.paused_ns as f64,
            Self::PeakQueue => run.totals.peak_queue_bytes as f64,
            Self::Completion => run.totals.completion_ns as f64,
            Self::LocalTime => run.local_ns,
            Self::StepTime(job) => run.jobs[job].step_ns as f64,
            Self::Drops => run.totals.drops as f64,
        }
    }

    pub(crate) fn mean(self, runs: &[Measurement]) -> f64 {
        runs.iter().map(|run| self.of(run)).sum::<f64>() / runs.len() as f64
    }

    pub(crate) fn name(self, run: &Measurement) -> String {
        match self {
            Self::Paused => "time paused".to_owned(),
            Self::PeakQueue => "peak queue".to_owned(),
            Self::Completion => "completion time".to_owned(),
            Self::LocalTime => "the time of traffic within a site".to_owned(),
            Self::StepTime(job) => format!("the step time of {}", run.jobs[job].name),
            Self::Drops => "drops".to_owned(),
        }
    }

    fn show(self, value: f64) -> String {
        match self {
            Self::PeakQueue => format!("{:#}", Bytes(value as u64)),
            Self::Drops => value.ceil().to_string(),
            _ => format!("{:#}", Nanos(value as u64)),
        }
    }
}

impl Breach {
    /// Whether the limit is surely broken. If not, the mean keeps the limit, and only by less than its noise.
    pub(crate) fn is_certain(&self) -> bool {
        self.figures.is_none_or(|[value, allowed]| value > allowed)
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.figures.map_or(Ok(()), |figures| {
            let [value, allowed] = figures.map(|figure| self.quantity.show(figure));
            write!(f, " ({value}, where the limit is {allowed})")
        })
    }
}

impl Serialize for Breach {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}
