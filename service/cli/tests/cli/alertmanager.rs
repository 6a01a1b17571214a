//! A real Alertmanager, fed by the real server.

use std::{fs::File, process::Command};

use serde_json::Value;
use weir_model::{finding::Severity, units::Timestamp};
use weir_paging::{Credentials, Kind, Receiver};

use crate::{
    pagers::{QUICK, hosts, set_answering},
    receivers::{Rig, finding},
    server::Server,
    support::{Desk, Process, Run, items, wait_for},
};

fn start(desk: &Desk) -> (Process, String) {
    desk.write("alertmanager.yaml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n");
    let arguments = "--config.file=alertmanager.yaml --storage.path=alertmanager \
        --web.listen-address=127.0.0.1:0 --cluster.listen-address=";
    let mut command = Command::new("prometheus-alertmanager");
    command.args(arguments.split(' ')).current_dir(desk.path(""));
    let process =
        Process::spawn(command.stderr(File::create(desk.path("alertmanager.log")).unwrap()));
    let address = wait_for(|| {
        let log = desk.read("alertmanager.log");
        let (_, rest) = log.split_once("msg=\"Listening on\" address=")?;
        Some(format!("http://{}", rest.split_once('\n')?.0))
    });
    (process, address)
}

/// Those that are firing under this name.
fn alerts(address: &str, name: &str) -> Vec<Value> {
    let url = format!("{address}/api/v2/alerts");
    let all = Run::of(Command::new("curl").args(["-s", "--noproxy", "*", &url])).exits(0).json();
    items(&all).filter(|alert| alert["labels"]["alertname"] == name).cloned().collect()
}

fn time(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

#[test]
fn it_receives_an_alarm_holds_it_past_its_end_and_resolves_it() {
    let desk = Desk::new();
    let (_alertmanager, address) = start(&desk);
    let receiver = format!("{{name: am, kind: alertmanager, url: '{address}', resend: 2s}}");
    let alarms =
        format!("alarms:\n{QUICK}  receivers: [{receiver}]\n  heartbeat: {{to: am, every: 1s}}\n");
    desk.write("weir.yaml", &(hosts(&desk, 4) + &alarms));
    let server = Server::start(&desk, 0);
    set_answering(&desk, 1, false);
    let first = wait_for(|| alerts(&address, "unreachable").pop());
    assert_eq!([&first["labels"]["device"], &first["labels"]["severity"]], ["s1", "warning"]);
    assert_eq!(first["annotations"]["summary"], "s1 does not answer");
    wait_for(|| alerts(&address, "WeirHeartbeat").pop());

    wait_for(|| {
        let held = alerts(&address, "unreachable").pop().expect("it resolved by itself");
        assert_eq!(
            [&held["fingerprint"], &held["startsAt"]],
            [&first["fingerprint"], &first["startsAt"]]
        );
        std::thread::sleep(std::time::Duration::from_millis(200));
        (time(&held["updatedAt"]) > time(&first["endsAt"])).then_some(())
    });
    set_answering(&desk, 1, true);
    wait_for(|| alerts(&address, "unreachable").is_empty().then_some(()));
    assert_eq!(server.metric("weir_receiver_failures_total"), Some(0.0));
    drop(server);
    wait_for(|| alerts(&address, "WeirHeartbeat").is_empty().then_some(()));
}

/// Left alone, each of these alerts would last for four minutes, which is longer than a test waits.
#[test]
fn an_alarm_that_gets_worse_replaces_its_alert_and_a_resolve_ends_it_at_once() {
    let desk = Desk::new();
    let (_alertmanager, address) = start(&desk);
    let receiver = Receiver::new("am", Kind::Alertmanager, &address, Credentials::default());
    let rig = Rig::start(&desk, vec![receiver.unwrap()]);
    for severity in [Some(Severity::Warning), Some(Severity::Critical), None] {
        rig.find(severity.map(|severity| finding("leaf01", severity)).as_slice());
        rig.wait_until_sent();
        let firing = alerts(&address, "crc-errors");
        let firing = firing
            .iter()
            .map(|alert| alert["labels"]["severity"].as_str().unwrap().parse().unwrap());
        assert_eq!(firing.collect::<Vec<Severity>>(), severity.as_slice());
    }
}
