//! The parameters file: what the twin runs with, the tuner writes and a plan pushes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    ecn::{Ecn, PartialEcn},
    input::{InputError, Source},
    knobs::{Knob, Knobs},
    origin::Origin,
    topology::{PortId, Topology},
    units::{BitRate, Bytes, Probability},
    vendor_knobs::{ASCEND, BROADCOM, VendorKnob, VendorKnobs},
    yaml::{self, Located, Text, Version, Words},
};

const MAX_RULES: usize = 256;

/// What is left out keeps its present value on a device, and takes its default in the twin.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Params {
    pub mlx5: Knobs,
    /// The last rule that matches a port wins. No rules at all means no marking.
    pub ecn: Option<Vec<EcnRule>>,
    /// For plans alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vendor_knobs: VendorKnobs,
    /// What the values rest on, if a search chose them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Origin>>,
}

/// A curve for the lossless queues of some ports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EcnRule {
    #[serde(rename = "speed_bps")]
    pub speed: Option<BitRate>,
    pub roles: Vec<String>,
    /// A rule reaches either long-haul ports or the others, never both.
    pub long_haul: bool,
    #[serde(flatten)]
    pub curve: PartialEcn,
}

/// What a rule can know of a switch port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortClass<'a> {
    pub speed: Option<BitRate>,
    pub role: Option<&'a str>,
    pub long_haul: bool,
}

/// Where each part of a parameters file was written, for faults that show only later.
#[derive(Clone, Debug, Default)]
pub struct ParamLines {
    pub file: String,
    pub knobs: BTreeMap<Knob, usize>,
    pub rules: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    mlx5: Option<BTreeMap<Text<Knob>, Located<String>>>,
    ecn: Option<Vec<Located<RuleEntry>>>,
    bnxt_re: Option<BTreeMap<String, Located<String>>>,
    ascend: Option<BTreeMap<String, Located<String>>>,
    origin: Option<Box<Origin>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    speed: Option<Text<BitRate>>,
    #[serde(default)]
    role: Words,
    #[serde(default)]
    long_haul: bool,
    kmin: Option<Text<Bytes>>,
    kmax: Option<Text<Bytes>>,
    pmax: Option<Text<Probability>>,
}

impl Params {
    pub fn parse(source: &Source) -> Result<(Self, ParamLines), InputError> {
        const EXPECTED: &str = "`mlx5:` or `ecn:`";
        let file: File = yaml::parse(source, EXPECTED)?;
        if file.mlx5.is_none()
            && file.ecn.is_none()
            && file.bnxt_re.is_none()
            && file.ascend.is_none()
        {
            return Err(source.error(1, format!("there are no parameters: give {EXPECTED}")));
        }
        let mut params = Self { origin: file.origin, ..Self::default() };
        let mut lines = ParamLines { file: source.name().to_owned(), ..ParamLines::default() };
        for (Text(knob), Located { line, value }) in file.mlx5.unwrap_or_default() {
            let value = knob_value(knob, &value).map_err(|why| source.error(line, why))?;
            params.mlx5.0.insert(knob, value);
            lines.knobs.insert(knob, line);
        }
        for (vendor, given) in [(BROADCOM, file.bnxt_re), (ASCEND, file.ascend)] {
            for (name, Located { line, value }) in given.unwrap_or_default() {
                let entry = VendorKnob::named(vendor, &name)
                    .and_then(|knob| Ok((knob, knob.value(&value)?)));
                params.vendor_knobs.extend([entry.map_err(|why| source.error(line, why))?]);
            }
        }
        if let Some(entries) = file.ecn {
            if let Some(extra) = entries.get(MAX_RULES) {
                return Err(
                    source.error(extra.line, format!("the limit is {MAX_RULES} ecn entries"))
                );
            }
            lines.rules = entries.iter().map(|entry| entry.line).collect();
            let rules = entries.into_iter().map(|Located { line, value }| {
                value.into_rule().map_err(|why| source.error(line, why))
            });
            params.ecn = Some(rules.collect::<Result<_, _>>()?);
        }
        Ok((params, lines))
    }

    pub fn to_yaml(&self) -> String {
        self.values_to_yaml() + &self.origin.as_deref().map_or(String::new(), Origin::to_yaml)
    }

    /// A short hash of the values. If the origin has another, they were edited after the search.
    pub fn digest(&self) -> String {
        crate::hex(&Sha256::digest(self.values_to_yaml())[..6])
    }

    fn values_to_yaml(&self) -> String {
        let mut text = String::from("version: 1\n");
        text += if self.mlx5.0.is_empty() { "mlx5: {}\n" } else { "mlx5:\n" };
        for (knob, value) in &self.mlx5.0 {
            text += &format!("  {knob}: {value}\n");
        }
        let vendor_knobs: Vec<_> = self.vendor_knobs.iter().collect();
        for knobs in vendor_knobs.chunk_by(|a, b| a.0.vendor() == b.0.vendor()) {
            text += &format!("{}:\n", knobs[0].0.vendor());
            text.extend(knobs.iter().map(|(knob, value)| format!("  {}: {value}\n", knob.name())));
        }
        if let Some(rules) = &self.ecn {
            text += if rules.is_empty() { "ecn: []\n" } else { "ecn:\n" };
            for rule in rules {
                let fields = [rule.selector(), rule.curve.to_string()];
                text += &format!("  - {{{}}}\n", fields.join(", ").trim_start_matches(", "));
            }
        }
        text
    }

    pub fn marks_nothing(&self) -> bool {
        self.ecn.as_ref().is_some_and(Vec::is_empty)
    }

    /// The rule that wins on a port, and its place in the list.
    pub fn rule_for(&self, port: PortClass<'_>) -> Option<(usize, &EcnRule)> {
        self.ecn.as_deref()?.iter().enumerate().rfind(|(_, rule)| rule.matches(port))
    }

    /// The curve of a port in the twin, where gaps take the default.
    pub fn simulated_curve(&self, port: PortClass<'_>) -> Option<Ecn> {
        let given = self.rule_for(port).map(|(_, rule)| rule.curve).unwrap_or_default();
        (!self.marks_nothing()).then(|| given.or(Ecn::DEFAULT))
    }

    /// Refuses a rule that the twin's defaults would complete to an impossible curve, or that
    /// names a role which the topology does not have.
    pub fn check_for_twin(
        &self,
        lines: &ParamLines,
        topology: &Topology,
    ) -> Result<(), InputError> {
        for (index, rule) in self.ecn.iter().flatten().enumerate() {
            let completed = PartialEcn::from(rule.curve.or(Ecn::DEFAULT)).check();
            completed
                .and_then(|()| rule.check_roles(topology))
                .map_err(|why| lines.rule_error(index, why))?;
        }
        Ok(())
    }
}

pub(crate) fn knob_value(knob: Knob, text: &str) -> Result<u32, String> {
    let spec = knob.spec();
    let value = match text {
        "true" if spec.unit == "flag" => 1,
        "false" if spec.unit == "flag" => 0,
        _ => text.trim().parse().map_err(|_| {
            format!(
                "{knob} is `{text}`: write a whole number with no unit (it is in {})",
                spec.unit
            )
        })?,
    };
    knob.check(value, &spec.range).map(|()| value)
}

impl RuleEntry {
    fn into_rule(self) -> Result<EcnRule, String> {
        let curve = PartialEcn {
            kmin: self.kmin.map(|kmin| kmin.0),
            kmax: self.kmax.map(|kmax| kmax.0),
            pmax: self.pmax.map(|pmax| pmax.0),
        };
        if curve == PartialEcn::default() {
            return Err("this ecn entry sets nothing: give kmin, kmax or pmax".into());
        }
        curve.check()?;
        let speed = self.speed.map(|speed| speed.0);
        Ok(EcnRule { speed, roles: self.role.0, long_haul: self.long_haul, curve })
    }
}

impl EcnRule {
    pub fn matches(&self, port: PortClass<'_>) -> bool {
        self.long_haul == port.long_haul
            && self.speed.is_none_or(|speed| port.speed == Some(speed))
            && (self.roles.is_empty() || self.roles.iter().any(|role| port.role == Some(role)))
    }

    /// The keys that choose this rule's ports, as a file has them. Empty if it has none.
    pub fn selector(&self) -> String {
        let roles: Vec<String> = self.roles.iter().map(|role| yaml::scalar(role)).collect();
        let keys = [
            self.speed.map(|speed| format!("speed: {speed}")),
            (!roles.is_empty()).then(|| format!("role: [{}]", roles.join(", "))),
            self.long_haul.then(|| "long_haul: true".to_owned()),
        ];
        keys.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    pub fn check_roles(&self, topology: &Topology) -> Result<(), String> {
        crate::selection::Selection { roles: self.roles.clone(), ..Default::default() }
            .check(topology)
    }
}

impl<'a> PortClass<'a> {
    pub fn of(topology: &'a Topology, port: PortId) -> Self {
        let link = topology.link_of(port);
        let role = topology.device_of(port).role.as_deref();
        Self { speed: link.speed, role, long_haul: link.long_haul }
    }
}

impl ParamLines {
    pub fn knob_error(&self, knob: Knob, message: String) -> InputError {
        InputError { file: self.file.clone(), line: self.knobs.get(&knob).copied(), message }
    }

    pub fn rule_error(&self, index: usize, message: String) -> InputError {
        InputError { file: self.file.clone(), line: self.rules.get(index).copied(), message }
    }
}
