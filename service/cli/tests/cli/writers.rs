//! Curves through each switch's own API. The switches are ours, and each file in `peers` says whose word it holds them to.

use std::time::Duration;

use serde_json::{Value, json};
use weir_model::{
    ecn::Ecn,
    plan::{self, Change, Part, Setting, Target},
    units::{Bytes, Probability},
};
use weir_remote::{
    gnmi::Login,
    tls::{Security, Tls},
    writers::{Access, Api, CurveWriter},
};

use crate::{
    server::make_certificate,
    support::{Desk, Process, free_port, python, wait_for},
};

const OLD: [u64; 3] = [147_456, 1_474_560, 10];
/// Whole steps of a Spectrum, and whole kbytes.
const NEW: [u64; 3] = [368_640, 737_280, 20];

struct Switch {
    desk: Desk,
    api: Api,
    port: u16,
    profile: &'static str,
    _processes: [Process; 2],
}

impl Switch {
    /// Its counters come from an OpenConfig stream.
    fn start(api: Api) -> Self {
        let (word, script, profile) = match api {
            Api::Openconfig => ("openconfig, commit_timer: true", "openconfig_switch.py", "ROCE"),
            Api::AristaEapi => ("arista-eapi", "eos_switch.py", "ROCE"),
            Api::CumulusNvue => ("cumulus-nvue", "nvue_switch.py", "default-global"),
        };
        let (desk, [stream, port]) = (Desk::new(), [free_port(), free_port()]);
        make_certificate(&desk, "IP:127.0.0.1");
        desk.write("once.json", "{}");
        desk.write(
            "sampled.json",
            r#"{"interfaces/interface[name=Ethernet1]/state/counters/in-octets": 1}"#,
        );
        desk.write("reading", "for-reading");
        desk.write("writing", "for-writing");
        desk.write(
            "fabric.yaml",
            "devices: [{name: leaf, kind: switch, address: 127.0.0.1}]\nlinks: []",
        );
        desk.write(
            "weir.yaml",
            &format!(
                "topology: fabric.yaml
groups:
  - match: {{kind: switch}}
    driver: openconfig-gnmi
    port: {stream}
    ca: cert.pem
    credentials: {{username: monitor, password: {{file: reading}}}}
    writer: {{api: {word}, port: {port}, ca: cert.pem}}
write:
  allow: [ecn]
"
            ),
        );
        let start = |(script, port): (&str, u16)| {
            Process::start(
                python(script)
                    .arg(port.to_string())
                    .env("GRPC_VERBOSITY", "NONE")
                    .current_dir(desk.path("")),
            )
            .0
        };
        let processes = [("openconfig_server.py", stream), (script, port)].map(start);
        Self { desk, api, port, profile, _processes: processes }
    }

    fn let_it_write(&self) {
        self.desk.write(
            "weir.yaml",
            &(self.desk.read("weir.yaml")
                + "  credentials: {username: tuner, password: {file: writing}}\n"),
        );
    }

    fn device(&self) -> Value {
        self.desk.json("collect")["devices"][0].take()
    }

    fn holds(&self, [kmin, kmax, percent]: [u64; 3]) -> bool {
        self.device()["ecn_profiles"]
            == json!({self.profile: {"kmin_bytes": kmin, "kmax_bytes": kmax, "pmax_ppb": percent * 10_000_000, "marking": true}})
    }

    fn plan(&self, [kmin, kmax, percent]: [u64; 3]) -> String {
        self.desk.plan(&format!("ecn: [{{kmin: {kmin}B, kmax: {kmax}B, pmax: {percent}%}}]"))
    }

    fn is_read_written_and_restored(&self) {
        let device = self.device();
        assert!(self.holds(OLD) && device["undoes_itself"] == true, "{device}");
        assert_eq!(
            device["ports"][0]["ecn_bindings"],
            json!([{"priority": 3, "profile": self.profile}])
        );
        let id = self.plan(NEW);
        self.desk.run(&format!("apply {id}")).exits(1);
        assert!(self.holds(OLD), "the login for reading has written");
        self.let_it_write();
        for (verb, curve) in [("apply", NEW), ("rollback", OLD)] {
            self.desk.run(&format!("{verb} {id}")).exits(0);
            assert!(self.holds(curve), "{}", self.device());
        }
        self.desk.write("reading", "a-wrong-secret");
        let notes = self.device()["unavailable"].to_string();
        assert!(notes.contains("bad password") && !notes.contains("a-wrong-secret"), "{notes}");
        self.desk.write("reading", "for-reading");
    }

    fn undoes_what_is_not_confirmed(&self) {
        let writer = CurveWriter::new(Access {
            api: self.api,
            host: "127.0.0.1".to_owned(),
            port: self.port,
            security: Security::Tls(Tls { ca: Some(self.desk.path("cert.pem")), ..Tls::default() }),
            login: Some(Login { username: "tuner".to_owned(), password: "for-writing".to_owned() }),
            queue: 3,
            step: Bytes(1),
            has_timer: true,
        });
        let [old, new] = [OLD, NEW].map(|[kmin, kmax, percent]| {
            Some(plan::Value::Ecn(
                Ecn { kmin: Bytes(kmin), kmax: Bytes(kmax), pmax: Probability::percent(percent) }
                    .into(),
            ))
        });
        let target =
            Target { device: "leaf".to_owned(), part: Part::Profile(self.profile.to_owned()) };
        let change = Change {
            target,
            setting: Setting::Ecn,
            old,
            new,
            reason: String::new(),
            reaches: Vec::new(),
            expires: None,
            irreversible: false,
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let lease = |seconds| {
            runtime.block_on(writer.lease(&[&change], Duration::from_secs(seconds))).unwrap()
        };
        let end = |keep| runtime.block_on(writer.end_lease(keep)).unwrap();

        lease(3700);
        assert!(self.holds(NEW));
        end(false);
        assert!(self.holds(OLD));
        // The second sets the timer afresh.
        [3700, 1].into_iter().for_each(lease);
        wait_for(|| self.holds(OLD).then_some(()));
        lease(3700);
        [true, false].into_iter().for_each(end);
        assert!(self.holds(NEW), "what was confirmed has no timer left to cancel");
    }
}

#[test]
fn openconfig_by_gnmi_set() {
    let switch = Switch::start(Api::Openconfig);
    switch.is_read_written_and_restored();
    switch.undoes_what_is_not_confirmed();
}

#[test]
fn arista_by_eapi() {
    let switch = Switch::start(Api::AristaEapi);
    switch.is_read_written_and_restored();
    switch.undoes_what_is_not_confirmed();
    switch.desk.run(&format!("apply {}", switch.plan([150_001, 900_000, 7]))).exits(0);
    assert!(switch.holds([150_001, 900_000, 7]));
}

#[test]
fn cumulus_by_nvue() {
    let switch = Switch::start(Api::CumulusNvue);
    switch.is_read_written_and_restored();
    switch.undoes_what_is_not_confirmed();
    switch
        .desk
        .run(&format!("apply {}", switch.plan([NEW[0], 300 * 36_864, 5])))
        .exits(1)
        .says("switchd did not reload");
    assert!(switch.holds(NEW));
    switch.desk.write("params.yaml", "ecn: [{kmin: 150KB}]");
    switch.desk.run("plan --params params.yaml").exits(2).says("params.yaml:1");
}
