//! A SONiC switch's running configuration, against its saved one and against the intent.

use serde_json::{Value, json};

use crate::{
    redis_switch::Switch,
    support::{Desk, find, items},
};

fn saved() -> Value {
    json!({
        "PORT": {"Ethernet0": {"admin_status": "up", "speed": "400000"}},
        "PORT_QOS_MAP": {"Ethernet0": {"pfc_enable": "3", "dscp_to_tc_map": "AZURE", "tc_to_queue_map": "AZURE"}},
        "DSCP_TO_TC_MAP": {"AZURE": {"26": "3", "48": "6"}},
        "TC_TO_QUEUE_MAP": {"AZURE": {"0": "0", "3": "3", "6": "6"}},
        "QUEUE": {"Ethernet0|3": {"wred_profile": "AZURE_LOSSLESS"}},
        "WRED_PROFILE": {"AZURE_LOSSLESS": {"ecn": "ecn_all", "wred_green_enable": "true",
            "green_min_threshold": "150000", "green_max_threshold": "1500000", "green_drop_probability": "100"}},
        "PFC_WD": {"Ethernet0": {"action": "drop"}},
        "BUFFER_POOL": {"ingress": {"size": "16777216"}},
    })
}

/// As it is once it has started: with a default or two, and the headroom that buffermgrd adds.
fn start(desk: &Desk) -> Switch {
    let mut switch = Switch::start(desk);
    for (table, entries) in saved().as_object().unwrap() {
        for (key, fields) in entries.as_object().unwrap() {
            switch.load(4, &json!({format!("{table}|{key}"): fields}));
        }
    }
    switch.load(4, &json!({
        "PORT|Ethernet0": {"mtu": "9100", "tpid": "0x8100"},
        "BUFFER_PG|Ethernet0|3-4": {"profile": "pg_lossless_400000_5m_profile"},
        "BUFFER_PROFILE|pg_lossless_400000_5m_profile": {"pool": "ingress", "xoff": "153600", "dynamic_th": "0"},
    }));
    desk.write("config_db.json", &saved().to_string());
    let target = format!("{}?saved_config=config_db.json", switch.target);
    desk.write(
        "weir.yaml",
        &format!("targets: [{{name: leaf01, target: '{target}'}}]\nwrite: {{allow: [ecn]}}\n"),
    );
    switch
}

fn findings(desk: &Desk, more: &str) -> Value {
    desk.run(&format!("inspect --look 1ms --interval 1ms --json{more}")).json()["findings"].take()
}

#[test]
fn what_a_reboot_would_lose_is_a_warning_unless_a_plan_made_it() {
    let desk = Desk::new();
    let mut switch = start(&desk);
    assert_eq!(findings(&desk, ""), json!([]));
    desk.run(&format!("apply {} --no-watch", desk.plan("ecn: [{kmin: 200KB}]"))).exits(0);
    assert_eq!(find(&findings(&desk, ""), "key", "config-unsaved/leaf01")["severity"], "info");

    switch.load(4, &json!({"PFC_WD|Ethernet0": {"action": "alert"}}));
    let found = findings(&desk, "");
    let unsaved = find(&found, "key", "config-unsaved/leaf01");
    assert!(
        unsaved["severity"] == "warning"
            && unsaved["summary"].as_str().unwrap().contains("PFC_WD|Ethernet0"),
        "{unsaved}"
    );
}

#[test]
fn intent_holds_headroom_buffers_and_the_queue_of_each_dscp() {
    let desk = Desk::new();
    let mut switch = start(&desk);
    let intent = desk
        .run("intent generate")
        .exits(0)
        .says("headroom: 150KiB")
        .says("buffer_pool: 16MiB")
        .says("48: 6")
        .out;
    desk.write("intent.yaml", &intent);
    assert_eq!(findings(&desk, " --intent intent.yaml"), json!([]));
    switch.load(
        4,
        &json!({
            "TC_TO_QUEUE_MAP|AZURE": {"6": "0"},
            "BUFFER_POOL|ingress": {"size": "8388608"},
            "BUFFER_PROFILE|pg_lossless_400000_5m_profile": {"xoff": "102400", "dynamic_th": "-1"},
        }),
    );
    let drift = |more| {
        let found = findings(&desk, more);
        Vec::from_iter(items(&found).filter_map(|it| {
            Some(it["key"].as_str()?.strip_prefix("config-drift/leaf01/")?.to_owned())
        }))
    };
    assert_eq!(
        drift(" --intent intent.yaml"),
        ["buffer_pool", "dscp_queues.48", "dynamic_threshold", "headroom"]
    );
    assert!(drift("").is_empty());
}
