//! What this server last told the other sites, and what it last heard from each.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::{
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tracing::{error, info, warn};
use weir_api::{fabric::PeerStatus, peers::Peer, sites::SiteReport};
use weir_inspection::sites::{self, Border};
use weir_local::metrics::Family;
use weir_model::load::PortLoad;

use crate::config::{ConfigWatch, LoadedConfig};

/// SiteReport stands for two intervals, and at least this long.
const REPORT_LIFETIME: Duration = Duration::from_secs(4);
const SLOWEST_INTERVAL: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(crate) struct Borders {
    own: Mutex<Option<(Arc<Border>, Instant)>>,
    /// By the peer's name.
    heard: Mutex<HashMap<String, (PeerState, Instant)>>,
}

#[derive(Clone)]
pub(crate) struct PeerState {
    sites: Vec<String>,
    interval: Duration,
    pub(crate) border: Result<Arc<Border>, String>,
}

impl Borders {
    pub(crate) fn publish(&self, border: Border) {
        *self.own.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((border.into(), Instant::now()));
    }

    /// Old findings must not keep another site from paging.
    pub(crate) fn own(&self, interval: Duration) -> Result<Arc<Border>, &'static str> {
        match &*self.own.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((border, made)) if made.elapsed() < 3 * interval.max(REPORT_LIFETIME) => {
                Ok(border.clone())
            }
            Some(_) => Err("its inspections have stopped"),
            None => Err("it has no `sites`, or has yet to inspect its own"),
        }
    }

    /// The last state heard of each peer, in the configuration's order.
    pub(crate) fn heard(&self, loaded: &LoadedConfig) -> Vec<PeerState> {
        let (heard, interval) = (self.lock(), loaded.config.serve.interval);
        let of_peer = |peer: &Peer| match heard.get(&peer.name()) {
            Some((heard, at))
                if heard.border.is_err() || at.elapsed() < REPORT_LIFETIME.max(2 * interval) =>
            {
                heard.clone()
            }
            _ => PeerState {
                sites: peer.sites.clone(),
                interval,
                border: Err("its answer is overdue".to_owned()),
            },
        };
        loaded.peers.0.iter().map(of_peer).collect()
    }

    pub(crate) fn busy_ports(&self, loaded: &LoadedConfig) -> Vec<PortLoad> {
        self.heard(loaded)
            .into_iter()
            .filter_map(|heard| heard.border.ok())
            .flat_map(|border| border.busy.clone())
            .collect()
    }

    pub(crate) fn statuses(&self, loaded: &LoadedConfig) -> Vec<PeerStatus> {
        self.heard(loaded)
            .into_iter()
            .map(|heard| PeerStatus { site: heard.sites.join(","), error: heard.border.err() })
            .collect()
    }

    pub(crate) fn family(&self, loaded: &LoadedConfig) -> Family {
        let sample =
            |peer: PeerStatus| (vec![("peer", peer.site)], f64::from(peer.error.is_none()));
        Family {
            name: "weir_peer_up",
            help: "1 if the server of that site answers",
            samples: self.statuses(loaded).into_iter().map(sample).collect(),
        }
    }

    fn take(&self, peer: &Peer, report: Result<SiteReport, String>, loaded: &LoadedConfig) {
        let (name, own_interval) = (peer.name(), loaded.config.serve.interval);
        let is_theirs = |device: &str| {
            loaded
                .config
                .device(device)
                .and_then(|device| device.site.as_ref())
                .is_some_and(|site| peer.sites.contains(site))
        };
        let interval = report.as_ref().map_or(own_interval, |report| {
            Duration::from(report.interval).min(SLOWEST_INTERVAL).max(own_interval)
        });
        let border = report.map(|SiteReport { mut border, .. }| {
            let Border { ends, busy, .. } = Arc::make_mut(&mut border);
            ends.retain(|end| is_theirs(&end.name));
            busy.retain(|port| is_theirs(&port.device));
            border
        });
        let heard = PeerState { sites: peer.sites.clone(), interval, border: border.clone() };
        let was_up = self
            .lock()
            .insert(name.clone(), (heard, Instant::now()))
            .map(|(last, _)| last.border.is_ok());
        match (border, was_up) {
            (Err(why), None | Some(true)) => {
                warn!("the server of site {name} is out of reach: {why}")
            }
            (Ok(_), Some(false)) => info!("the server of site {name} answers"),
            _ => {}
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, (PeerState, Instant)>> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PeerState {
    pub(crate) fn as_peer(&self) -> sites::Peer<'_> {
        sites::Peer {
            sites: &self.sites,
            interval: self.interval,
            border: self.border.as_deref().map_err(String::as_str),
        }
    }
}

impl Borders {
    /// Asks each peer at each interval, side by side, so that one that is cut off delays no other.
    pub(crate) async fn follow_peers(self: Arc<Self>, mut config: ConfigWatch) {
        loop {
            let (loaded, mut tasks) = (config.borrow_and_update().clone(), JoinSet::new());
            for place in 0..loaded.peers.0.len() {
                tasks.spawn(follow(self.clone(), loaded.clone(), place));
            }
            if config.changed().await.is_err() {
                return;
            }
        }
    }
}

async fn follow(borders: Arc<Borders>, loaded: Arc<LoadedConfig>, place: usize) {
    let (peer, mut considered) = (&loaded.peers.0[place], None);
    loop {
        let report = peer.report().await.map_err(|unreached| unreached.error);
        let freeze = report.as_ref().ok().and_then(|report| report.frozen.clone());
        borders.take(peer, report, &loaded);
        if let Some(freeze) = freeze.filter(|freeze| considered.as_ref() != Some(freeze)) {
            let (loaded, order) = (loaded.clone(), freeze.clone());
            match spawn_blocking(move || weir_app::approvals::catch_up(&loaded.config, &order))
                .await
                .unwrap_or(Ok(false))
            {
                Ok(was_missed) => {
                    was_missed
                        .then(|| info!("changes are frozen, as they are at site {}", peer.name()));
                    considered = Some(freeze);
                }
                Err(failure) => error!(
                    "the freeze of site {} is not in force here: {}",
                    peer.name(),
                    failure.message
                ),
            }
        }
        sleep(loaded.config.serve.interval).await;
    }
}
