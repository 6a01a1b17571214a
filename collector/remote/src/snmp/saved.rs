//! A walk that was saved to a file: net-snmp's output with numeric OIDs, or snmpsim's `.snmprec`.

use std::collections::BTreeMap;

use weir_model::{
    fleet::DeviceError,
    input::{InputError, Source},
};

use super::{Agent, Oid, Rows, Value, value::parse_oid};

const ADVICE: &str = "save it with `snmpbulkwalk -On -v2c -c COMMUNITY HOST .1`";

pub struct SavedWalk(BTreeMap<Oid, Value>);

impl SavedWalk {
    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let mut values = BTreeMap::new();
        let mut lines = source.text().lines().zip(1..).peekable();
        while let Some((line, number)) = lines.next() {
            let recorded = line
                .split_once('|')
                .and_then(|(oid, rest)| Some((parse_oid(oid)?, rest.split_once('|')?)));
            let entry = match (recorded, walked(line)) {
                (Some((oid, (tag, text))), _) => {
                    recorded_value(tag, text).map(|value| (oid, value))
                }
                (_, Some((name, text))) => {
                    let oid = parse_oid(name).ok_or_else(|| {
                        source.error(number, format!("`{name:.60}` is not a numeric OID: {ADVICE}"))
                    })?;
                    // Text and long hex strings run on over several lines.
                    let mut text = text.to_owned();
                    while let Some((more, _)) =
                        lines.next_if(|(next, _)| is_unfinished(&text, next))
                    {
                        text.extend(["\n", more]);
                    }
                    walked_value(&text).map(|value| (oid, value))
                }
                // A prompt, a banner, or the tool's last words.
                _ => continue,
            };
            let (oid, value) =
                entry.ok_or_else(|| source.error(number, "this value does not fit its type"))?;
            if value != Value::Nothing {
                values.insert(oid, value);
            }
        }
        if values.is_empty() {
            return Err(source.error(1, format!("there is no `OID = TYPE: VALUE` line: {ADVICE}")));
        }
        Ok(Self(values))
    }
}

impl Agent for SavedWalk {
    async fn get(&self, oids: &[&[u32]]) -> Result<Vec<Value>, DeviceError> {
        Ok(oids.iter().map(|&oid| self.0.get(oid).cloned().unwrap_or(Value::Nothing)).collect())
    }

    async fn walk(&self, column: &[u32], _: Option<usize>) -> Result<Rows, DeviceError> {
        let onward = self.0.range(column.to_vec()..);
        Ok(onward
            .map_while(|(oid, value)| Some((oid.strip_prefix(column)?.to_vec(), value.clone())))
            .collect())
    }
}

fn walked(line: &str) -> Option<(&str, &str)> {
    let (name, text) = line.trim_start().split_once(" = ")?;
    (parse_oid(name).is_some_and(|oid| oid.len() > 2)
        || (name.contains("::") && !name.contains(' ')))
    .then_some((name, text))
}

fn is_unfinished(text: &str, next: &str) -> bool {
    let is_hex = || {
        next.split_whitespace().all(|pair| pair.len() == 2 && u8::from_str_radix(pair, 16).is_ok())
    };
    let is_open =
        || text.starts_with("STRING: \"") && (text.len() == 9 || !text.trim_end().ends_with('"'));
    walked(next).is_none() && (is_open() || (text.starts_with("Hex-STRING") && is_hex()))
}

fn walked_value(text: &str) -> Option<Value> {
    let text = text
        .split_once("): ")
        .filter(|_| text.starts_with("Wrong Type"))
        .map_or(text, |(_, rest)| rest);
    let Some((kind, value)) = text.split_once(':').map(|(kind, value)| (kind, value.trim())) else {
        return Some(if text.trim() == "\"\"" { Value::Bytes(Vec::new()) } else { Value::Nothing });
    };
    // A number may be in brackets after its name, or have a unit after it.
    let number = value
        .split_once('(')
        .map_or(value, |(_, inner)| inner)
        .split([')', ' '])
        .next()
        .unwrap_or_default();
    match kind {
        "Counter32" => number.parse().ok().map(Value::Counter32),
        "Counter64" => number.parse().ok().map(Value::Counter64),
        "INTEGER" | "Gauge32" | "Unsigned32" | "Timeticks" => {
            number.parse().ok().map(Value::Number)
        }
        "STRING" => Some(Value::Bytes(
            value.trim_matches('"').replace("\\\"", "\"").replace("\\\\", "\\").into_bytes(),
        )),
        "Hex-STRING" => hex(&value.split_whitespace().collect::<String>()).map(Value::Bytes),
        "OID" => Some(parse_oid(value).map_or(Value::Nothing, Value::Oid)),
        _ => Some(Value::Nothing),
    }
}

/// The tags are BER's. An `x` after one means that the value is in hex.
fn recorded_value(tag: &str, text: &str) -> Option<Value> {
    match tag {
        "65" => text.trim().parse().ok().map(Value::Counter32),
        "70" => text.trim().parse().ok().map(Value::Counter64),
        "2" | "66" | "67" => text.trim().parse().ok().map(Value::Number),
        "4" => Some(Value::Bytes(text.into())),
        "4x" => hex(text.trim()).map(Value::Bytes),
        "6" => parse_oid(text).map(Value::Oid),
        _ => Some(Value::Nothing),
    }
}

fn hex(digits: &str) -> Option<Vec<u8>> {
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok())
        .collect()
}
