//! What a device probably is, where a file does not say.

use super::DeviceKind;

const ROLES: [&str; 7] = ["superspine", "spine", "leaf", "core", "border", "agg", "tor"];
const SWITCHES: [&str; 6] = ["switch", "sw", "router", "rtr", "fanout", "devsonic"];
const HOSTS: [&str; 13] = [
    "gpu", "npu", "host", "node", "server", "serv", "srv", "client", "worker", "compute",
    "storage", "dgx", "hgx",
];
const LINUX_PORTS: [&str; 11] =
    ["eth", "ens", "enp", "eno", "enP", "mlx", "ib", "rdma", "roce", "bond", "rail"];

/// Guesses a device's kind by the words in its name; or else a host, if all its ports have Linux's names.
pub fn guess_kind<'a>(name: &str, ports: impl IntoIterator<Item = &'a str>) -> DeviceKind {
    let is_linux = |port: &str| {
        LINUX_PORTS.iter().any(|stem| port.starts_with(stem))
            && !port.starts_with("ethernet")
            && !port.contains('/')
    };
    let mut ports = ports.into_iter().peekable();
    let by_ports = if ports.peek().is_some() && ports.all(is_linux) {
        DeviceKind::Host
    } else {
        DeviceKind::Switch
    };
    kind_in_words(name).unwrap_or(by_ports)
}

/// The last word that tells decides: `leaf3-gpu1` is a host, and `gpu-leaf3` a switch.
pub fn kind_in_words(text: &str) -> Option<DeviceKind> {
    words(text).iter().rev().find_map(|word| {
        let is_switch =
            ROLES.iter().chain(&SWITCHES).any(|known| word == known) || word.ends_with("switch");
        is_switch
            .then_some(DeviceKind::Switch)
            .or(HOSTS.contains(&word.as_str()).then_some(DeviceKind::Host))
    })
}

pub fn guess_role(name: &str) -> Option<&'static str> {
    words(name).iter().rev().find_map(|word| ROLES.into_iter().find(|role| word == role))
}

/// Without the domain.
fn words(text: &str) -> Vec<String> {
    text.split('.')
        .next()
        .unwrap_or(text)
        .split(|c: char| !c.is_alphabetic())
        .map(str::to_lowercase)
        .collect()
}
