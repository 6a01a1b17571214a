//! The agent with no server.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use weir_model::{counters::Counter, reading::Snapshot};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn agent(sysfs: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir-agent"));
    command.env_clear().args(["--name", "gpu1", "--sysfs"]).arg(sysfs);
    command
}

fn set_received_words(sysfs: &Path, words: u64) -> io::Result<()> {
    let counters = sysfs.join("class/infiniband/mlx5_0/ports/1/counters");
    fs::create_dir_all(&counters)?;
    fs::write(sysfs.join("draft"), format!("{words}\n"))?;
    fs::rename(sysfs.join("draft"), counters.join("port_rcv_data"))
}

fn scrape(address: &str) -> io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer).map(|_| answer)
}

#[test]
fn once_prints_a_line_of_a_recording() {
    let sysfs = tempfile::tempdir().unwrap();
    set_received_words(sysfs.path(), 25).unwrap();
    let output = agent(sysfs.path()).arg("--once").output().unwrap();
    let snapshot: Snapshot = serde_json::from_slice(&output.stdout).unwrap();
    let counters = &snapshot.reading("gpu1").unwrap().counters;
    assert_eq!(counters.get(Counter::RdmaRxBytes.of_port(), 0), Some(100));
}

#[test]
fn its_metrics_follow_the_counters() {
    let sysfs = tempfile::tempdir().unwrap();
    set_received_words(sysfs.path(), 0).unwrap();
    let mut command = agent(sysfs.path());
    command.args(["--listen", "127.0.0.1:0", "--interval", "20ms"]).stderr(Stdio::piped());
    let mut running = Running(command.spawn().unwrap());
    let line = BufReader::new(running.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let address = line.split('/').nth(2).unwrap();
    for words in [25, 50] {
        set_received_words(sysfs.path(), words).unwrap();
        let series = r#"weir_port_rdma_rx_bytes_total{device="gpu1",port="mlx5_0/1"}"#;
        let is_shown = |_| {
            sleep(Duration::from_millis(20));
            scrape(address).unwrap().contains(&format!("{series} {}\n", 4 * words))
        };
        assert!((0..500).any(is_shown), "{}", scrape(address).unwrap());
    }
}
