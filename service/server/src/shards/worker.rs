//! The worker's side: it reads whichever switch it is asked for, and lets go of those that it no longer is.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::{
    sync::{Semaphore, watch},
    time::sleep,
};
use weir_config::{Access, Config};
use weir_drivers::{CONCURRENCY, DeviceConfig, Intervals, OpenDevice, raise_open_file_limit};
use weir_local::{clock::steady_now, messages::Packer};
use weir_model::{input::InputError, selection::Selection};
use weir_remote::Profiles;
use weir_workers::{Nats, PoolName, take_polls};

use super::protocol::{Reply, Request, VERSION, shared_address};

/// A worker that falls silent loses its switches after an interval and a half, within these.
const LEASE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
const IDLE_INTERVALS: u32 = 4;

pub struct Shard {
    state: Mutex<State>,
    permits: Semaphore,
}

struct State {
    devices: HashMap<String, DeviceConfig>,
    profiles: Profiles,
    intervals: Intervals,
    /// Each with when it was last asked for.
    open: HashMap<String, (Arc<Open>, Instant)>,
}

struct Open {
    device: OpenDevice,
    packer: tokio::sync::Mutex<Packer>,
}

impl Shard {
    /// Reads the secrets for reading, and connects to nothing.
    pub fn new(config: &Config) -> Result<Arc<Self>, InputError> {
        raise_open_file_limit();
        Ok(Self { state: State::new(config)?.into(), permits: Semaphore::new(CONCURRENCY) }.into())
    }

    /// Switches that stay keep their connections.
    pub fn reload(&self, config: &Config) -> Result<(), InputError> {
        let (mut new, mut state) = (State::new(config)?, self.state());
        if new.intervals == state.intervals && !config.has_own_profiles {
            new.open = std::mem::take(&mut state.open);
            new.open.retain(|name, (open, _)| new.devices.get(name) == Some(&open.device.config));
        }
        *state = new;
        Ok(())
    }

    /// Polls switches for the server until `stop` is true.
    pub async fn poll(self: Arc<Self>, nats: Nats, pool: PoolName, stop: watch::Receiver<bool>) {
        let lease = || (self.state().intervals.poll * 3 / 2).clamp(LEASE[0], LEASE[1]);
        let answer = |request| self.clone().answer(request);
        let tidy = async {
            loop {
                sleep(lease()).await;
                self.state().close_idle();
            }
        };
        tokio::select! { () = take_polls(&nats, &pool, lease, answer, stop) => {}, () = tidy => {} }
    }

    async fn answer(self: Arc<Self>, request: Request) -> Reply {
        let came = steady_now();
        let opened = self.state().open(&request);
        let open = match opened {
            Ok(open) => open,
            Err(why) => return Reply::Declined(why),
        };
        let (mut packer, _turn) = (open.packer.lock().await, self.permits.acquire().await);
        if request.fresh {
            *packer = Packer::default();
        }
        match open.device.read().await {
            Ok(reading) => Reply::Read {
                reading: packer.pack(&reading, false),
                epoch: reading.epoch,
                span: [came, steady_now()],
            },
            Err(error) => Reply::Failed(error.0),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn new(config: &Config) -> Result<Self, InputError> {
        let devices = config
            .devices
            .select(&Selection::default(), Access::Read)?
            .into_iter()
            .filter(|device| shared_address(device).is_some());
        Ok(Self {
            devices: devices.map(|device| (device.name.clone(), device)).collect(),
            profiles: config.profiles.clone(),
            intervals: Intervals::continuous(config.serve.interval),
            open: HashMap::new(),
        })
    }

    fn open(
        &mut self,
        Request { version, device: name, address, .. }: &Request,
    ) -> Result<Arc<Open>, String> {
        if *version != VERSION {
            return Err(format!("it speaks version {VERSION}, and the server {version}"));
        }
        let device = self
            .devices
            .get(name)
            .filter(|device| shared_address(device).as_ref() == Some(address));
        let device = device
            .ok_or("its configuration is not the server's: copy that, and reload the worker")?;
        let open = match self.open.get(name) {
            Some((open, _)) => open.clone(),
            None => Arc::new(Open {
                device: OpenDevice::new(device.clone(), &self.profiles, self.intervals)
                    .map_err(|error| error.to_string())?,
                packer: Packer::default().into(),
            }),
        };
        self.open.insert(name.clone(), (open.clone(), Instant::now()));
        Ok(open)
    }

    /// Or a switch would go on streaming to every worker that ever had it.
    fn close_idle(&mut self) {
        let longest = (IDLE_INTERVALS * self.intervals.poll).max(LEASE[1]);
        self.open
            .retain(|_, (open, asked)| asked.elapsed() < longest || Arc::strong_count(open) > 1);
    }
}
