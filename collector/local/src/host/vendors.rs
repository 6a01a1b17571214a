//! The knobs of NICs other than mlx5, whichever tool or folder has them.

use weir_model::vendor_knobs::{VendorKnob, VendorKnobs};

use super::{Options, ascend, broadcom, discover::Nic};

pub(super) fn read(options: &Options, nic: &Nic) -> Result<VendorKnobs, String> {
    match nic.chip {
        Some(chip) => ascend::knobs(&options.hccn_tool, chip).map_err(|error| error.to_string()),
        None if nic.profile == "bnxt" => broadcom::read(options, nic),
        None => Ok(VendorKnobs::new()),
    }
}

pub(super) fn write(
    options: &Options,
    nic: &Nic,
    knob: VendorKnob,
    value: u32,
) -> Result<(), String> {
    let mut knobs = read(options, nic)?;
    // The drivers cut off what does not fit.
    knob.value(&value.to_string())?;
    match (knobs.insert(knob, value), nic.chip) {
        (None, _) => Err(format!("this NIC has no {knob}")),
        (Some(present), _) if present == value => Ok(()),
        (_, Some(chip)) => {
            ascend::set_knobs(&options.hccn_tool, chip, &knobs).map_err(|error| error.to_string())
        }
        (_, None) => broadcom::write(options, nic, knob, value),
    }
}
