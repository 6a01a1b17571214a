//! Reports on a schedule, inside the server.

use std::fs;

use serde_json::Value;

use crate::{
    pagers::{QUICK, Services, hosts, set_answering},
    server::Server,
    support::{Desk, find, wait_for},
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
