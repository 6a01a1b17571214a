//! The twin's speed beside the CPU times that were recorded for ns-3.

use std::{fmt, time::Instant};

use anyhow::{Result, bail};
use weir_formats::read_text;
use weir_twin::Twin;

use crate::{reference::Reference, statistics::geometric_mean};

const REPEATS: usize = 3;

pub struct Speed(Vec<Row>);

/// Packet-hops a second.
struct Row {
    scenario: String,
    theirs: f64,
    ours: f64,
}

impl Speed {
    /// The best of three runs on one thread, set-up included. It goes by the wall clock, which
    /// can only make us look slower than CPU time would.
    pub fn measure(reference: &Reference) -> Result<Self> {
        let timings = read_text(&reference.0.join("timing.csv"))?;
        let rows = timings.text().lines().skip(1).map(|line| {
            let [scenario, set, seed, _, _, theirs] = line.split(',').collect::<Vec<_>>()[..]
            else {
                bail!("timing.csv has a row without six columns: {line}");
            };
            let case = reference.case(scenario, set)?;
            let mut ours = 0f64;
            for _ in 0..REPEATS {
                let start = Instant::now();
                let outcome = Twin::new(&case.scenario, &case.params, seed.parse()?).finish()?;
                ours = ours.max(outcome.totals.packet_hops as f64 / start.elapsed().as_secs_f64());
            }
            Ok(Row { scenario: scenario.to_owned(), theirs: theirs.parse()?, ours })
        });
        rows.collect::<Result<_>>().map(Self)
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:22} {:>8} {:>8} {:>7}", "million hops a second", "ns-3", "Weir", "ratio")?;
        let means = [|row: &Row| row.theirs, |row: &Row| row.ours];
        let [theirs, ours] =
            means.map(|field| geometric_mean(&self.0.iter().map(field).collect::<Vec<_>>()));
        let overall = Row { scenario: "geometric mean".into(), theirs, ours };
        self.0.iter().chain([&overall]).try_for_each(|Row { scenario, theirs, ours }| {
            writeln!(
                f,
                "{scenario:22} {:8.2} {:8.2} {:7.1}",
                theirs / 1e6,
                ours / 1e6,
                ours / theirs
            )
        })
    }
}
