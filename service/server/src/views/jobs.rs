//! The jobs' runs.

use std::cmp::Reverse;

use weir_api::{
    Failure,
    lists::{JobRow, ListParams, Listing},
};
use weir_model::{cluster::Run, hostlist::compress};

use super::{
    alarms::job_id,
    fabric::{Fabric, mark},
    listing::{page, shortened},
};
use crate::state::ServerState;

pub(crate) fn list(server: &ServerState, params: ListParams) -> Result<Listing<JobRow>, Failure> {
    let fabric = Fabric::new(server);
    let row = |run: &Run| {
        let mut alarms = fabric.troubles().filter(|_| run.end.is_none());
        let alarm =
            alarms.find(|alarm| alarm.finding.jobs.iter().any(|label| job_id(label) == run.id));
        let (hosts, state) =
            (compress(&run.hosts), if run.end.is_some() { "ended" } else { "running" });
        JobRow {
            id: run.id.clone(),
            name: run.name.clone(),
            user: run.user.clone(),
            hosts: if params.id.is_some() { hosts } else { shortened(hosts) },
            host_count: run.hosts.len(),
            start: run.start,
            end: run.end,
            state: run.ending.as_deref().unwrap_or(state).to_lowercase(),
            alarm: alarm.map(mark),
        }
    };
    let fits = |run: &&Run| {
        params.id.as_ref().is_none_or(|id| *id == run.id)
            && params.device.as_ref().is_none_or(|name| run.hosts.contains(name))
    };
    let mut rows = Vec::from_iter(server.jobs.list().roster.runs.iter().filter(fits).map(row));
    rows.sort_by_key(|row| {
        Reverse((row.alarm.as_ref().map(|it| it.severity), row.end.is_none(), row.start))
    });
    Ok(page(rows, &params))
}
