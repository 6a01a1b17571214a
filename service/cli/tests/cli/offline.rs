//! The commands that need no device.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use serde_json::Value;
use weir_formats::{parse_topology, parse_workload, read_text};
use weir_model::{input::Source, routes::Routes};

use crate::support::{Desk, Process, Run, in_repository, items, wait_for};

fn reference(scenario: &str, set: &str) -> String {
    let folder = in_repository("testbeds/campaigns/reference");
    format!(
        "--model hpcc --topology {folder}/{scenario}/topology.txt --workload {folder}/{scenario}/flows.txt --params {folder}/params/{set}.yaml"
    )
}

#[test]
fn each_shape_is_generated_and_read_back() {
    let desk = Desk::new();
    let shapes = [
        ("leaf-spine", 4 + 4 + 32, 32 + 16),
        ("rail-optimised --hosts-per-leaf 2 --spines 2", 8 + 2 + 2, 16 + 16),
        (
            "three-tier --sites 2 --leaves 2 --spines 2 --hosts-per-leaf 1",
            2 * (4 + 4 + 4 + 4),
            2 * (4 + 8 + 8) + 4,
        ),
    ];
    for (shape, devices, links) in shapes {
        desk.write("fabric.yaml", &desk.run(&format!("topology generate {shape}")).exits(0).out);
        let shown = desk.json("topology show fabric.yaml");
        assert_eq!(
            (items(&shown["devices"]).count(), items(&shown["links"]).count()),
            (devices, links)
        );
        assert_eq!(shown["links"][0]["speed_bps"], 400_000_000_000u64);
    }
    desk.run("topology show fabric.yaml").says("core - core, long-haul").says("80km");
}

#[test]
fn simulate_prints_what_ns3_measured() {
    let file = in_repository("testbeds/campaigns/reference/incast_4/step.json");
    let ns3: Value = serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    let ours = Desk::new().json(&format!(
        "simulate {} --buffer {}",
        reference("incast_4", "step"),
        ns3["buffer"].as_str().unwrap()
    ));
    assert_eq!(
        items(&ours["flows"]).map(|flow| flow["fct_ns"].clone()).collect::<Value>(),
        ns3["runs"][0]["fct_ns"]
    );
    for total in [
        "completion_ns",
        "mean_fct_ns",
        "pause_frames",
        "paused_ns",
        "peak_queue_bytes",
        "drops",
        "packet_hops",
    ] {
        assert_eq!(
            ours[total].as_f64().unwrap(),
            ns3["runs"][0][total].as_f64().unwrap(),
            "{total}"
        );
    }
}

#[test]
fn a_deadlock_is_named_and_ends_the_run() {
    let desk = Desk::new();
    let links = (0..5).map(|at| {
        format!("{at} {} 100Gbps 1us 0\n{} {} 100Gbps 1us 0\n", at + 5, at + 5, (at + 1) % 5 + 5)
    });
    desk.write("ring.txt", &format!("10 5 10\n5 6 7 8 9\n{}", links.collect::<String>()));
    desk.write(
        "flows.txt",
        &format!(
            "5\n{}",
            (0..5)
                .map(|at| format!("{at} {} 3 100 100000000 0\n", (at + 2) % 5))
                .collect::<String>()
        ),
    );
    desk.write("params.yaml", "ecn: []");
    for command in ["simulate", "simulate --model hpcc", "tune --out out"] {
        desk.run(&format!(
            "{command} --topology ring.txt --workload flows.txt --params params.yaml --buffer 2MiB"
        ))
        .exits(3)
        .says("PFC deadlock");
    }
}

#[test]
fn tune_gives_the_same_files_on_one_thread_and_two_and_simulate_confirms_them() {
    let desk = Desk::new();
    let inputs = reference("incast_4", "vendor");
    let [one, two] = [1, 2].map(|threads| {
        desk.json(&format!("tune {inputs} --evaluations 100 --threads {threads} --out {threads}"))
    });
    let undated = |file| {
        let page = desk.read(file);
        page.lines().filter(|line| !line.contains("tuning report of")).collect::<String>()
    };
    assert_eq!(
        (&one, desk.read("1/params.yaml"), undated("1/report.html")),
        (&two, desk.read("2/params.yaml"), undated("2/report.html"))
    );
    assert!(one["changed"] == true && one["evaluations"].as_f64().unwrap() <= 100.0);

    let inputs = inputs.split(" --params").next().unwrap();
    let runs = items(&one["seeds"]).map(|seed| {
        desk.json(&format!("simulate {inputs} --params 1/params.yaml --seed {seed}"))["mean_fct_ns"]
            .as_f64()
            .unwrap()
    });
    let seeds = items(&one["seeds"]).count() as f64;
    assert!((runs.sum::<f64>() / seeds - one["best"]["mean_fct_ns"].as_f64().unwrap()).abs() < 1.0);
}

#[test]
fn tune_takes_several_workloads_and_says_which_it_reduced() {
    let desk = Desk::new();
    let fabric = desk
        .run("topology generate leaf-spine --leaves 4 --hosts-per-leaf 4 --spines 2 --speed 100G");
    desk.write("fabric.yaml", &fabric.exits(0).out);
    desk.write(
        "small.yaml",
        "jobs: [{name: moe, hosts: 'gpu[001-008]', collective: all-to-all, size: 4MB}]",
    );
    desk.write(
        "large.yaml",
        "jobs: [{name: llm, hosts: 'gpu[001-016]', collective: all-reduce, size: 100MB}]",
    );
    let inputs = "--topology fabric.yaml --workload small.yaml --workload large.yaml";
    let tuning = desk.json(&format!("tune {inputs} --evaluations 12 --reduce-to 1 --out out"));
    let [small, large] = [0, 1].map(|place| &tuning["workloads"][place]);
    assert!(small["reduction"].is_null() && large["reduction"]["queue_pairs"] == 16);
    assert_eq!(
        (&tuning["best"], &large["best"]["jobs"][0]["name"]),
        (&small["best"], &"llm".into())
    );
    assert!(desk.read("out/report.html").contains("The twin was reduced"));
    desk.run(&format!("simulate {inputs}")).exits(2).says("--workload once");
}

#[test]
fn ctrl_c_ends_a_long_search_with_a_result() {
    let desk = Desk::new();
    let mut command =
        desk.command(&format!("tune {} --budget 1h --out out", reference("incast_4", "vendor")));
    let mut tune = Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
    wait_for(|| desk.path("out").exists().then_some(()));
    Run::of(Command::new("sh").args(["-c", &format!("kill -INT {}", tune.0.id())])).exits(0);
    assert!(wait_for(|| tune.0.try_wait().unwrap()).success());
    assert!(
        desk.read("out/report.html").contains("interrupted")
            && desk.read("out/params.yaml").contains("mlx5")
    );
}

#[test]
fn the_examples_load() {
    let (desk, configs) = (Desk::new(), in_repository("configs"));
    for params in std::fs::read_dir(format!("{configs}/params")).unwrap() {
        let inputs =
            format!("--topology {configs}/lab/fabric.yaml --workload {configs}/lab/workload.yaml");
        desk.run(&format!("simulate {inputs} --params {}", params.unwrap().path().display()))
            .exits(0)
            .says("Simulated");
    }
    let config =
        weir_config::Config::load(format!("{configs}/example/weir.yaml").as_ref()).unwrap();
    config.require_device("leaf02").unwrap();
}

#[test]
fn every_example_workload_fits_the_fabric_that_it_names() {
    let (desk, folder) = (Desk::new(), in_repository("configs/workloads"));
    let nic_counts = [
        ("fat-tree", 1120),
        ("oam-pod", 128),
        ("16k", 16_384),
        ("gpt3", 1120),
        ("experts", 64),
        ("inference", 64),
        ("two-sites", 8),
    ];
    for (name, nics) in nic_counts {
        let workload = read_text(Path::new(&format!("{folder}/{name}.yaml"))).unwrap();
        let command = workload.text().lines().next().unwrap().strip_prefix("# weir ").unwrap();
        let fabric = Run::of(desk.command(command).current_dir(&folder)).exits(0).out;
        let routes = Routes::new(parse_topology(&Source::new(name, fabric)).unwrap().into());
        assert_eq!(routes.topology().nics().count(), nics, "{name}");
        parse_workload(&workload, &routes).unwrap();
    }
}
