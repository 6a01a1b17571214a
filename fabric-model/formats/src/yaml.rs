//! Strict reading of the YAML that people write, with the line of every fault.

use std::{borrow::Cow, fmt, marker::PhantomData, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned},
};
use serde_saphyr::{Error, Spanned};
use weir_model::{
    hostlist::as_one_input,
    input::{InputError, Invalid, Source, unknown},
    invalid,
};

pub use serde_saphyr::FlowMap;

/// Enough for a million links.
const MAX_NODES: usize = 12_000_000;
/// A file is read again for each number that is in quotes, up to so many bytes in all.
const MAX_REREAD_BYTES: usize = 16 << 20;

/// Reads one document. `expected` says what belongs in the file, should it be empty.
pub fn parse<T: DeserializeOwned>(source: &Source, expected: &str) -> Result<T, InputError> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: 256 << 20,
        },
    };
    if source.content_lines().all(|(_, line)| matches!(line, "---" | "...")) {
        return Err(source.error(1, format!("the file is empty: it needs {expected}")));
    }
    // What is pasted from a web page is indented with no-break spaces.
    let (mut text, mut reread) = (source.text().replace('\u{a0}', " "), 0);
    loop {
        let error =
            match as_one_input(|| serde_saphyr::from_str_with_options(&text, options.clone())) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
        reread += text.len();
        match unquoted(&text, &error).filter(|_| reread < MAX_REREAD_BYTES) {
            Some(mended) => text = mended,
            None => {
                let line = error.location().map_or(1, |location| location.line().max(1));
                return Err(source.error(line as usize, describe(&error, expected)));
            }
        }
    }
}

/// Templates put quotes around every value, and the parser takes those for text whatever is wanted.
fn unquoted(text: &str, error: &Error) -> Option<String> {
    let (Error::InvalidScalar { location, .. } | Error::InvalidBooleanStrict { location }) =
        error.original_error()
    else {
        return None;
    };
    let lines_before = text.split_inclusive('\n').take((location.line() as usize).checked_sub(1)?);
    let line_start: usize = lines_before.map(str::len).sum();
    let (offset, quote) =
        text[line_start..].char_indices().nth((location.column() as usize).checked_sub(1)?)?;
    let (before, rest) = text.split_at(line_start + offset);
    let (value, after) = rest.strip_prefix(['"', '\''])?.split_once(quote)?;
    let is_typed = value.parse::<f64>().is_ok_and(f64::is_finite) || value.parse::<bool>().is_ok();
    is_typed.then(|| format!("{before}{value}{after}"))
}

fn describe(error: &Error, expected: &str) -> String {
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => {
            unknown("key", field, expected.iter().copied()).into()
        }
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            unknown("value", variant, expected.iter().copied()).into()
        }
        Error::InvalidScalar { ty, .. } if ty.starts_with('f') => {
            "expected a number, without quotes or a unit".into()
        }
        Error::InvalidScalar { ty, .. } if ty.starts_with(['u', 'i']) => {
            let bits = ty
                .strip_prefix('u')
                .and_then(|bits| bits.parse::<u32>().ok())
                .filter(|&bits| bits < 64);
            let range =
                bits.map(|bits| format!(" up to {}", (1u64 << bits) - 1)).unwrap_or_default();
            format!("expected a whole number{range}, without quotes, a sign or a unit")
        }
        Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
        Error::Unexpected { expected: "mapping start", location } if location.column() == 1 => {
            format!("the file needs {expected}")
        }
        Error::Unexpected { expected: "mapping start", .. } => "expected `key: value` pairs".into(),
        Error::Unexpected { expected: "sequence start", .. } => "expected a list".into(),
        other => {
            let text = other.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message);
            text.replace(
                "null is not allowed here",
                "a key has no value: give one, or remove the key",
            )
        }
    }
}

pub trait ToYaml {
    fn to_yaml(&self) -> String;
}

/// Writes a value that holds only text, numbers, lists and maps.
pub fn to_string(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).unwrap_or_default()
}

/// A string as a YAML scalar, quoted unless it is plainly a word.
pub fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if is_word { text.to_owned() } else { json(&text) }
}

/// JSON that reads back as it was, since what a reader would take for a space or a line's end is escaped.
pub fn json(value: &impl Serialize) -> String {
    let is_unseen = |c: char| {
        (c.is_whitespace() && c != ' ') || c.is_control() || "\u{feff}\u{fffe}\u{ffff}".contains(c)
    };
    let escaped =
        |c: char| if is_unseen(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    let text = serde_json::json!(value).to_string();
    if text.contains(is_unseen) { text.chars().map(escaped).collect() } else { text }
}

/// A value and the line on which it was written.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub line: usize,
    pub value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { line: referenced.line().max(1) as usize, value })
    }
}

/// A scalar that is read through `FromStr`, as quantities and hostlists are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<T>(pub T);

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Visitor<T> {
            type Value = Text<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a single value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Text<T>, E> {
                text.parse().map(Text).map_err(E::custom)
            }
        }

        deserializer.deserialize_string(Visitor(PhantomData))
    }
}

/// A list that may be written as its one item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words(pub Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Words;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name or a list of names")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Words, E> {
                Ok(Words(vec![word.to_owned()]))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Words, E> {
                Ok(Words(vec![number.to_string()]))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Words, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Words)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

/// The `version` key of our own files. Only 1 exists, and it is assumed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Version;

impl FromStr for Version {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text {
            "1" => Ok(Self),
            _ => Err(invalid!("this Weir reads `version: 1`, not `{text}`: upgrade Weir")),
        }
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Text::deserialize(deserializer).map(|version| version.0)
    }
}

/// For the reference, which shows each key's own description and the keys of what it holds.
macro_rules! schema_as {
    ($([$($generics:tt)*] $wrapper:ty => $inner:ty;)*) => {$(
        impl<$($generics)*> JsonSchema for $wrapper {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                <$inner>::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                generator.subschema_for::<$inner>()
            }
        }
    )*};
}

schema_as! {
    [T: JsonSchema] Located<T> => T;
    [T] Text<T> => String;
    [] Words => Vec<String>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Job {
        name: String,
        steps: u32,
        share: f64,
        on: bool,
    }

    #[test]
    fn a_number_may_be_in_quotes_and_a_wrong_one_is_explained() {
        let read = |steps: &str| {
            let text = format!("# é\n{{name: \"7é\", steps: {steps}, share: '0.5', on: \"true\"}}");
            parse::<Job>(&Source::new("job", text), "").map_err(|error| error.to_string())
        };
        assert_eq!(read("\"2\""), Ok(Job { name: "7é".into(), steps: 2, share: 0.5, on: true }));
        for steps in ["\"2.5\"", "two", "-1", "5000000000"] {
            assert!(
                read(steps)
                    .unwrap_err()
                    .starts_with("job:2: expected a whole number up to 4294967295"),
                "{steps}"
            );
        }
    }
}
