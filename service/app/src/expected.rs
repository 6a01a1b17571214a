//! What inspections hold the fabric to.

use std::time::Duration;

use weir_api::{Failure, fabric::Intended};
use weir_config::Config;
use weir_drivers::Intervals;
use weir_formats::parse_intent;
use weir_inspection::{Expected, MeasuredDrop};
use weir_model::{
    hostlist::Hostlist,
    input::{InputError, Source},
    units::Timestamp,
};
use weir_rollout::{Journal, JournalError, Measurement};

const AGENTS_INTERVAL: Duration = Duration::from_secs(5);

/// The topology, the intent, and the plans that are applied now.
pub fn now(config: &Config) -> Result<Expected, Failure> {
    match Journal::open_if_there(&config.state_dir).and_then(|it| with_plans(config, it.as_ref())) {
        Err(JournalError::Damaged(_)) => Ok(without_journal(config)),
        expected => Ok(expected?),
    }
}

/// A server reads settings less often than counters, so for a while it has those from before a plan.
/// That plan's devices still count as changing. It also gives the time to ask again, if there is one.
pub fn for_server(config: &Config) -> (Expected, Option<Timestamp>) {
    let Intervals { poll, settings } = Intervals::continuous(config.serve.interval);
    let (now, lag) = (Timestamp::now(), settings + 2 * poll.max(AGENTS_INTERVAL));
    let read = Journal::open_if_there(&config.state_dir).and_then(|journal| {
        let mut expected = with_plans(config, journal.as_ref())?;
        let unsettled = journal.map(|journal| journal.devices_changed_after(now - lag));
        let unsettled = unsettled.transpose()?.unwrap_or_default();
        let ask_again = (!unsettled.is_empty()).then(|| now + lag);
        expected.changing.extend(unsettled);
        Ok((expected, ask_again))
    });
    read.unwrap_or_else(|_| (without_journal(config), Some(now + lag)))
}

pub(crate) fn intended(config: &Config) -> Intended {
    let (Expected { applied, changing, .. }, _) = for_server(config);
    let intent =
        config.intent.as_ref().map(|(_, file)| [file.name(), file.text()].map(str::to_owned));
    Intended { intent, applied, changing }
}

pub(crate) fn from_intended(
    Intended { intent, applied, changing }: Intended,
) -> Result<Expected, InputError> {
    let intent = intent.map(|[name, text]| parse_intent(&Source::new(name, text)));
    Ok(Expected {
        intent: intent.transpose()?.unwrap_or_default(),
        applied,
        changing,
        ..Expected::default()
    })
}

fn with_plans(config: &Config, journal: Option<&Journal>) -> Result<Expected, JournalError> {
    let Some(journal) = journal else { return Ok(without_plans(config)) };
    Ok(Expected {
        measured_drop: journal.last_measurement()?.and_then(as_drop),
        applied: journal.changes_in_force()?,
        changing: journal.devices_changing()?,
        ..without_plans(config)
    })
}

/// What plans have set is then unknown, so no knob or curve is held to anything.
fn without_journal(config: &Config) -> Expected {
    let planned = config.topology.iter().flat_map(|topology| topology.devices());
    let names = planned.map(|(_, device)| device.name.as_str()).chain(config.devices.names());
    Expected { changing: names.map(str::to_owned).collect(), ..without_plans(config) }
}

fn without_plans(config: &Config) -> Expected {
    Expected {
        topology: config.topology.clone(),
        intent: config.intent.as_ref().map(|(intent, _)| intent.clone()).unwrap_or_default(),
        elsewhere: config.sites.others(),
        ..Expected::default()
    }
}

/// Returns `None` unless throughput fell by half, and by more than its error.
fn as_drop((plan, measurement): (String, Measurement)) -> Option<MeasuredDrop> {
    let Measurement { time, throughput_of, throughput_bps, .. } = measurement;
    throughput_bps
        .change()
        .filter(|change| change.mean < -0.5 && change.error < Some(-change.mean))?;
    let Hostlist(hosts) = throughput_of.parse().ok()?;
    Some(MeasuredDrop { plan, time, hosts, before_bps: throughput_bps.before?.mean })
}
