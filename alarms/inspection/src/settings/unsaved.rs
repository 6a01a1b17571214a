//! Switches whose running configuration would not survive a reboot.

use weir_model::{
    finding::{Check, Finding, Severity},
    plan::Part,
};

use crate::{
    fabric::{Device, Fabric},
    findings::Findings,
    words::some_of,
};

pub(super) fn check(fabric: &Fabric<'_>, findings: &mut Findings) {
    let is_settled = |device: &Device<'_>| !fabric.expected.changing.contains(device.name());
    for switch in fabric.devices().filter(|device| !device.is_host()).filter(is_settled) {
        match switch.description().map(|description| description.unsaved.as_deref()) {
            None | Some(Some([])) => {}
            Some(None) => findings.unchecked(
                Check::ConfigUnsaved,
                "its driver cannot read the saved configuration",
                switch.name(),
            ),
            Some(Some(parts)) => findings.add(finding(switch, parts)),
        }
    }
}

/// Weir saves nothing, so what only its own plans have changed is known, and pages nobody.
fn finding(switch: Device<'_>, parts: &[String]) -> Finding {
    let applied = switch.fabric.expected.applied.iter();
    let ours = Vec::from_iter(applied.filter(|change| change.target.device == switch.name()));
    let is_ours = |part: &String| {
        ours.iter().any(|change| match &change.target.part {
            Part::Profile(name) | Part::Port(name) => {
                // With several ASICs, a profile's name begins with its namespace.
                let names = [name.as_str(), name.split_once('/').map_or(name, |(_, own)| own)];
                part.rsplit([' ', '|']).next().is_some_and(|last| names.contains(&last))
            }
            _ => false,
        })
    };
    let (severity, action) = if parts.iter().all(is_ours) {
        (Severity::Info, "An applied plan made these changes. Save the configuration to keep them")
    } else {
        (Severity::Warning, "Save the configuration, or undo those changes. A reboot loses them")
    };
    Finding {
        summary: format!(
            "The running configuration of {} differs from the saved one in {}",
            switch.name(),
            some_of(parts)
        ),
        action: action.to_owned(),
        ..switch.finding(Check::ConfigUnsaved, severity)
    }
}
