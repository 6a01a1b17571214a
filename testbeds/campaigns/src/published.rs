//! The parameter sets of `configs/params`.

use anyhow::Result;
use weir_formats::parse_params;
use weir_model::{input::Source, params::Params};

macro_rules! published {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../configs/params/", $name, ".yaml")))),*]
    };
}

const PUBLISHED: [(&str, &str); 8] = published![
    "dcqcn-2015",
    "hpcc",
    "paraleon-default",
    "paraleon-expert",
    "simai",
    "cisco",
    "meta",
    "sonic"
];

pub(crate) fn sets() -> Result<Vec<(&'static str, Params)>> {
    PUBLISHED
        .into_iter()
        .map(|(name, text)| Ok((name, parse_params(&Source::new(name, text))?.0)))
        .collect()
}
