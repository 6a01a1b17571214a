//! Which OIDs each vendor keeps its counters under. The data is in `configs/profiles/snmp`.

use std::{collections::BTreeMap, str::FromStr};

use serde::Deserialize;
use weir_formats::yaml::{Text, Version};
use weir_local::profile::Unit;
use weir_model::{
    counters::{Axis, Behaviour, Counter, Key},
    input::{Invalid, unknown},
    invalid,
    placeholders::is_count,
    units::{BitRate, Nanos},
};

use super::{Oid, Value, survey::Survey, value::parse_oid};

/// Its rules apply to every device, after the vendor's own.
pub(super) const STANDARD: &str = "standard";

pub(crate) type Vendors = BTreeMap<String, Vendor>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Vendor {
    #[serde(default, rename = "version")]
    _version: Version,
    /// Prefixes of `sysObjectID`, and words of `sysDescr`. The id decides first.
    #[serde(default)]
    object_ids: Vec<Text<Written>>,
    #[serde(default)]
    descriptions: Vec<String>,
    /// `ifIndex` 1 is `Ethernet0`, whatever `ifName` says.
    #[serde(default)]
    pub(super) names_from_index: bool,
    /// A table laid out as ENTITY-SENSOR-MIB's.
    pub(super) sensors: Option<Text<Written>>,
    pub(super) pfc: Option<PfcColumns>,
    #[serde(default)]
    counters: Vec<Rule>,
}

/// Both are by `ifIndex`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PfcColumns {
    /// 1 for on, and 2 for off.
    pub(super) mode: Text<Written>,
    /// BITS, one for each lossless priority.
    pub(super) priorities: Text<Written>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) counter: Text<Counter>,
    oid: Text<Written>,
    /// Other columns, to be added to it.
    #[serde(default)]
    plus: Vec<Text<Written>>,
    /// A column that holds 1 for the rows that are being counted.
    pub(super) enabled: Option<Text<Written>>,
    index: Option<Text<Index>>,
    /// For a column that is one priority's.
    priority: Option<u8>,
    unit: Option<Unit>,
    /// For a measurement: the device counts in this many of `unit`.
    scale: Option<f64>,
    /// How often the agent's copy of it moves.
    refresh: Option<Text<Nanos>>,
}

#[derive(Debug)]
pub(super) struct Written(pub(super) Oid);

/// What each number of a row's index is, as in `port.2.priority+1.4`.
#[derive(Debug)]
struct Index(Vec<Place>);

#[derive(Debug, Clone, Copy)]
enum Place {
    Port,
    /// An `entPhysicalIndex` whose name is a port's.
    Entity,
    /// A priority, queue or lane, which this device counts from that number.
    Axis(u32),
    Exactly(u32),
}

pub(super) fn detect<'a>(vendors: &'a Vendors, object_id: &[u32], description: &str) -> &'a str {
    let description = description.to_lowercase();
    let by_words = || {
        vendors.iter().find(|(_, vendor)| {
            vendor.descriptions.iter().any(|word| description.contains(&word.to_lowercase()))
        })
    };
    let by_id = vendors.iter().find(|(_, vendor)| {
        vendor.object_ids.iter().any(|prefix| object_id.starts_with(&prefix.0.0))
    });
    by_id.or_else(by_words).map_or(STANDARD, |(name, _)| name)
}

pub(super) fn rules<'a>(
    vendors: &'a Vendors,
    vendor: &str,
) -> impl Iterator<Item = &'a Rule> + use<'a> {
    let own = vendors.get(vendor).filter(|_| vendor != STANDARD);
    own.into_iter().chain(vendors.get(STANDARD)).flat_map(|vendor| &vendor.counters)
}

impl Rule {
    pub(super) fn oids(&self) -> Vec<&[u32]> {
        [&self.oid].into_iter().chain(&self.plus).map(|oid| &oid.0.0[..]).collect()
    }

    pub(super) fn is_optical(&self) -> bool {
        self.unit.is_some_and(Unit::is_measurement)
    }

    pub(super) fn needs_entities(&self) -> bool {
        self.places().iter().any(|place| matches!(place, Place::Entity))
    }

    pub(super) fn gives(&self, key: Key) -> bool {
        let has_axis = self.places().iter().any(|place| matches!(place, Place::Axis(_)));
        key.counter == self.counter.0
            && if has_axis { key.index.is_some() } else { key.index == self.fixed_index() }
    }

    /// The port's row and the column that a row of the walk belongs in, if it is one of ours.
    pub(super) fn locate(&self, index: &[u32], survey: &Survey) -> Option<(usize, Key)> {
        let (mut row, mut key) = (None, Key { counter: self.counter.0, index: self.fixed_index() });
        for (place, &number) in self.places().iter().zip(index) {
            match *place {
                Place::Port => row = survey.rows.get(&number).copied(),
                Place::Entity => row = survey.entities.get(&number).copied(),
                Place::Axis(first) => key.index = Some(number.checked_sub(first)?.try_into().ok()?),
                Place::Exactly(wanted) if wanted == number => {}
                Place::Exactly(_) => return None,
            }
        }
        let fits = index.len() == self.places().len()
            && key.index.is_none_or(|index| index < key.counter.axis().length());
        row.filter(|_| fits).map(|row| (row, key))
    }

    pub(super) fn convert<'a>(
        &self,
        value: &Value,
        mut others: impl Iterator<Item = Option<&'a Value>>,
        speed: Option<BitRate>,
    ) -> Option<u64> {
        match self.unit {
            Some(unit) if unit.is_measurement() => {
                unit.measure(value.number()? * self.scale.unwrap_or(1.0))
            }
            unit => {
                let sum = others.try_fold(value.count().filter(is_count)?, |sum, other| {
                    Some(sum.wrapping_add(other?.count().filter(is_count)?))
                })?;
                unit.map_or(Some(sum), |unit| unit.count(sum, speed))
            }
        }
    }

    pub(super) fn behaviour(&self, sample: &Value) -> Behaviour {
        let bits =
            matches!(sample, Value::Counter32(_)).then_some(32).filter(|_| self.unit.is_none());
        Behaviour { refresh: self.refresh.map(|refresh| refresh.0), bits, saturates: false }
    }

    /// An optic with one figure has one lane.
    fn fixed_index(&self) -> Option<u8> {
        self.priority.or((self.counter.0.axis() == Axis::Lane).then_some(0))
    }

    fn places(&self) -> &[Place] {
        self.index.as_ref().map_or(&[Place::Port], |index| &index.0.0)
    }
}

impl FromStr for Written {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse_oid(text)
            .filter(|oid| oid.len() > 2)
            .map(Self)
            .ok_or_else(|| invalid!("`{text}` is not a numeric OID"))
    }
}

impl FromStr for Index {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let place = |word: &str| match word {
            "port" => Ok(Place::Port),
            "entity" => Ok(Place::Entity),
            "priority" | "lane" => Ok(Place::Axis(0)),
            "priority+1" | "lane+1" => Ok(Place::Axis(1)),
            _ => word.parse().map(Place::Exactly).map_err(|_| {
                unknown(
                    "part of an index",
                    word,
                    ["port", "entity", "priority", "priority+1", "lane"],
                )
            }),
        };
        text.split('.').map(place).collect::<Result<_, _>>().map(Self)
    }
}
