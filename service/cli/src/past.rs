//! History, from the state folder or from a server, a part at a time.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use serde_json::json;
use weir_model::{
    history::{Answer, HistoryError, Query, parse_time},
    hostlist::compress,
    reading::{Snapshot, Timestamp},
    topology::PortName,
};
use weir_server::{Client, Failure};

use crate::context::Context;

/// Asked for at a time. Where that is too much, less is.
const WINDOW: Duration = Duration::from_secs(6 * 3600);

pub(crate) struct Past {
    keeper: Keeper,
    /// What has not been given yet.
    rest: Query,
    window: Duration,
    now: Timestamp,
    /// The damaged files that may have held more.
    damaged: BTreeSet<String>,
}

enum Keeper {
    Folder(PathBuf),
    Server(Client),
}

/// The values of `--since` and `--until`.
pub(crate) fn parse_range(since: &str, until: &str) -> Result<(Timestamp, Timestamp), Failure> {
    let now = Timestamp::now();
    let parse = |text| parse_time(text, now).map_err(Failure::usage);
    let (since, until) = (parse(since)?, parse(until)?);
    if since >= until {
        return Err(Failure::usage("--since must be before --until"));
    }
    Ok((since, until))
}

impl Past {
    pub(crate) fn new(context: &Context, query: Query) -> Result<Self, Failure> {
        let keeper = match context.client()? {
            Some(client) => Keeper::Server(client),
            None => Keeper::Folder(context.required_config()?.history_dir()),
        };
        Ok(Self {
            keeper,
            rest: query,
            window: WINDOW,
            now: Timestamp::now(),
            damaged: BTreeSet::new(),
        })
    }

    /// What is missing from the parts so far, if anything is.
    pub(crate) fn damage(&self) -> Option<String> {
        let names = Vec::from_iter(self.damaged.iter().cloned()).join(", ");
        (!names.is_empty())
            .then(|| format!("readings may be missing, since history is damaged in {names}"))
    }

    /// How far back history reaches. Nothing, if it is empty.
    pub(crate) async fn oldest(&self) -> Result<Option<Timestamp>, Failure> {
        let status: serde_json::Value = match &self.keeper {
            Keeper::Folder(folder) => return Ok(weir_history::oldest(folder)),
            Keeper::Server(client) => client.get(&["status"], &()).await?,
        };
        Ok(status["history"]["oldest"].as_str().and_then(|time| time.parse().ok()))
    }

    /// In order of time. A part may be empty.
    pub(crate) async fn next_part(&mut self) -> Result<Option<Vec<Snapshot>>, Failure> {
        while self.rest.since < self.rest.until.min(self.now) {
            let end = self.rest.since.checked_add(self.window).unwrap_or(Timestamp::MAX);
            let query = Query { until: end.min(self.rest.until), ..self.rest.clone() };
            match self.keeper.ask(&query).await {
                Err(failure)
                    if failure.message.starts_with(HistoryError::TOO_MUCH)
                        && self.window > Duration::from_secs(1) =>
                {
                    self.window /= 4
                }
                answer => {
                    let Answer { snapshots, damaged } = answer?;
                    self.damaged.extend(damaged);
                    self.rest.since = query.until;
                    // Empty stretches, as before history began, are crossed ever faster.
                    if snapshots.is_empty() {
                        self.window *= 2;
                    }
                    return Ok(Some(snapshots));
                }
            }
        }
        Ok(None)
    }
}

impl Keeper {
    async fn ask(&self, query: &Query) -> Result<Answer, Failure> {
        let client = match self {
            Self::Folder(folder) => return Ok(weir_history::query(folder, query)?),
            Self::Server(client) => client,
        };
        let ports = query.ports.iter().map(PortName::to_string).collect::<Vec<_>>().join(",");
        let lists = [("devices", compress(&Vec::from_iter(&query.devices))), ("ports", ports)];
        let given = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(key, list)| (key, json!(list)));
        let times = [("since", json!(query.since)), ("until", json!(query.until))];
        client.history(&Vec::from_iter(given.chain(times))).await
    }
}
