//! Learning a workload from what a twin shows, read as a fabric's devices are.

#![allow(clippy::unwrap_used)]

use std::{sync::Arc, time::Duration};

use weir_formats::parse_workload;
use weir_model::{
    columns::Columns,
    counters::Counter,
    input::Source,
    params::Params,
    reading::{Description, PortInfo, Reading, Snapshot},
    routes::Routes,
    topology::generate::Blueprint,
    units::{BitRate, Nanos, Timestamp},
    workload::{Collective, Job},
};
use weir_tuner::learn::{Activity, Measure, Observation, Observer, learn, on_observed_paths};
use weir_twin::{Equipment, Scenario, Twin};

const SEED: u64 = 77;

fn scenario(job: &str) -> Scenario {
    let topology = Blueprint::leaf_spine(3, 2, 2, BitRate::gbps(100)).build().unwrap();
    let routes = Routes::new(topology.into());
    let jobs =
        format!("jobs: [{{name: a, hosts: 'gpu001,gpu003,gpu005,gpu002,gpu004,gpu006', {job}}}]");
    let workload = parse_workload(&Source::new("jobs", jobs), &routes).unwrap();
    Scenario::new(routes, workload, Equipment::default()).unwrap()
}

fn snapshot(scenario: &Scenario, twin: &Twin) -> Snapshot {
    let (topology, time) =
        (scenario.topology(), Timestamp::UNIX_EPOCH + Duration::from(twin.now()));
    let readings = topology.devices().map(|(id, device)| {
        let (mut counters, mut ports) = (Columns::default(), Vec::new());
        for (row, &port) in topology.ports_of(id).iter().enumerate() {
            let queue = twin.queue_counters(port, 3);
            counters.set(Counter::TxBytes.of_port(), row, queue.tx_bytes);
            if let Some(nic) = twin.nic_counters(port) {
                counters.set(Counter::CnpHandled.of_port(), row, nic.cnp_handled);
                counters.set(Counter::CeReceived.of_port(), row, nic.ce_received);
            } else {
                counters.set(Counter::EcnMarkedPackets.at(3), row, queue.ecn_marked_packets);
            }
            ports.push(PortInfo { name: topology[port].name.clone(), ..PortInfo::default() });
        }
        let description = Description { ports, ..Description::new(&device.name, device.kind) };
        Reading::new(Arc::new(description), time, counters)
    });
    Snapshot { time, readings: readings.collect(), silent: Vec::new() }
}

fn watch(scenario: &Scenario) -> Observation {
    let mut twin = Twin::new(&scenario.endless(), &Params::default(), SEED);
    let (mut observer, mut activity) =
        (Observer::new(scenario.topology().clone()), Activity::default());
    for millis in 100..=400 {
        twin.run_until(Nanos::millis(millis));
        let snapshot = snapshot(scenario, &twin);
        activity.record(scenario.topology(), &snapshot);
        if millis % 100 == 0 {
            observer.add(&snapshot);
        }
    }
    Observation { window: observer.finish(), activity }
}

/// With the share of its step that it computes, in a long run.
fn learnt_job(real: &Scenario) -> (Job, f64) {
    let (equipment, running) = (Equipment::default(), &Params::default());
    let learnt = learn(real.routes(), equipment, running, &watch(real), 1).unwrap();
    learnt.check().unwrap();
    let scenario = learnt.scenarios(real.routes(), equipment, running).unwrap().remove(0);
    let step = Twin::new(&scenario, running, 1).finish().unwrap().jobs[0].step_ns;
    let job = scenario.workload().jobs[0].clone();
    let computing = job.compute.0 as f64 / step as f64;
    (job, computing)
}

#[test]
fn a_job_that_computes_is_told_from_one_that_never_stops_sending() {
    let (job, computing) =
        learnt_job(&scenario("collective: all-to-all, size: 24MB, compute: 12ms"));
    assert_eq!(job.phases[0].collective, Collective::AllToAll);
    assert!((0.55..0.85).contains(&computing), "{computing}");

    let (job, computing) = learnt_job(&scenario("collective: all-reduce, size: 16MB"));
    assert_eq!(job.phases[0].collective, Collective::AllReduce);
    assert!(computing < 0.2, "{computing}");
}

#[test]
fn a_described_workload_gets_paths_that_load_each_link_as_was_seen_if_it_is_running() {
    let real = scenario("collective: all-reduce, queue_pairs: 2, size: 16MB");
    let (seen, topology) = (watch(&real).window, real.topology());
    let mut twin = Twin::new(&on_observed_paths(&real, &seen).unwrap(), &Params::default(), 5);
    twin.finish().unwrap();
    let nic = topology.nics().next().unwrap();
    for port in topology.ports() {
        let fitted = twin.queue_counters(port, 3).tx_bytes as f64
            / twin.queue_counters(nic, 3).tx_bytes as f64;
        let observed =
            seen.mean(port, Measure::Bits).unwrap() / seen.mean(nic, Measure::Bits).unwrap();
        assert!((fitted - observed).abs() < 0.1, "{}: {fitted} {observed}", topology.name_of(port));
    }
    let other = scenario("collective: checkpoint, size: 16MB");
    assert!(on_observed_paths(&other, &seen).is_none());
}
