//! CSV that is safe to open in a spreadsheet.

use weir_model::printable;

/// A cell that a spreadsheet would take for a formula gets an apostrophe before it.
pub fn write<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let inert = |cell: String| {
        let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
        format!("{}{}", if is_formula { "'" } else { "" }, printable(&cell))
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail.
    rows.into_iter().for_each(|row| drop(writer.write_record(row.map(inert))));
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
