//! What stands between a storm and the rest of the fabric: the watchdog, and the commands that shut the port.

use weir_model::finding::PortCommands;

use crate::fabric::Port;

/// The commands in the switch's own syntax. There are none for a port whose name is not a plain word.
pub(super) fn commands(port: Port<'_>) -> Option<PortCommands> {
    let name = port.own_name();
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "/.:-_".contains(c));
    let vendor = port.device().description().and_then(|device| device.vendor.as_deref());
    let (lines, words): (&[&str], _) = match vendor.unwrap_or_default() {
        "sonic" => (&["sudo config interface WORD PORT"], ["shutdown", "startup"]),
        "linux" => (&["sudo ip link set dev PORT WORD"], ["down", "up"]),
        "h3c" => {
            (&["system-view", "interface PORT", "WORD", "return"], ["shutdown", "undo shutdown"])
        }
        "huawei" => (
            &["system-view", "interface PORT", "WORD", "commit", "return"],
            ["shutdown", "undo shutdown"],
        ),
        // OpenConfig does not say whose switch it is, but these two name their ports as nobody else does.
        vendor if vendor == "cumulus" || name.starts_with("swp") => {
            (&["nv set interface PORT link state WORD", "nv config apply"], ["down", "up"])
        }
        vendor if vendor == "juniper" || name.starts_with("et-") || name.starts_with("xe-") => (
            &["configure private", "WORD interfaces PORT disable", "commit and-quit"],
            ["set", "delete"],
        ),
        _ => {
            (&["configure terminal", "interface PORT", "WORD", "end"], ["shutdown", "no shutdown"])
        }
    };
    let [isolate, undo] = words.map(|word| {
        lines.iter().map(|line| line.replace("WORD", word).replace("PORT", name)).collect()
    });
    is_plain.then(|| PortCommands { device: port.device().name().to_owned(), isolate, undo })
}

pub(super) fn watchdog_state(port: Port<'_>, has_tripped: bool) -> String {
    let (is_on, action) =
        port.info().map_or((None, None), |info| (info.watchdog, info.watchdog_action.as_deref()));
    let state = match (is_on, action, has_tripped) {
        (_, Some("alert"), _) => "is set only to alert, so it will not end the storm",
        (_, Some("forward"), true) => "has tripped, and ignores the pauses",
        (_, _, true) => "has tripped, and drops the queue's packets",
        (Some(true), ..) => "is on, and is not holding a storm back now",
        (Some(false), ..) => "is off, so nothing will end the storm",
        (None, ..) => "cannot be read",
    };
    format!("The PFC watchdog of {} {state}", port.name())
}
