//! What ns-3 measured, as laid out in `reference/README.md`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Deserialize;
use weir_formats::{parse_params, parse_topology, parse_workload, read_text, yaml::Text};
use weir_model::{params::Params, routes::Routes, units::Bytes};
use weir_twin::{Equipment, Model, Scenario, Totals};

/// A folder of scenarios, parameter sets and results.
#[derive(Clone, Debug)]
pub struct Reference(pub PathBuf);

/// One scenario under one parameter set.
pub struct Case {
    pub scenario_name: String,
    pub set: String,
    pub scenario: Scenario,
    pub params: Params,
    pub deterministic: bool,
    pub runs: Vec<Run>,
}

/// One seed of ns-3.
#[derive(Deserialize)]
pub struct Run {
    pub fct_ns: Vec<u64>,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Deserialize)]
struct Results {
    buffer: Text<Bytes>,
    deterministic: bool,
    runs: Vec<Run>,
}

impl Default for Reference {
    fn default() -> Self {
        Self(Path::new(env!("CARGO_MANIFEST_DIR")).join("reference"))
    }
}

impl Reference {
    /// The scenario and parameter set of every case, in order.
    pub fn names(&self) -> Result<Vec<(String, String)>> {
        let stem =
            |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut names = Vec::new();
        for folder in list(&self.0)?.iter().filter(|path| path.is_dir()) {
            let results =
                list(folder)?.into_iter().filter(|path| path.extension() == Some("json".as_ref()));
            names.extend(results.map(|file| (stem(folder), stem(&file))));
        }
        names.sort();
        Ok(names)
    }

    pub fn case(&self, scenario: &str, set: &str) -> Result<Case> {
        let read = |folder: &str, file: &str| read_text(&self.0.join(folder).join(file));
        let results: Results =
            serde_json::from_str(read(scenario, &format!("{set}.json"))?.text())?;
        let routes = Routes::new(parse_topology(&read(scenario, "topology.txt")?)?.into());
        let workload = parse_workload(&read(scenario, "flows.txt")?, &routes)?;
        let equipment = Equipment {
            model: Model::Hpcc,
            buffer: Some(results.buffer.0),
            ..Equipment::default()
        };
        Ok(Case {
            scenario_name: scenario.to_owned(),
            set: set.to_owned(),
            scenario: Scenario::new(routes, workload, equipment)?,
            params: parse_params(&read("params", &format!("{set}.yaml"))?)?.0,
            deterministic: results.deterministic,
            runs: results.runs,
        })
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("listing {}", folder.display()))?;
    entries.map(|entry| Ok(entry?.path())).collect()
}
