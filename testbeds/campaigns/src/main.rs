//! Weir's benchmarks. `docs/performance.md` holds their latest results.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use weir_campaigns::{
    accuracy::Accuracy,
    reference::Reference,
    speed::Speed,
    tuning::{Gains, TUNING_SET},
};

#[derive(Parser)]
#[command(about = "Runs Weir's benchmarks. All results are simulated")]
struct Arguments {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// Another folder of ns-3 results, laid out as testbeds/campaigns/reference
    #[arg(long)]
    reference: Option<PathBuf>,
    /// The seeds of the searches
    #[arg(long, value_delimiter = ',', default_value = "1")]
    seeds: Vec<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The twin's results against ns-3's
    Accuracy,
    /// The twin's speed against ns-3's
    Speed,
    /// What the tuner gains on the tuning set
    Tuning,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let reference = arguments.reference.map(Reference).unwrap_or_default();
    let parts = if arguments.parts.is_empty() { Part::value_variants() } else { &arguments.parts };
    for part in parts {
        match part {
            Part::Accuracy => println!("{}", Accuracy::measure(&reference, |_| true)?),
            Part::Speed => println!("{}", Speed::measure(&reference)?),
            Part::Tuning => {
                println!("{}", Gains::measure(&reference, &TUNING_SET, &arguments.seeds)?)
            }
        }
    }
    Ok(())
}
