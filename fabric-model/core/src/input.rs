//! Text that came from outside, and errors that point into it.

use std::fmt;

/// Why a value cannot be used, and how to mend it. [`InputError`] adds where it was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Makes an [`Invalid`] from a format string.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::input::Invalid(format!($($message)*)) };
}

impl From<String> for Invalid {
    fn from(message: String) -> Self {
        Self(message)
    }
}

/// Lets a function that collects reasons as text use `?`.
impl From<Invalid> for String {
    fn from(Invalid(message): Invalid) -> Self {
        message
    }
}

impl From<&str> for Invalid {
    fn from(message: &str) -> Self {
        Self(message.to_owned())
    }
}

/// A fault in an input: where it is, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct InputError {
    pub file: String,
    /// Counted from 1. Absent only when the file could not be read at all.
    pub line: Option<usize>,
    pub message: String,
}

impl InputError {
    /// An error about a whole file or target, which has no line.
    pub fn of(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { file: file.to_string(), line: None, message: message.to_string() }
    }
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
}

/// Says that `word` is not a known `noun`, and offers the nearest one that is.
pub fn unknown<'a>(noun: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Invalid {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let word: String = word.chars().take(100).collect();
    let likeness = |name: &str| {
        let (word, name) = (word.to_lowercase(), name.to_lowercase());
        // Jaro-Winkler does not see two letters swapped in a short word.
        let is_one_slip = word.len() > 2 && strsim::osa_distance(&word, &name) == 1;
        strsim::jaro_winkler(&word, &name).max(if is_one_slip { 0.9 } else { 0.0 })
    };
    let nearest =
        known.iter().rev().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((score, name)) if score >= 0.75 || known.len() > LISTED => {
            invalid!("unknown {noun} `{word}`: did you mean `{name}`?")
        }
        Some(_) => invalid!("unknown {noun} `{word}`: use one of {}", known.join(", ")),
        None => invalid!("unknown {noun} `{word}`"),
    }
}

/// Implements `FromStr` for an enum that derives strum's `Display` and `VariantArray`.
#[macro_export]
macro_rules! parse_by_name {
    ($name:ty, $noun:literal) => {
        impl std::str::FromStr for $name {
            type Err = $crate::input::Invalid;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                $crate::input::find_by_name($noun, word, <Self as strum::VariantArray>::VARIANTS)
            }
        }
    };
}

/// Finds the value that is displayed as `word`, or offers the nearest.
pub fn find_by_name<T: Copy + fmt::Display>(
    noun: &str,
    word: &str,
    all: &[T],
) -> Result<T, Invalid> {
    let names = Vec::from_iter(all.iter().map(T::to_string));
    let found = names.iter().position(|name| name == word).map(|index| all[index]);
    found.ok_or_else(|| unknown(noun, word, names.iter().map(String::as_str)))
}
