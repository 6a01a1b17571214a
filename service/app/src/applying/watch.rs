//! Polls a plan's devices and their neighbours before and after writes, and keeps what they showed.

use std::{collections::BTreeSet, time::Duration};

use weir_model::{
    counters::Counter,
    finding::{Check, Finding, Severity},
    hostlist::compress,
    plan::Plan,
    reading::Snapshot,
    topology::Topology,
    units::Timestamp,
};
use weir_rollout::{INTERRUPTED, Measurement, Operation};

use super::{
    Observation, Observer,
    samples::{Compared, Quantity, SLOWEST_REFRESH, Sampler, Samples},
};

/// For how long nothing must move before a fabric is taken to be idle, and after a write to it.
const IDLE_BEFORE: Duration = Duration::from_millis(2500);
const IDLE_AFTER: Duration = Duration::from_millis(1500);
/// A measurement of traffic has at least so many polls.
const MIN_POLLS: usize = 5;
/// One goes on for up to so many windows, until throughput is known to within this share.
const MAX_WINDOWS: u32 = 6;
const WANTED_ERROR: f64 = 0.1;

pub(super) struct Watch<'a, O> {
    observer: &'a mut O,
    /// Those that the plan changes.
    devices: BTreeSet<String>,
    /// The same with their neighbours. Absent without a topology, when all are measured.
    scope: Option<BTreeSet<String>>,
    sampler: Sampler,
    pub(super) before: Samples,
    pub(super) after: Samples,
    /// Whether the plan's values are on any device.
    is_changed: bool,
    /// The keys of the findings that were there before the first write.
    known: BTreeSet<String>,
    /// The first and the latest poll since the last write, and how many there have been.
    stretch: Option<(Timestamp, Timestamp, usize)>,
    /// Of the bytes of the slowest device.
    refresh: Duration,
}

impl<'a, O: Observer> Watch<'a, O> {
    pub(super) fn new(observer: &'a mut O, plan: &Plan, topology: Option<&Topology>) -> Self {
        let devices: BTreeSet<String> =
            plan.changes().map(|change| change.target.device.clone()).collect();
        let scope = topology.map(|topology| {
            let ids = devices.iter().filter_map(|name| topology.find_device(name));
            let ports = ids.flat_map(|id| topology.ports_of(id));
            let neighbours = ports.map(|port| &topology.device_of(port.peer()).name);
            neighbours.chain(&devices).cloned().collect()
        });
        Self {
            observer,
            devices,
            scope,
            sampler: Sampler::new(Default::default()),
            before: Samples::default(),
            after: Samples::default(),
            is_changed: false,
            known: BTreeSet::new(),
            stretch: None,
            refresh: Duration::ZERO,
        }
    }

    pub(super) fn report(&mut self, progress: &str) {
        self.observer.report(progress);
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.observer.is_interrupted()
    }

    /// Its findings are only those that touch the plan's devices.
    pub(super) async fn poll(&mut self) -> Result<Observation, String> {
        let mut observation = self.observer.next().await.ok_or(INTERRUPTED)?;
        if !self.is_changed && self.has_new_devices(&observation.snapshot) {
            self.choose_devices(&observation.snapshot);
        }
        let samples = if self.is_changed { &mut self.after } else { &mut self.before };
        self.sampler.add(&observation, samples);
        let now = observation.snapshot.time;
        let (first, _, polls) = self.stretch.unwrap_or((now, now, 0));
        self.stretch = Some((first, now, polls + 1));
        observation.findings.retain(|finding| {
            let devices = finding.affected.iter().map(|port| &port.device).chain([&finding.device]);
            finding.check != Check::PlanUnfinished
                && devices.into_iter().any(|device| self.devices.contains(device))
        });
        Ok(observation)
    }

    /// Polls before the first write. Unless `force`, it fails at a critical finding.
    pub(super) async fn poll_baseline(&mut self, force: bool) -> Result<Observation, String> {
        let observation = self.poll().await?;
        let mut critical =
            observation.findings.iter().filter(|finding| finding.severity == Severity::Critical);
        if let Some(Finding { key, summary, .. }) = critical.next().filter(|_| !force) {
            return Err(format!(
                "a critical finding touches the plan's devices: {summary} ({key}). Mend it, waive it, or add --force"
            ));
        }
        let findings =
            observation.findings.iter().filter(|finding| finding.severity > Severity::Info);
        self.known.extend(findings.map(|finding| finding.key.clone()));
        Ok(observation)
    }

    /// Polls after the first write. It fails at a new storm, new lossless drops or any new critical finding, and gives
    /// only the findings that are new.
    pub(super) async fn poll_for_faults(&mut self) -> Result<Observation, String> {
        let mut observation = self.poll().await?;
        observation.findings.retain(|finding| !self.known.contains(&finding.key));
        let fault = observation.findings.iter().find(|finding| match finding.check {
            Check::PauseStorm | Check::Deadlock | Check::LosslessDrops => {
                finding.severity > Severity::Info
            }
            _ => finding.severity == Severity::Critical,
        });
        match fault {
            Some(Finding { key, summary, .. }) => Err(format!("{summary} ({key})")),
            None => Ok(observation),
        }
    }

    /// Measures for a window, or for longer where throughput varies much. Gives how long that was.
    pub(super) async fn measure_baseline(
        &mut self,
        window: Duration,
        force: bool,
    ) -> Result<Duration, String> {
        self.report("measuring the fabric as it is");
        loop {
            self.poll_baseline(force).await?;
            let throughput = self.compare(Quantity::Throughput, |_| true).values.before;
            let is_precise = throughput.is_some_and(|known| {
                known.samples >= MIN_POLLS && known.error <= Some(WANTED_ERROR * known.mean)
            });
            let is_over = self.has_lasted(window.max(3 * self.refresh), MIN_POLLS)
                && (is_precise
                    || !self.before.has_traffic()
                    || self.has_lasted(MAX_WINDOWS * window, 0));
            if is_over || self.was_idle() {
                return Ok(self.elapsed());
            }
        }
    }

    pub(super) async fn measure_briefly(&mut self, length: Duration) -> Result<(), String> {
        self.report("measuring the fabric as it is; --no-watch skips that");
        while !self.has_lasted(length, 3) && !self.was_idle() {
            self.poll().await?;
        }
        Ok(())
    }

    /// Measures the fabric with no judgement, for as long as the observer goes on.
    pub(super) async fn measure_after(&mut self, window: Duration) {
        self.note_write(true);
        while self.poll().await.is_ok()
            && !self.has_lasted(window + IDLE_AFTER, MIN_POLLS)
            && !self.stays_idle()
        {}
    }

    /// `is_changed` is false if the write took every device back to its old values.
    pub(super) fn note_write(&mut self, is_changed: bool) {
        self.sampler.note_write();
        if is_changed && self.is_changed {
            self.after = Samples::default();
        }
        (self.is_changed, self.stretch) = (is_changed, None);
    }

    /// The time since the first poll after the last write.
    pub(super) fn elapsed(&self) -> Duration {
        let elapsed = self.stretch.map(|(first, latest, _)| latest.duration_since(first));
        elapsed.and_then(|elapsed| elapsed.try_into().ok()).unwrap_or_default()
    }

    pub(super) fn has_lasted(&self, length: Duration, polls: usize) -> bool {
        self.elapsed() >= length && self.stretch.is_some_and(|(.., count)| count >= polls)
    }

    fn was_idle(&self) -> bool {
        self.before.is_still() && self.has_lasted(IDLE_BEFORE.max(self.refresh.mul_f64(1.5)), 2)
    }

    pub(super) fn is_still(&self) -> bool {
        self.before.is_still() && self.after.is_still()
    }

    pub(super) fn stays_idle(&self) -> bool {
        self.is_still() && self.has_lasted(IDLE_AFTER, 2)
    }

    pub(super) fn compare(
        &self,
        quantity: Quantity,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Compared<'_> {
        self.sampler.compare(quantity, [&self.before, &self.after], is_wanted)
    }

    /// The measurement of the wanted devices. Returns `None` if no poll followed a write.
    pub(super) fn measurement(
        &self,
        operation: Operation,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<Measurement> {
        let [throughput, paused, pause_frames, marks, drops] = [
            Quantity::Throughput,
            Quantity::Paused,
            Quantity::PauseFrames,
            Quantity::Marks,
            Quantity::Drops,
        ]
        .map(|quantity| self.compare(quantity, &is_wanted));
        let all = [&throughput, &paused, &pause_frames, &marks, &drops];
        let measured: BTreeSet<&&str> = all.iter().flat_map(|compared| &compared.devices).collect();
        let step_ns = Samples::compare_steps([&self.before, &self.after], &is_wanted);
        (!self.after.is_empty()).then(|| Measurement {
            operation,
            time: Timestamp::now(),
            devices_measured: measured.len(),
            devices_expected: self.sampler.devices().filter(|name| is_wanted(name)).count(),
            throughput_of: compress(&throughput.devices),
            throughput_bps: throughput.values,
            step_ns,
            paused: paused.values,
            pause_frames: pause_frames.values,
            marks: marks.values,
            drops: drops.values,
            undone_because: None,
        })
    }

    /// A server's first snapshot may be from before one of the plan's agents connected.
    fn has_new_devices(&self, snapshot: &Snapshot) -> bool {
        let chosen = BTreeSet::from_iter(self.sampler.devices());
        let mut read = snapshot.readings.iter().map(|reading| reading.device.name.as_str());
        chosen.is_empty() || read.any(|name| self.devices.contains(name) && !chosen.contains(name))
    }

    /// Begins the measurement afresh, since samples are stored by their device's place.
    fn choose_devices(&mut self, Snapshot { readings, silent, .. }: &Snapshot) {
        let is_wanted =
            |name: &String| self.scope.as_ref().is_none_or(|scope| scope.contains(name));
        let read =
            readings.iter().map(|reading| &reading.device).filter(|device| is_wanted(&device.name));
        let bytes = Counter::TxBytes.of_port();
        let refreshes = read.clone().filter_map(|device| device.behaviours.of(bytes).refresh);
        let refresh =
            refreshes.map(Duration::from).filter(|&refresh| refresh <= SLOWEST_REFRESH).max();
        let silent = silent.iter().filter(|device| is_wanted(&device.name));
        let devices = (read.map(|device| (device.name.clone(), device.kind)))
            .chain(silent.map(|device| (device.name.clone(), device.kind)));
        (self.before, self.stretch) = (Samples::default(), None);
        (self.sampler, self.refresh) =
            (Sampler::new(devices.collect()), refresh.unwrap_or_default());
    }
}

#[cfg(test)]
mod tests {
    use weir_model::{
        plan::{Change, Part, Setting, Target},
        reading::{Description, Reading},
        topology::DeviceKind,
    };

    use super::*;

    /// The hosts of each poll.
    struct Polls(std::vec::IntoIter<Vec<&'static str>>);

    impl Observer for Polls {
        async fn next(&mut self) -> Option<Observation> {
            let time = Timestamp::UNIX_EPOCH;
            let read = |name| {
                Reading::new(Description::new(name, DeviceKind::Host), time, Default::default())
            };
            let readings = self.0.next()?.into_iter().map(read).collect();
            let snapshot = Snapshot { time, readings, silent: Vec::new() };
            Some(Observation { snapshot, findings: Vec::new(), steps: Vec::new(), cluster: None })
        }

        fn is_interrupted(&self) -> bool {
            false
        }

        fn report(&mut self, _: &str) {}
    }

    #[tokio::test]
    async fn a_device_that_misses_the_first_poll_is_measured_too() {
        let target = Target { device: "gpu1".to_owned(), part: Part::Port("eth0".to_owned()) };
        let plan =
            Plan::new(vec![vec![Change::new(target, Setting::Enabled, [None; 2], String::new())]]);
        for first in [vec![], vec!["gpu2"]] {
            let mut polls = Polls(vec![first, vec!["gpu1", "gpu2"]].into_iter());
            let mut watch = Watch::new(&mut polls, &plan, None);
            while watch.poll().await.is_ok() {}
            assert_eq!(Vec::from_iter(watch.sampler.devices()), ["gpu1", "gpu2"]);
            assert_eq!(watch.compare(Quantity::Throughput, |_| true).known_before, 0);
        }
    }
}
