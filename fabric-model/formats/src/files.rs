//! Reads files whole, within a limit, as text.

use std::{fs::File, io::Read, path::Path};

use weir_model::{
    input::{InputError, Invalid, Source},
    invalid,
    units::Bytes,
};

/// The largest file that we read whole.
const MAX_FILE: Bytes = Bytes::mebibytes(256);

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> Result<Source, InputError> {
    decode(path.display().to_string(), &read_bytes(path)?)
}

/// Reads what a device printed, in which a description may be in any encoding.
pub fn read_lossy(path: &Path) -> Result<Source, InputError> {
    let bytes = read_bytes(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Source::new(path.display().to_string(), with_unix_line_ends(&text)))
}

pub fn decode(name: String, bytes: &[u8]) -> Result<Source, InputError> {
    let text = to_text(&name, bytes)?;
    Ok(Source::new(name, with_unix_line_ends(&text)))
}

/// A password or a key, exactly as it was saved, but for the end of its line.
pub fn read_secret(path: &Path) -> Result<String, InputError> {
    let text = to_text(&path.display().to_string(), &read_bytes(path)?)?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

/// From UTF-8, or from UTF-16 with a byte-order mark.
fn to_text(file: &str, bytes: &[u8]) -> Result<String, InputError> {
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

/// Tells the HPCC text formats, which open with a count, from YAML.
pub(crate) fn starts_with_number(source: &Source) -> bool {
    let first = source.content_lines().next();
    first.is_some_and(|(_, line)| line.starts_with(|c: char| c.is_ascii_digit()))
}

/// Parses one column of a line of text, or says what it should have held.
pub(crate) fn column<T: std::str::FromStr>(word: &str, expected: &str) -> Result<T, Invalid> {
    word.parse().map_err(|_| invalid!("`{word}` is not {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Source, InputError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_text(file.path())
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
        let error = read_text(Path::new("/dev/zero")).unwrap_err();
        assert!(error.message.contains("256MiB"), "{error}");
    }
}
