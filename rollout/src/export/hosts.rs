//! Ansible's variables for any device, and a unit that sets a host's knobs at each boot.

use weir_formats::yaml::scalar;
use weir_model::plan::{Change, Part, Setting, Value};

use super::{Options, word};

/// A file for `host_vars`.
pub(super) fn ansible(title: &str, changes: &[Change]) -> String {
    let item = |Change { target, setting, old, new, .. }: &Change| {
        let (key, name) = match &target.part {
            Part::Port(name) => ("port", name),
            Part::Profile(name) => ("profile", name),
            Part::Node(reason) => ("node", reason),
            Part::Job(run) => ("job", run),
            Part::Destination(address) => ("destination", &address.to_string()),
        };
        // Without the tag, Ansible would run any template in a device's name for it.
        let name = word(name).map_or_else(|_| format!("!unsafe {}", scalar(name)), scalar);
        let [old, new] = [old, new].map(|value| serde_json::json!(value));
        format!("  - {key}: {name}\n    setting: {setting}\n    old: {old}\n    new: {new}\n")
    };
    format!(
        "# {title}. Make the changes in this order.\nweir_changes:\n{}",
        changes.iter().map(item).collect::<String>()
    )
}

/// It tries NVIDIA's driver and then the kernel's, and fails if a value does not read back.
pub(super) fn unit(title: &str, changes: &[Change], options: &Options) -> Result<String, String> {
    let mut steps = String::new();
    for change in changes {
        let (Part::Port(port), Setting::Knob(knob), Some(Value::Number(value))) =
            (&change.target.part, change.setting, change.new)
        else {
            return Err(format!("{} has no value to write", change.setting));
        };
        let Some([sysfs, debugfs]) = options.knob_files.get(&knob) else {
            return Err(format!(
                "{knob} cannot be written without touching another setting: set it with mlxconfig"
            ));
        };
        let port = word(port).ok().filter(|port| !port.contains('/'));
        let port = port.ok_or_else(|| {
            format!("{:?} is not the name of a network interface", change.target.part.to_string())
        })?;
        let (sysfs, debugfs) = (word(sysfs)?, word(debugfs)?);
        // systemd turns each `$$` into `$`.
        steps += &format!(
            "ExecStart=/bin/sh -c 'n=/sys/class/net/{port}; f=$$n/ecn/{sysfs}; [ -e $$f ] || \
             f=/sys/kernel/debug/mlx5/$$(sed -n s/^PCI_SLOT_NAME=//p $$n/device/uevent)/cc_params/{debugfs}; \
             echo {value} > $$f && grep -qx {value} $$f'\n"
        );
    }
    Ok(format!(
        "[Unit]\nDescription={title}: DCQCN knobs\nWants=network-online.target\n\
         After=network-online.target openibd.service sys-kernel-debug.mount\n\n\
         [Service]\nType=oneshot\nRemainAfterExit=yes\n{steps}\n[Install]\nWantedBy=multi-user.target\n"
    ))
}
