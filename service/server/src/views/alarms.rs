//! Alarms, open and resolved, and silences.

use weir_api::{
    Failure, Id,
    lists::{AlarmRow, ListParams, Listing, SilenceRow},
    views::AlarmView,
};
use weir_inspection::report::{PauseTree, fold_ports};
use weir_model::{finding::Finding, units::Timestamp};
use weir_paging::{Alarm, Silence, Store};

use super::{
    fabric::{Fabric, mark},
    listing::{page, shortened},
};
use crate::state::ServerState;

/// Lines of hostlists.
const MAX_AFFECTED: usize = 500;

pub(crate) fn list(server: &ServerState, params: ListParams) -> Result<Listing<AlarmRow>, Failure> {
    let (fabric, state) = (Fabric::new(server), server.fabric.latest());
    let alarms = if params.resolved { resolved(server)? } else { open(server, &fabric) };
    let cause = alarms.iter().find(|(alarm, _)| Some(&alarm.id) == params.cause.as_ref());
    let cause = cause.map(|(alarm, _)| &alarm.finding.key);
    // An alarm lists only the first of the ports that it affects.
    let affecting = state.iter().flat_map(|state| &state.inspection.findings).filter(|finding| {
        let is_chosen = |device, port| {
            Some(device) == params.device.as_ref()
                && params.port.as_ref().is_none_or(|it| it == port)
        };
        !finding.is_group && finding.affected.iter().any(|it| is_chosen(&it.device, &it.port))
    });
    let affecting = Vec::from_iter(affecting.map(|finding| &finding.key));
    let fits = |finding: &Finding| match (&params.device, &params.job, &params.cause) {
        (Some(device), ..) => {
            fabric.is_at(finding, device, params.port.as_deref())
                || affecting.contains(&&finding.key)
        }
        (_, Some(job), _) => finding.jobs.iter().any(|label| job_id(label) == job),
        (.., Some(_)) => cause.is_some() && finding.caused_by.as_ref() == cause,
        _ => finding.caused_by.is_none(),
    };
    let rows = alarms.iter().filter(|(alarm, _)| fits(&alarm.finding));
    Ok(page(rows.map(|(alarm, ended)| row(alarm, *ended)).collect(), &params))
}

pub(crate) fn get(server: &ServerState, Id { id }: Id) -> Result<AlarmView, Failure> {
    let (fabric, state) = (Fabric::new(server), server.fabric.latest());
    let is_wanted = |(alarm, _): &(Alarm, _)| alarm.id == id;
    let found = match open(server, &fabric).into_iter().find(is_wanted) {
        None => resolved(server)?.into_iter().find(is_wanted),
        open => open,
    };
    let unknown = || Failure::usage(format!("there is no alarm {id:.40}, open or lately resolved"));
    let (alarm, ended) = found.ok_or_else(unknown)?;
    let mut findings = state.iter().flat_map(|state| &state.inspection.findings);
    let whole = findings
        .find(|it| ended.is_none() && it.key == alarm.finding.key)
        .unwrap_or(&alarm.finding);
    let cause =
        fabric.alarms.iter().find(|it| Some(&it.finding.key) == alarm.finding.caused_by.as_ref());
    Ok(AlarmView {
        row: row(&alarm, ended),
        status: alarm.status(),
        far_end: fabric.far_end(&alarm.finding),
        cause: cause.map(mark),
        affected: fold_ports(&whole.affected)
            .into_iter()
            .take(MAX_AFFECTED)
            .map(shortened)
            .collect(),
        jobs: alarm
            .finding
            .jobs
            .iter()
            .map(|label| [job_id(label).to_owned(), label.clone()])
            .collect(),
        tree: PauseTree::of(&whole.tree),
        // The alarm is shown even if the disk is full.
        timeline: store(server).and_then(|store| Ok(store.timeline(&id)?)).unwrap_or_default(),
        alarm: Alarm { covers: None, ..alarm },
    })
}

pub(crate) fn silences(
    server: &ServerState,
    params: ListParams,
) -> Result<Listing<SilenceRow>, Failure> {
    let row = |Silence { id, matcher, from, until, by, reason }| SilenceRow {
        id,
        covers: shortened(matcher.to_string()),
        from,
        until,
        by,
        reason,
    };
    let silences = store(server)?.orders(Timestamp::now())?.silences;
    Ok(page(silences.into_iter().rev().map(row).collect(), &params))
}

/// Of a label such as `4711 (llama)`.
pub(super) fn job_id(label: &str) -> &str {
    label.split_once(" (").map_or(label, |(id, _)| id)
}

pub(super) fn store(server: &ServerState) -> Result<Store, Failure> {
    Ok(Store::open(&server.loaded().config.state_dir)?)
}

/// Each with when it ended.
pub(super) fn resolved(server: &ServerState) -> Result<Vec<(Alarm, Option<Timestamp>)>, Failure> {
    Ok(store(server)?.resolved()?.into_iter().map(|(ended, alarm)| (alarm, Some(ended))).collect())
}

/// With the acknowledgements that were given since the last inspection.
fn open(server: &ServerState, fabric: &Fabric) -> Vec<(Alarm, Option<Timestamp>)> {
    let orders =
        store(server).and_then(|store| Ok(store.orders(Timestamp::now())?)).unwrap_or_default();
    let current = |alarm: &Alarm| {
        let acknowledged =
            orders.acknowledgement_of(alarm).or(alarm.acknowledged.as_ref()).cloned();
        (Alarm { acknowledged, ..alarm.clone() }, None)
    };
    fabric.alarms.iter().map(current).collect()
}

fn row(alarm: &Alarm, resolved: Option<Timestamp>) -> AlarmRow {
    let finding = &alarm.finding;
    AlarmRow {
        id: alarm.id.clone(),
        severity: finding.severity,
        check: finding.check,
        device: finding.device.clone(),
        port: finding.port.clone(),
        place: alarm.place(),
        is_group: finding.is_group,
        rack: finding.location.rack.clone(),
        summary: finding.summary.clone(),
        state: resolved.map_or(alarm.state(), |_| "resolved"),
        since: finding.since,
        resolved,
    }
}
