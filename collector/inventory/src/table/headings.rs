//! What each column holds, by the names that people and their tools give them.

use std::{collections::BTreeMap, str::FromStr};

use weir_model::input::{InputError, Invalid, unknown};

use super::{
    numbers::plain_quantity,
    sheet::{Row, Sheet},
};

/// Titles and notes may come before the headings, for this many rows.
const LAST_HEADING_ROW: usize = 50;

const SIDES: [(&str, &[&str]); 2] = [
    (
        "a",
        &[
            "a", "sidea", "aside", "aend", "enda", "start", "source", "src", "from", "local",
            "near", "1",
        ],
    ),
    (
        "b",
        &[
            "b",
            "sideb",
            "bside",
            "bend",
            "endb",
            "z",
            "sidez",
            "zside",
            "zend",
            "end",
            "destination",
            "dest",
            "dst",
            "target",
            "to",
            "remote",
            "far",
            "peer",
            "neighbor",
            "neighbour",
            "2",
        ],
    ),
];
const OF_A_SIDE: [(&str, &[&str]); 6] = [
    ("device", &["device", "devicename", "host", "hostname", "node", "switch", "system", ""]),
    ("port", &["port", "portname", "interface", "if", "intf", "termination", "name"]),
    ("site", &["site"]),
    ("rack", &["rack"]),
    ("type", &["type", "terminationtype"]),
    ("address", &["address", "mgmtip", "mgmtaddress", "managementip", "managementaddress"]),
];
const OF_A_LINK: [(&str, &[&str]); 8] = [
    ("speed", &["speed", "linkspeed", "portspeed", "bandwidth", "rate"]),
    ("length", &["length", "cablelength", "distance"]),
    ("length_unit", &["lengthunit", "unit"]),
    ("long_haul", &["longhaul"]),
    ("status", &["status", "state"]),
    ("type", &["type", "cabletype"]),
    ("cable_id", &["cableid", "cablelabel", "cableno", "cablenumber", "cabletag", "label"]),
    // It stands in for a `cable_id` that is empty.
    ("id", &["id", "cable"]),
];
/// Of two columns that could be one of these, the first is taken.
const MAY_REPEAT: [&str; 6] = ["type", "status", "cable_id", "id", "a_address", "b_address"];
const OF_A_DEVICE: [(&str, &[&str]); 8] = [
    ("name", &["name", "device", "devicename", "hostname"]),
    ("kind", &["kind"]),
    ("role", &["role", "devicerole"]),
    ("site", &["site"]),
    ("rack", &["rack"]),
    ("address", &["address", "ip", "ipaddress", "managementip", "mgmtip", "primaryip"]),
    ("buffer", &["buffer"]),
    ("status", &["status", "state"]),
];
const OF_A_PORT: [(&str, &[&str]); 3] = [
    ("device", &["device", "devices", "devicename", "switch", "switches", "hostname"]),
    (
        "label",
        &["label", "faceplate", "faceplateport", "frontpanel", "frontpanelport", "sheetport"],
    ),
    ("port", &["port", "portname", "interface", "name"]),
];
/// As a heading ends, and as a quantity does.
const UNITS: [(&str, &str); 9] = [
    ("gbps", "G"),
    ("gbs", "G"),
    ("g", "G"),
    ("mbps", "M"),
    ("mbs", "M"),
    ("km", "km"),
    ("m", "m"),
    ("metres", "m"),
    ("ft", "ft"),
];

/// `a_device=Switch`: the column headed `Switch` holds what `a_device` would.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Renaming {
    field: String,
    heading: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Links,
    Devices,
    Ports,
    /// With these columns.
    Other(&'static [&'static str]),
}

pub(super) struct Table<'a> {
    pub(super) sheet: &'a Sheet,
    pub(super) headings: &'a Row,
    /// Each field's column, and the unit that its heading gives.
    columns: BTreeMap<String, (usize, Option<&'static str>)>,
}

impl<'a> Table<'a> {
    pub(super) fn find(
        sheets: &'a [Sheet],
        subject: Subject,
        renamings: &[Renaming],
    ) -> Result<Option<Self>, InputError> {
        let required: &[&str] = match subject {
            Subject::Links => &["a_device", "a_port", "b_device", "b_port"],
            Subject::Devices => &["name"],
            Subject::Ports => &["label", "port"],
            Subject::Other(columns) => columns,
        };
        for sheet in sheets {
            for headings in
                sheet.rows.iter().take(LAST_HEADING_ROW).filter(|row| row.cells.len() > 1)
            {
                let (table, twice) = Self::under(sheet, headings, subject, renamings);
                if !required.iter().all(|field| table.has(field)) || table.columns.len() < 2 {
                    continue;
                }
                return match twice.into_iter().find(|field| !MAY_REPEAT.contains(&field.as_str())) {
                    Some(field) => Err(sheet.error(headings.line, format!("two columns could be `{field}`: choose one with --column {field}=HEADING"))),
                    None => Ok(Some(table)),
                };
            }
        }
        Ok(None)
    }

    /// The row that came nearest to being the headings of a cabling table.
    pub(super) fn nearest(sheets: &'a [Sheet], renamings: &[Renaming]) -> Option<Self> {
        let rows = sheets.iter().flat_map(|sheet| {
            sheet.rows.iter().take(LAST_HEADING_ROW).map(move |row| (sheet, row))
        });
        let tables = rows.map(|(sheet, row)| Self::under(sheet, row, Subject::Links, renamings).0);
        tables.min_by_key(|table| {
            std::cmp::Reverse((table.columns.len(), table.headings.cells.len()))
        })
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.columns.contains_key(field)
    }

    /// Below the headings, and without comments or the headings repeated.
    pub(super) fn rows(&self) -> impl Iterator<Item = &'a Row> + use<'a> {
        let headings = self.headings;
        let is_data = move |row: &&Row| {
            row.line > headings.line
                && row.cells != headings.cells
                && !row.cells[0].starts_with('#')
        };
        self.sheet.rows.iter().filter(is_data)
    }

    pub(super) fn cell(&self, row: &'a Row, field: &str) -> Option<&'a str> {
        let cell = row.cells.get(self.columns.get(field)?.0)?;
        let is_blank = ["n/a", "na", "none", "null", "tbd", "?"]
            .contains(&cell.to_lowercase().as_str())
            || cell.chars().all(|c| "-–—:".contains(c));
        // pandas writes port 12 as 12.0.
        let whole = cell.strip_suffix(".0").filter(|digits| digits.parse::<u32>().is_ok());
        (!is_blank).then_some(whole.unwrap_or(cell))
    }

    /// A number, and perhaps its unit.
    pub(super) fn quantity(&self, row: &'a Row, field: &str) -> Result<Option<String>, String> {
        self.cell(row, field)
            .map(|text| plain_quantity(text, self.sheet.has_semicolons))
            .transpose()
    }

    pub(super) fn unit(&self, field: &str) -> Option<&'static str> {
        self.columns.get(field)?.1
    }

    /// And the fields that more than one column could be.
    fn under(
        sheet: &'a Sheet,
        headings: &'a Row,
        subject: Subject,
        renamings: &[Renaming],
    ) -> (Self, Vec<String>) {
        let (mut columns, mut twice) = (BTreeMap::new(), Vec::new());
        let plain_headings: Vec<String> =
            headings.cells.iter().map(|heading| plain(heading)).collect();
        for (place, heading) in plain_headings.iter().enumerate() {
            let unit = UNITS.iter().find(|(ending, _)| {
                heading.ends_with(ending) && is_quantity(&heading[..heading.len() - ending.len()])
            });
            let renamed = renamings
                .iter()
                .find(|renaming| renaming.heading == *heading)
                .map(|renaming| renaming.field.clone());
            let is_taken = |field: &String| {
                renamings.iter().any(|renaming| {
                    renaming.field == *field && plain_headings.contains(&renaming.heading)
                })
            };
            let typical = || {
                field_of(&heading[..heading.len() - unit.map_or(0, |unit| unit.0.len())], subject)
                    .filter(|field| !is_taken(field))
            };
            if let Some(field) = renamed.or_else(typical) {
                twice.extend(columns.contains_key(&field).then(|| field.clone()));
                columns.entry(field).or_insert((place, unit.map(|unit| unit.1)));
            }
        }
        (Self { sheet, headings, columns }, twice)
    }
}

pub(super) fn plain(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(100).collect()
}

fn is_quantity(heading: &str) -> bool {
    OF_A_LINK[..2].iter().any(|(_, names)| names.contains(&heading))
}

fn field_of(heading: &str, subject: Subject) -> Option<String> {
    let among = |fields: &[(&str, &[&str])], word: &str| {
        fields.iter().find(|(_, names)| names.contains(&word)).map(|(field, _)| (*field).to_owned())
    };
    match subject {
        Subject::Ports => return among(&OF_A_PORT, heading),
        Subject::Devices => {
            return among(&OF_A_DEVICE, heading).or((heading == "type").then(|| "type".to_owned()));
        }
        Subject::Other(columns) => {
            return columns
                .iter()
                .find(|column| plain(column) == heading)
                .map(|&column| column.to_owned());
        }
        Subject::Links => {}
    }
    let of_side = |(side, words): &(&str, &[&str])| {
        let nouns = words
            .iter()
            .flat_map(|word| [heading.strip_prefix(word), heading.strip_suffix(word)])
            .flatten();
        // A bare `1` or `2` is a cell of data, and no heading.
        let mut nouns = nouns.filter(|noun| !noun.is_empty() || heading.parse::<u8>().is_err());
        nouns.find_map(|noun| among(&OF_A_SIDE, noun)).map(|noun| format!("{side}_{noun}"))
    };
    // Beside `peer_device`, a plain `device` is the near end.
    let near_end = || {
        among(&OF_A_SIDE[..2], heading)
            .filter(|_| ["device", "switch", "port", "interface"].contains(&heading))
            .map(|noun| format!("a_{noun}"))
    };
    among(&OF_A_LINK, heading).or_else(|| SIDES.iter().find_map(of_side)).or_else(near_end)
}

impl std::fmt::Display for Renaming {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.field, self.heading)
    }
}

impl FromStr for Renaming {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (field, heading) =
            text.split_once('=').ok_or("write it as FIELD=HEADING, such as a_device=Switch")?;
        let of_sides = SIDES
            .iter()
            .flat_map(|(side, _)| OF_A_SIDE.iter().map(move |(noun, _)| format!("{side}_{noun}")));
        let known: Vec<String> = of_sides
            .chain(OF_A_LINK.iter().chain(&OF_A_DEVICE).map(|(field, _)| (*field).to_owned()))
            .collect();
        if !known.iter().any(|name| name == field.trim()) {
            return Err(unknown("field", field, known.iter().map(String::as_str)));
        }
        Ok(Self { field: field.trim().to_owned(), heading: plain(heading) })
    }
}
