//! A search on workers, through a real `nats-server` with TLS and a password.

use std::{
    fs::File,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use serde_json::Value;

use crate::{
    server::{make_certificate, wait_for_log},
    support::{Desk, Process, Run, free_port, wait_for},
};

const PASSWORD: &str = "a-password-of-nats";
const SEARCH: &str =
    "tune --topology fabric.yaml --workload jobs.yaml --evaluations 60 --threads 1 --json --out";

struct Bench {
    desk: Desk,
    port: u16,
}

impl Bench {
    fn new() -> Self {
        let desk = Desk::new();
        make_certificate(&desk, "IP:127.0.0.1");
        desk.write("password", PASSWORD);
        desk.write("fabric.yaml", &desk.run("topology generate leaf-spine --leaves 2 --hosts-per-leaf 4 --spines 2 --speed 100G").exits(0).out);
        desk.write("jobs.yaml", "jobs: [{name: save, hosts: 'gpu[001-007]', storage: gpu008, collective: checkpoint, size: 24MB, steps: 2}]");
        Self { desk, port: free_port() }
    }

    fn start_nats(&self) -> Process {
        let arguments = format!(
            "-a 127.0.0.1 -p {} -js -sd store --user weir --pass {PASSWORD} --tls --tlscert cert.pem --tlskey key.pem",
            self.port
        );
        let log = File::create(self.desk.path("nats.log")).unwrap();
        let nats = Process::spawn(
            Command::new("nats-server")
                .args(arguments.split(' '))
                .current_dir(self.desk.path(""))
                .stderr(log),
        );
        wait_for_log(&self.desk, "nats.log", "Server is ready");
        nats
    }

    fn flags(&self) -> String {
        format!(
            "--nats tls://127.0.0.1:{} --nats-ca cert.pem --nats-user weir --nats-secret password",
            self.port
        )
    }

    fn start_worker(&self) -> Process {
        Process::start(
            self.desk
                .command(&format!("worker --threads 1 {}", self.flags()))
                .stderr(Stdio::null()),
        )
        .0
    }

    fn rounds(&self, out: &str) -> usize {
        std::fs::read_to_string(self.desk.path(&format!("{out}/checkpoint.jsonl")))
            .map_or(0, |text| text.lines().count())
    }
}

#[test]
fn a_search_gives_one_result_whatever_befalls_its_workers_and_nats() {
    let bench = Bench::new();
    let (desk, mut nats) = (&bench.desk, bench.start_nats());
    let alone = desk.run(&format!("{SEARCH} alone")).exits(0).json();
    assert_eq!(alone["changed"], true);
    let mut workers = Vec::new();
    for number in [1, 2, 4] {
        workers.resize_with(number, || bench.start_worker());
        assert_eq!(
            desk.run(&format!("{SEARCH} on-{number} {}", bench.flags()))
                .exits(0)
                .says("and this process 0")
                .json(),
            alone
        );
    }

    workers.truncate(1);
    let [out, err] = ["out.json", "err.txt"].map(|name| File::create(desk.path(name)).unwrap());
    let mut search = Process::spawn(
        desk.command(&format!("{SEARCH} troubled {}", bench.flags())).stdout(out).stderr(err),
    );
    wait_for(|| (bench.rounds("troubled") >= 3).then_some(()));
    workers.clear();
    drop(nats);
    sleep(Duration::from_secs(1));
    assert!(search.0.try_wait().unwrap().is_none(), "it ended before its troubles");
    nats = bench.start_nats();
    workers.resize_with(2, || bench.start_worker());
    assert!(
        search.0.wait().unwrap().success() && desk.read("err.txt").contains("and this process 0"),
        "{}",
        desk.read("err.txt")
    );
    assert_eq!(serde_json::from_str::<Value>(&desk.read("out.json")).unwrap(), alone);
    drop(nats);
}

#[test]
fn workers_outlast_a_restart_of_nats_and_with_none_the_search_ends_by_itself() {
    let bench = Bench::new();
    let (nats, search) = (bench.start_nats(), format!("{} out", SEARCH.replace("60", "8")));
    let alone = bench.desk.run(&search).exits(0).json();
    let on_workers = |words| {
        assert_eq!(
            bench.desk.run(&format!("{search} {}", bench.flags())).exits(0).says(words).json(),
            alone
        )
    };
    on_workers("no worker takes the runs");
    let _worker = bench.start_worker();
    drop(nats);
    let _nats = bench.start_nats();
    on_workers("and this process 0");
}

#[test]
fn a_wrong_login_or_an_unsafe_url_is_refused_without_its_secret() {
    let bench = Bench::new();
    let _nats = bench.start_nats();
    bench.desk.write("wrong", &format!("{PASSWORD}2"));
    for (flags, exit, why) in [
        (bench.flags().replace("secret password", "secret wrong"), 3, "uthorization"),
        (bench.flags().replace(" --nats-ca cert.pem", ""), 3, "certificate"),
        (format!("--nats tls://weir:{PASSWORD}@127.0.0.1:{}", bench.port), 2, "--nats-secret"),
        (format!("--nats http://127.0.0.1:{}", bench.port), 2, "takes tls://"),
    ] {
        let Run { err, .. } = bench.desk.run(&format!("worker {flags}")).exits(exit).says(why);
        assert!(!err.contains(PASSWORD), "{err}");
    }
    let elsewhere = weir_workers::Access {
        urls: vec!["nats://nats.invalid".to_owned()],
        ca: None,
        secret: None,
        user: None,
    };
    assert_eq!(elsewhere.check().unwrap_err(), "NATS on another machine needs tls://");
}
