//! Accepting the lab's cables: a sheet with faceplate numbers, and a soak of links that are set wrongly.

use serde_json::Value;

use crate::support::{Desk, Process, items};

fn lab_with(desk: &Desk, faults: &[&str]) -> Process {
    let flags: String = faults.iter().map(|fault| format!(" --fault {fault}")).collect();
    Process::start(&mut desk.command(&format!("lab --dir .{flags}"))).0
}

#[test]
fn a_sheet_with_faceplate_numbers_is_refused_until_a_table_gives_the_names() {
    let desk = Desk::new();
    let _lab = lab_with(&desk, &["miswired=leaf03:Ethernet0"]);
    let end = |end: &str| {
        let (device, port) = end.split_once(':').unwrap();
        let number = port.strip_prefix("Ethernet").map(|lane| lane.parse::<u32>().unwrap() / 8 + 1);
        format!("{device},{}", number.map_or(port.to_owned(), |number| number.to_string()))
    };
    let fabric = desk.read("fabric.yaml");
    let cables = fabric.lines().filter(|line| line.contains("{a: ")).map(|line| {
        let quoted = Vec::from_iter(line.split('"'));
        format!("{},{}\n", end(quoted[1]), end(quoted[3]))
    });
    desk.write(
        "sheet.csv",
        &format!("a_device,a_port,b_device,b_port\n{}", String::from_iter(cables)),
    );
    let names = (1..=12).map(|number| format!("{number},Ethernet{}\n", 8 * (number - 1)));
    desk.write("ports.csv", &format!("label,port\n{}", String::from_iter(names)));

    let inspect = "inspect --look 1s --topology sheet.csv";
    desk.run(inspect).exits(1).says("No port matches");
    let mapped = desk.run(&format!("{inspect} --port-table ports.csv --json")).exits(1).json();
    let warnings = items(&mapped["findings"]).filter(|found| found["severity"] != "info");
    assert_eq!(Vec::from_iter(warnings.map(|found| &found["key"])), ["miswired/leaf03/Ethernet0"]);
    let soak = desk.run("inspect --for 2s --devices leaf03 --json").exits(1).json();
    assert!(
        soak["soak"]["links"][0]["why"][0].as_str().unwrap().starts_with("miswired: Move"),
        "{soak}"
    );
    desk.append("ports.csv", "1,Ethernet4\n");
    desk.run(&format!("{inspect} --port-table ports.csv")).exits(2).says("ports.csv:14");
}

#[test]
fn a_soak_fails_a_link_whose_ends_differ_and_one_leaf_can_be_tried_again() {
    let desk = Desk::new();
    let ports = ["Ethernet64", "Ethernet72", "Ethernet0"];
    let faults = ["pfc", "fec", "mtu"].into_iter().zip(ports);
    let faults =
        Vec::from_iter(faults.map(|(what, port)| format!("{what}-mismatch=leaf02:{port}")));
    let _lab = lab_with(&desk, &Vec::from_iter(faults.iter().map(String::as_str)));
    for narrowing in ["", " --devices leaf02"] {
        let report = desk.run(&format!("inspect --for 4s --json{narrowing}")).exits(1).json();
        let failed = items(&report["soak"]["links"]).filter(|link| link["verdict"] == "fail");
        let failed = Vec::from_iter(failed.map(Value::to_string));
        assert_eq!(failed.len(), 3, "{failed:?}");
        for check in ["pfc-mismatch", "fec-mismatch", "mtu-mismatch"] {
            let fails =
                |link: &String| [check, "leaf02", "\"fail\""].iter().all(|it| link.contains(it));
            assert!(failed.iter().any(fails), "{check}: {failed:?}");
        }
    }
}
