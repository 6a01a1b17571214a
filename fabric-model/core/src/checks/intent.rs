//! The intent: how ports should be set, by role and speed.

use std::collections::BTreeMap;

use crate::{
    input::InputError,
    selection::Selection,
    settings::Setting,
    topology::{Device, Topology},
    units::BitRate,
};

#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub file: String,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub line: usize,
    pub devices: Selection,
    pub speed: Option<BitRate>,
    pub long_haul: Option<bool>,
    pub settings: BTreeMap<Setting, String>,
}

/// What a rule can know of a port.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub device: &'a Device,
    pub speed: Option<BitRate>,
    pub long_haul: bool,
}

impl Intent {
    /// Refuses a role, site or device that the topology does not have: its rule would never apply.
    pub fn check(&self, topology: &Topology) -> Result<(), InputError> {
        self.rules.iter().try_for_each(|Rule { line, devices, .. }| {
            let named =
                devices.names.iter().try_for_each(|name| topology.require_device(name).map(drop));
            named.and_then(|()| devices.check(topology)).map_err(|message| InputError {
                file: self.file.clone(),
                line: Some(*line),
                message: message.0,
            })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// What each rule that fits the port states, in order. A later one overrides an earlier.
    pub fn wanted(&self, place: Place<'_>) -> impl Iterator<Item = (Setting, &str)> {
        let fitting = self.rules.iter().filter(move |rule| {
            rule.speed.is_none_or(|speed| place.speed == Some(speed))
                && rule.long_haul.is_none_or(|long_haul| long_haul == place.long_haul)
                && rule.devices.matches(place.device)
        });
        fitting.flat_map(|rule| &rule.settings).map(|(&setting, value)| (setting, value.as_str()))
    }
}
