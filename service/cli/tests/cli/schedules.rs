//! Reports on a schedule, inside the server.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{
    pagers::{QUICK, Services, hosts, set_answering},
    server::Server,
    support::{Desk, Run, find, items, wait_for},
};

fn configure(desk: &Desk, services: &Services<'_>, cron: &str) {
    let (fabric, receivers) = (hosts(desk, 4), services.receivers(&["webhook", "pagerduty"]));
    let schedule = format!(
        "{{name: often, cron: '{cron}', time_zone: Asia/Kolkata, to: [webhook, pagerduty], keep: 2}}"
    );
    desk.write(
        "weir.yaml",
        &format!("{fabric}alarms:\n{QUICK}{receivers}schedules: [{schedule}]\n"),
    );
}

fn wait_for_text(services: &Services<'_>, action: &str, text: &str) {
    wait_for(|| {
        services.accepted("webhook").into_iter().find(|one| {
            one.action.as_deref() == Some(action) && one.text.as_ref().unwrap().contains(text)
        })
    });
}

#[test]
fn each_run_is_saved_compared_with_the_last_and_sent() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    configure(&desk, &services, "*/2 * * * * *");
    let _server = Server::start(&desk, 0);
    wait_for_text(&services, "report", "4 of 4 devices checked");
    set_answering(&desk, 2, false);
    wait_for_text(&services, "report", "unreachable s2 (new)");
    wait_for_text(&services, "report", "unreachable s2 (standing)");
    assert!(services.news("pagerduty", 2).contains(&"change ".to_owned()));

    let report: Value = wait_for(|| {
        let files = desk.path("state/reports/often").read_dir().unwrap().flatten();
        let mut pages: Vec<_> = files.map(|file| file.path()).collect();
        pages.retain(|file| file.extension().is_some_and(|kind| kind == "html"));
        let newest = pages.iter().max().filter(|_| pages.len() == 2)?;
        assert!(fs::read_to_string(newest).ok()?.contains("s2 does not answer"));
        serde_json::from_slice(&fs::read(newest.with_extension("json")).ok()?).ok()
    });
    assert_eq!(find(&report["findings"], "key", "unreachable/s2")["change"], "standing");
}

#[test]
fn a_run_that_is_missed_or_fails_is_an_alarm_until_one_succeeds() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    configure(&desk, &services, "0 0 1 1 *");
    fs::create_dir_all(desk.path("state/reports/often")).unwrap();
    let diary = r#"{"version":1,"when":"0 0 1 1 * Asia/Kolkata","due":"2019-12-31T18:30:00Z","missed":null}"#;
    desk.write("state/reports/often/schedule.json", diary);
    let server = Server::start(&desk, 0);
    wait_for_text(
        &services,
        "trigger",
        "due at 2019-12-31T18:30:00Z, was missed: the server was not",
    );
    let next: Value =
        serde_json::from_str(&desk.read("state/reports/often/schedule.json")).unwrap();
    assert!(
        next["due"].as_str() > Some("2026") && next["due"].to_string().contains("-12-31T18:30")
    );

    configure(&desk, &services, "* * * * * *");
    server.reload();
    wait_for_text(&services, "resolve", "the report often");
    wait_for(|| {
        let _ = fs::remove_dir_all(desk.path("state/reports"));
        fs::write(desk.path("state/reports"), "in the way").ok()
    });
    wait_for_text(&services, "trigger", "it was not saved");
}

#[test]
fn a_report_tells_its_period_across_a_restart_and_its_link_opens() {
    let desk = Desk::new();
    let (_lab, services) = (desk.start_lab(), Services::start(&desk, 1));
    let start = weir_model::units::Timestamp::now();
    desk.write(
        "runs.yaml",
        &format!("jobs: [{{id: '7', name: llm, hosts: 'gpu[001-016]', start: '{start}'}}]"),
    );
    let config = format!(
        "{}serve: {{interval: 1s, tokens: tokens.yaml}}\njobs: {{file: runs.yaml}}\ntuning: {{mode: off}}\nalarms:\n{QUICK}{}",
        desk.read("weir.yaml"),
        services.receivers(&["webhook"])
    );
    let schedule = |cron| {
        desk.write(
            "weir.yaml",
            &format!("{config}schedules: [{{name: week, cron: '{cron}', to: webhook}}]"),
        )
    };
    schedule("0 0 29 2 *");
    let token = desk.issue_token("tester", "operator");
    let mut server = Server::start(&desk, 0);
    let plan = desk.plan("mlx5: {rpg_ai_rate: 6}");
    server.run(&format!("apply {plan} --watch 2s --force")).says(&plan);
    desk.write("faults", "crc-errors=leaf01:Ethernet64");
    wait_for_text(&services, "trigger", "leaf01");
    desk.write("faults", "");
    server.process.signal("TERM");
    server.process.0.wait().unwrap();

    schedule("*/3 * * * * *");
    let server = Server::start(&desk, 0);
    let reports = || {
        services
            .accepted("webhook")
            .into_iter()
            .filter(|one| one.action.as_deref() == Some("report"))
    };
    wait_for(|| reports().nth(1));
    let texts = Vec::from_iter(reports().filter_map(|one| one.text));
    assert!(
        texts[0].contains("Links with most errors: leaf01:Ethernet64 (rack A01, cable C033"),
        "{}",
        texts[0]
    );
    assert!(
        !texts[0].contains("- info hash-collision") && texts[1].contains("Link errors: 0 (was "),
        "{texts:?}"
    );
    let link = texts[0].lines().find_map(|line| line.strip_prefix("The whole report: ")).unwrap();
    let open = |url: &str, login: &str| {
        Run::of(Command::new("curl").args(["-si", "--path-as-is", "-u", login, url])).out
    };
    assert!(open(link, "me:wrong").contains("www-authenticate: Basic"));
    let login = format!("me:{token}");
    assert!(
        ["text/html", "<code>7 (llm)</code>", &plan]
            .iter()
            .all(|words| open(link, &login).contains(words))
    );
    assert!(
        open(&link.replace(".html", ".csv"), &login)
            .contains("\nlink-errors,,,,leaf01,Ethernet64,")
    );
    for (path, status) in [
        ("/api/v1/status", "401"),
        ("/reports/week/period.json", "404"),
        ("/reports/..%2F..%2Fweek/Z.html", "404"),
    ] {
        assert!(
            open(&format!("{}{path}", server.url), &login)
                .starts_with(&format!("HTTP/1.1 {status}")),
            "{path}"
        );
    }

    let report: Value = serde_json::from_str(
        open(&link.replace(".html", ".json"), &login).split_once("\r\n\r\n").unwrap().1,
    )
    .unwrap();
    let figures = |kind| &find(&report["summary"]["sections"], "kind", kind)["figures"];
    assert_eq!(find(figures("page"), "name", "leaf01:Ethernet64")["value"], 1.0);
    assert_eq!(find(figures("total"), "name", "Changes")["value"], 1.0);
    assert!(
        figures("change")[0]["value"].as_f64() > Some(100.0)
            && figures("time-paused")[0]["value"].as_f64() > Some(0.0)
    );
    assert!(
        items(&report["notes"]).any(|note| note.as_str().unwrap().contains("the server restarted"))
    );
}
