//! History, from the state folder or from a server, a part at a time.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use weir_api::{
    Client, Failure, NoParams,
    fabric::{HistoryParams, TimeRange},
    routes::GetStatus,
};
use weir_model::{
    history::{Answer, Query, parse_time},
    hostlist::compress,
    reading::Snapshot,
    topology::PortName,
    units::Timestamp,
};

use crate::service::Service;

/// Asked for at a time. Where that is too much, less is.
const WINDOW: Duration = Duration::from_secs(6 * 3600);

pub struct HistoryReader<'a> {
    source: HistorySource<'a>,
    /// What has not been given yet.
    rest: Query,
    window: Duration,
    now: Timestamp,
    /// The damaged files that may have held more.
    damaged: BTreeSet<String>,
}

enum HistorySource<'a> {
    Folder(PathBuf),
    Server(&'a Client),
}

/// The values of `--since` and `--until`.
pub fn parse_range(since: &str, until: &str) -> Result<(Timestamp, Timestamp), Failure> {
    let now = Timestamp::now();
    let parse = |text| parse_time(text, now).map_err(Failure::usage);
    let (since, until) = (parse(since)?, parse(until)?);
    if since >= until {
        return Err(Failure::usage("--since must be before --until"));
    }
    Ok((since, until))
}

impl<'a> HistoryReader<'a> {
    pub fn new(service: &'a Service, query: Query) -> Result<Self, Failure> {
        let source = match service.client()? {
            Some(client) => HistorySource::Server(client),
            None => HistorySource::Folder(service.required_config()?.history_dir()),
        };
        Ok(Self {
            source,
            rest: query,
            window: WINDOW,
            now: Timestamp::now(),
            damaged: BTreeSet::new(),
        })
    }

    /// What is missing from the parts so far, if anything is.
    pub fn damage(&self) -> Option<String> {
        let names = Vec::from_iter(self.damaged.iter().cloned()).join(", ");
        (!names.is_empty())
            .then(|| format!("readings may be missing, since history is damaged in {names}"))
    }

    /// How far back history reaches. Returns `None` if it is empty.
    pub async fn oldest(&self) -> Result<Option<Timestamp>, Failure> {
        Ok(match &self.source {
            HistorySource::Folder(folder) => weir_history::oldest(folder),
            HistorySource::Server(client) => {
                client.call::<GetStatus>(NoParams {}, &()).await?.history.and_then(|it| it.oldest)
            }
        })
    }

    /// The next snapshots, in order of time. A part may be empty.
    pub async fn next_part(&mut self) -> Result<Option<Vec<Snapshot>>, Failure> {
        while self.rest.since < self.rest.until.min(self.now) {
            let end = self.rest.since.checked_add(self.window).unwrap_or(Timestamp::MAX);
            let query = Query { until: end.min(self.rest.until), ..self.rest.clone() };
            match self.source.ask(&query).await {
                Err(failure) if failure.too_large && self.window > Duration::from_secs(1) => {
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

impl HistorySource<'_> {
    async fn ask(&self, query: &Query) -> Result<Answer, Failure> {
        let client = match self {
            Self::Folder(folder) => return Ok(weir_history::query(folder, query)?),
            Self::Server(client) => client,
        };
        let ports = query.ports.iter().map(PortName::to_string).collect::<Vec<_>>().join(",");
        let given = |list: String| Some(list).filter(|list| !list.is_empty());
        let range = TimeRange {
            since: Some(query.since.to_string()),
            until: Some(query.until.to_string()),
        };
        let devices = given(compress(&Vec::from_iter(&query.devices)));
        client.history(HistoryParams { range, devices, ports: given(ports) }).await
    }
}
