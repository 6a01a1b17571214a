//! Flat columns of counters. What a device does not count is absent, never zero.

use std::{cmp::Ordering, collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::counters::{Counter, Key};

/// Values by counter and port. Copies share their values until one is changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns<T>(Arc<BTreeMap<Key, Column<T>>>);

/// It ends with its last value, so two with the same values are equal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column<T> {
    values: Vec<T>,
    /// A bit for each port. The first word is apart, to save most devices an allocation.
    present: u64,
    more_present: Vec<u64>,
}

impl<T: Copy + Default> Columns<T> {
    pub fn get(&self, key: Key, port: usize) -> Option<T> {
        self.0.get(&key)?.get(port)
    }

    pub fn set(&mut self, key: Key, port: usize, value: T) {
        Arc::make_mut(&mut self.0).entry(key).or_default().set(port, value);
    }

    pub fn column(&self, key: Key) -> Option<&Column<T>> {
        self.0.get(&key)
    }

    /// The columns, by counter, and within it by index.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &Column<T>)> {
        self.0.iter().map(|(&key, column)| (key, column))
    }

    /// The whole port's column, if there is one, and then each index's.
    pub fn of_counter(&self, counter: Counter) -> impl Iterator<Item = (Key, &Column<T>)> {
        self.0.range(counter.of_port()..=counter.at(u8::MAX)).map(|(&key, column)| (key, column))
    }

    /// Everything that is known of one port.
    pub fn of_port(&self, port: usize) -> impl Iterator<Item = (Key, T)> {
        self.iter().filter_map(move |(key, column)| Some((key, column.get(port)?)))
    }

    /// How many values there is room for.
    pub fn cells(&self) -> usize {
        self.0.values().map(|column| column.values.len()).sum()
    }

    /// These ports alone, in this order.
    pub fn select(&self, ports: &[usize]) -> Self {
        self.iter()
            .map(|(key, column)| (key, ports.iter().map(|&port| column.get(port)).collect()))
            .collect()
    }

    fn combine(&self, counter: Counter, port: usize, add: fn(T, T) -> T) -> Option<T> {
        let parts =
            || self.of_counter(counter).filter_map(|(_, column)| column.get(port)).reduce(add);
        self.get(counter.of_port(), port).or_else(parts)
    }
}

impl Columns<u64> {
    /// The port's own counter, or else the sum over the priorities that keep it.
    pub fn total(&self, counter: Counter, port: usize) -> Option<u64> {
        self.combine(counter, port, u64::saturating_add)
    }
}

impl Columns<f64> {
    /// The port's own rate, or else the sum over the priorities that have one.
    pub fn total(&self, counter: Counter, port: usize) -> Option<f64> {
        self.combine(counter, port, |a, b| a + b)
    }

    /// The port's own rate, or else the highest of its priorities'.
    pub fn highest(&self, counter: Counter, port: usize) -> Option<f64> {
        self.combine(counter, port, f64::max)
    }
}

impl<T> FromIterator<(Key, Column<T>)> for Columns<T> {
    fn from_iter<I: IntoIterator<Item = (Key, Column<T>)>>(columns: I) -> Self {
        Self(Arc::new(
            columns.into_iter().filter(|(_, column)| !column.values.is_empty()).collect(),
        ))
    }
}

impl<T: Copy + Default> Column<T> {
    pub fn with_capacity(ports: usize) -> Self {
        Self { values: Vec::with_capacity(ports), present: 0, more_present: Vec::new() }
    }

    #[inline]
    pub fn get(&self, port: usize) -> Option<T> {
        let value = *self.values.get(port)?;
        let word = if port < 64 { self.present } else { self.more_present[port / 64 - 1] };
        (word >> (port % 64) & 1 == 1).then_some(value)
    }

    #[inline]
    pub fn set(&mut self, port: usize, value: T) {
        match self.values.len().cmp(&port) {
            Ordering::Equal => self.values.push(value),
            Ordering::Greater => self.values[port] = value,
            Ordering::Less => {
                self.values.resize(port, T::default());
                self.values.push(value);
            }
        }
        if self.more_present.len() < port / 64 {
            self.more_present.resize(port / 64, 0);
        }
        *(if port < 64 { &mut self.present } else { &mut self.more_present[port / 64 - 1] }) |=
            1 << (port % 64);
    }

    /// Up to the last port that has a value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<T>> {
        (0..self.values.len()).map(|port| self.get(port))
    }

    /// The ports that have a value, with it.
    pub fn values(&self) -> impl Iterator<Item = (usize, T)> {
        self.iter().enumerate().filter_map(|(port, value)| Some((port, value?)))
    }
}

impl<T: Copy + Default> FromIterator<Option<T>> for Column<T> {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(values: I) -> Self {
        let values = values.into_iter();
        let mut column = Self::with_capacity(values.size_hint().0);
        values
            .enumerate()
            .filter_map(|(port, value)| Some((port, value?)))
            .for_each(|(port, value)| column.set(port, value));
        column
    }
}

/// As `{"rx_bytes": [1, null, 3]}`.
impl Serialize for Columns<u64> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, column)| (key.to_string(), column)))
    }
}

impl Serialize for Column<u64> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// Passes over the counters that a later version has added.
impl<'de> Deserialize<'de> for Columns<u64> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Columns<u64>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of counts for each counter")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut columns, mut ports) = (Vec::new(), 0);
                while let Some(name) = map.next_key::<String>()? {
                    match Key::named(&name) {
                        Some(key) => {
                            let column = map.next_value_seed(Column::with_capacity(ports))?;
                            ports = column.values.len();
                            columns.push((key, column));
                        }
                        None => drop(map.next_value::<de::IgnoredAny>()?),
                    }
                }
                Ok(columns.into_iter().collect())
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

/// Fills an empty column that has been given room, so that reading it takes one allocation.
impl<'de> de::DeserializeSeed<'de> for Column<u64> {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        struct Visitor(Column<u64>);

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Column<u64>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of counts")
            }

            fn visit_seq<A: de::SeqAccess<'de>>(
                self,
                mut list: A,
            ) -> Result<Self::Value, A::Error> {
                let (Self(mut column), mut port) = (self, 0);
                while let Some(value) = list.next_element::<Option<u64>>()? {
                    value.into_iter().for_each(|value| column.set(port, value));
                    port += 1;
                }
                Ok(column)
            }
        }

        deserializer.deserialize_seq(Visitor(self))
    }
}
