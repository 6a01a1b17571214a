//! Our gNMI messages against gRPC's own stack and the stubs that pygnmi compiled from the
//! specification, and the SONiC driver against the rules of each release's server.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    server::make_certificate,
    support::{Desk, Process, Run, find, items, python},
};

const CURVE: &str = "ecn: [{kmin: 500KB, kmax: 900KB, pmax: 7%}]";
const LOGINS: &str = "{username: monitor, password: {file: monitor.secret}}}]
write: {allow: [ecn, routes, ports], credentials: {username: tuner, password: {file: tuner.secret}}}";

struct Switch {
    desk: Desk,
    target: String,
    _server: Process,
}

impl Switch {
    fn start(release: u32, state: &Value) -> Self {
        let desk = Desk::new();
        make_certificate(&desk, "DNS:leaf");
        Self::start_at(desk, release, state)
    }

    fn start_at(desk: Desk, release: u32, state: &Value) -> Self {
        desk.write("switch.json", &state.to_string());
        desk.write("monitor.secret", "for-reading\n");
        desk.write("tuner.secret", "for-writing");
        let mut server = python("gnmi_server.py");
        server.arg(release.to_string()).env("GRPC_VERBOSITY", "NONE").current_dir(desk.path(""));
        let (_server, port) = Process::start(&mut server);
        let switch = Self { desk, target: format!("gnmi://127.0.0.1:{port}"), _server };
        switch.configure("ca=cert.pem&server_name=leaf&save_config", LOGINS);
        switch
    }

    fn configure(&self, options: &str, logins: &str) {
        let target = format!("{}?{options}", self.target);
        let config = format!("targets: [{{name: leaf, target: '{target}', credentials: {logins}");
        self.desk.write("weir.yaml", &config);
    }

    fn state(&self) -> Value {
        serde_json::from_str(&self.desk.read("switch.json")).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Value)) {
        let mut state = self.state();
        change(&mut state);
        self.desk.write("switch.json", &state.to_string());
    }

    fn read(&self) -> Value {
        self.desk.json("collect")["devices"][0].clone()
    }
}

/// The databases of an ASIC with one port, whose lossless queue has this profile.
fn asic(name: &str, port: &str, profile: &str) -> Value {
    json!({
        "COUNTERS_DB": {
            "COUNTERS_PORT_NAME_MAP": {port: "oid:0x1"},
            "COUNTERS_QUEUE_NAME_MAP": {format!("{port}:3"): "oid:0x2"},
            "COUNTERS:oid:0x1": {"SAI_PORT_STAT_IF_IN_OCTETS": "9007199254740993", "SAI_PORT_STAT_IF_OUT_OCTETS": 7},
        },
        "CONFIG_DB": {
            "DEVICE_METADATA|localhost": {"hostname": "leaf", "asic_name": name},
            format!("PORT|{port}"): {"admin_status": "up"},
            format!("QUEUE|{port}|3"): {"wred_profile": profile},
            format!("WRED_PROFILE|{profile}"): {
                "ecn": "ecn_all", "wred_green_enable": "true", "green_drop_probability": "5",
                "green_min_threshold": "100000", "green_max_threshold": "400000",
            },
        },
        "ASIC_DB": {
            "ASIC_STATE:SAI_OBJECT_TYPE_QUEUE:oid:0x2": {"SAI_QUEUE_ATTR_WRED_PROFILE_ID": format!("oid:{profile}")},
        },
    })
}

fn one_asic(profile: &str) -> Value {
    json!({"localhost": asic("", "Ethernet0", profile)})
}

fn held(databases: &Value, profile: &str, attribute: &str) -> Value {
    let object = format!("ASIC_STATE:SAI_OBJECT_TYPE_WRED:oid:{profile}");
    databases["ASIC_DB"][object][format!("SAI_WRED_ATTR_GREEN_{attribute}")].clone()
}

#[test]
fn pygnmi_can_get_set_and_subscribe_against_the_lab() {
    let desk = Desk::new();
    let _lab = desk.start_lab();
    let topology = desk.json("topology show fabric.yaml");
    let address = find(&topology["devices"], "name", "leaf01")["address"].as_str().unwrap();
    Run::of(python("gnmi_client.py").arg(address)).exits(0);
    let snapshot = desk.json(&format!("collect gnmi://{address}?plaintext"));
    assert_eq!(snapshot["devices"][0]["ecn_profiles"]["AZURE_LOSSLESS"]["kmin_bytes"], 500_000);
}

#[test]
fn a_switch_is_read_over_verified_tls_and_its_password_is_never_shown() {
    let switch = Switch::start(202_511, &one_asic("ROCE"));
    let (desk, target) = (&switch.desk, &switch.target);
    desk.run(&format!("collect {target}")).exits(3).says("certificate");
    desk.run(&format!("collect {target}?ca=cert.pem")).exits(3).says("server_name");
    desk.run(&format!("collect {target}?plaintext")).exits(3);
    let device = switch.read();
    assert_eq!(
        device["ports"][0]["counters"],
        json!({"rx_bytes": 9_007_199_254_740_993u64, "tx_bytes": 7})
    );
    assert_eq!(device["unavailable"], Value::Null, "tables that are absent are no trouble");
    desk.write("monitor.secret", "mistyped");
    assert!(!desk.run("collect").exits(3).says("[redacted]").err.contains("mistyped"));
}

#[test]
fn a_self_signed_certificate_is_pinned_and_a_client_certificate_is_a_login() {
    let desk = Desk::new();
    // As a switch makes its own: it calls itself an authority, and has no name to verify.
    let make = |name: &str, key: &str, certificate: &str| {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} -out {certificate} -subj /CN={name}"
        );
        Run::of(Command::new("openssl").args(request.split(' ')).current_dir(desk.path("")))
            .exits(0);
    };
    make("sonic", "key.pem", "cert.pem");
    make("monitor", "monitor.key", "monitor.pem");
    make("tuner", "tuner.key", "tuner.pem");
    desk.write("clients.pem", &(desk.read("monitor.pem") + &desk.read("tuner.pem")));
    let switch = Switch::start_at(desk, 202_511, &one_asic("ROCE"));
    let logins = "{certificate: monitor.pem, key: monitor.key}}]
write: {allow: [ecn], credentials: {certificate: tuner.pem, key: tuner.key}}";
    for (options, logins, why) in [
        ("ca=cert.pem", logins, "as `pin`"),
        ("pin=monitor.pem", logins, "not the one in `pin`"),
        ("pin=cert.pem", LOGINS, "was not read"),
    ] {
        switch.configure(options, logins);
        switch.desk.run("collect").exits(3).says(why);
    }
    switch.configure("pin=cert.pem&save_config", logins);
    switch.desk.run(&format!("apply {}", switch.desk.plan(CURVE))).exits(0);
    assert_eq!(switch.read()["ecn_profiles"]["ROCE"]["pmax_ppb"], 70_000_000);
}

#[test]
fn each_release_is_written_in_its_own_form_or_says_what_it_forbids() {
    for (release, profile, is_allowed) in [
        (202_311, "AZURE_LOSSLESS", true),
        (202_405, "AZURE_LOSSLESS", true),
        (202_411, "ROCE", false),
        (202_505, "ROCE", true),
    ] {
        let switch = Switch::start(release, &one_asic(profile));
        let (before, id) = (switch.state(), switch.desk.plan(CURVE));
        let run = switch.desk.run(&format!("apply {id}"));
        if is_allowed {
            assert!(!run.exits(0).out.contains("not confirmed"), "{release}");
            assert_eq!(held(&switch.state()["localhost"], profile, "MAX_THRESHOLD"), "900000");
            switch.desk.run(&format!("rollback {id}")).exits(0);
        } else {
            run.exits(1).says("only those of AZURE_LOSSLESS");
        }
        assert_eq!(switch.state()["localhost"]["CONFIG_DB"], before["localhost"]["CONFIG_DB"]);
    }
}

#[test]
fn nothing_is_saved_unless_the_operator_allows_it() {
    let switch = Switch::start(202_511, &one_asic("ROCE"));
    switch.configure("pin=cert.pem", LOGINS);
    let (before, id) = (switch.state(), switch.desk.plan(CURVE));
    switch.desk.run(&format!("apply {id}")).exits(1).says("save_config: true");
    assert!(!fs::exists(switch.desk.path("saved.json")).unwrap());
    assert_eq!(switch.state(), before);
}

#[test]
fn undoing_a_field_that_was_absent_restores_the_asic_too() {
    let mut state = one_asic("ROCE");
    let profile = &mut state["localhost"]["CONFIG_DB"]["WRED_PROFILE|ROCE"];
    profile.as_object_mut().unwrap().remove("green_drop_probability");
    let switch = Switch::start(202_511, &state);
    let id = switch.desk.plan(CURVE);
    for (verb, percent) in [("apply", "7"), ("rollback", "100")] {
        switch.desk.run(&format!("{verb} {id}")).exits(0);
        assert_eq!(held(&switch.state()["localhost"], "ROCE", "DROP_PROBABILITY"), percent);
    }
    assert_eq!(switch.state()["localhost"]["CONFIG_DB"], state["localhost"]["CONFIG_DB"]);
}

#[test]
fn static_routes_come_and_go_and_a_failed_get_erases_none() {
    const OURS: &str = "STATIC_ROUTE|default|10.9.2.1/32";
    for release in [202_311, 202_605] {
        let switch = Switch::start(release, &one_asic("ROCE"));
        let config = || switch.state()["localhost"]["CONFIG_DB"].clone();
        let run = |verb: &str, id: &str| switch.desk.run(&format!("{verb} {id}"));
        let round_trip = |via: &str| {
            let (before, id) = (config(), crate::sonic::plan_route(&switch.desk, "10.9.2.1", via));
            run("apply", &id).exits(0);
            let mut after = config();
            let ours = after.as_object_mut().unwrap().remove(OURS);
            assert_eq!(
                (ours, &after),
                (Some(json!({"advertise": "false", "nexthop": via})), &before)
            );
            run("rollback", &id).exits(0);
            assert_eq!(config(), before);
        };
        round_trip("10.2.1.1");
        switch.edit(|state| {
            state["localhost"]["CONFIG_DB"]["STATIC_ROUTE|10.8.0.0/16"] =
                json!({"nexthop": "10.1.1.1"})
        });
        round_trip("10.2.2.1");

        switch.edit(|state| state["failing"] = json!(["STATIC_ROUTE"]));
        let (before, id) =
            (config(), crate::sonic::plan_route(&switch.desk, "10.9.2.1", "10.2.3.1"));
        run("apply", &id).exits(1).says("i/o timeout");
        assert_eq!(config(), before);
    }
}

#[test]
fn counters_beyond_four_mebibytes_are_read_in_parts() {
    let mut state = one_asic("ROCE");
    let counters = &mut state["localhost"]["COUNTERS_DB"];
    for port in 0..512 {
        let id = format!("oid:0x1{port:03}");
        counters["COUNTERS_PORT_NAME_MAP"][format!("Ethernet{port}")] = id.clone().into();
        counters[format!("COUNTERS:{id}")] =
            json!({"SAI_PORT_STAT_IF_IN_OCTETS": port.to_string(), "OTHERS": "0".repeat(9000)});
    }
    // The queue has no counters, and fails each Get that names it.
    let device = Switch::start(202_605, &state).read();
    let bytes: Vec<_> =
        items(&device["ports"]).map(|port| port["counters"]["rx_bytes"].clone()).collect();
    assert_eq!(json!(bytes), json!((0..512).collect::<Vec<_>>()), "{}", device["unavailable"]);
}

#[test]
fn several_asics_are_read_planned_written_and_undone() {
    let state = json!({
        "localhost": {"CONFIG_DB": {"DEVICE_METADATA|localhost": {"hostname": "leaf"}}},
        "asic0": asic("asic0", "Ethernet0", "ROCE"),
        "asic1": asic("asic1", "Ethernet64", "ROCE"),
    });
    let switch = Switch::start(202_505, &state);
    let device = switch.read();
    let second = find(&device["ports"], "name", "Ethernet64");
    assert_eq!(second["ecn_bindings"], json!([{"priority": 3, "profile": "asic1/ROCE"}]));
    assert_eq!(second["counters"]["tx_bytes"], 7);

    let id = switch.desk.plan(CURVE);
    for (verb, kmin) in [("apply", "500000"), ("rollback", "100000")] {
        switch.desk.run(&format!("{verb} {id}")).exits(0);
        for namespace in ["asic0", "asic1"] {
            assert_eq!(held(&switch.state()[namespace], "ROCE", "MIN_THRESHOLD"), kmin);
        }
    }
    for namespace in ["localhost", "asic0", "asic1"] {
        assert_eq!(switch.state()[namespace]["CONFIG_DB"], state[namespace]["CONFIG_DB"]);
    }
}
