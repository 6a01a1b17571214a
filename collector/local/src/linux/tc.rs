//! Queueing disciplines, through the `tc` program, which works out the tables that the kernel needs.

use std::process::Command;

use serde::Deserialize;
use weir_model::{placeholders::is_port_speed, units::BitRate};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Qdisc {
    pub(super) kind: String,
    pub(super) dev: String,
    pub(super) handle: String,
    pub(super) parent: Option<String>,
    pub(super) offloaded: bool,
    /// Each kind has its own.
    pub(super) options: serde_json::Value,
    pub(super) bytes: u64,
    pub(super) drops: u64,
    pub(super) backlog: u64,
    pub(super) marked: Option<u64>,
}

/// Those of one port stand together.
pub(super) fn qdiscs() -> Result<Vec<Qdisc>, String> {
    listing("-details")
}

/// Lists the queueing disciplines with sizes as numbers, where `-details` rounds them into words.
pub(super) fn raw_qdiscs() -> Result<Vec<Qdisc>, String> {
    listing("-raw")
}

fn listing(form: &str) -> Result<Vec<Qdisc>, String> {
    let listing = tc(["-json", form, "-statistics", "qdisc", "show"])?;
    serde_json::from_slice(&listing)
        .map_err(|error| format!("what tc prints is not understood: {error}"))
}

pub(super) fn speed(port: &str) -> Option<BitRate> {
    std::fs::read_to_string(format!("/sys/class/net/{port}/speed"))
        .ok()?
        .trim()
        .parse()
        .ok()
        .map(BitRate::mbps)
        .filter(is_port_speed)
}

impl Qdisc {
    pub(super) fn number(&self, option: &str) -> Option<u64> {
        self.options[option].as_u64()
    }

    /// Runs `tc qdisc VERB dev PORT` with these words after it.
    pub(super) fn order(&self, verb: &str, words: &str) -> Result<(), String> {
        tc(["qdisc", verb, "dev", &self.dev].into_iter().chain(words.split(' '))).map(drop)
    }

    /// The kernel keeps a discipline in software if the hardware refuses it.
    pub(super) fn change(&self, options: &str) -> Result<(), String> {
        let place =
            self.parent.as_ref().map_or("root".to_owned(), |parent| format!("parent {parent}"));
        self.order("change", &format!("{place} handle {} {} {options}", self.handle, self.kind))?;
        let is_offloaded = |all: Vec<Self>| {
            all.iter()
                .any(|now| (&now.dev, &now.handle) == (&self.dev, &self.handle) && now.offloaded)
        };
        if self.offloaded && !is_offloaded(qdiscs()?) {
            Err("the switch's ASIC has refused it".to_owned())
        } else {
            Ok(())
        }
    }
}

fn tc<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<Vec<u8>, String> {
    let output = Command::new("tc")
        .args(arguments)
        .output()
        .map_err(|error| format!("cannot run tc: {error}"))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("tc: {:.300}", String::from_utf8_lossy(&output.stderr).trim()))
    }
}
