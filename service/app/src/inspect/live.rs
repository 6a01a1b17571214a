//! Watches the fabric for long enough to have rates, or for a soak.

use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};
use weir_api::Failure;
use weir_drivers::Intervals;
use weir_local::clock::steady_now;
use weir_model::{
    reading::{Reading, Silent, Snapshot},
    units::Nanos,
};

use super::{InspectRequest, far_ends, session::Session};
use crate::{progress::WatchProgress, service::Service};

const MIN_LOOK: Duration = Duration::from_secs(5);
/// A counter that is refreshed less often than this is not waited for.
const SLOWEST_AWAITED: Nanos = Nanos::seconds(15);
const LONG_SOAK: Nanos = Nanos::seconds(300);
/// Even if each takes longer than the whole look, as when a device does not answer.
const MIN_POLLS: usize = 3;

/// A server has been watching all along, so its own inspection is the better one, unless this run
/// is to judge by something else.
pub(super) fn asks_the_server(request: &InspectRequest) -> bool {
    let has_own_pace = request.soak.or(request.look).or(request.interval).is_some();
    request.is_live() && !has_own_pace && request.topology.is_none() && request.intent.is_none()
}

pub(super) async fn watch(
    request: &InspectRequest,
    service: &Service,
    session: &mut Session,
    progress: &impl WatchProgress,
) -> Result<(), Failure> {
    let default = Nanos::seconds(if request.soak >= Some(LONG_SOAK) { 5 } else { 1 });
    let pace = Intervals { poll: request.interval.unwrap_or(default).into(), ..Intervals::ONCE };
    let mut readings = service.readings(&request.targets, pace)?;
    if asks_the_server(request)
        && let Some(inspection) = readings.inspection().await?
    {
        if request.targets.filter.is_given() {
            session.expect(&readings.poll().await?);
        }
        session.add_inspection(inspection);
        return Ok(());
    }

    let is_narrowed = request.targets.filter.is_given();
    if is_narrowed {
        let chosen = readings.poll().await?;
        session.expect(&chosen);
        readings = far_ends::readings(service, &chosen, session.topology.as_deref(), pace)?;
    }
    let add = |session: &mut Session, snapshot: &Snapshot| {
        // A configuration's names are the operator's own.
        let named =
            (!request.targets.endpoints.is_empty()).then(|| session.named(snapshot.clone()));
        let snapshot = named.as_ref().unwrap_or(snapshot);
        if !is_narrowed {
            session.expect(snapshot);
        }
        session.inspect(snapshot);
    };

    let mut clock = interval(pace.poll);
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    clock.tick().await;
    let first = readings.poll().await?;
    add(session, &first);
    let asked = request.soak.or(request.look);
    let length = asked.map_or_else(|| default_look(&first), Duration::from);
    let mut interrupted = std::pin::pin!(progress.interrupted());
    let (mut elapsed, mut polls) = (Duration::ZERO, 1);
    while elapsed < length || (asked.is_none() && polls < MIN_POLLS) {
        let poll = async {
            clock.tick().await;
            readings.poll().await
        };
        let snapshot = tokio::select! {
            snapshot = poll => snapshot.unwrap_or_else(|failure| lost(&first, &failure)),
            () = &mut interrupted => {
                session.notes.push(format!("interrupted after {}s", elapsed.as_secs()));
                break;
            }
        };
        add(session, &snapshot);
        elapsed = snapshot.time.duration_since(first.time).try_into().unwrap_or_default();
        polls += 1;
        progress.advance(elapsed.as_secs(), length.as_secs());
    }
    Ok(())
}

/// Long enough for the slowest counter to move twice.
fn default_look(snapshot: &Snapshot) -> Duration {
    let refreshes = snapshot.readings.iter().flat_map(|Reading { device, counters, .. }| {
        counters.iter().filter_map(|(key, _)| device.behaviours.of(key).refresh)
    });
    let slowest = refreshes.filter(|&refresh| refresh <= SLOWEST_AWAITED).max().unwrap_or_default();
    MIN_LOOK.max(2 * Duration::from(slowest) + Duration::from_secs(1))
}

/// A server that stops answering part of the way through leaves a gap, and the rest stands.
fn lost(first: &Snapshot, failure: &Failure) -> Snapshot {
    let read = first.readings.iter().map(|reading| (&reading.device.name, reading.device.kind));
    let devices = read.chain(first.silent.iter().map(|silent| (&silent.name, silent.kind)));
    let silent = devices.map(|(name, kind)| Silent {
        name: name.clone(),
        kind,
        error: failure.message.clone(),
    });
    let time = steady_now();
    Snapshot { time, readings: Vec::new(), silent: silent.collect() }
}
