//! Gives a device that is known only by its target the name by which the topology and its neighbours know it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use weir_drivers::Endpoint;
use weir_model::{
    reading::{Description, Snapshot},
    spelling::short_device,
    topology::Topology,
};

/// By target. A name is chosen once, so that a device that falls silent keeps it.
#[derive(Default)]
pub(super) struct Names {
    chosen: HashMap<String, String>,
    /// Each renamed device's description as it came and as it was renamed, which polls share.
    descriptions: HashMap<String, [Arc<Description>; 2]>,
}

impl Names {
    pub(super) fn apply(
        &mut self,
        mut snapshot: Snapshot,
        topology: Option<&Topology>,
    ) -> Snapshot {
        self.choose(&snapshot, topology);
        for reading in &mut snapshot.readings {
            let Some(name) = self.chosen.get(&reading.device.name) else { continue };
            let known =
                self.descriptions.remove(name).filter(|[raw, _]| Arc::ptr_eq(raw, &reading.device));
            let rename =
                || Description { name: name.clone(), ..Description::clone(&reading.device) };
            let pair = known.unwrap_or_else(|| [reading.device.clone(), rename().into()]);
            reading.device = pair[1].clone();
            self.descriptions.insert(name.clone(), pair);
        }
        for silent in &mut snapshot.silent {
            // One that is silent at first stays under its target.
            if silent.name.parse::<Endpoint>().is_ok() {
                silent.name =
                    self.chosen.entry(silent.name.clone()).or_insert(silent.name.clone()).clone();
            }
        }
        snapshot
    }

    /// A name that two devices claim is given to neither.
    fn choose(&mut self, snapshot: &Snapshot, topology: Option<&Topology>) {
        let devices = || snapshot.readings.iter().map(|reading| &*reading.device);
        let is_new = |it: &&Description| {
            !self.chosen.contains_key(&it.name) && it.name.parse::<Endpoint>().is_ok()
        };
        let wanted = Vec::from_iter(devices().filter(is_new).map(|device| {
            let own = device.hostname.as_deref().map(short_device).filter(|name| !name.is_empty());
            let mut planned =
                topology.into_iter().flat_map(Topology::devices).map(|(_, it)| &it.name);
            let planned = planned.find(|name| Some(short_device(name)) == own);
            (&device.name, planned.cloned().or(own))
        }));
        if wanted.is_empty() {
            return;
        }
        let taken: HashSet<String> =
            devices().map(|it| &it.name).chain(self.chosen.values()).cloned().collect();
        for (target, name) in &wanted {
            let is_free = |name: &&String| {
                !taken.contains(*name)
                    && wanted.iter().filter(|(_, it)| it.as_ref() == Some(name)).count() == 1
            };
            self.chosen
                .insert((*target).clone(), name.as_ref().filter(is_free).unwrap_or(target).clone());
        }
    }
}
