//! Inspects the fabric at each interval, and hands what it finds to the alarms and the schedules.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc::Receiver},
    time::{Duration, Instant, SystemTime},
};

use tokio::{task::spawn_blocking, time::sleep};
use weir_inspection::{
    Expected, Forecaster, Inspector,
    jobs::{Chronicler, Footprints, Page},
    sites::Referrals,
};
use weir_model::{
    finding::{Finding, Inspection},
    reading::{Snapshot, Timestamp},
    selection::Selection,
    topology::DeviceKind,
};
use weir_paging::{Pager, Surroundings};

use super::{Settings, Shared, borders::Heard, log, plans::Standing, recall, schedules::Schedules};
use crate::{Config, Endpoint, Failure, chronicle::Chronicle, damage};

/// Agents dial in, and one that has backed off may take this long to notice that the server is back.
const AGENTS_COME_WITHIN: Duration = Duration::from_secs(45);
const LLDP_STANDS: Duration = Duration::from_mins(5);
/// Sleeps are no longer, so that a reload that shortens the interval is noticed.
const GLANCE: Duration = Duration::from_millis(100);

pub(super) struct Watchman {
    pub(super) pager: Pager,
    progress: Mutex<Progress>,
    /// As last read. It stands while the journal cannot be.
    plans: Mutex<Standing>,
}

struct Progress {
    latest: Option<Arc<Inspection>>,
    took: Option<Duration>,
    due: Instant,
}

/// What one inspection leaves to the next.
struct Rounds {
    inspector: Inspector,
    chronicler: Chronicler,
    referrals: Referrals,
    /// With when its topology was taken, which LLDP may outdate.
    footprints: Option<(Footprints, Instant)>,
    chronicle_fails: bool,
    journal_fails: bool,
    /// The page that an earlier server left open.
    unfinished_page: Option<Page>,
    schedules: Schedules,
    /// What the inspector's expectations were made from.
    settings: Weak<Settings>,
    journal_changed: Option<SystemTime>,
    /// When the devices of the last plans will have shown their new settings.
    settles_at: Option<Timestamp>,
    /// When each device that has yet to be tried was first noticed.
    awaited: HashMap<String, Instant>,
    /// Brings what history says of each link's trends, once.
    recalled: Receiver<Forecaster>,
}

impl Watchman {
    pub(super) fn start(config: &Config) -> Result<Self, Failure> {
        let (policy, receivers) = (config.alarming.policy.clone(), config.receivers()?);
        let due = Instant::now() + config.serving.interval;
        Ok(Self {
            pager: Pager::start(&config.state_dir, policy, receivers, log)?,
            progress: Progress { latest: None, took: None, due }.into(),
            plans: Mutex::default(),
        })
    }

    pub(super) fn latest(&self) -> Option<Arc<Inspection>> {
        self.progress().latest.clone()
    }

    /// How long the next inspection has been overdue, and how long the last one took.
    pub(super) fn pace(&self) -> (Duration, Option<Duration>) {
        let progress = self.progress();
        (progress.due.elapsed(), progress.took)
    }

    pub(super) fn plans(&self) -> MutexGuard<'_, Standing> {
        self.plans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Until the server is dropped.
pub(super) async fn keep_watch(server: Weak<Shared>) {
    let (mut rounds, mut began) = (None, None::<Instant>);
    loop {
        let Some(shared) = server.upgrade() else { return };
        let (interval, now) = (shared.settings().config.serving.interval, Instant::now());
        let due = match began {
            Some(began) => began + interval,
            // As soon as the first polls are in, so that each inspection follows a round of them.
            None if all_are_tried(&shared) => now,
            None => shared.watchman.progress().due,
        };
        if now < due {
            drop(shared);
            sleep(GLANCE.min(due - now)).await;
            continue;
        }
        // After a slow one, the next does not hurry to catch up.
        began = Some(if now - due < interval { due } else { now });
        let mut taken: Rounds = rounds.take().unwrap_or_else(|| Rounds::new(&shared));
        let work = spawn_blocking(move || {
            let inspection = taken.inspect(&shared);
            let (latest, took) = (Some(inspection.into()), Some(now.elapsed()));
            *shared.watchman.progress() = Progress { latest, took, due: now + interval };
            taken
        });
        rounds =
            work.await.map_err(|error| log(&format!("error: an inspection failed: {error}"))).ok();
    }
}

fn all_are_tried(shared: &Shared) -> bool {
    untried(shared).iter().all(|&(_, is_agent)| is_agent)
}

/// Each with whether it has an agent.
fn untried(shared: &Shared) -> Vec<(String, bool)> {
    shared.fabric.each(&Selection::default(), |watch| {
        let is_agent = matches!(watch.endpoint, None | Some(Endpoint::Agent { .. }));
        (watch.totals.polls == 0).then(|| (watch.device.name.clone(), is_agent))
    })
}

impl Rounds {
    fn new(shared: &Shared) -> Self {
        Self {
            recalled: recall::begin(shared),
            inspector: Inspector::new(Expected::default()),
            settings: Weak::new(),
            journal_changed: None,
            settles_at: None,
            awaited: HashMap::new(),
            schedules: Schedules::default(),
            chronicler: Chronicler::default(),
            referrals: Referrals::default(),
            footprints: None,
            chronicle_fails: false,
            journal_fails: false,
            unfinished_page: Chronicle::new(&shared.settings().config.state_dir).open_page(),
        }
    }

    fn inspect(&mut self, shared: &Shared) -> Inspection {
        let settings = shared.settings();
        self.follow(&settings);
        if let Ok(forecaster) = self.recalled.try_recv() {
            self.inspector.recall(forecaster);
        }
        let (snapshot, untried) = self.snapshot(shared);
        let heard = shared.borders.heard(&settings);
        self.inspector.hear_of(
            heard
                .iter()
                .flat_map(|peer| &peer.border)
                .flat_map(|border| border.ends.clone())
                .collect(),
        );
        let mut inspection = self.inspector.inspect(&snapshot).confirmed();
        self.confer(shared, &settings, (&snapshot, &heard), &mut inspection);
        let (Settings { config, waivers, .. }, now) = (&*settings, Timestamp::now());
        self.write_chronicle(config, &snapshot, &inspection);
        self.name_jobs(shared, &mut inspection);
        inspection.findings.extend_from_slice(&shared.loops.calls());
        inspection.findings.extend(self.schedules.follow(config, now));
        inspection.findings.extend(self.read_journal(shared, config));
        inspection.findings.extend(damage::set_aside(config));
        inspection.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        let findings = inspection.findings.iter();
        let covered = findings.clone().zip(waivers.covering(findings, now));
        let waived =
            covered.filter_map(|(finding, waiver)| waiver.map(|_| finding.key.clone())).collect();
        let surroundings = Surroundings { topology: config.topology.as_ref(), waived, untried };
        shared.watchman.pager.observe(&inspection, &surroundings, now);
        self.schedules.add(&inspection, config, (waivers, &shared.watchman.pager), now);
        inspection
    }

    /// Each time, since a writer that dies leaves no mark on the journal.
    fn read_journal(&mut self, shared: &Shared, config: &Config) -> Vec<Finding> {
        let read = Standing::read(&config.state_dir, &config.alarming.policy.name);
        let error = read.map(|standing| *shared.watchman.plans() = standing).err();
        if let (Some(error), false) =
            (&error, std::mem::replace(&mut self.journal_fails, error.is_some()))
        {
            log(&format!("error: {error}"));
        }
        let mut findings = shared.watchman.plans().findings.clone();
        findings
            .extend(error.map(|error| damage::of_journal(&config.alarming.policy.name, &error)));
        findings
    }

    /// Leaves to other sites what is theirs to page for, and tells them what may show there.
    fn confer(
        &mut self,
        shared: &Shared,
        settings: &Settings,
        (snapshot, heard): (&Snapshot, &[Heard]),
        inspection: &mut Inspection,
    ) {
        let Some(topology) = settings.topology.as_ref().filter(|_| !heard.is_empty()) else {
            return;
        };
        let (own, peers) =
            (&settings.config.sites.own, Vec::from_iter(heard.iter().map(Heard::as_peer)));
        self.referrals.settle(&mut inspection.findings, topology, (own, &peers), snapshot.time);
        let switches = Selection { kind: Some(DeviceKind::Switch), ..Selection::default() };
        let rates = shared.fabric.each(&switches, |watch| watch.rates.clone());
        let loads = rates.iter().flat_map(|rates| rates.loads());
        shared.borders.publish(self.referrals.border(
            &inspection.findings,
            (topology, snapshot),
            own,
            loads,
        ));
    }

    fn write_chronicle(&mut self, config: &Config, snapshot: &Snapshot, inspection: &Inspection) {
        let Some(retention) = config.retention else { return };
        let (chronicle, kept_for) =
            (Chronicle::new(&config.state_dir), retention.thinned.max(retention.full).into());
        let full = self.chronicler.add(&self.inspector, snapshot, inspection);
        let written = (self.unfinished_page.take().iter().chain(&full))
            .try_for_each(|page| chronicle.append(page, kept_for))
            .and(
                self.chronicler.open_page().map_or(Ok(()), |page| chronicle.save_open_page(&page)),
            );
        if let (Err(error), false) =
            (&written, std::mem::replace(&mut self.chronicle_fails, written.is_err()))
        {
            log(&format!("error: the chronicle cannot be written: {error}"));
        }
    }

    fn name_jobs(&mut self, shared: &Shared, inspection: &mut Inspection) {
        let running = shared.schedule.running();
        if running.is_empty() || inspection.findings.is_empty() {
            return;
        }
        self.footprints.take_if(|(_, taken)| {
            shared.settings().topology.is_none() && taken.elapsed() > LLDP_STANDS
        });
        self.footprints = self
            .footprints
            .take()
            .or_else(|| Some((Footprints::new(shared.topology().ok()?), Instant::now())));
        self.footprints.iter_mut().for_each(|(footprints, _)| {
            footprints.name_jobs(&mut inspection.findings, &Vec::from_iter(&running))
        });
    }

    /// A plan that is applied or rolled back changes the intent, and another process may do that.
    fn follow(&mut self, settings: &Arc<Settings>) {
        let journal_changed = weir_rollout::Journal::changed_at(&settings.config.state_dir);
        if self.settings.ptr_eq(&Arc::downgrade(settings))
            && self.journal_changed == journal_changed
            && self.settles_at.is_none_or(|time| Timestamp::now() < time)
        {
            return;
        }
        self.footprints.take_if(|_| !self.settings.ptr_eq(&Arc::downgrade(settings)));
        (self.settings, self.journal_changed) = (Arc::downgrade(settings), journal_changed);
        let (expected, settles_at) = settings.config.expected_of_server();
        self.inspector.expect(expected);
        self.settles_at = settles_at;
    }

    /// A device that has not been tried yet is not silent. Gives their names too.
    fn snapshot(&mut self, shared: &Shared) -> (Snapshot, Vec<String>) {
        let (mut earlier, mut excused) = (std::mem::take(&mut self.awaited), HashSet::new());
        for (name, is_agent) in untried(shared) {
            let since = earlier.remove(&name).unwrap_or_else(Instant::now);
            if !is_agent || since.elapsed() < AGENTS_COME_WITHIN {
                excused.insert(name.clone());
            }
            self.awaited.insert(name, since);
        }
        let mut snapshot = shared.fabric.snapshot(&Selection::default());
        let untried = snapshot.silent.extract_if(.., |silent| excused.contains(&silent.name));
        let untried = untried.map(|silent| silent.name).collect();
        (snapshot, untried)
    }
}
