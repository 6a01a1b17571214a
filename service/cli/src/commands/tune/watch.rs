//! Watches and inspects a live fabric before it is tuned.

use std::{sync::Arc, time::Duration};

use indicatif::ProgressBar;
use tokio::time::{MissedTickBehavior, interval};
use weir_inspection::Inspector;
use weir_model::{
    finding::{Finding, Inspection},
    reading::{Snapshot, Timestamp},
    topology::{DeviceKind, Topology},
    units::Nanos,
};
use weir_server::{Failure, Pace, Rules};
use weir_tuner::learn::{Activity, Observation, Observer};

use crate::{
    context::{Context, Devices, Narrowing, Readings, warn_of_silence},
    output::{count, note},
};

const POLLS: u32 = 12;
/// The most hosts that are read often.
const MAX_SAMPLED_HOSTS: usize = 128;
/// A server has nothing new to tell sooner.
const SERVER_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Watch<'a> {
    pub(super) context: &'a Context,
    pub(super) narrowing: &'a Narrowing,
    pub(super) topology: &'a Arc<Topology>,
    pub(super) length: Nanos,
    /// Whether some hosts are also read often, to see when their jobs compute.
    pub(super) samples_hosts: bool,
}

pub(super) struct Watched {
    pub(super) observation: Observation,
    pub(super) last: Snapshot,
    /// Without those that are waived.
    pub(super) findings: Vec<Finding>,
}

impl Watch<'_> {
    pub(super) async fn run(&self) -> Result<Watched, Failure> {
        let length = Duration::from(self.length);
        // Switches refresh their counters once a second, and other intervals would beat against that.
        let pace = Duration::from_secs((length / POLLS).as_secs().max(1)).min(length / 3);
        let readings = self.readings(self.narrowing.clone(), pace)?;
        let mut last = readings.poll().await?;
        check_coverage(&last)?;
        note("watching", &format!("the fabric for {}, and inspecting it", self.length));

        let config = self.context.config()?.filter(|_| !self.context.has_server());
        let expected = config.as_ref().map(|config| config.expected()).transpose()?;
        let mut inspector = Inspector::new(expected.unwrap_or_default());
        let (mut observer, mut activity) =
            (Observer::new(self.topology.clone()), Activity::default());
        let (hosts, polls) =
            (self.host_readings(&last)?, length.div_duration_f64(pace).round() as u64);
        let (bar, mut clock) = (ProgressBar::new(polls), interval(pace));
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let polling = async {
            clock.tick().await;
            for _ in 0..polls {
                observer.add(&last);
                inspector.inspect(&last);
                clock.tick().await;
                last = readings.poll().await?;
                bar.inc(1);
            }
            Ok(())
        };
        tokio::select! {
            result = polling => result,
            result = self.sample(hosts.as_ref(), &mut activity), if hosts.is_some() => result,
        }?;
        bar.finish_and_clear();
        check_coverage(&last)?;
        warn_of_silence(&last.silent);
        observer.add(&last);

        // A server has been inspecting for longer than any window.
        let mut findings = match &readings {
            Readings::Server(client, _) => {
                client.get::<Inspection>(&["inspection"], &()).await?.findings
            }
            Readings::Devices(_) => inspector.inspect(&last).findings,
        };
        if let Some(Rules { waivers, .. }) = self.context.rules().await? {
            let mut covering = waivers.covering(findings.iter(), Timestamp::now()).into_iter();
            findings.retain(|_| covering.next().flatten().is_none());
        }
        let mut window = observer.finish();
        if self.samples_hosts {
            window.place_jobs(self.topology, self.context.jobs().await?.roster.running());
        }
        Ok(Watched { observation: Observation { window, activity }, last, findings })
    }

    fn readings(&self, narrowing: Narrowing, interval: Duration) -> Result<Readings, Failure> {
        let pace = Pace { interval, describe_every: self.length.into() };
        self.context.readings(&Devices { targets: Vec::new(), narrowing }, pace)
    }

    fn host_readings(&self, first: &Snapshot) -> Result<Option<Readings>, Failure> {
        let devices = first.readings.iter().map(|reading| &reading.device);
        let hosts = devices.filter(|device| {
            device.kind == DeviceKind::Host && self.topology.find_device(&device.name).is_some()
        });
        let hosts: Vec<&str> = hosts.map(|host| host.name.as_str()).collect();
        if hosts.is_empty() || !self.samples_hosts {
            return Ok(None);
        }
        let sample = hosts.iter().copied().step_by(hosts.len().div_ceil(MAX_SAMPLED_HOSTS));
        self.readings(Narrowing::to_devices(sample), Pace::ONCE.interval).map(Some)
    }

    /// Ends only with an error.
    async fn sample(
        &self,
        hosts: Option<&Readings>,
        activity: &mut Activity,
    ) -> Result<(), Failure> {
        let mut clock =
            interval(if self.context.has_server() { SERVER_INTERVAL } else { Activity::INTERVAL });
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while let Some(hosts) = hosts {
            clock.tick().await;
            activity.record(self.topology, &hosts.poll().await?);
        }
        Ok(())
    }
}

/// Switches are counted by themselves too, since hosts far outnumber them.
fn check_coverage(snapshot: &Snapshot) -> Result<(), Failure> {
    for (noun, kind) in [("device", None), ("switch", Some(DeviceKind::Switch))] {
        let counts = |other: DeviceKind| kind.is_none_or(|kind| kind == other);
        let silent: Vec<_> = snapshot.silent.iter().filter(|silent| counts(silent.kind)).collect();
        let read = snapshot.readings.iter().filter(|reading| counts(reading.device.kind)).count();
        if silent.len() > read {
            return Err(Failure::incomplete(format!(
                "{} of {} did not answer, so what the fabric runs is not known. Mend that, or give --params and --workload to tune without it. The first, {}: {}",
                silent.len(),
                count(read + silent.len(), noun),
                silent[0].name,
                silent[0].error
            )));
        }
    }
    Ok(())
}
