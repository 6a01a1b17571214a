//! Neighbours, from LLDP-MIB or its second version.

use std::collections::BTreeMap;

use weir_model::{
    fleet::DeviceError,
    port_names::{neighbour, plain_mac},
    topology::PortName,
};

use super::{
    Agent, Rows, Value, Walks,
    survey::{Survey, under},
    value::at,
};

const LOCAL_PORTS: [u32; 10] = [1, 0, 8802, 1, 1, 2, 1, 3, 7, 1];
const REMOTE: [u32; 10] = [1, 0, 8802, 1, 1, 2, 1, 4, 1, 1];
/// Its columns are one further on, and its rows are by `ifIndex`.
const REMOTE_V2: [u32; 12] = [1, 3, 111, 2, 802, 1, 1, 13, 1, 4, 1, 1];
const MAC_CHASSIS: u64 = 4;
const MAC_PORT: u64 = 3;
const WHAT: &str = "LLDP";

/// By the port's row. Of several on one port, one that gives its name is taken.
pub(super) async fn neighbours<A: Agent>(
    walks: &mut Walks<'_, A>,
    survey: &Survey,
) -> Result<BTreeMap<usize, PortName>, DeviceError> {
    let (mut found, failures) = (BTreeMap::new(), walks.unavailable.len());
    let is_v2 = walks.column(WHAT, &under(&REMOTE, 7)).await?.is_empty();
    let (table, shift) = if is_v2 { (&REMOTE_V2[..], 1) } else { (&REMOTE[..], 0) };
    let remote = [7, 4, 5, 6, 8, 9].map(|column| under(table, column + shift));
    let mut columns = Vec::new();
    for oid in remote.into_iter().chain([3, 4].map(|column| under(&LOCAL_PORTS, column))) {
        // Half a table would name the wrong ports, and each further column would time out too.
        if walks.unavailable.len() > failures
            || columns.first().is_some_and(|ids: &std::sync::Arc<Rows>| ids.is_empty())
        {
            return Ok(found);
        }
        columns.push(walks.column(WHAT, &oid).await?);
    }
    let [
        ids,
        chassis_kinds,
        chassis,
        id_kinds,
        descriptions,
        systems,
        local_ids,
        local_descriptions,
    ] = &columns[..]
    else {
        return Ok(found);
    };
    for (index, _) in ids.iter().filter(|_| walks.unavailable.len() == failures).collect::<Vec<_>>()
    {
        let Some(&number) = index.get(1) else { continue };
        let local = if is_v2 {
            [None, None]
        } else {
            [local_ids, local_descriptions].map(|rows| at(rows, &[number]))
        };
        let Some(row) = local_row(survey, number, local) else {
            walks
                .unavailable
                .push(format!("{WHAT}: its local port {number} cannot be matched to an interface"));
            continue;
        };
        let text = |rows| at(rows, index)?.text();
        let address = |rows, kinds, mac_kind| {
            let value = at(rows, index)?;
            // Some agents leave the subtype out, and then six bytes that are not text are a MAC.
            let is_mac = at(kinds, index).map_or_else(
                || value.text().is_none_or(|text| !is_printable(&text)),
                |kind| kind.count() == Some(mac_kind),
            );
            value.mac().filter(|_| is_mac).or_else(|| value.text())
        };
        let (system, chassis, id) = (
            text(systems),
            address(chassis, chassis_kinds, MAC_CHASSIS),
            address(ids, id_kinds, MAC_PORT),
        );
        let far_end = neighbour(
            system.as_deref(),
            chassis.as_deref(),
            id.as_deref(),
            text(descriptions).as_deref(),
        );
        found.extend(
            far_end
                .filter(|_| system.is_some() || !found.contains_key(&row))
                .map(|far_end| (row, far_end)),
        );
    }
    Ok(found)
}

/// LLDP numbers ports in its own way, which may equal the `ifIndex` of a different port. So the
/// number is taken for an `ifIndex` only if the local table gives no name at all.
fn local_row(survey: &Survey, number: u32, local: [Option<&Value>; 2]) -> Option<usize> {
    let by_name = local.iter().flatten().find_map(|value| survey.row_named(&value.text()?));
    let is_nameless = local[0].and_then(Value::text).is_none_or(|id| {
        !is_printable(&id) || plain_mac(&id).is_some() || id.parse::<u32>().is_ok()
    });
    by_name.or_else(|| survey.rows.get(&number).copied().filter(|_| is_nameless))
}

fn is_printable(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic() || c == ' ')
}
