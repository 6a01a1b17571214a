//! Tables of cables, devices and port names, in CSV or xlsx.

mod cables;
mod headings;
mod numbers;
mod rows;
mod sheet;

use weir_model::{
    hostlist::{Hostlist, as_one_input},
    input::{InputError, unknown},
    topology::{DeviceKind, DeviceState, kind_in_words},
};

pub(crate) use self::sheet::Sheet;
pub use self::{headings::Renaming, rows::Rows};
use self::{
    headings::{Subject, Table, plain},
    sheet::Row,
};
use crate::{draft::Draft, names};

/// Stands for a cell such as `1/1` that a spreadsheet took for a date.
const DATE: &str = "(a date)";

/// A workbook may have its devices on another sheet.
pub(crate) fn import(sheets: &[Sheet], renamings: &[Renaming]) -> Result<Draft, InputError> {
    let (cables, devices) = (
        Table::find(sheets, Subject::Links, renamings)?,
        Table::find(sheets, Subject::Devices, renamings),
    );
    let is_apart = |devices: &Table<'_>| {
        cables.as_ref().is_none_or(|cables| cables.sheet.name != devices.sheet.name)
    };
    let nearest = Table::nearest(sheets, renamings);
    let is_half_cabling = cables.is_none()
        && nearest.as_ref().is_some_and(|table| table.has("b_device") || table.has("b_port"));
    let devices = devices.ok().flatten().filter(|devices| is_apart(devices) && !is_half_cabling);
    let Some(first) = cables.as_ref().or(devices.as_ref()) else {
        return Err(no_headings(sheets, nearest));
    };
    let mut draft = Draft::new(&first.sheet.name);
    cables.map_or(Ok(()), |table| cables::add(&table, &mut draft))?;
    devices.map_or(Ok(()), |table| add_rows(&table, &mut draft))?;
    Ok(draft)
}

pub(crate) fn add_devices(
    sheets: &[Sheet],
    renamings: &[Renaming],
    draft: &mut Draft,
) -> Result<(), InputError> {
    let missing = || {
        at_start(
            sheets,
            "a device table needs a `name` column and at least one of kind, role, site, rack, address, buffer and state",
        )
    };
    add_rows(&Table::find(sheets, Subject::Devices, renamings)?.ok_or_else(missing)?, draft)
}

pub(crate) fn add_port_names(sheets: &[Sheet], draft: &mut Draft) -> Result<(), InputError> {
    let missing = || {
        at_start(sheets, "a port table needs the columns `label` and `port`, and may have `device`")
    };
    let table = Table::find(sheets, Subject::Ports, &[])?.ok_or_else(missing)?;
    as_one_input(|| {
        table.rows().try_for_each(|row| {
            add_port_name(&table, row, draft).map_err(|why| table.sheet.error(row.line, why))
        })
    })
}

fn add_port_name(table: &Table<'_>, row: &Row, draft: &mut Draft) -> Result<(), String> {
    let (label, port) = match ["label", "port"].map(|field| table.cell(row, field)) {
        [Some(DATE), _] | [_, Some(DATE)] => {
            return Err("the spreadsheet has made a date of a name: format the column as text, and type it again".to_owned());
        }
        [Some(label), Some(port)] => (label, port),
        _ => {
            draft.skip("rows of the port table without both names", row.line);
            return Ok(());
        }
    };
    let devices = match table.cell(row, "device").map(str::parse::<Hostlist>).transpose() {
        Ok(Some(Hostlist(names))) => names.into_iter().map(Some).collect(),
        Ok(None) => vec![None],
        Err(why) => return Err(why.to_string()),
    };
    for device in devices {
        let earlier = draft.rename_port(device.as_deref(), label, port);
        if let Some(earlier) = earlier.filter(|earlier| earlier != port) {
            return Err(format!("`{label}` is both {earlier} and {port}: say on which `device`"));
        }
    }
    Ok(())
}

fn add_rows(table: &Table<'_>, draft: &mut Draft) -> Result<(), InputError> {
    as_one_input(|| {
        table.rows().try_for_each(|row| {
            add_row(table, row, draft).map_err(|why| table.sheet.error(row.line, why))
        })
    })
}

/// Its name may be a hostlist.
fn add_row(table: &Table<'_>, row: &Row, draft: &mut Draft) -> Result<(), String> {
    let cell = |field| table.cell(row, field);
    let is_a_note = row.cells.iter().filter(|cell| !cell.is_empty()).count() == 1
        && cell("name")
            .is_some_and(|name| name.contains(' ') || !name.contains(char::is_alphanumeric));
    let Some(name) = cell("name").filter(|_| !is_a_note) else {
        draft.skip("rows of the device table that name no device", row.line);
        return Ok(());
    };
    let Hostlist(devices) =
        if name.contains('[') { name.parse()? } else { Hostlist(vec![name.to_owned()]) };
    if devices.len() > 1 && cell("address").is_some_and(|address| !address.contains("{name}")) {
        return Err("these devices cannot share an address: give each a row, or write it as {name}.example.net".to_owned());
    }
    devices.iter().try_for_each(|name| add_device(name, table, row, draft))
}

fn add_device(name: &str, table: &Table<'_>, row: &Row, draft: &mut Draft) -> Result<(), String> {
    names::check_device(name)?;
    let cell = |field| table.cell(row, field);
    let node = draft.node(name, row.line);
    let stated = cell("kind")
        .map(|kind| kind_in_words(kind).ok_or_else(|| unknown("kind", kind, ["switch", "host"])))
        .transpose()?;
    node.kind = stated
        .or_else(|| [cell("role"), cell("type")].into_iter().flatten().find_map(kind_in_words))
        .or(node.kind);
    let address = cell("address").map(|text| without_prefix_length(text).replace("{name}", name));
    let device = &mut node.device;
    for (field, value) in [
        (&mut device.role, cell("role")),
        (&mut device.site, cell("site")),
        (&mut device.rack, cell("rack")),
        (&mut device.address, address.as_deref()),
    ] {
        *field = value.map(str::to_owned).or(field.take());
    }
    if let Some(buffer) =
        table.quantity(row, "buffer")?.filter(|_| node.kind != Some(DeviceKind::Host))
    {
        device.buffer = Some(buffer.parse().map_err(|why| format!("{why}"))?);
    }
    device.state = match cell("status").map(plain).as_deref() {
        None => device.state,
        Some("active") => DeviceState::Active,
        Some("commissioning" | "staged") => DeviceState::Commissioning,
        Some("maintenance" | "offline" | "failed" | "decommissioning") => DeviceState::Maintenance,
        Some("planned" | "inventory") => DeviceState::Planned,
        Some(other) => {
            return Err(unknown(
                "state",
                other,
                ["active", "commissioning", "maintenance", "planned"],
            )
            .into());
        }
    };
    Ok(())
}

fn without_prefix_length(address: &str) -> &str {
    let split = address.split_once('/');
    split.filter(|(ip, _)| ip.parse::<std::net::IpAddr>().is_ok()).map_or(address, |(ip, _)| ip)
}

fn no_headings(sheets: &[Sheet], nearest: Option<Table<'_>>) -> InputError {
    let Some(table) = nearest else { return at_start(sheets, "the table is empty") };
    let has_only_ids = table.headings.cells.iter().map(|heading| plain(heading)).any(|heading| {
        heading.ends_with("id") && (heading.contains("termination") || heading.contains("side"))
    });
    let missing: Vec<&str> = ["a_device", "a_port", "b_device", "b_port"]
        .into_iter()
        .filter(|field| !table.has(field))
        .collect();
    let message = if has_only_ids {
        "this export has only the ids of the cables' ends: in NetBox choose Export, All Data, which has Device A and Termination A".to_owned()
    } else {
        format!(
            "no heading for {} among `{:.200}`: add a row of headings, or name each with --column, as in --column {}=HEADING",
            missing.join(", "),
            table.headings.cells.join("`, `"),
            missing.first().unwrap_or(&"a_device"),
        )
    };
    table.sheet.error(table.headings.line, message)
}

fn at_start(sheets: &[Sheet], message: &str) -> InputError {
    InputError {
        file: sheets.first().map(|sheet| sheet.name.clone()).unwrap_or_default(),
        line: Some(1),
        message: message.to_owned(),
    }
}
