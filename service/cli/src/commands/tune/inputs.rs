//! What a search is given: from files, from the fabric, or from both.

use std::fs;

use weir_model::{
    reading::Snapshot,
    routes::Routes,
    topology::{Device, Topology},
    units::Nanos,
};
use weir_server::Failure;
use weir_tuner::{
    Start,
    learn::{self, Learnt, Refusal, Window, buffer_shown, on_observed_paths},
    steady_state,
};
use weir_twin::{Equipment, Scenario};

use super::{
    Arguments,
    watch::{Watch, Watched},
};
use crate::{
    context::Context,
    output::{note, save},
};

const WORKLOAD: &str = "workload.yaml";
/// For how long the fabric is watched to learn its workload, and only to inspect it.
const LEARNING: Nanos = Nanos::seconds(60);
const INSPECTING: Nanos = Nanos::seconds(10);
/// In packet-hops: the most work in a run of a steady state, where nothing may be reduced.
const MAX_EXACT_STEADY_RUN: u64 = 10_000_000;

pub(super) struct Inputs {
    pub(super) scenarios: Vec<Scenario>,
    pub(super) start: Start,
    pub(super) learnt: Option<Learnt>,
    pub(super) is_complete: bool,
    /// Where each came from, in words.
    pub(super) sources: Vec<String>,
}

/// Why nothing is proposed, and what had been learnt by then.
pub(super) struct Refused(pub(super) Refusal, pub(super) Option<Learnt>);

type Outcome = Result<Result<Inputs, Refused>, Failure>;

impl Arguments {
    pub(super) async fn inputs(&self, context: &Context) -> Outcome {
        if self
            .watch_for
            .is_some_and(|time| !(Nanos::seconds(1)..=Nanos::seconds(86_400)).contains(&time))
        {
            return Err(Failure::usage("--for must be from 1s to 24h"));
        }
        let is_live = context.has_fabric() && self.simulation.params.is_none();
        match (self.simulation.workloads.is_empty(), is_live) {
            (true, true) => self.learn(context).await,
            (true, false) => Err(Failure::usage(
                "give --workload; or to learn it from the fabric, --config or --server and no --params",
            )),
            (false, true) => self.describe_live_fabric(context).await,
            (false, false) => self.read_files(context).await.map(Ok),
        }
    }

    async fn read_files(&self, context: &Context) -> Result<Inputs, Failure> {
        if self.narrowing.is_given() || self.watch_for.is_some() {
            return Err(Failure::usage(
                "--site, --role, --devices and --for choose what to read of a fabric: give --config and no --params",
            ));
        }
        let scenarios = self.simulation.scenarios(context).await?;
        let start = Start::from(self.simulation.params(&scenarios[0])?.unwrap_or_default());
        let file = self.simulation.params.as_ref().map(|file| file.display().to_string());
        let file = file.unwrap_or("the vendors' defaults".to_owned());
        let mut sources = self.sources(scenarios[0].topology());
        sources.push(format!("starting values: {file}, with no device read"));
        let scenarios =
            scenarios.iter().map(|it| prepare(it, &start, None, self.reduce_to)).collect();
        Ok(Inputs { scenarios, start, learnt: None, is_complete: true, sources })
    }

    async fn describe_live_fabric(&self, context: &Context) -> Outcome {
        let scenarios = self.simulation.scenarios(context).await?;
        let (topology, length) = (scenarios[0].topology(), self.watch_for.unwrap_or(INSPECTING));
        let watch =
            Watch { context, narrowing: &self.narrowing, topology, length, samples_hosts: false };
        let Watched { observation, last, findings } = watch.run().await?;
        let mut start = Start::running(&last, topology);
        match learn::check_health_for_described_workload(&findings) {
            Ok(caveats) => start.caveats.extend(caveats),
            Err(refusal) => return Ok(Err(Refused(refusal, None))),
        }
        let sources = [self.sources(topology), vec![starting_values(&last)]].concat();
        let observed = Some(&observation.window);
        let scenarios =
            scenarios.iter().map(|it| prepare(it, &start, observed, self.reduce_to)).collect();
        Ok(Ok(Inputs {
            scenarios,
            start,
            learnt: None,
            is_complete: last.silent.is_empty(),
            sources,
        }))
    }

    async fn learn(&self, context: &Context) -> Outcome {
        let mut topology = self.simulation.topology(context).await?;
        let elsewhere = context.other_sites().await?;
        if !elsewhere.is_empty() {
            let is_own =
                |device: &Device| device.site.as_ref().is_none_or(|site| !elsewhere.contains(site));
            topology = topology.around(is_own).map_err(Failure::usage)?;
        }
        let (routes, length) = (Routes::new(topology.into()), self.watch_for.unwrap_or(LEARNING));
        let topology = routes.topology();
        let watch =
            Watch { context, narrowing: &self.narrowing, topology, length, samples_hosts: true };
        let Watched { observation, last, findings } = watch.run().await?;
        let (mut start, usual) = (Start::running(&last, topology), self.simulation.equipment());
        let equipment =
            Equipment { buffer: usual.buffer.or(buffer_shown(topology, &last)), ..usual };
        let fitted = learn::check_health(&findings).and_then(|()| {
            note("learning", "fitting jobs to the counters");
            learn::learn(&routes, equipment, &start.params, &observation, self.simulation.seed)
        });
        let learnt = match fitted {
            Ok(learnt) => learnt,
            Err(Refusal::Input(why)) => return Err(Failure::usage(why)),
            Err(unseen @ Refusal::Unseen(..)) => return Err(Failure::incomplete(unseen)),
            Err(refusal) => return Ok(Err(Refused(refusal, None))),
        };
        fs::create_dir_all(&self.out).map_err(Failure::unwritable(&self.out))?;
        let heading =
            "# Estimated from counters: jobs that load the fabric alike, and not the real ones.";
        save(&self.out.join(WORKLOAD), &format!("{heading}\n{}", learnt.yaml))?;
        if let Err(refusal) = learnt.check() {
            return Ok(Err(Refused(refusal, Some(learnt))));
        }
        let scenarios = learnt.scenarios(&routes, equipment, &start.params)?;
        let mut sources = self.sources(topology);
        sources.push(format!("workload: learnt from {length} of counters"));
        sources.push(starting_values(&last));
        start.caveats.push(format!(
            "the workload is estimated: jobs on {} of the {} busy NICs that load the fabric alike",
            learnt.simulated_nics, learnt.busy_nics
        ));
        Ok(Ok(Inputs {
            scenarios,
            start,
            learnt: Some(learnt),
            is_complete: last.silent.is_empty(),
            sources,
        }))
    }

    fn sources(&self, topology: &Topology) -> Vec<String> {
        let file = self.simulation.topology.as_ref().map(|file| file.display().to_string());
        let (nics, links) = (topology.nics().count(), topology.links().len());
        let topology = format!(
            "topology: {}, with {nics} NICs and {links} links",
            file.as_deref().unwrap_or("the fabric's")
        );
        let workloads =
            self.simulation.workloads.iter().map(|file| format!("workload: {}", file.display()));
        [topology].into_iter().chain(workloads).collect()
    }
}

/// How a described workload is run. `observed` is there if the fabric is live, and `reduce_to` is in millions.
pub(crate) fn prepare(
    scenario: &Scenario,
    start: &Start,
    observed: Option<&Window>,
    reduce_to: u32,
) -> Scenario {
    let (max_hops, has_company) =
        (u64::from(reduce_to) * 1_000_000, scenario.workload().jobs.len() > 1);
    let fitted = observed.and_then(|observed| on_observed_paths(scenario, observed));
    let scenario = fitted.as_ref().unwrap_or(scenario);
    // One job from files runs as `weir simulate` would run it, so that the result can be checked there.
    let limit = if reduce_to == 0 { MAX_EXACT_STEADY_RUN } else { max_hops };
    let is_steady = observed.is_some() || has_company;
    let steady = is_steady.then(|| steady_state(scenario, &start.params, limit)).flatten();
    steady.map(|steady| scenario.in_steady_state(steady)).unwrap_or_else(|| {
        let cold = if has_company { scenario.with_jobs_kept_together() } else { scenario.clone() };
        if reduce_to == 0 { cold } else { cold.reduced_to(max_hops) }
    })
}

fn starting_values(snapshot: &Snapshot) -> String {
    let (read, expected) = (snapshot.readings.len(), snapshot.expected());
    format!("starting values: read from {read} of {expected} devices at {:.0}", snapshot.time)
}
