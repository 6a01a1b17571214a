//! The past rates at both ends of a link, in even steps.

use std::{collections::BTreeMap, time::Duration};

use weir_api::{
    Failure,
    fabric::SeriesParams,
    views::{Chart, ChartMark},
};
use weir_local::clock::steady_now;
use weir_model::{
    history::Query,
    load::PortLoad,
    port_names::Directory,
    rates::Tracker,
    reading::Snapshot,
    topology::PortName,
    units::{Nanos, Timestamp},
};
use weir_paging::AlarmEventKind;
use weir_rollout::{Action, Status};

use super::{alarms, devices, fabric::Fabric, plans};
use crate::state::ServerState;

const STEPS: i64 = 240;
/// A rate over more than so many of the usual intervals spans a time in which nothing was measured.
const MAX_INTERVALS: f64 = 2.5;
const MAX_MARKS: usize = 100;

type Rate = fn(&PortLoad) -> Option<f64>;

const RATES: [(&str, Rate); 8] = [
    ("rx_bps", |it| it.rx_bps.map(|rate| rate.0 as f64)),
    ("rx_pause_frames", |it| it.rx_pause_frames),
    ("tx_bps", |it| it.tx_bps.map(|rate| rate.0 as f64)),
    ("paused", |it| it.paused),
    ("tx_pause_frames", |it| it.tx_pause_frames),
    ("marks", |it| it.marks),
    ("drops", |it| it.drops),
    ("errors", |it| it.errors),
];

/// Steps begin at multiples of their length, so that a refresh does not change those that are over. Times are in milliseconds.
#[derive(Clone, Copy)]
struct Steps {
    start: i64,
    length: i64,
    count: usize,
}

pub(crate) fn get(server: &ServerState, params: SeriesParams) -> Result<Chart, Failure> {
    let (fabric, range) = (Fabric::new(server), params.range.query(steady_now())?);
    let steps = Steps::new(range.since, range.until)
        .ok_or_else(|| Failure::usage("`since` must be before `until`"))?;
    let near = PortName::new(params.device, params.port);
    let far = fabric
        .topology
        .locate(&near.device, &near.port)
        .map(|port| fabric.topology.name_of(port.peer()));
    let names =
        Vec::from_iter([near.clone()].into_iter().chain(far).map(|name| as_read(server, name)));
    let answer =
        server.history(&Query { ports: names.iter().cloned().collect(), ..range.clone() })?;
    let mut marks = marks(server, &fabric, &near);
    marks.retain(|mark| (range.since..range.until).contains(&mark.time));
    marks.sort_by_key(|mark| mark.time);
    marks.drain(..marks.len().saturating_sub(MAX_MARKS));
    Ok(Chart {
        start: Timestamp::from_millisecond(steps.start).map_err(Failure::usage)?,
        step_ns: Nanos::millis(steps.length as u64),
        ends: names.iter().map(|name| steps.means(&loads(&answer.snapshots, name))).collect(),
        marks,
        is_damaged: !answer.damaged.is_empty(),
    })
}

/// History has a port as its device spells it, which the topology may not.
fn as_read(server: &ServerState, name: PortName) -> PortName {
    let read = devices::latest(server, &name.device).and_then(|reading| {
        let (_, row) = Directory::new([&*reading.device]).port(&name)?;
        Some(reading.device.ports[row].name.clone())
    });
    PortName { port: read.unwrap_or(name.port), ..name }
}

/// Each reading's time, with the rates since the one before.
fn loads(snapshots: &[Snapshot], name: &PortName) -> Vec<(i64, Option<PortLoad>)> {
    let (readings, mut tracker) =
        (snapshots.iter().flat_map(|it| &it.readings), Tracker::default());
    let readings = readings.filter(|reading| reading.device.name == name.device);
    readings
        .map(|it| {
            (
                it.time.as_millisecond(),
                tracker.update(it).loads().find(|load| load.port == name.port),
            )
        })
        .collect()
}

/// What cannot be read from the disk is left out.
fn marks(server: &ServerState, fabric: &Fabric, port: &PortName) -> Vec<ChartMark> {
    let moved =
        plans::trail(server).unwrap_or_default().into_iter().filter_map(|entry| {
            match entry.action {
                Action::Moved(
                    status @ (Status::Applied
                    | Status::OnTrial
                    | Status::Undone
                    | Status::RolledBack),
                ) => Some(ChartMark {
                    time: entry.time,
                    kind: "plan",
                    id: entry.plan?,
                    what: status.to_string(),
                }),
                _ => None,
            }
        });
    let (store, resolved) =
        (alarms::store(server).ok(), alarms::resolved(server).unwrap_or_default());
    let here =
        fabric.alarms.iter().chain(resolved.iter().map(|(alarm, _)| alarm)).filter(|alarm| {
            fabric.is_at(&alarm.finding, &port.device, Some(&port.port))
                || alarm.finding.affected.contains(port)
        });
    let opened = here.flat_map(|alarm| {
        let events = store.iter().flat_map(|store| store.timeline(&alarm.id)).flatten();
        events.filter(|event| event.kind == AlarmEventKind::Opened).map(|event| ChartMark {
            time: event.time,
            kind: "alarm",
            id: alarm.id.clone(),
            what: format!("{} at {}", alarm.finding.check, alarm.place()),
        })
    });
    moved.chain(opened).collect()
}

impl Steps {
    fn new(since: Timestamp, until: Timestamp) -> Option<Self> {
        let span: Duration = until.duration_since(since).try_into().ok()?;
        let length = (span.as_millis() as i64 / STEPS).max(1000);
        let start = (since.as_millisecond().div_euclid(length) + 1) * length;
        let count = ((until.as_millisecond() - start) / length + 1).clamp(1, STEPS) as usize;
        (!span.is_zero()).then_some(Self { start, length, count })
    }

    /// A rate counts in each step for the time that it spans there.
    fn means(self, loads: &[(i64, Option<PortLoad>)]) -> BTreeMap<&'static str, Vec<Option<f32>>> {
        let mut intervals = Vec::from_iter(loads.windows(2).map(|pair| pair[1].0 - pair[0].0));
        intervals.sort_unstable();
        let usual = intervals.get(intervals.len() / 2).copied().unwrap_or_default();
        // Old readings are thinned, and lie further apart than the usual.
        let longest = ((MAX_INTERVALS * usual as f64) as i64).max(self.length);
        let series = |rate: Rate| {
            let mut sums = vec![(0.0, 0.0); self.count];
            for pair in loads.windows(2).filter(|pair| pair[1].0 - pair[0].0 <= longest) {
                let (from, to) = (pair[0].0 - self.start, pair[1].0 - self.start);
                let Some(value) = pair[1].1.as_ref().and_then(rate) else { continue };
                for step in (from / self.length).max(0)..=to / self.length {
                    let overlap = to.min((step + 1) * self.length) - from.max(step * self.length);
                    if let Some((sum, time)) = sums.get_mut(step as usize).filter(|_| overlap > 0) {
                        (*sum, *time) = (*sum + value * overlap as f64, *time + overlap as f64);
                    }
                }
            }
            sums.into_iter().map(|(sum, time)| (time > 0.0).then(|| (sum / time) as f32)).collect()
        };
        RATES.into_iter().map(|(name, rate)| (name, series(rate))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_has_the_mean_of_its_rates_and_an_outage_is_a_gap() {
        let load = |marks: f64| {
            serde_json::from_value(serde_json::json!({"device": "", "port": "", "marks": marks}))
                .ok()
        };
        let readings = [(0, 0.0), (1, 2.0), (2, 4.0), (3, 6.0), (4, 6.0), (9, 1.0), (10, 8.0)];
        let loads = readings.map(|(second, marks)| (1000 * second, load(marks)));
        let means = Steps { start: 0, length: 2000, count: 6 }.means(&loads);
        assert_eq!(means["marks"], [Some(3.0), Some(6.0), None, None, Some(8.0), None]);
        assert_eq!(means["errors"], [None; 6]);
    }
}
