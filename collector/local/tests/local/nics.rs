//! Each vendor's names, and the ways in which one NIC must not spoil a poll.

use std::{fs, time::Duration};

use serde_json::{Value, json};
use weir_kit::sample;
use weir_local::host::Options;
use weir_model::{counters::Counter, rates::Tracker};

use crate::machine::{Machine, host};

async fn port_with(device: &str, driver: &str, statistics: &str) -> Value {
    let machine = Machine::new();
    machine.add_nic(device, driver, "eth0");
    *machine.kernel.statistics.lock().unwrap() = statistics.to_owned();
    machine.ports().await[0].take()
}

#[tokio::test]
async fn real_ethtool_dumps_give_the_physical_ports_counters() {
    let Some(dumps) = sample("nics/ethtool") else { return };
    let read = async |device, driver| {
        let dump = fs::read_to_string(dumps.join(format!("ethq-{driver}.txt"))).unwrap();
        port_with(device, driver, &dump).await
    };
    let mlx5 = read("mlx5_0", "mlx5_core").await;
    assert_eq!(mlx5["counters"]["rx_bytes"], 2_202_570_777_997u64);
    assert_eq!(mlx5["priorities"]["0"]["rx_bytes"], 2_202_570_777_997u64);
    assert_eq!(mlx5["priorities"]["3"]["rx_pause_frames"], Value::Null, "it has PFC off");

    let (broadcom, intel) = (read("bnxt_re0", "bnxt_en").await, read("irdma0", "ice").await);
    assert_eq!(intel["counters"]["rx_bytes"], 848_255_752);
    assert!(broadcom["counters"]["rx_bytes"].as_u64() > Some(10_198_513_532));
    for priority in (0..8).map(|priority| priority.to_string()) {
        assert_eq!(intel["priorities"][&priority]["tx_pause_frames"], 0);
        assert_eq!(broadcom["priorities"][&priority]["rx_pause_frames"], 0);
        assert_eq!(broadcom["priorities"][&priority]["tx_pause_ns"], 0);
    }
}

#[tokio::test]
async fn real_rdma_counter_names_are_known() {
    let Some(dumps) = sample("nics/rdma") else { return };
    let read = |name| fs::read_to_string(dumps.join(name)).unwrap();
    let machine = Machine::new();
    let ionic = machine.add_nic("ionic_0", "ionic", "eth0");
    let all: Value = serde_json::from_str(&read("node-scraper-rdma-statistic.json")).unwrap();
    for (name, value) in all[0].as_object().unwrap() {
        machine.write(&format!("{ionic}/hw_counters/{name}"), &value.to_string());
    }
    let bond = machine.add_nic("mlx5_bond_0", "mlx5_core", "eth1");
    let lines = read("telegraf-mlx5_bond_0.influx");
    for (line, folder) in lines.lines().zip(["counters", "hw_counters"]) {
        let fields = line.split(' ').nth(1).unwrap().split(',');
        for (name, value) in fields.map(|field| field.split_once('=').unwrap()) {
            machine.write(&format!("{bond}/{folder}/{name}"), value.trim_end_matches('i'));
        }
    }
    let ports = machine.ports().await;
    for name in ["ce_received", "cnp_sent", "cnp_handled", "out_of_sequence", "sequence_naks"] {
        assert_eq!([&ports[0]["counters"][name], &ports[1]["counters"][name]], [0, 0], "{name}");
    }
    assert_eq!(ports[1]["counters"]["rdma_tx_bytes"], 4 * 85_378_896_588u64);
    assert_eq!(ports[1]["counter_cache_ms"], 10);
}

#[tokio::test]
async fn every_vendors_pauses_have_one_direction_and_one_unit() {
    let vendors = [
        ("mlx5_core", "DIR_prio3_pause", Some("DIR_prio3_pause_duration")),
        ("bnxt_en", "DIR_pfc_ena_frames_pri3", Some("pfc_pri3_DIR_duration_us")),
        ("hns3", "mac_DIR_pfc_pri3_pkt_num", None),
        ("ice", "DIR_priority_3_xon.nic: 0\nDIR_priority_3_xoff.nic", None),
    ];
    for (driver, frames, time) in vendors {
        let both = |name: &str, rx, tx| {
            format!("{}: {rx}\n{}: {tx}\n", name.replace("DIR", "rx"), name.replace("DIR", "tx"))
        };
        let statistics = both(frames, 5, 7) + &both(time.unwrap_or("other"), 2_500_000, 1);
        let mut expected = json!({"rx_pause_frames": 5, "tx_pause_frames": 7});
        if time.is_some() {
            expected["rx_pause_ns"] = 2_500_000_000u64.into();
            expected["tx_pause_ns"] = 1_000.into();
        }
        let port = port_with("roce0", driver, &statistics).await;
        assert_eq!(port["priorities"], json!({"3": expected}), "{driver}");
    }
}

#[tokio::test]
async fn rdma_traffic_counts_four_bytes_a_word_and_the_kernels_count_is_not_used() {
    let machine = Machine::new();
    let (port, host) = (machine.add_nic("mlx5_0", "mlx5_core", "eth0"), host(machine.options()));
    let (mut tracker, mut load) = (Tracker::default(), None);
    for (second, words) in [(0, "0"), (1, "12500000000")] {
        machine.write(&format!("{port}/counters/port_rcv_data"), words);
        let mut reading = host.read("gpu1").await.unwrap();
        reading.time = weir_model::units::Timestamp::from_second(second).unwrap();
        load = tracker.update(&reading).load_of(0).load;
    }
    assert_eq!(load, Some(1.0));
}

#[tokio::test]
async fn a_host_with_no_rdma_has_no_ports_and_a_nic_with_no_counters_spoils_no_other() {
    let machine = Machine::new();
    assert_eq!(machine.ports().await, json!([]));
    machine.add_nic("irdma0", "ice", "eth0");
    let port = machine.add_nic("mlx5_0", "mlx5_core", "eth1");
    machine.write(&format!("{port}/hw_counters/np_cnp_sent"), "3");
    let ports = machine.ports().await;
    assert_eq!(
        [&ports[0]["counters"], &ports[1]["counters"]],
        [&json!({}), &json!({"cnp_sent": 3})]
    );
}

#[tokio::test]
async fn the_scan_of_gids_goes_past_holes() {
    let machine = Machine::new();
    let port = machine.add_nic("mlx5_0", "mlx5_core", "eth0");
    for slot in 0..8 {
        let address = if slot < 4 { "::" } else { "::ffff:10.0.0.1" };
        machine.write(&format!("{port}/gids/{slot}"), address);
    }
    machine.write(&format!("{port}/gid_attrs/types/5"), "RoCE v2");
    let gid = |index| json!({"index": index, "address": "10.0.0.1", "roce_v2": index == 5});
    assert_eq!(machine.ports().await[0]["gids"], json!([4, 5, 6, 7].map(gid)));
}

#[tokio::test]
async fn a_call_that_never_returns_takes_one_thread_and_the_other_nics_still_report() {
    let machine = Machine::new();
    machine.add_nic("mlx5_0", "mlx5_core", "stuck0");
    machine.add_nic("mlx5_1", "mlx5_core", "eth1");
    *machine.kernel.statistics.lock().unwrap() = "rx_bytes_phy: 8".to_owned();
    let (kernel, (hold, held), (release, released)) =
        (machine.kernel.clone(), std::sync::mpsc::channel(), std::sync::mpsc::channel::<()>());
    std::thread::spawn(move || (kernel.firmware.write(), hold.send(()), released.recv()).2);
    held.recv().unwrap();

    let host = host(Options { time_limit: Duration::from_millis(200), ..machine.options() });
    let mut good_polls = 0;
    while good_polls < 100 {
        // On a loaded machine even a sound NIC may outlast so short a time limit.
        let Ok(reading) = host.read("gpu1").await else { continue };
        let is_told =
            |why: &String| why.starts_with("stuck0: ") && why.contains("has not returned");
        assert!(reading.unavailable.iter().any(is_told), "{:?}", reading.unavailable);
        good_polls += usize::from(reading.counters.total(Counter::RxBytes, 1) == Some(8));
    }
    let calls = machine.kernel.calls.lock().unwrap().clone();
    assert_eq!(calls.iter().filter(|name| *name == "stuck0").count(), 1);
    drop(release);
}

#[tokio::test]
async fn a_port_is_read_once_from_its_physical_function_and_an_excluded_nic_never() {
    let machine = Machine::new();
    machine.add_nic("mlx5_0", "mlx5_core", "eth0");
    machine.add_nic("mlx5_99", "mlx5_core", "storage0");
    for function in 1..=16 {
        machine.add_nic(&format!("mlx5_{function}"), "mlx5_core", &format!("eth0v{function}"));
        machine.write(&format!("class/infiniband/mlx5_{function}/device/physfn"), "");
    }
    let host = host(Options { exclude: vec!["storage*".into()], ..machine.options() });
    assert_eq!(host.read("gpu1").await.unwrap().device.ports.len(), 17);
    assert_eq!(*machine.kernel.calls.lock().unwrap(), ["eth0"]);
}

#[tokio::test]
async fn a_file_that_fails_is_left_alone_until_the_next_survey() {
    let machine = Machine::new();
    let file = machine.add_nic("mlx5_0", "mlx5_core", "eth0") + "/hw_counters/np_cnp_sent";
    let host = host(Options { describe_every: Duration::from_secs(3600), ..machine.options() });
    for text in ["N/A (no PMA)", "5"] {
        machine.write(&file, text);
        let reading = host.read("gpu1").await.unwrap();
        assert_eq!((reading.unavailable.len(), reading.counters.cells()), (1, 0));
    }
    assert_eq!(machine.ports().await[0]["counters"]["cnp_sent"], 5);
}
