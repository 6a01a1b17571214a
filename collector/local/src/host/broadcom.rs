//! The congestion control of Broadcom's own driver, in configfs. Each file only stages a value, in
//! hexadecimal. Writing `apply` sends them to the card, and reading it asks the card
//! (`bnxt_re/configfs.c` of its release 233.2).

use std::{
    collections::BTreeMap,
    fs, io,
    path::Path,
    sync::{Mutex, PoisonError},
};

use weir_model::{
    reading::PortInfo,
    vendor_knobs::{BROADCOM, VendorKnob, VendorKnobs},
};

use super::{Options, discover::Nic, file};

/// A folder that one call has made must not go while another is in it.
static IN_CONFIGFS: Mutex<()> = Mutex::new(());

const ENABLED: &str = "ecn_enable";
/// The DSCP value and the priority of RoCE, and of CNPs.
const CLASSES: [[&str; 2]; 2] = [["roce_dscp", "roce_prio"], ["cnp_dscp", "cnp_prio"]];

/// What the card has, by the name of each value's file.
#[derive(Default)]
pub(super) struct Card(BTreeMap<String, u32>);

pub(super) fn read(options: &Options, nic: &Nic) -> Result<Card, String> {
    let listing = within(options, nic, |folder| {
        if options.opens_configfs {
            // Without this, `apply` lists only the first few.
            let _ = fs::write(folder.join("advanced"), "0x1\n");
        }
        fs::read_to_string(folder.join("apply"))
    });
    // Each line is such as `round trip time (rtt)   : 40 usec`. A bond's second port comes last.
    let entry = |line: &str| {
        let (label, value) = line.split_once(':')?;
        let name = label.trim_end().strip_suffix(')')?.rsplit_once('(')?.1;
        Some((name.to_owned(), number(value.split_whitespace().next()?)?))
    };
    Ok(Card(listing?.unwrap_or_default().lines().rev().filter_map(entry).collect()))
}

pub(super) fn write(
    options: &Options,
    nic: &Nic,
    knob: VendorKnob,
    value: u32,
) -> Result<(), String> {
    let (card, mut port) = (read(options, nic)?, PortInfo::default());
    if let Some((kernel, interface)) = options.kernel.as_ref().zip(nic.interface_name()) {
        kernel.describe(interface, &mut port);
    }
    card.check_dscp(&port)?;
    let written = within(options, nic, |folder| {
        card.check_staged(folder, knob)?;
        let write = |name: &str, value: u32| {
            let mut file = fs::OpenOptions::new().write(true).open(folder.join(name))?;
            io::Write::write_all(&mut file, format!("{value:#x}\n").as_bytes())
        };
        write(knob.name(), value)?;
        write("apply", 1).inspect_err(|_| {
            // So that the next `apply`, whoever's it is, does not take it along.
            card.0.get(knob.name()).map(|&old| write(knob.name(), old));
        })
    });
    written?.ok_or_else(|| format!("{} has no folder in configfs", nic.name))
}

impl Card {
    pub(super) fn knobs(&self) -> VendorKnobs {
        let value = |knob: VendorKnob| Some((knob, *self.0.get(knob.name())?));
        VendorKnob::of(BROADCOM).filter_map(value).collect()
    }

    pub(super) fn is_enabled(&self) -> Option<bool> {
        self.0.get(ENABLED).map(|&flag| flag != 0)
    }

    /// On firmware without service profiles, which nothing shows, `apply` clears the port's DSCP
    /// table. It puts back RoCE's entry, and that of CNPs if congestion control is on.
    fn check_dscp(&self, port: &PortInfo) -> Result<(), String> {
        if self.is_enabled() == Some(false) {
            return Err(
                "its congestion control is off, and applying a knob would clear the DSCP of CNPs"
                    .to_owned(),
            );
        }
        let is_kept =
            |dscp: u8| CLASSES.iter().any(|[name, _]| self.0.get(*name) == Some(&dscp.into()));
        match (0..64).find(|&dscp| {
            port.priority_of(dscp).is_some_and(|priority| priority != 0) && !is_kept(dscp)
        }) {
            Some(dscp) => Err(format!(
                "applying a knob may clear the priority of DSCP {dscp}: the driver keeps only those of RoCE and CNPs"
            )),
            None => Ok(()),
        }
    }

    /// `apply` sends all that is staged, whoever staged it.
    fn check_staged(&self, folder: &Path, ours: VendorKnob) -> io::Result<()> {
        let knobs = VendorKnob::of(BROADCOM).filter(|&knob| knob != ours).map(VendorKnob::name);
        for name in knobs.chain([ENABLED]).chain(CLASSES.into_iter().flatten()) {
            let staged = file::text(&folder.join(name)).and_then(|text| number(&text));
            if let Some((staged, &held)) = staged.zip(self.0.get(name)).filter(|(a, b)| a != *b) {
                return Err(io::Error::other(format!(
                    "{name} is staged as {staged:#x} while the card has {held:#x}, and would be applied too"
                )));
            }
        }
        Ok(())
    }
}

fn number(text: &str) -> Option<u32> {
    match (text, text.strip_prefix("0x")) {
        ("Enabled", _) => Some(1),
        ("Disabled", _) => Some(0),
        (_, Some(hex)) => u32::from_str_radix(hex, 16).ok(),
        _ => text.parse().ok(),
    }
}

/// The device's folder is there only once somebody makes it, and while it is, the driver cannot be
/// unloaded. Returns `None` if it is not there and may not be made.
fn within<T>(
    options: &Options,
    nic: &Nic,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> Result<Option<T>, String> {
    let rdma = nic.rdma.as_ref().filter(|_| nic.profile == "bnxt");
    let Some((device, port)) = rdma.and_then(|(name, _)| name.split_once('/')) else {
        return Ok(None);
    };
    let (_turn, own) = (
        IN_CONFIGFS.lock().unwrap_or_else(PoisonError::into_inner),
        options.root.join("kernel/config/bnxt_re").join(device),
    );
    let is_made = options.opens_configfs && fs::create_dir(&own).is_ok();
    let folder = own.join("ports").join(port).join("cc");
    let result = folder.is_dir().then(|| act(&folder)).transpose();
    if is_made {
        let _ = fs::remove_dir(&own);
    }
    result.map_err(|error| format!("{}: {error}", folder.display()))
}
