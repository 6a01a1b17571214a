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
use weir_local::messages::Packer;
use weir_model::{input::InputError, reading::steady_now, selection::Selection};
use weir_remote::Profiles;
use weir_workers::{Log, Nats, PoolName, take_polls};

use super::{Reply, Request, VERSION, shared_address};
use crate::{
    Access, Config, Member, Pace,
    drivers::{CONCURRENCY, Device, allow_many_sockets},
};

/// A worker that falls silent loses its switches after an interval and a half, within these.
const LEASE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
const IDLE_INTERVALS: u32 = 4;

pub struct Shard {
    state: Mutex<State>,
    turns: Semaphore,
}

struct State {
    members: HashMap<String, Member>,
    profiles: Profiles,
    pace: Pace,
    /// Each with when it was last asked for.
    open: HashMap<String, (Arc<Open>, Instant)>,
}

struct Open {
    device: Device,
    packer: tokio::sync::Mutex<Packer>,
}

impl Shard {
    /// Reads the secrets for reading, and connects to nothing.
    pub fn new(config: &Config) -> Result<Arc<Self>, InputError> {
        allow_many_sockets();
        Ok(Self { state: State::new(config)?.into(), turns: Semaphore::new(CONCURRENCY) }.into())
    }

    /// Switches that stay keep their connections.
    pub fn follow(&self, config: &Config) -> Result<(), InputError> {
        let (mut new, mut state) = (State::new(config)?, self.state());
        if new.pace == state.pace && !config.has_own_profiles {
            new.open = std::mem::take(&mut state.open);
            new.open.retain(|name, (open, _)| new.members.get(name) == Some(&open.device.member));
        }
        *state = new;
        Ok(())
    }

    /// Until `stop` is true.
    pub async fn poll(
        self: Arc<Self>,
        nats: Nats,
        pool: PoolName,
        stop: watch::Receiver<bool>,
        log: Log,
    ) {
        let lease = || (self.state().pace.interval * 3 / 2).clamp(LEASE[0], LEASE[1]);
        let answer = |request| self.clone().answer(request);
        let tidy = async {
            loop {
                sleep(lease()).await;
                self.state().close_idle();
            }
        };
        tokio::select! { () = take_polls(&nats, &pool, lease, answer, stop, log) => {}, () = tidy => {} }
    }

    async fn answer(self: Arc<Self>, request: Request) -> Reply {
        let came = steady_now();
        let opened = self.state().open(&request);
        let open = match opened {
            Ok(open) => open,
            Err(why) => return Reply::Declined(why),
        };
        let (mut packer, _turn) = (open.packer.lock().await, self.turns.acquire().await);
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
        let members = config
            .members(&Selection::default(), Access::Read)?
            .into_iter()
            .filter(|member| shared_address(member).is_some());
        Ok(Self {
            members: members.map(|member| (member.name.clone(), member)).collect(),
            profiles: config.profiles.clone(),
            pace: Pace::of_server(config.serving.interval),
            open: HashMap::new(),
        })
    }

    fn open(
        &mut self,
        Request { version, device, address, .. }: &Request,
    ) -> Result<Arc<Open>, String> {
        if *version != VERSION {
            return Err(format!("it speaks version {VERSION}, and the server {version}"));
        }
        let member = self
            .members
            .get(device)
            .filter(|member| shared_address(member).as_ref() == Some(address));
        let member = member
            .ok_or("its configuration is not the server's: copy that, and reload the worker")?;
        let open = match self.open.get(device) {
            Some((open, _)) => open.clone(),
            None => Arc::new(Open {
                device: Device::new(member.clone(), &self.profiles, self.pace)
                    .map_err(|error| error.to_string())?,
                packer: Packer::default().into(),
            }),
        };
        self.open.insert(device.clone(), (open.clone(), Instant::now()));
        Ok(open)
    }

    /// Or a switch would go on streaming to every worker that ever had it.
    fn close_idle(&mut self) {
        let longest = (IDLE_INTERVALS * self.pace.interval).max(LEASE[1]);
        self.open
            .retain(|_, (open, asked)| asked.elapsed() < longest || Arc::strong_count(open) > 1);
    }
}
