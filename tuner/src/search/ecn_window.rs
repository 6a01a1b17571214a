//! Juniper's auto-tuner: pauses or drops lower both thresholds, and marks without either raise them.
//!
//! Each of its looks is one run. A full queue is the highest kmin that our own search would try.

use weir_model::{ecn::Ecn, units::Bytes};

use crate::{ledger::Ledger, panel::Runs};

/// Shares of a full queue: at first, and once it has turned round.
const STEPS: [f64; 2] = [0.1, 0.05];

pub(super) fn search(ledger: &mut Ledger<'_>, until: f64) {
    let (mut params, mut seen) = (ledger.space.template().clone(), symptoms(&ledger.baseline));
    let (mut last_way, mut has_turned) = (None, false);
    // With the same traffic at each look, it has ended once it is quiet or comes back to a setting.
    while ledger.round_until(until) > 0 && ledger.idle_rounds == 0 {
        let way = match seen {
            (1.., _) => -1.0,
            (0, 1..) => 1.0,
            (0, 0) => return,
        };
        has_turned |= last_way.replace(way).is_some_and(|last| last != way);
        ledger.space.change_curves(&mut params, |curve, full| {
            let step = way * STEPS[usize::from(has_turned)] * full.0 as f64;
            let moved = |threshold: Bytes| Bytes((threshold.0 as f64 + step) as u64);
            if moved(curve.kmin) > full {
                curve
            } else {
                Ecn { kmin: moved(curve.kmin), kmax: moved(curve.kmax), ..curve }
            }
        });
        let index = ledger.score(vec![params.clone()])[0];
        seen = symptoms(&ledger.candidates[index].runs);
    }
}

/// Pauses and drops, and marks, on the first seed.
fn symptoms(runs: &Runs) -> (u64, u64) {
    runs.iter().map(|runs| runs[0].totals).fold((0, 0), |(trouble, marks), totals| {
        (trouble + totals.pause_frames + totals.drops, marks + totals.ecn_marked_packets)
    })
}
