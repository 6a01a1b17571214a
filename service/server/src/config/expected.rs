//! What inspections hold the fabric to.

use std::{sync::Arc, time::Duration};

use weir_inspection::{Expected, MeasuredDrop};
use weir_model::{hostlist::Hostlist, reading::Timestamp};
use weir_rollout::{Journal, Measurement};

use crate::{Config, Failure, Pace};

const AGENTS_INTERVAL: Duration = Duration::from_secs(5);

impl Config {
    /// The topology, the intent, and the plans that are applied now. It reads the journal, so ask
    /// again after a plan is applied or rolled back.
    pub fn expected(&self) -> Result<Expected, Failure> {
        let journal = Journal::open_if_there(&self.state_dir)?;
        let applied = journal.as_ref().map(Journal::changes_in_force).transpose()?;
        let changing = journal.as_ref().map(Journal::devices_changing).transpose()?;
        let measured = journal.as_ref().map(Journal::last_measurement).transpose()?;
        Ok(Expected {
            measured_drop: measured.flatten().and_then(as_drop),
            topology: self.topology.clone().map(Arc::new),
            intent: self.intent.clone(),
            applied: applied.unwrap_or_default(),
            changing: changing.unwrap_or_default(),
            elsewhere: self.other_sites(),
        })
    }

    /// A server reads settings less often than counters, so for a while it has those from before a plan.
    /// That plan's devices still count as changing. If there are any, it also gives the time to ask again.
    pub(crate) fn expected_of_server(&self) -> Result<(Expected, Option<Timestamp>), Failure> {
        let (mut expected, now) = (self.expected()?, Timestamp::now());
        let Some(journal) = Journal::open_if_there(&self.state_dir)? else {
            return Ok((expected, None));
        };
        let Pace { interval, describe_every } = Pace::of_server(self.serving.interval);
        let lag = describe_every + 2 * interval.max(AGENTS_INTERVAL);
        let unsettled = journal.devices_changed_after(now - lag)?;
        let ask_again = (!unsettled.is_empty()).then(|| now + lag);
        expected.changing.extend(unsettled);
        Ok((expected, ask_again))
    }
}

/// Nothing, unless throughput fell by half, and by more than its error.
fn as_drop((plan, measurement): (String, Measurement)) -> Option<MeasuredDrop> {
    let Measurement { time, throughput_of, throughput_bps, .. } = measurement;
    throughput_bps
        .change()
        .filter(|change| change.mean < -0.5 && change.error < Some(-change.mean))?;
    let Hostlist(hosts) = throughput_of.parse().ok()?;
    Some(MeasuredDrop { plan, time, hosts, before_bps: throughput_bps.before?.mean })
}
