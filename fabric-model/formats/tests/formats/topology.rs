use weir_formats::{ToYaml, parse_topology};
use weir_model::{
    topology::{DeviceKind, generate::Blueprint},
    units::{BitRate, Bytes, Nanos},
};

use crate::{assert_refused, source};

pub(crate) const YAML: &str = r#"
devices:
  - {name: "leaf[01-02]", kind: switch, role: leaf, site: a, address: "{name}.mgmt", buffer: 64MiB}
  - {name: border, kind: switch, site: b, labels: {row: 7}, state: maintenance}
  - {name: "gpu[001-002]", kind: host, site: a, nics: {eth1: {rail: 5, addresses: [192.0.2.1]}}}
links:
  - {a: "leaf01:Ethernet0", b: "gpu001:eth0", speed: 400G, length: 3m}
  - {a: "leaf02:Ethernet0", b: "gpu001:eth1", speed: 400G, length: 3m}
  - {a: "leaf01:Ethernet8", b: "gpu002:eth0", speed: 400G, delay: 1us, loss: 0.001%}
  - {a: "leaf01:Ethernet16", b: "border:Ethernet0", speed: 400G, length: 80km}
  - {a: "leaf01:Ethernet24", b: "border:Ethernet8"}
  - {a: "border:Ethernet8", b: "leaf01:Ethernet24", speed: 100G}
  - {a: "leaf02:Ethernet8", b: "leaf02:Ethernet16"}
"#;

pub(crate) const HPCC: &str = "3 1 2\n2\n0 2 100Gbps 0.001ms 0\n1 2 100Gbps 1000ns 0.01\n";

#[test]
fn reads_our_yaml() {
    let topology = parse_topology(&source(YAML)).unwrap();
    let port = |device, port| topology.find_port(device, port).unwrap();
    let leaf = topology.device_of(port("leaf02", "Ethernet0"));
    assert_eq!(
        (leaf.address.as_deref(), leaf.buffer),
        (Some("leaf02.mgmt"), Some(Bytes(64 << 20)))
    );
    assert_eq!(topology.links().len(), 6, "a cable listed from both ends is one link");
    assert_eq!(topology.link_of(port("border", "Ethernet8")).speed, Some(BitRate::gbps(100)));
    let long = topology.link_of(port("border", "Ethernet0"));
    assert_eq!((long.long_haul, long.delay()), (true, Some(Nanos::micros(400))));
    assert!(!topology.link_of(port("gpu001", "eth0")).long_haul);
    assert_eq!(["eth0", "eth1"].map(|nic| topology.nic(port("gpu001", nic)).unwrap().rail), [0, 5]);
}

#[test]
fn reads_the_hpcc_format() {
    let topology = parse_topology(&source(HPCC)).unwrap();
    let devices: Vec<_> = topology.devices().map(|(_, d)| (d.name.as_str(), d.kind)).collect();
    assert_eq!(
        devices,
        [("0", DeviceKind::Host), ("1", DeviceKind::Host), ("2", DeviceKind::Switch)]
    );
    assert!(topology.links().all(|(_, link)| link.delay() == Some(Nanos(1000))));
}

#[test]
fn links_alone_are_enough() {
    let text =
        "links:\n- {a: 'tor:Ethernet0', b: 'node:ens1f0'}\n- {a: 'tor:Ethernet8', b: 'top:swp1'}";
    let topology = parse_topology(&source(text)).unwrap();
    let kinds: Vec<_> = topology.devices().map(|(_, device)| device.kind).collect();
    assert_eq!(kinds, [DeviceKind::Switch, DeviceKind::Host, DeviceKind::Switch]);
}

#[test]
fn what_we_write_reads_back_the_same() {
    let generated =
        Blueprint { sites: 2, rails: 2, ..Blueprint::leaf_spine(2, 3, 2, BitRate::gbps(400)) };
    let parsed = [YAML, HPCC].map(|text| parse_topology(&source(text)).unwrap());
    for topology in parsed.into_iter().chain(generated.build()) {
        assert_eq!(parse_topology(&source(&topology.to_yaml())).unwrap(), topology);
    }
}

#[test]
fn generates_three_tiers_at_three_sites() {
    let blueprint = Blueprint {
        sites: 3,
        pods: 2,
        cores: 4,
        rails: 2,
        ..Blueprint::leaf_spine(2, 4, 2, BitRate::gbps(400))
    };
    let topology = blueprint.build().unwrap();
    assert_eq!(topology.nics().count(), 3 * 2 * 2 * 4 * 2);
    assert_eq!(topology.links().filter(|(_, link)| link.long_haul).count(), 3 * 4);
    let routes = weir_model::routes::Routes::new(topology.clone().into());
    let hops = |from, to, nic| {
        let [from, to] =
            [(from, "eth0"), (to, nic)].map(|(host, nic)| topology.find_port(host, nic).unwrap());
        routes.path(from, to, |_| 0).unwrap().len()
    };
    assert_eq!(hops("gpu001", "gpu002", "eth0"), 2, "one rail of one group shares a leaf");
    assert_eq!(hops("gpu001", "gpu002", "eth1"), 4, "rails meet at a spine");
    assert_eq!(hops("gpu001", "gpu009", "eth0"), 6, "pods meet at a core");
    assert_eq!(hops("gpu001", "gpu048", "eth0"), 7, "sites meet core to core");
}

#[test]
fn a_large_fabric_loads() {
    let blueprint = Blueprint {
        pods: 16,
        cores: 1024,
        rails: 8,
        ..Blueprint::leaf_spine(4, 32, 32, BitRate::gbps(400))
    };
    let topology = parse_topology(&source(&blueprint.build().unwrap().to_yaml())).unwrap();
    assert_eq!((topology.nics().count(), topology.links().len()), (16_384, 49_152));
}

#[test]
fn faults_are_named_with_their_line() {
    let link = |rest: &str| {
        format!(
            "devices:\n- {{name: 's[1-2]', kind: switch}}\nlinks:\n- {{a: 's1:p', b: 's2:p'}}\n{rest}"
        )
    };
    assert_refused(
        parse_topology,
        &[
            ("", 1, "empty"),
            ("# nothing\n", 1, "empty"),
            ("just words", 1, "`devices:` and `links:`"),
            ("devices: []\nlinks: []", 1, "no devices"),
            ("version: 2\nlinks: []", 1, "upgrade"),
            ("devices:\n- {name: a, kind: swich}", 2, "did you mean `switch`"),
            ("devices:\n- {name: a, kind: host, rol: x}", 2, "did you mean `role`"),
            ("devices:\n- {name: a}", 2, "`kind` is missing"),
            ("devices:\n- {name: a, kind: host}\n- {name: a, kind: host}", 3, "line 2"),
            ("devices:\n- {name: 'a[1-99999999]', kind: host}", 2, "more than"),
            (&link("- {a: 's1:p', b: 's2:q'}"), 5, "line 4"),
            (&link("- {a: 's1:q', b: 's22:q'}"), 5, "did you mean `s2`"),
            (&link("- {a: 's1:q', b: 's2:q', speed: 400}"), 5, "no unit"),
            (&link("- a: s1:q\n  b: s2:q\n  speed: 400\n  length: 3m"), 7, "no unit"),
            (&link("- {a: 's1:q', b: 's2:q', speed: 0G}"), 5, "outside"),
            (&link("- {a: 's1:q', b: 's2:q', length: 1m, delay: 1us}"), 5, "not both"),
            (&link("- {a: 's1', b: 's2:q'}"), 5, "not a port"),
            ("3 1\n", 1, "three counts"),
            ("3 1 2\n7\n", 2, "no node 7"),
            ("3 1 2\n2\n0 2 100Gbps 1us 0\n", 1, "2 links are promised"),
            ("3 1 1\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 0\n", 4, "one more"),
            ("3 1 2\n2\n0 2 100Gbps 1us 0\n0 2 100Gbps 1us 0\n", 4, "second link"),
            ("3 1 1\n2\n0 2 100 1us 0\n", 3, "no unit"),
            ("99999999999 1 1\n", 1, "limits"),
        ],
    );
}
