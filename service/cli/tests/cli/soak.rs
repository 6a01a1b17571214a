//! The whole server on the lab, under faults, plans, kills and reloads. `WEIR_SOAK_MINUTES` makes it long.

use std::{
    collections::BTreeMap,
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::Value;
use weir_model::units::Timestamp;

use crate::{
    alarm_delivery::settle,
    nats::Nats,
    pagers::Services,
    server::Server,
    support::{Desk, Process, items, wait_for},
};

const MIN_ROUNDS: usize = 4;
const SETTINGS: &str = "serve: {interval: 1s, tokens: tokens.yaml}
history: {full: 5m, thinned_interval: 5s}
alarms:\n  hold_down: 3s\n  clear_after: 2s\n  restart_grace: 5s\n";

struct Soak<'a> {
    desk: &'a Desk,
    services: Services<'a>,
    server: Option<Server<'a>>,
    random: Xoshiro256PlusPlus,
    /// How often each alarm should have been paged and resolved.
    faults: BTreeMap<String, usize>,
    plans: Vec<String>,
    rounds: Vec<[Timestamp; 2]>,
    kills: usize,
    reloads: usize,
}

impl<'a> Soak<'a> {
    fn server(&self) -> &Server<'a> {
        self.server.as_ref().unwrap()
    }

    fn upset(&mut self, may_kill: bool, within_ms: u64) {
        sleep(Duration::from_millis(self.random.random_range(0..within_ms)));
        if may_kill {
            self.server = None;
            self.server = Some(Server::start(self.desk, 0));
            self.kills += 1;
        } else {
            assert!(!self.server().reload().contains("error"));
            self.reloads += 1;
        }
    }

    /// Its triggers and resolves, without those that were sent again after a kill.
    fn story(&self, key: &str) -> Vec<String> {
        let told = self
            .services
            .accepted("webhook")
            .into_iter()
            .filter(|request| request.key.as_deref() == Some(key));
        let mut story: Vec<_> = told.filter_map(|request| request.action).collect();
        story.dedup();
        story
    }

    fn have_a_fault(&mut self, may_kill: bool) {
        let (host, leaf) = (self.random.random_range(1..=16), self.random.random_range(1..=4));
        let fault = match self.rounds.len() % 2 {
            0 => format!("pause-storm=gpu{host:03}:eth0"),
            _ => format!("unreachable=leaf{leaf:02}:Ethernet0"),
        };
        let key = fault.replace(":Ethernet0", "").replace(['=', ':'], "/");
        let told = self.story(&key).len();
        *self.faults.entry(key.clone()).or_default() += 1;
        for (faults, news) in [(fault.as_str(), 1), ("", 2)] {
            self.desk.write("faults", faults);
            self.upset(may_kill, 3000);
            wait_for(|| {
                sleep(Duration::from_millis(100));
                (self.story(&key).len() >= told + news).then_some(())
            });
        }
    }

    /// Whatever became of it, it is then rolled back, and the devices must be as they were.
    fn try_a_plan(&mut self, may_kill: bool) {
        let number = self.rounds.len();
        let id = self.desk.plan(&format!(
            "mlx5: {{rpg_hai_rate: {}}}\necn: [{{kmin: {}KB}}]",
            51 + number,
            1001 + number
        ));
        let mut apply = Process::spawn(
            self.server()
                .command(&format!("apply {id} --no-watch"))
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        );
        self.upset(may_kill, 600);
        let was_applied = apply.0.wait().unwrap().success();
        let status = self.desk.json(&format!("changes {id}"))["plans"][0]["status"].clone();
        assert!((was_applied || may_kill) && (!was_applied || status == "applied"), "{status}");
        if status != "planned" {
            self.server().run(&format!("rollback {id} --no-watch")).exits(0);
        }
        self.plans.push(id);
    }

    fn resident_megabytes(&self) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.server().process.0.id()))
                .unwrap();
        let resident =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        resident.unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    fn assert_nothing_was_lost(&self) {
        settle(self.server(), 2);
        for (key, count) in &self.faults {
            assert_eq!(self.story(key), ["trigger", "resolve"].repeat(*count), "{key}");
        }
        let (journal, trail) = (self.desk.json("changes"), self.desk.json("audit"));
        for id in &self.plans {
            let status = items(&journal["plans"])
                .find(|plan| plan["id"] == *id)
                .map(|plan| plan["status"].as_str().unwrap());
            let entries = items(&trail["deeds"]).filter(|entry| entry["plan"] == *id).count();
            assert!(
                matches!((status, entries), (Some("planned"), 1..) | (Some("rolled-back"), 4..)),
                "{id}: {status:?}, {entries}"
            );
        }
        let since = self.rounds[0][0];
        let recording = self
            .desk
            .run(&format!("history --devices spine01 --since {since} --json"))
            .exits(0)
            .out;
        let time = |line| {
            serde_json::from_str::<Value>(line).unwrap()["time"].as_str().unwrap().parse().unwrap()
        };
        let times: Vec<Timestamp> = recording.lines().map(time).collect();
        assert!(times.is_sorted());
        for [start, end] in &self.rounds {
            assert!(
                times.iter().any(|time| (start..=end).contains(&time)),
                "no history from {start} to {end}"
            );
        }
    }
}

/// The server is killed only in the first third, so that its memory has the rest in which to grow.
#[test]
fn a_soak_loses_no_alarm_no_plan_and_no_history() {
    let length = Duration::from_mins(
        std::env::var("WEIR_SOAK_MINUTES").map_or(0, |minutes| minutes.parse().unwrap()),
    );
    let desk = &Desk::new();
    let (broker, services, _lab) = (Nats::new(desk), Services::start(desk, 1), desk.start_lab());
    desk.append(
        "weir.yaml",
        &format!("{}{SETTINGS}{}", broker.section(), services.receivers(&["webhook"])),
    );
    desk.issue_token("tester", "operator");
    let _nats = broker.start();
    let _worker = Process::start(desk.command("worker --threads 0").stderr(Stdio::null()));
    let at_first = desk.plan("mlx5: {rpg_hai_rate: 49}\necn: [{kmin: 999KB}]");
    let mut soak = Soak {
        desk,
        services,
        server: Some(Server::start(desk, 0)),
        random: Xoshiro256PlusPlus::seed_from_u64(1),
        faults: BTreeMap::new(),
        plans: Vec::new(),
        rounds: Vec::new(),
        kills: 0,
        reloads: 0,
    };
    let (began, mut memory) = (Instant::now(), Vec::new());
    while soak.rounds.len() < MIN_ROUNDS || began.elapsed() < length {
        let (start, may_kill) =
            (Timestamp::now(), soak.rounds.len() < MIN_ROUNDS / 2 || began.elapsed() < length / 3);
        soak.have_a_fault(may_kill);
        soak.try_a_plan(may_kill);
        soak.rounds.push([start, Timestamp::now()]);
        memory.extend((!may_kill).then(|| soak.resident_megabytes()));
    }
    soak.assert_nothing_was_lost();
    // A plan's id is a hash of its old values too.
    assert_eq!(desk.plan("mlx5: {rpg_hai_rate: 49}\necn: [{kmin: 999KB}]"), at_first);

    let pages = soak.services.accepted("webhook").into_iter().filter_map(|request| request.key);
    let others: std::collections::BTreeSet<_> =
        pages.filter(|key| !soak.faults.contains_key(key)).collect();
    let peaks: Vec<f64> = memory
        .chunks(memory.len().div_ceil(10))
        .map(|part| part.iter().copied().fold(0.0, f64::max))
        .collect();
    println!(
        "{:.0?}: {} faults and plans, {} kills, {} reloads. Other pages: {others:?}\nMost MB resident in each part of the last life: {peaks:.1?}",
        began.elapsed(),
        soak.rounds.len(),
        soak.kills,
        soak.reloads,
    );
}
