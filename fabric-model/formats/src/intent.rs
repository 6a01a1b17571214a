//! The intent file.

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_model::{
    ecn::PartialEcn,
    hostlist::Hostlist,
    input::{InputError, Invalid, Source},
    intent::{Intent, Place, Rule},
    invalid,
    knobs::Knob,
    reading::Trust,
    selection::Selection,
    settings::{self, Setting, list, stated, text},
    units::{BitRate, Bytes, PRIORITIES, Probability},
};

use crate::{
    params::knob_value,
    yaml::{self, Located, Text, Version, Words},
};

const MAX_RULES: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    ports: Vec<Located<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(default)]
    role: Words,
    #[serde(default)]
    site: Words,
    devices: Option<Text<Hostlist>>,
    speed: Option<Text<BitRate>>,
    long_haul: Option<bool>,
    firmware: Option<String>,
    mtu: Option<Text<u32>>,
    fec: Option<Fec>,
    pfc_priorities: Option<Vec<u8>>,
    trust: Option<Trust>,
    lossless_dscp: Option<Vec<u8>>,
    traffic_class: Option<Text<u8>>,
    gid_index: Option<Text<u16>>,
    watchdog: Option<bool>,
    dcqcn: Option<bool>,
    marking: Option<bool>,
    kmin: Option<Text<Bytes>>,
    kmax: Option<Text<Bytes>>,
    pmax: Option<Text<Probability>>,
    #[serde(default)]
    mlx5: BTreeMap<Text<Knob>, String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fec {
    None,
    Rs,
    Fc,
    Llrs,
}

pub fn parse_intent(source: &Source) -> Result<Intent, InputError> {
    let File { ports, .. } = yaml::parse(source, "`ports:`, a list of rules")?;
    if let Some(extra) = ports.get(MAX_RULES) {
        return Err(source.error(extra.line, format!("the limit is {MAX_RULES} rules")));
    }
    let rules = ports.into_iter().map(|Located { line, value }| {
        value.into_rule(line).map_err(|why| source.error(line, why))
    });
    Ok(Intent { file: source.name().to_owned(), rules: rules.collect::<Result<_, _>>()? })
}

/// A file with a rule for each role and speed among these ports. Where they disagree on a
/// setting, it is left out and a comment says so.
pub fn write_intent<'a>(
    ports: impl IntoIterator<Item = (Place<'a>, &'a [(Setting, String)])>,
) -> String {
    let mut classes = BTreeMap::<_, BTreeMap<Setting, Vec<&str>>>::new();
    for (Place { device, speed, long_haul }, settings) in ports {
        // The wider rule comes first, so that the narrower overrides it.
        let role = (device.role.is_some(), device.role.clone().unwrap_or(device.kind.to_string()));
        let seen = classes.entry((role, speed, long_haul)).or_default();
        for (setting, value) in settings {
            let values = seen.entry(*setting).or_default();
            values.extend((!values.contains(&value.as_str())).then_some(value.as_str()));
        }
    }
    classes.retain(|_, seen| seen.values().any(|values| values.len() == 1));
    let mut file = format!("version: 1\nports:{}\n", if classes.is_empty() { " []" } else { "" });
    for (((_, role), speed, long_haul), seen) in classes {
        file += &format!("  - role: {}\n", yaml::scalar(&role));
        file.extend(speed.map(|speed| format!("    speed: {speed}\n")));
        file += &format!("    long_haul: {long_haul}\n");
        let mut knob_heading = Some("    mlx5:\n");
        for (setting, values) in seen {
            let is_text = matches!(setting, Setting::Firmware | Setting::Fec);
            let written =
                |value: &str| if is_text { yaml::scalar(value) } else { value.to_owned() };
            let values: Vec<String> = values.into_iter().map(written).collect();
            file += &match (setting, &values[..]) {
                (Setting::Knob(_), [value]) => {
                    format!("{}      {setting}: {value}\n", knob_heading.take().unwrap_or_default())
                }
                (_, [value]) => format!("    {setting}: {value}\n"),
                _ => format!("    # {setting} differs: {}\n", values.join(", ")),
            };
        }
    }
    file
}

impl Entry {
    fn into_rule(self, line: usize) -> Result<Rule, Invalid> {
        for (key, numbers, end) in [
            ("pfc_priorities", &self.pfc_priorities, PRIORITIES as u8),
            ("lossless_dscp", &self.lossless_dscp, 64),
        ] {
            if let Some(number) = numbers.iter().flatten().find(|&&number| number >= end) {
                return Err(invalid!("{key} has {number}: they run from 0 to {}", end - 1));
            }
        }
        let curve = PartialEcn {
            kmin: self.kmin.map(|kmin| kmin.0),
            kmax: self.kmax.map(|kmax| kmax.0),
            pmax: self.pmax.map(|pmax| pmax.0),
        };
        curve.check()?;
        let plain = [
            (Setting::Firmware, self.firmware),
            (Setting::Mtu, text(self.mtu.map(|mtu| mtu.0))),
            (Setting::Fec, self.fec.map(|mode| format!("{mode:?}").to_lowercase())),
            (Setting::PfcPriorities, self.pfc_priorities.as_deref().map(list)),
            (Setting::Trust, text(self.trust)),
            (Setting::LosslessDscp, self.lossless_dscp.as_deref().map(list)),
            (Setting::TrafficClass, text(self.traffic_class.map(|class| class.0))),
            (Setting::GidIndex, text(self.gid_index.map(|index| index.0))),
            (Setting::Watchdog, text(self.watchdog)),
            (Setting::Dcqcn, text(self.dcqcn)),
            (Setting::Marking, text(self.marking)),
        ];
        let mut settings: BTreeMap<_, _> = stated(plain).chain(settings::of_curve(curve)).collect();
        for (Text(knob), value) in self.mlx5 {
            settings.insert(Setting::Knob(knob), knob_value(knob, &value)?.to_string());
        }
        if settings.is_empty() {
            return Err("this rule states no setting: give one, such as `mtu: 9100`".into());
        }
        let names = self.devices.into_iter().flat_map(|Text(Hostlist(names))| names).collect();
        Ok(Rule {
            line,
            devices: Selection { sites: self.site.0, roles: self.role.0, kind: None, names },
            speed: self.speed.map(|speed| speed.0),
            long_haul: self.long_haul,
            settings,
        })
    }
}
