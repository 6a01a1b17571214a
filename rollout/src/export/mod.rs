//! A plan as text for other hands to carry out: vendors' commands, Ansible variables, a boot-time unit.

mod hosts;
mod switches;

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::Serialize;
use weir_model::{
    input::{Invalid, unknown},
    invalid,
    knobs::Knob,
    plan::{Change, ChangeKind, Plan},
    units::Bytes,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Sonic,
    Eos,
    NxOs,
    Cumulus,
    Junos,
    Huawei,
    H3c,
    Ansible,
    Systemd,
}

/// What a plan does not say, and some vendors' commands need.
#[derive(Clone, Debug)]
pub struct Options {
    pub format: Format,
    /// The old values in place of the new.
    pub undo: bool,
    /// The lossless queue.
    pub queue: u8,
    /// What Junos takes its percentages of.
    pub queue_buffer: Option<Bytes>,
    /// What H3C counts its thresholds in.
    pub cell: Option<Bytes>,
    /// Of each knob that can be written by itself: its file with NVIDIA's driver, and with the kernel's.
    pub knob_files: BTreeMap<Knob, [String; 2]>,
}

#[derive(Debug, Serialize)]
pub struct Export {
    /// In the order in which the devices are to be changed.
    pub files: Vec<File>,
    /// What was rounded or left out.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct File {
    pub device: String,
    pub wave: usize,
    pub text: String,
}

/// An error says what the format lacks, or what cannot safely be written in it.
pub fn export(plan: &Plan, options: &Options) -> Result<Export, Invalid> {
    let is_wanted = |change: &&Change| match (options.format, change.setting.kind()) {
        (Format::Ansible, _) | (Format::Sonic, ChangeKind::Routes) => true,
        (Format::Systemd, kind) => kind == ChangeKind::Dcqcn,
        (_, kind) => kind == ChangeKind::Ecn,
    };
    let mut waves: Vec<_> = plan.waves().iter().collect();
    if options.undo {
        waves.reverse();
    }
    let mut export = Export { files: Vec::new(), warnings: Vec::new() };
    for (wave, changes) in (1..).zip(waves) {
        let mut devices = BTreeMap::<&str, Vec<Change>>::new();
        for change in changes.iter().filter(is_wanted) {
            devices.entry(&change.target.device).or_default().push(change.clone());
        }
        for (device, mut changes) in devices {
            if options.undo {
                changes.reverse();
                changes
                    .iter_mut()
                    .for_each(|change| std::mem::swap(&mut change.old, &mut change.new));
            }
            let title = format!(
                "{} plan {}",
                if options.undo { "Undo of Weir's" } else { "Weir's" },
                plan.id()
            );
            let text = match options.format {
                Format::Ansible => Ok(hosts::ansible(&title, &changes)),
                Format::Systemd => hosts::unit(&title, &changes, options),
                _ => switches::commands(&changes, options, &mut export.warnings),
            };
            let text = text.map_err(|why| format!("{device}: {why}"))?;
            export.files.push(File { device: device.to_owned(), wave, text });
        }
    }
    export.warnings.sort();
    export.warnings.dedup();
    match (plan.changes().filter(|change| !is_wanted(change)).count(), export.files.len()) {
        (0, _) => {}
        (_, 0) => {
            return Err(invalid!("the plan has no change that `{}` can hold", options.format));
        }
        (count, _) => export
            .warnings
            .push(format!("{count} changes are left out, which `{}` cannot hold", options.format)),
    }
    Ok(export)
}

/// Names come from devices, and here they become commands.
fn word(name: &str) -> Result<&str, String> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        && !name.contains("..");
    if is_plain {
        Ok(name)
    } else {
        Err(format!("the name {name:?} cannot safely be put in a command"))
    }
}

impl Format {
    const ALL: [(Self, &str, &str); 9] = [
        (Self::Sonic, "sonic", "sh"),
        (Self::Eos, "eos", "cfg"),
        (Self::NxOs, "nx-os", "cfg"),
        (Self::Cumulus, "cumulus", "sh"),
        (Self::Junos, "junos", "set"),
        (Self::Huawei, "huawei", "cfg"),
        (Self::H3c, "h3c", "cfg"),
        (Self::Ansible, "ansible", "yaml"),
        (Self::Systemd, "systemd", "service"),
    ];

    /// The extension of its files.
    pub fn extension(self) -> &'static str {
        Self::ALL[self as usize].2
    }
}

impl FromStr for Format {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let found = Self::ALL.iter().find(|known| known.1 == name);
        found
            .map(|known| known.0)
            .ok_or_else(|| unknown("format", name, Self::ALL.map(|known| known.1)))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::ALL[*self as usize].1)
    }
}
