//! Listing, acknowledging, silencing and testing.

use futures_util::future::join_all;
use weir_api::{
    Failure,
    alarms::{AckRequest, AlarmList, SilenceRequest, TestRequest, TestResult, TestResults},
};
use weir_config::Config;
use weir_model::{
    finding::Severity,
    hostlist::Hostlist,
    input::{Invalid, unknown},
    invalid,
    selection::Selection,
    units::{Nanos, Timestamp},
};
use weir_paging::{Acknowledgement, Alarm, Matcher, Orders, Pager, Silence, Store, StoreError};
use weir_rollout::Action;

use crate::approvals::record;

const MAX_SILENCE: Nanos = Nanos::seconds(366 * 86_400);
const MAX_NOTE_BYTES: usize = 1000;
const MAX_DEVICES: usize = 20_000;

/// The alarms of one configuration, from inside its server or from beside it.
pub(crate) struct AlarmActions<'a> {
    pub(crate) config: &'a Config,
    pub(crate) pager: Option<&'a Pager>,
    pub(crate) actor: &'a str,
    pub(crate) now: Timestamp,
}

impl AlarmActions<'_> {
    pub(crate) fn list(&self) -> Result<AlarmList, Failure> {
        let (mut alarms, orders, live) = match (self.pager, self.store()) {
            // The server knows its alarms even if its disk is full.
            (Some(pager), store) => {
                let orders = store.and_then(|store| store.orders(self.now));
                (pager.alarms(), orders.unwrap_or_else(|_| Orders::default()), true)
            }
            (None, store) => {
                let store = store?;
                (store.alarms()?, store.orders(self.now)?, store.is_served())
            }
        };
        for alarm in &mut alarms {
            let given = orders.acknowledgement_of(alarm).cloned();
            (alarm.acknowledged, alarm.covers) = (given.or(alarm.acknowledged.take()), None);
        }
        Alarm::sort_worst_first(&mut alarms);
        Ok(AlarmList { alarms, silences: orders.silences, live })
    }

    /// Gives the alarms as they now are.
    pub(crate) fn acknowledge(&self, request: AckRequest) -> Result<AlarmList, Failure> {
        let (note, mut listing) = (short(request.note)?, self.list()?);
        (listing.alarms, listing.silences) = (find(&listing.alarms, &request.alarms)?, Vec::new());
        let store = self.store()?;
        for alarm in &mut listing.alarms {
            let given = Acknowledgement {
                by: self.actor.to_owned(),
                time: self.now.max(alarm.opened),
                note: note.clone(),
                severity: alarm.finding.severity,
            };
            store.acknowledge(&alarm.finding.key, &given)?;
            alarm.acknowledged = Some(given);
        }
        let keys = Vec::from_iter(listing.alarms.iter().map(|alarm| alarm.finding.key.as_str()));
        self.record(Action::Acknowledged, keys.join(", "), note.as_deref());
        Ok(listing)
    }

    pub(crate) fn silence(&self, request: SilenceRequest) -> Result<Silence, Failure> {
        let named = find(&self.list()?.alarms, &request.alarms)?;
        let devices =
            request.devices.as_deref().map(str::parse).transpose().map_err(Failure::usage)?;
        let matcher = Matcher {
            keys: named.into_iter().map(|alarm| alarm.finding.key).collect(),
            checks: request.checks.into_iter().collect(),
            sites: request.sites.into_iter().collect(),
            devices: devices.into_iter().flat_map(|Hostlist(names)| names).collect(),
            ports: request.ports.into_iter().collect(),
        };
        if request.all != (matcher == Matcher::default()) {
            return Err(Failure::usage(
                "name alarms, checks, sites, devices or ports; or else say --all",
            ));
        }
        self.check_names(&matcher)?;
        let from = request.from.unwrap_or(self.now);
        let until = from.checked_add(std::time::Duration::from(request.lasts)).ok();
        let until =
            until.filter(|&until| until > self.now.max(from) && request.lasts <= MAX_SILENCE);
        let until = until.ok_or_else(|| {
            Failure::usage(format!(
                "a silence must end in the future, and last up to {MAX_SILENCE}"
            ))
        })?;
        let (by, reason) = (self.actor.to_owned(), short(request.reason)?);
        let silence =
            self.store()?.silence(Silence { id: 0, matcher, from, until, by, reason }, self.now)?;
        let what = format!("silence {} until {until:.0}, of {}", silence.id, silence.matcher);
        self.record(Action::Silenced, what, silence.reason.as_deref());
        Ok(silence)
    }

    pub(crate) fn end_silence(&self, id: &str) -> Result<Silence, Failure> {
        let id = id.parse().map_err(|_| Failure::usage("a silence's id is a number"))?;
        let silence = self.store()?.end_silence(id, self.now)?;
        self.record(Action::Unsilenced, format!("silence {id}, of {}", silence.matcher), None);
        Ok(silence)
    }

    pub(crate) async fn test(&self, request: TestRequest) -> Result<TestResults, Failure> {
        let mut receivers = self.config.receivers()?;
        let names = receivers.iter().map(|receiver| receiver.name.as_str());
        if let Some(name) =
            request.receivers.iter().find(|name| names.clone().all(|known| known != *name))
        {
            return Err(Failure::usage(unknown("receiver", name, names)));
        }
        receivers
            .retain(|one| request.receivers.is_empty() || request.receivers.contains(&one.name));
        if receivers.is_empty() {
            let file = self.config.file();
            return Err(Failure::usage(format!(
                "{file}:1: there are no receivers: add some under `alarms`"
            )));
        }
        let (source, severity) = (self.config.server_name(), request.severity);
        let results = receivers.iter().map(async |receiver| TestResult {
            name: receiver.name.clone(),
            kind: receiver.kind.to_string(),
            error: receiver
                .test(source, self.actor, severity.unwrap_or(Severity::Warning))
                .await
                .err()
                .map(|error| error.to_string()),
        });
        Ok(TestResults { receivers: join_all(results).await })
    }

    /// A misspelt name would silence nothing, and nobody would know until the page came.
    fn check_names(&self, matcher: &Matcher) -> Result<(), Invalid> {
        if matcher.devices.len() > MAX_DEVICES {
            return Err(invalid!("a silence may name {MAX_DEVICES} devices: silence their site"));
        }
        let Some(topology) = &self.config.topology else { return Ok(()) };
        let sites = matcher.sites.iter().cloned().collect();
        Selection { sites, ..Selection::default() }.check(topology)?;
        let open = self.list().map(|listing| listing.alarms).unwrap_or_default();
        let is_known = |name: &&String| {
            topology.find_device(name).is_some()
                || open.iter().any(|alarm| alarm.finding.device == **name)
                || self.config.require_device(name).is_ok()
        };
        let stranger = matcher.devices.iter().find(|name| !is_known(name));
        stranger.map_or(Ok(()), |name| topology.require_device(name).map(drop))
    }

    fn record(&self, action: Action, what: String, why: Option<&str>) {
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        record(self.config, self.actor, action, format!("{what:.1000}{why}"));
    }

    fn store(&self) -> Result<Store, StoreError> {
        Store::open(&self.config.state_dir)
    }
}

fn find(open: &[Alarm], wanted: &[String]) -> Result<Vec<Alarm>, Failure> {
    let one = |word: &String| {
        let found = open.iter().find(|alarm| alarm.id == *word || alarm.finding.key == *word);
        found.cloned().ok_or_else(|| {
            Failure::usage(format!(
                "no open alarm is `{word:.200}`: `weir alarms list` gives their ids"
            ))
        })
    };
    wanted.iter().map(one).collect()
}

fn short(note: Option<String>) -> Result<Option<String>, Failure> {
    if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
        return Err(Failure::usage(format!("a note or a reason may have {MAX_NOTE_BYTES} bytes")));
    }
    Ok(note)
}
