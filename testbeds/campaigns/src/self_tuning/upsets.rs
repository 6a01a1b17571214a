//! What is left of the loop's trials after kills, lost replies, refusals, full disks and other people's edits.

use std::{collections::BTreeMap, fmt, ops::Range, sync::Mutex, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use weir_app::{JournalExecutor, load_tuning_memory};
use weir_control::{
    Mode,
    tuning::{TuningConfig, TuningLoop},
};
use weir_inspection::{Expected, Inspector};
use weir_model::{
    finding::Check,
    fleet::Fleet,
    hostlist::Hostlist,
    knobs::Knob,
    params::{ParamLines, Params},
    plan::{Change, Part, Setting, Target, Value},
    reading::Silent,
};
use weir_rollout::{Journal, Request, Status, propose};

use super::{
    guarding::{fabric, hurried},
    rig::{News, Rig, found},
};
use crate::troubled::{Blow, State, Trouble, Troubled, at_once};

const TROUBLED_POLLS: usize = 130;
/// Longer than a lease and a block.
const CALM_POLLS: usize = 30;
const TROUBLES: [Trouble; 4] =
    [Trouble::Gone, Trouble::LosesReplies, Trouble::RefusesWrites, Trouble::DiskFull];
const EDITED: Setting = Setting::Knob(Knob::AdditiveStep);
const THEIRS: Option<Value> = Some(Value::Number(777));

/// How many runs had each kind of upset while a plan was unfinished, and each ending. A run that breaks a rule is an error.
pub struct Upsets {
    runs: usize,
    pub counts: BTreeMap<String, usize>,
}

struct Run<'a> {
    rig: Rig,
    winner: &'a Params,
    state: Mutex<State>,
    hosts: Vec<String>,
    /// For how many more polls the server is dead.
    downtime: usize,
    marks: Vec<String>,
}

fn settings(mode: Mode) -> TuningConfig {
    let [window, block, rest, lease] = [20, 20, 10, 60].map(Duration::from_secs);
    TuningConfig { mode, window, block, rest, lease, ..hurried() }
}

impl Upsets {
    pub fn measure(seeds: Range<u64>) -> Result<Self> {
        let winner = fabric(false, 1).winner(50)?;
        let runs = seeds
            .into_par_iter()
            .map(|seed| Run::play(seed, &winner).with_context(|| format!("seed {seed}")));
        let (runs, mut counts) = (runs.collect::<Result<Vec<_>>>()?, BTreeMap::new());
        runs.iter().flatten().for_each(|mark| *counts.entry(mark.clone()).or_default() += 1);
        Ok(Self { runs: runs.len(), counts })
    }
}

impl<'a> Run<'a> {
    fn play(seed: u64, winner: &'a Params) -> Result<Vec<String>> {
        let (mut rig, mut rng) = (
            Rig::new(&fabric(false, seed), settings(Mode::Auto))?,
            Xoshiro256PlusPlus::seed_from_u64(seed),
        );
        let (snapshot, lines) = (&rig.lab.poll()?, &ParamLines::default());
        let plan = propose(&Request {
            params: winner,
            lines,
            snapshot,
            topology: None,
            force: false,
            max_wave: None,
        })?
        .plan;
        let devices: Vec<String> =
            snapshot.readings.iter().map(|reading| reading.device.name.clone()).collect();
        let hosts = devices.iter().filter(|name| name.starts_with("gpu")).cloned().collect();
        Journal::open(rig.folder.path())?;
        let mut run =
            Self { rig, winner, state: Mutex::default(), hosts, downtime: 0, marks: Vec::new() };
        let (mut edited, eagerness) = (None, rng.random_range(0.01..0.08));
        for _ in 0..TROUBLED_POLLS {
            if rng.random_bool(0.15) {
                run.calm(None)?;
            }
            if rng.random_bool(eagerness) && run.is_unfinished()? {
                run.upset(&devices, &mut edited, &mut rng)?;
            }
            run.poll(&mut rng)?;
        }
        // What is gone now may stay gone.
        let gone = run
            .fleet()
            .state()
            .troubles
            .iter()
            .find(|(_, trouble)| **trouble == Trouble::Gone)
            .map(|(name, _)| name.clone());
        let gone =
            gone.or_else(|| devices.choose(&mut rng).filter(|_| seed.is_multiple_of(8)).cloned());
        run.calm(gone.as_ref())?;
        run.fleet().state().blow = None;
        run.restart(Mode::Advise)?;
        (0..CALM_POLLS).try_for_each(|_| run.poll(&mut rng))?;
        run.judge(&plan.changes().cloned().collect::<Vec<_>>(), gone, edited)?;
        run.marks.sort();
        run.marks.dedup();
        Ok(run.marks)
    }

    fn fleet(&self) -> Troubled<'_> {
        Troubled { lab: &self.rig.lab.fleet, folder: self.rig.folder.path(), state: &self.state }
    }

    fn is_unfinished(&self) -> Result<bool> {
        Ok(Journal::open(self.rig.folder.path())?
            .statuses()?
            .iter()
            .any(|(_, status)| status.is_unfinished()))
    }

    fn calm(&self, gone: Option<&String>) -> Result<()> {
        self.fleet().state().troubles =
            gone.map(|name| (name.clone(), Trouble::Gone)).into_iter().collect();
        self.fleet().fill_disk(false)
    }

    fn upset(
        &mut self,
        devices: &[String],
        edited: &mut Option<Target>,
        rng: &mut impl Rng,
    ) -> Result<()> {
        let mark = match rng.random_range(0..8) {
            0..3 => {
                let blow = if rng.random_bool(0.6) { Blow::Killed } else { Blow::DiskFull };
                self.fleet().state().blow = Some((rng.random_range(1..400), blow));
                format!("upset: the server, {blow:?}")
            }
            3 if edited.is_none() => {
                let device = self.hosts.choose(rng).context("no host")?.clone();
                let target = edited.insert(Target { device, part: Part::Port("eth0".to_owned()) });
                at_once(self.rig.lab.fleet.set(target, EDITED, THEIRS))??;
                "upset: somebody's edit".to_owned()
            }
            _ => {
                let trouble = *TROUBLES.choose(rng).context("no trouble")?;
                self.fleet()
                    .state()
                    .troubles
                    .extend(devices.choose_multiple(rng, 3).map(|name| (name.clone(), trouble)));
                format!("upset: devices, {trouble:?}")
            }
        };
        self.marks.push(mark);
        Ok(())
    }

    fn restart(&mut self, mode: Mode) -> Result<()> {
        let topology = fabric(false, 1).topology()?.into();
        self.rig.tuning =
            TuningLoop::new(settings(mode), topology, load_tuning_memory(self.rig.folder.path())?);
        self.downtime = 0;
        Ok(())
    }

    fn poll(&mut self, rng: &mut impl Rng) -> Result<()> {
        let mut news =
            News { snapshot: self.rig.lab.poll()?, findings: Vec::new(), steps: Vec::new() };
        self.fleet().mind_leases(&self.hosts)?;
        if self.downtime > 0 {
            self.downtime -= 1;
            return Ok(());
        }
        let fleet = Troubled {
            lab: &self.rig.lab.fleet,
            folder: self.rig.folder.path(),
            state: &self.state,
        };
        let gone = news.snapshot.readings.extract_if(.., |reading| {
            fleet.state().troubles.get(&reading.device.name) == Some(&Trouble::Gone)
        });
        news.snapshot.silent = gone
            .map(|gone| Silent {
                name: gone.device.name.clone(),
                kind: gone.device.kind,
                error: String::new(),
            })
            .collect();
        let executor = JournalExecutor::new(self.rig.folder.path(), &fleet, &self.rig.policy);
        match self.rig.tuning.step(news.seen(), &executor).now_or_never() {
            Some(Some(_)) => self.rig.tuning.conclude(found(self.winner)),
            Some(None) => {}
            None => {
                self.restart(Mode::Auto)?;
                self.downtime = rng.random_range(0..20);
                self.marks.push("the server died in a write".to_owned());
            }
        }
        Ok(())
    }

    fn judge(
        &mut self,
        changes: &[Change],
        gone: Option<String>,
        edited: Option<Target>,
    ) -> Result<()> {
        for (target, setting, value) in &self.fleet().state().written {
            let is_meant = |change: &Change| {
                (&change.target, change.setting) == (target, *setting)
                    && [change.old, change.new].contains(value)
            };
            ensure!(changes.iter().any(is_meant), "{target} {setting} passed through {value:?}");
        }
        let (journal, mut named) = (Journal::open(self.rig.folder.path())?, Vec::new());
        let is_applied = journal.statuses()?.iter().any(|(_, status)| *status == Status::Applied);
        for (id, _) in journal.statuses()? {
            let entry = journal.entry(&id)?;
            for page in
                entry.left_half_made("weir").into_iter().chain(entry.left_in_conflict("weir"))
            {
                named.extend(
                    page.summary
                        .split(' ')
                        .filter_map(|word| word.parse().ok())
                        .flat_map(|Hostlist(names)| names),
                );
            }
        }
        let expected = Expected { applied: journal.changes_in_force()?, ..Expected::default() };
        let findings = Inspector::new(expected).inspect(&self.rig.lab.poll()?).findings;
        named.extend(
            findings
                .into_iter()
                .filter(|finding| finding.check == Check::ConfigDrift)
                .map(|finding| finding.device),
        );

        for device in self.rig.lab.fleet.settings() {
            let own: Vec<&Change> =
                changes.iter().filter(|change| change.target.device == device.name).collect();
            let is_wholly = |of: fn(&Change) -> Option<Value>| {
                own.iter().all(|change| {
                    device.value_of(&change.target.part, change.setting) == of(change)
                })
            };
            let (is_old, is_new, name) =
                (is_wholly(|change| change.old), is_wholly(|change| change.new), &device.name);
            if let Some(target) = edited.as_ref().filter(|target| target.device == *name) {
                ensure!(
                    device.value_of(&target.part, EDITED) == THEIRS,
                    "the edit on {name} was overwritten"
                );
                ensure!(named.contains(name), "{name} was edited, and no page names it");
                self.marks
                    .push("ending: an edited device kept its value, and was named".to_owned());
            } else if gone.as_ref() == Some(name) && named.contains(name) {
                self.marks.push("ending: an unreachable device was named".to_owned());
            } else {
                ensure!(
                    is_old || (is_new && is_applied),
                    "{name} is neither wholly old nor wholly new, and no page names it"
                );
            }
        }
        self.marks.push(format!("ending: {}", if is_applied { "applied" } else { "taken back" }));
        Ok(())
    }
}

impl fmt::Display for Upsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} simulated runs, none of which broke a rule", self.runs)?;
        self.counts.iter().try_for_each(|(mark, count)| writeln!(f, "{count:5}  {mark}"))
    }
}
