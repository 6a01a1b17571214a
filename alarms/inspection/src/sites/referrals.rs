//! Which findings another site's server pages for, so that one fault is one page.

use std::{collections::HashMap, time::Duration};

use weir_model::{
    finding::{Check, Finding, Severity},
    load::PortLoad,
    reading::Snapshot,
    topology::Topology,
    units::Timestamp,
};

use super::{Border, Cause, key_of_storm_from};
use crate::blame::CAUSES_OF_RETRANSMITS;

/// A peer's news is at most a poll, an inspection and an exchange behind ours.
const INTERVALS_TO_WAIT: u32 = 3;
const MIN_WAIT: Duration = Duration::from_secs(5);
/// A finding outlasts its cause for as long as its check remembers: a watchdog's detections, or other events.
const STORMS_LINGER: Duration = Duration::from_secs(150);
const EVENTS_LINGER: Duration = Duration::from_secs(330);
/// A peer that has named the cause and then falls silent may only be restarting.
const RESTART: Duration = Duration::from_mins(1);

/// Another server, as it was last heard.
pub struct Peer<'a> {
    pub sites: &'a [String],
    pub interval: Duration,
    /// Or why it is out of reach.
    pub border: Result<&'a Border, &'a str>,
}

/// The findings that may be another server's to page for, by key.
#[derive(Default)]
pub struct Referrals(HashMap<String, Referral>);

struct Referral {
    first_seen: Timestamp,
    /// With when the peer last had it.
    cause: Option<(Cause, Timestamp)>,
}

/// How a finding bears on one peer.
struct Bearing<'a> {
    site: &'a str,
    cause: Option<&'a Cause>,
    /// Whether the peer is given time to name a cause.
    waits: bool,
}

impl Referrals {
    /// Gives `left_to` to the findings that are not ours to page for. `own` are this server's sites.
    pub fn settle(
        &mut self,
        findings: &mut [Finding],
        topology: &Topology,
        (own, peers): (&[String], &[Peer<'_>]),
        now: Timestamp,
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        for finding in findings
            .iter_mut()
            .filter(|found| found.severity > Severity::Info && found.caused_by.is_none())
        {
            let bearings = peers
                .iter()
                .filter_map(|peer| Some((peer, Bearing::of(finding, topology, own, peer)?)));
            let Some((peer, Bearing { site, cause, waits })) =
                bearings.max_by_key(|(_, bearing)| bearing.cause.is_some())
            else {
                continue;
            };
            let mut referral =
                earlier.remove(&finding.key).unwrap_or(Referral { first_seen: now, cause: None });
            let is_storm = finding.key == key_of_storm_from(site);
            let lingers = match peer.border {
                Err(_) => RESTART,
                Ok(_) if is_storm => STORMS_LINGER,
                Ok(_) => EVENTS_LINGER,
            };
            let remembered = referral.cause.take().filter(|(_, seen)| now < *seen + lingers);
            referral.cause = cause.map(|cause| (cause.clone(), now)).or(remembered);
            let wait = (INTERVALS_TO_WAIT * peer.interval).max(MIN_WAIT);
            match (&referral.cause, peer.border) {
                (Some((cause, _)), _) => cause.explain(finding, is_storm),
                _ if waits && now < referral.first_seen + wait => {
                    finding.left_to = Some(site.to_owned())
                }
                (_, Err(why)) if waits => {
                    finding.summary += if is_storm { ", whose server is out of reach" } else { "" };
                    finding
                        .evidence
                        .push(format!("The server of site {site} is out of reach: {why}"));
                }
                _ if is_storm => {
                    finding.summary +=
                        ", whose server names no cause: suspect a deadlock across the sites"
                }
                _ => {}
            }
            self.0.insert(finding.key.clone(), referral);
        }
    }

    /// What other sites are told of the findings that were just settled, at the time of `snapshot`.
    pub fn border(
        &self,
        findings: &[Finding],
        (topology, snapshot): (&Topology, &Snapshot),
        own: &[String],
        loads: impl Iterator<Item = PortLoad>,
    ) -> Border {
        let via = |finding: &Finding| match self
            .0
            .get(&finding.key)
            .and_then(|referral| referral.cause.as_ref())
        {
            Some((cause, seen)) => (*seen == snapshot.time).then(|| [&cause.via, own].concat()),
            // Two sites that stop each other must not each take the other for the cause.
            None if finding.left_to.is_some()
                || finding.key.starts_with(&key_of_storm_from("")) =>
            {
                None
            }
            None => Some(own.to_vec()),
        };
        Border::new(topology, snapshot, findings, via, loads)
    }
}

impl<'a> Bearing<'a> {
    /// Returns `None` if that peer can know nothing of it.
    fn of(
        finding: &Finding,
        topology: &'a Topology,
        own: &[String],
        peer: &Peer<'a>,
    ) -> Option<Self> {
        let causes = peer.border.iter().flat_map(|border| &border.causes);
        let mut causes = causes.filter(|cause| !cause.via.iter().any(|site| own.contains(site)));
        if finding.check == Check::Retransmits {
            let cause = causes.find(|cause| CAUSES_OF_RETRANSMITS.contains(&cause.finding.check));
            return Some(Self { site: peer.sites.first()?, cause, waits: false });
        }
        let named = &topology[topology.find_device(&finding.device)?];
        let link = finding.port.as_ref().and_then(|port| topology.locate(&finding.device, port));
        let (far, site) = [named]
            .into_iter()
            .chain(link.map(|port| topology.device_of(port.peer())))
            .find_map(|device| {
                Some((device, peer.sites.iter().find(|&site| device.site.as_ref() == Some(site))?))
            })?;
        if finding.key == key_of_storm_from(site) {
            let stops_the_link = |cause: &Finding| {
                matches!(cause.check, Check::PauseStorm | Check::Deadlock)
                    && (cause.device == far.name
                        || cause
                            .affected
                            .iter()
                            .any(|port| port.device == far.name || finding.affected.contains(port)))
            };
            return Some(Self {
                site,
                cause: causes.find(|cause| stops_the_link(&cause.finding)),
                waits: true,
            });
        }
        // Of two that see one fault of a link, the first by name pages.
        let yields = own.iter().min() > peer.sites.iter().min();
        let is_unread =
            peer.border.is_ok_and(|border| border.ends.iter().all(|end| end.name != far.name));
        let explains = |cause: &Finding| {
            (yields && cause.key == finding.key)
                || (finding.check == Check::LinkDown
                    && cause.check == Check::Unreachable
                    && cause.device == far.name)
        };
        Some(Self {
            site,
            cause: causes.find(|cause| explains(&cause.finding)),
            waits: yields || is_unread,
        })
    }
}

impl Cause {
    fn explain(&self, finding: &mut Finding, is_storm: bool) {
        let (cause, site) = (&self.finding, self.via.first().cloned().unwrap_or_default());
        if is_storm {
            (finding.device, finding.port) = (cause.device.clone(), cause.port.clone());
            finding.location = cause.location.clone();
            finding.action.clone_from(&cause.action);
            finding.summary = format!(
                "Pauses from site {site} hold up {} ports here. {:.1000}",
                finding.affected.len(),
                cause.summary
            );
        } else if cause.key != finding.key {
            finding.evidence.push(format!("At site {site}: {:.1000}", cause.summary));
        }
        finding.left_to = Some(site);
    }
}
