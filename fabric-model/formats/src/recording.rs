//! Reads a recording a line at a time, so that it may be of any length.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use weir_model::{
    input::InputError,
    reading::Snapshot,
    units::{Bytes, Timestamp},
};

const MAX_LINE_LENGTH: Bytes = Bytes::mebibytes(512);
const MEND: &str = "a recording has one snapshot on each line, as `weir collect --json` prints";

pub struct Recording {
    name: String,
    reader: Box<dyn BufRead>,
    line: usize,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        if path == Path::new("-") {
            let reader = Box::new(io::stdin().lock());
            return Ok(Self { name: "standard input".to_owned(), reader, line: 0 });
        }
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => Ok(Self { name, reader: Box::new(BufReader::new(file)), line: 0 }),
            Err(error) => Err(InputError {
                file: name,
                line: None,
                message: format!("cannot be read: {error}"),
            }),
        }
    }

    /// All of it, or what lies from one time up to another, for as long as `take` wants more. It gives notes on the file.
    pub fn play(
        mut self,
        range: Option<(Timestamp, Option<Timestamp>)>,
        mut take: impl FnMut(Snapshot) -> bool,
    ) -> Result<Vec<String>, InputError> {
        let mut notes = Vec::new();
        let (mut last_time, mut is_disordered) = (None, false);
        while let Some(bytes) = self.next_line()? {
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
            if text.is_empty() {
                continue;
            }
            let snapshot: Snapshot = match serde_json::from_slice(text) {
                Ok(snapshot) => snapshot,
                // What a recorder that was killed leaves behind.
                Err(error) if error.is_eof() && last_time.is_some() && self.is_at_end() => {
                    notes.push(
                        self.error("the last line is cut short, and was left out").to_string(),
                    );
                    break;
                }
                Err(error) => return Err(self.error(describe(&error))),
            };
            let time = snapshot.time;
            if last_time.replace(time) > Some(time) && !is_disordered {
                is_disordered = true;
                notes.push(self.error("time steps back here, so rates begin again").to_string());
            }
            let is_within = |(since, until): (_, Option<_>)| {
                since <= time && until.is_none_or(|end| time < end)
            };
            if range.is_none_or(is_within) && !take(snapshot) {
                break;
            }
        }
        self.line = 1;
        last_time.map(|_| notes).ok_or_else(|| self.error(format!("it is empty: {MEND}")))
    }

    fn next_line(&mut self) -> Result<Option<Vec<u8>>, InputError> {
        self.line += 1;
        let mut bytes = Vec::new();
        let read = self.reader.by_ref().take(MAX_LINE_LENGTH.0).read_until(b'\n', &mut bytes);
        match read {
            Err(error) => Err(self.error(format!("cannot be read: {error}"))),
            Ok(length) if length as u64 == MAX_LINE_LENGTH.0 => {
                Err(self.error(format!("the line is longer than {MAX_LINE_LENGTH}: {MEND}")))
            }
            Ok(length) => Ok((length > 0).then_some(bytes)),
        }
    }

    fn is_at_end(&mut self) -> bool {
        let mut rest = self.reader.by_ref().bytes();
        rest.all(|byte| byte.is_ok_and(|byte| byte.is_ascii_whitespace()))
    }

    fn error(&self, message: impl Into<String>) -> InputError {
        InputError { file: self.name.clone(), line: Some(self.line), message: message.into() }
    }
}

/// The parser saw only this line, so the line number that it gives is wrong.
fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let why = text.rsplit_once(" at line ").map_or(text.as_str(), |(why, _)| why);
    format!("{why:.300}: {MEND}")
}
