//! What `hccn_tool` and `mlnx_qos` printed, as targets.

use std::path::PathBuf;

use serde_json::{Value, json};
use weir_kit::sample;

use crate::support::{Desk, find};

fn ports(desk: &Desk, target: &str) -> Value {
    desk.json(&format!("collect {target}"))["devices"][0]["ports"].clone()
}

/// Collections of samples that were made earlier lack these.
fn ascend_capture(name: &str) -> Option<PathBuf> {
    weir_kit::sample_if_present(&format!("nics/ascend/{name}"))
}

#[test]
fn a_table_of_statistics_gives_a_row_to_each_poll_and_rates_through_a_wrap() {
    let desk = Desk::new();
    let headings =
        "timestamp,npu_index,mac_rx_pfc_pri4_pkt_num,mac_tx_total_oct_num,roce_tx_cnp_pkt_num";
    desk.write(
        "npu.csv",
        &format!(
            "{headings}\n1700000000,5,1000,1.5E+13,4294967290\n1700000002,5,1642,1.6E+13,1548\n"
        ),
    );
    let run = desk.run("collect hccn:npu.csv --count 2 --interval 10ms").exits(0);
    let run = run.says("mac_tx_total_oct_num is not an exact count");
    let rates: Vec<_> = run.out.lines().last().unwrap().split_whitespace().collect();
    assert!(["npu5", "321", "777"].iter().all(|cell| rates.contains(cell)), "{}", run.out);
    assert_eq!(ports(&desk, "hccn:npu.csv")[0]["counters"], json!({"cnp_sent": 4_294_967_290u32}));

    desk.append("npu.csv", "1700000004,5\n");
    desk.run("collect hccn:npu.csv").exits(2).says("npu.csv:4");
    desk.write("empty.txt", "nothing of the kind\n");
    for tool in ["hccn", "mlnx-qos"] {
        desk.run(&format!("collect {tool}:empty.txt")).exits(2).says("it has no");
    }
}

#[test]
fn a_transcript_gives_each_chip_its_own_answers() {
    let desk = Desk::new();
    desk.write(
        "npu.txt",
        "$ hccn_tool -i 1 -link_stat -g
[devid 1]link up count       : 3
[devid 1]    Mon Jan  1 10:00:09 2024    LINK DOWN
[devid 1]    Mon Jan  1 10:00:00 2024    LINK UP
$ hccn_tool -i 3 -optical -g
Rx Power1            : 0.5000 mW
RxPower High Thres   : 2.0000 mW
RxPower Low Thres    : 0.1000 mW

$ another-program
temperature          : 99 C
",
    );
    let ports = ports(&desk, "hccn:npu.txt");
    assert_eq!(ports[0], json!({"name": "npu1", "up": false, "counters": {"link_downs": 3}}));
    assert_eq!(ports[1]["optics_limits"], json!({"rx_power_nw": [100_000, 2_000_000]}));
    assert!(
        ports[1].to_string().contains("500000") && !ports[1].to_string().contains("temperature")
    );
}

#[test]
fn mlnx_qos_gives_the_last_settings_of_each_interface() {
    let desk = Desk::new();
    let output = |command: &str, flags: &str| {
        format!(
            "# mlnx_qos -i {command}\nPriority trust state: dscp\n\tprio:5 dscp:02,01,\nCable len: 30\n\tenabled  {flags}\n"
        )
    };
    let all = [
        output("eth1", "0 0 0 0 0 0 0 0"),
        output("eth1 --pfc 0,0,0,0,0,1,0,0", "0 0 0 0 0 1 0 0"),
        output("eth2", "1 0 0 0 0 0 0 1"),
    ];
    desk.write("qos.txt", &all.concat());
    let ports = ports(&desk, "mlnx-qos:qos.txt");
    assert_eq!(
        [&ports[0]["pfc_priorities"], &ports[1]["pfc_priorities"]],
        [&json!([5]), &json!([0, 7])]
    );
    assert_eq!(ports[0]["dscp_priorities"], format!("-55{}", "-".repeat(61)));
    assert_eq!(ports[0]["cable_length_mm"], 30_000);
}

#[test]
fn real_output_of_mlnx_qos_is_read() {
    let Some(file) = sample("nics/qos/mlnx_qos-2018.txt") else { return };
    let port = &ports(&Desk::new(), &format!("mlnx-qos:{}", file.display()))[0];
    assert_eq!(
        json!([port["trust"], port["pfc_priorities"], port["cable_length_mm"]]),
        json!(["dscp", [3], 7000])
    );
    assert_eq!(
        port["dscp_priorities"],
        (0..64).map(|dscp| (dscp / 8).to_string()).collect::<String>()
    );
}

#[test]
fn real_ascend_captures_are_read() {
    let files = ascend_capture("npu_0_details.csv").zip(ascend_capture("npu_info_before.txt"));
    let Some((table, transcript)) = files else { return };
    let desk = Desk::new();
    let port = &ports(&desk, &format!("hccn:{}", table.display()))[0];
    assert_eq!(
        port["priorities"]["4"],
        json!({"rx_pause_frames": 1_014_562_045, "tx_pause_frames": 1_162_471})
    );
    assert_eq!(port["priorities"]["3"], json!({"rx_pause_frames": 0, "tx_pause_frames": 0}));
    let counters = &port["counters"];
    assert_eq!(
        json!([counters["tx_packets"], counters["rdma_tx_packets"], counters["tx_bytes"]]),
        json!([20_366_919_594u64, 3_185_487_234u64, null])
    );
    // (1,014,612,628 - 1,014,562,045) / 2 s.
    desk.run(&format!("collect hccn:{} --count 2 --interval 10ms", table.display())).says("25292");

    let all = ports(&desk, &format!("hccn:{}", transcript.display()));
    let port = find(&all, "name", "npu0");
    assert_eq!(
        json!([port["up"], port["fec"], port["counters"]["link_downs"]]),
        json!([true, "none", 1])
    );
    assert_eq!(port["counters"]["module_temperature_mk"], 320_150);
    assert_eq!(port["optics_limits"]["rx_power_nw"], json!([144_500, 3_548_100]));
    assert_eq!(
        port["lanes"]["1"],
        json!({"rx_power_nw": 5_400, "tx_power_nw": 1_396_800, "laser_bias_ua": 7_928})
    );
}
