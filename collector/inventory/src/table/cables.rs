//! A table with a row for each cable: a cabling sheet, or NetBox's export.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use weir_model::{
    input::InputError,
    spelling::commonest,
    topology::{Link, PortName, Reach},
    units::Millimetres,
};

use super::{
    DATE,
    headings::{Table, plain},
    sheet::Row,
};
use crate::draft::Draft;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct End<'a> {
    site: Option<&'a str>,
    device: &'a str,
    port: &'a str,
    /// For a patch panel's port: whether it is on the front.
    is_front: Option<bool>,
}

struct Cable<'a> {
    line: usize,
    ends: [End<'a>; 2],
    racks: [Option<&'a str>; 2],
    addresses: [Option<&'a str>; 2],
    link: Link,
    /// One for each length of it, where it goes through patch panels.
    labels: Vec<&'a str>,
}

/// The most rows that one cable has: a breakout of eight, listed from both ends.
const MAX_ROWS_OF_A_CABLE: usize = 16;

pub(super) fn add(table: &Table<'_>, draft: &mut Draft) -> Result<(), InputError> {
    let mut cables: Vec<Cable<'_>> = Vec::new();
    for row in table.rows() {
        match reason_to_skip(table, row) {
            Some(reason) => draft.skip(reason, row.line),
            None => cables.push(cable(table, row).map_err(|why| table.sheet.error(row.line, why))?),
        }
    }
    let ends = || cables.iter().flat_map(|cable| cable.ends);
    let (devices, sites) =
        (commonest(ends().map(|end| end.device)), commonest(ends().filter_map(|end| end.site)));
    for end in cables.iter_mut().flat_map(|cable| &mut cable.ends) {
        (end.device, end.site) = (devices[end.device], end.site.map(|site| sites[site]));
    }
    if !table.has("a_type") && table.headings.cells.iter().any(|cell| cell == "Termination A") {
        find_panels(&mut cables);
    }
    drop_repeated_labels(&mut cables);
    let cables = through_panels(cables, draft);
    let mut addresses: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    let mut sites: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for end in cables.iter().flat_map(|cable| cable.ends) {
        sites.entry(end.device).or_default().extend(end.site);
    }
    for Cable { line, ends, racks, addresses: given, link, labels } in cables {
        // Two sites may each have a device of one name.
        let name = |end: End<'_>| {
            end.site
                .filter(|_| sites[end.device].len() > 1)
                .map_or(end.device.to_owned(), |site| format!("{site}/{}", end.device))
        };
        for ((end, rack), address) in ends.into_iter().zip(racks).zip(given) {
            if let Some(address) = address {
                addresses.entry(name(end)).or_default().insert(address);
            }
            let device = &mut draft.node(&name(end), line).device;
            device.site = device.site.take().or(end.site.map(str::to_owned));
            device.rack = device.rack.take().or(rack.map(str::to_owned));
        }
        let label = (!labels.is_empty()).then(|| labels.join(" + "));
        draft.cable(ends.map(|end| PortName::new(name(end), end.port)), link, label, line);
    }
    if let Some(name) = addresses.iter().find_map(|(name, all)| (all.len() > 1).then_some(name)) {
        draft.notes.push(format!("the addresses are left out: {name} has several, so they are its ports' and not for management"));
        addresses.clear();
    }
    for (name, address) in addresses {
        draft.node(&name, 0).device.address =
            address.first().map(|text| super::without_prefix_length(text).to_owned());
    }
    Ok(())
}

/// What many cables share, or what has no digit, is a kind of cable and no label.
fn drop_repeated_labels(cables: &mut [Cable<'_>]) {
    let mut rows: HashMap<&str, usize> = HashMap::new();
    cables
        .iter()
        .flat_map(|cable| &cable.labels)
        .for_each(|label| *rows.entry(label).or_default() += 1);
    for cable in cables {
        cable.labels.retain(|label| {
            let is_printable = label.len() <= 60 && !label.contains(char::is_control);
            is_printable && rows[label] <= MAX_ROWS_OF_A_CABLE && label.contains(char::is_numeric)
        });
        cable.labels.truncate(1);
    }
}

fn reason_to_skip(table: &Table<'_>, row: &Row) -> Option<&'static str> {
    let word = |field| table.cell(row, field).map(plain).unwrap_or_default();
    let kinds = [word("a_type"), word("b_type"), word("type")];
    let other_uses = [
        ("power", "power cables"),
        ("console", "console cables"),
        ("circuit", "cables to circuits"),
    ];
    let is_bare = |fields: [&str; 2]| fields.iter().all(|field| table.cell(row, field).is_none());
    let other_use =
        other_uses.into_iter().find(|(use_, _)| kinds.iter().any(|kind| kind.contains(use_)));
    other_use
        .map(|(_, reason)| reason)
        .or(["planned", "decommissioning"]
            .contains(&word("status").as_str())
            .then_some("cables that are not connected"))
        .or((is_bare(["a_device", "a_port"]) || is_bare(["b_device", "b_port"]))
            .then_some("rows without two ends"))
        // NetBox joins them with commas, and does not say which lanes go where.
        .or(["a_port", "b_port"]
            .iter()
            .any(|field| table.cell(row, field).is_some_and(|ports| ports.contains(',')))
            .then_some("cables with several ports at one end; give each pair of ports a row"))
}

fn cable<'a>(table: &Table<'a>, row: &'a Row) -> Result<Cable<'a>, String> {
    let required = |field: String| match table.cell(row, &field) {
        None => Err(format!(
            "{field} is empty: fill it in, also where cells were merged, or remove the row"
        )),
        Some(DATE) => Err(format!(
            "the spreadsheet has made a date of {field}: format the column as text, and type it again"
        )),
        Some(text) => Ok(text),
    };
    let end = |side| -> Result<End<'a>, String> {
        let kind = table.cell(row, &format!("{side}_type")).map(plain).unwrap_or_default();
        Ok(End {
            site: table.cell(row, &format!("{side}_site")),
            device: required(format!("{side}_device"))?,
            port: required(format!("{side}_port"))?,
            is_front: (kind.contains("front") || kind.contains("rear"))
                .then(|| kind.contains("front")),
        })
    };
    if row.cells.iter().skip(table.headings.cells.len()).any(|cell| !cell.is_empty()) {
        return Err("this row has more cells than there are headings: put quotes around a value that holds the delimiter".to_owned());
    }
    let with_unit = |field, unit: Option<&str>| -> Result<Option<String>, String> {
        let is_bare = |text: &str| text.ends_with(|c: char| c.is_ascii_digit());
        Ok(table.quantity(row, field)?.map(|text| match unit {
            Some(unit) if is_bare(&text) => text + unit,
            _ => text,
        }))
    };
    // sonic-mgmt's tables have Mb/s, and do not say so.
    let is_sonic_mgmt = ["StartDevice", "BandWidth"]
        .iter()
        .all(|heading| table.headings.cells.iter().any(|cell| cell == heading));
    let speed = with_unit("speed", table.unit("speed").or(is_sonic_mgmt.then_some("M")))?;
    let length = with_unit("length", table.cell(row, "length_unit").or(table.unit("length")))?;
    let link = Link {
        speed: speed
            .map(|text| text.parse())
            .transpose()
            .map_err(|why| format!("{why}, or head the column `speed (Gbps)`"))?,
        reach: length.as_deref().map(parse_length).transpose()?.map(Reach::Length),
        long_haul: table
            .cell(row, "long_haul")
            .is_some_and(|flag| ["true", "yes", "y", "1", "x"].contains(&plain(flag).as_str())),
        ..Link::default()
    };
    Ok(Cable {
        line: row.line,
        ends: [end("a")?, end("b")?],
        racks: ["a_rack", "b_rack"].map(|field| table.cell(row, field)),
        addresses: ["a_address", "b_address"].map(|field| table.cell(row, field)),
        labels: ["cable_id", "id"].iter().filter_map(|field| table.cell(row, field)).collect(),
        link,
    })
}

/// In the units that NetBox has, too.
fn parse_length(text: &str) -> Result<Millimetres, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let millimetres = match unit.to_lowercase().as_str() {
        "ft" | "feet" => 304.8,
        "in" | "inches" => 25.4,
        "mi" | "miles" => 1_609_344.0,
        "meters" | "metres" => 1e3,
        "kilometers" | "kilometres" => 1e6,
        "centimeters" | "centimetres" => 10.0,
        _ => return text.parse().map_err(|why| format!("{why}, or head the column `length (m)`")),
    };
    let count = number.trim().parse::<f64>().ok().filter(|count| *count >= 0.0);
    count
        .map(|count| Millimetres((count * millimetres).round() as u64))
        .ok_or_else(|| format!("`{text}` is not a length"))
}

/// NetBox's export does not say what kind a port is. It allows a port one cable, so a name that has
/// two is a panel's front and rear.
fn find_panels(cables: &mut [Cable<'_>]) {
    let mut seen = HashSet::new();
    let ends = cables.iter().flat_map(|cable| cable.ends);
    let panels: HashSet<_> =
        ends.filter(|end| !seen.insert(*end)).map(|end| (end.site, end.device)).collect();
    for end in cables.iter_mut().flat_map(|cable| &mut cable.ends) {
        end.is_front = panels.contains(&(end.site, end.device)).then(|| seen.remove(end));
    }
}

/// Joins the cables on either side of a patch panel, where its front and rear ports have one name.
/// A cable list does not say how other panels are wired inside.
fn through_panels<'a>(cables: Vec<Cable<'a>>, draft: &mut Draft) -> Vec<Cable<'a>> {
    let on_panels = cables
        .iter()
        .enumerate()
        .flat_map(|(place, cable)| [0, 1].map(|side| (cable.ends[side], (place, 1 - side))));
    let far_ends: HashMap<End<'_>, (usize, usize)> =
        on_panels.filter(|(end, _)| end.is_front.is_some()).collect();
    let (mut whole, mut is_used) = (Vec::new(), vec![false; cables.len()]);
    for (place, cable) in cables.iter().enumerate() {
        let Some(near) =
            cable.ends.iter().position(|end| end.is_front.is_none()).filter(|_| !is_used[place])
        else {
            continue;
        };
        let (mut path, mut side, mut link) = (vec![place], 1 - near, cable.link);
        while let far @ End { is_front: Some(is_front), .. } =
            cables[path[path.len() - 1]].ends[side]
            && let Some(&(next, far_side)) = far_ends
                .get(&End { is_front: Some(!is_front), ..far })
                .filter(|(next, _)| !path.contains(next))
        {
            link.reach = match (link.reach, cables[next].link.reach) {
                (Some(Reach::Length(a)), Some(Reach::Length(b))) => {
                    Some(Reach::Length(Millimetres(a.0.saturating_add(b.0))))
                }
                _ => None,
            };
            path.push(next);
            side = far_side;
        }
        let last = &cables[path[path.len() - 1]];
        if last.ends[side].is_front.is_none() {
            whole.push(Cable {
                line: cable.line,
                ends: [cable.ends[near], last.ends[side]],
                racks: [cable.racks[near], last.racks[side]],
                addresses: [cable.addresses[near], last.addresses[side]],
                // More would not fit the length of a name.
                labels: path.iter().flat_map(|&part| cables[part].labels.clone()).take(4).collect(),
                link,
            });
            path.into_iter().for_each(|used| is_used[used] = true);
        }
    }
    for (cable, _) in cables.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
        draft.skip("cables to patch panels that cannot be traced to another device", cable.line);
    }
    whole
}
