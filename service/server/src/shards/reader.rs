//! The server's side: one device, read by a worker if there is one, and otherwise here.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::Instant};
use tracing::warn;
use weir_drivers::{DeviceConfig, Intervals, Labels, OpenDevice};
use weir_local::{clock::steady_now, messages::Packer};
use weir_model::{fleet::DeviceError, input::InputError, reading::Reading, units::Timestamp};
use weir_remote::Profiles;
use weir_workers::Pool;

use super::protocol::{Reply, Request, VERSION, shared_address};

/// For so long a worker that could not read a device is not asked for it, and one that could not either is believed.
const AVOID_FOR: Duration = Duration::from_mins(1);
/// A poll that has met so many troubled workers is made here.
const WORKERS_TRIED: usize = 2;

pub(crate) struct Reader {
    device: OpenDevice,
    permits: Arc<Semaphore>,
    delegation: Option<Delegation>,
}

pub(crate) struct Poll {
    pub(crate) result: Result<Reading, DeviceError>,
    pub(crate) worker: Option<String>,
    pub(crate) began: Instant,
}

struct Delegation {
    pool: Arc<Pool>,
    address: String,
    /// To make the server's own driver afresh, which ends its connection.
    driver_inputs: (Profiles, Intervals),
    is_connected_here: bool,
    /// With the worker that gave the last reading.
    stream: Option<(String, Packer, Clock)>,
    avoided_until: HashMap<String, Instant>,
    believed_until: Option<Instant>,
    /// A driver that is new has seen no restart, and that is not another.
    epoch: Option<String>,
}

/// Puts a worker's times on our clock.
#[derive(Default)]
struct Clock {
    /// Ours less theirs, in nanoseconds.
    offset: i128,
    /// The last time, as it came and as it went on.
    last: Option<[Timestamp; 2]>,
}

impl Reader {
    /// `turns` bounds the polls that this process makes itself.
    pub(crate) fn new(
        device: DeviceConfig,
        profiles: &Profiles,
        intervals: Intervals,
        (pool, permits): (Option<Arc<Pool>>, Arc<Semaphore>),
    ) -> Result<Self, InputError> {
        let delegation = pool.zip(shared_address(&device)).map(|(pool, address)| Delegation {
            pool,
            address,
            driver_inputs: (profiles.clone(), intervals),
            is_connected_here: false,
            stream: None,
            avoided_until: HashMap::new(),
            believed_until: None,
            epoch: None,
        });
        Ok(Self { device: OpenDevice::new(device, profiles, intervals)?, permits, delegation })
    }

    pub(crate) fn config(&self) -> &DeviceConfig {
        &self.device.config
    }

    pub(crate) async fn read(&mut self) -> Poll {
        let Some(delegation) = &mut self.delegation else {
            return read_here(&self.device, &self.permits).await;
        };
        let mut poll = match delegation.read(&self.device.config).await {
            Some(poll) if poll.result.is_ok() || delegation.believed_until > Some(poll.began) => {
                poll
            }
            theirs => {
                let ours = read_here(&self.device, &self.permits).await;
                delegation.is_connected_here = true;
                match (theirs, &ours.result) {
                    (Some(Poll { worker: Some(worker), result: Err(why), .. }), Ok(_)) => {
                        delegation.avoid(worker, &self.device.config, &why.0)
                    }
                    (Some(_), _) => delegation.believed_until = Some(Instant::now() + AVOID_FOR),
                    (None, _) => {}
                }
                ours
            }
        };
        if let Ok(reading) = &mut poll.result {
            delegation.epoch = reading.epoch.take().or(delegation.epoch.take());
            (reading.epoch, delegation.believed_until) = (delegation.epoch.clone(), None);
            if poll.worker.is_some()
                && std::mem::take(&mut delegation.is_connected_here)
                && let Ok(idle) = OpenDevice::new(
                    self.device.config.clone(),
                    &delegation.driver_inputs.0,
                    delegation.driver_inputs.1,
                )
            {
                self.device = idle;
            }
        }
        poll
    }
}

async fn read_here(device: &OpenDevice, permits: &Semaphore) -> Poll {
    let _permit = permits.acquire().await;
    Poll { began: Instant::now(), result: device.read().await, worker: None }
}

impl Delegation {
    /// Returns `None` if no worker tried.
    async fn read(&mut self, device: &DeviceConfig) -> Option<Poll> {
        let began = Instant::now();
        self.avoided_until.retain(|_, until| began < *until);
        let mut workers = self.pool.workers_for(&device.name).await;
        workers.retain(|worker| !self.avoided_until.contains_key(worker));
        for worker in workers.into_iter().take(WORKERS_TRIED) {
            match self.ask(&worker, device).await {
                Ok(Some(result)) => return Some(Poll { result, worker: Some(worker), began }),
                Ok(None) => {}
                Err(why) => self.avoid(worker, device, &why),
            }
        }
        None
    }

    /// Returns `None` if that worker is gone.
    async fn ask(
        &mut self,
        worker: &str,
        device: &DeviceConfig,
    ) -> Result<Option<Result<Reading, DeviceError>>, String> {
        let stream = self.stream.take().filter(|(last, ..)| last == worker);
        let request = Request {
            version: VERSION,
            device: device.name.clone(),
            address: self.address.clone(),
            fresh: stream.is_none(),
        };
        let sent = steady_now();
        let (mut packed, epoch, span) =
            match self.pool.ask(worker, &request).await.map_err(|why| why.to_string())? {
                Some(Reply::Read { reading, epoch, span }) => (reading, epoch, span),
                Some(Reply::Failed(why)) => {
                    return Ok(Some(Err(DeviceError(format!("{why:.1000}")))));
                }
                Some(Reply::Declined(why)) => return Err(why),
                None => return Ok(None),
            };
        let (_, packer, clock) = self.stream.insert(
            stream.unwrap_or_else(|| (worker.to_owned(), Packer::default(), Clock::default())),
        );
        packed.time =
            clock.ours(packed.time, span, [sent, steady_now()]).ok_or("its times are not sound")?;
        let reading = packer.unpack(packed, |read| {
            let Labels { site, role, .. } = device.labels.clone();
            (read.name, read.site, read.role) = (device.name.clone(), site, role);
        });
        let reading = reading.map_err(|why| why.to_string())?;
        Ok(Some(Ok(Reading { epoch, ..reading })))
    }

    fn avoid(&mut self, worker: String, device: &DeviceConfig, why: &str) {
        warn!("worker {worker} cannot read {}: {why}", device.name);
        self.stream = None;
        self.avoided_until.insert(worker, Instant::now() + AVOID_FOR);
    }
}

impl Clock {
    /// The worker had the request after we sent it, and we had the reply after it left. The offset moves only as far as that demands.
    fn ours(
        &mut self,
        time: Timestamp,
        theirs: [Timestamp; 2],
        ours: [Timestamp; 2],
    ) -> Option<Timestamp> {
        let [least, most] =
            [0, 1].map(|end| ours[end].as_nanosecond() - theirs[end].as_nanosecond());
        self.offset = self.offset.max(least).min(most);
        // A stream that has sent nothing new must not seem to have.
        let known = self.last.filter(|[raw, _]| *raw == time).map(|[_, shifted]| shifted);
        let shifted = known
            .or_else(|| Timestamp::from_nanosecond(time.as_nanosecond() + self.offset).ok())?;
        self.last = Some([time, shifted]);
        (Timestamp::UNIX_EPOCH..=ours[1]).contains(&shifted).then_some(shifted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_clock_is_allowed_for_and_a_right_one_is_left_alone() {
        let at = |millis: i64| Timestamp::from_millisecond(1_800_000_000_000 + millis).unwrap();
        for (skew, error) in [(0, 0), (3_600_000, 2), (-7_000, -2)] {
            let mut clock = Clock::default();
            let mut poll = |read: i64, sent: i64| {
                clock.ours(
                    at(read + skew),
                    [at(sent + 2 + skew), at(sent + 48 + skew)],
                    [at(sent), at(sent + 50)],
                )
            };
            assert_eq!(
                [poll(20, 0), poll(5020, 5000), poll(5020, 10_000)],
                [20, 5020, 5020].map(|time| Some(at(time + error)))
            );
            assert_eq!(poll(99_000, 15_000), None, "a reading from the future");
        }
    }
}
