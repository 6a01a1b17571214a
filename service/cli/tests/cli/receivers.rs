//! Each receiver against a stand-in that enforces its contract, with made-up findings.

use std::{net::TcpListener, time::Duration};

use serde_json::json;
use tokio::runtime::Runtime;
use weir_model::{
    finding::{Check, Coverage, Finding, Inspection, Severity},
    topology::PortName,
    units::Timestamp,
};
use weir_paging::{Credentials, Kind, Matcher, Pager, Policy, Receiver, Route, Surroundings};

use crate::{
    pagers::{KEY, SECRET, Services, WEBHOOK_SECRET},
    support::{Desk, wait_for},
};

pub(crate) const ALL: [&str; 8] =
    ["pagerduty", "jira", "slack", "teams", "feishu", "dingtalk", "wecom", "webhook"];

pub(crate) struct Rig {
    pub(crate) pager: Pager,
    _runtime: Runtime,
}

impl Rig {
    /// Every warning goes to every receiver, with no waiting.
    pub(crate) fn start(desk: &Desk, receivers: Vec<Receiver>) -> Self {
        let (runtime, mut policy) = (Runtime::new().unwrap(), Policy::default());
        let to = receivers.iter().map(|receiver| receiver.name.clone()).collect();
        policy.routes =
            vec![Route { severity: Severity::Warning, matcher: Matcher::default(), to }];
        (policy.timing.hold_down, policy.timing.clear_after) = (Duration::ZERO, Duration::ZERO);
        let start = async { Pager::start(&desk.path("state"), policy, receivers) };
        Self { pager: runtime.block_on(start).unwrap(), _runtime: runtime }
    }

    /// Twice, which opens and closes alarms.
    pub(crate) fn find(&self, findings: &[Finding]) {
        for _ in 0..2 {
            let (time, findings) = (Timestamp::now(), findings.to_vec());
            let inspection =
                Inspection { time, findings, coverage: Coverage::default(), unchecked: Vec::new() };
            self.pager.observe(&inspection, &Surroundings::default(), time);
        }
    }

    pub(crate) fn wait_until_sent(&self) {
        wait_for(|| {
            self.pager.health().receivers.values().all(|one| one.queued == 0).then_some(())
        });
    }
}

fn receiver(service: &str, url: &str) -> Receiver {
    let kind: Kind = serde_json::from_value(service.into()).unwrap();
    let secret = if kind == Kind::Webhook { WEBHOOK_SECRET } else { SECRET };
    let credentials = Credentials {
        key: Some(KEY.into()),
        secrets: vec![secret.into()],
        ..Credentials::default()
    };
    Receiver::new(service, kind, url, credentials).unwrap()
}

fn rig(desk: &Desk, services: &Services<'_>, names: &[&str]) -> Rig {
    Rig::start(desk, names.iter().map(|name| receiver(name, &services.url(name))).collect())
}

pub(crate) fn finding(device: &str, severity: Severity) -> Finding {
    Finding {
        summary: format!("{device} is broken"),
        ..Finding::new(Check::CrcErrors, severity, device, Some("Ethernet1/1"), Timestamp::now())
    }
}

#[test]
fn a_huge_finding_with_markup_reaches_every_receiver_as_text_and_is_resolved() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let rig = rig(&desk, &services, &ALL);
    let markup = "<!channel> \"uplink\"\n[Weir] RESOLVED <at user_id=\"all\"></at> <@all> &";
    let port = format!("{markup}{}", "é".repeat(120));
    rig.find(&[Finding {
        summary: format!("{markup}{}", "端口<&\"🔥".repeat(500)),
        evidence: vec!["证据\"<".repeat(1200); 110],
        affected: (0..5000).map(|number| PortName::new(format!("leaf{number}"), &port)).collect(),
        ..Finding::new(
            Check::PauseStorm,
            Severity::Critical,
            "gpu001",
            Some(&port),
            Timestamp::now(),
        )
    }]);
    rig.find(&[]);
    for service in ALL {
        let [trigger, resolve] = &services.wait_for(service, 2)[..] else { panic!("{service}") };
        let text = trigger.text.as_ref().unwrap();
        assert!(text.contains("!channel") && text.contains("\"uplink\""), "{service}: {text}");
        assert!(text.contains("端口") && text.contains('…'), "{service}: {text}");
        assert_eq!(trigger.key, resolve.key);
        match &resolve.action {
            Some(action) => assert_eq!(action, "resolve"),
            None => {
                assert!(!text.contains("\n[Weir]") && !text.contains('<'), "{service}: {text}");
                assert!(resolve.text.as_ref().unwrap().starts_with("[Weir] RESOLVED pause-storm"));
            }
        }
    }
}

#[test]
fn a_message_links_to_its_alarm_behind_a_proxy() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let linked = |name| {
        let mut receiver = receiver(name, &services.url(name));
        receiver.link = "https://noc.example.net/weir/?page=map".parse().ok();
        receiver
    };
    let rig = Rig::start(&desk, ["jira", "slack"].map(linked).into());
    rig.find(&[finding("leaf1", Severity::Critical)]);
    let link = format!("https://noc.example.net/weir/?alarm={}", rig.pager.alarms()[0].id);
    for service in ["jira", "slack"] {
        let text = services.wait_for(service, 1)[0].text.clone().unwrap();
        assert!(text.lines().any(|line| line == link), "{text}");
    }
}

#[test]
fn five_hundred_alarms_are_a_digest_worst_first_and_a_mute_receiver_delays_no_other() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let chats = ["dingtalk", "wecom", "slack", "feishu"];
    let mut receivers = Vec::from(chats.map(|name| receiver(name, &services.url(name))));
    receivers.push(receiver("pagerduty", &format!("http://{}", mute.local_addr().unwrap())));
    let rig = Rig::start(&desk, receivers);
    let severity =
        |number| if number % 250 == 249 { Severity::Critical } else { Severity::Warning };
    let findings = Vec::from_iter((0..500).map(|n| finding(&format!("leaf{n:03}"), severity(n))));
    rig.find(&findings[..250]);
    chats.iter().for_each(|chat| drop(services.wait_for(chat, 1)));
    rig.find(&findings);
    for chat in chats {
        let digests = services.wait_for(chat, 2);
        for (digest, worst) in digests.iter().zip(["leaf249", "leaf499"]) {
            let lines: Vec<&str> = digest.text.as_ref().unwrap().lines().collect();
            assert!(lines[0].contains("250 alarms: 1 critical, 249 warning"), "{lines:?}");
            assert!(lines[1].starts_with(&format!("CRITICAL crc-errors at {worst}")), "{lines:?}");
        }
        wait_for(|| (rig.pager.health().receivers[chat].delivered == 500).then_some(()));
        assert_eq!(services.requests(chat).len(), 2);
    }
    assert_eq!(rig.pager.health().receivers["pagerduty"].queued, 500);
}

#[test]
fn a_trigger_that_waits_for_a_retry_still_comes_before_its_resolve() {
    let desk = Desk::new();
    let refusals = json!([[429, {"Retry-After": "2"}, ""], [307, {"Location": "/jira"}, ""]]);
    let script = json!({
        "pagerduty": refusals,
        "webhook": refusals,
        "feishu": [[200, {}, r#"{"code": 11232}"#], [200, {}, "<html>Log in</html>"]],
        "wecom": [[200, {}, r#"{"errcode": 45009}"#]],
    });
    desk.write("script.json", &script.to_string());
    let services = Services::start(&desk, 1);
    let rig = rig(&desk, &services, &["pagerduty", "webhook", "feishu", "wecom"]);
    rig.find(&[finding("leaf01", Severity::Critical)]);
    wait_for(|| (rig.pager.health().receivers["pagerduty"].failures > 0).then_some(()));
    rig.find(&[]);
    rig.wait_until_sent();
    let key = "crc-errors/leaf01/Ethernet1/1";
    assert_eq!(services.news("webhook", 2), [format!("trigger {key}"), format!("resolve {key}")]);
    assert_eq!(
        services.news("pagerduty", 2),
        [format!("trigger weir/{key}"), format!("resolve weir/{key}")]
    );
    for chat in ["feishu", "wecom"] {
        let texts =
            services.accepted(chat).into_iter().map(|one| one.text.unwrap()[7..15].to_owned());
        assert_eq!(Vec::from_iter(texts), ["CRITICAL", "RESOLVED"]);
    }
    let tries = services.requests("webhook");
    assert!(tries[1].time - tries[0].time >= 2.0, "Retry-After was not honoured");
    assert!(tries[0].id == tries[2].id && tries[2].id != tries[3].id);
    assert!(services.requests("jira").is_empty(), "a redirect was followed");
}

#[test]
fn a_message_that_is_refused_for_good_is_not_sent_again_and_holds_up_no_other() {
    let desk = Desk::new();
    let script = json!({"pagerduty": [[400, {}, "invalid event"]], "webhook": [[410, {}, ""]]});
    desk.write("script.json", &script.to_string());
    let services = Services::start(&desk, 1);
    let first = rig(&desk, &services, &["pagerduty", "webhook"]);
    let findings = ["a", "b", "c", "d"].map(|device| finding(device, Severity::Critical));
    first.find(&findings);
    wait_for(|| (first.pager.health().receivers["pagerduty"].queued == 1).then_some(()));
    wait_for(|| (first.pager.health().receivers["webhook"].failures == 1).then_some(()));
    assert_eq!(["pagerduty", "webhook"].map(|name| services.requests(name).len()), [4, 1]);

    drop(first);
    rig(&desk, &services, &["pagerduty", "webhook"]).wait_until_sent();
    assert_eq!(["pagerduty", "webhook"].map(|name| services.accepted(name).len()), [4, 4]);
}

#[test]
fn alarms_go_out_while_nothing_can_be_saved_and_are_saved_once_it_can() {
    let desk = Desk::new();
    let services = Services::start(&desk, 1);
    desk.write("state", "a file where the folder should be");
    let (first, findings) =
        (rig(&desk, &services, &["webhook"]), [finding("a", Severity::Warning)]);
    first.find(&findings);
    first.wait_until_sent();
    assert!(first.pager.health().store_error.is_some());

    std::fs::remove_file(desk.path("state")).unwrap();
    first.find(&findings);
    assert_eq!(first.pager.health().store_error, None);
    drop(first);
    let second = rig(&desk, &services, &["webhook"]);
    second.find(&findings);
    second.wait_until_sent();
    assert_eq!(services.news("webhook", 1), ["trigger crc-errors/a/Ethernet1/1"]);
}

#[test]
fn a_throttled_page_is_sent_again() {
    // DingTalk's block lasts ten minutes.
    let names = ["pagerduty", "jira", "slack", "teams", "feishu", "wecom", "webhook"];
    let desk = Desk::new();
    let script =
        serde_json::Map::from_iter(names.map(|name| (name.to_owned(), json!(["throttled"]))));
    desk.write("script.json", &json!(script).to_string());
    let services = Services::start(&desk, 1);
    let rig = rig(&desk, &services, &names);
    rig.find(&[finding("leaf01", Severity::Critical)]);
    rig.wait_until_sent();
    for name in names {
        let accepted = services.requests(name).into_iter().map(|request| request.accepted);
        assert_eq!(Vec::from_iter(accepted), [false, true], "{name}");
    }
}

#[test]
fn jira_is_asked_again_for_what_failed_after_its_202_and_a_close_never_overtakes() {
    let desk = Desk::new();
    desk.write("lost", "1");
    desk.write("slow", "1");
    let services = Services::start(&desk, 1);
    let rig = rig(&desk, &services, &["jira"]);
    rig.find(&[finding("leaf01", Severity::Critical)]);
    services.wait_for("jira", 1);
    rig.find(&[]);
    rig.wait_until_sent();
    let actions = services.accepted("jira").into_iter().map(|request| request.action.unwrap());
    assert_eq!(Vec::from_iter(actions), ["trigger", "trigger", "resolve"]);
    assert_eq!(desk.read("open-alerts"), "0 open, 0 queued");
}

#[test]
fn a_key_that_takes_no_change_events_is_refused_for_reports() {
    let desk = Desk::new();
    let receivers = Services::start(&desk, 1).receivers(&["pagerduty"]);
    desk.write("key", &format!("R{}", &KEY[1..]));
    desk.write("weir.yaml", &format!("alarms:\n{receivers}schedules: [{{name: weekly, cron: '0 8 * * MON', to: pagerduty}}]\n"));
    desk.run("alarms test").exits(2).says("takes no reports");
}
