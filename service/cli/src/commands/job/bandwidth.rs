//! What nccl-tests measured, beside what the twin expects of the same hosts.

use serde::Serialize;
use weir_inventory::nccl::{Given, import};
use weir_model::{
    input::Source, params::Params, topology::Topology, units::Bytes, workload::Collective,
};
use weir_server::Failure;
use weir_twin::{Equipment, Twin};

use crate::commands::simulate::load;

/// Larger calls run at the same rate, and take longer to simulate.
const LARGEST: Bytes = Bytes::mebibytes(512);
const PACKET_HOPS: u64 = 10_000_000;
/// The slowest counts, so that a pod does not fail for its luck in hashing.
const SEEDS: [u64; 3] = [1, 2, 3];

#[derive(Serialize)]
pub(super) struct Bandwidth {
    pub(super) size_bytes: u64,
    /// Bus bandwidths. The expected one is simulated.
    pub(super) measured_bytes_per_second: f64,
    pub(super) expected_bytes_per_second: f64,
    pub(super) share: f64,
    pub(super) accept: f64,
    pub(super) passes: bool,
}

impl Bandwidth {
    pub(super) fn of(
        output: Source,
        collective: Option<Collective>,
        topology: Topology,
        accept: f64,
    ) -> Result<Self, Failure> {
        let (name, output) = (output.name().to_owned(), [output]);
        let measured = import(&output, Given { collective, size: None })?
            .measured
            .filter(|row| row.algorithm_bandwidth > 0.0 && row.bus_bandwidth.is_finite());
        let measured = measured.ok_or_else(|| {
            Failure::usage(format!("{name}: it has no row of results from nccl-tests"))
        })?;
        let size = Bytes(measured.size).min(LARGEST);
        let jobs = Source::new(
            format!("the jobs of {name}"),
            import(&output, Given { collective, size: Some(size) })?.yaml,
        );
        let scenario = load(topology, &jobs, Equipment::default())?.reduced_to(PACKET_HOPS);
        let mut slowest_ns = 1;
        for seed in SEEDS {
            let outcome = Twin::new(&scenario, &Params::default(), seed).finish();
            let outcome = outcome
                .map_err(|stall| Failure::incomplete(format!("the twin cannot finish: {stall}")))?;
            slowest_ns = outcome.jobs.iter().map(|job| job.step_ns).fold(slowest_ns, u64::max);
        }
        let share = measured.algorithm_bandwidth / (1e9 * size.0 as f64 / slowest_ns as f64);
        Ok(Self {
            size_bytes: measured.size,
            measured_bytes_per_second: measured.bus_bandwidth,
            expected_bytes_per_second: measured.bus_bandwidth / share,
            share,
            accept,
            passes: share >= accept,
        })
    }
}
