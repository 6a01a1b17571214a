//! Any switch, through SNMP: live, or from a saved walk.

mod discovery;
mod lldp;
mod names;
mod network;
mod optics;
mod pfc;
mod profile;
mod saved;
mod survey;
mod value;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::Mutex, time::Instant};
use weir_local::clock::steady_now;
use weir_model::{
    columns::Column,
    counters::{Behaviours, Key},
    fleet::DeviceError,
    reading::Reading,
    units::Timestamp,
};

pub(crate) use self::profile::Vendors;
pub use self::{
    network::{Network, Secrets, V3},
    saved::SavedWalk,
    value::{Oid, Rows, Value},
};
use self::{profile::Rule, survey::Survey};
use crate::Profiles;

const UPTIME: [u32; 9] = [1, 3, 6, 1, 2, 1, 1, 3, 0];
/// Names, neighbours and optics take several times as many requests as the counters.
const SURVEY_EVERY: Duration = Duration::from_secs(60);

/// What we need of an SNMP library, so that it can be replaced.
pub trait Agent: Sync {
    /// A value for each, in order.
    fn get(&self, oids: &[&[u32]]) -> impl Future<Output = Result<Vec<Value>, DeviceError>> + Send;

    /// `expected` is how many rows it had last time, which saves asking for too many.
    fn walk(
        &self,
        column: &[u32],
        expected: Option<usize>,
    ) -> impl Future<Output = Result<Rows, DeviceError>> + Send;
}

pub struct Snmp<A> {
    agent: A,
    vendors: Arc<Vendors>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    survey: Option<Survey>,
    uptime: Option<(u64, Timestamp)>,
    /// When it was last seen to restart.
    epoch: Option<String>,
}

/// The walks of one poll. A column is walked once, however many rules read it.
struct Walks<'a, A> {
    agent: &'a A,
    done: HashMap<Oid, Arc<Rows>>,
    /// From the last survey. A column that was empty then is not asked for again until the next.
    lengths: HashMap<Oid, usize>,
    unavailable: Vec<String>,
}

impl<A: Agent> Snmp<A> {
    pub fn new(agent: A, profiles: &Profiles) -> Self {
        Self { agent, vendors: profiles.snmp.clone(), memory: Mutex::default() }
    }

    pub async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let mut memory = self.memory.lock().await;
        let uptime = self.agent.get(&[&UPTIME]).await?.pop().and_then(|ticks| ticks.count());
        memory.notice_restart(uptime, steady_now());

        let mut walks = Walks {
            agent: &self.agent,
            done: HashMap::new(),
            lengths: HashMap::new(),
            unavailable: Vec::new(),
        };
        let mut known =
            memory.survey.take().filter(|survey| survey.made_at.elapsed() < SURVEY_EVERY);
        walks.lengths =
            known.as_mut().map(|survey| std::mem::take(&mut survey.lengths)).unwrap_or_default();
        let states = walks.column("link states", &survey::OPER_STATUS).await?;
        let mut survey = match known.filter(|survey| survey.states == states) {
            Some(survey) => survey,
            None => {
                walks.lengths.clear();
                Survey::make(name, &self.vendors, &mut walks, Instant::now()).await?
            }
        };

        let time = steady_now();
        let rules = profile::rules(&self.vendors, &survey.vendor).filter(|rule| !rule.is_optical());
        let (mut columns, behaviours) = walks.counters(rules.collect(), &survey).await?;
        columns.extend(survey.optics.clone());
        if survey.device.behaviours != behaviours {
            Arc::make_mut(&mut survey.device).behaviours = behaviours;
        }
        survey.lengths = walks.lengths;
        let unavailable = [survey.unavailable.clone(), walks.unavailable].concat();
        let device = memory.survey.insert(survey).device.clone();
        Ok(Reading {
            epoch: memory.epoch.clone(),
            unavailable,
            ..Reading::new(device, time, columns.into_iter().collect())
        })
    }
}

impl Memory {
    /// `sysUpTime` counts hundredths of a second in 32 bits, and so starts again after 497 days.
    fn notice_restart(&mut self, uptime: Option<u64>, now: Timestamp) {
        const SLACK: u64 = 60 * 100;
        let last = std::mem::replace(&mut self.uptime, uptime.map(|ticks| (ticks, now)));
        let Some(((before, then), after)) = last.zip(uptime) else { return };
        let expected = before.saturating_add(now.duration_since(then).as_millis() as u64 / 10);
        if after < before && after.saturating_add(1 << 32).abs_diff(expected) > SLACK {
            (self.epoch, self.survey) = (Some(now.to_string()), None);
        }
    }
}

impl<A: Agent> Walks<'_, A> {
    /// A column that fails is noted and is empty, unless the whole device has fallen silent.
    async fn column(&mut self, what: &str, oid: &[u32]) -> Result<Arc<Rows>, DeviceError> {
        if let Some(rows) = self.done.get(oid) {
            return Ok(rows.clone());
        }
        let expected = self.lengths.get(oid).copied();
        let walked = if expected == Some(0) {
            Ok(Rows::new())
        } else {
            self.agent.walk(oid, expected).await
        };
        let rows = match walked {
            Ok(rows) => {
                self.lengths.insert(oid.to_vec(), rows.len());
                rows
            }
            Err(error) => {
                self.agent.get(&[&UPTIME]).await?;
                self.unavailable.push(format!("{what}: {error}"));
                Rows::new()
            }
        };
        Ok(self.done.entry(oid.to_vec()).or_insert(rows.into()).clone())
    }

    /// A rule is passed over if an earlier one gave the same counter.
    async fn counters(
        &mut self,
        rules: Vec<&Rule>,
        survey: &Survey,
    ) -> Result<(BTreeMap<Key, Column<u64>>, Behaviours), DeviceError> {
        let (mut columns, mut behaviours) =
            (BTreeMap::<Key, Column<u64>>::new(), Behaviours::default());
        for rule in rules {
            if columns.keys().any(|&key| rule.gives(key)) {
                continue;
            }
            let mut enabled = None;
            if let Some(oid) = &rule.enabled {
                enabled = Some(self.column(rule.counter.0.name(), &oid.0.0).await?);
            }
            let mut parts = Vec::new();
            for oid in &rule.oids() {
                parts.push(self.column(rule.counter.0.name(), oid).await?);
            }
            let Some((first, others)) = parts.split_first() else { continue };
            for (place, (index, value)) in first.iter().enumerate() {
                let is_counted = enabled.as_ref().is_none_or(|flags| {
                    value::near(flags, place, index) == Some(&Value::Number(1))
                });
                let Some((row, key)) = rule.locate(index, survey).filter(|_| is_counted) else {
                    continue;
                };
                let rest = others.iter().map(|rows| value::near(rows, place, index));
                let Some(number) = rule.convert(value, rest, survey.device.ports[row].speed) else {
                    continue;
                };
                let column = columns.entry(key).or_insert_with(|| {
                    behaviours.declare(key, rule.behaviour(value));
                    Column::with_capacity(survey.device.ports.len())
                });
                column.set(row, number);
            }
        }
        Ok((columns, behaviours))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uptime_that_wraps_is_no_restart() {
        let restarts = |before, after| {
            let mut memory = Memory::default();
            memory.notice_restart(Some(before), Timestamp::UNIX_EPOCH);
            memory.notice_restart(Some(after), Timestamp::UNIX_EPOCH + Duration::from_secs(5));
            memory.epoch.is_some()
        };
        assert_eq!(
            [restarts(100, 600), restarts((1 << 32) - 200, 300), restarts(8_640_000, 300)],
            [false, false, true]
        );
    }
}
