use weir_formats::ToYaml;
use weir_inventory::{to_dot, to_slurm};
use weir_kit::{damaged_bytes, damaged_text};
use weir_model::topology::DeviceKind::{Host, Switch};

use crate::{links, read, refusal, tables};

const DOT: &str = r#"// cabling
graph G {
  graph [hostidtype="hostname"];
  "leaf01":"swp1" -- "spine01":"swp1" [LLDP="match_type=ifname"];
  "leaf01":"swp2" -- "spine01":"swp2"
  leaf01:swp3 -- gpu001:eth0;
}
"#;
const CONTAINERLAB: &str = "name: pod
topology:
  nodes:
    leaf01: {kind: sonic-vs}
    spine01: {kind: sonic-vs}
    gpu001: {kind: linux}
  links:
    - endpoints: [leaf01:swp1, spine01:swp1]
    - endpoints: [leaf01:swp3, gpu001:eth0]
    - endpoints: [gpu001:eth1, host:veth0]
    - type: veth
      endpoints: [{node: leaf01, interface: swp2}, {node: spine01, interface: swp2}]
";
const SCONTROL: &str = "SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=gpu[008-010,12]
SwitchName=leaf2 Level=0 LinkSpeed=1 Nodes=r[1-2]n[01-02]
SwitchName=top Level=1 LinkSpeed=1 Nodes=gpu[008-010,12],r[1-2]n[01-02] Switches=leaf[1-2]
";

#[test]
fn ptm_and_containerlab_give_the_same_fabric() {
    let expected =
        ["gpu001:eth0 leaf01:swp3", "leaf01:swp1 spine01:swp1", "leaf01:swp2 spine01:swp2"];
    for text in [DOT, CONTAINERLAB] {
        let topology = read(text).unwrap().topology;
        assert_eq!(
            (links(&topology), topology.nics().count()),
            (expected.map(String::from).into(), 1)
        );
    }
}

#[test]
fn slurms_hosts_attach_to_the_lowest_switches_only() {
    let topology = read(SCONTROL).unwrap().topology;
    assert_eq!((topology.nics().count(), topology.links().len()), (8, 10));
    assert!(refusal("SwitchName=leaf1 Nodes=gpu1, gpu2").1.contains("holds no spaces"));
    let written = to_slurm(&topology).unwrap();
    assert!(
        written.contains("SwitchName=leaf1 Nodes=gpu[008-010")
            && written.contains("SwitchName=top Switches=leaf[1-2]"),
        "{written}"
    );
    assert_eq!(links(&read(written).unwrap().topology), links(&topology));
}

#[test]
fn exports_read_back_whatever_the_names_hold() {
    let table = tables::CLEAN.replace("spine01", "\"spine \"\"1\"\"; -- x\"");
    let topology = read(table).unwrap().topology;
    for written in [to_dot(&topology), topology.to_yaml()] {
        assert_eq!(links(&read(&written).unwrap().topology), links(&topology), "{written}");
    }
    assert!(to_slurm(&topology).is_err(), "Slurm has no way to quote a name");
}

#[test]
fn what_would_take_for_ever_is_refused() {
    assert!(refusal(format!("graph G {}", "{".repeat(100_000))).1.contains("deep"));
    assert!(refusal("SwitchName=a Nodes=n[1-9999][1-9999][1-9999]").1.contains("more than"));
}

#[test]
fn damaged_files_are_read_or_refused_with_a_line() {
    for text in [DOT, CONTAINERLAB, SCONTROL, tables::CLEAN] {
        let copies = damaged_text(text)
            .step_by(3)
            .map(String::into_bytes)
            .chain(damaged_bytes(text.as_bytes()).step_by(10));
        let errors: Vec<_> = copies.filter_map(|copy| read(copy).err()).collect();
        assert!(errors.len() > 100);
        assert_eq!(
            errors.iter().find(|error| error.line.is_none_or(|line| !(1..=20).contains(&line))),
            None
        );
    }
}

#[test]
fn a_containerlab_node_takes_its_kind_from_itself_its_group_or_the_defaults() {
    let lab = "topology:
  defaults: {kind: ceos, group: machines}
  groups: {machines: {kind: linux}, fabric: {kind: nokia_srlinux}, empty: }
  nodes:
    a: {group: fabric}
    b: {group: fabric, kind: ext-container}
    c:
    d: {group: empty}
    leaf1: {kind: linux}
    gpu1: {kind: '${KIND}'}
";
    let kinds =
        |text: &str| Vec::from_iter(read(text).unwrap().topology.devices().map(|(_, it)| it.kind));
    assert_eq!(kinds(lab), [Switch, Host, Host, Host, Host, Switch]);
    assert_eq!(kinds(&lab.replace(", group: machines", ""))[2..4], [Switch, Switch]);
}

#[test]
fn each_of_slurms_topology_plugins_gives_racks() {
    let outputs = [
        "BlockName=a BlockIndex=0 Nodes=n[1-2] BlockSize=2\nBlockName=b BlockIndex=1 Nodes=n3 BlockSize=2\nAggregatedBlock=a,b BlockIndex=2 Nodes=n[1-3] BlockSize=4",
        "blockname = a Nodes=n1,\\\n  n2\nBlockName=b \\\n  Nodes=n3\nBlockName=c Nodes=(null)\nBlockSizes=2,4",
        "BlockName=a\\\n Nodes=n[1-2]\\\n BlockSize=2\nBlockName=b Nodes=n3 \\\n",
        "RingName=a RingIndex=0 Nodes=n[1-2] RingSize=2\nRingName=b RingIndex=1 Nodes=n3 RingSize=1",
        "TorusName=a Dims=2x1x1 Nodes=n[1-2]\n  TorusName=a PlacementDims=1x1x1(1) Anchors=2\nTorusName=b Dims=1x1x1 Nodes=n3",
    ];
    for output in outputs {
        let topology = read(output).unwrap().topology;
        let racks =
            topology.devices().map(|(_, it)| format!("{} {}", it.name, it.rack.as_ref().unwrap()));
        assert_eq!(Vec::from_iter(racks), ["n1 a", "n2 a", "n3 b"], "{output}");
    }
    assert!(refusal("SwitchName=a Nodes=n1\nInclude more.conf").1.contains("scontrol"));
}

#[test]
fn a_name_that_a_hostlist_would_split_is_refused_and_one_with_a_colon_is_kept() {
    let with = |name: &str| tables::CLEAN.replace("gpu001", &format!("\"{name}\""));
    for (name, why) in [
        ("gpu,1", "list of names"),
        ("gpu[1]", "list of names"),
        ("leaf01:gpu1", "could be a port"),
    ] {
        let (line, message) = refusal(with(name));
        assert!(line == 2 && message.contains(why), "{message}");
    }
    let topology = read(with("rack1:gpu1")).unwrap().topology;
    assert!(read(topology.to_yaml()).unwrap().topology == topology);
}
