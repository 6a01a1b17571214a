//! A topology of several files, and the labels of cables.

use weir_formats::ToYaml;
use weir_inventory::{Options, import_all, to_dot};
use weir_model::topology::Topology;

use crate::{links, read};

const CORE: &str = "devices: [{name: spine01, kind: switch, rack: N01}]";
const POD: &str = "devices: [{name: leaf01, kind: switch}, {name: gpu001, kind: host}]
links:
  - {a: 'leaf01:Ethernet8', b: 'spine01:Ethernet0', cable: U1}
  - {a: 'leaf01:Ethernet0', b: 'gpu001:eth0'}";
const RAIL: &str = "a_device,a_port,b_device,b_port\nleaf02,Ethernet8,SPINE01,Ethernet8\nleaf02,Ethernet0,gpu001,eth1";

fn join(texts: &[&str]) -> Result<Topology, String> {
    let folder = tempfile::tempdir().unwrap();
    let files = Vec::from_iter((1..).zip(texts).map(|(number, text)| {
        let file = folder.path().join(number.to_string());
        std::fs::write(&file, text).unwrap();
        file
    }));
    let joined = import_all(&files, &Options::default());
    joined.map(|it| it.topology).map_err(|error| {
        error.to_string().replace(&format!("{}/", folder.path().display()), "file")
    })
}

#[test]
fn files_of_any_format_and_order_may_cable_each_others_devices() {
    for texts in [[CORE, POD, RAIL], [POD, CORE, RAIL]] {
        let topology = join(&texts).unwrap();
        assert_eq!((topology.devices().len(), links(&topology).len()), (4, 4));
        let rails =
            topology.nics_of("gpu001").into_iter().map(|nic| topology.nic(nic).unwrap().rail);
        assert_eq!(Vec::from_iter(rails), [0, 1]);
        let uplink = topology.find_port("spine01", "Ethernet0").unwrap();
        assert_eq!(
            (topology.cable_of(uplink), topology.device_of(uplink).rack.as_deref()),
            (Some("U1"), Some("N01"))
        );
    }
}

#[test]
fn a_clash_names_both_files() {
    let taken = "a_device,a_port,b_device,b_port\nleaf09,Ethernet0,spine01,Ethernet0";
    for (texts, wanted) in [
        (
            &[CORE, &CORE.replace("N01", "N02")][..],
            "file2:1: spine01 has another rack on line 1 of file1",
        ),
        (
            &[CORE, POD, taken],
            "file2:3: `spine01:Ethernet0` is already cabled to `leaf09:Ethernet0` on line 2 of file3",
        ),
        (&[&CORE.replace("spine01", "spine1"), POD], "file2:3: "),
    ] {
        let error = join(texts).unwrap_err();
        assert!(error.starts_with(wanted), "{error}");
    }
}

#[test]
fn a_cables_label_and_management_addresses_are_read_and_exported() {
    let sheet = |headings: &str, cells: [&str; 2]| {
        let text = format!(
            "a_device,a_port,b_device,b_port,{headings}\nleaf01,1,gpu1,eth0,{}\nleaf01,2,gpu2,eth0,{}",
            cells[0], cells[1]
        );
        read(text).unwrap().topology
    };
    let labels = |topology: &Topology| {
        Vec::from_iter(
            topology.links().map(|(port, _)| topology.cable_of(port).unwrap_or("-").to_owned()),
        )
    };
    assert_eq!(labels(&sheet("Cable", ["DAC", "AOC"])), ["-", "-"]);
    let labelled = sheet("ID,Label", ["7,C-1", "8,"]);
    assert_eq!(labels(&labelled), ["C-1", "8"]);
    assert_eq!(read(labelled.to_yaml()).unwrap().topology, labelled);
    assert_eq!(read(to_dot(&labelled)).unwrap().topology, labelled);

    let address = |cells| sheet("A Mgmt IP", cells).devices().next().unwrap().1.address.clone();
    assert_eq!(address(["10.0.0.1/24", ""]).as_deref(), Some("10.0.0.1"));
    assert_eq!(address(["10.1.0.0/31", "10.1.0.2/31"]), None);
}
