//! `weir-agent` and the server together.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message};

use crate::{
    server::{Server, lint_metrics, make_certificate, start_agent, wait_for_log},
    support::{Desk, Run, free_port, wait_for},
};

pub(crate) const KNOB: &str = "sys/class/net/eth0/ecn/roce_rp/rpg_ai_rate";
pub(crate) const COUNTER: &str = "sys/class/infiniband/mlx5_0/ports/1/hw_counters/np_cnp_sent";

pub(crate) fn with_one_nic(config: &str) -> Desk {
    let desk = Desk::new();
    let files = [
        (KNOB, "5"),
        (COUNTER, "1"),
        ("sys/class/infiniband/mlx5_0/device/net/eth0/dev_port", "0"),
    ];
    for (file, text) in files {
        fs::create_dir_all(desk.path(file).parent().unwrap()).unwrap();
        desk.write(file, text);
    }
    desk.write("weir.yaml", config);
    desk
}

#[test]
fn an_agent_joins_and_leaves_and_hands_in_what_the_server_missed() {
    let (desk, port, own_port) = (with_one_nic("version: 1"), free_port(), free_port());
    let arguments = format!(
        "--sysfs sys --name gpu1 --interval 50ms --server http://127.0.0.1:{port} --listen 127.0.0.1:{own_port}"
    );
    let agent = start_agent(&desk, &arguments);
    let own_metrics = || {
        Run::of(Command::new("curl").args([
            "-s",
            "--noproxy",
            "*",
            &format!("127.0.0.1:{own_port}/metrics"),
        ]))
        .out
    };
    for count in [1, 2] {
        desk.write(COUNTER, &count.to_string());
        wait_for(|| own_metrics().contains(&format!("port=\"eth0\"}} {count}\n")).then_some(()));
    }
    lint_metrics(&desk, &own_metrics());

    let server = Server::start(&desk, port);
    assert_eq!(
        wait_for(|| server.metric("weir_port_cnp_sent_total")),
        2.0,
        "the freshest comes first"
    );
    wait_for(|| desk.run("history gpu1:eth0 --csv").out.contains("cnp_sent,,1,").then_some(()));
    drop(agent);
    wait_for(|| server.metric("weir_device_up").filter(|&up| up == 0.0));
    assert_eq!(server.metric("weir_port_"), None, "what is stale is not served");
    desk.run(&format!("collect --server {}", server.url)).exits(3).says("its agent is gone");
}

#[test]
fn over_tls_a_token_reports_only_for_its_own_node_and_writes_need_both_ends_to_allow_them() {
    let desk = with_one_nic(
        "serve: {tokens: tokens.yaml, tls: {certificate: cert.pem, key: key.pem}}\nwrite: {allow: [dcqcn]}",
    );
    make_certificate(&desk, "IP:127.0.0.1");
    for (names, role) in [("gpu[1-2]", "agent"), ("prometheus", "reader"), ("on-call", "operator")]
    {
        desk.run(&format!("tokens issue {names} --role {role} --out .")).exits(0);
    }
    let server = Server::start(&desk, 0);
    let bearer = |name: &str| {
        format!("Authorization: Bearer {}", desk.read(&format!("{name}.token")).trim())
    };
    let status = |route, options: &[&str]| {
        server.ask(route, &[&["--cacert", "cert.pem"], options].concat()).0
    };
    assert_eq!([status("/metrics", &[]), status("/healthz", &[])], [401, 200]);
    assert_eq!(
        ["gpu1", "prometheus", "on-call"].map(|name| status("/metrics", &["-H", &bearer(name)])),
        [403, 200, 200]
    );
    // One byte over the limit. With more still to send, curl may see the close before the answer.
    desk.write("large", &" ".repeat((1 << 20) + 1));
    let large = ["-H", &bearer("on-call"), "-H", "Content-Type: application/json", "-d", "@large"];
    let (refusal, why) =
        server.ask("/api/v1/plans", &[&["--cacert", "cert.pem"], &large[..]].concat());
    assert!(refusal == 400 && why.contains("limit"), "{refusal} {why}");

    let agent = |more: &str| {
        start_agent(
            &desk,
            &format!("--sysfs sys --name gpu1 --interval 100ms --server {} {more}", server.url),
        )
    };
    for (more, why) in [
        ("--token-file gpu1.token", "certificate"),
        ("--ca cert.pem", "401"),
        ("--ca cert.pem --token-file gpu2.token", "cannot report for gpu1"),
    ] {
        let _agent = agent(more);
        wait_for_log(&desk, "agent.log", why);
    }
    let run = |name: &str, arguments: &str| {
        let mut command = desk.command(arguments);
        command.env("WEIR_SERVER", &server.url).env("WEIR_CA_FILE", "cert.pem");
        Run::of(command.env("WEIR_TOKEN_FILE", format!("{name}.token")))
    };
    let read_only = agent("--ca cert.pem --token-file gpu1.token");
    wait_for_log(&desk, "agent.log", "reporting to");
    desk.write("params.yaml", "mlx5: {rpg_ai_rate: 50}");
    run("prometheus", "plan --params params.yaml").exits(1).says("needs the role operator");
    let plan = run("on-call", "plan --params params.yaml --json").exits(0).json();
    let id = plan["id"].as_str().unwrap();
    run("on-call", &format!("apply {id}")).exits(1).says("not started with --allow dcqcn");
    assert_eq!(desk.read(KNOB), "5");

    drop(read_only);
    let _agent = agent("--ca cert.pem --token-file gpu1.token --allow dcqcn");
    wait_for_log(&desk, "agent.log", "reporting to");
    for (verb, value) in [("apply", "50\n"), ("rollback", "5\n")] {
        assert_eq!(
            run("on-call", &format!("{verb} {id} --json")).exits(0).json()["actor"],
            "on-call"
        );
        assert_eq!(desk.read(KNOB), value);
    }
    desk.run("tokens revoke gpu1").exits(0);
    server.reload();
    wait_for_log(&desk, "agent.log", "no longer valid");
}

#[test]
fn a_message_of_another_version_or_beyond_the_limit_is_refused() {
    let desk = with_one_nic("version: 1");
    let server = Server::start(&desk, 0);
    let hello = |version| {
        json!({"hello": {"version": version, "name": "gpu1", "time": "2026-12-25T06:00:00Z", "interval_ns": 5}}).to_string()
    };
    let conversations = [
        (vec![hello(2)], "speaks version 1"),
        (vec!["{}".to_owned()], "must be a hello"),
        (vec![hello(1), "[".repeat(100_000)], "not sound"),
    ];
    let connect = || {
        tungstenite::connect(format!("{}/api/v1/agent", server.url.replace("http", "ws")))
            .unwrap()
            .0
    };
    for (messages, why) in conversations {
        let mut socket = connect();
        messages.into_iter().for_each(|text| socket.send(Message::text(text)).unwrap());
        let reply: Value = serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap();
        assert!(reply["refusal"].as_str().unwrap().contains(why), "{reply}");
    }
    let _ = connect().send(Message::text(" ".repeat(5 << 20)));
    wait_for_log(&desk, "server.log", "too long");
    server.get("/healthz");
}
