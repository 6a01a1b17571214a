//! Goes through a plan's waves, a batch of devices at a time, with the journal written around each.

use std::{ops::Range, time::Duration};

use futures_util::future::join_all;
use weir_model::fleet::{DeviceError, Fleet};

use super::{
    BATCH, Problem, Writer, by_device,
    step::{self, Direction},
};
use crate::{JournalError, State, Step, policy::freeze_in_force};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Forward,
    Leased(Duration),
    Back,
}

/// A position, its step as it then stands, and whether it went as it should.
type Taken = (usize, Step, bool);

impl<F: Fleet> Writer<'_, F> {
    /// Forward, it stops at the first batch with a failure. Back, it does all that it can.
    pub(super) async fn walk(
        &mut self,
        waves: Range<usize>,
        way: Way,
    ) -> Result<Vec<Problem>, JournalError> {
        Ok(self.walk_until(waves, way, || false).await?.unwrap_or_default())
    }

    /// Returns `None` if it stopped between two batches because it was interrupted.
    pub(super) async fn walk_until(
        &mut self,
        waves: Range<usize>,
        way: Way,
        is_interrupted: impl Fn() -> bool,
    ) -> Result<Option<Vec<Problem>>, JournalError> {
        let mut problems = Vec::new();
        for batch in self.batches(waves, way) {
            if is_interrupted() {
                return Ok(None);
            }
            let positions = || batch.iter().flatten().copied();
            if way != Way::Back
                && let Some((position, problem)) =
                    positions().next().zip(freeze_in_force(self.journal)?)
            {
                return Ok(Some(vec![Problem { change: self.changes[position].clone(), problem }]));
            }
            let intents: Vec<Step> = positions().map(|at| self.in_doubt(at)).collect();
            self.journal.record(&self.entry.id, positions().zip(&intents))?;

            let outcomes = join_all(batch.iter().map(|device| self.work_on(device, way))).await;
            for (position, step, went_well) in outcomes.into_iter().flatten() {
                if !went_well {
                    problems.push(Problem {
                        change: self.changes[position].clone(),
                        problem: step.note.clone().unwrap_or_default(),
                    });
                }
                self.entry.steps[position] = step;
            }
            self.journal
                .record(&self.entry.id, positions().map(|at| (at, &self.entry.steps[at])))?;
            if way != Way::Back && !problems.is_empty() {
                break;
            }
        }
        Ok(Some(problems))
    }

    /// One device's changes, in order.
    async fn work_on(&self, positions: &[usize], way: Way) -> Vec<Taken> {
        let is_unleased = self.unleased.contains(&self.changes[positions[0]].target.device);
        let way = if is_unleased && way != Way::Back { Way::Forward } else { way };
        if let Err(failed) = self.mind_lease(positions, way).await {
            return failed;
        }
        let is_leased = matches!(way, Way::Leased(_));
        let direction = if way == Way::Back { Direction::Back } else { Direction::Forward };
        let mut outcomes = Vec::new();
        for &position in positions {
            // A commit timer has made all of the device's changes already.
            let before = if is_leased {
                self.in_doubt(position)
            } else {
                self.entry.steps[position].clone()
            };
            let (step, went_well) =
                step::take(self.fleet, &self.changes[position], &before, direction).await;
            outcomes.push((position, step, went_well));
            if !went_well && way != Way::Back {
                break;
            }
        }
        let unreached = positions[outcomes.len()..].iter().filter(|_| is_leased);
        outcomes.extend(unreached.map(|&position| (position, self.in_doubt(position), true)));
        outcomes
    }

    /// Takes the device's lease, or ends the one that it may have.
    async fn mind_lease(&self, positions: &[usize], way: Way) -> Result<(), Vec<Taken>> {
        let device = &self.changes[positions[0]].target.device;
        let minded = match way {
            Way::Leased(lasts) => {
                for &at in positions {
                    let obstacle =
                        step::look(self.fleet, &self.changes[at], &self.entry.steps[at]).await;
                    obstacle.map_err(|step| vec![(at, step, false)])?;
                }
                let changes: Vec<_> = positions.iter().map(|&at| &self.changes[at]).collect();
                self.fleet.lease(device, &changes, lasts).await
            }
            _ if self.may_have_leases => self.fleet.end_lease(device, way == Way::Forward).await,
            _ => Ok(()),
        };
        minded.map_err(|DeviceError(why)| {
            let failed = |&at| {
                (at, Step { note: Some(why.clone()), ..self.in_doubt(at) }, at != positions[0])
            };
            positions.iter().map(failed).collect()
        })
    }

    fn in_doubt(&self, position: usize) -> Step {
        Step { state: State::InDoubt, ..self.entry.steps[position].clone() }
    }

    /// Each batch holds devices of one wave, and each device the positions of its changes.
    fn batches(&self, waves: Range<usize>, way: Way) -> Vec<Vec<Vec<usize>>> {
        let is_due = |&at: &usize| {
            way != Way::Back
                || (self.entry.steps[at].is_outstanding() && !self.changes[at].irreversible)
        };
        let mut batches = Vec::new();
        for wave in self.waves.iter().take(waves.end).skip(waves.start) {
            let due = wave.iter().copied().filter(is_due);
            let devices = by_device(due.map(|at| (at, &self.changes[at])));
            let devices: Vec<Vec<usize>> =
                devices.into_iter().map(|of| of.into_iter().map(|(at, _)| at).collect()).collect();
            batches.extend(devices.chunks(BATCH).map(<[_]>::to_vec));
        }
        if way == Way::Back {
            batches.reverse();
            batches.iter_mut().flatten().for_each(|positions| positions.reverse());
        }
        batches
    }
}
