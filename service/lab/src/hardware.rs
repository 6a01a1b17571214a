//! How a lab's devices differ from what they say, and so from the twin that Weir tunes on.

use weir_model::{
    knobs::{Knob, Knobs},
    topology::PortId,
    units::BitRate,
};
use weir_twin::{Scenario, Twin};

/// No device shows any of it. The default is the twin's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hardware {
    /// The buffers, as a share of what the topology says.
    pub buffer_scale: f64,
    /// In microseconds. The firmware stores shorter times that are written to it, and acts on these.
    pub least_increase_period: u32,
    pub least_cut_period: u32,
    pub least_cnp_gap: u32,
    /// The share of line rate that a NIC reaches once its knobs are not those that it came with.
    pub speed_once_changed: f64,
    /// The standard deviation of each job's step time, as a share of it. A draw lasts for half a minute.
    pub noise: f64,
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            buffer_scale: 1.0,
            least_increase_period: 0,
            least_cut_period: 0,
            least_cnp_gap: 0,
            speed_once_changed: 1.0,
            noise: 0.0,
        }
    }
}

impl Hardware {
    /// Gives a NIC of the twin what these knobs come to.
    pub(crate) fn set_knobs(
        &self,
        twin: &mut Twin,
        scenario: &Scenario,
        nic: PortId,
        written: &Knobs,
        is_changed: bool,
    ) {
        let mut knobs = written.clone();
        for (knob, least) in [
            (Knob::IncreasePeriod, self.least_increase_period),
            (Knob::CutPeriod, self.least_cut_period),
            (Knob::CnpGap, self.least_cnp_gap),
        ]
        .into_iter()
        .filter(|_| is_changed)
        {
            knobs.0.insert(knob, written.or_default(knob).max(least));
        }
        twin.set_knobs(nic, &knobs);
        let is_slowed = is_changed && self.speed_once_changed < 1.0;
        let cap = BitRate((self.speed_once_changed * scenario.speed(nic).0 as f64) as u64);
        twin.set_rate_cap(nic, is_slowed.then_some(cap));
    }
}
