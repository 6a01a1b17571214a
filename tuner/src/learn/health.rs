//! The faults over which nothing is tuned.

use weir_model::finding::{Check, CheckTag, Finding, Severity};

use super::Refusal;

/// The most that a refusal names.
const MAX_FAULTS: usize = 3;

/// Refuses over findings that slow traffic or blind us, for a cause that no parameter mends.
pub fn check_health<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<(), Refusal> {
    let faults = findings.into_iter().filter(|finding| would_be_hidden(finding));
    let faults: Vec<String> = faults.take(MAX_FAULTS).map(describe).collect();
    if faults.is_empty() { Ok(()) } else { Err(Refusal::Fault(faults.join("; "))) }
}

/// A described workload does not rest on the counters, so only a fabric whose PFC fails is refused.
/// The other faults are given as caveats.
pub fn check_health_for_described_workload(findings: &[Finding]) -> Result<Vec<String>, Refusal> {
    let of_pfc = |finding: &&Finding| {
        matches!(finding.check, Check::PauseStorm | Check::Deadlock | Check::PfcMismatch)
    };
    check_health(findings.iter().filter(of_pfc))?;
    let faults = findings.iter().filter(|finding| would_be_hidden(finding));
    let by_check = weir_model::gather(faults.map(|fault| (fault.check, fault)));
    let caveat = |faults: Vec<&Finding>| {
        let more = if faults.len() > 1 {
            format!(", and {} like it", faults.len() - 1)
        } else {
            String::new()
        };
        format!("the twin leaves out a fault of the fabric: {}{more}", describe(faults[0]))
    };
    Ok(by_check.into_iter().map(|(_, faults)| caveat(faults)).collect())
}

fn would_be_hidden(finding: &Finding) -> bool {
    finding.check.has(CheckTag::StopsTuning)
        && finding.severity >= Severity::Warning
        && finding.until.is_none()
}

fn describe(fault: &Finding) -> String {
    format!("{} ({})", fault.summary, fault.key)
}
