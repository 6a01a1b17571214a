//! Where the annealing starts.

use rand::{Rng, seq::SliceRandom};
use weir_model::knobs::Knob;

use crate::space::{Point, Space, Subject};

const KNOWN: usize = 12;
/// The last so many won with a wide incast as a safeguard.
const CAUTIOUS: usize = 4;

/// Winners of other searches, the most widely useful first. `docs/tuning.md` says how they were chosen.
pub(super) fn known(space: &Space, has_safeguard: bool) -> impl Iterator<Item = Point> {
    let cautious = (KNOWN - CAUTIOUS..KNOWN).filter(move |_| has_safeguard);
    cautious
        .chain(0..KNOWN - CAUTIOUS)
        .map(|start| space.subjects().map(|subject| coordinates(subject)[start]).collect())
}

/// A column for each start. Coordinates, unlike values, carry over to other speeds and buffers.
fn coordinates(subject: Subject) -> [f64; KNOWN] {
    match subject {
        Subject::Knob(Knob::AdditiveStep) => {
            [1.0, 1.0, 1.0, 0.2, 1.0, 0.6, 0.2, 0.3, 1.0, 0.7, 1.0, 1.0]
        }
        Subject::Knob(Knob::HyperStep) => {
            [0.1, 0.4, 0.0, 0.2, 0.5, 0.4, 0.1, 0.0, 0.0, 0.0, 0.0, 0.8]
        }
        Subject::Knob(Knob::IncreasePeriod) => {
            [0.0, 0.2, 0.1, 0.0, 0.1, 0.0, 0.1, 0.4, 0.1, 0.5, 0.1, 0.1]
        }
        Subject::Knob(Knob::RecoverySteps) => {
            [0.6, 0.4, 0.0, 0.8, 0.0, 0.4, 0.6, 0.0, 0.0, 0.0, 0.4, 0.4]
        }
        Subject::Knob(Knob::CutPeriod) => {
            [0.1, 0.0, 0.1, 0.0, 0.0, 0.0, 0.1, 0.1, 0.1, 0.0, 0.0, 0.0]
        }
        Subject::Knob(Knob::AlphaWeight) => {
            [0.0, 0.0, 0.0, 0.0, 0.4, 0.0, 0.0, 0.0, 0.4, 0.1, 0.0, 0.2]
        }
        Subject::Knob(Knob::AlphaPeriod) => {
            [0.3, 0.0, 1.0, 0.8, 0.3, 1.0, 0.7, 0.9, 0.3, 1.0, 0.3, 0.0]
        }
        Subject::Knob(Knob::MinRate) => {
            [1.0, 0.0, 1.0, 1.0, 1.0, 0.2, 0.1, 0.9, 1.0, 1.0, 0.9, 1.0]
        }
        Subject::Knob(Knob::ClampTarget) => {
            [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
        }
        Subject::Knob(Knob::InitialAlpha) => {
            [1.0, 1.0, 1.0, 0.6, 1.0, 0.9, 0.6, 1.0, 1.0, 1.0, 1.0, 1.0]
        }
        Subject::Knob(Knob::LeastKept) => {
            [0.6, 0.0, 0.7, 0.6, 0.0, 0.6, 0.6, 0.0, 0.0, 0.0, 0.6, 0.2]
        }
        Subject::Knob(Knob::CnpGap) => [0.1, 0.0, 0.2, 0.5, 0.0, 0.4, 0.5, 0.0, 0.2, 0.2, 0.0, 0.0],
        Subject::Knob(_) => [0.5; KNOWN],
        Subject::Kmin(..) => [0.0, 0.2, 0.5, 0.3, 0.6, 0.0, 0.5, 0.4, 0.8, 0.7, 0.0, 0.0],
        Subject::Ramp(..) => [1.0, 0.2, 0.0, 0.4, 0.3, 0.0, 0.0, 0.7, 0.0, 0.0, 1.0, 1.0],
        Subject::Pmax(..) => [0.7, 0.2, 0.6, 0.0, 0.2, 1.0, 0.0, 0.5, 0.0, 0.3, 0.8, 0.2],
    }
}

/// A Latin hypercube: points that between them visit each `count`th of every axis once.
pub(super) fn spread(rng: &mut impl Rng, count: usize, dimensions: usize) -> Vec<Point> {
    let mut points = vec![Point::new(); count];
    for _ in 0..dimensions {
        points.shuffle(rng);
        for (stratum, point) in points.iter_mut().enumerate() {
            point.push((stratum as f64 + rng.random::<f64>()) / count as f64);
        }
    }
    points
}
