//! What the scheduler says of its jobs and nodes, and which job had which hosts when.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{
    hostlist::{Hostlist, compress},
    input::Invalid,
    units::Timestamp,
};

/// How Weir's reasons for draining a node begin.
pub const OUR_REASON: &str = "weir: ";
const MAX_TEXT_BYTES: usize = 253;
const RUNS_KEPT: usize = 10_000;
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// One stretch of a job on one set of hosts. A job that is requeued or suspended has several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[schemars(with = "String")]
    #[serde(serialize_with = "as_hostlist", deserialize_with = "from_hostlist")]
    pub hosts: Vec<String>,
    #[schemars(with = "String")]
    pub start: Timestamp,
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub end: Option<Timestamp>,
    /// The scheduler's word for how it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_requeued: bool,
}

/// One look at the scheduler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cluster {
    pub running: Vec<Run>,
    /// The other jobs that it still lists, by id: their state, and when they ended.
    #[serde(skip)]
    pub resting: BTreeMap<String, (String, Option<Timestamp>)>,
    /// Empty, if the scheduler is not one whose nodes Weir can drain.
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub is_idle: bool,
    /// Why it takes no jobs, if it takes none.
    pub out: Option<String>,
    pub partitions: Vec<String>,
}

/// The runs of the last 30 days, up to 10,000, in order of their start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Roster {
    pub runs: Vec<Run>,
}

impl Run {
    pub fn check(&self) -> Result<(), Invalid> {
        let texts = [&self.id, &self.name]
            .into_iter()
            .chain(&self.user)
            .chain(&self.ending)
            .chain(&self.partition);
        let faults = [
            (self.id.is_empty() || self.hosts.is_empty(), "a job needs an `id` and `hosts`"),
            (
                texts.map(String::len).max() > Some(MAX_TEXT_BYTES),
                "a job's id and names have at most 253 bytes",
            ),
            (self.end.is_some_and(|end| end < self.start), "a job cannot `end` before its `start`"),
        ];
        faults.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, why)| Err(why.into()))
    }

    /// Such as `4711 (llm)`.
    pub fn label(&self) -> String {
        if self.name.is_empty() || self.name == self.id {
            self.id.clone()
        } else {
            format!("{} ({:.40})", self.id, self.name)
        }
    }

    /// The run's key, as [`crate::plan::Part::Job`] has it.
    pub fn key(&self) -> String {
        format!("{}@{}", self.id, self.start.as_second())
    }

    pub fn overlaps(&self, since: Timestamp, until: Timestamp) -> bool {
        self.start <= until && self.end.is_none_or(|end| end >= since)
    }
}

impl Roster {
    pub fn running(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.end.is_none())
    }

    /// Ends the runs that no longer run, and begins the new ones. Says whether anything changed.
    pub fn observe(&mut self, Cluster { running, resting, .. }: &Cluster, now: Timestamp) -> bool {
        let mut fresh: BTreeMap<&str, &Run> =
            running.iter().map(|run| (run.id.as_str(), run)).collect();
        let mut has_changed = false;
        for run in self.runs.iter_mut().filter(|run| run.end.is_none()) {
            // A job that is resumed keeps its first start.
            match fresh.get(run.id.as_str()) {
                Some(same) if same.hosts == run.hosts && same.start <= run.start => {
                    _ = fresh.remove(run.id.as_str())
                }
                successor => {
                    let (state, ended) = resting.get(&run.id).cloned().unzip();
                    let ended = ended
                        .flatten()
                        .or(successor.map(|next| next.start))
                        .filter(|ended| (run.start..now).contains(ended));
                    (run.end, run.ending, has_changed) =
                        (Some(ended.unwrap_or(now).max(run.start)), state, true);
                }
            }
        }
        for run in fresh.into_values() {
            let is_resumed = self.runs.iter().any(|earlier| {
                earlier.id == run.id && earlier.end > Some(run.start) && earlier.start >= run.start
            });
            has_changed |= self
                .put(Run { start: if is_resumed { now } else { run.start }, ..run.clone() }, now);
        }
        has_changed
    }

    /// Stores a run in place of any with its id and start. An earlier run of that job ends where this begins.
    pub fn put(&mut self, run: Run, now: Timestamp) -> bool {
        if self.runs.contains(&run) || run.end.is_some_and(|end| end < now - KEPT_FOR) {
            return false;
        }
        self.runs.retain(|known| {
            (&known.id, known.start) != (&run.id, run.start)
                && known.end.is_none_or(|end| end >= now - KEPT_FOR)
        });
        for earlier in
            self.runs.iter_mut().filter(|known| known.id == run.id && known.start < run.start)
        {
            earlier.end.get_or_insert(run.start);
        }
        self.runs.insert(self.runs.partition_point(|known| known.start <= run.start), run);
        if self.runs.len() > RUNS_KEPT {
            self.runs.remove(self.runs.iter().position(|run| run.end.is_some()).unwrap_or(0));
        }
        true
    }
}

fn as_hostlist<S: Serializer>(hosts: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&compress(hosts))
}

fn from_hostlist<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    String::deserialize(deserializer)?
        .parse()
        .map(|Hostlist(hosts)| hosts)
        .map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_is_suspended_resumed_and_requeued_has_a_run_for_each_stretch() {
        let at = |second| Timestamp::UNIX_EPOCH + Duration::from_secs(second);
        let running = |host: &str, start| Cluster {
            running: vec![
                serde_json::from_value(
                    serde_json::json!({"id": "7", "hosts": host, "start": at(start)}),
                )
                .unwrap(),
            ],
            ..Cluster::default()
        };
        let suspended = Cluster {
            resting: [("7".to_owned(), ("SUSPENDED".to_owned(), None))].into(),
            ..Cluster::default()
        };
        let mut roster = Roster::default();
        let looks = [
            (running("a", 1), 5),
            (running("a", 1), 10),
            (suspended, 15),
            (running("a", 1), 20),
            (running("a", 1), 25),
            (running("b", 28), 30),
        ];
        assert_eq!(
            looks.map(|(cluster, now)| roster.observe(&cluster, at(now))),
            [true, false, true, true, false, true]
        );
        let stretches: Vec<_> =
            roster.runs.iter().map(|run| (run.hosts[0].as_str(), run.start, run.end)).collect();
        assert_eq!(
            stretches,
            [("a", at(1), Some(at(15))), ("a", at(20), Some(at(28))), ("b", at(28), None)]
        );
    }
}
