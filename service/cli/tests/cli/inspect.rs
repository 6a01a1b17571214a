use std::{fs::File, ops::RangeInclusive, time::Duration};

use serde_json::{Value, json};
use weir_model::{
    history::{Entry, History},
    reading::Snapshot,
    units::Timestamp,
};

use crate::{
    server::Server,
    support::{Desk, Process, Run, find, in_repository, items, wait_for},
};

const CRC: &str = "crc-errors/leaf1/p0";

/// `run.jsonl`: 31 seconds of two switches with six cables between them, changed by `edit`.
fn record(desk: &Desk, edit: impl Fn(u64, &mut Value)) {
    let line = |second: u64| {
        let device = |name, far| {
            let port = |number| {
                let (port, bytes) = (format!("p{number}"), second << 30);
                json!({"name": port, "up": true, "neighbor": {"device": far, "port": port},
                    "counters": {"rx_bytes": bytes, "tx_bytes": bytes, "rx_crc_errors": 77}})
            };
            json!({"name": name, "kind": "switch", "ports": Vec::from_iter((0..6).map(port))})
        };
        let mut devices = json!([device("leaf1", "spine1"), device("spine1", "leaf1")]);
        edit(second, &mut devices);
        format!(
            "{}\n",
            json!({"time": format!("2026-01-05T06:00:{second:02}Z"), "devices": devices})
        )
    };
    desk.write("run.jsonl", &(0..=30).map(line).collect::<String>());
}

fn damage(second: u64, devices: &mut Value) {
    devices[0]["ports"][0]["counters"]["rx_crc_errors"] = (1000 * second).into();
}

fn silence(device: &mut Value) {
    *device = json!({"name": device["name"], "kind": "switch", "error": "timed out"});
}

fn replay(desk: &Desk, flags: &str) -> Run {
    desk.run(format!("inspect --replay run.jsonl {flags}").trim())
}

#[test]
fn the_exit_status_tells_findings_from_gaps_and_from_health() {
    let desk = Desk::new();
    record(&desk, |_, _| {});
    replay(&desk, "").exits(0).says("No findings; 2 of 2 devices checked");

    record(&desk, damage);
    let mut piped = desk.command("inspect --replay - --json");
    let report = Run::of(piped.stdin(File::open(desk.path("run.jsonl")).unwrap())).exits(1).json();
    let found = find(&report["findings"], "key", CRC);
    assert_eq!([&found["device"], &found["port"], &found["check"]], ["leaf1", "p0", "crc-errors"]);
    assert!(["since", "summary", "action"].iter().all(|field| found[field].is_string()));
    replay(&desk, "--since 2026-01-05T06:00:10Z --until 2026-01-05T06:00:20Z")
        .says("from 2026-01-05T06:00:10Z to 2026-01-05T06:00:19Z");

    record(&desk, |_, devices| silence(&mut devices[1]));
    replay(&desk, "--fail-on critical").exits(3).says("Incomplete: 1 of 2 devices checked");
    replay(&desk, "--devices leaf1 --fail-on critical").exits(0).says("1 of 1 devices");
    record(&desk, |_, devices| devices.as_array_mut().unwrap().iter_mut().for_each(silence));
    replay(&desk, "").exits(3).says("Incomplete: 0 of 2");
}

#[test]
fn a_device_may_be_in_only_some_lines_but_not_vanish() {
    let desk = Desk::new();
    let without_spine = |is_absent: fn(u64) -> bool| {
        record(&desk, |second, devices| {
            devices.as_array_mut().unwrap().truncate(if is_absent(second) { 1 } else { 2 })
        })
    };
    without_spine(|second| second % 7 != 0);
    replay(&desk, "").exits(0).says("2 of 2");
    without_spine(|second| second > 9);
    replay(&desk, "--fail-on critical").exits(3).says("its readings stop at 2026-01-05T06:00:09Z");
}

#[test]
fn a_damaged_recording_is_refused_with_its_line_unless_only_its_end_is_lost() {
    let desk = Desk::new();
    record(&desk, |_, _| {});
    let whole = desk.read("run.jsonl");
    desk.write("run.jsonl", &whole[..whole.len() - 40]);
    replay(&desk, "").exits(0).says("run.jsonl:31: the last line is cut short");
    for (text, words) in [
        (whole.replace("06:00:02Z", "noon"), "run.jsonl:3: "),
        (whole.replacen("}\n", "\n", 1), "run.jsonl:1: "),
        (whole.replacen(":77", ":-1", 1), "rx_crc_errors is -1"),
        (String::new(), "run.jsonl:1: it is empty"),
    ] {
        desk.write("run.jsonl", &text);
        assert_eq!(replay(&desk, "--json").exits(2).says(words).out, "");
    }
}

#[test]
fn runs_are_compared_and_waivers_expire() {
    let desk = Desk::new();
    let kept = in_repository("service/cli/tests/cli/report-version-1.json");
    std::fs::copy(kept, desk.path("last.json")).unwrap();
    let compared = |flags: &str| replay(&desk, &format!("--last-run last.json {flags}"));
    record(&desk, damage);
    let waive = |expires| {
        let text = format!("waivers: [{{key: {CRC}, reason: On order, expires: {expires}}}]");
        desk.write("waivers.yaml", &text);
        compared("--waivers waivers.yaml")
    };
    waive("2026-01-05").exits(0).says("standing, waived").says("On order");
    waive("2026-01-04").exits(1).says("expired");

    record(&desk, |_, _| {});
    let narrowed = compared("--devices spine1 --json").exits(0).json();
    assert_eq!(
        (&narrowed["fixed"], &narrowed["not_rechecked"][0]["key"]),
        (&json!([]), &json!(CRC))
    );
    compared("").exits(0).says("0 new, 0 standing, 1 fixed");

    let newer = desk.read("last.json").replace("\"version\":1", "\"version\":2");
    desk.write("last.json", &newer);
    compared("").exits(2).says("reads version 1, not 2");
    assert_eq!(desk.read("last.json"), newer);
}

#[test]
fn a_soak_counts_new_errors_and_passes_only_what_it_saw_throughout() {
    let desk = Desk::new();
    record(&desk, |second, devices| {
        let ports = &mut devices[1]["ports"];
        ports[1]["counters"]["rx_crc_errors"] = (77 + second / 20).into();
        ports[2]["counters"]["rx_crc_errors"] = (if second < 9 { 77 } else { 0 }).into();
        ports[3]["counters"]["rx_crc_errors"] = Value::Null;
        ports[4]["up"] = (second != 25).into();
        if second == 12 {
            ports.as_array_mut().unwrap().pop();
        }
    });
    let verdicts = |flags| {
        let mut links = replay(&desk, flags).json()["soak"]["links"].as_array().unwrap().clone();
        links.sort_by_key(|link| link["a"]["port"].to_string());
        Vec::from_iter(links.iter().map(|link| link["verdict"].as_str().unwrap())).join(" ")
    };
    assert_eq!(verdicts("--json --for 30s"), "pass fail unknown unknown fail unknown");
    assert_eq!(verdicts("--json --for 5s"), "pass pass pass unknown pass pass");
    assert_eq!(verdicts("--json --for 30m"), "unknown fail unknown unknown fail unknown");
    replay(&desk, "--for 5s").exits(3).says("spine1:p3 has no error counters");
    replay(&desk, "--for 30s --csv --html soak.html").exits(1).says("link,fail,,,leaf1,p1");
    assert!(desk.read("soak.html").contains("spine1:p1 rx_crc_errors +1"));
}

#[test]
fn text_from_devices_stays_text() {
    let desk = Desk::new();
    let name = "=1+1<script>\"x\",\n\u{1b}[2J";
    record(&desk, |second, devices| {
        damage(second, devices);
        devices[0]["ports"][0]["name"] = name.into();
        devices[1] = json!({"name": "<img src=x>", "kind": "switch", "error": name});
    });
    let table = replay(&desk, "--for 30s --html report.html").exits(1).says("<script>").out;
    assert!(!table.contains('\u{1b}') && !table.contains("\",\n"));
    let page = desk.read("report.html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<img"));

    let text = replay(&desk, "--for 30s --csv").out;
    let rows: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!(rows.len() + 1, text.lines().count());
    let cells = || rows.iter().flatten();
    assert!(
        cells().any(|cell| cell.starts_with("'=1+1")) && !cells().any(|it| it.starts_with('='))
    );
}

#[test]
fn a_storm_in_the_lab_is_named_live_by_the_server_and_from_history() {
    let desk = Desk::new();
    let _lab = Process::start(&mut desk.command("lab --dir . --fault pause-storm=gpu001:eth0"));
    let server = Server::start(&desk, 0);
    let storm = |flags: &str| {
        let run = desk.run(&format!("inspect --json {flags}"));
        let report = serde_json::from_str::<Value>(&run.out).ok()?;
        let found = items(&report["findings"]).find(|found| found["check"] == "pause-storm")?;
        assert_eq!((run.exit, &found["key"]), (1, &json!("pause-storm/gpu001/eth0")));
        Some(())
    };
    wait_for(|| storm("--html report.html"));
    assert!(desk.read("report.html").contains("class=\"victim\""));
    assert!(desk.read("state/last-inspection.json").contains("pause-storm/gpu001/eth0"));
    wait_for(|| storm(&format!("--server {} --role leaf", server.url)));
    wait_for(|| storm("--since 2020-01-01T00:00:00Z"));
    wait_for(|| storm(&format!("--server {} --since 2020-01-01T00:00:00Z", server.url)));
}

#[test]
fn a_fading_lane_is_forecast_from_history_and_by_a_server_that_has_just_started() {
    const HOUR: Duration = Duration::from_secs(3600);
    let desk = Desk::new();
    desk.write(
        "walk",
        ".1.3.6.1.2.1.31.1.1.1.1.1 = STRING: \"p\"\n.1.3.6.1.2.1.31.1.1.1.6.1 = Counter64: 1",
    );
    // One reading in each two hours, so that every moment that the server looks back to has one.
    desk.write("weir.yaml", "serve: {interval: 200ms}\nhistory: {thinned_interval: 2h}\ntargets: [{name: a, target: 'snmpwalk:walk'}]");
    let port = desk.json("collect")["devices"][0]["ports"][0].clone();
    let history =
        weir_history::Store::open(&desk.path("state/history"), Default::default()).unwrap();
    for hours_ago in (1..9 * 12).rev().map(|step| 2 * step) {
        let (mut port, time) = (port.clone(), Timestamp::now() - hours_ago * HOUR);
        let decibels = 0.3 * f64::from(hours_ago) / 24.0;
        port["lanes"] = json!({"0": {"rx_power_nw": (5e5 * 10f64.powf(decibels / 10.0)) as u64}, "1": {"rx_power_nw": 1_000_000}});
        let line =
            json!({"time": time, "devices": [{"name": "a", "kind": "switch", "ports": [port]}]});
        history.record(Entry::Read(
            serde_json::from_value::<Snapshot>(line).unwrap().readings.remove(0),
        ));
    }
    history.close(Timestamp::now()).unwrap();
    Run::of(desk.command("inspect --since").arg("10d ago"))
        .exits(1)
        .says("has drifting receive power");
    let server = Server::start(&desk, 0);
    wait_for(|| {
        server.ask("/api/v1/inspection", &[]).1.contains("optics-forecast/a/p").then_some(())
    });
}

#[test]
fn inspect_and_tune_take_the_servers_waivers_and_bounds() {
    let (desk, client) = (Desk::new(), Desk::new());
    let shape = "leaf-spine --leaves 2 --spines 1 --hosts-per-leaf 2 --speed 100G";
    desk.write("small.yaml", &desk.run(&format!("topology generate {shape}")).exits(0).out);
    let jobs = "jobs: [{name: save, hosts: 'gpu[002-004]', collective: checkpoint, storage: gpu001, size: 4MB}]";
    [&desk, &client].iter().for_each(|desk| desk.write("jobs.yaml", jobs));
    let lab = "lab --dir . --topology small.yaml --workload jobs.yaml --fault mtu-mismatch=spine01:Ethernet0";
    let _lab = Process::start(&mut desk.command(lab)).0;
    desk.write(
        "waivers.yaml",
        "waivers: [{check: mtu-mismatch, reason: on order, expires: 2999-01-01}]",
    );
    desk.append("weir.yaml", "  bounds: {rpg_ai_rate: [5, 7], rpg_time_reset: [290, 300]}\n");
    desk.append(
        "weir.yaml",
        "waivers: waivers.yaml\nserve: {interval: 500ms}\ntuning: {mode: off}\n",
    );
    let server = Server::start(&desk, 0);
    wait_for(|| server.ask("/api/v1/inspection", &[]).1.contains("mtu-mismatch/").then_some(()));
    let run = |arguments: &str| client.run(&format!("{arguments} --server {}", server.url));
    for look in ["inspect", "inspect --look 2s"] {
        run(look).exits(0).says("on order");
    }
    let tuning =
        run("tune --workload jobs.yaml --for 2s --evaluations 30 --range any --out tuned --json");
    let knobs = tuning.exits(0).json()["params"]["mlx5"].take();
    let within = |knob: &str, range: RangeInclusive<u64>| {
        knobs[knob].as_u64().is_none_or(|value| range.contains(&value))
    };
    assert!(
        knobs.is_object() && within("rpg_ai_rate", 5..=7) && within("rpg_time_reset", 290..=300),
        "{knobs}"
    );
}
