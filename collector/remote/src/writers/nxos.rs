//! NX-OS's queuing policies, after `Cisco-NX-OS-device.yang`. Its deviations from OpenConfig leave out
//! the queue-management profiles.

use quick_xml::escape::escape;
use weir_model::units::Bytes;

use super::curves::{Curves, Edit, Threshold, whole_units};
use crate::netconf::Element;

const QUEUING: &str = "System/ipqos-items/queuing-items";
const POLICIES: &str = "p-items/name-items/PMapInst-list";
const THRESHOLDS: [&str; 2] = ["minThreshold", "maxThreshold"];

pub(super) fn filter() -> String {
    in_queuing("<p-items/><policy-items/>")
}

/// A policy is a profile. A port's own wins over that of `system qos`.
pub(super) fn curves(data: &Element, queue: u8) -> Result<Curves, String> {
    let (queuing, mut curves) =
        (data.first(QUEUING).ok_or("it shows no queuing policies")?, Curves::default());
    for policy in queuing.all(POLICIES) {
        let Some((name, (_, curve))) = policy.text_at("name").zip(random_detect(policy, queue))
        else {
            continue;
        };
        match thresholds(curve) {
            Some([kmin, kmax]) => curves.add(
                name,
                [Some(kmin.bytes), Some(kmax.bytes), curve.number_at("dropAvail")],
                curve.text_at("ecn") == Some("true"),
            ),
            None => {
                let why = "has no thresholds in bytes, kbytes or mbytes".to_owned();
                curves.unreadable.insert(name.to_owned(), why);
            }
        }
    }
    let system = queuing.first("policy-items/out-items/sys-items").map(|all| ("*".to_owned(), all));
    let ports = queuing.all("policy-items/out-items/intf-items/If-list").into_iter().filter_map(
        // The model has `eth1/1` for `Ethernet1/1`.
        |port| Some((format!("Ethernet{}", port.text_at("name")?.strip_prefix("eth")?), port)),
    );
    for (port, attached) in system.into_iter().chain(ports) {
        let Some(policy) = attached.text_at("pmap-items/name") else { continue };
        let has_curve =
            curves.profiles.contains_key(policy) || curves.unreadable.contains_key(policy);
        curves.bind(&port, has_curve.then_some(policy));
    }
    Ok(curves)
}

/// A merge, so the weight and the ECN flag stay.
pub(super) fn edit((name, curve): Edit<'_>, data: &Element, queue: u8) -> Result<String, String> {
    let [kmin, kmax, pmax] = whole_units(curve, Bytes(1))?;
    let policy = data.entry(&format!("{QUEUING}/{POLICIES}"), name);
    let (class, present) = policy
        .and_then(|policy| random_detect(policy, queue))
        .and_then(|(class, curve)| Some((class, thresholds(curve)?)))
        .ok_or_else(|| format!("there is no profile {name}"))?;
    let leaves = THRESHOLDS.into_iter().zip(Threshold::replacing(present, [kmin, kmax])).map(
        |(leaf, Threshold { count, unit, .. })| {
            format!("<{leaf}>{count}</{leaf}><{leaf}Unit>{unit}</{leaf}Unit>")
        },
    );
    Ok(in_queuing(&format!(
        "<p-items><name-items><PMapInst-list><name>{}</name>\
         <cmap-items><MatchCMap-list><name>{class}</name>\
         <RandDet-items>{}<dropAvail>{pmax}</dropAvail></RandDet-items>\
         </MatchCMap-list></cmap-items></PMapInst-list></name-items></p-items>",
        escape(name),
        leaves.collect::<String>()
    )))
}

fn in_queuing(inside: &str) -> String {
    format!(
        "<System xmlns=\"http://cisco.com/ns/yang/cisco-nx-os-device\">\
         <ipqos-items><queuing-items>{inside}</queuing-items></ipqos-items></System>"
    )
}

/// With the name of the queue's class, on a switch of eight queues or of four.
fn random_detect(policy: &Element, queue: u8) -> Option<(String, &Element)> {
    let queue = if queue == 0 { "-default".to_owned() } else { queue.to_string() };
    [format!("c-out-8q-q{queue}"), format!("c-out-q{queue}")].into_iter().find_map(|class| {
        let curve = policy.entry("cmap-items/MatchCMap-list", &class)?.first("RandDet-items")?;
        Some((class, curve))
    })
}

fn thresholds(curve: &Element) -> Option<[Threshold; 2]> {
    let [kmin, kmax] = THRESHOLDS
        .map(|leaf| Threshold::new(curve.number_at(leaf)?, curve.text_at(&format!("{leaf}Unit"))?));
    Some([kmin?, kmax?])
}
