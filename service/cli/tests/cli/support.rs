use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const TUNED: &str =
    "mlx5: {rpg_ai_rate: 40, rpg_time_reset: 60, min_time_between_cnps: 9}
ecn: [{kmin: 3MB, kmax: 5MB, pmax: 20%}]";

/// A folder to run `weir` in. `weir.yaml` there is its configuration, once it exists.
pub(crate) struct Desk(TempDir);

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) exit: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// Killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn append(&self, name: &str, text: &str) {
        self.write(name, &(self.read(name) + text));
    }

    /// Gives the secret, which is also in `NAME.token`.
    pub(crate) fn issue_token(&self, name: &str, role: &str) -> String {
        self.run(&format!("tokens issue {name} --role {role} --out .")).exits(0);
        self.read(&format!("{name}.token")).trim().to_owned()
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(weir_binary());
        command.current_dir(self.0.path()).args(arguments.split(' ')).env_remove("WEIR_CONFIG");
        if self.path("weir.yaml").exists() {
            command.env("WEIR_CONFIG", "weir.yaml");
        }
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub(crate) fn json(&self, arguments: &str) -> Value {
        self.run(&format!("{arguments} --json")).exits(0).json()
    }

    pub(crate) fn plan(&self, params: &str) -> String {
        self.write("params.yaml", params);
        self.json("plan --params params.yaml")["id"].as_str().unwrap().to_owned()
    }

    /// The built-in lab, with its files here.
    pub(crate) fn start_lab(&self) -> Process {
        Process::start(&mut self.command("lab --dir .")).0
    }
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().expect("scripts/test.sh installs what the tests need");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            exit: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, expected: i32) -> Self {
        assert_eq!(self.exit, expected, "{}\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.out,
            self.err
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Process {
    /// Waits for its first line, and gives that too.
    pub(crate) fn start(command: &mut Command) -> (Self, String) {
        let mut process = Self::spawn(command.stdout(Stdio::piped()));
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "{command:?} ended without a word");
        (process, line.trim().to_owned())
    }

    pub(crate) fn signal(&self, name: &str) {
        Run::of(Command::new("kill").args(["-s", name, &self.0.id().to_string()])).exits(0);
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().expect("scripts/test.sh installs what the tests need"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// `WEIR_UNDER_TEST` names another, such as one that is installed.
pub(crate) fn weir_binary() -> PathBuf {
    std::env::var_os("WEIR_UNDER_TEST").map_or(env!("CARGO_BIN_EXE_weir").into(), PathBuf::from)
}

pub(crate) fn login_name() -> String {
    Run::of(Command::new("id").arg("-un")).exits(0).out.trim().to_owned()
}

pub(crate) fn in_repository(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn python(script: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg("-B").arg(in_repository(&format!("service/cli/tests/peers/{script}")));
    command
}

/// A port of loopback on which nothing listens.
pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The limit only ends a test that would hang. A server searches at a low priority, and so slowly on a busy machine.
#[track_caller]
pub(crate) fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(began.elapsed() < Duration::from_secs(400), "waited in vain");
        sleep(Duration::from_millis(5));
    }
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
pub(crate) fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    items(list).find(|item| item[key] == value).expect(value)
}
