//! What inspections hold the fabric to.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use weir_inspection::{Expected, MeasuredDrop};
use weir_model::{
    hostlist::Hostlist,
    input::{InputError, Source},
    intent::Intent,
    plan::Change,
    reading::Timestamp,
};
use weir_rollout::{Journal, JournalError, Measurement};

use crate::{Config, Failure, Pace};

const AGENTS_INTERVAL: Duration = Duration::from_secs(5);

/// How a server's devices should be set, for a client that inspects its readings.
#[derive(Serialize, Deserialize)]
pub struct Intended {
    /// The intent file's name and text.
    intent: Option<[String; 2]>,
    applied: Vec<Change>,
    changing: BTreeSet<String>,
}

impl Intended {
    pub fn into_expected(self) -> Result<Expected, InputError> {
        let intent = self.intent.map(|[name, text]| Intent::parse(&Source::new(name, text)));
        Ok(Expected {
            intent: intent.transpose()?.unwrap_or_default(),
            applied: self.applied,
            changing: self.changing,
            ..Expected::default()
        })
    }
}

impl Config {
    /// The topology, the intent, and the plans that are applied now. It reads the journal, so ask
    /// again after a plan is applied or rolled back.
    pub fn expected(&self) -> Result<Expected, Failure> {
        match Journal::open_if_there(&self.state_dir).and_then(|it| self.expected_by(it.as_ref())) {
            Err(JournalError::Damaged(_)) => Ok(self.expected_without_journal()),
            expected => Ok(expected?),
        }
    }

    /// A server reads settings less often than counters, so for a while it has those from before a plan.
    /// That plan's devices still count as changing. It also gives the time to ask again, if there is one.
    pub(crate) fn expected_of_server(&self) -> (Expected, Option<Timestamp>) {
        let Pace { interval, describe_every } = Pace::of_server(self.serving.interval);
        let (now, lag) = (Timestamp::now(), describe_every + 2 * interval.max(AGENTS_INTERVAL));
        let read = Journal::open_if_there(&self.state_dir).and_then(|journal| {
            let mut expected = self.expected_by(journal.as_ref())?;
            let unsettled = journal.map(|journal| journal.devices_changed_after(now - lag));
            let unsettled = unsettled.transpose()?.unwrap_or_default();
            let ask_again = (!unsettled.is_empty()).then(|| now + lag);
            expected.changing.extend(unsettled);
            Ok((expected, ask_again))
        });
        read.unwrap_or_else(|_| (self.expected_without_journal(), Some(now + lag)))
    }

    pub(crate) fn intended(&self) -> Intended {
        let (Expected { applied, changing, .. }, _) = self.expected_of_server();
        let intent =
            self.intent.as_ref().map(|(_, file)| [file.name(), file.text()].map(str::to_owned));
        Intended { intent, applied, changing }
    }

    fn expected_by(&self, journal: Option<&Journal>) -> Result<Expected, JournalError> {
        Ok(Expected {
            measured_drop: journal
                .map(Journal::last_measurement)
                .transpose()?
                .flatten()
                .and_then(as_drop),
            applied: journal.map(Journal::changes_in_force).transpose()?.unwrap_or_default(),
            changing: journal.map(Journal::devices_changing).transpose()?.unwrap_or_default(),
            ..self.expected_without_plans()
        })
    }

    /// What plans have set is then unknown, so no knob or curve is held to anything.
    fn expected_without_journal(&self) -> Expected {
        let planned = self.topology.iter().flat_map(|topology| topology.devices());
        let devices =
            planned.map(|(_, device)| device).chain(self.devices.iter().map(|it| &it.device));
        let changing = devices.map(|device| device.name.clone()).collect();
        Expected { changing, ..self.expected_without_plans() }
    }

    fn expected_without_plans(&self) -> Expected {
        Expected {
            topology: self.topology.clone().map(Arc::new),
            intent: self.intent.as_ref().map(|(intent, _)| intent.clone()).unwrap_or_default(),
            elsewhere: self.other_sites(),
            ..Expected::default()
        }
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
