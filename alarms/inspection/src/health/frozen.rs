//! Devices whose counters stand still while their neighbours count traffic. That is not idleness.

use std::collections::HashMap;

use weir_model::{
    counters::Counter::{self, RdmaTxBytes, RxBytes, TxBytes},
    finding::{Check, Finding, Severity},
    reading::FROZEN,
    topology::PortName,
    units::Timestamp,
};

use crate::{
    fabric::{Device, DeviceState, Fabric, Port},
    findings::Findings,
};

/// How long counters may stand still: so many refreshes, or where those are not stated, so long.
const REFRESHES: f64 = 3.0;
const MIN_SECONDS: f64 = 5.0;
const UNSTATED_SECONDS: f64 = 25.0;
/// A neighbour's next two refreshes may still hold traffic that has since stopped.
const MIN_REFRESHES: u32 = 3;
/// A longer wait was no refresh.
const SLOWEST_SECONDS: f64 = 65.0;
/// Bytes a second. Less may be a trickle that only one end counts.
const TRAFFIC: f64 = 1e6;
const BYTES: [Counter; 3] = [RxBytes, TxBytes, RdmaTxBytes];

#[derive(Default)]
pub(crate) struct Frozen(HashMap<String, Stillness>);

#[derive(Default)]
struct Stillness {
    /// Since when its counters have stood still with traffic on its links.
    since: Option<Timestamp>,
    /// The longest such time that has ended by itself, which shows how seldom it refreshes.
    typical_seconds: f64,
    /// How often each neighbouring port has counted more since then.
    refreshes: HashMap<PortName, u32>,
    /// It stands until a counter moves.
    finding: Option<Finding>,
}

impl Frozen {
    /// Gives the names of the devices whose rates mean nothing.
    pub(crate) fn find(&mut self, fabric: &Fabric<'_>, findings: &mut Findings) -> Vec<String> {
        self.0.retain(|name, _| fabric.device(name).is_some());
        let mut frozen = Vec::new();
        for device in fabric.devices() {
            let Some(heard) = device.heard() else { continue };
            let seen = self.seen(fabric, device, heard);
            frozen.extend(seen.as_ref().map(|finding| finding.device.clone()));
            seen.into_iter()
                .chain(told_of(device, heard))
                .for_each(|finding| findings.add(finding));
        }
        frozen
    }

    fn seen(
        &mut self,
        fabric: &Fabric<'_>,
        device: Device<'_>,
        heard: &DeviceState,
    ) -> Option<Finding> {
        let seconds_since = |time| fabric.now().duration_since(time).as_secs_f64();
        // A reading that is given again says nothing new, until it is very old.
        if heard.previous.is_none() && seconds_since(heard.reading.time) < 2.0 * SLOWEST_SECONDS {
            return self.0.get(device.name())?.finding.clone();
        }
        if has_moved(heard) {
            let known = self.0.get_mut(device.name())?;
            let seconds =
                known.since.map(seconds_since).filter(|&seconds| seconds <= SLOWEST_SECONDS);
            *known = Stillness {
                typical_seconds: known.typical_seconds.max(seconds.unwrap_or(0.0)),
                ..Stillness::default()
            };
            return None;
        }
        let known = self.0.entry(device.name().to_owned()).or_default();
        let witnesses = Vec::from_iter(witnesses(device));
        if witnesses.is_empty() {
            (known.since, known.refreshes) = (None, HashMap::new());
            return known.finding.clone();
        }
        let since =
            *known.since.get_or_insert(heard.previous.as_ref().unwrap_or(&heard.reading).time);
        let mut witness = None;
        for far in witnesses.into_iter().filter(|&far| has_counted_more(far)) {
            let refreshes = known.refreshes.entry(far.name()).or_default();
            *refreshes += 1;
            witness = witness.or((*refreshes >= MIN_REFRESHES).then_some(far));
        }
        let max_age = match heard.reading.device.behaviours.of(TxBytes.of_port()).refresh {
            Some(refresh) => (REFRESHES * refresh.as_seconds()).max(MIN_SECONDS),
            None => UNSTATED_SECONDS,
        };
        if let Some(witness) = witness
            && seconds_since(since) >= max_age.max(2.0 * known.typical_seconds)
        {
            let evidence = vec![format!(
                "No counter has moved since {since:.0}, though {} counts traffic on their link",
                witness.name()
            )];
            known.finding.get_or_insert(Finding {
                since,
                evidence,
                ..frozen(device, Severity::Warning)
            });
        }
        known.finding.clone()
    }
}

/// The far ends of its links that count traffic.
fn witnesses(device: Device<'_>) -> impl Iterator<Item = Port<'_>> {
    let is_busy =
        |far: &Port<'_>| BYTES.iter().any(|counter| far.rate(counter.of_port()) > Some(TRAFFIC));
    device
        .ports()
        .filter(|port| port.value(TxBytes.of_port()).is_some())
        .filter_map(Port::peer)
        .filter(is_busy)
}

fn has_counted_more(port: Port<'_>) -> bool {
    let Some((DeviceState { previous: Some(last), reading, .. }, row)) = port.heard() else {
        return false;
    };
    BYTES
        .map(Counter::of_port)
        .iter()
        .any(|&key| reading.counters.get(key, row) != last.counters.get(key, row))
}

fn has_moved(heard: &DeviceState) -> bool {
    heard.previous.as_ref().is_some_and(|last| {
        let mut counters = heard.reading.counters.iter().filter(|(key, _)| !key.counter.is_gauge());
        counters.any(|(key, column)| last.counters.column(key) != Some(column))
    })
}

/// The device itself says so. If its ports' bytes are still counted, only a lesser group is off.
fn told_of(device: Device<'_>, heard: &DeviceState) -> Option<Finding> {
    let notes = heard.reading.unavailable.iter().filter(|note| note.starts_with(FROZEN));
    let evidence: Vec<String> = notes.cloned().collect();
    let has_bytes = heard.reading.counters.column(TxBytes.of_port()).is_some();
    let finding = || frozen(device, if has_bytes { Severity::Info } else { Severity::Warning });
    (!evidence.is_empty()).then(|| Finding { evidence, ..finding() })
}

fn frozen(device: Device<'_>, severity: Severity) -> Finding {
    Finding {
        summary: format!("{} counters of {} are frozen", if severity == Severity::Info { "Some" } else { "The" }, device.name()),
        action: "Switch its counter polling on (on SONiC, see `counterpoll show`), or restart its telemetry. Until then, do not take it for idle".to_owned(),
        ..device.finding(Check::CountersFrozen, severity)
    }
}
