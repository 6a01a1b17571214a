//! Gathers what a fabric shows while it is watched.

use std::{collections::HashMap, sync::Arc};

use weir_model::{
    reading::Snapshot,
    topology::{PortId, Topology},
};

use super::{Activity, Measure, Meter, Window};

pub struct Observer {
    topology: Arc<Topology>,
    meter: Meter,
    window: Window,
    /// Each port's first and latest watermark.
    peaks: HashMap<PortId, [f64; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub window: Window,
    pub activity: Activity,
}

impl Observer {
    pub fn new(topology: Arc<Topology>) -> Self {
        Self {
            meter: Meter::new(topology.clone()),
            topology,
            window: Window::default(),
            peaks: HashMap::new(),
        }
    }

    /// A poll of every device.
    pub fn add(&mut self, snapshot: &Snapshot) {
        let poll = self.meter.read(snapshot);
        for port in self.topology.ports() {
            if let Some(peak) = poll.mean(port, Measure::PeakQueueBytes) {
                self.peaks.entry(port).or_insert([peak; 2])[1] = peak;
            }
        }
        self.window.add(&poll);
    }

    pub fn finish(mut self) -> Window {
        // SONiC reads its watermarks once a minute. Until it does, they are of other traffic.
        let is_fresh = self.peaks.values().any(|[first, last]| first != last);
        for (&port, &[_, last]) in &self.peaks {
            self.window.note(port, Measure::PeakQueueBytes, Some(last), f64::from(is_fresh));
        }
        self.window
    }
}

impl From<Window> for Observation {
    fn from(window: Window) -> Self {
        Self { window, activity: Activity::default() }
    }
}
