//! Rows of text, from CSV or from a workbook.

use std::io::Cursor;

use calamine::{Data, Reader, Xlsx, XlsxError};
use weir_model::input::{InputError, Source};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const MAX_CELLS: usize = 20_000_000;

pub(crate) struct Sheet {
    pub(super) name: String,
    /// None is empty.
    pub(super) rows: Vec<Row>,
    pub(super) has_semicolons: bool,
}

pub(super) struct Row {
    pub(super) line: usize,
    pub(super) cells: Vec<String>,
}

impl Sheet {
    /// One for each delimiter that the text has. Only one of them will have headings that we know.
    pub(crate) fn from_text(source: &Source) -> Result<Vec<Self>, InputError> {
        let text = source.text();
        let split = |delimiter| {
            if text.bytes().filter(|&byte| byte == delimiter || byte == b'\n').count() > MAX_CELLS {
                return Err(source.error(1, format!("it has more than {MAX_CELLS} cells")));
            }
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(delimiter)
                .from_reader(text.as_bytes());
            let rows = reader.records().map_while(Result::ok).map(|record| {
                // The reader counts from the end of the last record, before any blank lines.
                let (line, at) = record
                    .position()
                    .map_or((1, 0), |start| (start.line() as usize, start.byte() as usize));
                let blank = text.as_bytes()[at..].iter().take_while(|&&byte| byte == b'\n').count();
                Row { line: line + blank, cells: record.iter().map(tidy).collect() }
            });
            Ok(Self {
                has_semicolons: delimiter == b';',
                ..Self::new(source.name().to_owned(), rows.collect())
            })
        };
        let start = &text.as_bytes()[..text.len().min(1 << 16)];
        DELIMITERS
            .into_iter()
            .filter(|delimiter| *delimiter == b',' || start.contains(delimiter))
            .map(split)
            .collect()
    }

    /// A cell at a time, since one far-off cell would make the whole range enormous.
    pub(crate) fn from_workbook(file: &str, bytes: Vec<u8>) -> Result<Vec<Self>, InputError> {
        let refuse = |why: String| Source::new(file, "").error(1, why);
        let damaged =
            |error: XlsxError| refuse(format!("this is not a sound xlsx workbook: {error}"));
        let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
        let (mut sheets, mut count) = (Vec::new(), 0);
        for name in workbook.sheet_names() {
            // A chart has a sheet of its own, with no cells.
            let Ok(mut cells) = workbook.worksheet_cells_reader(&name) else { continue };
            let mut rows: Vec<Row> = Vec::new();
            while let Some(cell) = cells.next_cell().map_err(damaged)? {
                let (line, column) =
                    (cell.get_position().0 as usize + 1, cell.get_position().1 as usize);
                let text = match Data::from(cell.get_value().clone()) {
                    Data::DateTime(_) | Data::DateTimeIso(_) => super::DATE.to_owned(),
                    value => tidy(&value.to_string()),
                };
                count += 1 + text.len() / 32;
                if count.saturating_add(column) > MAX_CELLS {
                    return Err(refuse(format!("it has more than {MAX_CELLS} cells")));
                }
                if rows.last().is_none_or(|row| row.line != line) {
                    rows.push(Row { line, cells: Vec::new() });
                }
                if let Some(row) = rows.last_mut().filter(|_| !text.is_empty()) {
                    count += column.saturating_sub(row.cells.len());
                    row.cells.resize(row.cells.len().max(column + 1), String::new());
                    row.cells[column] = text;
                }
            }
            sheets.push(Self::new(format!("{file} (sheet {name})"), rows));
        }
        Ok(sheets)
    }

    pub(super) fn error(&self, line: usize, message: String) -> InputError {
        InputError { file: self.name.clone(), line: Some(line), message }
    }

    fn new(name: String, mut rows: Vec<Row>) -> Self {
        rows.retain(|row| row.cells.iter().any(|cell| !cell.is_empty()));
        Self { name, rows, has_semicolons: false }
    }
}

/// Without the spaces around it, or the quotes that a space after the delimiter leaves in place.
fn tidy(cell: &str) -> String {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}' || c == '\u{feff}');
    let unquoted =
        cell.trim_start_matches('=').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.unwrap_or(cell).trim().replace(['\u{a0}', '\u{202f}'], " ")
}
