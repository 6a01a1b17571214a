//! What a lab runs.

use weir_formats::{parse_params, parse_topology, parse_workload};
use weir_model::{
    input::{InputError, Source},
    params::Params,
    routes::Routes,
    topology::Topology,
};
use weir_twin::{Equipment, Scenario};

use crate::Fault;

pub struct Setup {
    pub(crate) scenario: Scenario,
    /// What the devices start with.
    pub(crate) params: Params,
    pub(crate) workload: Source,
    pub(crate) seed: u64,
    /// What is wrong from the start.
    pub faults: Vec<Fault>,
}

impl Setup {
    /// What is not given is the built-in fabric, its jobs, and the vendors' defaults.
    pub fn new(
        topology: Option<Source>,
        workload: Option<Source>,
        params: Option<Source>,
        seed: u64,
    ) -> Result<Self, InputError> {
        let topology = topology.unwrap_or_else(|| {
            Source::new("the lab's fabric", include_str!("../../../configs/lab/fabric.yaml"))
        });
        let workload = workload.unwrap_or_else(|| {
            Source::new("the lab's jobs", include_str!("../../../configs/lab/workload.yaml"))
        });
        let params = params.unwrap_or_else(|| {
            Source::new("the lab's parameters", include_str!("../../../configs/params/sonic.yaml"))
        });
        let routes = Routes::new(parse_topology(&topology)?.into());
        let mut traffic = parse_workload(&workload, &routes)?;
        traffic.jobs.iter_mut().for_each(|job| job.steps = u32::MAX);
        let (params, lines) = parse_params(&params)?;
        params.check_for_twin(&lines, routes.topology())?;
        Ok(Self {
            scenario: Scenario::new(routes, traffic, Equipment::default())?,
            params,
            workload,
            seed,
            faults: Vec::new(),
        })
    }

    pub fn topology(&self) -> &Topology {
        self.scenario.topology()
    }
}
