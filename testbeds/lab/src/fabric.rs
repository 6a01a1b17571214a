//! The lab's clock: each tick takes the devices' settings, runs the twin, and shows the counters.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use weir_model::{params::Params, units::Nanos};
use weir_twin::{Scenario, Twin};

use crate::{Setup, host::Host, switch::Switch, tally::Tally};

pub(crate) const TICK: Duration = Duration::from_millis(50);
/// What all NICs together can send in one tick's slice of simulated time. It keeps the twin to
/// about a third of a core, whatever the size of the fabric.
const BITS_IN_A_SLICE: f64 = 1.6e9;
/// So the lab is at least a hundred times slower than real time.
const LONGEST_SLICE: Nanos = Nanos::micros(500);

pub(crate) struct Fabric {
    scenario: Scenario,
    twin: Twin,
    seed: u64,
    slice: Nanos,
    /// On the tick clock.
    uptime: Duration,
    tally: Tally,
    hosts: Vec<Host>,
    switches: Vec<Switch>,
}

impl Fabric {
    pub(crate) fn new(setup: &Setup, hosts: Vec<Host>, switches: Vec<Switch>) -> Self {
        let scenario = setup.scenario.clone();
        let capacity: f64 =
            scenario.topology().nics().map(|nic| scenario.speed(nic).0 as f64).sum();
        Self {
            twin: Twin::new(&scenario, &setup.params, setup.seed),
            seed: setup.seed,
            slice: Nanos((1e9 * BITS_IN_A_SLICE / capacity).ceil() as u64).min(LONGEST_SLICE),
            uptime: Duration::ZERO,
            tally: Tally::new(scenario.topology().ports().len()),
            scenario,
            hosts,
            switches,
        }
    }

    pub(crate) fn time_scale(&self) -> u64 {
        TICK.as_nanos() as u64 / self.slice.0
    }

    /// Until the other end of `stop` is dropped.
    pub(crate) fn run(mut self, stop: &Receiver<()>) {
        let mut last = Instant::now();
        while stop.recv_timeout(TICK.saturating_sub(last.elapsed()))
            == Err(RecvTimeoutError::Timeout)
        {
            let now = Instant::now();
            self.tick(now - last);
            last = now;
        }
    }

    /// Counters are scaled to the real time that has passed, so a busy machine changes no rate.
    pub(crate) fn tick(&mut self, elapsed: Duration) {
        self.uptime += elapsed;
        // Jobs never end, and a flow list that has ended starts again.
        let restarted = self.twin.is_finished();
        if restarted {
            self.seed = self.seed.wrapping_add(1);
            self.twin = Twin::new(&self.scenario, &Params::default(), self.seed);
            self.tally.start_again();
        }
        self.hosts.iter_mut().for_each(|host| host.configure(&mut self.twin, restarted));
        self.switches.iter_mut().for_each(|switch| switch.configure(&mut self.twin));

        self.twin.run_until(Nanos(self.twin.now().0 + self.slice.0));
        self.tally.add(&mut self.twin, elapsed.as_nanos() as f64 / self.slice.0 as f64);

        self.hosts.iter_mut().for_each(|host| host.publish(&self.tally));
        self.switches.iter_mut().for_each(|switch| switch.publish(&mut self.tally, self.uptime));
    }
}
