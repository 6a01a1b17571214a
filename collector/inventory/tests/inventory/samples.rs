use weir_inventory::{Options, import};
use weir_kit::sample;
use weir_model::topology::DeviceKind;

#[test]
fn other_projects_files_have_the_devices_and_links_that_were_counted_in_them() {
    let Some(folder) = sample("topologies") else { return };
    let files = [
        ("clos01.clab.yml", 5, Some(2), 4),
        ("clos02.clab.yml", 14, Some(4), 16),
        ("sonic_lab_links.csv", 12, None, 77),
        ("sonic_lab_devices.csv", 20, None, 0),
        ("slurm-tree.topology.conf", 96 + 19, Some(96), 96 + 18),
        ("slurm-block.topology.conf", 96, Some(96), 0),
        ("netbox-demo-cables.derived.csv", 26, None, 26),
        ("reference-only/leonardo.scontrol-topology.txt", 5024 + 418, Some(5024), 5024 + 417),
        ("reference-only/jupiter.scontrol-topology.txt", 5884 + 394, Some(5884), 5884 + 393),
    ];
    for (file, devices, hosts, links) in files {
        let topology = import(&folder.join(file), &Options::default()).unwrap().topology;
        let found =
            topology.devices().filter(|(_, device)| device.kind == DeviceKind::Host).count();
        let counts = (topology.devices().len(), hosts.map(|_| found), topology.links().len());
        assert_eq!(counts, (devices, hosts, links), "{file}");
    }

    let notes = import(&folder.join(files[6].0), &Options::default()).unwrap().notes;
    let skipped = [(26 + 6, "circuits"), (24, "patch panels"), (26, "power")];
    for (note, (count, reason)) in notes.iter().zip(skipped) {
        assert!(note.starts_with(&format!("skipped {count},")) && note.contains(reason), "{note}");
    }

    let options = Options { device_table: Some(folder.join(files[3].0)), ..Options::default() };
    let topology = import(&folder.join(files[2].0), &options).unwrap().topology;
    let loops =
        topology.links().filter(|(port, _)| topology[*port].device == topology[port.peer()].device);
    assert_eq!((topology.devices().len(), loops.count()), (20, 17));
}
