//! Our gNMI messages against gRPC's own stack and the stubs that pygnmi compiled from the specification.

use serde_json::json;

use crate::{
    server::make_certificate,
    support::{Desk, Process, Run, find, python},
};

#[test]
fn pygnmi_can_get_set_and_subscribe_against_the_lab() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    let topology = desk.json("topology show fabric.yaml");
    let address = find(&topology["devices"], "name", "leaf01")["address"].as_str().unwrap();
    Run::of(python("gnmi_client.py").arg(address)).exits(0);
    let snapshot = desk.json(&format!("collect gnmi://{address}?plaintext"));
    assert_eq!(snapshot["devices"][0]["ecn_profiles"]["AZURE_LOSSLESS"]["kmin_bytes"], 500_000);
}

#[test]
fn the_driver_reads_and_writes_a_python_server_over_verified_tls() {
    let desk = Desk::new();
    make_certificate(&desk, "DNS:leaf");
    let (_server, port) = Process::start(
        python("gnmi_server.py").env("GRPC_VERBOSITY", "ERROR").current_dir(desk.path("")),
    );
    let target = format!("gnmi://127.0.0.1:{port}");
    desk.run(&format!("collect {target}")).exits(3).says("certificate");
    desk.run(&format!("collect {target}?ca=cert.pem")).exits(3).says("server_name");
    desk.run(&format!("collect {target}?plaintext")).exits(3);

    let config = "targets:
  - name: leaf
    target: TARGET?ca=cert.pem&server_name=leaf
    credentials: {username: monitor, password: {file: monitor.secret}}
write:
  allow: [ecn]
  credentials: {username: tuner, password: {file: tuner.secret}}";
    desk.write("weir.yaml", &config.replace("TARGET", &target));
    desk.write("monitor.secret", "mistyped");
    assert!(!desk.run("collect").exits(3).says("[redacted]").err.contains("mistyped"));

    desk.write("monitor.secret", "for-reading\n");
    let device = || desk.json("collect")["devices"][0].clone();
    assert_eq!(
        device()["ports"][0]["counters"],
        json!({"rx_bytes": 9_007_199_254_740_993u64, "tx_bytes": 7})
    );
    let (original, id) = (
        device()["ecn_profiles"].clone(),
        desk.plan("ecn: [{kmin: 500KB, kmax: 900KB, pmax: 7%}]"),
    );
    desk.write("tuner.secret", "for-writing");
    desk.run(&format!("apply {id}")).exits(0);
    assert_eq!(device()["ecn_profiles"]["ROCE"]["pmax_ppb"], 70_000_000);
    desk.run(&format!("rollback {id}")).exits(0);
    assert_eq!(device()["ecn_profiles"], original);
}
