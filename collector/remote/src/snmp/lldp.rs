//! Neighbours, from LLDP-MIB or its second version.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use weir_model::{
    fleet::DeviceError,
    port_names::{management_address, neighbour, plain_mac},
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
/// BRIDGE-MIB's `dot1dBasePortIfIndex`.
const BRIDGE_PORTS: [u32; 11] = [1, 3, 6, 1, 2, 1, 17, 1, 4, 1, 2];
const MAC_CHASSIS: u64 = 4;
const MAC_PORT: u64 = 3;
const WHAT: &str = "LLDP";

/// The LLDP neighbours and their management addresses, by the port's row. Of several on one port, one that gives its name is taken.
pub(super) async fn neighbours<A: Agent>(
    walks: &mut Walks<'_, A>,
    survey: &Survey,
) -> Result<BTreeMap<usize, (PortName, Option<IpAddr>)>, DeviceError> {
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
            return Ok(BTreeMap::new());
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
        return Ok(BTreeMap::new());
    };
    let (mut unmatched, mut is_bridge) = (BTreeSet::new(), None);
    for (index, _) in ids.iter().filter(|_| walks.unavailable.len() == failures).collect::<Vec<_>>()
    {
        let Some(&number) = index.get(1) else { continue };
        let local = [local_ids, local_descriptions].map(|rows| at(rows, &[number]));
        let row = match if is_v2 { None } else { by_name(survey, local) } {
            Some(row) => Some(row),
            None if is_v2 => survey.rows.get(&number).copied(),
            None => {
                let bridge_ports = walks.column(WHAT, &BRIDGE_PORTS).await?;
                let is_bridge = *is_bridge
                    .get_or_insert_with(|| gives_bridge_ports(&bridge_ports, [ids, local_ids]));
                by_number(
                    survey,
                    number,
                    local[0],
                    at(&bridge_ports, &[number]).filter(|_| is_bridge),
                )
            }
        };
        let Some(row) = row.filter(|_| walks.unavailable.len() == failures) else {
            // A management interface runs LLDP too.
            let is_no_port = |name: String| name == "eth0" || survey.names.is_known(&name);
            unmatched.extend(
                (!local[0].and_then(Value::text).is_some_and(is_no_port)).then_some(number),
            );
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
                .map(|far_end| (row, (far_end, index))),
        );
    }
    let note =
        |number| format!("{WHAT}: its local port {number} cannot be matched to an interface");
    walks.unavailable.extend(unmatched.into_iter().map(note));
    // The addresses' table is beside the neighbours', and a row's index goes on from its neighbour's.
    let column = [&table[..table.len() - 2], &[2, 1, 3]].concat();
    let addresses = walks.column(WHAT, &column).await?;
    let address_of = |neighbour: &[u32]| {
        let rows = addresses.iter().filter_map(|(index, _)| index.strip_prefix(neighbour));
        management_address(rows.filter_map(address_in_index))
    };
    Ok(found.into_iter().map(|(row, (name, index))| (row, (name, address_of(index)))).collect())
}

/// From IANA's number for the family, and the bytes. Some agents leave out the length between those.
fn address_in_index(index: &[u32]) -> Option<IpAddr> {
    let bytes: Vec<u8> = index.iter().map(|&byte| byte.try_into().ok()).collect::<Option<_>>()?;
    match (bytes.first()?, bytes.len()) {
        (1, 5 | 6) => bytes.last_chunk::<4>().map(|&address| address.into()),
        (2, 17 | 18) => bytes.last_chunk::<16>().map(|&address| address.into()),
        _ => None,
    }
}

/// From the local table's id and description. The description may be free text.
fn by_name(survey: &Survey, local: [Option<&Value>; 2]) -> Option<usize> {
    let [id, description] = local.map(|value| value?.text());
    if let Some(id) = id.as_deref().filter(|id| *id == "eth0" || survey.names.is_known(id)) {
        return survey.names.exactly(id);
    }
    let by_mac = || {
        let mac = local[0]?.mac()?;
        let mut rows =
            (0..).zip(&survey.device.ports).filter(|(_, port)| port.mac.as_ref() == Some(&mac));
        Some(rows.next()?.0).filter(|_| rows.next().is_none())
    };
    let named = |text: Option<String>| survey.names.find(&text?);
    named(id).or_else(|| named(description)).or_else(by_mac)
}

/// By the MIB's `LldpPortNumber`, a bridge gives its `dot1dBasePort`. Junos gives the `ifIndex`
/// even so, which shows in a number that is no bridge port and is the `ifIndex` of one.
fn gives_bridge_ports(bridge_ports: &Rows, [remote, local]: [&Rows; 2]) -> bool {
    let interfaces =
        BTreeSet::from_iter(bridge_ports.iter().filter_map(|(_, if_index)| if_index.count()));
    let mut numbers = remote
        .iter()
        .map(|(index, _)| index.get(1))
        .chain(local.iter().map(|(index, _)| index.first()))
        .flatten();
    !numbers
        .any(|&number| at(bridge_ports, &[number]).is_none() && interfaces.contains(&number.into()))
}

fn by_number(
    survey: &Survey,
    number: u32,
    id: Option<&Value>,
    of_bridge: Option<&Value>,
) -> Option<usize> {
    let id = id.and_then(Value::text).filter(|id| is_printable(id) && plain_mac(id).is_none());
    let if_index = of_bridge.map_or(Some(number), |if_index| if_index.count()?.try_into().ok())?;
    // An id that says something else leaves the port in doubt.
    let agrees =
        id.is_none_or(|id| id.parse().is_ok_and(|id: u32| [number, if_index].contains(&id)));
    survey.rows.get(&if_index).copied().filter(|_| agrees)
}

fn is_printable(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic() || c == ' ')
}
