use std::process::Command;

use weir_model::{knobs::Knob, reading::Description, units::Bytes};
use weir_rollout::export::{Export, Options, export};

use crate::fabric::{TUNED, host, plan, switch};

fn options(format: &str) -> Options {
    Options {
        format: format.parse().unwrap(),
        undo: false,
        queue: 3,
        queue_buffer: Some(Bytes(10_000_000)),
        cell: Some(Bytes(256)),
        knob_files: [Knob::AdditiveStep, Knob::IncreasePeriod]
            .map(|knob| (knob, ["a", "b"].map(String::from)))
            .into(),
    }
}

fn exported(devices: &[Description], options: &Options) -> Result<Export, String> {
    export(&plan(TUNED, devices, None, false).unwrap().plan, options).map_err(String::from)
}

#[test]
fn each_vendor_gets_the_curve_in_its_own_units() {
    let expected = [
        (
            "eos",
            "minimum-threshold 2000000 bytes maximum-threshold 4000000 bytes max-mark-probability 100",
        ),
        (
            "nx-os",
            "minimum-threshold 2000 kbytes maximum-threshold 4000 kbytes drop-probability 100 weight 0 ecn\n",
        ),
        ("cumulus", "ROCE traffic-class 3 max-threshold 4000000\n"),
        ("junos", "fill-level [ 20 40 ]"),
        ("huawei", "low-limit 2000000 high-limit 4000000 discard-percentage 100"),
        ("h3c", "queue 3 low-limit 7813 high-limit 15625 discard-probability 100"),
    ];
    for (format, line) in expected {
        let Export { files, warnings } =
            exported(&[switch("leaf1", 2), host("gpu1")], &options(format)).unwrap();
        assert!(files.len() == 1 && files[0].text.contains(line), "{files:?}");
        assert_eq!(warnings[0].contains("is rounded to"), format == "h3c");
        assert!(warnings.last().unwrap().starts_with("2 changes are left out"));
    }
    let unsized_cells = Options { cell: None, ..options("h3c") };
    assert!(exported(&[switch("leaf1", 2)], &unsized_cells).unwrap_err().contains("needs --cell"));
    let small = Options { queue_buffer: Some(Bytes(3_000_000)), ..options("junos") };
    assert!(exported(&[switch("leaf1", 2)], &small).unwrap_err().contains("beyond --queue-buffer"));
}

#[test]
fn the_script_for_cumulus_stops_while_other_changes_are_pending() {
    let script = exported(&[switch("leaf1", 1)], &options("cumulus")).unwrap().files.remove(0).text;
    let run = |pending: &str| {
        let nv = format!(
            "nv() {{ if [ \"$2\" = diff ]; then echo '{pending}'; else echo \"$2\"; fi; }}"
        );
        let output = Command::new("sh").arg("-c").arg(format!("{nv}\n{script}")).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(run(""), (true, "qos\nqos\nqos\napply\n".to_owned()));
    assert_eq!(run("- set: router"), (false, String::new()));
}

#[test]
fn a_profile_of_one_of_several_asics_is_exported_for_its_namespace() {
    let mut leaf = switch("leaf1", 1);
    let profile = leaf.ecn_profiles.remove("ROCE").unwrap();
    leaf.ecn_profiles.insert("asic1/ROCE".to_owned(), profile);
    "asic1/ROCE".clone_into(&mut leaf.ports[0].ecn_bindings[0].profile);
    let text = exported(&[leaf], &options("sonic")).unwrap().files.remove(0).text;
    assert!(text.starts_with("config ecn -n asic1 -profile ROCE -gmax 4000000\n"), "{text}");
}

#[test]
fn sonic_raises_the_maximum_first_and_its_undo_lowers_the_minimum_first() {
    let lines = |undo| {
        let export = exported(
            &[switch("leaf1", 1), switch("leaf2", 1)],
            &Options { undo, ..options("sonic") },
        )
        .unwrap();
        let file = &export.files[0];
        format!("{} {}", file.device, file.text.replace("config ecn -profile ROCE ", ""))
    };
    assert_eq!(lines(false), "leaf1 -gmax 4000000\n-gmin 2000000\n-gdrop 100\n");
    assert_eq!(lines(true), "leaf2 -gmin 150000\n-gmax 1500000\n-gdrop 100\n");
}

#[test]
fn a_name_from_a_device_never_becomes_a_command_or_a_template() {
    for name in ["a;reboot", "a b", "-x", "a\nreload", "$(id)", "a'b", "a%n", "{{ 1 }}", "a/../b"] {
        let (mut leaf, mut gpu) = (switch("leaf1", 1), host("gpu1"));
        let profile = leaf.ecn_profiles.remove("ROCE").unwrap();
        leaf.ecn_profiles.insert(name.to_owned(), profile);
        name.clone_into(&mut leaf.ports[0].ecn_bindings[0].profile);
        name.clone_into(&mut gpu.ports[0].name);
        let devices = [leaf, gpu];
        for format in ["sonic", "eos", "nx-os", "cumulus", "junos", "huawei", "h3c", "systemd"] {
            assert!(exported(&devices, &options(format)).is_err(), "{name} in {format}");
        }
        assert!(
            exported(&devices, &options("ansible"))
                .unwrap()
                .files
                .iter()
                .all(|file| file.text.contains(": !unsafe \""))
        );
    }
}
