//! Which jobs a fault hit, and whether the fabric was at fault for a job. `docs/jobs.md` gives the rules.

mod chronicle;
mod footprint;
mod verdict;
mod wording;

pub use self::{
    chronicle::{Chronicler, Page},
    footprint::Footprints,
    verdict::{Answer, Inquiry, Neighbour, Verdict, WorstPort},
};
