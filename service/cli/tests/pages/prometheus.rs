//! The example configuration, the rules and the dashboards' queries, in a real Prometheus.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use serde_json::{Map, Value, json};
use weir_local::metrics::Scrape;
use weir_model::{counters::Counter, reading::Snapshot};

use crate::{
    rig::{replaced, script, start_lab, start_server, two_sites},
    support::{Desk, Process, Run, in_repository, wait_for},
};

#[test]
fn the_rules_pass_promtool_and_their_cases() {
    let promtool = |arguments: &str| {
        let folder = in_repository("configs/prometheus");
        Run::of(Command::new("promtool").args(arguments.split(' ')).current_dir(folder))
    };
    promtool("check rules --lint-fatal rules.yaml").exits(0);
    promtool("test rules rules.test.yaml").exits(0);
}

#[test]
fn prometheus_scrapes_the_lab_and_answers_every_query() {
    let desk = Desk::new();
    let _lab = start_lab(&desk, &two_sites(&desk));
    desk.run(&format!("apply {} --no-watch", desk.plan("mlx5: {rpg_ai_rate: 6}"))).exits(0);
    let exporter = start_exporter();
    expect_an_agent(&desk, exporter);
    let job =
        |id, hosts| format!("- {{id: '{id}', hosts: '{hosts}', start: '2026-01-01T00:00:00Z'}}\n");
    desk.write(
        "jobs.yaml",
        &format!("jobs:\n{}{}", job(1, "gpu[001-002]"), job(2, "gpu[003-004]")),
    );
    // Nothing listens there, so its pages wait.
    let receiver = "{name: am, kind: alertmanager, url: 'http://127.0.0.1:1'}";
    let alarms =
        format!("alarms: {{hold_down: 1s, receivers: [{receiver}]}}\njobs: {{file: jobs.yaml}}\n");
    desk.write("weir.yaml", &(desk.read("weir.yaml") + &alarms));
    expect_a_peer_and_workers(&desk);
    make_certificate(&desk);
    let (_server, url) = start_server(&desk, "tls: {certificate: weir-ca.pem, key: key.pem}");
    let (_prometheus, address) =
        start_prometheus(&desk, url.strip_prefix("https://").unwrap(), exporter);
    desk.write("exportable.txt", &scrape_of_every_counter());
    for name in ["scraping.js", "dashboard_queries.js"] {
        script(&desk, name, &[&format!("http://{address}")]).exits(0);
    }
}

/// Stands in for an agent's `/metrics` and for other exporters, and gives its port.
fn start_exporter() -> u16 {
    const BODY: &str = r#"weir_agent_up 1
weir_port_up{device="spare",port="eth0"} 1
DCGM_FI_DEV_GPU_UTIL{gpu="0",device="nvidia0",Hostname="gpu001.hall"} 25
DCGM_FI_DEV_FB_USED{gpu="0",device="nvidia0",Hostname="gpu001.hall"} 100
DCGM_FI_DEV_FB_FREE{gpu="0",device="nvidia0",Hostname="gpu001.hall"} 300
gpu_gfx_activity{gpu_id="0",hostname="gpu002"} 75
gpu_used_vram{gpu_id="0",hostname="gpu002"} 100
gpu_total_vram{gpu_id="0",hostname="gpu002"} 200
npu_chip_info_utilization{id="0",instance="gpu003:8082"} 12.5
npu_chip_info_hbm_used_memory{id="0",instance="gpu003:8082"} 300
npu_chip_info_hbm_total_memory{id="0",instance="gpu003:8082"} 400
node_cpu_seconds_total{cpu="0",mode="idle",instance="gpu001:9100"} 7
node_memory_MemAvailable_bytes{instance="gpu001:9100"} 1
node_memory_MemTotal_bytes{instance="gpu001:9100"} 4
"#;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n{BODY}");
        }
    });
    port
}

/// It never dials in, so it is also the dashboards' device that is not read.
fn expect_an_agent(desk: &Desk, port: u16) {
    let device = "devices:\n  - {name: spare, kind: host, site: b, address: 127.0.0.1}\n";
    desk.write("fabric.yaml", &replaced(&desk.read("fabric.yaml"), "devices:\n", device));
    let config = replaced(&desk.read("weir.yaml"), "{kind: host}", "{devices: \"gpu[001-008]\"}");
    let group =
        format!("groups:\n  - {{match: {{devices: spare}}, driver: agent, port: {port}}}\n");
    desk.write("weir.yaml", &replaced(&config, "groups:\n", &group));
}

/// None of them answers, which is what their rules are about.
fn expect_a_peer_and_workers(desk: &Desk) {
    let device = "devices:\n  - {name: far, kind: switch, site: c, address: 127.0.0.1}\n";
    desk.write("fabric.yaml", &replaced(&desk.read("fabric.yaml"), "devices:\n", device));
    let peer = "{site: c, url: 'http://127.0.0.1:1', token: {file: prometheus.token}}";
    let sections = format!(
        "sites: {{own: [a, b], peers: [{peer}]}}\nworkers: {{nats: 'nats://127.0.0.1:1'}}\n"
    );
    desk.write("weir.yaml", &(desk.read("weir.yaml") + &sections));
}

fn make_certificate(desk: &Desk) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=weir \
        -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out weir-ca.pem";
    Run::of(Command::new("openssl").args(arguments.split(' ')).current_dir(desk.path(""))).exits(0);
}

/// On the example's files, with the server's address and the interval changed, its metrics in two parts, and a job for the other exporters.
fn start_prometheus(desk: &Desk, server: &str, exporter: u16) -> (Process, String) {
    let example = |name| fs::read_to_string(in_repository(&format!("configs/prometheus/{name}")));
    let part = |number| {
        format!(
            "- {{targets: ['{server}'], labels: {{part: '{number}', __param_part: {number}/2}}}}"
        )
    };
    let whole = r#"- targets: ["weir.example.net:9740"]"#;
    let config =
        replaced(&example("prometheus.yaml").unwrap(), whole, &[1, 2].map(part).join("\n      "));
    let config = replaced(&config, "weir.example.net:9740", server);
    assert!(!config.contains("example.net"), "Prometheus would reach beyond loopback");
    let others = format!(
        "  - {{job_name: others, honor_labels: true, static_configs: [{{targets: ['127.0.0.1:{exporter}']}}], \
        metric_relabel_configs: [{{source_labels: [__name__], regex: weir_.*, action: drop}}]}}\n"
    );
    desk.write("prometheus.yaml", &(replaced(&config, "interval: 15s", "interval: 2s") + &others));
    desk.write("rules.yaml", &example("rules.yaml").unwrap());
    let mut prometheus = Process::spawn(
        Command::new("prometheus")
            .args(["--config.file=prometheus.yaml", "--web.listen-address=127.0.0.1:0"])
            .arg("--storage.tsdb.path=samples")
            .current_dir(desk.path(""))
            .stderr(File::create(desk.path("prometheus.log")).unwrap()),
    );
    let address = wait_for(|| {
        let log = desk.read("prometheus.log");
        assert!(prometheus.0.try_wait().unwrap().is_none(), "{log}");
        let (_, rest) = log.split_once("msg=\"Listening on\" address=")?;
        log.contains("ready to receive").then(|| rest.lines().next().unwrap().to_owned())
    });
    (prometheus, address)
}

/// What the encoder makes of a port that has every counter.
fn scrape_of_every_counter() -> String {
    let all: Map<_, _> =
        Counter::ALL.iter().map(|counter| (counter.name().to_owned(), Value::from(1))).collect();
    let port = json!({"name": "p", "counters": all, "priorities": {"3": all}, "lanes": {"0": all}});
    let device = json!({"name": "d", "kind": "switch", "ports": [port]});
    let line = json!({"time": "2026-01-01T00:00:00Z", "devices": [device]});
    let Snapshot { readings, .. } = serde_json::from_value(line).unwrap();
    let mut text = String::new();
    Scrape { readings, families: Vec::new(), all_priorities: true, topology: None }
        .encode(&mut text)
        .unwrap();
    text
}
