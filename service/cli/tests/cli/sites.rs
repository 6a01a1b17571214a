//! Two servers on one lab of two sites, with a link between them that can be cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use serde_json::json;

use crate::{
    alarm_delivery::settle,
    pagers::Services,
    server::{Server, lint_metrics},
    support::{Desk, Process, TUNED, find, free_port, items, wait_for},
};

const FABRIC: &str = "topology generate leaf-spine --sites 2 --leaves 1 --spines 1 --hosts-per-leaf 4 --speed 100G --distance 10km";
const JOBS: &str = "jobs: [{name: across, hosts: 'gpu[001-004]', storage: gpu005, collective: checkpoint, size: 1GB}]";
const HOSTS: &str = "gpu[001-005]";
const STORM: &str = "pause-storm/gpu005/eth0";

struct Sites {
    lab: Desk,
    desks: [Desk; 2],
    ports: [u16; 2],
    is_cut: Arc<AtomicBool>,
    _lab: Process,
}

/// While it is cut, it swallows whatever comes.
fn relay(to: u16, is_cut: &Arc<AtomicBool>) -> u16 {
    let (listener, is_cut) = (TcpListener::bind("127.0.0.1:0").unwrap(), is_cut.clone());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(("127.0.0.1", to)) else { continue };
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                let (is_cut, mut bytes) = (is_cut.clone(), [0; 4096]);
                thread::spawn(move || {
                    while let Ok(count @ 1..) = from.read(&mut bytes) {
                        if !is_cut.load(Ordering::Relaxed) && to.write_all(&bytes[..count]).is_err()
                        {
                            break;
                        }
                    }
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    port
}

impl Sites {
    fn new() -> Self {
        Self::running(JOBS, "100Gbps")
    }

    fn running(jobs: &str, speed_of_gpu005: &str) -> Self {
        let (lab, desks, ports, is_cut) =
            (Desk::new(), [Desk::new(), Desk::new()], [free_port(), free_port()], Arc::default());
        let link = |speed| format!("\"gpu005:eth0\", speed: {speed}");
        lab.write(
            "sites.yaml",
            &lab.run(FABRIC).exits(0).out.replace(&link("100Gbps"), &link(speed_of_gpu005)),
        );
        lab.write("jobs.yaml", jobs);
        let _lab = Process::start(
            &mut lab.command("lab --dir . --topology sites.yaml --workload jobs.yaml"),
        )
        .0;
        for (place, [own, other]) in [["a", "b"], ["b", "a"]].into_iter().enumerate() {
            let desk = &desks[place];
            for shared in ["fabric.yaml", "hosts"] {
                std::os::unix::fs::symlink(lab.path(shared), desk.path(shared)).unwrap();
            }
            let url = format!("http://127.0.0.1:{}", relay(ports[1 - place], &is_cut));
            let more = format!(
                "serve: {{interval: 1s, tokens: tokens.yaml}}\ntuning: {{mode: off}}\n\
                 sites: {{own: {own}, peers: [{{site: {other}, url: '{url}', token: {{file: peer}}}}]}}\n"
            );
            desk.write("weir.yaml", &(lab.read("weir.yaml") + &more));
            desk.issue_token("tester", "operator");
            desks[1 - place].write("peer", &desk.issue_token(other, "peer"));
        }
        Self { lab, desks, ports, is_cut, _lab }
    }

    fn start(&self) -> [Server<'_>; 2] {
        let servers = [0, 1].map(|place| Server::start(&self.desks[place], self.ports[place]));
        self.set_cut(false, &servers);
        servers
    }

    fn set_cut(&self, is_cut: bool, servers: &[Server<'_>; 2]) {
        self.is_cut.store(is_cut, Ordering::Relaxed);
        for server in servers {
            wait_for(|| (server.metric("weir_peer_up") == Some(f64::from(!is_cut))).then_some(()));
        }
    }

    fn pagers(&self) -> [Services<'_>; 2] {
        self.desks.each_ref().map(|desk| {
            let services = Services::start(desk, 1);
            desk.append(
                "weir.yaml",
                &format!("alarms:\n  clear_after: 2s\n{}", services.receivers(&["pagerduty"])),
            );
            services
        })
    }
}

#[test]
fn a_storm_across_the_sites_is_one_page_from_the_roots_site() {
    let sites = Sites::new();
    let ([pager_a, pager_b], servers) = (sites.pagers(), sites.start());
    lint_metrics(&sites.lab, &servers[0].get("/metrics"));
    assert!(!servers[0].get("/metrics").contains("weir_device_up{site=\"b\""));

    sites.lab.write("faults", "pause-storm=gpu005:eth0");
    pager_b.wait_for("pagerduty", 1);
    settle(&servers[0], 10);
    let seen = servers[0].run("alarms list --json").json();
    let storm = find(&seen["alarms"], "key", "pause-storm/beyond/b");
    assert_eq!([&storm["device"], &storm["left_to"]], ["gpu005", "b"], "{storm}");

    // Only b has been told of the job, and its root is at b too.
    let job = json!({"id": "7", "hosts": HOSTS, "start": storm["opened"]}).to_string();
    let token = sites.desks[1].read("tester.token");
    assert_eq!(
        servers[1].ask("/api/v1/jobs", &["--oauth2-bearer", token.trim(), "--json", &job]).0,
        200
    );
    let verdict = wait_for(|| {
        Some(servers[0].run("job 7 --json").json())
            .filter(|answer| answer["coverage"]["checked"] == 9)
    });
    assert_eq!(
        [&verdict["verdict"], &verdict["findings"][0]["key"]],
        ["fabric", STORM],
        "{verdict}"
    );
    assert_eq!(
        items(&verdict["findings"]).filter(|finding| finding["check"] == "pause-storm").count(),
        1
    );

    sites.lab.write("faults", "");
    pager_b.wait_for("pagerduty", 2);
    settle(&servers[0], 8);
    assert_eq!(
        pager_b.news("pagerduty", 2),
        ["trigger", "resolve"].map(|action| format!("{action} weir-b/{STORM}"))
    );
    assert!(pager_a.requests("pagerduty").is_empty(), "{:?}", pager_a.requests("pagerduty"));
}

#[test]
fn with_the_link_cut_each_server_pages_and_says_that_the_cause_lies_beyond_it() {
    let sites = Sites::new();
    let ([pager_a, pager_b], servers) = (sites.pagers(), sites.start());
    sites.set_cut(true, &servers);
    sites.lab.write("faults", "pause-storm=gpu005:eth0");
    assert_eq!(pager_b.news("pagerduty", 1), [format!("trigger weir-b/{STORM}")]);
    assert_eq!(pager_a.news("pagerduty", 1), ["trigger weir-a/pause-storm/beyond/b"]);
    servers[0].run("alarms list").says("The cause lies beyond that link").says("out of reach");

    let verdict =
        servers[0].run(&format!("job --hosts {HOSTS} --since 2020-01-01T00:00:00Z --json")).json();
    assert_eq!(verdict["unreached"][0]["site"], "b", "{verdict}");
    servers[0].run("job 7").exits(3).says("site b");
    find(&sites.desks[0].run("check --json").exits(1).json()["items"], "subject", "site b");
}

#[test]
fn a_long_link_that_is_down_is_one_page() {
    let sites = Sites::new();
    let ([pager_a, pager_b], servers) = (sites.pagers(), sites.start());
    servers.iter().for_each(|server| settle(server, 2));
    sites.lab.write("faults", "link-down=spine02:Ethernet8");
    wait_for(|| {
        servers[1].run("alarms list").out.contains("left to the server of site a").then_some(())
    });
    pager_a.wait_for("pagerduty", 1);
    settle(&servers[1], 8);
    assert_eq!(pager_a.news("pagerduty", 1), ["trigger weir-a/link-down/spine01/Ethernet8"]);
    assert!(pager_b.requests("pagerduty").is_empty(), "{:?}", pager_b.requests("pagerduty"));
}

#[test]
fn a_freeze_spans_the_servers_and_reaches_one_that_was_cut_off() {
    let sites = Sites::new();
    let servers = sites.start();
    let [a, b] = &servers;
    let is_frozen = |server: &Server<'_>| !server.run("changes --json").json()["frozen"].is_null();
    let id = sites.desks[1].plan(TUNED);

    a.run("freeze --reason launch").exits(0);
    b.run(&format!("apply {id}")).exits(1).says("(launch)");
    sites.desks[1].run("freeze --end").exits(0);
    settle(a, 3);
    assert!(!is_frozen(a) && !is_frozen(b));

    sites.set_cut(true, &servers);
    a.run("freeze").exits(3).says("Site b is NOT frozen");
    let applied = b.run(&format!("apply {id} --no-watch --json")).exits(0).json();
    assert_eq!(applied["unreached"][0]["site"], "a");
    assert!(items(&applied["changes"]).all(|change| {
        !["gpu001", "leaf01", "spine01"].contains(&change["target"]["device"].as_str().unwrap())
    }));
    sites.set_cut(false, &servers);
    wait_for(|| is_frozen(b).then_some(()));
}

#[test]
fn hosts_are_chosen_only_where_their_health_is_known() {
    let sites = Sites::new();
    let [_a, b] = &sites.start();
    for chosen in [b.run("hosts 4 --json"), sites.desks[1].run("hosts 4 --json")] {
        let chosen = chosen.exits(0).json();
        assert_eq!(chosen["hosts"], json!(["gpu005", "gpu006", "gpu007", "gpu008"]), "{chosen}");
        assert_eq!(chosen["left_out"]["gpu001"], "the server of site a watches them");
    }
    b.run("hosts 5").exits(1).says("only 4");
}

#[test]
fn the_brake_finds_the_culprits_of_a_port_that_only_the_peer_reads() {
    let job = |name, hosts, storage| {
        format!(
            "- {{name: {name}, hosts: '{hosts}', storage: {storage}, collective: checkpoint, size: 1GB}}\n"
        )
    };
    let jobs = [job("culprits", "gpu[001-002]", "gpu005"), job("victim", "gpu003", "gpu006")];
    let sites = Sites::running(&format!("jobs:\n{}", jobs.concat()), "25Gbps");
    sites.desks[0]
        .append("weir.yaml", &format!("workload: {}\n", sites.lab.path("jobs.yaml").display()));
    let [a, _b] = &sites.start();
    sites.lab.write("faults", &[1, 2].map(|host| format!("dcqcn-off=gpu00{host}:eth0\n")).concat());
    let brake = wait_for(|| {
        settle(a, 1);
        Some(a.run("brake --json").json()).filter(|brake| brake["left_alone"] != json!([]))
    });
    // The lab's NICs have no rate to cap.
    assert!(
        brake["left_alone"][0].as_str().unwrap().starts_with("gpu[001-002]: culprits"),
        "{brake}"
    );
    assert!(
        brake["detail"].as_str().unwrap().contains("leaf02:Ethernet0 holds up 1 of"),
        "{brake}"
    );
}

#[test]
fn one_site_changes_at_a_time() {
    let sites = Sites::new();
    let [a, _b] = &sites.start();
    let [ours, theirs] = sites.desks.each_ref().map(|desk| desk.plan(TUNED));
    let journal = weir_rollout::Journal::open(&sites.desks[1].path("state")).unwrap();
    let trial = journal.begin_trial(&theirs).unwrap().unwrap();
    a.run(&format!("apply {ours}")).exits(1).says("site b is being changed");
    sites.desks[0].run(&format!("apply {ours}")).exits(1).says("one site changes at a time");
    drop(trial);
    a.run(&format!("apply {ours} --no-watch")).exits(0);
}

#[test]
fn every_device_has_one_owner_or_the_configuration_is_refused() {
    let desk = Desk::new();
    desk.write("fabric.yaml", &desk.run(&FABRIC.replace("--sites 2", "--sites 3")).exits(0).out);
    let with_peer = |sites: &str, url: &str| {
        format!(
            "serve: {{tokens: t}}\nsites: {{own: a, peers: [{{site: {sites}, url: '{url}', token: {{file: t}}}}]}}"
        )
    };
    for (more, why) in [
        (with_peer("b", "http://127.0.0.1:1"), "no server owns `spine03"),
        (with_peer("[a, b, c]", "http://127.0.0.1:1"), "site a has a server already"),
        (with_peer("[b, c, d]", "http://127.0.0.1:1"), "`d`"),
        (with_peer("[b, c]", "ftp://127.0.0.1:1"), "https://"),
        ("sites: {own: [a, b, c], peers: []}".to_owned(), "log in with a token"),
    ] {
        desk.write("weir.yaml", &format!("topology: fabric.yaml\n{more}"));
        desk.run("changes").exits(2).says(why).says(".yaml:");
    }
}
