//! What each kind of device calls its counters and settings. The data is in `configs/profiles`.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};
use weir_model::{
    counters::{Behaviour, Counter},
    headroom::QUANTUM,
    input::{InputError, Source},
    knobs::Knob,
    units::{BitRate, Bytes, Nanos, Probability},
    yaml::{self, Text, Version, Words},
};

#[derive(Clone, Debug)]
pub struct Profiles {
    pub(crate) mlx5: Arc<Mlx5>,
    pub(crate) sonic: Arc<Sonic>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mlx5 {
    #[serde(default, rename = "version")]
    _version: Version,
    pub(crate) counters: Vec<Mapping>,
    pub(crate) knobs: BTreeMap<Text<Knob>, KnobFiles>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KnobFiles {
    pub(crate) ofed: String,
    pub(crate) debugfs: String,
    /// A debugfs file that forbids writing this knob unless it holds 0.
    pub(crate) locked_by: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sonic {
    #[serde(default, rename = "version")]
    _version: Version,
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) port_counters: Vec<Mapping>,
    pub(crate) queue_counters: Vec<Mapping>,
    pub(crate) ecn: EcnRanges,
    pub(crate) settling_time: Text<Nanos>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    pub(crate) entry: String,
    pub(crate) interval: Option<Text<Nanos>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EcnRanges {
    pub(crate) max_threshold: Text<Bytes>,
    pub(crate) threshold_step: Text<Bytes>,
    pub(crate) pmax_step: Text<Probability>,
}

/// Where one of our counters comes from.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mapping {
    pub(crate) counter: Text<Counter>,
    /// Summed, and absent unless all are there.
    pub(crate) from: Words,
    unit: Option<Unit>,
    /// For a state given as text: each word stands for its place in the list.
    #[serde(default)]
    words: Vec<String>,
    bits: Option<u8>,
    #[serde(default)]
    saturates: bool,
    pub(crate) group: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    /// Of four bytes.
    Words,
    Us,
    /// Of 512 bit times.
    Quanta,
}

impl Profiles {
    /// The profiles that are built in, each replaced by a file of its name in `overrides`.
    pub fn load(overrides: Option<&Path>) -> Result<Self, InputError> {
        fn load<T: DeserializeOwned>(
            overrides: Option<&Path>,
            name: &str,
            built_in: &str,
        ) -> Result<Arc<T>, InputError> {
            let file = overrides.map(|folder| folder.join(name)).filter(|file| file.exists());
            let source =
                file.map_or_else(|| Ok(Source::new(name, built_in)), |file| Source::read(&file))?;
            yaml::parse(&source, "a device profile").map(Arc::new)
        }
        Ok(Self {
            mlx5: load(
                overrides,
                "mlx5.yaml",
                include_str!("../../../configs/profiles/mlx5.yaml"),
            )?,
            sonic: load(
                overrides,
                "sonic.yaml",
                include_str!("../../../configs/profiles/sonic.yaml"),
            )?,
        })
    }
}

impl Mapping {
    /// The counter in our units. `fetch` gives a source's text, or nothing if the device lacks it.
    pub(crate) fn read<S: AsRef<str>>(
        &self,
        speed: Option<BitRate>,
        fetch: impl Fn(&str) -> Result<Option<S>, String>,
    ) -> Result<Option<u64>, String> {
        let mut sum = 0u64;
        for source in &self.from.0 {
            let Some(text) = fetch(source)? else { return Ok(None) };
            let text = text.as_ref();
            let as_word =
                || self.words.iter().position(|word| word == text).map(|place| place as u64);
            let value = text
                .parse()
                .ok()
                .or_else(as_word)
                .ok_or_else(|| format!("{source} holds {text:.40?}"))?;
            sum = sum.wrapping_add(value);
        }
        Ok(match self.unit {
            None => Some(sum),
            Some(Unit::Words) => sum.checked_mul(4),
            Some(Unit::Us) => sum.checked_mul(1000),
            Some(Unit::Quanta) => speed
                .zip(sum.checked_mul(QUANTUM.0))
                .map(|(speed, bytes)| speed.time_for(Bytes(bytes)).0),
        })
    }

    pub(crate) fn behaviour(&self, refresh: Option<Nanos>) -> Behaviour {
        Behaviour { refresh, bits: self.bits, saturates: self.saturates }
    }
}
