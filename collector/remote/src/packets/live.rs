//! Packets as they come. A listener starts when it is first read, and ends when it is dropped.

use std::{
    io::{self, ErrorKind},
    net::UdpSocket,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::JoinHandle,
    time::Duration,
};

use pnet_datalink::{Channel, Config};
use weir_local::clock::steady_now;
use weir_model::{fleet::DeviceError, reading::Reading};

use super::{
    add_datagram,
    tally::{Packet, Tally},
};
use crate::packets::tunnels::ETHERNET;

const FORGET_AFTER: Duration = Duration::from_secs(300);
/// How long a quiet listener takes to notice that it is no longer wanted.
const WAKE_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tap {
    /// Where to listen for sFlow.
    Sflow { host: String, port: u16 },
    /// An interface that a switch mirrors to. It needs `CAP_NET_RAW`.
    Mirror(String),
}

pub struct Listener {
    tap: Tap,
    tally: Arc<Mutex<Tally>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// Waits for one packet and adds it.
type Receive = Box<dyn FnMut(&Mutex<Tally>) -> io::Result<()> + Send>;

impl Listener {
    pub fn new(tap: Tap) -> Self {
        Self { tap, tally: Arc::default(), thread: Mutex::new(None) }
    }

    pub fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let mut thread = lock(&self.thread);
        if thread.as_ref().is_none_or(JoinHandle::is_finished) {
            *thread =
                Some(self.start().map_err(|error| DeviceError::caused("cannot listen", &error))?);
        }
        let (mut tally, now) = (lock(&self.tally), steady_now());
        tally.forget_flows_before(now - FORGET_AFTER);
        Ok(tally.reading(name, now))
    }

    fn start(&self) -> io::Result<JoinHandle<()>> {
        let (mut receive, wanted) = (self.open()?, Arc::downgrade(&self.tally));
        std::thread::Builder::new().spawn(move || {
            let is_passing = |error: io::Error| {
                matches!(
                    error.kind(),
                    ErrorKind::TimedOut | ErrorKind::WouldBlock | ErrorKind::Interrupted
                )
            };
            while wanted
                .upgrade()
                .is_some_and(|tally| receive(&tally).map_or_else(is_passing, |()| true))
            {
            }
        })
    }

    fn open(&self) -> io::Result<Receive> {
        match self.tap.clone() {
            Tap::Sflow { host, port } => {
                let (socket, mut buffer) = (UdpSocket::bind((host, port))?, vec![0; 1 << 16]);
                socket.set_read_timeout(Some(WAKE_EVERY))?;
                Ok(Box::new(move |tally| {
                    socket.recv(&mut buffer).map(|length| {
                        add_datagram(&mut lock(tally), &buffer[..length], steady_now())
                    })
                }))
            }
            Tap::Mirror(name) => {
                let interface = pnet_datalink::interfaces()
                    .into_iter()
                    .find(|interface| interface.name == name);
                let interface = interface
                    .ok_or_else(|| io::Error::other(format!("there is no interface {name}")))?;
                let config = Config {
                    read_buffer_size: 1 << 16,
                    read_timeout: Some(WAKE_EVERY),
                    ..Config::default()
                };
                let Channel::Ethernet(_, mut frames) = pnet_datalink::channel(&interface, config)?
                else {
                    return Err(ErrorKind::Unsupported.into());
                };
                Ok(Box::new(move |tally| {
                    let bytes = frames.next()?;
                    lock(tally).add(&Packet {
                        seen_at: &name,
                        time: steady_now(),
                        kind: ETHERNET,
                        bytes,
                        length: bytes.len() as u64,
                        weight: 1,
                    });
                    Ok(())
                }))
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
