//! One seeded run: five minutes of troubles, and then a calm in which everything owed must arrive.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::fs::FileExt,
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::TempDir;
use weir_formats::{ToYaml, parse_params, state_file::damaged_files};
use weir_lab::{Fault, Hardware, Setup, Telemetry, VirtualFleet, Watching};
use weir_local::backlog::Backlog;
use weir_model::{
    finding::Check,
    fleet::Fleet,
    history::Query,
    input::Source,
    plan::{Change, ChangeKind, Plan, Value},
    reading::Reading,
    topology::{PortId, generate::Blueprint},
    units::{BitRate, Bytes, Timestamp},
};
use weir_rollout::{
    Action, AuditEntry, Journal, Policy, Request, Status, Unwatched, Writer, propose,
};

use super::{Counts, ledger::Ledger, server::Server};
use crate::{
    troubled::at_once,
    troubled::{Blow, State, Trouble, Troubled},
};

const TROUBLED_POLLS: usize = 60;
const CALM_POLLS: usize = 8;
const JOBS: &str =
    "jobs: [{name: a, hosts: 'gpu[001-004]', collective: all-reduce, size: 64KB, compute: 1ms}]";
const TUNED: &str =
    "mlx5: {rpg_ai_rate: 40, rpg_time_reset: 60}\necn: [{kmin: 300KB, kmax: 900KB}]";
/// The host whose readings come through an agent.
const AGENT: &str = "gpu001";
const THEIRS: Option<Value> = Some(Value::Number(33));
/// Ahead of the real clock, by which history's upkeep would delete readings of 1970.
const HISTORY_AHEAD: Duration = Duration::from_hours(200 * 365 * 24);
const JOURNAL_ALARM: &str = "state-damaged/journal.sqlite";

pub(super) struct Run {
    rng: Xoshiro256PlusPlus,
    setup: Setup,
    lab: VirtualFleet,
    folder: TempDir,
    state: Mutex<State>,
    plan: Plan,
    policy: Policy,
    server: Option<Server>,
    ledger: Ledger,
    backlog: Backlog,
    acknowledged: Vec<Timestamp>,
    storm: Option<PortId>,
    is_disk_full: bool,
    is_receiver_failing: bool,
    is_journal_damaged: bool,
    is_history_damaged: bool,
    counts: Counts,
}

impl Run {
    pub(super) fn new(seed: u64) -> Result<Self> {
        let topology = Blueprint::leaf_spine(2, 2, 1, BitRate::gbps(100)).build();
        let files = [topology?.to_yaml(), JOBS.to_owned()];
        let [fabric, jobs] = files.map(|text| Some(Source::new("the chaos lab", text)));
        let setup = Setup::new(fabric, jobs, None, seed)?;
        let watching =
            Watching { telemetry: Telemetry::Full, interval_seconds: 5, silent_share: 0.0 };
        let (lab, folder) =
            (VirtualFleet::new(&setup, watching, Hardware::default()), TempDir::new()?);
        let ((params, lines), snapshot) =
            (&parse_params(&Source::new("", TUNED))?, &at_once(lab.poll())?);
        let request =
            Request { params, lines, snapshot, topology: None, force: false, max_wave: None };
        let plan = propose(&request)?.plan;
        Journal::open(folder.path())?.propose(&plan, "operator")?;
        Ok(Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            setup,
            lab,
            folder,
            state: Mutex::default(),
            plan,
            policy: Policy { allow: vec![ChangeKind::Ecn, ChangeKind::Dcqcn], ..Policy::default() },
            server: None,
            ledger: Ledger::default(),
            backlog: Backlog::new(Bytes::mebibytes(16)),
            acknowledged: Vec::new(),
            storm: None,
            is_disk_full: false,
            is_receiver_failing: false,
            is_journal_damaged: false,
            is_history_damaged: false,
            counts: Counts::new(),
        })
    }

    pub(super) fn play(mut self) -> Result<Counts> {
        for _ in 0..TROUBLED_POLLS {
            if self.rng.random_bool(0.5) {
                self.start_server()?;
            }
            self.upset()?;
            self.poll()?;
        }
        self.is_receiver_failing = false;
        self.fill_disk(false)?;
        self.start_server()?;
        (0..CALM_POLLS).try_for_each(|_| self.poll())?;
        self.check_devices()?;
        self.check_pages()?;
        self.check_readings()?;
        Ok(self.counts)
    }

    fn upset(&mut self) -> Result<()> {
        match self.rng.random_range(0..60) {
            0..8 => self.write()?,
            8..11 => self.stop_server("kills between writes")?,
            11..13 => self.reload(),
            13..17 => {
                self.count("disks filled", usize::from(!self.is_disk_full));
                self.fill_disk(!self.is_disk_full)?
            }
            17..21 => {
                self.is_receiver_failing ^= true;
                self.count("outages of the receiver", usize::from(self.is_receiver_failing));
            }
            21..26 => self.toggle_storm(),
            26..29 => self.trouble_a_device(),
            29 => self.edit_by_hand()?,
            30 => self.damage_a_file()?,
            31..33 if self.is_journal_damaged && !self.is_disk_full => self.recover()?,
            _ => {}
        }
        Ok(())
    }

    fn poll(&mut self) -> Result<()> {
        let snapshot = at_once(self.lab.poll())?;
        let reading = snapshot.reading(AGENT).context("the agent's host was not read")?;
        self.backlog.add(Ok(Reading { time: reading.time + HISTORY_AHEAD, ..reading.clone() }));
        let Some(server) = &mut self.server else { return Ok(()) };
        self.acknowledged.extend(server.hear(&mut self.backlog));
        server.inspect(self.folder.path(), &snapshot, |message| {
            // A receiver that fails may still have taken the message, and lost its answer.
            if !self.is_receiver_failing || self.rng.random_bool(0.1) {
                self.ledger.receive(message);
            }
            !self.is_receiver_failing
        });
        let storm = self.storm.map(|nic| self.setup.topology().name_of(nic));
        let storm = storm.map(|nic| format!("pause-storm/{}/{}", nic.device, nic.port));
        self.ledger.observe(
            storm.into_iter().chain(self.is_journal_damaged.then(|| JOURNAL_ALARM.to_owned())),
        );
        Ok(())
    }

    /// Applies the plan or rolls it back, and may be struck at any call to a device.
    fn write(&mut self) -> Result<()> {
        let blows = [None, Some(Blow::Killed), Some(Blow::Terminated), Some(Blow::DiskFull)];
        let blow =
            blows[self.rng.random_range(0..4)].map(|blow| (self.rng.random_range(1..90), blow));
        let (is_forward, id) = (self.rng.random_bool(0.6), self.plan.id());
        let Ok(mut journal) = Journal::open(self.folder.path()) else { return Ok(()) };
        let was_whole = self.is_whole()?;
        let fleet = self.fleet();
        (fleet.state().blow, fleet.state().is_stopping) = (None, false);
        let Ok(writer) = Writer::new(&mut journal, &fleet, &id, &self.policy, "operator") else {
            return Ok(());
        };
        fleet.state().blow = blow;
        let mut monitor =
            Unwatched { progress: |_: &str| (), is_interrupted: || fleet.state().is_stopping };
        if is_forward {
            writer.apply_monitored(&mut monitor).now_or_never();
        } else {
            writer.roll_back(true).now_or_never();
        }
        let is_untroubled = was_whole && !self.is_disk_full && fleet.state().troubles.is_empty();
        let was_spared = fleet.state().blow.take().is_some();
        self.count("applies and rollbacks", 1);
        match blow.filter(|_| !was_spared) {
            Some((_, Blow::Killed)) => self.stop_server("kills during a write"),
            Some((_, Blow::Terminated)) => {
                ensure!(!is_untroubled || self.is_whole()?, "SIGTERM left the plan half made");
                self.stop_server("SIGTERMs during a write")
            }
            Some((_, Blow::DiskFull)) => self.fill_disk(true),
            None => Ok(()),
        }
    }

    fn start_server(&mut self) -> Result<()> {
        if self.server.is_none() {
            self.server = Some(Server::start(self.folder.path())?);
            self.fill_disk(self.is_disk_full)?;
        }
        Ok(())
    }

    fn stop_server(&mut self, how: &'static str) -> Result<()> {
        self.count(how, 1);
        let Some(server) = self.server.take() else { return Ok(()) };
        self.ledger.server_stopped(server.is_unsaved);
        server.stop(self.rng.random_bool(0.1))
    }

    fn reload(&mut self) {
        self.policy.allow = vec![ChangeKind::Ecn, ChangeKind::Dcqcn];
        self.policy.allow.truncate(self.rng.random_range(1..=3));
        let clear_after = Duration::from_secs(self.rng.random_range(0..60));
        self.server.iter_mut().for_each(|server| server.reload(clear_after));
        self.count("reloads", 1);
    }

    fn fill_disk(&mut self, is_full: bool) -> Result<()> {
        self.is_disk_full = is_full;
        if !self.is_journal_damaged {
            self.fleet().fill_disk(is_full)?;
        }
        self.server.iter().try_for_each(|server| server.fill_disk(self.folder.path(), is_full))
    }

    fn toggle_storm(&mut self) {
        let nics = Vec::from_iter(self.setup.topology().nics().take(2));
        self.storm = self.storm.xor(nics.choose(&mut self.rng).copied());
        self.lab.set_faults(Vec::from_iter(
            self.storm.map(|port| Fault { check: Check::PauseStorm, port }),
        ));
    }

    fn trouble_a_device(&mut self) {
        let trouble = [Trouble::Gone, Trouble::LosesReplies, Trouble::RefusesWrites]
            [self.rng.random_range(0..3)];
        let device = self.any_change().target.device;
        let fleet = self.fleet();
        let troubles = &mut fleet.state().troubles;
        if troubles.pop_first().is_none() {
            troubles.insert(device, trouble);
        }
    }

    fn edit_by_hand(&mut self) -> Result<()> {
        let change = self.any_change();
        if matches!(change.new, Some(Value::Number(_))) {
            at_once(self.lab.set(&change.target, change.setting, THEIRS))??;
            self.count("edits by others", 1);
        }
        Ok(())
    }

    fn damage_a_file(&mut self) -> Result<()> {
        let (folder, mut rubbish) = (self.folder.path().to_owned(), [0_u8; 512]);
        self.rng.fill(&mut rubbish);
        let (journal, kind) = (folder.join(Journal::FILE), self.rng.random_range(0..6));
        self.count("damaged files", 1);
        self.is_journal_damaged |= kind < 3;
        match kind {
            0 => fs::write(journal, "")?,
            1 => fs::write(journal, rubbish)?,
            2 => _ = fs::remove_file(journal),
            3 => {
                self.stop_server("kills between writes")?;
                self.ledger.server_stopped(true);
                fs::write(folder.join("alarms.sqlite"), rubbish)?
            }
            _ => {
                let files = fs::read_dir(folder.join("history")).into_iter().flatten().flatten();
                let mut spools = Vec::from_iter(files.map(|entry| entry.path()));
                spools.retain(|path| path.extension().is_some_and(|ending| ending == "spool"));
                spools.sort();
                let Some(spool) = spools.choose(&mut self.rng) else { return Ok(()) };
                let length = spool.metadata()?.len();
                let at = self.rng.random_range(0..=length);
                let sector = &rubbish[..rubbish.len().min((length - at) as usize)];
                File::options().write(true).open(spool)?.write_all_at(sector, at)?;
                self.is_history_damaged = true;
            }
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<()> {
        Journal::replace(self.folder.path(), None, "operator")?;
        let mut journal = Journal::open(self.folder.path())?;
        ensure!(journal.frozen()?.is_some(), "a recovered journal is not frozen");
        journal.freeze_or_thaw(&AuditEntry::now("operator", Action::Thawed, None))?;
        journal.propose(&self.plan, "operator")?;
        // As `weir recover` tells its user to, so that the rest of the run is judged as any other.
        for change in self.plan.changes() {
            at_once(self.lab.set(&change.target, change.setting, change.old))??;
        }
        self.is_journal_damaged = false;
        self.count("journals recovered", 1);
        Ok(())
    }

    /// Whether the devices have all of the plan or none of it, but for others' edits.
    fn is_whole(&self) -> Result<bool> {
        let mut are_new = BTreeSet::new();
        for change in self.plan.changes() {
            let value = at_once(self.lab.get(&change.target, change.setting))??;
            are_new.extend((value != THEIRS).then_some(value == change.new));
        }
        Ok(are_new.len() < 2)
    }

    fn check_devices(&mut self) -> Result<()> {
        if self.is_whole()? {
            return Ok(());
        }
        let id = self.plan.id();
        let pages = [format!("{}/{id}", Check::PlanUnfinished), JOURNAL_ALARM.to_owned()];
        let status =
            || -> Result<Status> { Ok(Journal::open(self.folder.path())?.entry(&id)?.status) };
        ensure!(
            pages.iter().any(|key| self.ledger.open.contains(key)),
            "a plan is half made and nobody is paged; the journal says {:?}",
            status().ok()
        );
        self.count("runs that end half changed, with a page open", 1);
        Ok(())
    }

    fn check_pages(&mut self) -> Result<()> {
        let owed = &self.ledger.owed;
        ensure!(owed.values().all(|&may_be_lost| may_be_lost), "not delivered: {:?}", owed.keys());
        let lost = owed.len();
        self.count("critical causes", self.ledger.causes);
        self.count("of those, over and undelivered when both memory and disk were lost", lost);
        Ok(())
    }

    fn check_readings(&mut self) -> Result<()> {
        ensure!(
            self.backlog.counts() == (0, 0),
            "the agent has {:?} readings left",
            self.backlog.counts()
        );
        self.server = None;
        let (folder, since) =
            (self.folder.path().join("history"), Timestamp::UNIX_EPOCH + HISTORY_AHEAD);
        let until = since + Duration::from_hours(1);
        let answer = weir_history::query(
            &folder,
            &Query { since, until, devices: [].into(), ports: [].into() },
        )?;
        let readings = answer.snapshots.iter().flat_map(|snapshot| &snapshot.readings);
        let kept = BTreeSet::from_iter(readings.map(|reading| reading.time));
        let lost = self.acknowledged.iter().filter(|time| !kept.contains(time)).count();
        let is_named = !answer.damaged.is_empty() || !damaged_files(&folder).is_empty();
        ensure!(
            lost == 0 || (self.is_history_damaged && is_named),
            "{lost} acknowledged readings are lost"
        );
        self.count("readings acknowledged", self.acknowledged.len());
        self.count("readings in a file that was overwritten, and is named as damaged", lost);
        Ok(())
    }

    fn fleet(&self) -> Troubled<'_> {
        Troubled { lab: &self.lab, folder: self.folder.path(), state: &self.state }
    }

    fn any_change(&mut self) -> Change {
        let changes = Vec::from_iter(self.plan.changes());
        changes[self.rng.random_range(0..changes.len())].clone()
    }

    fn count(&mut self, what: &'static str, more: usize) {
        *self.counts.entry(what).or_default() += more;
    }
}
