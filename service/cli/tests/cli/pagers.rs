//! Stand-ins for the paging services, and fabrics whose faults a test can turn on and off.

use std::{fs, process::Stdio};

use serde::Deserialize;

use crate::support::{Desk, Process, python, wait_for};

pub(crate) const KEY: &str = "0123456789abcdef0123456789abcdef";
pub(crate) const SECRET: &str = "SECexample";
pub(crate) const WEBHOOK_SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
pub(crate) const QUICK: &str = "  hold_down: 0s\n  clear_after: 0s\n  restart_grace: 1s\n";

pub(crate) struct Services<'a> {
    desk: &'a Desk,
    pub(crate) address: String,
    _process: Process,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Received {
    pub(crate) service: String,
    pub(crate) accepted: bool,
    pub(crate) time: f64,
    pub(crate) action: Option<String>,
    pub(crate) key: Option<String>,
    pub(crate) text: Option<String>,
    pub(crate) id: Option<String>,
    breach: Option<String>,
}

impl<'a> Services<'a> {
    pub(crate) fn start(desk: &'a Desk, seed: u64) -> Self {
        let mut command = python("receivers.py");
        command.arg(seed.to_string()).current_dir(desk.path("")).stderr(Stdio::null());
        let (_process, address) = Process::start(&mut command);
        Self { desk, address, _process }
    }

    pub(crate) fn url(&self, service: &str) -> String {
        let end = match service {
            "pagerduty" | "jira" => String::new(),
            "dingtalk" => format!("/robot/send?access_token={KEY}"),
            "wecom" => format!("/cgi-bin/webhook/send?key={KEY}"),
            _ => format!("/hook/{KEY}"),
        };
        format!("{}/{service}{end}", self.address)
    }

    /// The key `receivers` of the section `alarms`. Each is named after its service.
    pub(crate) fn receivers(&self, services: &[&str]) -> String {
        for (file, secret) in [("key", KEY), ("secret", SECRET), ("whsec", WEBHOOK_SECRET)] {
            self.desk.write(file, &format!("{secret}\n"));
        }
        let line = |&service: &&str| {
            self.desk.write(&format!("{service}.url"), &self.url(service));
            let more = match service {
                "pagerduty" | "jira" => ", key: {file: key}",
                "feishu" | "dingtalk" => ", secret: {file: secret}",
                "webhook" => ", secret: {file: whsec}",
                _ => "",
            };
            format!(
                "    - {{name: {service}, kind: {service}, url: {{file: {service}.url}}{more}}}\n"
            )
        };
        format!("  receivers:\n{}", services.iter().map(line).collect::<String>())
    }

    /// Every request so far. It fails if any broke its service's contract.
    pub(crate) fn requests(&self, service: &str) -> Vec<Received> {
        let log = self.desk.read("received.jsonl");
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let all = whole.map(|line| serde_json::from_str::<Received>(line).unwrap());
        let all = all.inspect(|request| assert_eq!(request.breach, None, "{}", request.service));
        all.filter(|request| request.service == service).collect()
    }

    pub(crate) fn accepted(&self, service: &str) -> Vec<Received> {
        self.requests(service).into_iter().filter(|request| request.accepted).collect()
    }

    pub(crate) fn wait_for(&self, service: &str, count: usize) -> Vec<Received> {
        wait_for(|| Some(self.accepted(service)).filter(|accepted| accepted.len() >= count))
    }

    /// Such as `trigger link-down/leaf01/Ethernet0`, once there are `count` of them.
    pub(crate) fn news(&self, service: &str, count: usize) -> Vec<String> {
        let line =
            |one: Received| format!("{} {}", one.action.unwrap(), one.key.unwrap_or_default());
        self.wait_for(service, count).into_iter().map(line).collect()
    }
}

/// Hosts `s0`, `s1` and so on, each of which answers while its folder is there.
pub(crate) fn hosts(desk: &Desk, count: usize) -> String {
    let target = |number| {
        let port = format!("s{number}/class/infiniband/mlx5_0/ports/1");
        fs::create_dir_all(desk.path(&port)).unwrap();
        desk.write(&format!("{port}/state"), "4: ACTIVE");
        desk.write(&format!("{port}/link_layer"), "Ethernet");
        format!("  - {{name: s{number}, target: 'sysfs:s{number}'}}\n")
    };
    let targets: String = (0..count).map(target).collect();
    format!("serve: {{interval: 200ms}}\nhistory: {{enabled: false}}\ntargets:\n{targets}")
}

pub(crate) fn set_answering(desk: &Desk, host: usize, answers: bool) {
    let [here, away] = [format!("s{host}"), format!("s{host}.away")].map(|name| desk.path(&name));
    if answers { fs::rename(away, here) } else { fs::rename(here, away) }.unwrap();
}
