//! The fabric's health, size and coverage.

use std::collections::HashSet;

use weir_api::{Failure, NoParams, lists::Freshness, views::Overview};
use weir_model::{
    finding::Severity,
    topology::DeviceKind,
    units::{Nanos, Timestamp},
};

use super::fabric::Fabric;
use crate::state::ServerState;

pub(crate) fn get(server: &ServerState, _: NoParams) -> Result<Overview, Failure> {
    let (fabric, state, config) =
        (Fabric::new(server), server.fabric.latest(), server.loaded().config.clone());
    let of_kind = |kind| fabric.devices.values().filter(|row| row.kind == kind).count();
    let reading = |wanted| fabric.devices.values().filter(|row| row.reading == wanted).count();
    let causes = || fabric.alarms.iter().filter(|alarm| alarm.finding.caused_by.is_none());
    let alarms = |severity| {
        causes().filter(|it| it.muted.is_none() && it.finding.severity == severity).count()
    };
    let open: HashSet<&String> = fabric.alarms.iter().map(|alarm| &alarm.finding.key).collect();
    let pending = state.iter().flat_map(|state| &state.findings).filter(|finding| {
        finding.severity > Severity::Info
            && finding.caused_by.is_none()
            && !open.contains(&finding.key)
    });
    let unchecked = state.iter().flat_map(|state| &state.inspection.unchecked);
    let nanos = |time: std::time::Duration| Nanos(time.as_nanos() as u64);
    let running_jobs = server.jobs.list().roster.running().count();
    Ok(Overview {
        server: config.server_name().to_owned(),
        time: Timestamp::now(),
        interval_ns: nanos(config.serve.interval),
        inspection_age_ns: state
            .as_ref()
            .map(|state| nanos(state.began.elapsed().saturating_sub(state.took))),
        switches: of_kind(DeviceKind::Switch),
        hosts: of_kind(DeviceKind::Host),
        nics: fabric.topology.nics().count(),
        links: fabric.topology.links().len(),
        fresh: reading(Freshness::Fresh),
        old: reading(Freshness::Old),
        not_read: reading(Freshness::NotRead),
        not_watched: reading(Freshness::NotWatched),
        oldest_ns: fabric.devices.values().filter_map(|row| row.age_ns).max(),
        critical: alarms(Severity::Critical),
        warning: alarms(Severity::Warning),
        info: alarms(Severity::Info),
        muted: causes().filter(|alarm| alarm.muted.is_some()).count(),
        pending: pending.count(),
        checks_not_made: HashSet::<_>::from_iter(unchecked.map(|it| it.check)).len(),
        running_jobs,
        // The inspection's copy may be an interval old, and whoever has just frozen must see it.
        frozen: match weir_rollout::Journal::open_if_there(&config.state_dir) {
            Ok(Some(journal)) => journal.frozen().ok().flatten(),
            _ => state.as_ref().and_then(|state| state.journal.frozen.clone()),
        },
        has_receivers: !server.pager.health().receivers.is_empty(),
        may_write: config.policy.as_ref().is_some_and(|policy| !policy.is_read_only),
        troubles: own_troubles(server, &fabric),
    })
}

fn own_troubles(server: &ServerState, fabric: &Fabric) -> Vec<String> {
    let (paging, history) =
        (server.pager.health(), server.devices.history.as_ref().map(|it| it.health()));
    let receivers = paging
        .receivers
        .into_iter()
        .filter_map(|(name, health)| Some(format!("Pages do not reach {name}: {}", health.error?)));
    let peers = server.borders.statuses(&server.loaded()).into_iter();
    let peers = peers.filter_map(|peer| {
        Some(format!("The server of site {} does not answer: {}", peer.site, peer.error?))
    });
    let others = [
        fabric.topology_error.as_ref().map(|why| format!("The links are not known: {why}")),
        paging.store_error.map(|why| format!("Alarms are not being saved: {why}")),
        history
            .and_then(|it| it.error.or(it.upkeep_error))
            .map(|why| format!("History is failing: {why}")),
        server.jobs.list().error.as_ref().map(|why| format!("The jobs may be out of date: {why}")),
        server
            .reloader
            .has_failed()
            .then(|| "The last reload failed, so an older configuration is in force".to_owned()),
    ];
    receivers.chain(peers).chain(others.into_iter().flatten()).collect()
}
