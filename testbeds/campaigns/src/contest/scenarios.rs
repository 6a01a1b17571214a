//! Small congested scenarios, drawn from their numbers. Twelve in a row have each kind of traffic in each model.

use anyhow::Result;
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_formats::parse_workload;
use weir_model::{
    input::Source,
    routes::Routes,
    topology::generate::Blueprint,
    units::{BitRate, Bytes, Millimetres},
};
use weir_twin::{Equipment, Model, Scenario};

const KINDS: [&str; 6] =
    ["checkpoint", "all-to-all", "hashed rings", "arrivals", "tree and storage", "two sites"];

/// With its name.
pub(super) fn draw(number: u64) -> Result<(String, Scenario)> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(number);
    let (kind, model) = (
        number as usize % KINDS.len(),
        [Model::Connectx, Model::Hpcc][number as usize / KINDS.len() % 2],
    );
    // A packet of `hpcc` is a quarter of the size and has an ACK, so its links are slower for the same work.
    let (speed, megabytes) = if model == Model::Hpcc { (25, 1) } else { (100, 6) };
    let (leaves, hosts_per_leaf) = (rng.random_range(2..=4), rng.random_range(3..=5));
    let mut fabric = Blueprint {
        buffer: Some(Bytes::mebibytes(1 << rng.random_range(3..=5))),
        ..Blueprint::leaf_spine(
            leaves,
            hosts_per_leaf,
            rng.random_range(1..=2),
            BitRate::gbps(speed),
        )
    };
    if KINDS[kind] == "two sites" {
        let long_haul_length = Millimetres(1_000_000 * rng.random_range(2..=20));
        fabric = Blueprint {
            sites: 2,
            groups_per_pod: 1,
            spines_per_pod: 0,
            long_haul_length,
            ..fabric
        };
    }
    let topology = fabric.build()?;
    let mut hosts: Vec<&str> =
        topology.nics().map(|nic| topology.device_of(nic).name.as_str()).collect();
    hosts.shuffle(&mut rng);
    let (count, all, rest, first) = (hosts.len(), hosts.join(","), hosts[1..].join(","), hosts[0]);
    // What crosses the fabric in all.
    let total = 1000 * megabytes * rng.random_range(16..28);
    let job = |hosts: &str, kilobytes: usize, more: &str| {
        format!("{{name: '{more}', hosts: '{hosts}', size: {kilobytes}KB, {more}}}")
    };
    let jobs = match KINDS[kind] {
        "checkpoint" => job(
            &rest,
            total / 2,
            &format!("collective: checkpoint, storage: {first}, steps: 2, compute: 200us"),
        ),
        "all-to-all" | "two sites" => {
            job(&all, total / 2 / count, "collective: all-to-all, steps: 2")
        }
        "hashed rings" => {
            job(&all, total / 4 / count, "collective: all-reduce, queue_pairs: 2, steps: 2")
        }
        "tree and storage" => [
            job(&rest, total / 8 / count, "collective: all-reduce, algorithm: tree, steps: 3"),
            job(&rest, total / 4, &format!("collective: checkpoint, storage: {first}")),
        ]
        .join(", "),
        _ => String::new(),
    };
    let workload = if jobs.is_empty() {
        let micros = total * 8 * 2 / (count * speed as usize);
        let sizes = format!("{{10KB: 40%, 100KB: 80%, {}KB: 100%}}", 500 * megabytes);
        format!(
            "arrivals: [{{hosts: '{all}', load: 50%, duration: {micros}us, sizes: {sizes}, seed: {number}}}]"
        )
    } else {
        format!("jobs: [{jobs}]")
    };
    let routes = Routes::new(topology.clone().into());
    let workload = parse_workload(&Source::new(KINDS[kind], workload), &routes)?;
    let scenario = Scenario::new(routes, workload, Equipment { model, ..Equipment::default() })?;
    Ok((format!("{number} {}, {model}", KINDS[kind]), scenario))
}
