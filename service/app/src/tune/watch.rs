//! Watches and inspects a live fabric before it is tuned.

use std::{sync::Arc, time::Duration};

use tokio::time::{MissedTickBehavior, interval};
use tracing::info;
use weir_api::{Failure, fabric::DeviceFilter};
use weir_drivers::Intervals;
use weir_inspection::{Expected, Inspector};
use weir_model::{
    count,
    finding::Finding,
    reading::Snapshot,
    topology::{DeviceKind, Topology},
    units::Nanos,
};
use weir_tuner::learn::{Activity, Observation, Observer};

use crate::{
    progress::WatchProgress,
    service::{Readings, Service, Targets, warn_of_silence},
    state::unwaived,
};

const POLLS: u32 = 12;
/// The most hosts that are read often.
const MAX_SAMPLED_HOSTS: usize = 128;
/// A server has nothing new to tell sooner.
const SERVER_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Watch<'a> {
    pub(super) service: &'a Service,
    pub(super) filter: &'a DeviceFilter,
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
    pub(super) async fn run(&self, progress: &impl WatchProgress) -> Result<Watched, Failure> {
        let length = Duration::from(self.length);
        // Switches refresh their counters once a second, and other intervals would beat against that.
        let pace = Duration::from_secs((length / POLLS).as_secs().max(1)).min(length / 3);
        let readings = self.readings(self.filter.clone(), pace)?;
        let mut last = readings.poll().await?;
        check_coverage(&last)?;
        info!("watching: the fabric for {}, and inspecting it", self.length);

        let expected = if self.service.has_server() {
            Expected::default()
        } else {
            self.service.configured()?
        };
        let mut inspector = Inspector::new(expected);
        let (mut observer, mut activity) =
            (Observer::new(self.topology.clone()), Activity::default());
        let (hosts, polls) =
            (self.host_readings(&last)?, length.div_duration_f64(pace).round() as u64);
        let mut clock = interval(pace);
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let polling = async {
            clock.tick().await;
            for done in 1..=polls {
                observer.add(&last);
                inspector.inspect(&last);
                clock.tick().await;
                last = readings.poll().await?;
                progress.advance(done, polls);
            }
            Ok(())
        };
        tokio::select! {
            result = polling => result,
            result = self.sample(hosts.as_ref(), &mut activity), if hosts.is_some() => result,
        }?;
        check_coverage(&last)?;
        warn_of_silence(&last.silent);
        observer.add(&last);

        // A server has been inspecting for longer than any window.
        let inspection = readings.inspection().await?.unwrap_or_else(|| inspector.inspect(&last));
        let waivers = self.service.rules().await?.map(|rules| rules.waivers).unwrap_or_default();
        let findings = unwaived(&inspection.findings, &waivers);
        let mut window = observer.finish();
        if self.samples_hosts {
            window.place_jobs(self.topology, self.service.jobs().await?.roster.running());
        }
        Ok(Watched { observation: Observation { window, activity }, last, findings })
    }

    fn readings(&self, filter: DeviceFilter, poll: Duration) -> Result<Readings<'_>, Failure> {
        let intervals = Intervals { poll, settings: self.length.into() };
        self.service.readings(&Targets { endpoints: Vec::new(), filter }, intervals)
    }

    fn host_readings(&self, first: &Snapshot) -> Result<Option<Readings<'_>>, Failure> {
        let devices = first.readings.iter().map(|reading| &reading.device);
        let hosts = devices.filter(|device| {
            device.kind == DeviceKind::Host && self.topology.find_device(&device.name).is_some()
        });
        let hosts: Vec<&str> = hosts.map(|host| host.name.as_str()).collect();
        if hosts.is_empty() || !self.samples_hosts {
            return Ok(None);
        }
        let sample = hosts.iter().copied().step_by(hosts.len().div_ceil(MAX_SAMPLED_HOSTS));
        self.readings(DeviceFilter::named(sample), Intervals::ONCE.poll).map(Some)
    }

    /// Ends only with an error.
    async fn sample(
        &self,
        hosts: Option<&Readings<'_>>,
        activity: &mut Activity,
    ) -> Result<(), Failure> {
        let mut clock =
            interval(if self.service.has_server() { SERVER_INTERVAL } else { Activity::INTERVAL });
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
