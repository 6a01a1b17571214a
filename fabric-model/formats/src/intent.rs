//! The intent file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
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

/// For each setting of a port, the last rule that fits wins. An applied plan outranks the intent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    #[schemars(skip)]
    _version: Version,
    /// The rules. At most 1,000.
    ports: Vec<Located<Entry>>,
}

/// A rule chooses ports by `role`, `site`, `devices`, `speed` and `long_haul`. Its other keys are settings.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// A role or a list of them. `switch` and `host` count as roles.
    #[serde(default)]
    role: Words,
    /// A site, or a list of them.
    #[serde(default)]
    site: Words,
    /// A hostlist.
    devices: Option<Text<Hostlist>>,
    /// The speed that a port should have.
    speed: Option<Text<BitRate>>,
    /// Only long-haul ports, or only the others.
    long_haul: Option<bool>,
    /// The version.
    firmware: Option<String>,
    /// In bytes.
    mtu: Option<Text<u32>>,
    /// `none`, `rs`, `fc` or `llrs`.
    #[schemars(with = "String")]
    fec: Option<Fec>,
    /// The lossless priorities.
    pfc_priorities: Option<Vec<u8>>,
    /// `dscp` or `pcp`.
    #[schemars(with = "String")]
    trust: Option<Trust>,
    /// The DSCP values that lead to a lossless priority.
    lossless_dscp: Option<Vec<u8>>,
    /// The ToS byte of RDMA. Where jobs choose it, give what they choose.
    traffic_class: Option<Text<u8>>,
    /// The GID index of RDMA. Where jobs choose it, give what they choose.
    gid_index: Option<Text<u16>>,
    /// `false` says that the PFC watchdog is meant to be off.
    watchdog: Option<bool>,
    /// `false` says that DCQCN is meant to be off.
    dcqcn: Option<bool>,
    /// `false` says that ECN marking is meant to be off.
    marking: Option<bool>,
    /// The depth at which the lossless queue begins to mark.
    kmin: Option<Text<Bytes>>,
    /// The depth above which the lossless queue marks every packet.
    kmax: Option<Text<Bytes>>,
    /// The share that the lossless queue marks at `kmax`.
    pmax: Option<Text<Probability>>,
    /// What a lossless priority may take in after it has sent a pause. Only SONiC shows it.
    headroom: Option<Text<Bytes>>,
    /// The size of the pool that lossless priorities take their buffer from. Only SONiC shows it.
    buffer_pool: Option<Text<Bytes>>,
    /// A lossless priority may hold 2 to this power times what is free in its pool: SONiC's `dynamic_th`.
    dynamic_threshold: Option<Text<i8>>,
    /// The queue of each DSCP value, such as `{26: 3, 48: 6}`. On a NIC it is the priority.
    #[serde(default)]
    #[schemars(with = "String")]
    dscp_queues: BTreeMap<Text<u8>, Text<u8>>,
    /// Knobs, as in a parameters file.
    #[serde(default)]
    #[schemars(with = "String")]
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
        let (mut knob_heading, mut queue_heading) =
            (Some("    mlx5:\n"), Some("    dscp_queues:\n"));
        for (setting, values) in seen {
            let is_text = matches!(setting, Setting::Firmware | Setting::Fec);
            let written =
                |value: &str| if is_text { yaml::scalar(value) } else { value.to_owned() };
            let values: Vec<String> = values.into_iter().map(written).collect();
            file += &match (setting, &values[..]) {
                (Setting::Knob(_), [value]) => {
                    format!("{}      {setting}: {value}\n", knob_heading.take().unwrap_or_default())
                }
                (Setting::DscpQueue(dscp), [value]) => {
                    format!("{}      {dscp}: {value}\n", queue_heading.take().unwrap_or_default())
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
            (Setting::Headroom, text(self.headroom.map(|size| size.0))),
            (Setting::BufferPool, text(self.buffer_pool.map(|size| size.0))),
            (Setting::DynamicThreshold, text(self.dynamic_threshold.map(|power| power.0))),
        ];
        let mut settings: BTreeMap<_, _> = stated(plain).chain(settings::of_curve(curve)).collect();
        for (Text(dscp), Text(queue)) in self.dscp_queues {
            if dscp >= 64 {
                return Err(invalid!("dscp_queues has the DSCP {dscp}: they run from 0 to 63"));
            }
            settings.insert(Setting::DscpQueue(dscp), queue.to_string());
        }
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

/// The file's keys, for the reference.
pub fn intent_schema() -> schemars::Schema {
    schemars::schema_for!(File)
}
