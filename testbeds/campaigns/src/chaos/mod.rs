//! The writer, the alarms and history together, on the virtual lab, while everything around them fails.
//!
//! A run fails if a device is left half changed without a page, if a critical cause is not delivered,
//! or if a reading is lost after its agent was told that it is kept.
//!
//! Two losses do not count as failures: readings in an overwritten file that Weir names as damaged, and a cause that
//! ended undelivered while both memory and disk were lost.

mod ledger;
mod run;
mod server;

use std::{collections::BTreeMap, fmt, ops::Range};

use anyhow::{Context, Result};
use rayon::prelude::*;

use self::run::Run;

type Counts = BTreeMap<&'static str, usize>;

pub struct Chaos {
    runs: u64,
    /// How often each thing happened, in all.
    pub counts: Counts,
    /// Each with its seed.
    pub failures: Vec<String>,
}

impl Chaos {
    pub fn measure(seeds: Range<u64>) -> Self {
        let run = |seed| Run::new(seed).and_then(Run::play).with_context(|| format!("seed {seed}"));
        let (runs, mut counts, mut failures) = (seeds.end - seeds.start, Counts::new(), Vec::new());
        for result in seeds.into_par_iter().map(run).collect::<Vec<Result<Counts>>>() {
            match result {
                Ok(more) => more.iter().for_each(|(what, n)| *counts.entry(what).or_default() += n),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        Self { runs, counts, failures }
    }
}

impl fmt::Display for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} simulated runs, of which {} failed", self.runs, self.failures.len())?;
        self.counts.iter().try_for_each(|(what, count)| writeln!(f, "{count:8}  {what}"))?;
        self.failures.iter().try_for_each(|failure| writeln!(f, "{failure}"))
    }
}
