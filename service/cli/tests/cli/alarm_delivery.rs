//! From a fault to a page, through the real server.

use std::{collections::BTreeMap, thread::sleep, time::Duration};

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::{
    pagers::{KEY, QUICK, Received, Services, hosts, set_answering},
    server::{Server, lint_metrics, wait_for_log},
    support::{Desk, Process, free_port, items, wait_for},
};

/// The keys of the alarms on disk, with or without a server.
fn open(desk: &Desk) -> Vec<String> {
    let listing = desk.run("alarms list --json").json();
    items(&listing["alarms"]).map(|alarm| alarm["key"].as_str().unwrap().to_owned()).collect()
}

/// Until this many more inspections have ended, and all that they gave is sent.
pub(crate) fn settle(server: &Server<'_>, inspections: usize) {
    let latest =
        || serde_json::from_str::<Value>(&server.ask_as_operator("/api/v1/inspection").1).unwrap();
    for _ in 0..inspections {
        let before = latest()["time"].clone();
        wait_for(|| {
            sleep(Duration::from_millis(100));
            (latest()["time"] != before).then_some(())
        });
    }
    wait_for(|| {
        (server.metric("weir_receiver_queued_messages").unwrap_or(0.0) == 0.0).then_some(())
    });
}

fn watch_the_lab<'a>(desk: &'a Desk, services: &Services<'_>) -> Server<'a> {
    let receivers = services.receivers(&["webhook"]);
    let more = format!("serve: {{interval: 1s}}\nalarms:\n  clear_after: 2s\n{receivers}");
    desk.write("weir.yaml", &(desk.read("weir.yaml") + &more));
    Server::start(desk, 0)
}

#[test]
fn a_storm_in_the_lab_is_one_page_and_then_its_resolve() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let _lab = Process::start(&mut desk.command("lab --dir . --fault pause-storm=gpu001:eth0")).0;
    let server = watch_the_lab(&desk, &services);
    services.wait_for("webhook", 1);
    settle(&server, 4);
    let storm = &desk.json("alarms list")["alarms"][0];
    assert!(
        storm["severity"] == "critical" && storm["affected_ports"].as_u64() > Some(10),
        "{storm}"
    );
    let map: Value = serde_json::from_str(&server.get("/api/v1/map")).unwrap();
    let link = &map["layout"]["links"][map["alarms"][0][1].as_u64().unwrap() as usize];
    assert!(items(link).any(|end| end == &json!([map["alarms"][0][0], "eth0"])));

    desk.write("faults", "");
    services.wait_for("webhook", 2);
    settle(&server, 3);
    let key = "pause-storm/gpu001/eth0";
    assert_eq!(services.news("webhook", 2), [format!("trigger {key}"), format!("resolve {key}")]);
}

#[test]
fn a_sixth_host_with_the_fault_of_an_acknowledged_five_is_a_page() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let _lab = desk.start_lab();
    let turn_off = |hosts: u32| {
        desk.write(
            "faults",
            &String::from_iter((1..=hosts).map(|n| format!("dcqcn-off=gpu00{n}:eth0\n"))),
        )
    };
    turn_off(5);
    wait_for(|| desk.run("inspect --look 1s").out.contains("gpu[001-005]").then_some(()));
    let receivers = services.receivers(&["webhook"]);
    desk.append("weir.yaml", &format!("serve: {{interval: 500ms}}\nalarms:\n{QUICK}{receivers}"));
    let _server = Server::start(&desk, 0);
    let key = services.wait_for("webhook", 1).remove(0).key.unwrap();
    assert!(key.starts_with("dcqcn-off/"), "{key}");
    desk.run(&format!("alarms ack {key}")).exits(0);
    turn_off(6);
    wait_for(|| {
        sleep(Duration::from_millis(200));
        let is_new_page = |one: &Received| {
            one.action.as_deref() == Some("trigger")
                && one.key == Some(format!("{key}+gpu006:eth0"))
        };
        services.accepted("webhook").iter().any(is_new_page).then_some(())
    });
}

#[test]
fn losing_all_the_labs_switches_is_one_page() {
    let desk = Desk::new();
    let (services, lab) = (Services::start(&desk, 1), desk.start_lab());
    let server = watch_the_lab(&desk, &services);
    settle(&server, 3);
    drop(lab);
    services.wait_for("webhook", 1);
    settle(&server, 6);
    assert_eq!(services.news("webhook", 1), ["trigger unreachable/management-network"]);
}

#[test]
fn a_restart_with_ten_open_alarms_pages_nobody_and_their_resolves_still_come() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let config =
        format!("{}alarms:\n{QUICK}{}", hosts(&desk, 44), services.receivers(&["webhook"]));
    // A tenth silent host would make them one outage, so the tenth alarm is a missed report.
    std::fs::create_dir_all(desk.path("state/reports/yearly")).unwrap();
    let diary = json!({"version": 1, "when": "0 0 1 1 * UTC", "due": "2020-01-01T00:00:00Z"});
    desk.write("state/reports/yearly/schedule.json", &diary.to_string());
    desk.write("weir.yaml", &format!("{config}schedules: [{{name: yearly, cron: '0 0 1 1 *'}}]"));
    (0..9).for_each(|host| set_answering(&desk, host, false));
    let server = Server::start(&desk, 0);
    let triggers = services.news("webhook", 10);
    settle(&server, 1);
    lint_metrics(&desk, &server.get("/metrics"));
    let before = open(&desk);
    drop(server);

    let server = Server::start(&desk, 0);
    settle(&server, 10);
    assert_eq!((open(&desk), services.news("webhook", 10)), (before, triggers.clone()));
    (0..9).for_each(|host| set_answering(&desk, host, true));
    desk.write("weir.yaml", &config);
    server.reload();
    let news = services.news("webhook", 20);
    assert!(triggers.iter().all(|trigger| news.contains(&trigger.replace("trigger", "resolve"))));
}

#[test]
fn an_error_in_a_200_is_a_failure_in_the_metrics_and_no_url_is_ever_shown() {
    let desk = Desk::new();
    let refusal = r#"{"errcode": 93000, "errmsg": "invalid webhook url URL"}"#;
    desk.write("script.json", &json!({"wecom": [[200, {}, refusal]]}).to_string());
    let services = Services::start(&desk, 1);
    let receivers = services.receivers(&["wecom", "slack"]);
    desk.write("slack.url", &format!("http://127.0.0.1:{}/services/{KEY}", free_port()));
    desk.write("weir.yaml", &format!("{}alarms:\n{QUICK}{receivers}", hosts(&desk, 4)));
    set_answering(&desk, 0, false);
    let server = Server::start(&desk, 0);
    server.wait_for("weir_receiver_failures_total{receiver=\"wecom\"}", 1.0);
    server.wait_for("weir_receiver_oldest_message_age_seconds{receiver=\"slack\"}", 0.5);
    assert_eq!(server.metric("weir_receiver_delivered_total"), Some(0.0));
    wait_for_log(&desk, "server.log", "93000");
    wait_for_log(&desk, "server.log", "receiver slack: not reached");
    let test = desk.run("alarms test slack").exits(3).says("refused");
    for shown in [desk.read("server.log"), server.get("/api/v1/status"), test.out, test.err] {
        assert!(!shown.contains(KEY) && !shown.contains("/services"), "{shown}");
    }

    desk.write("slack.url", &services.url("slack"));
    server.reload();
    for chat in ["wecom", "slack"] {
        assert!(
            services.wait_for(chat, 1)[0].text.as_ref().unwrap().contains("s0 does not answer")
        );
    }
}

/// `WEIR_SEED` gives other moments and other failures.
#[test]
fn with_receivers_failing_and_the_server_killed_no_alarm_is_lost_or_out_of_order() {
    const SERVICES: [&str; 3] = ["pagerduty", "jira", "webhook"];
    const FAULTS: usize = 8;
    let seed = std::env::var("WEIR_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (desk, mut random) = (Desk::new(), Xoshiro256PlusPlus::seed_from_u64(seed));
    let services = Services::start(&desk, seed);
    let receivers = services.receivers(&SERVICES);
    desk.write("weir.yaml", &format!("{}alarms:\n{QUICK}{receivers}", hosts(&desk, 16)));
    desk.write("failing", "0.4");
    let (mut broken, mut unbroken, mut kills) = (Vec::new(), 0..FAULTS, 0);
    while kills < 20 || !unbroken.is_empty() || !broken.is_empty() {
        let server = Server::start(&desk, 0);
        sleep(Duration::from_millis(random.random_range(0..1500)));
        drop(server);
        kills += 1;
        assert!(kills < 200, "the alarms never opened");
        // A fault is mended only once it is an alarm, and may be before anyone has been told.
        let open = open(&desk);
        let is_open = |host: &mut usize| open.contains(&format!("unreachable/s{host}"));
        for host in broken.extract_if(.., |host| is_open(host) && random.random_bool(0.6)) {
            set_answering(&desk, host, true);
        }
        if broken.len() < 3
            && let Some(host) = unbroken.next()
        {
            set_answering(&desk, host, false);
            broken.push(host);
        }
    }
    desk.write("failing", "0");
    let server = Server::start(&desk, 0);
    wait_for(|| open(&desk).is_empty().then_some(()));
    settle(&server, 1);
    for service in SERVICES {
        let mut stories: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for request in services.accepted(service) {
            stories.entry(request.key.unwrap()).or_default().push(request.action.unwrap());
        }
        stories.values_mut().for_each(Vec::dedup);
        assert_eq!(
            Vec::from_iter(stories.values()),
            [&["trigger", "resolve"]; FAULTS],
            "{service}"
        );
    }
    let requests = SERVICES.iter().flat_map(|service| services.requests(service));
    let failures = requests.filter(|request| !request.accepted).count();
    println!("seed {seed}: {kills} kills, {failures} failed requests");
    assert!(failures > 0);
}
