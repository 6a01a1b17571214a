//! One run of the twin, sampled as it goes.

use weir_model::{params::Params, units::Nanos};
use weir_twin::{FlowOutcome, Scenario, Twin};

const POINTS: u64 = 300;
/// A point shows the deepest of this many looks, since queues swing faster than a plot can show.
const LOOKS_PER_POINT: u64 = 10;

pub(super) struct Trace {
    samples: Vec<Sample>,
    flows: Vec<FlowOutcome>,
}

#[derive(Default)]
struct Sample {
    time: f64,
    delivered: f64,
    queue_bytes: f64,
    paused_ns: f64,
}

impl Trace {
    /// `span` is about how long the run takes. One that takes twice that is cut.
    pub(super) fn record(scenario: &Scenario, params: &Params, seed: u64, span: u64) -> Self {
        let mut twin = Twin::new(scenario, params, seed);
        let between_looks = span.div_ceil(POINTS * LOOKS_PER_POINT);
        let mut samples = vec![Sample::default()];
        let (Nanos(began), delivered) = (twin.now(), twin.delivered_bytes());
        while !twin.is_finished() && samples.len() as u64 <= 2 * POINTS {
            let mut queue_bytes = 0;
            for _ in 0..LOOKS_PER_POINT {
                twin.run_until(Nanos(twin.now().0 + between_looks));
                queue_bytes = queue_bytes.max(twin.deepest_queue_bytes());
            }
            samples.push(Sample {
                time: (twin.now().0 - began) as f64,
                delivered: (twin.delivered_bytes() - delivered) as f64,
                queue_bytes: queue_bytes as f64,
                paused_ns: twin.totals().paused_ns as f64,
            });
        }
        Self { samples, flows: twin.outcome().flows }
    }

    /// The distribution of the flows' times; or for jobs, how far they had come at each moment.
    pub(super) fn completions(&self) -> Vec<(f64, f64)> {
        if self.flows.is_empty() {
            return self.over_time(|sample| sample.delivered);
        }
        let mut times: Vec<u64> = self.flows.iter().map(|flow| flow.fct_ns).collect();
        times.sort_unstable();
        let (count, mut done) = (times.len() as f64, 0.0);
        let mut points = Vec::new();
        for group in times.chunks(times.len().div_ceil(POINTS as usize)) {
            points.push((group[0] as f64, done / count));
            done += group.len() as f64;
            points.push((group[group.len() - 1] as f64, done / count));
        }
        points
    }

    pub(super) fn queue_depths(&self) -> Vec<(f64, f64)> {
        self.over_time(|sample| sample.queue_bytes)
    }

    pub(super) fn pauses(&self) -> Vec<(f64, f64)> {
        self.over_time(|sample| sample.paused_ns)
    }

    fn over_time(&self, of: fn(&Sample) -> f64) -> Vec<(f64, f64)> {
        self.samples.iter().map(|sample| (sample.time, of(sample))).collect()
    }
}
