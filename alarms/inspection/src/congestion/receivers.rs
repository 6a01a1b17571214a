//! Ports that pause their neighbour of their own accord: storms, and slow receivers.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use weir_model::{
    counters::Counter::{PcieStalls, WatchdogStorms},
    finding::{Check, Finding, Severity},
    topology::PortName,
    units::{PRIORITIES, Timestamp},
};

use super::{
    episodes::{Episodes, seconds},
    flow::{Flow, highest_rate, refresh_seconds},
    graph::Graph,
    isolation, percent,
};
use crate::fabric::Port;

/// Shares of time paused: from which it is worth a mention, and a warning.
const NOTABLE: f64 = 0.05;
const COSTLY: f64 = 0.2;
/// A port that still sends this much is congested, and no worse.
const HEALTHY_LOAD: f64 = 0.7;
/// A busy switch may starve one sender, but it still lets this much of its traffic through.
const TRICKLE: f64 = 0.001;
/// Detections by the watchdog are one incident until it has been quiet for this long.
const WATCHDOG_QUIET_SECONDS: f64 = 120.0;

#[derive(Default)]
pub(super) struct Receivers {
    /// By the port whose watchdog it is.
    detections: HashMap<PortName, Detections>,
    /// The last inspection's storms, by the port that each blocks.
    storms: HashMap<PortName, Finding>,
    /// The ports whose rates may still hold the end of a storm.
    recovering: HashMap<PortName, Recovery>,
}

/// A storm shows in a port's rates until both of these have passed.
struct Recovery {
    until: Timestamp,
    inspections: u32,
}

#[derive(Clone, Copy)]
struct Detections {
    count: u64,
    first: Timestamp,
    last: Timestamp,
}

impl Receivers {
    pub(super) fn find_nics(
        &mut self,
        graph: &mut Graph<'_>,
        episodes: &mut Episodes,
    ) -> Vec<Finding> {
        self.count_detections(graph);
        let (earlier, mut found) = (std::mem::take(&mut self.storms), Vec::new());
        let now = graph.fabric.now();
        self.recovering.retain(|_, recovery| {
            recovery.inspections = recovery.inspections.saturating_sub(1);
            recovery.inspections > 0 || now < recovery.until
        });
        let to_hosts = graph.fabric.ports().filter(|port| {
            !port.device().is_host() && port.peer().is_none_or(|peer| peer.device().is_host())
        });
        for port in to_hosts {
            let flow = *graph.flow(port);
            let is_unseen = flow.read_at.is_none() && !earlier.is_empty();
            if flow.is_blocked() || self.detections_at(port).is_some() {
                episodes.forget(&cause(port).finding(Check::SlowReceiver, Severity::Info).key);
                let storm = self.storm(
                    graph,
                    episodes,
                    cause(port).finding(Check::PauseStorm, Severity::Critical),
                    &[port],
                );
                let until = now + Duration::from_secs_f64(2.0 * refresh_seconds(port).min(60.0));
                self.recovering.insert(port.name(), Recovery { until, inspections: 3 });
                self.storms.insert(port.name(), storm.clone());
                found.push(storm);
            } else if let Some(storm) = is_unseen.then(|| earlier.get(&port.name())).flatten() {
                // Its switch has fallen silent, and the switch's neighbours still show the storm.
                let blocked: Vec<_> =
                    graph.waiting_on(port).filter(|&port| graph.flow(port).is_blocked()).collect();
                if !blocked.is_empty() {
                    graph.explain(&mut storm.clone(), blocked);
                    self.storms.insert(port.name(), storm.clone());
                    found.push(storm.clone());
                }
            } else if flow.paused >= NOTABLE && self.recovering.contains_key(&port.name()) {
                graph.explain(&mut port.finding(Check::PauseStorm, Severity::Info), [port]);
            } else if flow.paused >= NOTABLE {
                found.extend(slow_receiver(graph, episodes, port, flow));
            }
        }
        found
    }

    /// Links that another server's site has stopped. It is one finding for each such site.
    pub(super) fn find_beyond(
        &self,
        graph: &mut Graph<'_>,
        episodes: &mut Episodes,
    ) -> Vec<Finding> {
        let mut by_site: BTreeMap<&str, Vec<Port<'_>>> = BTreeMap::new();
        let is_split = !graph.fabric.expected.elsewhere.is_empty();
        for port in graph
            .fabric
            .ports()
            .filter(|&port| is_split && !graph.is_explained(port) && self.is_stopped(graph, port))
        {
            let far = port.peer().map(Port::device).filter(|far| far.is_elsewhere());
            if let Some(site) = far.and_then(|far| far.site()) {
                by_site.entry(site).or_default().push(port);
            }
        }
        let mut found = Vec::new();
        for (site, ports) in by_site {
            let (link, key) = (ports[0], crate::sites::key_of_storm_from(site));
            let episode = episodes.note_unbroken(&key, graph.flow(link).read_at);
            // Its page is for this site's people: those of the other have their own, or cannot be told.
            let near_site = link.device().site().map(str::to_owned);
            let blank = Finding {
                key,
                site: near_site,
                ..cause(link).finding(Check::PauseStorm, Severity::Critical)
            };
            let storm = self.storm(graph, episodes, blank, &ports);
            found.extend(episode.report(storm, refresh_seconds(link)).map(|storm| Finding {
                summary: format!(
                    "A pause storm comes in at {}, and {}. The cause lies beyond that link, at site {site}",
                    link.name(),
                    reach(&storm)
                ),
                action: format!("Have site {site} inspected. If nobody there can be reached, shut {} to protect this site", link.name()),
                ..storm
            }));
        }
        found
    }

    fn is_stopped(&self, graph: &Graph<'_>, port: Port<'_>) -> bool {
        let flow = graph.flow(port);
        (flow.is_blocked() && flow.load < Some(TRICKLE)) || self.detections_at(port).is_some()
    }

    /// Blocked ports that nothing explains, though the switch that pauses them has no full or paused port.
    pub(super) fn find_switches<'a>(
        &self,
        graph: &mut Graph<'a>,
        episodes: &mut Episodes,
    ) -> Vec<Finding> {
        let mut by_switch: BTreeMap<usize, Vec<Port<'_>>> = BTreeMap::new();
        for port in graph.fabric.ports().filter(|&port| !graph.is_explained(port)) {
            let is_stopped = self.is_stopped(graph, port);
            let Some(switch) =
                port.peer().map(Port::device).filter(|device| is_stopped && !device.is_host())
            else {
                continue;
            };
            let is_held_up = |onward: Port<'_>| {
                let flow = graph.flow(onward);
                graph.leads_to(port, onward)
                    && (flow.paused >= COSTLY
                        || flow.load > Some(0.9)
                        || self.detections_at(onward).is_some())
            };
            if !switch.ports().any(is_held_up) {
                by_switch.entry(switch.index).or_default().push(port);
            }
        }
        // A silent switch may be held up by a silent one below it, over a link that nobody tells of.
        let suspects: HashSet<usize> = by_switch.keys().copied().collect();
        let hides_a_wait = |onward: Port<'_>| {
            let is_to_suspect =
                onward.peer().is_some_and(|peer| suspects.contains(&peer.device().index));
            is_to_suspect && graph.slope(onward).is_lt() && graph.flow(onward).read_at.is_none()
        };
        by_switch.retain(|_, ports| !cause(ports[0]).device().ports().any(hides_a_wait));
        let storm = |ports: Vec<Port<'a>>| {
            let sender = cause(ports[0]);
            let (switch, is_read) = (sender.device(), sender.device().heard().is_some());
            let blank = if is_read && ports.len() == 1 {
                sender.finding(Check::PauseStorm, Severity::Critical)
            } else {
                switch.finding(Check::PauseStorm, Severity::Critical)
            };

            let episode = episodes.note_unbroken(&blank.key, graph.flow(ports[0]).read_at);
            let blank = episode.report(blank, refresh_seconds(ports[0]))?;
            let mut storm = self.storm(graph, episodes, blank, &ports);
            // The port that is paused is a victim's uplink, and shutting it isolates no sender.
            storm.commands = None;
            storm.action = format!(
                "Look at the buffers and the PFC watchdog of {}, and at whatever is cabled to it that Weir does not know",
                switch.name()
            );
            if !is_read {
                storm.summary = format!(
                    "A pause storm comes from {} or from a device behind it. The switch was not read, so Weir cannot tell which",
                    switch.name()
                );
            }
            Some(storm)
        };
        by_switch.into_values().filter_map(storm).collect()
    }

    fn storm<'a>(
        &self,
        graph: &mut Graph<'a>,
        episodes: &mut Episodes,
        mut storm: Finding,
        ports: &[Port<'a>],
    ) -> Finding {
        let (port, flow) = (ports[0], *graph.flow(ports[0]));
        storm.since = episodes.note(&storm.key, flow.read_at).since;
        graph.explain(&mut storm, ports.iter().copied());
        storm.summary =
            format!("{} is sending a pause storm, which {}", sender(port), reach(&storm));
        storm.action = format!(
            "Drain the host and reset its NIC, or shut {} to protect the rest of the fabric",
            port.name()
        );
        // Shutting one of several ports would isolate nothing.
        storm.commands = isolation::commands(port).filter(|_| ports.len() == 1).map(Box::new);
        storm.evidence =
            ports.iter().take(8).map(|&port| graph.flow(port).describe(port)).collect();
        storm.evidence.insert(1, isolation::watchdog_state(port, flow.is_stormed));
        if let Some(Detections { count, first, .. }) = self.detections_at(port) {
            storm.since = storm.since.min(first);
            storm.evidence.push(format!(
                "The PFC watchdog of {} has detected a storm {count} times since {first:.0}",
                port.name()
            ));
            if !flow.is_blocked() {
                storm.summary = format!(
                    "{} has sent {count} pause storms, which the watchdog ended",
                    sender(port)
                );
            }
        }
        if flow.is_stormed && flow.frames == 0.0 && flow.paused == 0.0 {
            storm.summary = format!(
                "The PFC watchdog is dropping the queue of {}, though no pauses are counted",
                port.name()
            );
            storm.action = "Check what the neighbour sends: either the watchdog's state is stuck, or the ASIC has stopped counting".to_owned();
        }
        storm
    }

    fn count_detections(&mut self, graph: &Graph<'_>) {
        let now = graph.fabric.now();
        self.detections
            .retain(|_, detections| seconds(detections.last, now) < WATCHDOG_QUIET_SECONDS);
        let has_watchdog = |port: &Port<'_>| {
            highest_rate(*port, WatchdogStorms).is_some_and(|(rate, _)| rate > 0.0)
        };
        for port in graph.fabric.ports().filter(has_watchdog) {
            let keys = (0..PRIORITIES as u8).map(|priority| WatchdogStorms.at(priority));
            let count: u64 =
                keys.chain([WatchdogStorms.of_port()]).filter_map(|key| port.increase(key)).sum();
            if count > 0 {
                let known = self.detections.entry(port.name()).or_insert(Detections {
                    count: 0,
                    first: now,
                    last: now,
                });
                (known.count, known.last) = (known.count.saturating_add(count), now);
            }
        }
    }

    fn detections_at(&self, port: Port<'_>) -> Option<Detections> {
        if self.detections.is_empty() { None } else { self.detections.get(&port.name()).copied() }
    }
}

fn slow_receiver<'a>(
    graph: &mut Graph<'a>,
    episodes: &mut Episodes,
    port: Port<'a>,
    flow: Flow,
) -> Option<Finding> {
    let is_costly = flow.paused >= COSTLY && flow.load.is_none_or(|load| load < HEALTHY_LOAD);
    let mut finding = cause(port)
        .finding(Check::SlowReceiver, if is_costly { Severity::Warning } else { Severity::Info });
    let episode = episodes.note(&finding.key, flow.read_at);
    graph.explain(&mut finding, [port]);
    let share = format!("{}{}", if flow.is_timed { "" } else { "up to " }, percent(flow.paused));
    finding.summary = format!(
        "{} cannot keep up: it pauses its switch {share} of the time, which {}",
        sender(port),
        reach(&finding)
    );
    finding.action =
        "Check the NIC's PCIe width and speed, IOMMU and ACS settings, and the host's memory load"
            .to_owned();
    finding.evidence.push(flow.describe(port));
    if highest_rate(cause(port), PcieStalls).is_some_and(|(rate, _)| rate > 0.0) {
        finding.evidence.push("The NIC counts stalls on its PCIe link".to_owned());
    }
    episode.report(finding, refresh_seconds(port))
}

/// The port that sends the pauses. Where it is not known, the one that gets them has to stand for it.
fn cause(paused: Port<'_>) -> Port<'_> {
    paused.peer().unwrap_or(paused)
}

fn sender(paused: Port<'_>) -> String {
    paused.peer().map_or_else(
        || format!("The unknown device on {}", paused.name()),
        |peer| peer.name().to_string(),
    )
}

fn reach(finding: &Finding) -> String {
    match finding.affected.len() {
        1 => "has not spread beyond that port".to_owned(),
        count => format!("holds up {count} ports"),
    }
}
