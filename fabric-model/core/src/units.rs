//! Quantities as types. People write them with a unit; JSON holds the bare base unit.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

pub use jiff::Timestamp;

/// Ethernet has eight priorities.
pub const PRIORITIES: usize = 8;

/// The priority that RoCE usually runs in.
pub const ROCE_PRIORITY: u8 = 3;

/// Why some text is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(String);

/// A unit's spelling and its size in base units.
type Unit = (&'static str, u64);

struct Dimension {
    noun: &'static str,
    example: &'static str,
    /// The units that we print, smallest first.
    units: &'static [Unit],
    /// Other spellings that we read.
    aliases: &'static [Unit],
}

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident, $dimension:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, schemars::JsonSchema)]
        pub struct $name(pub u64);

        impl $name {
            const DIMENSION: Dimension = $dimension;
        }

        impl FromStr for $name {
            type Err = UnitError;

            fn from_str(text: &str) -> Result<Self, UnitError> {
                Self::DIMENSION.parse(text).map(Self)
            }
        }

        /// Exact, so that it parses back. The alternate form, `{:#}`, rounds for reading.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let dimension = Self::DIMENSION;
                f.pad(&if f.alternate() { dimension.rounded(self.0) } else { dimension.exact(self.0) })
            }
        }
    };
}

const K: u64 = 1_000;
const M: u64 = 1_000_000;
const G: u64 = 1_000_000_000;
const T: u64 = 1_000_000_000_000;

quantity!(
    /// A size. `KB` is 1000 bytes and `KiB` is 1024.
    Bytes,
    Dimension {
        noun: "size",
        example: "150KB or 32MiB",
        units: &[
            ("B", 1), ("KB", K), ("KiB", 1 << 10), ("MB", M), ("MiB", 1 << 20),
            ("GB", G), ("GiB", 1 << 30), ("TB", T), ("TiB", 1 << 40),
        ],
        aliases: &[("kB", K), ("kiB", 1 << 10), ("bytes", 1)],
    }
);

quantity!(
    /// Bits a second.
    BitRate,
    Dimension {
        noun: "speed",
        example: "400G or 100Gbps",
        units: &[("bps", 1), ("Kbps", K), ("Mbps", M), ("Gbps", G), ("Tbps", T)],
        aliases: &[
            ("kbps", K), ("Kb/s", K), ("kb/s", K),
            ("M", M), ("mbps", M), ("Mb/s", M), ("Mbit/s", M),
            ("G", G), ("g", G), ("gbps", G), ("Gb/s", G), ("Gbit/s", G), ("GbE", G), ("GE", G),
            ("T", T), ("Tb/s", T),
        ],
    }
);

quantity!(
    /// A duration, or a time since the start of a simulation.
    Nanos,
    Dimension {
        noun: "duration",
        example: "4us, 1s or 5m",
        units: &[("ns", 1), ("us", K), ("ms", M), ("s", G), ("m", 60 * G), ("h", 3600 * G), ("d", 86_400 * G)],
        aliases: &[("µs", K), ("μs", K), ("sec", G), ("min", 60 * G)],
    }
);

quantity!(
    /// A cable's length.
    Millimetres,
    Dimension {
        noun: "length",
        example: "3m or 80km",
        units: &[("mm", 1), ("m", K), ("km", M)],
        aliases: &[("cm", 10), ("M", K), ("KM", M), ("Km", M)],
    }
);

quantity!(
    /// A probability in parts per billion. Text may exceed 100%; whoever uses it checks.
    Probability,
    Dimension { noun: "percentage", example: "5%", units: &[("%", G / 100)], aliases: &[] }
);

impl Bytes {
    pub const fn kilobytes(count: u64) -> Self {
        Self(count * K)
    }

    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }
}

impl BitRate {
    pub const fn mbps(count: u64) -> Self {
        Self(count.saturating_mul(M))
    }

    pub const fn gbps(count: u64) -> Self {
        Self(count.saturating_mul(G))
    }

    /// The whole bytes that pass at this rate in `time`.
    pub fn bytes_in(self, time: Nanos) -> Bytes {
        let bytes = u128::from(self.0) * u128::from(time.0) / u128::from(8 * G);
        Bytes(u64::try_from(bytes).unwrap_or(u64::MAX))
    }

    /// How long `size` takes at this rate.
    pub fn time_for(self, size: Bytes) -> Nanos {
        let nanos = (u128::from(size.0) * u128::from(8 * G)).checked_div(self.0.into());
        Nanos(nanos.and_then(|nanos| nanos.try_into().ok()).unwrap_or(u64::MAX))
    }
}

impl Nanos {
    pub const fn micros(count: u64) -> Self {
        Self(count.saturating_mul(K))
    }

    pub const fn millis(count: u64) -> Self {
        Self(count.saturating_mul(M))
    }

    pub const fn seconds(count: u64) -> Self {
        Self(count.saturating_mul(G))
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / G as f64
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl Millimetres {
    /// Light takes 5 ns to cross a metre of fibre.
    pub fn delay(self) -> Nanos {
        Nanos(self.0.div_ceil(200))
    }
}

impl Probability {
    pub const CERTAIN: Self = Self(G);

    pub const fn percent(count: u64) -> Self {
        Self(count.saturating_mul(G / 100))
    }

    pub fn from_fraction(fraction: f64) -> Self {
        Self((fraction * G as f64).round() as u64)
    }

    pub fn as_fraction(self) -> f64 {
        self.0 as f64 / G as f64
    }

    /// The percentage, if it is a whole one.
    pub fn whole_percent(self) -> Option<u64> {
        self.0.is_multiple_of(G / 100).then_some(self.0 / (G / 100))
    }
}

impl Dimension {
    /// Decimal arithmetic throughout, so that `0.001ms` is exactly 1000 ns.
    fn parse(&self, text: &str) -> Result<u64, UnitError> {
        let Self { noun, example, .. } = self;
        let refuse = |why: &str| UnitError(format!("`{text}` {why}: write a {noun} as {example}"));
        let text = text.trim();
        let number_end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = text.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.starts_with('-') {
            return Err(refuse("is negative"));
        }
        if unit.starts_with(',') {
            return Err(refuse("has a comma, which could mean thousands or decimals"));
        }
        let Ok(digits) = format!("{whole}{fraction}").parse::<u64>() else {
            return Err(refuse(&format!("is not a {noun}")));
        };
        let scale = match self.units.iter().chain(self.aliases).find(|u| u.0 == unit.trim()) {
            Some(&(_, scale)) => scale,
            None if unit.is_empty() => return Err(refuse("has no unit")),
            None => return Err(refuse("has an unknown unit")),
        };
        let divisor = 10u128.checked_pow(fraction.len() as u32).unwrap_or(u128::MAX);
        let scaled = u128::from(digits) * u128::from(scale);
        let rounded = scaled / divisor + u128::from(scaled % divisor > (divisor - 1) / 2);
        u64::try_from(rounded).map_err(|_| refuse("is too large"))
    }

    /// The shortest spelling that loses nothing.
    fn exact(&self, value: u64) -> String {
        let spell = |&(unit, scale): &Unit| {
            let (whole, rest) = (value / scale, value % scale);
            let places = scale.ilog10() as usize;
            let decimal = 10u64.pow(places as u32) == scale;
            let fraction = format!(".{rest:0places$}");
            let fraction = if rest == 0 { "" } else { fraction.trim_end_matches('0') };
            let fits = whole > 0 || scale == self.units[0].1;
            (fits && (rest == 0 || decimal)).then(|| format!("{whole}{fraction}{unit}"))
        };
        self.units.iter().rev().filter_map(spell).min_by_key(String::len).unwrap_or_default()
    }

    /// Three or four significant figures, in the largest decimal unit that fits.
    fn rounded(&self, value: u64) -> String {
        let decimal = |scale: u64| 10u64.pow(scale.ilog10()) == scale;
        let fitting = self.units.iter().rfind(|&&(_, scale)| decimal(scale) && scale <= value);
        let &(unit, scale) = fitting.unwrap_or(&self.units[0]);
        let number = value as f64 / scale as f64;
        let places = if scale == 1 {
            0
        } else if number < 100.0 {
            2
        } else {
            1
        };
        format!("{number:.places$} {unit}")
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn reads_what_people_write() {
        assert_eq!("150KB".parse(), Ok(Bytes(150_000)));
        assert_eq!("32 MiB".parse(), Ok(Bytes(33_554_432)));
        assert_eq!("1.5MB".parse(), Ok(Bytes(1_500_000)));
        assert_eq!("400G".parse(), Ok(BitRate::gbps(400)));
        assert_eq!("2.5Gb/s".parse(), Ok(BitRate(2_500_000_000)));
        assert_eq!("0.001ms".parse(), Ok(Nanos(1_000)));
        assert_eq!("5m".parse(), Ok(Nanos::seconds(300)));
        assert_eq!("80km".parse::<Millimetres>().unwrap().delay(), Nanos::micros(400));
        assert_eq!("13.8%".parse(), Ok(Probability(138_000_000)));
    }

    #[test]
    fn refuses_what_could_be_misread() {
        for (text, why) in [
            ("200", "has no unit"),
            ("150Kb", "unknown unit"),
            ("1,500KB", "comma"),
            ("-1KB", "negative"),
            ("1.2.3KB", "not a size"),
            ("", "not a size"),
            ("99999999999TB", "too large"),
        ] {
            let error = text.parse::<Bytes>().unwrap_err().to_string();
            assert!(error.contains(why), "{text}: {error}");
        }
        assert!("50GB/s".parse::<BitRate>().is_err());
    }

    #[test]
    fn prints_short_and_parses_back() {
        assert_eq!(Bytes(1_048_576).to_string(), "1MiB");
        assert_eq!(Bytes(1_500_000).to_string(), "1.5MB");
        assert_eq!(Probability(2_000_000).to_string(), "0.2%");
        assert_eq!(format!("{:#}", Nanos(34_130_758)), "34.13 ms");
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..2_000 {
            let value =
                (rng.random::<u64>() >> rng.random_range(24..64)) << rng.random_range(0..20);
            assert_eq!(Bytes(value).to_string().parse(), Ok(Bytes(value)));
            assert_eq!(Nanos(value).to_string().parse(), Ok(Nanos(value)));
            assert_eq!(BitRate(value).to_string().parse(), Ok(BitRate(value)));
            assert_eq!(Probability(value).to_string().parse(), Ok(Probability(value)));
        }
    }
}
