#![allow(clippy::unwrap_used)]

use std::fs;

use tempfile::TempDir;
use weir_config::{Access, Config};
use weir_drivers::{DeviceConfig, Secret};
use weir_model::selection::Selection;

const FABRIC: &str = "devices:
  - {name: 'leaf[1-2]', kind: switch, role: leaf, address: '{name}.example.net'}
  - {name: spine1, kind: switch, role: spine, address: '[2001:db8::1]:50051'}
  - {name: leaf3, kind: switch, role: leaf, state: planned}
  - {name: gpu1, kind: host}
links: [{a: 'leaf1:Ethernet0', b: 'gpu1:eth0'}]
";

fn members(config: &str, access: Access) -> Result<Vec<DeviceConfig>, String> {
    let folder = TempDir::new().unwrap();
    for (name, text) in [("weir.yaml", config), ("fabric.yaml", FABRIC), ("secret", "hunter2\r\n")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let members = Config::load(&folder.path().join("weir.yaml"))
        .and_then(|config| config.devices.select(&Selection::default(), access));
    members.map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

#[test]
fn targets_come_from_the_topology_and_the_last_group_wins() {
    let config = "topology: fabric.yaml
groups:
  - {match: {role: [leaf, spine, core]}, driver: sonic-gnmi, port: 9339}
  - {match: {devices: leaf2}, driver: sonic-redis}
targets: [{name: gpu1, target: 'sysfs:/sys'}]";
    let found: Vec<String> = members(config, Access::Read)
        .unwrap()
        .iter()
        .map(|m| format!("{} {}", m.name, m.endpoint))
        .collect();
    let expected = [
        "leaf1 gnmi://leaf1.example.net:9339",
        "leaf2 sonic://leaf2.example.net:6379",
        "spine1 gnmi://[2001:db8::1]:50051",
        "gpu1 sysfs:/sys",
    ];
    assert_eq!(found, expected);
}

#[test]
fn reading_never_needs_the_secret_for_writing() {
    let config = "topology: fabric.yaml
groups: [{driver: sonic-gnmi, credentials: {username: monitor, password: {file: secret}}}]
write:
  allow: [ecn]
  credentials: {username: tuner, password: {env: WEIR_NO_SUCH_VARIABLE}}";
    let readers = members(config, Access::Read).unwrap();
    assert!(matches!(&readers[0].secret, Some(Secret::Password(it)) if it.password == "hunter2"));
    assert!(!format!("{readers:?}").contains("hunter2"));
    let error = members(config, Access::Write).unwrap_err();
    assert_eq!(error, "weir.yaml:5: the environment variable WEIR_NO_SUCH_VARIABLE is not set");
}

#[test]
fn each_fault_is_given_its_file_and_line() {
    let faults = [
        ("", "weir.yaml:1: the file is empty"),
        ("\ntopolgy: fabric.yaml", "weir.yaml:2: unknown key `topolgy`: did you mean `topology`?"),
        ("\ntopology: absent.yaml", "weir.yaml:2: absent.yaml: cannot be read"),
        ("groups:\n- {driver: sysfs}", "weir.yaml:2: groups choose from a topology"),
        (
            "topology: fabric.yaml\ngroups:\n- {driver: sysfs}",
            "fabric.yaml:5: `gpu1` needs an `address`",
        ),
        (
            "topology: fabric.yaml\ngroups:\n- {driver: sonic-gnm}",
            "weir.yaml:3: unknown driver `sonic-gnm`: did you mean `sonic-gnmi`?",
        ),
        (
            "topology: fabric.yaml\ngroups:\n- {driver: sonic-gnmi, match: {role: lef}}",
            "weir.yaml:3: unknown role `lef`",
        ),
        (
            "topology: fabric.yaml\ngroups:\n- {driver: sysfs, match: {role: leaf}}",
            "weir.yaml:3: this group matches no host",
        ),
        (
            "topology: fabric.yaml\ngroups:\n- {driver: sonic-gnmi, plaintext: true, ca: x}",
            "weir.yaml:3: `plaintext` contradicts",
        ),
        (
            "targets:\n- {name: a, target: 'host:'}\n- {name: a, target: 'host:'}",
            "weir.yaml:3: `a` already has a target",
        ),
        (
            "write:\n  allow: [ecn]\n  credentials: {username: a, password: hunter2}",
            "weir.yaml:3: a secret is kept elsewhere",
        ),
        ("write:\n  allow: [pfc]", "weir.yaml:2: unknown value `pfc`"),
        ("version: 2", "weir.yaml:1: this Weir reads `version: 1`"),
    ];
    for (config, expected) in faults {
        let error = members(config, Access::Read).unwrap_err();
        assert!(error.starts_with(expected) && !error.contains("hunter2"), "{config}: {error}");
    }
}
