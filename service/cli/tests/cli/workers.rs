//! A search on workers, through a real `nats-server` with TLS and a password.

use std::{fs::File, process::Stdio, thread::sleep, time::Duration};

use serde_json::Value;

use crate::{
    nats::{Nats, PASSWORD},
    server::wait_for_log,
    support::{Desk, Process, Run, wait_for},
};

const SEARCH: &str =
    "tune --topology fabric.yaml --workload jobs.yaml --evaluations 60 --threads 1 --json --out";

fn with_a_workload() -> Desk {
    let desk = Desk::new();
    desk.write("fabric.yaml", &desk.run("topology generate leaf-spine --leaves 2 --hosts-per-leaf 4 --spines 2 --speed 100G").exits(0).out);
    desk.write("jobs.yaml", "jobs: [{name: save, hosts: 'gpu[001-007]', storage: gpu008, collective: checkpoint, size: 24MB, steps: 2}]");
    desk
}

fn start_worker(desk: &Desk, flags: &str) -> Process {
    Process::start(desk.command(&format!("worker --threads 1 {flags}")).stderr(Stdio::null())).0
}

fn rounds(desk: &Desk, out: &str) -> usize {
    std::fs::read_to_string(desk.path(&format!("{out}/checkpoint.jsonl")))
        .map_or(0, |text| text.lines().count())
}

#[test]
fn a_search_gives_one_result_whatever_befalls_its_workers_and_nats() {
    let desk = &with_a_workload();
    let broker = Nats::new(desk);
    let mut nats = broker.start();
    let alone = desk.run(&format!("{SEARCH} alone")).exits(0).json();
    assert_eq!(alone["changed"], true);
    let mut workers = Vec::new();
    for number in [1, 2, 4] {
        workers.resize_with(number, || start_worker(desk, &broker.flags()));
        assert_eq!(
            desk.run(&format!("{SEARCH} on-{number} {}", broker.flags()))
                .exits(0)
                .says("and this process 0")
                .json(),
            alone
        );
    }

    workers.truncate(1);
    let [out, err] = ["out.json", "err.txt"].map(|name| File::create(desk.path(name)).unwrap());
    let mut search = Process::spawn(
        desk.command(&format!("{SEARCH} troubled {}", broker.flags())).stdout(out).stderr(err),
    );
    wait_for(|| (rounds(desk, "troubled") >= 3).then_some(()));
    workers.clear();
    drop(nats);
    sleep(Duration::from_secs(1));
    assert!(search.0.try_wait().unwrap().is_none(), "it ended before its troubles");
    nats = broker.start();
    workers.resize_with(2, || start_worker(desk, &broker.flags()));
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
    let desk = &with_a_workload();
    let broker = Nats::new(desk);
    let (nats, search) = (broker.start(), format!("{} out", SEARCH.replace("60", "8")));
    let alone = desk.run(&search).exits(0).json();
    let on_workers = |words| {
        assert_eq!(
            desk.run(&format!("{search} {}", broker.flags())).exits(0).says(words).json(),
            alone
        )
    };
    on_workers("no worker takes the runs");
    let _worker = start_worker(desk, &broker.flags());
    drop(nats);
    let _nats = broker.start();
    on_workers("and this process 0");
}

/// NATS gives the same error, now and then, to one of two workers that make a queue at once.
#[tokio::test(flavor = "multi_thread")]
async fn a_worker_joins_although_its_first_try_at_making_the_queues_is_refused() {
    let desk = &Desk::new();
    let broker = Nats::new(desk);
    let _nats = broker.start();
    let login = async_nats::ConnectOptions::with_user_and_password("weir".into(), PASSWORD.into())
        .add_root_certificates(desk.path("cert.pem"));
    let client = login.connect(format!("tls://127.0.0.1:{}", broker.port)).await.unwrap();
    let jetstream = async_nats::jetstream::new(client);
    let subjects = vec!["weir.results.*".to_owned()];
    let rival = async_nats::jetstream::stream::Config {
        name: "RIVAL".into(),
        subjects,
        ..Default::default()
    };
    jetstream.create_stream(rival).await.unwrap();
    let worker = format!("worker --threads 1 {}", broker.flags());
    let log = File::create(desk.path("worker.log")).unwrap();
    let _worker = Process::spawn(desk.command(&worker).stdout(log).stderr(Stdio::null()));
    // It makes this queue first, and is then refused the other.
    wait_for(|| desk.path("store/jetstream/$G/streams/WEIR_RUNS").exists().then_some(()));
    sleep(Duration::from_millis(500));
    jetstream.delete_stream("RIVAL").await.unwrap();
    wait_for_log(desk, "worker.log", "Working");
}

#[test]
fn a_wrong_login_or_an_unsafe_url_is_refused_without_its_secret() {
    let desk = &with_a_workload();
    let broker = Nats::new(desk);
    let _nats = broker.start();
    desk.write("wrong", &format!("{PASSWORD}2"));
    for (flags, exit, why) in [
        (broker.flags().replace("secret password", "secret wrong"), 3, "uthorization"),
        (broker.flags().replace(" --nats-ca cert.pem", ""), 3, "certificate"),
        (format!("--nats tls://weir:{PASSWORD}@127.0.0.1:{}", broker.port), 2, "--nats-secret"),
        (format!("--nats http://127.0.0.1:{}", broker.port), 2, "takes tls://"),
    ] {
        let Run { err, .. } = desk.run(&format!("worker {flags}")).exits(exit).says(why);
        assert!(!err.contains(PASSWORD), "{err}");
    }
    let elsewhere = weir_workers::Access {
        urls: vec!["nats://nats.invalid".to_owned()],
        ca: None,
        secret: None,
        user: None,
    };
    assert_eq!(elsewhere.check().unwrap_err().0, "NATS on another machine needs tls://");
}

#[test]
fn a_token_and_a_creds_file_log_in_too() {
    for secret in ["password", "weir.creds"] {
        let desk = &with_a_workload();
        let broker = Nats::new(desk);
        let _nats = match secret {
            "password" => broker.start_with(&format!("--auth {PASSWORD}")),
            _ => broker.start_with_accounts(),
        };
        let flags = broker.flags().replace(" --nats-user weir", "").replace("password", secret);
        let _worker = start_worker(desk, &flags);
        desk.run(&format!("{} out {flags}", SEARCH.replace("60", "8")))
            .exits(0)
            .says("and this process 0");
    }
}
