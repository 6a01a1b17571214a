//! What this server last told the other sites, and what it last heard from each.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use serde::Serialize;
use tokio::{task::spawn_blocking, time::sleep};
use weir_inspection::sites::{Border, Peer};
use weir_local::metrics::Family;
use weir_model::load::PortLoad;

use super::{Settings, Shared, log};
use crate::{
    controls,
    peers::{self, News},
};

/// News stands for two intervals, and at least this long.
const NEWS_STANDS: Duration = Duration::from_secs(4);
const SLOWEST_INTERVAL: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(super) struct Borders {
    own: Mutex<Option<(Arc<Border>, Instant)>>,
    /// By the peer's name.
    heard: Mutex<HashMap<String, (Heard, Instant)>>,
}

#[derive(Clone)]
pub(super) struct Heard {
    sites: Vec<String>,
    interval: Duration,
    pub(super) border: Result<Arc<Border>, String>,
}

#[derive(Serialize)]
pub(super) struct Standing {
    site: String,
    error: Option<String>,
}

impl Borders {
    pub(super) fn publish(&self, border: Border) {
        *self.own.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((border.into(), Instant::now()));
    }

    /// Old findings must not keep another site from paging.
    pub(super) fn own(&self, interval: Duration) -> Result<Arc<Border>, &'static str> {
        match &*self.own.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((border, made)) if made.elapsed() < 3 * interval.max(NEWS_STANDS) => {
                Ok(border.clone())
            }
            Some(_) => Err("its inspections have stopped"),
            None => Err("it has no `sites`, or has yet to inspect its own"),
        }
    }

    /// Of each peer, in the configuration's order.
    pub(super) fn heard(&self, settings: &Settings) -> Vec<Heard> {
        let (heard, interval) = (self.lock(), settings.config.serving.interval);
        let of_peer = |peer: &peers::Peer| match heard.get(&peer.name()) {
            Some((heard, at))
                if heard.border.is_err() || at.elapsed() < NEWS_STANDS.max(2 * interval) =>
            {
                heard.clone()
            }
            _ => Heard {
                sites: peer.sites.clone(),
                interval,
                border: Err("its answer is overdue".to_owned()),
            },
        };
        settings.peers.0.iter().map(of_peer).collect()
    }

    pub(super) fn busy_ports(&self, settings: &Settings) -> Vec<PortLoad> {
        self.heard(settings)
            .into_iter()
            .filter_map(|heard| heard.border.ok())
            .flat_map(|border| border.busy.clone())
            .collect()
    }

    pub(super) fn standings(&self, settings: &Settings) -> Vec<Standing> {
        self.heard(settings)
            .into_iter()
            .map(|heard| Standing { site: heard.sites.join(","), error: heard.border.err() })
            .collect()
    }

    pub(super) fn family(&self, settings: &Settings) -> Family {
        let sample = |peer: Standing| (vec![("peer", peer.site)], f64::from(peer.error.is_none()));
        Family {
            name: "weir_peer_up",
            help: "1 if the server of that site answers",
            samples: self.standings(settings).into_iter().map(sample).collect(),
        }
    }

    fn take(&self, peer: &peers::Peer, news: Result<News, String>, settings: &Settings) {
        let (name, own_interval) = (peer.name(), settings.config.serving.interval);
        let is_theirs = |device: &str| {
            settings
                .config
                .device(device)
                .and_then(|device| device.site.as_ref())
                .is_some_and(|site| peer.sites.contains(site))
        };
        let interval = news.as_ref().map_or(own_interval, |news| {
            Duration::from(news.interval).min(SLOWEST_INTERVAL).max(own_interval)
        });
        let border = news.map(|News { mut border, .. }| {
            let Border { ends, busy, .. } = Arc::make_mut(&mut border);
            ends.retain(|end| is_theirs(&end.name));
            busy.retain(|port| is_theirs(&port.device));
            border
        });
        let heard = Heard { sites: peer.sites.clone(), interval, border: border.clone() };
        let was_up = self
            .lock()
            .insert(name.clone(), (heard, Instant::now()))
            .map(|(last, _)| last.border.is_ok());
        match (border, was_up) {
            (Err(why), None | Some(true)) => {
                log(&format!("warning: the server of site {name} is out of reach: {why}"))
            }
            (Ok(_), Some(false)) => log(&format!("the server of site {name} answers")),
            _ => {}
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, (Heard, Instant)>> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Heard {
    pub(super) fn as_peer(&self) -> Peer<'_> {
        Peer {
            sites: &self.sites,
            interval: self.interval,
            border: self.border.as_deref().map_err(String::as_str),
        }
    }
}

/// A task for each peer, so that one that is cut off delays no other. They end at the next reload.
pub(super) fn keep_in_touch(shared: &Arc<Shared>) {
    let settings = shared.settings();
    for place in 0..settings.peers.0.len() {
        tokio::spawn(follow(Arc::downgrade(shared), settings.clone(), place));
    }
}

async fn follow(server: Weak<Shared>, settings: Arc<Settings>, place: usize) {
    let (peer, mut considered) = (&settings.peers.0[place], None);
    loop {
        let news = peer.news().await;
        let Some(shared) =
            server.upgrade().filter(|shared| Arc::ptr_eq(&shared.settings(), &settings))
        else {
            return;
        };
        let freeze = news.as_ref().ok().and_then(|news| news.frozen.clone());
        shared.borders.take(peer, news, &settings);
        drop(shared);
        if let Some(freeze) = freeze.filter(|freeze| considered.as_ref() != Some(freeze)) {
            let (settings, order) = (settings.clone(), freeze.clone());
            match spawn_blocking(move || controls::catch_up(&settings.config, &order))
                .await
                .unwrap_or(Ok(false))
            {
                Ok(was_missed) => {
                    was_missed.then(|| {
                        log(&format!("changes are frozen, as they are at site {}", peer.name()))
                    });
                    considered = Some(freeze);
                }
                Err(failure) => log(&format!(
                    "error: the freeze of site {} is not in force here: {}",
                    peer.name(),
                    failure.message
                )),
            }
        }
        sleep(settings.config.serving.interval).await;
    }
}
