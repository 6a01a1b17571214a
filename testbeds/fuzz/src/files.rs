//! Workloads, flow lists, parameters, intent and recordings, and what NIC vendors' tools print.

#![no_main]

use std::sync::LazyLock;

use weir_local::{
    Profiles,
    host::{SavedOutput, Tool},
};
use weir_model::{
    input::Source, intent::Intent, params::Params, reading::Snapshot, routes::Routes,
    topology::Topology, workload::Workload,
};

const FABRIC: &str = include_str!("../../../configs/lab/fabric.yaml");

static CONTEXT: LazyLock<Option<(Routes, Profiles)>> = LazyLock::new(|| {
    let topology = Topology::parse(&Source::new("fabric", FABRIC)).ok()?;
    Some((Routes::new(topology.into()), Profiles::load(None).ok()?))
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (source, Some((routes, profiles))) = (Source::new("file", text), &*CONTEXT) else {
        panic!("the lab's fabric or the profiles cannot be read")
    };
    let _ = (Workload::parse(&source, routes), Params::parse(&source), Intent::parse(&source));
    let _ = [Tool::Hccn, Tool::MlnxQos].map(|tool| SavedOutput::parse(tool, &source, profiles));
    let _ = serde_json::from_str::<Snapshot>(text);
});
