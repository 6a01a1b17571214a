//! Puts back what a restart has lost. A value that changed with no restart, or to anything but what
//! a restart would bring, is somebody's edit, and is left to the `config-drift` check.

use std::collections::{BTreeMap, HashMap};

use weir_model::{
    plan::{Change, Plan, Setting, Value},
    reading::Description,
};

/// One wave for each device.
pub(super) fn mending(in_force: &[Change], restarted: &HashMap<&str, &Description>) -> Plan {
    // For each setting: what it was before any plan, and the latest change.
    let mut histories: BTreeMap<_, (Option<Value>, usize)> = BTreeMap::new();
    for (place, change) in in_force.iter().enumerate() {
        if restarted.contains_key(change.target.device.as_str()) {
            histories.entry((&change.target, change.setting)).or_insert((change.old, place)).1 =
                place;
        }
    }
    let mut latest: Vec<_> = histories.into_values().collect();
    latest.sort_by_key(|&(_, place)| place);
    let mut waves: BTreeMap<&str, Vec<Change>> = BTreeMap::new();
    for (original, change) in
        latest.into_iter().map(|(original, place)| (original, &in_force[place]))
    {
        let name = change.target.device.as_str();
        let present = restarted[name].value_of(&change.target.part, change.setting);
        let default = match change.setting {
            Setting::Knob(knob) => Some(Value::Number(knob.spec().default)),
            _ => None,
        };
        if present.is_some() && present != change.new && [original, default].contains(&present) {
            let reason = "lost at a restart".to_owned();
            waves.entry(name).or_default().push(Change { old: present, reason, ..change.clone() });
        }
    }
    Plan::new(waves.into_values().collect())
}
