//! Text that came from outside, and errors that point into it.

use std::{fmt, fs::File, io::Read, path::Path};

use crate::units::Bytes;

/// The largest file that we read whole.
const MAX_FILE: Bytes = Bytes::mebibytes(256);

/// A fault in an input: where it is, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    pub file: String,
    /// Counted from 1. Absent only when the file could not be read at all.
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

/// A file's text, with the name to call it by.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// Reads UTF-8, or UTF-16 with a byte-order mark.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::decode(path.display().to_string(), &read_bytes(path)?)
    }

    /// For what a device printed, in which a description may be in any encoding.
    pub fn read_lossy(path: &Path) -> Result<Self, InputError> {
        let bytes = read_bytes(path)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self::new(path.display().to_string(), with_unix_line_ends(&text)))
    }

    pub fn decode(name: String, bytes: &[u8]) -> Result<Self, InputError> {
        let text = decode(&name, bytes)?;
        Ok(Self::new(name, with_unix_line_ends(&text)))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn error(&self, line: usize, message: impl fmt::Display) -> InputError {
        InputError { file: self.name.clone(), line: Some(line), message: message.to_string() }
    }

    /// The lines that hold something, without `#` comments, each with its number.
    pub fn content_lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.text.lines().zip(1..).filter_map(|(line, number)| {
            let content = line.split('#').next().unwrap_or_default().trim();
            (!content.is_empty()).then_some((number, content))
        })
    }

    /// Tells the HPCC text formats, which open with a count, from YAML.
    pub(crate) fn starts_with_number(&self) -> bool {
        let first = self.content_lines().next();
        first.is_some_and(|(_, line)| line.starts_with(|c: char| c.is_ascii_digit()))
    }
}

/// A password or a key, exactly as it was saved, but for the end of its line.
pub fn read_secret(path: &Path) -> Result<String, InputError> {
    let text = decode(&path.display().to_string(), &read_bytes(path)?)?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

/// From UTF-8, or from UTF-16 with a byte-order mark.
fn decode(file: &str, bytes: &[u8]) -> Result<String, InputError> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    if had_errors {
        let sound = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER));
        let why = "this is not UTF-8 text: save it as UTF-8";
        return Err(Source::new(file, "").error(sound.count() + 1, why));
    }
    Ok(text.into_owned())
}

fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, InputError> {
    let unreadable = |message| InputError { file: path.display().to_string(), line: None, message };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE.0 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_FILE.0 {
        return Err(unreadable(format!("is larger than the limit of {MAX_FILE}")));
    }
    Ok(bytes)
}

/// Says that `word` is not a known `noun`, and offers the nearest one that is.
pub fn unknown<'a>(noun: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let word: String = word.chars().take(100).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&word.to_lowercase(), &name.to_lowercase());
    let nearest =
        known.iter().rev().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((score, name)) if score >= 0.75 || known.len() > LISTED => {
            format!("unknown {noun} `{word}`: did you mean `{name}`?")
        }
        Some(_) => format!("unknown {noun} `{word}`: use one of {}", known.join(", ")),
        None => format!("unknown {noun} `{word}`"),
    }
}

/// Parses one column of a line of text, or says what it should have held.
pub(crate) fn column<T: std::str::FromStr>(word: &str, expected: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("`{word}` is not {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Source, InputError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Source::read(file.path())
    }

    #[test]
    fn reads_files_saved_on_windows() {
        assert_eq!(read(b"\xef\xbb\xbfa\r\nb").unwrap().text(), "a\nb");
        assert_eq!(read(b"\xff\xfea\0\r\0\n\0b\0").unwrap().text(), "a\nb");
    }

    #[test]
    fn names_the_line_that_is_not_text() {
        assert_eq!(read(b"fine\ncaf\xe9\n").unwrap_err().line, Some(2));
    }

    #[test]
    fn a_secret_loses_only_the_end_of_its_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff} a\u{a0}b\rc \r\n").unwrap();
        assert_eq!(read_secret(file.path()).unwrap(), " a\u{a0}b\rc ");
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = Source::read(Path::new("/dev/zero")).unwrap_err();
        assert!(error.message.contains("256MiB"), "{error}");
    }
}
