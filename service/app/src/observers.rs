//! The polls by which a plan is watched while it is written: a server's, or this process's own.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Interval, MissedTickBehavior, interval, timeout},
};
use weir_api::Failure;
use weir_config::{Access, Config};
use weir_drivers::{DeviceConfig, Drivers, Intervals};
use weir_inspection::{Inspector, report::Waivers};
use weir_model::{fleet::Fleet, reading::Silent, selection::Selection};

use crate::{
    applying::{Observation, Observer},
    expected,
    state::{StateFeed, unwaived},
};

const POLLS_IN_A_WINDOW: u32 = 10;
const MAX_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct FabricObserver<'a> {
    pub(crate) polls: Polls<'a>,
    /// It gives up on a poll that takes longer.
    pub(crate) timeout: Duration,
    pub(crate) progress: &'a dyn Fn(&str),
    pub(crate) stop: watch::Receiver<bool>,
}

pub(crate) enum Polls<'a> {
    Server(StateFeed),
    Own(Box<OwnPolls<'a>>),
}

/// Polls and inspects the devices that this process can reach.
pub(crate) struct OwnPolls<'a> {
    config: &'a Config,
    devices: Vec<DeviceConfig>,
    drivers: Drivers,
    /// The devices that missed the first poll. They are not asked again, since each would hold up every poll.
    silent: Option<Vec<Silent>>,
    inspector: Inspector,
    waivers: Waivers,
    clock: Interval,
}

impl<'a> Polls<'a> {
    pub(crate) fn own(config: &'a Config, window: Duration) -> Result<Self, Failure> {
        let unwatchable =
            |error| Failure::usage(format!("{error}; without that, only --no-watch can write"));
        let mut devices =
            config.devices.select(&Selection::default(), Access::Read).map_err(unwatchable)?;
        devices.retain(|device| device.endpoint.can_be_polled_again());
        let mut clock = interval((window / POLLS_IN_A_WINDOW).min(MAX_INTERVAL));
        clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let intervals = Intervals::continuous(clock.period());
        Ok(Self::Own(Box::new(OwnPolls {
            config,
            drivers: Drivers::new(devices.clone(), &config.profiles, intervals)?,
            devices,
            silent: None,
            inspector: Inspector::new(expected::now(config)?),
            waivers: config.waivers()?,
            clock,
        })))
    }

    async fn next(&mut self) -> Option<Observation> {
        match self {
            Self::Own(polls) => polls.next().await,
            Self::Server(feed) => feed.next().await.map(|(state, steps)| Observation {
                snapshot: state.snapshot.clone(),
                findings: state.findings.clone(),
                steps,
                cluster: state.cluster.clone(),
            }),
        }
    }
}

impl OwnPolls<'_> {
    async fn next(&mut self) -> Option<Observation> {
        self.clock.tick().await;
        let mut snapshot = self.drivers.poll().await;
        match &self.silent {
            Some(silent) => snapshot.silent.extend_from_slice(silent),
            None if snapshot.silent.is_empty() => self.silent = Some(Vec::new()),
            None => {
                self.devices.retain(|device| snapshot.reading(&device.name).is_some());
                let intervals = Intervals::continuous(self.clock.period());
                self.drivers =
                    Drivers::new(self.devices.clone(), &self.config.profiles, intervals).ok()?;
                self.silent = Some(snapshot.silent.clone());
            }
        }
        let findings = unwaived(&self.inspector.inspect(&snapshot).findings, &self.waivers);
        Some(Observation { snapshot, findings, steps: Vec::new(), cluster: None })
    }
}

impl Observer for FabricObserver<'_> {
    async fn next(&mut self) -> Option<Observation> {
        tokio::select! {
            biased;
            Ok(_) = self.stop.wait_for(|&is_stopping| is_stopping) => None,
            poll = timeout(self.timeout, self.polls.next()) => poll.ok()?,
        }
    }

    fn is_interrupted(&self) -> bool {
        *self.stop.borrow()
    }

    fn report(&mut self, progress: &str) {
        (self.progress)(progress);
    }
}
