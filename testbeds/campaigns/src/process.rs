//! A program under measurement: what it has cost, by the kernel's account.

use std::{
    env,
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use tokio::{net::TcpStream, time::sleep};

const STARTS_WITHIN: Duration = Duration::from_secs(60);

/// It is killed when this is dropped.
pub(crate) struct Process {
    /// Where it listens, if it does.
    pub(crate) address: SocketAddr,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let (log, program) = (NamedTempFile::new()?, command.get_program().to_owned());
        // The environment could name a server to report to, or tune a runtime.
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        let child = command
            .stdout(Stdio::null())
            .stderr(File::create(log.path())?)
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { address: (Ipv4Addr::LOCALHOST, 0).into(), child, log })
    }

    /// Returns once it listens on the loopback address that it was given with `listen_flag`.
    pub(crate) async fn listening(command: &mut Command, listen_flag: &str) -> Result<Self> {
        let address = free_address()?;
        Self::listening_at(command.arg(format!("{listen_flag}={address}")), address).await
    }

    pub(crate) async fn nats(folder: &Path) -> Result<Self> {
        let (mut command, address) = (Command::new("nats-server"), free_address()?);
        command.args(["-a", "127.0.0.1", "-p", &address.port().to_string(), "-js", "-sd"]);
        Self::listening_at(command.arg(folder.join("nats")), address).await
    }

    async fn listening_at(command: &mut Command, address: SocketAddr) -> Result<Self> {
        let (mut process, began) = (Self::spawn(command)?, Instant::now());
        process.address = address;
        while TcpStream::connect(address).await.is_err() {
            if process.child.try_wait()?.is_some() || began.elapsed() > STARTS_WITHIN {
                bail!(
                    "{} did not start:\n{}",
                    command.get_program().display(),
                    process.last_words()
                );
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(process)
    }

    pub(crate) async fn weir_serve(config: &Path) -> Result<Self> {
        let mut command = Command::new(ours("weir")?);
        Self::listening(command.arg("serve").arg("--config").arg(config), "--listen").await
    }

    /// User and system time of all its threads, those that have ended too.
    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let (_, after_name) = stat.rsplit_once(')').context("a process has no name")?;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / rustix::param::clock_ticks_per_second() as f64)
    }

    /// The most that has ever been resident, in millions of bytes.
    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        peak_megabytes(&self.child)
    }

    pub(crate) fn last_words(&self) -> String {
        let log = fs::read_to_string(self.log.path()).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Runs a program to its end, looking at its memory twenty times a second.
pub(crate) fn run_for_peak_megabytes(command: &mut Command) -> Result<f64> {
    let (mut child, mut peak) = (command.spawn()?, 0.0);
    loop {
        peak = peak_megabytes(&child).unwrap_or(peak);
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(peak),
            Some(status) => bail!("{} ended with {status}", command.get_program().display()),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

fn peak_megabytes(child: &Child) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the process has ended")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// One of Weir's binaries: beside this one, or for a test, in the folder above.
pub(crate) fn ours(name: &str) -> Result<PathBuf> {
    let this = env::current_exe()?;
    let mut places = this.ancestors().skip(1).take(2).map(|folder| folder.join(name));
    let found = places.find(|path| path.is_file());
    found.with_context(|| {
        format!("there is no {name}: run `cargo build --workspace` in this profile")
    })
}
