//! Optical power, bias and temperature: from a vendor's own table, or from entity sensors.

use weir_local::profile::Unit;
use weir_model::{
    counters::{Counter, Key},
    fleet::DeviceError,
};

use super::{
    Agent, Value, Vendors, Walks, profile,
    survey::{Survey, under},
    value::at,
};

const ENTITIES: [u32; 11] = [1, 3, 6, 1, 2, 1, 47, 1, 1, 1, 1];
const DESCRIPTION: u32 = 2;
const NAME: u32 = 7;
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
            .filter_map(|(index, name)| Some((*index.first()?, survey.row_named(&name.text()?)?)))
            .collect();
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
            let (row, key) =
                locate(&at(descriptions, index)?.text()?, *index.first()?, unit, survey)?;
            number(statuses).is_none_or(|status| status == 1.0).then_some((row, key, measured))
        };
        if let Some((row, key, measured)) = sensor() {
            survey.optics.entry(key).or_default().set(row, measured);
        }
    }
    Ok(())
}

/// Sensors are told apart only in words: `DOM RX Power Sensor for Ethernet52/1`, or
/// `Ethernet1/1 Lane 1 Transceiver Receive Power Sensor`.
fn locate(description: &str, entity: u32, unit: Unit, survey: &Survey) -> Option<(usize, Key)> {
    let description = description.to_lowercase();
    let words: Vec<&str> = description.split([' ', ',', '(', ')']).collect();
    let has = |any: [&str; 2]| any.iter().any(|word| words.contains(word));
    let counter = match unit {
        Unit::Celsius => Counter::ModuleTemperature,
        Unit::Amperes => Counter::LaserBias,
        _ if has(["rx", "receive"]) => Counter::RxPower,
        _ if has(["tx", "transmit"]) => Counter::TxPower,
        _ => return None,
    };
    let stated_lane =
        words.windows(2).find(|pair| pair[0] == "lane").and_then(|pair| pair[1].parse().ok());
    // SONiC numbers a module's sensors after its `ifIndex`, and may call the port something else.
    let by_number = || {
        let row = *survey.rows.get(&(entity.checked_sub(SONIC_MODULES)? / 100))?;
        let lane = description.rsplit_once('/').map_or(Some(1), |(_, lane)| lane.parse().ok())?;
        description.starts_with("dom ").then_some((row, lane))
    };
    let by_name = words.iter().find_map(|word| {
        let whole = survey.row_named(word).or_else(|| survey.row_named(&format!("{word}/1")));
        // Arista names a lane as if it were a port of its own, whether or not it is one.
        let of_lane = || {
            let (module, lane) = word.rsplit_once('/')?;
            Some((
                survey.row_named(&format!("{module}/1")).or_else(|| survey.row_named(module))?,
                lane.parse().ok()?,
            ))
        };
        whole.map(|row| (row, stated_lane.unwrap_or(1))).or_else(of_lane)
    });
    let (row, lane): (usize, u8) = by_name.or_else(by_number)?;
    let lane = lane.checked_sub(1).filter(|&lane| lane < counter.axis().length())?;
    Some((
        row,
        if counter == Counter::ModuleTemperature { counter.of_port() } else { counter.at(lane) },
    ))
}
