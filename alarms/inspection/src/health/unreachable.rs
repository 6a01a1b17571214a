//! Devices that do not answer. Many at once are one fault: the management network.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use weir_model::{
    finding::{Check, Finding, Severity},
    topology::PortName,
    units::Timestamp,
};

use crate::{
    fabric::{Device, Fabric},
    family::Family,
    findings::Findings,
    words::some_of,
};

/// This many are an outage in a fabric of any size.
const MANY: usize = 10;
/// This many are one if they are a quarter of their site. An outage lasts until fewer are left.
const SEVERAL: usize = 3;
/// A device that had been silent for this long before an outage has a fault of its own.
const APART_SECONDS: i64 = 120;

#[derive(Default)]
pub(crate) struct Unreachable {
    silent_since: HashMap<String, Timestamp>,
    lost_sites: BTreeSet<Option<String>>,
    is_widespread: bool,
    outage_since: Option<Timestamp>,
}

#[derive(Clone, Copy)]
struct Quiet<'a> {
    device: Device<'a>,
    error: &'a str,
    since: Timestamp,
}

impl Family for Unreachable {
    fn inspect(&mut self, fabric: &Fabric<'_>, findings: &mut Findings) {
        let silent = fabric.snapshot.silent.iter().filter_map(|silent| {
            let since = self.silent_since.get(&silent.name).copied().unwrap_or(fabric.now());
            Some(Quiet { device: fabric.device(&silent.name)?, error: &silent.error, since })
        });
        let silent: Vec<Quiet<'_>> = silent.collect();
        self.silent_since =
            silent.iter().map(|quiet| (quiet.device.name().to_owned(), quiet.since)).collect();

        let start = self.outage_since.unwrap_or(fabric.now());
        let (recent, mut alone): (Vec<_>, Vec<_>) = silent
            .into_iter()
            .partition(|quiet| start.duration_since(quiet.since).as_secs() < APART_SECONDS);
        let has_several_sites = self.find_outage(fabric, &recent);
        let (lost, rest): (Vec<_>, Vec<_>) = recent
            .into_iter()
            .partition(|quiet| self.is_widespread || self.is_lost(quiet.device.site()));
        alone.extend(rest);
        alone.into_iter().for_each(|quiet| findings.add(one_device(quiet)));

        self.outage_since = (!lost.is_empty()).then_some(start);
        if !lost.is_empty() {
            findings.add(outage(fabric, &lost, has_several_sites && !self.is_widespread));
        }
    }
}

impl Unreachable {
    fn is_lost(&self, site: Option<&str>) -> bool {
        self.lost_sites.iter().any(|lost| lost.as_deref() == site)
    }

    /// Says whether there is more than one site.
    fn find_outage(&mut self, fabric: &Fabric<'_>, silent: &[Quiet<'_>]) -> bool {
        let mut sites: BTreeMap<Option<&str>, (usize, usize)> = BTreeMap::new();
        // Hosts outnumber switches, and would hide the loss of them all.
        let only_switches = silent.iter().all(|quiet| !quiet.device.is_host());
        for device in fabric.devices().filter(|device| device.heard().is_some()) {
            let is_counted = !only_switches || !device.is_host();
            sites.entry(device.site()).or_default().1 += usize::from(is_counted);
        }
        for quiet in silent {
            sites.entry(quiet.device.site()).or_default().0 += 1;
        }
        let lost = sites
            .iter()
            .filter(|&(&site, &(silent, heard))| is_outage(silent, heard, self.is_lost(site)));
        self.lost_sites = lost.map(|(site, _)| site.map(str::to_owned)).collect();
        let is_overall =
            is_outage(silent.len(), fabric.snapshot.readings.len(), self.is_widespread);
        self.is_widespread = match self.lost_sites.len() {
            0 => is_overall,
            1 => self.is_widespread,
            _ => true,
        };
        sites.len() > 1
    }
}

fn is_outage(silent: usize, heard: usize, was_one: bool) -> bool {
    let is_a_quarter = 3 * silent >= heard;
    silent >= MANY || (silent >= SEVERAL && (was_one || is_a_quarter)) || (silent > 1 && heard == 0)
}

fn one_device(Quiet { device, error, since }: Quiet<'_>) -> Finding {
    let links = device.ports().filter_map(|port| port.peer());
    let down: Vec<PortName> = links.filter(|far| far.is_down()).map(|far| far.name()).collect();
    let mut evidence = vec![error.to_owned()];
    let (severity, action) = if device.seems_dead() {
        evidence.push(format!("its neighbours' ports are down: {}", some_of(&down)));
        let severity = if device.is_host() { Severity::Warning } else { Severity::Critical };
        (severity, "Check its power and its console: it seems to be off, or restarting.")
    } else {
        (
            Severity::Warning,
            "Check its management address, its credentials, and its agent or telemetry service. It may still be carrying traffic.",
        )
    };
    Finding {
        since,
        summary: format!("{} does not answer", device.name()),
        action: action.to_owned(),
        evidence,
        affected: down,
        ..device.finding(Check::Unreachable, severity)
    }
}

fn outage(fabric: &Fabric<'_>, lost: &[Quiet<'_>], is_of_one_site: bool) -> Finding {
    let first_site = lost.first().and_then(|quiet| quiet.device.site());
    let site = first_site.filter(|_| lost.iter().all(|quiet| quiet.device.site() == first_site));
    let mut by_error: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    lost.iter()
        .for_each(|quiet| by_error.entry(quiet.error).or_default().push(quiet.device.name()));
    let errors =
        by_error.iter().take(5).map(|(error, names)| format!("{}: {error}", some_of(names)));
    let since = lost.iter().map(|quiet| quiet.since).min().unwrap_or(fabric.now());
    let place = site.map(|site| format!(" at site {site}")).unwrap_or_default();
    let mut finding = Finding {
        site: site.map(str::to_owned),
        summary: format!(
            "{} of {} devices do not answer{place}: {}",
            lost.len(),
            fabric.snapshot.expected(),
            some_of(lost.iter().map(|quiet| quiet.device.name()))
        ),
        action: "Check what they share: the management network and Weir's route to it, the credentials, or their power. Nothing is known of them until they answer.".to_owned(),
        evidence: errors.collect(),
        affected: lost.iter().map(|quiet| PortName::new(quiet.device.name(), "management")).collect(),
        ..Finding::new(Check::Unreachable, Severity::Critical, "management-network", None, since)
    };
    if let Some(site) = site.filter(|_| is_of_one_site) {
        finding.key = format!("{}/{site}", finding.key);
    }
    finding
}
