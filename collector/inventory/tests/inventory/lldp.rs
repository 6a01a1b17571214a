use serde_json::json;
use weir_inventory::discover;
use weir_model::topology::Device;

use crate::links;

#[test]
fn both_ends_make_one_link_however_they_spell_each_other() {
    let port = |name, far: [&str; 2]| json!({"name": name, "up": true, "neighbor": {"device": far[0], "port": far[1]}});
    let snapshot = json!({"time": "2026-12-25T06:00:00Z", "devices": [
        {"name": "leaf01", "kind": "switch", "ports": [
            port("Ethernet1/1", ["SPINE01.example.net", "Et11"]),
            port("Ethernet11", ["localhost", "02:00:00:00:00:aa"]),
            port("Ethernet12", ["GPU002.example.net", "eth0"]),
            port("Management1", ["oob", "Gi1/0/1"]),
            {"name": "Ethernet13", "up": true},
        ]},
        {"name": "spine01", "kind": "switch", "ports": [
            port("Ethernet11", ["LEAF01.example.net", "Et1/1"]),
            port("Ethernet12", ["leaf01", "Et1/1"]),
        ]},
        {"name": "gpu001", "kind": "host", "ports": [{"name": "rdma0", "mac": "02:00:00:00:00:AA"}]},
    ]});
    let found = discover(&serde_json::from_value(snapshot).unwrap(), |read| {
        Device::new(&read.name, read.kind)
    })
    .unwrap();
    let expected = [
        "gpu001:rdma0 leaf01:Ethernet11",
        "gpu002:eth0 leaf01:Ethernet12",
        "leaf01:Ethernet1/1 spine01:Ethernet11",
    ];
    assert_eq!(links(&found.topology), expected);
    for (note, words) in
        found.notes.iter().zip(["spine01:Ethernet12 says", "1 switch ports are up", "1 management"])
    {
        assert!(note.starts_with(words), "{note}");
    }
}
