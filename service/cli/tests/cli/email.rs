//! The email receiver, against a real SMTP server.

use std::process::Stdio;

use serde_json::Value;
use weir_model::finding::{Finding, Severity};
use weir_paging::{Credentials, Kind, Receiver};

use crate::{
    receivers::{Rig, finding},
    server::make_certificate,
    support::{Desk, Process, python, wait_for},
};

fn start_relay(desk: &Desk) -> (Process, String) {
    make_certificate(desk, "IP:127.0.0.1");
    Process::start(python("mail_relay.py").current_dir(desk.path("")).stderr(Stdio::null()))
}

fn mails(desk: &Desk, count: usize) -> Vec<Value> {
    wait_for(|| {
        let mails = Vec::from_iter(desk.read("mail.jsonl").lines().flat_map(serde_json::from_str));
        (mails.len() >= count).then_some(mails)
    })
}

#[test]
fn a_deferred_page_arrives_as_text_though_another_address_is_gone() {
    let desk = Desk::new();
    let (_relay, url) = start_relay(&desk);
    let credentials = Credentials {
        login: Some(("weir".into(), "a password".into())),
        authorities: Some(desk.read("cert.pem").into()),
        ..Credentials::default()
    };
    let to = ["gone@example.net", "On call <noc@example.net>"].map(String::from);
    let receiver = Receiver::new("mail", Kind::Email, &url, credentials).unwrap();
    let rig = Rig::start(&desk, vec![receiver.with_addresses("weir@example.net", &to).unwrap()]);
    let summary = "端口 is down\r\nBcc: other@example.net\r\n.\r\nQUIT".to_owned();
    rig.find(&[Finding { summary, ..finding("leaf01", Severity::Critical) }]);
    let [mail] = &mails(&desk, 1)[..] else { panic!() };
    let subject = mail["headers"]["Subject"].as_str().unwrap();
    assert!(
        subject.starts_with("[Weir] CRITICAL crc-errors at leaf01") && subject.contains("端口"),
        "{mail}"
    );
    assert!(mail["to"][0] == "noc@example.net" && mail["headers"]["Bcc"].is_null(), "{mail}");
    assert!(mail["text"].as_str().unwrap().contains("weir alarms ack"), "{mail}");
    wait_for(|| {
        rig.pager.health().receivers["mail"]
            .error
            .clone()
            .filter(|why| why.contains("No such user"))
    });
}

#[test]
fn a_test_names_a_wrong_login_and_a_wrong_address() {
    let desk = Desk::new();
    let (_relay, url) = start_relay(&desk);
    let test = |password: &str, to: &str| {
        desk.write("password", password);
        let keys = format!(
            "url: '{url}', ca: cert.pem, from: weir@example.net, to: {to}, username: weir, password: {{file: password}}"
        );
        desk.write(
            "weir.yaml",
            &format!("alarms:\n  receivers:\n    - {{name: mail, kind: email, {keys}}}\n"),
        );
        desk.run("alarms test")
    };
    test("a password", "noc").exits(2).says("not an email address");
    test("wrong", "noc@example.net").says("535");
    test("a password", "noc@example.net").says("451");
    test("a password", "noc@example.net").exits(0);
    assert!(mails(&desk, 2)[1]["headers"]["Subject"].as_str().unwrap().contains("RESOLVED test"));
}
