//! The busiest link under each lever, over that of an exhaustive search or of the lower bound.

use std::{fmt, ops::Range, time::Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use weir_model::{routes::Routes, topology::generate::Blueprint, units::BitRate};
use weir_orchestrator::Lever;

use super::cases::{Case, Family, take_down};
use crate::statistics::mean;

pub const LEVERS: [Lever; 3] = [Lever::Flow, Lever::Destination, Lever::SourcePort];

pub struct Placing(pub Vec<Row>);

pub struct Row {
    pub family: Family,
    pub is_small: bool,
    /// For each case: the three levers' ratios, and hashing's.
    pub ratios: Vec<[f64; 4]>,
}

/// For each fabric and number of flows: the seconds and the ratio to the bound, by lever.
pub struct Pace(Vec<(String, [(f64, f64); 3])>);

impl Placing {
    pub fn measure(seeds: Range<u64>) -> Result<Self> {
        let row = |(family, is_small): (Family, bool)| {
            let ratios = seeds
                .clone()
                .into_par_iter()
                .map(|seed| ratios(&family.draw(seed, is_small)?, is_small));
            Ok(Row { family, is_small, ratios: ratios.collect::<Result<_>>()? })
        };
        [true, false]
            .into_iter()
            .flat_map(|is_small| Family::ALL.map(|family| (family, is_small)))
            .map(row)
            .collect::<Result<_>>()
            .map(Self)
    }
}

fn ratios(case: &Case, is_small: bool) -> Result<[f64; 4]> {
    let [flow, destination, source_port] = LEVERS.map(|lever| case.place(lever));
    let flow = flow?;
    let best = if is_small { case.optimum() } else { flow.bound };
    Ok([flow.peak.nanos, destination?.peak.nanos, source_port?.peak.nanos, flow.hashing.nanos]
        .map(|nanos| nanos / best))
}

impl Row {
    pub fn mean(&self, column: usize) -> f64 {
        mean(&self.ratios.iter().map(|ratios| ratios[column]).collect::<Vec<_>>())
    }

    /// Under `--by flow`.
    pub fn worst(&self) -> f64 {
        self.ratios.iter().map(|ratios| ratios[0]).fold(0.0, f64::max)
    }

    pub fn lost_to_hashing(&self) -> usize {
        self.ratios.iter().filter(|ratios| ratios[0] > ratios[3] * (1.0 + 1e-9)).count()
    }
}

impl Pace {
    /// On 16,384 NICs. The time includes the bound, and hashing beside it.
    pub fn measure() -> Result<Self> {
        let two_tiers = Blueprint::leaf_spine(256, 64, 32, BitRate::gbps(400));
        let three_tiers = Blueprint {
            pods: 16,
            cores: 256,
            ..Blueprint::leaf_spine(32, 32, 16, BitRate::gbps(400))
        };
        let mut rows = Vec::new();
        for count in [16_384, 1_000_000] {
            for (name, blueprint, down, spread) in [
                ("two tiers, equal", &two_tiers, 0.0, 1.0),
                ("two tiers, unequal", &two_tiers, 0.0, 10.0),
                ("three tiers, unequal, 5% down", &three_tiers, 0.05, 10.0),
            ] {
                let (mut routes, rng) = (
                    Routes::new(blueprint.build()?.into()),
                    &mut Xoshiro256PlusPlus::seed_from_u64(1),
                );
                if down > 0.0 {
                    take_down(&mut routes, down, rng);
                }
                let mut figures = [(0.0, 0.0); 3];
                for (lever, figure) in LEVERS.into_iter().zip(&mut figures) {
                    let (case, began) =
                        (Case::of(routes.clone(), count, spread, &mut rng.clone()), Instant::now());
                    let balance = case.place(lever)?;
                    *figure = (
                        began.elapsed().as_secs_f64(),
                        balance.fabric_peak.nanos / balance.fabric_bound,
                    );
                }
                rows.push((format!("{count} flows, {name}"), figures));
            }
        }
        Ok(Self(rows))
    }
}

impl fmt::Display for Placing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:32} {:>6} {:>6} {:>12} {:>12} {:>8} {:>16}",
            "The busiest link, as a mean",
            "flow",
            "worst",
            "destination",
            "source-port",
            "hashing",
            "lost to hashing"
        )?;
        for row in &self.0 {
            let name = format!(
                "{:?}, over the {}",
                row.family,
                if row.is_small { "optimum" } else { "bound" }
            );
            writeln!(
                f,
                "{name:32} {:6.3} {:6.3} {:12.3} {:12.3} {:8.2} {:16}",
                row.mean(0),
                row.worst(),
                row.mean(1),
                row.mean(2),
                row.mean(3),
                row.lost_to_hashing()
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:46}{:>18}{:>18}{:>18}",
            "Time, and the ratio to the bound", "flow", "destination", "source-port"
        )?;
        for (name, figures) in &self.0 {
            writeln!(
                f,
                "{name:46}{}",
                figures.map(|(seconds, ratio)| format!("{seconds:9.2} s {ratio:6.3}")).concat()
            )?;
        }
        Ok(())
    }
}
