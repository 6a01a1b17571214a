//! Each vendor's commands for a marking curve, in its own units. `docs/reference/commands.md` has the sources.

use std::net::IpAddr;

use weir_model::{
    ecn::{Ecn, PartialEcn},
    plan::{Change, Part, Value},
    units::{Bytes, Probability},
};

use super::{Format, Options, word};

/// `nv config apply` takes all that is pending for the account, which colleagues often share.
const NVUE_IS_CLEAN: &str = r#"[ -z "$(nv config diff)" ] || { echo 'other changes are pending: see nv config diff' >&2; exit 1; }"#;

/// One switch's changes.
pub(super) fn commands(
    changes: &[Change],
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<String, String> {
    let mut text = String::new();
    for change in changes {
        if let Part::Destination(address) = change.target.part {
            text += &static_route(address, change.new);
            continue;
        }
        let (Part::Profile(name), Some(Value::Ecn(curve))) = (&change.target.part, change.new)
        else {
            return Err("only curves are exported, and not switching marking off or on".to_owned());
        };
        let PartialEcn { kmin: Some(kmin), kmax: Some(kmax), pmax: Some(pmax) } = curve else {
            return Err(format!(
                "profile {name} would have only {{{curve}}}, and commands need a whole curve"
            ));
        };
        let curve = in_units(Ecn { kmin, kmax, pmax }, options, warnings)?;
        text += &of_profile(word(name)?, curve, change, options);
    }
    Ok(match options.format {
        Format::Cumulus => format!("{NVUE_IS_CLEAN}\n{text}nv config apply\n"),
        Format::Huawei => text + "commit\n",
        _ => text,
    })
}

/// SONiC's `config route` cannot keep a route from being advertised.
fn static_route(address: IpAddr, value: Option<Value>) -> String {
    let key =
        format!("'STATIC_ROUTE|default|{address}/{}'", if address.is_ipv4() { 32 } else { 128 });
    match value {
        Some(Value::Route(pin)) => {
            format!("sonic-db-cli CONFIG_DB hset {key} advertise false nexthop {}\n", pin.via)
        }
        _ => format!("sonic-db-cli CONFIG_DB del {key}\n"),
    }
}

fn of_profile(
    name: &str,
    [low, high, percent]: [u64; 3],
    change: &Change,
    options: &Options,
) -> String {
    let queue = options.queue;
    match options.format {
        Format::Eos => format!(
            "qos profile {name}\n   tx-queue {queue}\n      random-detect ecn minimum-threshold {low} bytes \
             maximum-threshold {high} bytes max-mark-probability {percent} weight 0\n"
        ),
        Format::NxOs => format!(
            "policy-map type queuing {name}\n  class type queuing c-out-8q-q{queue}\n    random-detect \
             minimum-threshold {low} kbytes maximum-threshold {high} kbytes drop-probability {percent} weight 0 ecn\n"
        ),
        Format::Cumulus => {
            [("min-threshold", low), ("max-threshold", high), ("probability", percent)]
                .map(|(key, value)| {
                    format!(
                        "nv set qos congestion-control {name} traffic-class {queue} {key} {value}\n"
                    )
                })
                .concat()
        }
        // `set` would add to the points that are there.
        Format::Junos => format!(
            "delete class-of-service drop-profiles {name} interpolate\n\
             set class-of-service drop-profiles {name} interpolate fill-level [ {low} {high} ]\n\
             set class-of-service drop-profiles {name} interpolate drop-probability [ 0 {percent} ]\n"
        ),
        Format::Huawei => format!(
            "drop-profile {name}\n ecn buffer-size low-limit {low} high-limit {high} discard-percentage {percent}\n quit\n"
        ),
        Format::H3c => format!(
            "qos wred queue table {name}\n queue {queue} low-limit {low} high-limit {high} discard-probability {percent}\n quit\n"
        ),
        // It writes one field at a time, and a moment with min above max can crash the ASIC's agent.
        _ => {
            let old_high = if let Some(Value::Ecn(old)) = change.old { old.kmax } else { None };
            let mut fields = [("gmin", low), ("gmax", high), ("gdrop", percent)];
            if old_high.is_none_or(|old| old.0 < low) {
                fields.swap(0, 1);
            }
            // With several ASICs, a profile's name begins with its namespace.
            let profile = match name.split_once('/') {
                Some((asic, name)) => format!("-n {asic} -profile {name}"),
                None => format!("-profile {name}"),
            };
            fields.map(|(key, value)| format!("config ecn {profile} -{key} {value}\n")).concat()
        }
    }
}

/// The two thresholds in the vendor's unit, and the probability in percent.
fn in_units(curve: Ecn, options: &Options, warnings: &mut Vec<String>) -> Result<[u64; 3], String> {
    let given = |size: Option<Bytes>, flag| {
        size.filter(|size| size.0 > 0)
            .map(|size| size.0 as f64)
            .ok_or_else(|| format!("`{}` needs {flag}", options.format))
    };
    let unit = match options.format {
        Format::NxOs => 1000.0,
        Format::Junos => {
            given(options.queue_buffer, "--queue-buffer, since it counts in percent of that")?
                / 100.0
        }
        Format::H3c => given(options.cell, "--cell, since it counts in cells")?,
        _ => 1.0,
    };
    let [low, mut high] =
        [curve.kmin, curve.kmax].map(|bytes| (bytes.0 as f64 / unit).round() as u64);
    if matches!(options.format, Format::Junos | Format::H3c) {
        high = high.max(low + 1);
    }
    if options.format == Format::Junos && high > 100 {
        return Err(format!("kmax ({}) is beyond --queue-buffer", curve.kmax));
    }
    // Never down to zero, which would switch the ramp off.
    let percent =
        ((100.0 * curve.pmax.as_fraction()).round() as u64).max(u64::from(curve.pmax.0 > 0));
    let [kmin, kmax] = [low, high].map(|units| Bytes((units as f64 * unit).round() as u64));
    let held = Ecn { kmin, kmax, pmax: Probability::percent(percent) };
    if held != curve {
        warnings.push(format!(
            "{{{}}} is rounded to {{{}}}",
            PartialEcn::from(curve),
            PartialEcn::from(held)
        ));
    }
    Ok([low, high, percent])
}
