//! Weir's main job on real input, from the first command to the last. Two leaves are SONiC's own
//! tables in real Redis servers, with one ASIC and with two. The spine is a real kernel with 400G ports.

use std::{fs, path::Path};

use serde_json::{Value, json};
use weir_kit::sample;

use crate::{
    guest::guest,
    redis_switch::{Switch, write_database_global},
    server::Server,
    support::{Desk, Process, find, items, wait_for},
};

const HOST: &str = "nccl-tests-efa-16-worker-";
const TO_HOSTS: [&str; 4] = ["Ethernet4", "Ethernet8", "Ethernet12", "Ethernet16"];

/// sonic-utilities' tables, with `stem` for `Ethernet` in each port's name. They show a pause storm
/// and dead links, which are mended here, and get the operator's own routes and profile, and a
/// lossless curve that marks too early.
fn asic(desk: &Desk, tables: &Path, stem: &str, cabled: &[&str]) -> Switch {
    let mut asic = Switch::start(desk);
    for (database, name) in [(0, "appl"), (2, "counters"), (4, "config"), (6, "state")] {
        let text = fs::read_to_string(tables.join(format!("{name}_db.json"))).unwrap();
        let text = text.replace("Ethernet", stem).replace("stormed", "operational");
        asic.load(database, &serde_json::from_str(&text).unwrap());
    }
    for port in cabled {
        let state =
            json!({"admin_status": "up", "oper_status": "up", "speed": 400_000, "mtu": 9100});
        asic.load(0, &json!({format!("PORT_TABLE:{port}"): state}));
        asic.load(4, &json!({format!("PORT_QOS_MAP|{port}"): {"pfc_enable": "3,4"}}));
    }
    asic.load(4, &json!({
        "STATIC_ROUTE|10.8.0.0/16": {"nexthop": "14.14.0.2,14.14.0.3", "distance": "0,10"},
        "STATIC_ROUTE|default|10.9.2.2/32": {"blackhole": "true"},
        "WRED_PROFILE|AZURE_LOSSLESS": {"green_min_threshold": 20_000, "green_max_threshold": 200_000, "green_drop_probability": 100},
        "WRED_PROFILE|STORAGE": {"ecn": "ecn_all", "wred_green_enable": "true", "green_min_threshold": 77_000, "green_max_threshold": 99_000},
        format!("QUEUE|{}|1", cabled[0]): {"wred_profile": "STORAGE"},
    }));
    asic
}

/// Each host has four NICs, and each leaf one link to the spine.
fn topology() -> String {
    let mut text = format!(
        "devices:\n- {{name: 'leaf[0-1],spine', kind: switch, buffer: 16MiB}}\n- {{name: '{HOST}[0-1]', kind: host}}\nlinks:\n"
    );
    let mut link = |a: String, b: String| {
        text += &format!("- {{a: '{a}', b: '{b}', speed: 400G, length: 3m}}\n")
    };
    for (n, uplink) in ["Ethernet0", "Ethernet90"].into_iter().enumerate() {
        link(format!("leaf{n}:{uplink}"), format!("spine:swp{}", n + 1));
        for (rail, port) in TO_HOSTS.into_iter().enumerate() {
            link(format!("leaf{n}:{port}"), format!("{HOST}{n}:eth{rail}"));
        }
    }
    text
}

/// The options of each RED, as `tc` in the guest prints them after this call.
fn kernel_queues(desk: &Desk) -> Vec<Value> {
    let listings = || -> Vec<Value> {
        let log = fs::read_to_string(desk.path("guest.log")).unwrap_or_default();
        log.lines()
            .filter_map(|line| serde_json::from_str(line.strip_prefix("kernel=")?).ok())
            .collect()
    };
    let next = listings().len() + 1;
    let all = wait_for(|| listings().into_iter().nth(next));
    let options = |red: &Value| {
        json!(["min", "max", "probability", "limit", "ewma", "ecn"].map(|key| &red["options"][key]))
    };
    items(&all).filter(|qdisc| qdisc["kind"] == "red").map(options).collect()
}

#[test]
fn real_switches_are_tuned_for_an_imported_job_and_left_as_they_were() {
    let inputs =
        sample("switches/sonic/utilities").zip(sample("nics/nccl/aws-efa-16rank-allreduce.log"));
    let Some((tables, log)) = inputs else { return };
    let desk = Desk::new();
    let mut asics = [
        asic(&desk, &tables, "Ethernet", &[&TO_HOSTS[..], &["Ethernet0"]].concat()),
        asic(&desk, &tables, "Ethernet", &TO_HOSTS),
        asic(&desk, &tables, "Ethernet9", &["Ethernet90"]),
    ];
    let (host, global) = (Switch::start(&desk), write_database_global(&desk, &asics[1..]));
    desk.write("fabric.yaml", &topology());
    desk.write(
        "weir.yaml",
        &format!(
            "topology: fabric.yaml
groups: [{{match: {{devices: spine}}, driver: agent}}]
targets: [{{name: leaf0, target: '{}'}}, {{name: leaf1, target: '{}?database_global={global}'}}]
serve: {{interval: 1s, tokens: tokens.yaml}}
tuning: {{mode: off}}
write: {{allow: [ecn]}}",
            asics[0].target, host.target
        ),
    );
    desk.issue_token("tester", "operator");
    fs::create_dir_all(desk.path("root/work")).unwrap();
    desk.write("root/work/spine.token", &desk.issue_token("spine", "agent"));
    let server = Server::start(&desk, 0);
    let _guest =
        Process::spawn(guest(&desk, "guest_agent.sh").arg(server.url.rsplit(':').next().unwrap()));
    let (tables_before, queues_before) =
        (asics.each_mut().map(Switch::configuration), kernel_queues(&desk));

    let devices = wait_for(|| Some(server.run("collect --json")).filter(|run| run.exit == 0))
        .json()["devices"]
        .take();
    let port = |device, port| find(&find(&devices, "name", device)["ports"], "name", port);
    assert_eq!(port("spine", "swp1")["speed_bps"], 400_000_000_000u64);
    // As SONiC's `pfcstat` prints them for these tables.
    for (leaf, uplink) in [("leaf0", "Ethernet0"), ("leaf1", "Ethernet90")] {
        assert_eq!(port(leaf, uplink)["priorities"]["3"]["rx_pause_frames"], 203);
    }

    let import = format!("workload import {} --size 16MiB", log.display());
    desk.write("jobs.yaml", &desk.run(&import).exits(0).out);
    let tuned = server
        .run("tune --workload jobs.yaml --max-peak-queue 1000% --evaluations 40 --out tuned --json")
        .exits(0)
        .json();
    let step = |which: &str| tuned[which]["jobs"][0]["step_ns"].as_u64().unwrap();
    assert!(step("best") < step("baseline"), "{tuned}");
    let curve = &tuned["params"]["ecn"][0];
    let (kmin, kmax, pmax) =
        (&curve["kmin_bytes"], &curve["kmax_bytes"], curve["pmax_ppb"].as_u64().unwrap());

    let plan = server.run("plan --params tuned/params.yaml --json").exits(0).json();
    let mut changed: Vec<_> = items(&plan["changes"])
        .map(|change| change["target"]["profile"].as_str().unwrap())
        .collect();
    changed.sort_unstable();
    assert_eq!(
        changed,
        ["AZURE_LOSSLESS", "asic0/AZURE_LOSSLESS", "asic1/AZURE_LOSSLESS", "swp1:13", "swp2:13"]
    );
    let id = plan["id"].as_str().unwrap();
    server.run(&format!("apply {id}")).exits(0);

    for (asic, mut expected) in asics.iter_mut().zip(tables_before.clone()) {
        let green = [
            ("min_threshold", kmin.to_string()),
            ("max_threshold", kmax.to_string()),
            ("drop_probability", (pmax / 10_000_000).to_string()),
        ];
        let profile = expected.get_mut("WRED_PROFILE|AZURE_LOSSLESS").unwrap();
        profile.extend(green.map(|(field, value)| (format!("green_{field}"), value)));
        assert_eq!(asic.configuration(), expected);
    }
    let queues = kernel_queues(&desk);
    assert_eq!(queues.len(), 2);
    for queue in queues {
        assert_eq!([&queue[0], &queue[1]], [kmin, kmax]);
        assert!((queue[2].as_f64().unwrap() - pmax as f64 / 1e9).abs() < 1e-6, "{queue}");
    }

    server.run(&format!("rollback {id}")).exits(0);
    assert_eq!(asics.each_mut().map(Switch::configuration), tables_before);
    assert_eq!(kernel_queues(&desk), queues_before);
}
