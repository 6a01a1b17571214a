//! Everything that is printed. Text from devices and files never reaches the terminal raw.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use comfy_table::{CellAlignment, presets};
use serde::Serialize;
use weir_api::Exit;
pub(crate) use weir_app::files::save;

pub(crate) use weir_formats::csv::write as csv;
pub(crate) use weir_model::{count, printable};

/// Stands for what is not known, which is not the same as zero.
pub(crate) const UNKNOWN: &str = "-";

pub(crate) fn print(text: impl Display) {
    let lines: Vec<String> = text.to_string().lines().map(printable).collect();
    emit(&lines.join("\n"));
}

pub(crate) fn print_json(value: &impl Serialize) {
    emit(&serde_json::to_string(value).unwrap_or_default());
}

pub(crate) fn print_csv<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    csv(rows).strip_suffix('\n').into_iter().for_each(emit);
}

/// Writes a note to standard error, as `label: text`.
pub(crate) fn note(label: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{label}: {}", printable(text));
}

/// Results are printed only after the work that must not be cut short, so it is safe to end here.
fn emit(text: &str) {
    match writeln!(io::stdout(), "{text}") {
        Ok(()) => {}
        // As a shell reports a program that SIGPIPE ended.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(141),
        Err(error) => {
            note("error", &format!("the result cannot be written: {error}"));
            std::process::exit(Exit::Incomplete as i32);
        }
    }
}

/// A heading that starts with `>` is set to the right, as its column is.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if heading.starts_with('>') {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table.trim_fmt()
}

pub(crate) fn or_unknown(value: Option<impl Display>) -> String {
    value.map_or(UNKNOWN.to_owned(), |value| value.to_string())
}
