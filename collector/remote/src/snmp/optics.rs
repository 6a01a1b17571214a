//! Optical power, bias and temperature: from a vendor's own table, or from entity sensors.

use std::collections::{BTreeMap, HashMap};

use weir_local::profile::Unit;
use weir_model::{
    counters::{Counter, Key},
    fleet::DeviceError,
};

use super::{
    Agent, Rows, Value, Vendors, Walks, profile,
    survey::{Survey, under},
    value::at,
};

const ENTITIES: [u32; 11] = [1, 3, 6, 1, 2, 1, 47, 1, 1, 1, 1];
const DESCRIPTION: u32 = 2;
const CONTAINED_IN: u32 = 4;
const NAME: u32 = 7;
/// `entAliasMappingIdentifier`, whose values are such as `ifIndex.7`.
const ALIASES: [u32; 11] = [1, 3, 6, 1, 2, 1, 47, 1, 3, 2, 1];
const IF_INDEX: [u32; 10] = [1, 3, 6, 1, 2, 1, 2, 2, 1, 1];
/// A sensor is in a lane, in a module, in a port.
const MAX_ANCESTORS: usize = 6;
const SONIC_MODULES: u32 = 1_000_000_000;
const WHAT: &str = "optics";

pub(super) async fn add<A: Agent>(
    walks: &mut Walks<'_, A>,
    survey: &mut Survey,
    vendors: &Vendors,
) -> Result<(), DeviceError> {
    let rules: Vec<_> =
        profile::rules(vendors, &survey.vendor).filter(|rule| rule.is_optical()).collect();
    if rules.iter().any(|rule| rule.needs_entities()) {
        let names = walks.column(WHAT, &under(&ENTITIES, NAME)).await?;
        survey.entities = names
            .iter()
            .filter_map(|(index, name)| Some((*index.first()?, survey.names.find(&name.text()?)?)))
            .collect();
        let mapped = mapped_entities(walks, survey).await?;
        survey.entities.extend(mapped);
    }
    survey.optics = walks.counters(rules, survey).await?.0;
    let table = [&survey.vendor, profile::STANDARD]
        .into_iter()
        .find_map(|name| vendors.get(name)?.sensors.as_ref());
    match table.filter(|_| survey.optics.is_empty()) {
        Some(table) => add_sensors(walks, survey, &table.0.0).await,
        None => Ok(()),
    }
}

async fn add_sensors<A: Agent>(
    walks: &mut Walks<'_, A>,
    survey: &mut Survey,
    table: &[u32],
) -> Result<(), DeviceError> {
    let values = walks.column(WHAT, &under(table, 4)).await?;
    if values.is_empty() {
        return Ok(());
    }
    let mut columns = Vec::new();
    for oid in [
        under(table, 1),
        under(table, 2),
        under(table, 3),
        under(table, 5),
        under(&ENTITIES, DESCRIPTION),
    ] {
        columns.push(walks.column(WHAT, &oid).await?);
    }
    let [kinds, scales, decimals, statuses, descriptions] = &columns[..] else { return Ok(()) };
    let mapped = mapped_entities(walks, survey).await?;
    let parents = if mapped.is_empty() {
        Default::default()
    } else {
        walks.column(WHAT, &under(&ENTITIES, CONTAINED_IN)).await?
    };
    let (mut found, mut unmatched) = (BTreeMap::<(usize, Key), Vec<u64>>::new(), 0);
    for (index, value) in values.iter() {
        let number = |rows| at(rows, index).and_then(Value::number);
        let sensor = || {
            let unit = match at(kinds, index)?.count()? {
                5 => Unit::Amperes,
                6 => Unit::Watts,
                8 => Unit::Celsius,
                14 => Unit::Dbm,
                _ => return None,
            };
            // Scale 9 is units, and each step is a factor of a thousand.
            let exponent = 3.0 * (number(scales)? - 9.0) - number(decimals).unwrap_or(0.0);
            let measured = unit.measure(value.number()? * 10f64.powf(exponent))?;
            let description = at(descriptions, index)?.text()?;
            let counter = counter_of(&description, unit)?;
            number(statuses).is_none_or(|status| status == 1.0).then_some((
                *index.first()?,
                description,
                counter,
                measured,
            ))
        };
        let Some((entity, description, counter, measured)) = sensor() else { continue };
        let row = sonic_port(entity, &description, survey)
            .or_else(|| containing_port(entity, &mapped, &parents));
        match locate(&description, counter, row, survey) {
            Some(place) => found.entry(place).or_default().push(measured),
            // Temperatures and currents are also those of fans and power supplies.
            None => {
                unmatched += usize::from([Counter::RxPower, Counter::TxPower].contains(&counter))
            }
        }
    }
    for ((row, key), values) in found {
        // The lanes of a module, and the ports of a breakout, may each repeat its temperature.
        if values.iter().all(|value| *value == values[0])
            || key.counter == Counter::ModuleTemperature
        {
            survey.optics.entry(key).or_default().set(row, values.into_iter().max().unwrap_or(0));
        } else {
            unmatched += values.len();
        }
    }
    let note = || format!("{WHAT}: {unmatched} sensors cannot be matched to a port and a lane");
    walks.unavailable.extend((unmatched > 0).then(note));
    Ok(())
}

/// The port's row, for each entity that ENTITY-MIB maps to one interface.
async fn mapped_entities<A: Agent>(
    walks: &mut Walks<'_, A>,
    survey: &Survey,
) -> Result<HashMap<u32, usize>, DeviceError> {
    let aliases = walks.column(WHAT, &under(&ALIASES, 2)).await?;
    let row = |alias: &Value| match alias {
        Value::Oid(oid) => survey.rows.get(oid.strip_prefix(&IF_INDEX)?.first()?).copied(),
        _ => None,
    };
    let of_entity = |aliases: &[(Vec<u32>, Value)]| {
        let (index, first) = aliases.first()?;
        Some((*index.first()?, row(first)?))
            .filter(|_| aliases.iter().all(|(_, alias)| alias == first))
    };
    Ok(aliases.chunk_by(|a, b| a.0.first() == b.0.first()).filter_map(of_entity).collect())
}

fn containing_port(entity: u32, mapped: &HashMap<u32, usize>, parents: &Rows) -> Option<usize> {
    let parent = |entity: &u32| at(parents, &[*entity])?.count()?.try_into().ok();
    std::iter::successors(Some(entity), parent)
        .take(MAX_ANCESTORS)
        .find_map(|entity| mapped.get(&entity).copied())
}

/// SONiC numbers a module's sensors after its `ifIndex`, and describes them by the port's alias.
fn sonic_port(entity: u32, description: &str, survey: &Survey) -> Option<usize> {
    let if_index =
        entity.checked_sub(SONIC_MODULES).filter(|_| description.starts_with("DOM "))? / 100;
    survey.rows.get(&if_index).copied()
}

fn counter_of(description: &str, unit: Unit) -> Option<Counter> {
    let has = |any: [&str; 2]| {
        description
            .split(|c: char| !c.is_alphabetic())
            .any(|word| any.iter().any(|it| it.eq_ignore_ascii_case(word)))
    };
    match unit {
        Unit::Celsius => Some(Counter::ModuleTemperature),
        Unit::Amperes => Some(Counter::LaserBias),
        _ if has(["rx", "receive"]) => Some(Counter::RxPower),
        _ => has(["tx", "transmit"]).then_some(Counter::TxPower),
    }
}

/// The lane, and the port unless a MIB has `mapped` it, are only in the words:
/// `DOM RX Power Sensor for Ethernet52/1`, or `Ethernet1/1 Lane 1 Transceiver Receive Power Sensor`.
fn locate(
    description: &str,
    counter: Counter,
    mapped: Option<usize>,
    survey: &Survey,
) -> Option<(usize, Key)> {
    // An alias may have brackets of its own, as `Eth6/3(Port1)` has.
    let words = Vec::from_iter(
        description
            .split([' ', ','])
            .flat_map(|word| {
                [Some(word), word.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')'))]
            })
            .flatten(),
    );
    let stated = words
        .windows(2)
        .find(|pair| pair[0].eq_ignore_ascii_case("lane"))
        .and_then(|pair| pair[1].parse().ok());
    let names = &survey.names;
    let named = |word: &&str| {
        let whole = names.find(word).or_else(|| names.exactly(&format!("{word}/1")));
        // Arista names a lane as if it were a port of its own, whether or not it is one.
        let of_lane = || {
            let (module, lane) = word.rsplit_once('/')?;
            Some((
                names.exactly(module).or_else(|| names.exactly(&format!("{module}/1")))?,
                lane.parse().ok()?,
            ))
        };
        whole.map(|row| (row, stated.unwrap_or(1))).or_else(of_lane)
    };
    let last_number = || description.rsplit_once('/')?.1.parse().ok();
    let (row, lane): (usize, u8) = match (mapped, words.iter().find_map(named)) {
        (Some(row), named) if named.is_none_or(|(other, _)| other != row) => {
            (row, stated.or_else(last_number).unwrap_or(1))
        }
        (_, named) => named?,
    };
    if counter == Counter::ModuleTemperature {
        return Some((row, counter.of_port()));
    }
    Some((row, counter.at(lane.checked_sub(1).filter(|&lane| lane < counter.axis().length())?)))
}
