//! A switch with an API, and what every such switch must do.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::Runtime;
use weir_config::{Access, Config};
use weir_model::{
    ecn::Ecn,
    fleet::DeviceError,
    plan::{self, Change, Part, Setting, Target},
    selection::Selection,
    units::{Bytes, Probability},
};
use weir_remote::writers::CurveWriter;

use crate::{
    server::make_certificate,
    support::{Desk, Process, free_port, python, wait_for},
};

/// Kmin and Kmax in bytes, and Pmax in percent.
type Curve = [u64; 3];

pub(super) const OLD: Curve = [150_000, 1_500_000, 10];

pub(super) struct Switch {
    pub(super) desk: Desk,
    pub(super) profile: &'static str,
    pub(super) new: Curve,
    for_writing: String,
    _processes: [Process; 2],
}

/// The switch's writer, in this process.
pub(super) struct Writer {
    writer: CurveWriter,
    change: Change,
    runtime: Runtime,
}

pub(super) fn start_peer(desk: &Desk, script: &str, arguments: &[&str]) -> (Process, String) {
    let mut command = python(script);
    Process::start(command.args(arguments).env("GRPC_VERBOSITY", "NONE").current_dir(desk.path("")))
}

impl Switch {
    pub(super) fn passwords() -> [String; 2] {
        [("monitor", "reading"), ("tuner", "writing")]
            .map(|(user, file)| format!("{{username: {user}, password: {{file: {file}}}}}"))
    }

    pub(super) fn with_tls(api: &str, script: &str) -> Self {
        let (desk, port) = (Desk::new(), free_port());
        make_certificate(&desk, "IP:127.0.0.1");
        let (server, _) = start_peer(&desk, script, &[&port.to_string()]);
        Self::beside(desk, server, &format!("{api}, port: {port}, ca: cert.pem"), Self::passwords())
    }

    /// Gives the API that `server` has an OpenConfig stream for counters.
    pub(super) fn beside(
        desk: Desk,
        server: Process,
        writer: &str,
        [for_reading, for_writing]: [String; 2],
    ) -> Self {
        if !desk.path("cert.pem").exists() {
            make_certificate(&desk, "IP:127.0.0.1");
        }
        let stream = free_port();
        let counter = r#"{"interfaces/interface[name=Ethernet1]/state/counters/in-octets": 1}"#;
        let fabric = "devices: [{name: leaf, kind: switch, address: 127.0.0.1}]\nlinks: []";
        let config = format!(
            "topology: fabric.yaml
groups:
  - match: {{kind: switch}}
    driver: openconfig-gnmi
    port: {stream}
    ca: cert.pem
    credentials: {{username: monitor, password: {{file: reading}}}}
    writer: {{api: {writer}, credentials: {for_reading}}}
write:
  allow: [ecn]
"
        );
        for (file, text) in [
            ("once.json", "{}"),
            ("sampled.json", counter),
            ("reading", "for-reading"),
            ("writing", "for-writing"),
            ("fabric.yaml", fabric),
            ("weir.yaml", &config),
        ] {
            desk.write(file, text);
        }
        let (counters, _) = start_peer(&desk, "openconfig_server.py", &[&stream.to_string()]);
        let new = [360_000, 720_000, 20];
        Self { desk, profile: "ROCE", new, for_writing, _processes: [server, counters] }
    }

    pub(super) fn configure(&self, old: &str, new: &str) {
        self.desk.write("weir.yaml", &self.desk.read("weir.yaml").replace(old, new));
    }

    /// See `managed_switch.py`.
    pub(super) fn stage(&self, situation: &str) {
        self.desk.write("situation", situation);
    }

    pub(super) fn device(&self) -> Value {
        self.desk.json("collect")["devices"][0].take()
    }

    pub(super) fn notes(&self) -> String {
        self.device()["unavailable"].to_string()
    }

    pub(super) fn holds(&self, [kmin, kmax, percent]: Curve) -> bool {
        self.device()["ecn_profiles"]
            == json!({self.profile: {"kmin_bytes": kmin, "kmax_bytes": kmax, "pmax_ppb": percent * 10_000_000, "marking": true}})
    }

    pub(super) fn let_it_write(&self) {
        self.desk.append("weir.yaml", &format!("  credentials: {}\n", self.for_writing));
    }

    pub(super) fn is_read_written_and_restored(&self) {
        let id = self.plan();
        self.desk.run(&format!("apply {id}")).exits(1);
        assert!(self.holds(OLD), "the login for reading has written");
        self.let_it_write();
        self.applies_and_rolls_back(&id);
        if self.for_writing.contains("password") {
            self.desk.write("writing", "a-wrong-secret");
            let DeviceError(why) = self.writer().set().unwrap_err();
            assert!(why.contains("bad password") && !why.contains("a-wrong-secret"), "{why}");
            self.desk.write("writing", "for-writing");
        }
    }

    pub(super) fn plan(&self) -> String {
        let device = self.device();
        assert!(self.holds(OLD), "{device}");
        let bindings = json!([{"priority": 3, "profile": self.profile}]);
        assert_eq!(device["ports"][0]["ecn_bindings"], bindings);
        let [kmin, kmax, percent] = self.new;
        self.desk.plan(&format!("ecn: [{{kmin: {kmin}B, kmax: {kmax}B, pmax: {percent}%}}]"))
    }

    pub(super) fn applies_and_rolls_back(&self, id: &str) {
        for (verb, curve) in [("apply", self.new), ("rollback", OLD)] {
            self.desk.run(&format!("{verb} {id}")).exits(0);
            assert!(self.holds(curve), "{}", self.device());
        }
    }

    pub(super) fn undoes_what_is_not_confirmed(&self) {
        assert_eq!(self.device()["undoes_itself"], true);
        let writer = self.writer();
        writer.lease(3700).unwrap();
        assert!(writer.has_changed());
        writer.end_lease(false).unwrap();
        assert!(!writer.has_changed());
        // The second sets the timer afresh.
        for seconds in [3700, 1] {
            writer.lease(seconds).unwrap();
        }
        // netconfd looks at its timer only after a second in which nobody has asked it anything.
        wait_for(|| {
            std::thread::sleep(std::time::Duration::from_millis(2500));
            (!writer.has_changed()).then_some(())
        });
        writer.end_lease(false).unwrap();
        writer.lease(3700).unwrap();
        for keep in [true, false] {
            writer.end_lease(keep).unwrap();
        }
        assert!(writer.has_changed(), "what was confirmed has no timer left to cancel");
        writer.write(writer.change.old).unwrap();
    }

    /// With a timer or without.
    pub(super) fn refuses_to_write(&self, why: &str) {
        let writer = self.writer();
        for refusal in [writer.set(), writer.lease(3700)] {
            let DeviceError(said) = refusal.unwrap_err();
            assert!(said.contains(why), "{said}");
        }
        assert!(!writer.has_changed());
    }

    pub(super) fn writer(&self) -> Writer {
        let config = Config::load(&self.desk.path("weir.yaml")).unwrap();
        let mut members = config.devices.select(&Selection::default(), Access::Write).unwrap();
        let [old, new] = [OLD, self.new].map(|[kmin, kmax, percent]| {
            let pmax = Probability::percent(percent);
            Some(plan::Value::Ecn(Ecn { kmin: Bytes(kmin), kmax: Bytes(kmax), pmax }.into()))
        });
        let part = Part::Profile(self.profile.to_owned());
        let change = Change {
            target: Target { device: "leaf".to_owned(), part },
            setting: Setting::Ecn,
            old,
            new,
            reason: String::new(),
            reaches: Vec::new(),
            expires: None,
            irreversible: false,
        };
        let writer = CurveWriter::new(members.remove(0).writer.unwrap());
        Writer { writer, change, runtime: Runtime::new().unwrap() }
    }
}

impl Writer {
    pub(super) fn set(&self) -> Result<(), DeviceError> {
        self.write(self.change.new)
    }

    pub(super) fn lease(&self, seconds: u64) -> Result<(), DeviceError> {
        self.runtime.block_on(self.writer.lease(&[&self.change], Duration::from_secs(seconds)))
    }

    pub(super) fn end_lease(&self, keep: bool) -> Result<(), DeviceError> {
        self.runtime.block_on(self.writer.end_lease(keep))
    }

    pub(super) fn has_changed(&self) -> bool {
        let Change { target, old, new, .. } = &self.change;
        let held = self.runtime.block_on(self.writer.get(&target.part, Setting::Ecn)).unwrap();
        assert!(held == *old || held == *new, "{held:?}");
        held == *new
    }

    fn write(&self, value: Option<plan::Value>) -> Result<(), DeviceError> {
        let write = self.writer.set(&self.change.target.part, Setting::Ecn, value);
        self.runtime.block_on(write).map(drop)
    }
}
