//! The SONiC driver against a real Redis: several ASICs, users, and the default route.

use std::process::Command;

use serde_json::{Value, json};
use weir_model::{
    plan::{self, Change, Part, Plan, Setting, Target},
    routes::Pin,
};
use weir_rollout::Journal;

use crate::{
    namespaces::plan_to_shut,
    redis_switch::{Switch, write_database_global},
    server::agent_binary,
    support::{Desk, Run, find},
};

pub(crate) fn plan_route(desk: &Desk, destination: &str, via: &str) -> String {
    let part = Part::Destination(destination.parse().unwrap());
    let pin = plan::Value::Route(Pin { via: via.parse().unwrap(), gateway: None });
    let target = Target { device: "leaf".to_owned(), part };
    let change = Change::new(target, Setting::Route, [None, Some(pin)], "a test".to_owned());
    let mut journal = Journal::open(&desk.path("state")).unwrap();
    journal.propose(&Plan::new(vec![vec![change]]), "balance").unwrap()
}

/// Every ASIC gives its first port the same object id.
fn asic(desk: &Desk, port: &str, rx_bytes: u64) -> Switch {
    let mut asic = Switch::start(desk);
    asic.load(
        2,
        &json!({
            "COUNTERS_PORT_NAME_MAP": {port: "oid:0x1"},
            "COUNTERS:oid:0x1": {"SAI_PORT_STAT_IF_IN_OCTETS": rx_bytes},
        }),
    );
    asic.load(
        4,
        &json!({
            format!("PORT|{port}"): {"admin_status": "up", "speed": 400_000},
            format!("QUEUE|{port}|3"): {"wred_profile": "ROCE"},
            "WRED_PROFILE|ROCE": {
                "ecn": "ecn_all", "wred_green_enable": "true", "green_drop_probability": 5,
                "green_min_threshold": 100_000, "green_max_threshold": 400_000,
            },
        }),
    );
    asic
}

fn read_by_agent(desk: &Desk, switch: &Switch, arguments: &str) -> Value {
    let mut agent = Command::new(agent_binary());
    agent.args(["--once", "--sonic", &switch.port.to_string()]).args(arguments.split(' '));
    Run::of(agent.current_dir(desk.path(""))).exits(0).json()["devices"][0].clone()
}

#[test]
fn several_asics_are_one_switch_to_read_plan_write_and_undo() {
    let desk = Desk::new();
    let (host, mut asics) =
        (Switch::start(&desk), [asic(&desk, "Ethernet0", 10), asic(&desk, "Ethernet64", 20)]);
    // A VOQ chassis lists other cards' queues too.
    asics[1].load(4, &json!({"QUEUE|card2|asic0|Ethernet8|3": {"wred_profile": "ROCE"}}));
    asics[0].load(
        4,
        &json!({"BUFFER_POOL|a": {"size": 9_000_000}, "BUFFER_POOL|b": {"size": 30_000_000}}),
    );
    asics[1].load(6, &json!({"BUFFER_MAX_PARAM_TABLE|global": {"mmu_size": 20_000_000}}));
    let global = write_database_global(&desk, &asics);
    let target = format!("{}?database_global={global}", host.target);
    desk.write(
        "weir.yaml",
        &format!(
            "write: {{allow: [ecn, ports, routes]}}\ntargets: [{{name: leaf, target: '{target}'}}]"
        ),
    );
    let by_agent = read_by_agent(&desk, &host, &format!("--database-global {global}"));
    for device in [&desk.json("collect")["devices"][0], &by_agent] {
        assert_eq!(device["buffer_bytes"], 20_000_000);
        let summary = |port: &Value| {
            json!([port["name"], port["counters"]["rx_bytes"], port["ecn_bindings"][0]["profile"]])
        };
        let ports: Vec<_> = device["ports"].as_array().unwrap().iter().map(summary).collect();
        assert_eq!(
            json!(ports),
            json!([["Ethernet0", 10, "asic0/ROCE"], ["Ethernet64", 20, "asic1/ROCE"]])
        );
    }

    let before = asics.each_mut().map(Switch::configuration);
    let (curve, shut) =
        (desk.plan("ecn: [{kmax: 900KB}]"), plan_to_shut(&desk, "leaf", "Ethernet64"));
    for id in [&curve, &shut] {
        desk.run(&format!("apply {id}")).exits(0);
    }
    for (asic, (port, status)) in
        asics.iter_mut().zip([("Ethernet0", "up"), ("Ethernet64", "down")])
    {
        let now = asic.configuration();
        assert_eq!(now["WRED_PROFILE|ROCE"]["green_max_threshold"], "900000");
        assert_eq!(now[&format!("PORT|{port}")]["admin_status"], status);
    }
    for id in [&shut, &curve] {
        desk.run(&format!("rollback {id}")).exits(0);
    }
    desk.run(&format!("apply {}", plan_route(&desk, "10.9.2.1", "10.2.1.1")))
        .exits(1)
        .says("several ASICs");
    assert_eq!(asics.each_mut().map(Switch::configuration), before);

    let [_first, second] = asics;
    drop(second);
    let run = desk.run("collect --json").says("asic1 was not read");
    assert_eq!(
        find(&run.json()["devices"][0]["ports"], "name", "Ethernet0")["counters"]["rx_bytes"],
        10
    );
}

#[test]
fn a_redis_with_acls_is_read_by_one_user_and_written_by_another() {
    let desk = Desk::new();
    let mut switch = asic(&desk, "Ethernet0", 10);
    for user in [
        "monitor on >for-reading ~* +select +scan +hgetall",
        "tuner on >for-writing ~* +select +scan +hgetall +hset +hdel",
        "narrow on >for-reading ~* +scan +hgetall",
        "default on >for-nobody ~* +@all",
    ] {
        let mut command = redis::cmd("ACL");
        command.arg("SETUSER").arg(user.split(' ').collect::<Vec<_>>());
        command.exec(&mut switch.connection).unwrap();
    }
    desk.write("read.secret", "for-reading\n");
    desk.write("write.secret", "for-writing\n");
    let configure = |reader: &str, writer: &str| {
        let target = &switch.target;
        desk.write("weir.yaml", &format!(
            "targets: [{{name: leaf, target: '{target}', credentials: {{username: {reader}, password: {{file: read.secret}}}}}}]
write: {{allow: [ecn]{writer}}}"
        ));
    };
    desk.run(&format!("collect {}", switch.target)).exits(3).says("Authentication required");
    // Without SELECT it would be reading another database.
    for reader in ["narrow", "tuner"] {
        configure(reader, "");
        assert!(!desk.run("collect").exits(3).err.contains("for-reading"));
    }
    let by_agent =
        read_by_agent(&desk, &switch, "--redis-user monitor --redis-password-file read.secret");
    assert_eq!(by_agent["ports"][0]["counters"]["rx_bytes"], 10);

    configure("monitor", "");
    desk.run(&format!("apply {}", desk.plan("ecn: [{kmax: 800KB}]"))).exits(1).says("permission");
    configure("monitor", ", credentials: {username: tuner, password: {file: write.secret}}");
    desk.run(&format!("apply {}", desk.plan("ecn: [{kmax: 900KB}]"))).exits(0);
    assert_eq!(switch.configuration()["WRED_PROFILE|ROCE"]["green_max_threshold"], "900000");
}

#[test]
fn a_host_route_that_would_resolve_by_the_default_route_is_refused() {
    let desk = Desk::new();
    let mut switch = asic(&desk, "Ethernet0", 0);
    switch.load(0, &json!({"ROUTE_TABLE:0.0.0.0/0": {"nexthop": "10.1.1.1,10.1.2.1"}}));
    desk.write(
        "weir.yaml",
        &format!(
            "write: {{allow: [routes]}}\ntargets: [{{name: leaf, target: '{}'}}]\n",
            switch.target
        ),
    );
    let before = switch.configuration();
    desk.run(&format!("apply {}", plan_route(&desk, "10.9.2.1", "10.2.1.1")))
        .exits(1)
        .says("resolve-via-default");
    assert_eq!(switch.configuration(), before);

    let profile = include_str!("../../../../configs/profiles/sonic.yaml");
    desk.write("sonic.yaml", &profile.replace("via_default: true", "via_default: false"));
    desk.append("weir.yaml", "profiles: .\n");
    desk.run(&format!("apply {}", plan_route(&desk, "10.9.2.1", "10.2.2.1"))).exits(0);
    assert_eq!(switch.configuration()["STATIC_ROUTE|default|10.9.2.1/32"]["nexthop"], "10.2.2.1");
}
