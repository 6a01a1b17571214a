//! How traffic is leaving by each port, from whichever end of its cable can say.

use weir_model::{
    counters::Counter::{self, *},
    finding::Check,
    headroom::QUANTUM,
    units::Timestamp,
};

use crate::{
    fabric::{Fabric, Port},
    findings::Findings,
};

/// The longest pause that one frame can ask for, in bits of line time.
const MAX_PAUSE_BITS: f64 = (65_535 * 8 * QUANTUM.0) as f64;
/// Without a speed, any steady stream of frames may be enough to stop a port.
const ENOUGH_FRAMES: f64 = 1_000.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Flow {
    /// The share of its speed that it sends.
    pub(super) load: Option<f64>,
    /// The share of time for which its worst priority is paused. Unless `is_timed`, the most that it can be.
    pub(super) paused: f64,
    pub(super) is_timed: bool,
    pub(super) frames: f64,
    pub(super) priority: Option<u8>,
    /// The PFC watchdog is dropping its queue.
    pub(super) is_stormed: bool,
    /// The later of its two ends' readings. Absent if neither gives a rate.
    pub(super) read_at: Option<Timestamp>,
}

impl Flow {
    pub(super) fn measure(port: Port<'_>) -> Self {
        let ends = [Some(port), port.peer()];
        let worst = |counters: [Counter; 2]| {
            let rates = ends
                .into_iter()
                .zip(counters)
                .filter_map(|(end, counter)| highest_rate(end?, counter));
            rates.max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let by_priority = worst([RxPauseFrames, TxPauseFrames]);
        let frames = by_priority
            .filter(|(rate, _)| *rate > 0.0)
            .or_else(|| worst([RxLinkPauseFrames, TxLinkPauseFrames]))
            .or(by_priority);
        let time = worst([RxPauseNanos, TxPauseNanos]);
        let priority =
            time.filter(|(nanos, _)| *nanos > 0.0).or(frames).and_then(|(_, priority)| priority);
        let (frames, speed) =
            (frames.map(|(rate, _)| rate), port.speed().map(|speed| speed.0 as f64));
        // The two ends are read at different moments. Pauses that only the far end saw must be set
        // against the bytes that it saw, or a sender that has since gone idle looks blocked.
        let is_far_ends_news = highest_rate(port, RxPauseFrames)
            .is_some_and(|(own, _)| Some(2.0 * own) < by_priority.map(|(rate, _)| rate));
        let bytes = sent_bytes(port, priority.filter(|_| frames > Some(0.0)), is_far_ends_news);
        let load = bytes
            .and_then(|bytes| if bytes == 0.0 { Some(0.0) } else { Some(8.0 * bytes / speed?) });

        let pauses_cover = frames.unwrap_or(0.0)
            * speed.map_or(1.0 / ENOUGH_FRAMES, |speed| MAX_PAUSE_BITS / speed);
        let at_most = pauses_cover.min(1.0 - load.unwrap_or(0.0)).clamp(0.0, 1.0);
        // Some devices have the counter and never fill it in.
        let timed = time
            .map(|(nanos, _)| (nanos / 1e9).min(1.0))
            .filter(|&share| share > 0.0 || at_most < 0.5);
        let is_known = frames.is_some() || time.is_some() || bytes.is_some();
        let readings = ends.into_iter().filter_map(|end| Some(end?.heard()?.0.reading.time));
        Self {
            load,
            paused: timed.unwrap_or(at_most),
            is_timed: timed.is_some(),
            frames: frames.unwrap_or(0.0),
            priority,
            is_stormed: total(port, WatchdogStormed) > Some(0),
            read_at: readings.max().filter(|_| is_known),
        }
    }

    /// Paused nearly always, and passing next to nothing.
    pub(super) fn is_blocked(&self) -> bool {
        let is_still = self.load.is_some_and(|load| load < 0.02);
        self.is_stormed
            || (self.paused >= 0.9 && (is_still || (self.is_timed && self.paused >= 0.95)))
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused >= 0.02 || self.is_stormed
    }

    pub(super) fn describe(&self, port: Port<'_>) -> String {
        if self.read_at.is_none() && !self.is_stormed {
            return format!("Neither end of {} was read", port.name());
        }
        let priority =
            self.priority.map(|priority| format!(" in priority {priority}")).unwrap_or_default();
        let share =
            format!("{}{}", if self.is_timed { "" } else { "up to " }, super::percent(self.paused));
        let sending = self
            .load
            .map(|load| format!(", and sends at {} of its speed", super::percent(load)))
            .unwrap_or_default();
        let frames = if self.frames > 0.0 {
            format!(" by {:.0} frames a second", self.frames)
        } else {
            String::new()
        };
        format!("{} is paused {share} of the time{priority}{frames}{sending}", port.name())
    }
}

/// The longer of the periods at which a link's two ends refresh their bytes, in seconds.
pub(super) fn refresh_seconds(port: Port<'_>) -> f64 {
    let of_end =
        |end: Port<'_>| end.heard()?.0.reading.device.behaviours.of(TxBytes.of_port()).refresh;
    port.ends().filter_map(of_end).max().map_or(0.0, |refresh| refresh.as_seconds())
}

/// A priority's own count leaves out other traffic, and is used unless it is refreshed more slowly.
fn sent_bytes(port: Port<'_>, priority: Option<u8>, prefers_far_end: bool) -> Option<f64> {
    let of_end = |end: Port<'_>, bytes: Counter, rdma: Counter| {
        let (heard, row) = end.heard()?;
        let refresh = |key| heard.reading.device.behaviours.of(key).refresh;
        let whole = end.rate(bytes.of_port()).or(end.rate(rdma.of_port()));
        let own = priority.map(|priority| bytes.at(priority)).and_then(|key| {
            let is_slow = refresh(key) > refresh(bytes.of_port());
            // Even a slow counter can tell a queue that is stopped from the lossy traffic beside it.
            end.rate(key).filter(|&rate| {
                !is_slow || (rate == 0.0 && whole.is_some_and(|whole| is_trickle(end, whole)))
            })
        });
        own.or(whole).or_else(|| heard.rates.per_second.total(bytes, row))
    };
    let sent = || of_end(port, TxBytes, RdmaTxBytes);
    let received = || of_end(port.peer()?, RxBytes, RdmaRxBytes);
    if prefers_far_end { received().or_else(sent) } else { sent().or_else(received) }
}

fn is_trickle(port: Port<'_>, bytes: f64) -> bool {
    port.speed().is_some_and(|speed| 8.0 * bytes < 0.05 * speed.0 as f64)
}

/// A counter's highest rate, with its priority. It is the whole port's where nothing is counted by priority.
pub(super) fn highest_rate(port: Port<'_>, counter: Counter) -> Option<(f64, Option<u8>)> {
    let (heard, row) = port.heard()?;
    let rates = heard
        .rates
        .per_second
        .of_counter(counter)
        .filter_map(|(key, column)| Some((column.get(row)?, key.index)));
    rates.max_by(|a, b| (a.1.is_some().cmp(&b.1.is_some())).then(a.0.total_cmp(&b.0)))
}

pub(super) fn total(port: Port<'_>, counter: Counter) -> Option<u64> {
    port.heard().and_then(|(heard, row)| heard.reading.counters.total(counter, row))
}

pub(super) fn note_gaps(fabric: &Fabric<'_>, findings: &mut Findings) {
    use Check::{CnpPathBroken, Deadlock, HashCollision, Incast, PauseStorm, SlowReceiver};
    for device in fabric.devices().filter(|device| device.heard().is_some()) {
        let has = |counters: &[Counter]| counters.iter().any(|&counter| device.counts(counter));
        let mut note = |checks: &[Check], why| {
            checks.iter().for_each(|&check| findings.unchecked(check, why, device.name()))
        };
        if device.is_host() && !has(&[CnpSent]) {
            note(&[CnpPathBroken], "it does not count CNPs");
        }
        if device.is_host() {
            continue;
        }
        if !has(&[RxPauseFrames, RxPauseNanos, RxLinkPauseFrames]) {
            note(&[PauseStorm, SlowReceiver, Deadlock], "it does not count pauses");
        }
        if !has(&[EcnMarkedPackets, QueueBytes]) {
            note(
                &[Incast, HashCollision],
                "it gives neither marks nor queue depths, so congestion shows only once it causes pauses",
            );
        }
        if device
            .ports()
            .filter_map(Port::peer)
            .any(|peer| peer.device().is_host() && peer.device().heard().is_none())
        {
            note(&[CnpPathBroken], "some of its hosts were not read");
        }
    }
}
