//! Settings that cannot work, however many devices agree on them.

use weir_model::{
    finding::Check,
    headroom,
    settings::Setting,
    units::{Bytes, Nanos},
};

use super::{
    complaints::{Complaint, Complaints},
    ends::ROCE_MTU,
    survey::{Survey, Surveyed},
};

/// Nothing if it is right, or else why it cannot be judged.
type Verdict = Result<Option<Complaint>, &'static str>;

pub(super) fn check<'a>(survey: &Survey<'a>, complaints: &mut Complaints<'a>) {
    for port in
        survey.ports().filter(|port| port.is_lossless() || port.info.pfc_priorities.is_none())
    {
        let verdicts = [
            (Check::EcnAfterPfc, Some(Setting::Kmin), ecn_after_pfc(port)),
            (Check::HeadroomShort, None, headroom_short(port)),
        ];
        for (check, setting, verdict) in verdicts {
            match verdict {
                Ok(complaint) => complaint
                    .into_iter()
                    .for_each(|complaint| complaints.add(port, setting, complaint)),
                Err(why) => complaints.unchecked(check, why, port),
            }
        }
    }
}

fn ecn_after_pfc(port: &Surveyed<'_>) -> Verdict {
    if port.is_nic() || port.value(Setting::Marking) == Some("false") {
        return Ok(None);
    }
    let profiles = port.device.lossless_profiles(port.info);
    let kmin = profiles
        .filter_map(|profile| profile.curve.kmin)
        .max()
        .ok_or("it does not show its ECN settings")?;
    let whole_buffer = port
        .port
        .device()
        .planned()
        .and_then(|device| device.buffer)
        .filter(|&buffer| kmin >= buffer);
    let depth = port.info.pause_depth.or(whole_buffer).ok_or("it does not show when it pauses")?;
    Ok((kmin >= depth).then(|| Complaint {
        check: Check::EcnAfterPfc,
        summary: "Pausing starts before marking".to_owned(),
        evidence: format!("kmin is {kmin:#}, and two senders are paused by the time that the queue holds {depth:#}"),
        action: format!("Lower kmin to well under {depth:#}, or let each port take more of the buffer before it pauses"),
    }))
}

fn headroom_short(port: &Surveyed<'_>) -> Verdict {
    let priorities =
        port.info.pfc_priorities.as_ref().ok_or("it does not show its PFC settings")?.len() as u64;
    let speed = port.port.speed().ok_or("it does not show its speed")?;
    let frame = Bytes(port.info.mtu.unwrap_or(ROCE_MTU).into());
    let sized_for = port.info.cable_length.map(|length| length.delay());
    let delay = port.port.planned_link().and_then(|link| link.delay());
    let delay = delay
        .or(sized_for.filter(|_| port.info.headroom.is_some()))
        .ok_or("the length of some of its cables is not known")?;
    let needed = headroom::minimum(speed, delay, frame);
    let buffer = port.port.device().planned().and_then(|device| device.buffer);
    let (summary, has, action) = match buffer.filter(|buffer| buffer.0 < needed.0.saturating_mul(priorities)) {
        Some(buffer) => (
            "The link cannot be lossless",
            format!("the switch's whole buffer is {buffer:#}"),
            "Use a switch with a deeper buffer or a slower link, or switch PFC off there and pace the traffic".to_owned(),
        ),
        None => {
            let by_length = || sized_for.map(|delay| headroom::recommended(speed, delay, frame));
            let held = port.info.headroom.or_else(by_length).ok_or("it does not show its headroom")?;
            if held >= needed {
                return Ok(None);
            }
            let length = port.info.cable_length.map(|length| format!(", and is set for {length}")).unwrap_or_default();
            (
                "Headroom is too small for the cable",
                format!("it has {held:#}{length}"),
                format!(
                    "Set the port's cable length, or its headroom to {:#}. Until then it drops packets after it pauses",
                    headroom::recommended(speed, delay, frame)
                ),
            )
        }
    };
    let round_trip = Nanos(delay.0.saturating_mul(2));
    let evidence = format!(
        "a round trip of {round_trip:#} at {speed} needs at least {needed:#} for each lossless priority; {has}"
    );
    Ok(Some(Complaint {
        check: Check::HeadroomShort,
        summary: summary.to_owned(),
        evidence,
        action,
    }))
}
