//! SNMP's values, as far as we tell them apart.

use weir_model::port_names::plain_mac;

pub type Oid = Vec<u32>;
/// What follows the column's OID, and the value there, in order.
pub type Rows = Vec<(Oid, Value)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Counter32(u32),
    Counter64(u64),
    /// An integer, a gauge or a time.
    Number(i64),
    Bytes(Vec<u8>),
    Oid(Oid),
    Nothing,
}

impl Value {
    pub(crate) fn count(&self) -> Option<u64> {
        match *self {
            Self::Counter32(count) => Some(count.into()),
            Self::Counter64(count) => Some(count),
            Self::Number(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub(super) fn number(&self) -> Option<f64> {
        if let Self::Number(number) = *self {
            Some(number as f64)
        } else {
            self.count().map(|count| count as f64)
        }
    }

    /// Agents pad with NULs, and some add quotation marks.
    pub(crate) fn text(&self) -> Option<String> {
        let Self::Bytes(bytes) = self else { return None };
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
        Some(text.trim_matches(|c: char| c == '\0' || c == '"' || c.is_whitespace()).to_owned())
            .filter(|text| !text.is_empty())
    }

    /// It may come as six bytes, or as text.
    pub(super) fn mac(&self) -> Option<String> {
        match self {
            Self::Bytes(bytes) if bytes.len() == 6 => plain_mac(&hex::encode(bytes)),
            _ => plain_mac(&self.text()?),
        }
    }
}

pub(super) fn at<'a>(rows: &'a Rows, index: &[u32]) -> Option<&'a Value> {
    rows.binary_search_by(|(found, _)| found[..].cmp(index)).ok().map(|place| &rows[place].1)
}

/// Like [`at`], for a column that probably has this index in the same place as its sibling.
pub(super) fn near<'a>(rows: &'a Rows, place: usize, index: &[u32]) -> Option<&'a Value> {
    rows.get(place)
        .filter(|(found, _)| found == index)
        .map(|(_, value)| value)
        .or_else(|| at(rows, index))
}

pub(super) fn parse_oid(text: &str) -> Option<Oid> {
    let text = text.trim().trim_start_matches('.');
    text.split('.').map(|arc| if arc == "iso" { Some(1) } else { arc.parse().ok() }).collect()
}
