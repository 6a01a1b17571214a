//! Where each of our counters comes from, by a device's own names.

use serde::Deserialize;
use weir_model::{
    counters::{Behaviour, Counter, Key},
    headroom::QUANTUM,
    units::{BitRate, Bytes, Nanos},
    yaml::{Text, Words},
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
        fetch: impl Fn(&str) -> Result<Option<S>, String>,
    ) -> Result<Option<u64>, String> {
        let mut sum = 0u64;
        for source in &self.from {
            let Some(text) = fetch(source)? else { return Ok(None) };
            let text = text.as_ref();
            let bad = || format!("{source} holds {text:.40?}");
            if let Some(unit) = self.unit.filter(|unit| unit.is_measurement()) {
                return text.parse().map(|value| unit.measure(value)).map_err(|_| bad());
            }
            let as_word =
                || self.words.iter().position(|word| word == text).map(|place| place as u64);
            sum = sum.wrapping_add(text.parse().ok().or_else(as_word).ok_or_else(bad)?);
        }
        Ok(self.convert(sum, speed))
    }

    /// Drivers give all ones for a counter that they could not read.
    pub fn convert(&self, raw: u64, speed: Option<BitRate>) -> Option<u64> {
        let raw = Some(raw).filter(|&raw| raw != u64::MAX)?;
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

    /// Without a speed, quanta are no time that we could give.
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

    /// In nanowatts, microamperes or millikelvins. What no optic could show is a placeholder.
    pub fn measure(self, value: f64) -> Option<u64> {
        let (ours, most) = match self {
            Self::Dbm => (1e6 * 10f64.powf(value / 10.0), 1e9),
            Self::Watts => (1e9 * value, 1e9),
            Self::Amperes => (1e6 * value, 1e7),
            Self::Milliamperes => (1e3 * value, 1e7),
            Self::Celsius => (1e3 * (value + 273.15), 5e5),
            _ => return None,
        };
        (0.0..=most).contains(&ours).then(|| ours.round() as u64)
    }
}
