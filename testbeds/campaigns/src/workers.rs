//! The same search in one process, and on one and two workers of one thread each.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use weir_model::{topology::generate::Blueprint, units::BitRate};

use crate::process::ours;

const JOBS: &str =
    "jobs: [{name: experts, hosts: 'gpu[001-016]', collective: all-to-all, size: 32MB, steps: 2}]";
const SEARCH: &str = "tune --topology fabric.yaml --workload jobs.yaml --json --out tuned";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Each time is that of the whole command, with its stress tests and its report. Those have as many threads as there are workers.
pub fn report() -> Result<String> {
    let (folder, address) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let topology =
        Blueprint::leaf_spine(4, 4, 2, BitRate::gbps(100)).build().map_err(|why| anyhow!(why))?;
    fs::write(folder.path().join("fabric.yaml"), topology.to_yaml())?;
    fs::write(folder.path().join("jobs.yaml"), JOBS)?;
    let command = |program, arguments: String| {
        let mut command = Command::new::<std::path::PathBuf>(program);
        command
            .args(arguments.split(' '))
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    };
    let _nats = Running(
        command("nats-server".into(), format!("-a 127.0.0.1 -p {} -js -sd store", address.port()))
            .spawn()?,
    );
    ensure!(
        (0..100).any(|_| TcpStream::connect(address)
            .inspect_err(|_| sleep(Duration::from_millis(100)))
            .is_ok()),
        "nats-server does not listen"
    );
    let search = |flags: String| -> Result<(f64, Vec<u8>)> {
        let began = Instant::now();
        let output =
            command(ours("weir")?, format!("{SEARCH} {flags}")).stdout(Stdio::piped()).output()?;
        ensure!(output.status.success(), "the search ended with {}", output.status);
        Ok((began.elapsed().as_secs_f64(), output.stdout))
    };
    let ((alone, result), mut workers, mut seconds) =
        (search("--threads 1".to_owned())?, Vec::new(), [0.0; 2]);
    for (place, took) in seconds.iter_mut().enumerate() {
        workers.push(Running(
            command(ours("weir")?, format!("worker --threads 1 --nats nats://{address}"))
                .spawn()?,
        ));
        let same;
        (*took, same) = search(format!("--threads {} --nats nats://{address}", place + 1))?;
        ensure!(same == result, "the result differs");
    }
    let [one, two] = seconds;
    Ok(format!(
        "A simulated search: {alone:.1} s on one thread, {one:.1} s on one worker, and {two:.1} s on two, which is {:.2} times as fast",
        one / two
    ))
}
