//! The congestion control of Broadcom's own driver, in configfs. Each file only stages a value, in
//! hexadecimal. Writing `apply` sends them to the card, and reading it asks the card.

use std::{
    fs,
    path::Path,
    sync::{Mutex, PoisonError},
};

use weir_model::vendor_knobs::{BROADCOM, VendorKnob, VendorKnobs};

use super::{Options, discover::Nic};

/// A folder that one call has made must not go while another is in it.
static IN_CONFIGFS: Mutex<()> = Mutex::new(());

pub(super) fn read(options: &Options, nic: &Nic) -> Result<VendorKnobs, String> {
    let listing = within(options, nic, |folder| {
        if options.opens_configfs {
            // Without this, `apply` lists only the first few.
            let _ = fs::write(folder.join("advanced"), "0x1\n");
        }
        fs::read_to_string(folder.join("apply"))
    });
    // Each line is such as `round trip time (rtt)   : 40 usec`.
    let entry = |line: &str| {
        let (label, value) = line.split_once(':')?;
        let knob =
            VendorKnob::named(BROADCOM, label.trim_end().strip_suffix(')')?.rsplit_once('(')?.1)
                .ok()?;
        Some((knob, knob.value(value.split_whitespace().next()?).ok()?))
    };
    Ok(listing?.unwrap_or_default().lines().filter_map(entry).collect())
}

pub(super) fn write(
    options: &Options,
    nic: &Nic,
    knob: VendorKnob,
    value: u32,
) -> Result<(), String> {
    let written = within(options, nic, |folder| {
        let write = |name: &str, value: u32| {
            let mut file = fs::OpenOptions::new().write(true).open(folder.join(name))?;
            std::io::Write::write_all(&mut file, format!("{value:#x}\n").as_bytes())
        };
        write(knob.name(), value).and_then(|()| write("apply", 1))
    });
    written?.ok_or_else(|| format!("{} has no folder in configfs", nic.name))
}

/// The device's folder is there only once somebody makes it, and while it is, the driver cannot be
/// unloaded. Nothing, if it is not there and may not be made.
fn within<T>(
    options: &Options,
    nic: &Nic,
    act: impl FnOnce(&Path) -> std::io::Result<T>,
) -> Result<Option<T>, String> {
    let Some((device, port)) = nic.rdma.as_ref().and_then(|(name, _)| name.split_once('/')) else {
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
