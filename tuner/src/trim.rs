//! Takes each change of the best candidate back in turn, to learn which matter and to drop the rest.

use serde::Serialize;

use crate::{Breach, ledger::Ledger, panel::are_finished};

/// A change whose removal costs no more than this, in the logarithm of the goal, does not matter.
const NEGLIGIBLE: f64 = 0.003;

/// What happens to the search's best candidate without one of its changes, on one seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Influence {
    pub name: String,
    /// The share by which the goal rises. Absent if the run became too slow to finish.
    pub loss: Option<f64>,
    /// The limit that it then breaks.
    pub breaks: Option<Breach>,
}

/// The trimmed candidates join the others in the ledger. Gives the weightiest change first.
pub(crate) fn trim(ledger: &mut Ledger<'_>, until: f64) -> Vec<Influence> {
    let space = ledger.space;
    let Some(best) = ledger.best().map(|best| ledger.candidates[best].clone()) else {
        return Vec::new();
    };
    let changes = space.changes(&best.params);
    if ledger.room_until(until) <= changes.len() || ledger.panel().breach(&best.runs).is_some() {
        return Vec::new();
    }
    let without = ledger
        .score(changes.iter().map(|&change| space.take_back(&best.params, [change])).collect());
    let mut tried: Vec<_> = changes
        .into_iter()
        .zip(without.into_iter().map(|index| &ledger.candidates[index]))
        .collect();
    tried.sort_by(|a, b| b.1.cost.total_cmp(&a.1.cost));
    let panel = ledger.panel();
    let influences = tried.iter().map(|(change, without)| Influence {
        name: space.name_of(*change),
        loss: are_finished(&without.runs)
            .then(|| panel.ratio(&without.runs) / panel.ratio(&best.runs) - 1.0),
        breaks: panel.breach(&without.runs),
    });
    let influences = influences.collect();
    // Changes that do not matter alone may matter together, so they go a few at a time too.
    let needless = tried.iter().rev().filter(|(_, without)| without.cost <= best.cost + NEGLIGIBLE);
    let needless: Vec<_> = needless.map(|&(change, _)| change).collect();
    let counts = (2..=needless.len()).rev().take(ledger.room_until(until).max(1));
    let trimmed =
        counts.map(|count| space.take_back(&best.params, needless[..count].iter().copied()));
    ledger.score(trimmed.collect());
    influences
}
