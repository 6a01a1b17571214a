//! WRED profiles: what the gNMI server lets into CONFIG_DB, and what the ASIC then takes.

use serde_json::{Value, json};
use weir_model::{
    ecn::Ecn,
    units::{Bytes, Probability},
};
use weir_twin::Twin;

use super::{Switch, tables::lock};

const COLOURS: [&str; 3] = ["green", "yellow", "red"];

pub(super) fn entry(curve: Option<Ecn>) -> Value {
    let Ecn { kmin, kmax, pmax } = curve.unwrap_or(Ecn::DEFAULT);
    let percent = pmax.0.div_ceil(Probability::percent(1).0);
    let mut fields = json!({"ecn": "ecn_all"});
    for colour in COLOURS {
        fields[format!("wred_{colour}_enable")] = curve.is_some().to_string().into();
        fields[format!("{colour}_min_threshold")] = kmin.0.to_string().into();
        fields[format!("{colour}_max_threshold")] = kmax.0.to_string().into();
        fields[format!("{colour}_drop_probability")] = percent.to_string().into();
    }
    fields
}

/// The rules of `sonic-wred-profile.yang`.
pub(super) fn validate(profile: &Value) -> Result<(), String> {
    for (field, value) in profile.as_object().ok_or("a profile is a set of fields")? {
        let text = value.as_str().unwrap_or_default();
        let is_valid = match field.split('_').collect::<Vec<_>>()[..] {
            ["ecn"] => text.strip_prefix("ecn_").is_some_and(|mode| {
                ["none", "all"].contains(&mode)
                    || mode.split('_').all(|colour| COLOURS.contains(&colour))
            }),
            ["wred", colour, "enable"] if COLOURS.contains(&colour) => text.parse::<bool>().is_ok(),
            [colour, "min" | "max", "threshold"] if COLOURS.contains(&colour) => {
                text.parse::<u64>().is_ok()
            }
            [colour, "drop", "probability"] if COLOURS.contains(&colour) => {
                text.parse().is_ok_and(|percent: u8| percent <= 100)
            }
            _ => false,
        };
        if !is_valid {
            return Err(format!("{field} cannot be {value}"));
        }
    }
    for colour in COLOURS {
        let [min, max] =
            ["min", "max"].map(|end| number(profile, &format!("{colour}_{end}_threshold")));
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            return Err(format!("{colour}_max_threshold must be at least {colour}_min_threshold"));
        }
    }
    Ok(())
}

impl Switch {
    /// What the orchestration agent does. The ASIC refuses a threshold beyond its buffer, and keeps
    /// the value of a field that was removed. CONFIG_DB shows neither.
    pub(crate) fn configure(&mut self, twin: &mut Twin) {
        let mut tables = lock(&self.tables);
        let profiles = tables
            .entries("CONFIG_DB", "WRED_PROFILE")
            .map(|(name, fields)| (name.clone(), fields.clone()));
        for (name, present) in profiles.collect::<Vec<_>>() {
            let fields = self.profile_fields.entry(name.clone()).or_insert_with(|| json!({}));
            for (field, value) in present.as_object().into_iter().flatten() {
                fields[field] = value.clone();
            }
            let curve = Ecn {
                kmin: Bytes(number(fields, "green_min_threshold").unwrap_or(0)),
                kmax: Bytes(number(fields, "green_max_threshold").unwrap_or(0)),
                pmax: Probability::percent(number(fields, "green_drop_probability").unwrap_or(100)),
            };
            let next_oid = format!("oid:0x13{:012x}", self.profiles.len() + 1);
            let is_known = self.profiles.contains_key(&name);
            if is_known && curve.kmax > self.buffer {
                continue;
            }
            let (oid, held) = self.profiles.entry(name).or_insert((next_oid, None));
            let enabled = fields["wred_green_enable"] == "true";
            let marks = fields["ecn"]
                .as_str()
                .is_some_and(|mode| mode == "ecn_all" || mode.contains("green"));
            *held = (enabled && marks).then_some(curve);
            let attributes = json!({
                "SAI_WRED_ATTR_GREEN_ENABLE": enabled.to_string(),
                "SAI_WRED_ATTR_GREEN_MIN_THRESHOLD": curve.kmin.0.to_string(),
                "SAI_WRED_ATTR_GREEN_MAX_THRESHOLD": curve.kmax.0.to_string(),
                "SAI_WRED_ATTR_GREEN_DROP_PROBABILITY": curve.pmax.whole_percent().unwrap_or(100).to_string(),
            });
            tables.put("ASIC_DB", "ASIC_STATE", &format!("SAI_OBJECT_TYPE_WRED:{oid}"), attributes);
        }
        for port in &self.ports {
            for &priority in &self.lossless {
                let binding = tables.text(&[
                    "CONFIG_DB",
                    "QUEUE",
                    &format!("{}|{priority}", port.name),
                    "wred_profile",
                ]);
                let profile = binding.and_then(|name| self.profiles.get(name));
                twin.set_ecn(port.id, profile.and_then(|(_, curve)| *curve));
                let queue = format!("SAI_OBJECT_TYPE_QUEUE:{}", port.queue_oid(priority.into()));
                let oid = profile.map_or("oid:0x0", |(oid, _)| oid);
                tables.put(
                    "ASIC_DB",
                    "ASIC_STATE",
                    &queue,
                    json!({"SAI_QUEUE_ATTR_WRED_PROFILE_ID": oid}),
                );
            }
        }
    }
}

fn number(profile: &Value, field: &str) -> Option<u64> {
    profile.get(field)?.as_str()?.parse().ok()
}
