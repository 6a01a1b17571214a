//! Where each of our counters comes from, by a device's own names.

use serde::Deserialize;
use weir_formats::yaml::{Text, Words};
use weir_model::{
    counters::{Behaviour, Counter, Key},
    headroom::QUANTUM,
    input::Invalid,
    placeholders::is_count,
    units::{BitRate, Bytes, Nanos},
};

/// Where a counter is given twice, the first that the device has is used.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<Written>")]
pub struct Rules(pub Vec<Rule>);

#[derive(Clone, Debug)]
pub struct Rule {
    pub key: Key,
    /// Summed, and absent unless all are there.
    pub from: Vec<String>,
    pub group: Option<String>,
    unit: Option<Unit>,
    words: Vec<String>,
    bits: Option<u8>,
    saturates: bool,
}

/// A name with `{priority}`, `{lane}` or `{bin}` in it makes a rule for each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    counter: Text<Counter>,
    from: Words,
    unit: Option<Unit>,
    /// For a state given as text: each word stands for its place in the list.
    #[serde(default)]
    words: Vec<String>,
    bits: Option<u8>,
    #[serde(default)]
    saturates: bool,
    group: Option<String>,
}

/// What a device counts in, where that is not our unit.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// Of four bytes.
    Words,
    Us,
    Ms,
    /// Of 512 bit times.
    Quanta,
    /// Two of them are one of ours.
    Halves,
    /// The rest are measurements, and may have fractions.
    Dbm,
    Watts,
    Amperes,
    Milliamperes,
    Celsius,
}

impl From<Vec<Written>> for Rules {
    fn from(written: Vec<Written>) -> Self {
        let mut rules = Vec::new();
        for Written {
            counter: Text(counter),
            from: Words(from),
            unit,
            words,
            bits,
            saturates,
            group,
        } in written
        {
            let whole = Rule { key: counter.of_port(), from, group, unit, words, bits, saturates };
            if !whole.from.iter().any(|name| name.contains('{')) {
                rules.push(whole);
                continue;
            }
            rules.extend((0..counter.axis().length()).map(|index| {
                // Devices number their lanes from 1.
                let places = [("{priority}", index), ("{bin}", index), ("{lane}", index + 1)];
                let fill = |name: &String| {
                    places.iter().fold(name.clone(), |name, (mark, number)| {
                        name.replace(mark, &number.to_string())
                    })
                };
                Rule {
                    key: counter.at(index),
                    from: whole.from.iter().map(fill).collect(),
                    ..whole.clone()
                }
            }));
        }
        Self(rules)
    }
}

impl Rule {
    /// The counter in our units. `fetch` gives a source's text, or nothing if the device lacks it.
    pub fn read<S: AsRef<str>>(
        &self,
        speed: Option<BitRate>,
        fetch: impl Fn(&str) -> Result<Option<S>, Invalid>,
    ) -> Result<Option<u64>, Invalid> {
        let mut sum = 0u64;
        for source in &self.from {
            let Some(text) = fetch(source)? else { return Ok(None) };
            let text = text.as_ref();
            let bad = || format!("{source} holds {text:.40?}");
            if let Some(unit) = self.unit.filter(|unit| unit.is_measurement()) {
                return text
                    .parse()
                    .map(|value| unit.measure(value))
                    .map_err(|_| bad())
                    .map_err(Invalid);
            }
            let as_word =
                || self.words.iter().position(|word| word == text).map(|place| place as u64);
            let part = text.parse().ok().or_else(as_word).ok_or_else(bad)?;
            if !is_count(&part) {
                return Ok(None);
            }
            sum = sum.wrapping_add(part);
        }
        Ok(self.convert(sum, speed))
    }

    pub fn convert(&self, raw: u64, speed: Option<BitRate>) -> Option<u64> {
        let raw = Some(raw).filter(is_count)?;
        self.unit.map_or(Some(raw), |unit| unit.count(raw, speed))
    }

    pub fn behaviour(&self, refresh: Option<Nanos>) -> Behaviour {
        Behaviour { refresh, bits: self.bits, saturates: self.saturates }
    }
}

impl Unit {
    pub fn is_measurement(self) -> bool {
        !matches!(self, Self::Words | Self::Us | Self::Ms | Self::Quanta | Self::Halves)
    }

    /// Converts a raw count to the counter's unit. Pause quanta need the port's speed.
    pub fn count(self, raw: u64, speed: Option<BitRate>) -> Option<u64> {
        match self {
            Self::Words => raw.checked_mul(4),
            Self::Halves => Some(raw / 2),
            Self::Us => raw.checked_mul(1000),
            Self::Ms => raw.checked_mul(1_000_000),
            Self::Quanta => Some(speed?.time_for(Bytes(raw.checked_mul(QUANTUM.0)?)).0),
            _ => self.measure(raw as f64),
        }
    }

    /// Converts an optic's value to a number in nanowatts, microamperes or millikelvins. What no optic could show is a
    /// placeholder.
    pub fn measure(self, value: f64) -> Option<u64> {
        // A module gives all ones for what it does not measure: 6.5535 mW, or 131.07 mA.
        let (power, bias) = ((0.0..=1e8, 6.54e6..6.56e6), (0.0..=1e6, 131_000.0..131_100.0));
        let (ours, (possible, all_ones)) = match self {
            Self::Dbm => (1e6 * 10f64.powf(value / 10.0), power),
            Self::Watts => (1e9 * value, power),
            Self::Amperes => (1e6 * value, bias),
            Self::Milliamperes => (1e3 * value, bias),
            Self::Celsius if (-60.0..=125.0).contains(&value) => {
                return Some((1e3 * (value + 273.15)).round() as u64);
            }
            _ => return None,
        };
        (possible.contains(&ours) && !all_ones.contains(&ours)).then(|| ours.round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_no_module_could_measure_is_unknown() {
        use Unit::*;
        let placeholders = [
            (Celsius, 127.996),
            (Celsius, -128.0),
            (Celsius, 255.0),
            (Celsius, -273.15),
            (Dbm, 8.16),
            (Dbm, 99.0),
            (Dbm, f64::NAN),
            (Watts, 0.006_553_5),
            (Watts, -1.0),
            (Milliamperes, 131.07),
            (Amperes, 2.0),
        ];
        assert_eq!(placeholders.map(|(unit, value)| unit.measure(value)), [None; 11]);
        let readings = [(Celsius, 90.0), (Dbm, -20.0), (Milliamperes, 250.0)];
        assert_eq!(
            readings.map(|(unit, value)| unit.measure(value)),
            [363_150, 10_000, 250_000].map(Some)
        );
    }

    #[test]
    fn a_sum_with_a_placeholder_in_it_is_unknown() {
        let Rules(rules) =
            serde_json::from_str(r#"[{"counter": "drops", "from": ["a", "b"]}]"#).unwrap();
        let read = |b: u64| {
            rules[0].read(None, |name| Ok(Some(if name == "a" { 5 } else { b }.to_string())))
        };
        let tops = [u64::MAX, i64::MAX as u64, u32::MAX.into()];
        assert_eq!((read(2), tops.map(read)), (Ok(Some(7)), [Ok(None), Ok(None), Ok(None)]));
    }
}
