//! The knobs of NICs other than mlx5, whichever tool or folder has them.

use weir_model::vendor_knobs::{VendorKnob, VendorKnobs};

use super::{Options, ascend, broadcom, discover::Nic};

pub(super) fn read(options: &Options, nic: &Nic) -> Result<VendorKnobs, String> {
    match nic.chip {
        Some(chip) => ascend::run(&options.hccn_tool, chip, ascend::KNOBS)
            .map(|answer| ascend::knobs(&answer))
            .map_err(|error| error.to_string()),
        None => broadcom::read(options, nic).map(|card| card.knobs()),
    }
}

pub(super) fn write(
    options: &Options,
    nic: &Nic,
    knob: VendorKnob,
    value: u32,
) -> Result<(), String> {
    // The drivers cut off what does not fit.
    knob.value(&value.to_string())?;
    match (read(options, nic)?.get(&knob), nic.chip) {
        (None, _) => Err(format!("this NIC has no {knob}")),
        (Some(&present), _) if present == value => Ok(()),
        (_, Some(chip)) => ascend::set_knob(&options.hccn_tool, chip, knob, value)
            .map_err(|error| error.to_string()),
        (_, None) => broadcom::write(options, nic, knob, value),
    }
}
