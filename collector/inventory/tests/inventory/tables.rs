use weir_formats::ToYaml;
use weir_inventory::Options;
use weir_model::topology::Reach;

use crate::{links, read, read_with, refusal};

pub(crate) const CLEAN: &str = "a_device,a_port,b_device,b_port,speed,length
leaf01,Ethernet0,gpu001,eth0,400G,3m
leaf01,Ethernet8,spine01,Ethernet0,400G,30m
leaf01,Ethernet16,spine01,Ethernet8,400G,30m
leaf01,Ethernet24,leaf01,Ethernet32
";

#[test]
fn the_ways_in_which_a_table_is_saved_change_nothing() {
    let clean = read(CLEAN).unwrap().topology;
    assert_eq!(clean.links().len(), 4, "parallel links and a loop all stay");
    let utf16 = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let variants = [
        format!("\u{feff}{}", CLEAN.replace(',', ";").replace('\n', "\r\n")).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("Hall 2 cabling\n\n{}\n,,,\n", CLEAN.replace(',', " , ")).into_bytes(),
        format!("{CLEAN}GPU001,eth0,leaf01,Ethernet0,400G,3m\n").into_bytes(),
        CLEAN
            .replace(
                "a_device,a_port,b_device,b_port",
                "Source Host,Source Port,Z Device,Z Interface",
            )
            .into_bytes(),
        CLEAN
            .replace("speed,length", "Speed (Gbps),Length (m)")
            .replace("G,", ",")
            .replace("m\n", "\n")
            .into_bytes(),
    ];
    for (place, variant) in variants.into_iter().enumerate() {
        assert_eq!(read(variant).unwrap().topology.to_yaml(), clean.to_yaml(), "variant {place}");
    }
}

#[test]
fn other_headings_can_be_named() {
    let odd = CLEAN.replace("a_device", "Von");
    assert!(refusal(&odd).1.contains("--column a_device=HEADING"));
    let options = Options { columns: vec!["a_device=von".parse().unwrap()], ..Options::default() };
    assert_eq!(read_with(odd, &options).unwrap().topology.links().len(), 4);
}

#[test]
fn a_fault_is_named_with_its_line() {
    let faults = [
        ("leaf01,Ethernet0,gpu002,eth0", 6, "line 2"),
        ("leaf01,,gpu002,eth0", 6, "a_port is empty"),
        ("leaf02,Ethernet0,gpu002,eth0,400", 6, "unit"),
        ("\n\nleaf02,Ethernet0,gpu002,eth0,400G,1,5m", 8, "more cells than there are headings"),
    ];
    for (row, line, why) in faults {
        let found = refusal(format!("{CLEAN}{row}"));
        assert!(found.0 == line && found.1.contains(why), "{found:?}");
    }
    let only_ids = "id,termination_a_id,termination_b_id,status\n1,5,6,connected";
    assert!(refusal(only_ids).1.contains("Export, All Data"));
}

#[test]
fn netbox_panels_are_traced_and_a_name_is_one_sites() {
    let export = "ID,Termination A,Termination B,Device A,Device B,Site A,Site B,Status,Type,Length
1,swp1,1,leaf,PP,north,north,Connected,SMF,2 Meters
2,1,1,PP,PP,north,south,Connected,SMF,80 Kilometers
3,1,swp1,PP,leaf,south,south,Connected,SMF,10 Feet
4,swp2,2,leaf,PP,north,north,Connected,,
5,PSU1,1,leaf,pdu,north,north,Connected,Power,
6,swp3,eth0,leaf,gpu1,north,north,Planned,,";
    let imported = read(export).unwrap();
    assert_eq!(links(&imported.topology), ["north/leaf:swp1 south/leaf:swp1"]);
    let (_, link) = imported.topology.links().next().unwrap();
    assert!(link.long_haul && link.reach == Some(Reach::Length("80005048mm".parse().unwrap())));
    assert_eq!(imported.notes.iter().filter(|note| note.starts_with("skipped 1,")).count(), 3);
}

#[test]
fn a_cable_with_several_ports_at_one_end_is_skipped_with_a_note() {
    let imported = read(format!("{CLEAN}leaf01,Ethernet40,gpu002,\"eth0,eth1\"\nleaf01,Ethernet48,\"gpu003,gpu004\",\"eth0,eth0\"")).unwrap();
    assert_eq!(links(&imported.topology), links(&read(CLEAN).unwrap().topology));
    assert!(imported.notes[0].starts_with("skipped 2, from line 6: cables with several ports"));
}

#[test]
fn a_site_is_one_site_however_it_is_typed() {
    for (typical, odd) in [
        ("Berlin", "BERLIN"),
        ("Z\u{fc}rich", "Zu\u{308}rich"),
        ("Hall 2", "hall  2"),
        ("Gießen", "GIESSEN"),
    ] {
        let table = format!(
            "a_device,a_port,a_site,b_device,b_port,b_site,length\nleaf1,1,{odd},gpu1,eth0,{typical},3m\nleaf1,2,{typical},gpu2,eth0,{typical},3m"
        );
        let ours = format!(
            "devices: [{{name: leaf1, kind: switch, site: {odd}}}, {{name: 'gpu[1-2]', kind: host, site: {typical}}}]\nlinks: [{{a: 'leaf1:1', b: 'gpu1:eth0'}}]"
        );
        for text in [table, ours] {
            let topology = read(&text).unwrap().topology;
            assert!(
                topology.devices().all(|(_, device)| device.site.as_deref() == Some(typical)),
                "{text}"
            );
            assert!(
                topology.devices().len() == 3 && topology.links().all(|(_, link)| !link.long_haul),
                "{text}"
            );
        }
    }
    let misspelt = read(
        "a_device,a_port,a_site,b_device,b_port,b_site,length\nleaf1,1,Berlin,gpu1,eth0,Berln,3m",
    );
    assert!(misspelt.unwrap().notes.concat().contains("check their spelling"));
}

#[test]
fn a_number_is_read_as_any_spreadsheet_writes_it_unless_it_could_be_two() {
    let length = |delimiter: &str, cell: &str| {
        let row = |cells: &[&str]| cells.join(delimiter) + "\n";
        let unused = delimiter.repeat(300);
        let headings = row(&["a_device", "a_port", "b_device", "b_port", &unused, "Length (m)"]);
        let topology = read(headings + &row(&["leaf1", "1", "gpu1", "eth0", &unused, cell]))
            .map_err(|error| error.message)?
            .topology;
        Ok::<_, String>(topology.links().next().unwrap().1.reach)
    };
    let cases = [
        (";", "2,5 m", "2.5m"),
        (";", "2.5", "2.5m"),
        (",", "\"2,5\"", "2.5m"),
        (",", "3E+00", "3m"),
        (";", "1,50E+03", "1.5km"),
        (";", "0,125", "125mm"),
        (";", "1.500,5", "1500.5m"),
        (",", "\"1,500.5\"", "1500.5m"),
        (";", "1\u{202f}500 m", "1.5km"),
        (",", "1.500", "1.5m"),
    ];
    for (delimiter, cell, expected) in cases {
        assert_eq!(
            length(delimiter, cell),
            Ok(Some(Reach::Length(expected.parse().unwrap()))),
            "{cell}"
        );
    }
    for (cell, why) in [
        ("1,500", "thousands or decimals"),
        ("1.500 m", "thousands or decimals"),
        ("1,5,0", "comma"),
        ("3 5", "unit"),
    ] {
        assert!(length(";", cell).unwrap_err().contains(why), "{cell}");
    }
}

#[test]
fn a_port_number_that_was_saved_as_a_float_is_that_number() {
    let topology =
        read("a_device,a_port,b_device,b_port\nleaf1,12.0,spine1,1.10").unwrap().topology;
    assert_eq!(links(&topology), ["leaf1:12 spine1:1.10"]);
}

#[test]
fn a_device_table_takes_hostlists() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let with = |row: &str| {
        std::fs::write(&file, format!("name,rack,address\n{row}")).unwrap();
        read_with(CLEAN, &Options { device_table: Some(file.path().into()), ..Options::default() })
    };
    let topology = with("leaf[01-02],R1,{name}.example.net").unwrap().topology;
    let addresses = topology.devices().filter_map(|(_, device)| device.address.as_deref());
    assert_eq!(Vec::from_iter(addresses), ["leaf01.example.net", "leaf02.example.net"]);
    assert!(with("leaf[01-02],R1,192.0.2.1").err().unwrap().message.contains("share an address"));
}
