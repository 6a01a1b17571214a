//! Settings and firmware that are not as a plan, the intent or the port's peers have them.

use weir_model::{finding::Check, settings::Setting};

use super::{
    complaints::{Complaint, Complaints},
    survey::{Norm, Source, Survey, Surveyed},
};

pub(super) fn check<'a>(survey: &Survey<'a>, complaints: &mut Complaints<'a>) {
    for port in survey.ports() {
        let mut has_norm = false;
        for (setting, value) in
            port.values.iter().filter(|(setting, _)| *setting != Setting::GidIndex)
        {
            let norm = survey.norm(port, *setting);
            has_norm |= norm.is_some();
            let Some(norm) = norm.filter(|norm| norm.value != *value) else { continue };
            if !complaints.mentions(port, *setting) && !is_safer(*setting, norm) {
                complaints.add(port, Some(*setting), drift(*setting, value, norm));
            }
        }
        note_gaps(survey, port, has_norm, complaints);
    }
}

/// A safeguard that its peers lack is their fault.
fn is_safer(setting: Setting, norm: &Norm) -> bool {
    matches!(setting, Setting::Watchdog | Setting::Dcqcn | Setting::Marking)
        && matches!(norm.source, Source::Peers { .. })
}

fn drift(setting: Setting, value: &str, norm: &Norm) -> Complaint {
    let action = match norm.source {
        Source::Plan => {
            "Apply the plan again, or roll it back. A reboot or a reload of the driver loses what it set"
        }
        Source::Intent => "Change the device, or else the intent",
        Source::Peers { .. } => {
            "Set it as similar ports are. If it is meant to differ, say so in the intent"
        }
    };
    Complaint {
        check: if setting == Setting::Firmware { Check::FirmwareDrift } else { Check::ConfigDrift },
        summary: format!("{setting} is {value}, and not {},", norm.value),
        evidence: format!("it has {value}; {}", norm.describe()),
        action: action.to_owned(),
    }
}

fn note_gaps<'a>(
    survey: &Survey<'a>,
    port: &Surveyed<'a>,
    has_norm: bool,
    complaints: &mut Complaints<'a>,
) {
    const NO_NORM: &str = "it has no intent, and no similar ports that agree";
    if port.value(Setting::Firmware).is_none() {
        complaints.unchecked(Check::FirmwareDrift, "it does not show its firmware", port);
    } else if survey.norm(port, Setting::Firmware).is_none() {
        complaints.unchecked(Check::FirmwareDrift, NO_NORM, port);
    }
    let is_hidden = |&setting: &Setting| {
        let has_own_check =
            matches!(setting, Setting::TrafficClass | Setting::GidIndex | Setting::Firmware);
        !has_own_check && port.value(setting).is_none()
    };
    if port.wanted.keys().any(is_hidden) {
        complaints.unchecked(
            Check::ConfigDrift,
            "it does not show every setting that the intent states",
            port,
        );
    } else if survey.has_intent && port.wanted.is_empty() {
        complaints.unchecked(
            Check::ConfigDrift,
            "no rule of the intent fits some of its ports",
            port,
        );
    } else if !has_norm {
        complaints.unchecked(Check::ConfigDrift, NO_NORM, port);
    }
}
