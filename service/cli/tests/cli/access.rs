//! Who may use each route, and that no secret gets out.

use std::process::Command;

use crate::{
    pagers::QUICK,
    server::{Server, wait_for_log},
    support::{Desk, Run, free_port},
};

const ROLES: [&str; 5] = ["reader", "operator", "agent", "job", "peer"];
const CANARY: &str = "c4n4ry";

/// From the API's own table, so that a new route is tried without anyone's remembering it.
fn routes() -> Vec<String> {
    let document = weir_api::document();
    let routes = document["paths"].as_object().unwrap().keys().map(String::as_str);
    routes
        .chain(["/", "/console/main.js", "/console/style.css"])
        .map(|route| route.replace("{id}", "1"))
        .collect()
}

/// Returns `None` for a route that is open to all.
fn admitted(method: &str, route: &str) -> Option<&'static [&'static str]> {
    let is_page = route == "/" || route.ends_with(".js") || route.ends_with(".css");
    Some(match (method, route) {
        (_, "/healthz" | "/readyz" | "/api/v1/openapi.json" | "/api/v1/session") => return None,
        _ if is_page => return None,
        _ if route.starts_with("/api/v1/peer/") => &["peer"],
        (_, weir_local::messages::PATH) => &["agent"],
        ("POST", "/api/v1/steps" | "/api/v1/jobs") => &["job", "operator"],
        ("POST", _) => &["operator"],
        _ => &["reader", "operator"],
    })
}

#[test]
fn each_route_refuses_a_missing_wrong_revoked_or_under_privileged_token() {
    let desk = Desk::new();
    desk.write("walk", ".1.3.6.1.2.1.31.1.1.1.1.1 = STRING: e0");
    desk.write(
        "weir.yaml",
        "serve: {tokens: tokens.yaml}\ntargets: [{name: a, target: 'snmpwalk:walk'}]",
    );
    let secrets = ROLES.map(|role| desk.issue_token(role, role));
    let revoked = desk.issue_token("gone", "operator");
    let server = Server::start(&desk, 0);
    desk.run("tokens revoke gone").exits(0);
    server.reload();
    let hash = desk.read("tokens.yaml").split("sha256: ").nth(1).unwrap().trim_matches('"')[..64]
        .to_owned();

    let mut guarded = 0;
    for (route, method) in routes().iter().flat_map(|route| [(route, "GET"), (route, "POST")]) {
        let status = |secret: &str| server.ask(route, &["-X", method, "--oauth2-bearer", secret]).0;
        let statuses = secrets.each_ref().map(|secret| status(secret));
        let Some(admitted) = admitted(method, route).filter(|_| !statuses.contains(&405)) else {
            continue;
        };
        for (role, status) in ROLES.iter().zip(statuses) {
            assert!(
                status != 401 && (status == 403) != admitted.contains(role),
                "{method} {route} as {role}: {status}"
            );
        }
        let refusals = [
            server.ask(route, &["-X", method]).0,
            status(&revoked),
            status(&hash),
            status(&secrets[1][..40]),
        ];
        assert_eq!(refusals, [401; 4], "{method} {route}");
        guarded += 1;
    }
    assert!(guarded >= 39, "{guarded}");
}

fn assert_no_canary(desk: &Desk, shown: &[String]) {
    for text in shown {
        assert!(!text.to_lowercase().contains(CANARY), "{text}");
    }
    let search = Run::of(
        Command::new("grep").args(["-rli", "--exclude-dir=secrets", CANARY]).arg(desk.path("")),
    );
    assert_eq!(search.exits(1).out, "");
}

/// Every login fails, since that is when a secret is likeliest to be quoted.
#[test]
fn no_secret_is_in_any_log_metric_report_error_or_stored_file() {
    let (desk, at) = (Desk::new(), format!("127.0.0.1:{}", free_port()));
    std::fs::create_dir(desk.path("secrets")).unwrap();
    desk.write("secrets/word", &format!("{CANARY}{}", "0".repeat(26)));
    desk.write("secrets/hook", &format!("whsec_{CANARY}{}", "A".repeat(26)));
    desk.write("secrets/url", &format!("http://127.0.0.1:{}/{CANARY}?key={CANARY}", free_port()));
    desk.write("fabric.yaml", "devices: [{name: s, kind: switch, site: a}, {name: t, kind: switch, site: b}]\nlinks: [{a: 's:1', b: 't:1', speed: 100G}]");
    let config = format!(
        "topology: fabric.yaml\nserve: {{interval: 300ms, tokens: tokens.yaml}}
targets:
  - {{name: gnmi, target: 'gnmi://{at}?plaintext', credentials: {{username: u, password: WORD}}}}
  - {{name: redis, target: 'sonic://{at}', credentials: {{username: u, password: WORD}}}}
  - {{name: v2, target: 'snmp://{at}', credentials: {{community: WORD}}}}
  - {{name: v3, target: 'snmp://{at}', credentials: {{username: u, password: WORD, privacy_password: WORD}}}}
write: {{allow: [ecn], credentials: {{username: w, password: WORD}}}}
workers: {{nats: 'nats://{at}', user: u, secret: WORD}}
sites: {{own: a, peers: [{{site: b, url: 'http://{at}', token: WORD}}]}}
alarms:\n{QUICK}  receivers:
    - {{name: p, kind: pagerduty, url: URL, key: WORD}}
    - {{name: j, kind: jira, url: URL, key: WORD}}
    - {{name: m, kind: alertmanager, url: URL, token: WORD}}
    - {{name: s, kind: slack, url: URL}}
    - {{name: d, kind: dingtalk, url: URL, secret: WORD}}
    - {{name: w, kind: webhook, url: URL, secret: {{file: secrets/hook}}}}\n"
    );
    desk.write(
        "weir.yaml",
        &config.replace("WORD", "{file: secrets/word}").replace("URL", "{file: secrets/url}"),
    );
    desk.write("params.yaml", "ecn: [{kmin: 1MB, kmax: 2MB, pmax: 5%}]");
    let token = desk.issue_token("tester", "operator");
    let server = Server::start(&desk, 0);
    server.wait_for("weir_receiver_failures_total", 6.0);
    wait_for_log(&desk, "server.log", "cannot hear of workers");
    wait_for_log(&desk, "server.log", "v3 was not read");

    let commands = [
        "check",
        "collect",
        "inspect --html report.html",
        "alarms test",
        "alarms list",
        "plan --params params.yaml",
        "freeze",
        "job 7",
        "worker",
        "backup saved",
    ];
    let mut shown: Vec<String> = std::thread::scope(|scope| {
        let runs = commands.map(|command| scope.spawn(|| format!("{:?}", desk.run(command))));
        runs.map(|run| run.join().unwrap()).to_vec()
    });
    shown.extend(routes().iter().map(|route| server.ask_as_operator(route).1));
    shown.push(server.ask("/metrics", &["--oauth2-bearer", CANARY]).1);
    shown.push(desk.read("server.log"));
    assert!(shown.iter().all(|text| !text.contains(&token)));
    assert_no_canary(&desk, &shown);
}

#[test]
fn a_secret_that_is_put_in_the_wrong_place_is_not_repeated() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("secrets")).unwrap();
    let mistakes = [
        "targets: [{target: 'snmp://127.0.0.1:1', credentials: {community: SECRET}}]",
        "targets: [{target: 'gnmi://127.0.0.1:1', credentials: {username: u, password: SECRET}}]",
        "targets: [{target: 'gnmi://127.0.0.1:1', credentials: 'u:SECRET'}]",
        "targets: [{target: 'gnmi://u:SECRET@127.0.0.1:1'}]",
        "workers: {nats: 'tls://127.0.0.1:1', secret: SECRET}",
        "workers: {nats: 'tls://u:SECRET@127.0.0.1:1'}",
        "alarms: {receivers: [{name: p, kind: pagerduty, url: 'http://127.0.0.1:1', key: SECRET}]}",
        "alarms: {receivers: [{name: s, kind: slack, url: 'http://127.0.0.1:1/SECRET'}]}",
        "alarms: {receivers: [{name: s, kind: slack, url: {file: secrets/word}}]}",
        "alarms: {receivers: [{name: w, kind: webhook, url: 'http://127.0.0.1:1', secret: {file: secrets/word}}]}",
        "serve: {tokens: word}",
        "serve: {tls: {certificate: word, key: word}}",
    ];
    desk.write("secrets/word", &format!("{CANARY}!"));
    for mistake in mistakes {
        desk.write("secrets/weir.yaml", &mistake.replace("SECRET", CANARY).replace("secrets/", ""));
        let run = desk.run("check --config secrets/weir.yaml");
        assert!(run.exit > 0, "{mistake}: {run:?}");
        assert_no_canary(&desk, &[format!("{mistake}: {run:?}")]);
    }
    let run = desk.run(&format!("top --server http://u:{CANARY}@127.0.0.1:1"));
    assert_no_canary(&desk, &[format!("{run:?}")]);
}

#[test]
fn without_tokens_nobody_may_report_jobs_or_steps() {
    let desk = Desk::new();
    desk.write("fabric.yaml", "devices: [{name: gpu1, kind: host}]\nlinks: []");
    desk.write(
        "weir.yaml",
        "topology: fabric.yaml\ngroups: [{match: {kind: host}, driver: agent}]",
    );
    let server = Server::start(&desk, 0);
    for (route, body) in [
        ("/api/v1/steps", r#"{"job": "llm", "hosts": "gpu1", "step_ns": 5}"#),
        ("/api/v1/jobs", r#"{"id": "1", "hosts": "gpu1", "start": "2026-01-01T00:00:00Z"}"#),
    ] {
        let (status, why) = server.ask(route, &["--json", body]);
        assert!(status == 403 && why.contains("tokens"), "{route}: {status} {why}");
    }
}
