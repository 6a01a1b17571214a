//! `weir alarms`, and the section `alarms` of the configuration.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use crate::{
    alarm_delivery::settle,
    pagers::{QUICK, Services, hosts, set_answering},
    receivers::ALL,
    server::Server,
    support::{Desk, Run, find, items, login_name, wait_for},
};

/// Through the API, or beside the server with its configuration alone.
fn work_the_alarms(is_remote: bool) {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let config = hosts(&desk, 16).replace("200ms", "200ms, tokens: tokens.yaml");
    desk.write(
        "weir.yaml",
        &format!("{config}alarms:\n{QUICK}{}", services.receivers(&["pagerduty"])),
    );
    desk.run("tokens issue ada --role operator --out .").exits(0);
    desk.run("tokens issue bob --role reader --out .").exits(0);
    let mut server = Server::start(&desk, 0);
    let run_as = |server: &Server<'_>, user: &str, arguments: &str| {
        let mut command = desk.command(&format!("alarms {arguments}"));
        if is_remote {
            command.env("WEIR_SERVER", &server.url).env("WEIR_TOKEN_FILE", format!("{user}.token"));
        }
        Run::of(&mut command)
    };
    let run = |server: &Server<'_>, arguments: &str| run_as(server, "ada", arguments);
    run(&server, "list").exits(0).says("No alarm is open");
    run(&server, "silence --devices s[1-2] --for 1h --reason recabling").exits(0).says("--end 1");
    (0..2).for_each(|host| set_answering(&desk, host, false));
    assert_eq!(services.news("pagerduty", 1), ["trigger weir/unreachable/s0"]);
    wait_for(|| run(&server, "list").out.contains("muted: silence 1").then_some(()));

    let listing = run(&server, "list --json").exits(0).json();
    let id = find(&listing["alarms"], "device", "s0")["id"].as_str().unwrap();
    run(&server, &format!("ack {id} --note mine")).exits(0).says("Acknowledged unreachable/s0");
    assert_eq!(services.news("pagerduty", 2)[1], "acknowledge weir/unreachable/s0");
    if is_remote {
        run_as(&server, "bob", "silence --all --for 1h").exits(1).says("needs the role operator");
    }
    run(&server, "ack nothing").exits(2).says("no open alarm is `nothing`");
    run(&server, "silence --for 1h").exits(2).says("--all");
    run(&server, "silence --all --for 1h --from 2020-01-01T00:00:00Z")
        .exits(2)
        .says("in the future");
    run(&server, "silence --end 7").exits(2).says("no silence 7");
    run(&server, "test pagerdty").exits(2).says("did you mean `pagerduty`");

    drop(server);
    desk.run("alarms list").exits(3).says("no server is running").says("s0 does not answer");
    server = Server::start(&desk, 0);
    let actor = if is_remote { "ada".to_owned() } else { login_name() };
    run(&server, "list").exits(0).says(&format!("acknowledged by {actor}")).says("recabling");
    run(&server, "silence --end 1").exits(0);
    wait_for(|| {
        services.news("pagerduty", 3).contains(&"trigger weir/unreachable/s1".into()).then_some(())
    });
    run(&server, "test").exits(0).says("accepted");
    let news = services.news("pagerduty", 5);
    assert!(news.last().unwrap().starts_with("resolve weir/test/"), "{news:?}");
    assert_eq!(news.iter().filter(|line| *line == "trigger weir/unreachable/s0").count(), 1);
}

#[test]
fn alarms_are_listed_acknowledged_and_silenced_through_the_api() {
    work_the_alarms(true);
}

#[test]
fn alarms_are_listed_acknowledged_and_silenced_beside_the_server() {
    work_the_alarms(false);
}

#[test]
fn a_test_reaches_every_kind_of_receiver_without_a_server() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    desk.write("weir.yaml", &format!("alarms:\n{}", services.receivers(&ALL)));
    assert_eq!(items(&desk.json("alarms test")["receivers"]).count(), ALL.len());
    for service in ALL {
        let accepted = services.accepted(service);
        assert!(
            accepted.len() == 2 && accepted[0].text.as_ref().unwrap().contains("This is a test")
        );
    }
}

#[test]
fn waivers_windows_and_routes_decide_who_is_paged_and_follow_a_reload() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let (fabric, receivers) = (hosts(&desk, 16), services.receivers(&["webhook", "jira"]));
    let waiver = "{key: unreachable/s1, reason: on order, expires: 2999-01-01}";
    desk.write("waivers.yaml", &format!("waivers: [{waiver}]"));
    let config = format!(
        "{fabric}waivers: waivers.yaml\nalarms:\n{QUICK}{receivers}  routes:
    - {{match: {{check: unreachable}}, to: webhook}}
    - {{match: {{severity: critical}}, to: jira}}\n"
    );
    let window =
        "  maintenance: [{name: always, match: {devices: s2}, cron: '* * * * *', for: 1h}]";
    desk.write("weir.yaml", &(config.clone() + window));
    (0..3).for_each(|host| set_answering(&desk, host, false));
    let server = Server::start(&desk, 0);
    server.wait_for("weir_alarms{severity=\"warning\",state=\"muted\"}", 2.0);
    settle(&server, 2);
    assert_eq!(services.news("webhook", 1), ["trigger unreachable/s0"]);
    assert!(services.requests("jira").is_empty());
    desk.run("alarms list").says("muted: waived").says("muted: maintenance always");
    desk.run("serve --listen 127.0.0.1:0").exits(2).says("another server keeps its alarms here");

    desk.write("weir.yaml", &config.replace("critical", "warning"));
    server.reload();
    assert_eq!(services.news("webhook", 2)[1], "trigger unreachable/s2");
    settle(&server, 2);
    assert_eq!(services.accepted("jira").len(), 2);
}

#[test]
fn a_fault_in_the_section_is_refused_with_its_line_and_no_secret() {
    const HOOK: &str = "{name: a, kind: slack, url: {env: HOOK}}";
    const PAGER: &str = "{name: a, kind: pagerduty, key: {file: short}}";
    let desk = Desk::new();
    desk.write("short", "hush");
    for (receiver, more, mend) in [
        ("{name: a, kind: slack, url: 'http://127.0.0.1:1/hush'}", "", "{file: PATH}"),
        ("{name: a, kind: slak}", "", "did you mean `slack`"),
        ("{name: a, kind: pagerduty, key: hush}", "", "kept elsewhere"),
        ("{name: a, kind: webhook, url: 'http://127.0.0.1:1'}", "", "needs `secret`"),
        (
            "{name: a, kind: webhook, url: 'http://127.0.0.1:1', secret: {file: short}}",
            "",
            "whsec_",
        ),
        ("{name: a, kind: slack, url: {file: short}}", "", "not a URL"),
        (HOOK, "", "HOOK is not set"),
        (HOOK, ", routes: [{to: b}]", "unknown receiver `b`"),
        (HOOK, ", routes: [{match: {check: pause-strom}, to: a}]", "did you mean `pause-storm`"),
        (HOOK, ", hold_down: 30", "unit"),
        (HOOK, ", maintenance: [{name: m, cron: '0 0 30 2 *', for: 1h}]", "no day fits"),
        (
            HOOK,
            ", maintenance: [{name: m, cron: '0 0 * * *', time_zone: Europe/Berln, for: 1h}]",
            "Europe/Berlin",
        ),
        (PAGER, ", heartbeat: {to: a}", "would open an incident"),
    ] {
        desk.write(
            "weir.yaml",
            &format!("state_dir: state\nalarms: {{receivers: [{receiver}]{more}}}\n"),
        );
        let run = desk.run("alarms test").exits(2).says("weir.yaml:2: ").says(mend);
        assert!(!run.err.contains("hush"), "{}", run.err);
    }
}

#[test]
fn a_password_reaches_its_receiver_byte_for_byte() {
    let (desk, listener) = (Desk::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    let receiver = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let login = lines.find_map(|line| Some(line.strip_prefix("authorization: ")?.to_owned()));
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n").unwrap();
        login.unwrap()
    });
    desk.write("password", "a\u{a0}b \r\n");
    let more = "username: u, password: {file: password}";
    desk.write("weir.yaml", &format!("alarms: {{receivers: [{{name: a, kind: alertmanager, url: 'http://{address}', {more}}}]}}"));
    desk.run("alarms test").says("400");
    // `u:a`, a no-break space, `b` and a space.
    assert_eq!(receiver.join().unwrap(), "Basic dTphwqBiIA==");
}
