//! A table of any other subject.

use weir_model::input::InputError;

use super::{Sheet, Subject, Table, at_start};

pub struct Rows<const N: usize> {
    file: String,
    /// A title or a comment, or else the headings.
    pub first_line: String,
    /// Each with its line.
    pub rows: Vec<(usize, [String; N])>,
}

impl<const N: usize> Rows<N> {
    pub(crate) fn find(
        sheets: &[Sheet],
        columns: &'static [&'static str; N],
    ) -> Result<Self, InputError> {
        let missing = || {
            at_start(
                sheets,
                &format!("a row of headings must name the columns {}", columns.join(", ")),
            )
        };
        let table = Table::find(sheets, Subject::Other(columns), &[])?.ok_or_else(missing)?;
        let cells =
            |row| columns.map(|column| table.cell(row, column).unwrap_or_default().to_owned());
        Ok(Self {
            file: table.sheet.name.clone(),
            first_line: table
                .sheet
                .rows
                .first()
                .map(|row| row.cells.join(", "))
                .unwrap_or_default(),
            rows: table.rows().map(|row| (row.line, cells(row))).collect(),
        })
    }

    pub fn error(&self, line: usize, message: String) -> InputError {
        InputError { file: self.file.clone(), line: Some(line), message }
    }
}
