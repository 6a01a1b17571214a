//! Host routes that stand only while their far link does. The kernel resolves no route through another,
//! so the pins are kept in a file, and the kernel's table is made to follow the routing daemon's.

use std::{
    collections::BTreeMap,
    fs, io,
    net::IpAddr,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tracing::warn;
use weir_formats::state_file::StateFile;
use weir_model::{fleet::Effect, reading::Routing, routes::Pin};

use crate::kernel::routes::{self, Route, Watch};

const VERSION: u32 = 1;
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A shorter prefix is no link's subnet, and would outlast the link.
const MIN_PREFIX_LENGTH: [u8; 2] = [29, 64];

pub(super) struct Pins {
    file: StateFile,
    kept: Mutex<Kept>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Kept {
    /// As all else that is written to a Linux switch, they end with a reboot.
    boot: String,
    pins: BTreeMap<IpAddr, Pin>,
}

impl Pins {
    pub(super) fn open(folder: &Path) -> Result<Self, String> {
        let (file, boot) = (
            StateFile::new(folder.join("routes.json"), VERSION),
            fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        );
        let kept = file
            .load_or_set_aside::<Kept>()
            .map_err(|error| error.to_string())?
            .filter(|kept| kept.boot == boot)
            .unwrap_or(Kept { boot, ..Kept::default() });
        Ok(Self { file, kept: kept.into() })
    }

    /// Keeps the host routes in step with their links, and never returns.
    pub(super) fn mind(&self) {
        let (watch, mut last_trouble) = (Watch::open(LOOK_EVERY), None);
        loop {
            let trouble = follow(&self.kept().pins)
                .err()
                .map(|error| format!("the host routes cannot be kept right: {error}"));
            trouble
                .iter()
                .filter(|_| trouble != last_trouble)
                .for_each(|trouble| warn!("{trouble}"));
            last_trouble = trouble;
            watch.as_ref().map_or_else(|_| std::thread::sleep(LOOK_EVERY), Watch::wait);
        }
    }

    pub(super) fn routing(&self) -> Result<Routing, String> {
        let (kept, table) =
            (self.kept(), routes::table().map_err(|error| format!("its routes: {error}"))?);
        // Those that a routing daemon has learnt give way to ours, and come back when ours go.
        let others = table
            .iter()
            .filter(|route| route.is_to_one_host() && route.is_by_hand)
            .map(|route| (route.destination, None));
        Ok(Routing {
            names_gateway: true,
            host_routes: others
                .chain(kept.pins.iter().map(|(&address, &pin)| (address, Some(pin))))
                .collect(),
        })
    }

    pub(super) fn get(&self, address: IpAddr) -> Result<Option<Pin>, String> {
        self.routing()?
            .host_routes
            .remove(&address)
            .map(|pin| pin.ok_or_else(|| format!("somebody else has a route to {address}")))
            .transpose()
    }

    pub(super) fn set(&self, address: IpAddr, pin: Option<Pin>) -> Result<Effect, String> {
        if pin.is_some_and(|pin| {
            [Some(pin.via), pin.gateway]
                .iter()
                .any(|hop| hop.map(|hop| hop.is_ipv4()) != Some(address.is_ipv4()))
        }) {
            return Err(format!(
                "a route to {address} needs a gateway and a far address of its family"
            ));
        }
        let mut kept = self.kept();
        let mut changed = kept.clone();
        changed.pins.remove(&address);
        changed.pins.extend(pin.map(|pin| (address, pin)));
        self.file.store(&changed).map_err(|error| error.to_string())?;
        *kept = changed;
        let standing =
            follow(&kept.pins).map_err(|error| format!("the kernel refuses: {error}"))?;
        Ok(match pin {
            Some(Pin { via, .. }) if !standing.contains_key(&address) => Effect::Unconfirmed(
                format!("it is not in effect: the subnet of {via} is not reached by that gateway"),
            ),
            _ => Effect::Applied,
        })
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives the routes that then stand, with their gateways. One that fails keeps no other from its turn.
fn follow(pins: &BTreeMap<IpAddr, Pin>) -> io::Result<BTreeMap<IpAddr, IpAddr>> {
    let (ours, mut subnets): (Vec<Route>, Vec<Route>) =
        routes::table()?.into_iter().partition(|route| route.is_ours);
    subnets.retain(|route| {
        route.length >= MIN_PREFIX_LENGTH[usize::from(route.destination.is_ipv6())]
    });
    let mut best: BTreeMap<IpAddr, Option<&Route>> = BTreeMap::new();
    let mut stands = |&Pin { via, gateway }: &Pin| {
        let find = || {
            subnets
                .iter()
                .filter(|route| route.covers(via))
                .max_by_key(|route| (route.length, std::cmp::Reverse(route.metric)))
        };
        let hops = &(*best.entry(via).or_insert_with(find))?.live_hops;
        gateway.filter(|&gateway| {
            hops.contains(&Some(gateway)) || (gateway == via && hops.contains(&None))
        })
    };
    let wanted: BTreeMap<IpAddr, IpAddr> =
        pins.iter().filter_map(|(&address, pin)| Some((address, stands(pin)?))).collect();
    let present: BTreeMap<IpAddr, _> =
        ours.iter().map(|route| (route.destination, &route.live_hops)).collect();
    let spare = present
        .keys()
        .filter(|address| !wanted.contains_key(address))
        .map(|&address| routes::remove(address));
    let lacking = wanted.iter().filter(|&(address, &gateway)| {
        present.get(address).is_none_or(|hops| **hops != [Some(gateway)])
    });
    let results: Vec<_> = spare
        .chain(lacking.map(|(&address, &gateway)| routes::replace(address, gateway)))
        .collect();
    results.into_iter().collect::<io::Result<()>>().map(|()| wanted)
}
