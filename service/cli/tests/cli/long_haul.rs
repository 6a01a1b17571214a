//! `weir headroom`, and long links in the twin.

use crate::support::Desk;

#[test]
fn it_gives_a_shipped_value_its_assumptions_and_a_plain_verdict() {
    let desk = Desk::new();
    assert_eq!(
        desk.json("headroom --speed 400G --length 300m --asic spectrum-4")["headroom_bytes"],
        677_888
    );
    let long = desk.json("headroom --speed 400G --length 100km");
    let [minimum, headroom, full] =
        ["minimum_bytes", "headroom_bytes", "buffer_for_full_rate_bytes"]
            .map(|key| long[key].as_f64().unwrap() / 50e6);
    assert!(
        (1.0..1.01).contains(&minimum)
            && (1.01..1.15).contains(&headroom)
            && (2.0..2.3).contains(&full)
            && long.get("lossless").is_none(),
        "{long}"
    );
    for (length, lossless, words) in [
        ("10km", true, "stays full"),
        ("40km", true, "idles after each pause"),
        ("100km", false, "cannot be lossless"),
    ] {
        let command = format!("headroom --speed 400G --length {length} --buffer 32MiB");
        let exit = i32::from(!lossless);
        desk.run(&command).exits(exit).says(words).says("Assumed: a generic ASIC");
        assert_eq!(desk.run(&format!("{command} --json")).exits(exit).json()["lossless"], lossless);
    }
}

#[test]
fn bad_input_is_named() {
    for (flags, why) in [
        ("--speed 400 --length 1km", "unit"),
        ("--speed 0G --length 1km", "above zero"),
        ("--speed 400G --length 50000km", "at most 40000km"),
        ("--speed 400G --length 1km --asic spectrum4", "spectrum-4"),
        ("--speed 400G --length 1km --port-mtu 1500B", "RoCE MTU"),
    ] {
        Desk::new().run(&format!("headroom {flags}")).exits(2).says(why);
    }
}

#[test]
fn a_long_link_gets_a_curve_of_its_own_and_its_switches_features_can_be_tried() {
    let desk = Desk::new();
    desk.write("fabric.yaml", &desk.run("topology generate leaf-spine --sites 2 --leaves 1 --spines 1 --hosts-per-leaf 4 --speed 100G --distance 10km").exits(0).out);
    let job = |name, hosts| {
        format!(
            "- {{name: {name}, hosts: '{hosts}', storage: gpu005, collective: checkpoint, size: 20MB, steps: 3}}\n"
        )
    };
    desk.write(
        "jobs.yaml",
        &format!("jobs:\n{}{}", job("far", "gpu[001-004]"), job("local", "gpu006")),
    );
    let files = "--topology fabric.yaml --workload jobs.yaml";
    let tuned = desk.json(&format!("tune {files} --evaluations 60 --out tuned"));
    let [before, after] =
        ["baseline", "best"].map(|which| tuned[which]["jobs"][1]["step_ns"].as_f64().unwrap());
    assert!(
        tuned["changed"] == true
            && desk.read("tuned/params.yaml").contains("long_haul: true")
            && after <= 1.05 * before,
        "{tuned}"
    );

    // With a host on each leaf the long link is the first bottleneck, so its switches have work to do.
    desk.write("fabric.yaml", &desk.run("topology generate leaf-spine --sites 2 --leaves 4 --spines 1 --hosts-per-leaf 1 --speed 100G --distance 10km --buffer 4MiB").exits(0).out);
    let [plain, pulsed, notified] = ["", " --pulsed-pfc", " --border-cnps"]
        .map(|flag| desk.json(&format!("simulate {files}{flag}")));
    assert!(
        pulsed["pause_frames"] != plain["pause_frames"]
            && notified["ecn_marked_packets"].as_u64() < plain["ecn_marked_packets"].as_u64()
    );
    desk.run(&format!("simulate {files} --pulsed-pfc --model hpcc")).exits(2).says("connectx");
}
