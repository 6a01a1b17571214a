//! Root causes on seeded incidents in the twin's traffic, and false pages on healthy fabrics.
//!
//! Each device is polled at a moment of its own, every 1 s or 10 s. Half of the runs have only what SONiC counts as
//! it ships, and a third have two faults. The checks were developed on cases below 8000.
//!
//! A fault is found if a warning or worse names its check, device and port within 60 s. Every other warning is wrong,
//! except `unreachable`. A case is drawn again if the twin's own counters show that its fault never took hold. A
//! fault that no device could show counts as missed.

pub(crate) mod case;

use std::{collections::BTreeMap, fmt, ops::Range};

use anyhow::{Result, bail};
use rayon::prelude::*;
use weir_lab::{Fault, Telemetry};
use weir_model::finding::{Check, Finding};

use self::case::{Case, Run};
use crate::statistics::{mean, percentile};

/// Of a case whose fault does not take hold, as a deadlock that never closes.
const MAX_ATTEMPTS: u64 = 100;

#[derive(Default)]
pub struct Incidents {
    by_cause: BTreeMap<Check, Score>,
    by_watching: BTreeMap<String, Score>,
    cases: usize,
    with_two_faults: usize,
    drawn_again: u64,
    healthy_loads: Vec<f64>,
    healthy_with_pauses: usize,
    /// Each fault that was missed, and each page that was wrong.
    pub mistakes: Vec<String>,
    pub healthy_pages: usize,
}

#[derive(Default)]
struct Score {
    faults: usize,
    wrong_pages: usize,
    /// For each fault that was found, how long that took.
    seconds: Vec<f64>,
}

impl Incidents {
    /// A page is right if it names the fault's check, device and port. Every warning at any moment counts.
    pub fn measure(incidents: Range<u64>, healthy: Range<u64>) -> Result<Self> {
        let incident = |number| {
            for attempt in 0..MAX_ATTEMPTS {
                let case = Case::draw(number, attempt, false)?;
                let run = case.run();
                if run.took_hold {
                    return Ok((number, attempt, case, run));
                }
            }
            bail!("case {number} never took hold")
        };
        let mut all = Self::default();
        for (number, attempt, case, run) in
            incidents.into_par_iter().map(incident).collect::<Result<Vec<_>>>()?
        {
            all.score(number, &case, &run);
            all.drawn_again += attempt;
        }
        let quiet = |number| Ok((number, Case::draw(number, 0, true)?.run()));
        for (number, run) in healthy.into_par_iter().map(quiet).collect::<Result<Vec<_>>>()? {
            all.healthy_loads.push(run.load);
            all.healthy_with_pauses += usize::from(run.has_paused);
            all.healthy_pages += run.pages.len();
            all.mistakes.extend(
                run.pages
                    .iter()
                    .map(|(page, _)| format!("healthy {number}: {} {:?}", page.key, page.evidence)),
            );
        }
        Ok(all)
    }

    fn score(&mut self, number: u64, case: &Case, run: &Run) {
        let topology = case.setup.topology();
        let names = |page: &Finding, fault: &Fault| {
            let mut roots = fault.roots(topology).into_iter().map(|root| topology.name_of(root));
            page.check == fault.check
                && roots.any(|root| page.device == root.device && page.port == Some(root.port))
        };
        let telemetry = if case.watching.telemetry == Telemetry::Full {
            "all counters"
        } else {
            "SONiC's defaults"
        };
        let watching = format!("{telemetry}, {} s", case.watching.interval_seconds);
        let mut count = |check, mistake: Option<String>, add: &dyn Fn(&mut Score)| {
            add(self.by_cause.entry(check).or_default());
            add(self.by_watching.entry(watching.clone()).or_default());
            self.mistakes.extend(mistake.map(|what| {
                format!("case {number} ({watching}; {} faults): {what}", case.faults.len())
            }));
        };
        let mut wrong: Vec<_> = run.pages.iter().collect();
        for fault in &case.faults {
            // A second page for one fault is a wrong one.
            let found = wrong
                .iter()
                .position(|(page, _)| names(page, fault))
                .map(|place| wrong.remove(place).1);
            let missed = found.is_none().then(|| {
                format!(
                    "missed {} at {}; {}",
                    fault.check,
                    topology.name_of(fault.port),
                    run.silent
                )
            });
            count(fault.check, missed, &|score| {
                score.faults += 1;
                score.seconds.extend(found);
            });
        }
        for (page, at) in wrong {
            count(
                page.check,
                Some(format!("wrongly {} at {at} s {:?}", page.key, page.evidence)),
                &|score| score.wrong_pages += 1,
            );
        }
        self.cases += 1;
        self.with_two_faults += usize::from(case.faults.len() > 1);
    }
}

impl fmt::Display for Incidents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mistakes.iter().try_for_each(|mistake| writeln!(f, "{mistake}"))?;
        writeln!(
            f,
            "{} simulated incidents, {} with two faults; {} were drawn again",
            self.cases, self.with_two_faults, self.drawn_again
        )?;
        writeln!(
            f,
            "{:24} {:>6} {:>9} {:>7} {:>9} {:>8}",
            "", "faults", "precision", "recall", "median s", "worst s"
        )?;
        let overall = Score {
            faults: self.by_cause.values().map(|score| score.faults).sum(),
            wrong_pages: self.by_cause.values().map(|score| score.wrong_pages).sum(),
            seconds: self.by_cause.values().flat_map(|score| score.seconds.clone()).collect(),
        };
        let causes = self.by_cause.iter().map(|(check, score)| (check.name(), score));
        let watchings = self.by_watching.iter().map(|(name, score)| (name.as_str(), score));
        for (name, Score { faults, wrong_pages, seconds }) in
            causes.chain(watchings).chain([("overall", &overall)])
        {
            let [precision, recall] = [seconds.len() + wrong_pages, *faults]
                .map(|all| 100.0 * seconds.len() as f64 / all as f64);
            let [median, worst] = [50, 100].map(|percent| percentile(seconds, percent));
            writeln!(
                f,
                "{name:24} {faults:6} {precision:8.1}% {recall:6.1}% {median:9.0} {worst:8.0}"
            )?;
        }
        writeln!(
            f,
            "{} healthy runs, with NICs at {:.0}% of their speed and pauses in {}: {} warnings",
            self.healthy_loads.len(),
            100.0 * mean(&self.healthy_loads),
            self.healthy_with_pauses,
            self.healthy_pages
        )
    }
}
