//! The shaper, against real `tc` and the kernel, in a network namespace of its own.

use std::{
    net::UdpSocket,
    os::unix::fs::MetadataExt,
    process::Command,
    time::{Duration, Instant},
};

use weir_local::{
    lease::{Lease, Leased, SettingStore},
    linux::LinuxSwitch,
};
use weir_model::{
    counters::Counter,
    plan::{Part, Setting, Value},
    units::Timestamp,
};

const INSIDE: &str = "WEIR_TEST_IS_IN_A_NAMESPACE";

fn run(line: &str) -> String {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{line}: {text}");
    text
}

#[tokio::test]
async fn a_cap_limits_real_traffic_and_ends_with_its_lease_and_spares_the_operators_disciplines() {
    let folder = tempfile::tempdir().unwrap();
    if std::env::var_os(INSIDE).is_none() {
        let sudo = if folder.path().metadata().unwrap().uid() == 0 { "" } else { "sudo " };
        let itself = std::env::current_exe().unwrap();
        return assert!(
            run(&format!(
                "{sudo}env {INSIDE}=1 unshare --net {} a_cap_limits_real_traffic",
                itself.display()
            ))
            .contains("1 passed")
        );
    }
    for line in [
        "link add swp1 up type veth peer swp2",
        "link set swp2 up",
        "address add 10.0.0.1/24 dev swp1",
        "neighbour add 10.0.0.2 lladdr 02:00:00:00:00:02 dev swp1",
    ] {
        run(&format!("ip {line}"));
    }
    let (switch, port, socket) = (
        LinuxSwitch::default(),
        Part::Port("swp1".to_owned()),
        UdpSocket::bind("10.0.0.1:0").unwrap(),
    );
    let set = async |mbps| switch.set(&port, Setting::RateCapMbps, Some(Value::Number(mbps))).await;
    let sent = async || {
        let reading = switch.read("leaf").await.unwrap();
        reading
            .counters
            .get(
                Counter::TxBytes.of_port(),
                reading.device.ports.iter().position(|port| port.name == "swp1").unwrap(),
            )
            .unwrap() as f64
    };
    // Of 5 MB: how much leaves beyond what 8 Mb/s allows.
    let excess = async || {
        let (began, before) = (Instant::now(), sent().await);
        socket.set_nonblocking(true).unwrap();
        (0..5000).for_each(|_| drop(socket.send_to(&[0; 1000], "10.0.0.2:4791")));
        sent().await - before - 1e6 * began.elapsed().as_secs_f64()
    };
    let (mut lease, original) =
        (Lease::open(folder.path()).unwrap(), run("tc qdisc show dev swp1"));
    for (mbps, standing) in [(4, 0), (8, 4)] {
        let change = Leased {
            part: port.clone(),
            setting: Setting::RateCapMbps,
            old: Some(Value::Number(0)),
            new: Some(Value::Number(mbps)),
        };
        lease.take(&switch, vec![change], Timestamp::now(), Duration::from_mins(1)).await.unwrap();
        assert_eq!(
            switch.get(&port, Setting::RateCapMbps).await,
            Ok(Some(Value::Number(standing))),
            "one cap stands until the next is written"
        );
        set(mbps).await.unwrap();
    }
    assert!(run("tc qdisc show dev swp1").contains("rate 8Mbit") && excess().await < 140_000.0);
    lease.end(&switch, false).await.unwrap();
    assert!(run("tc qdisc show dev swp1") == original && excess().await > 140_000.0);

    run("tc qdisc add dev swp1 root handle 1: htb");
    assert!(set(8).await.unwrap_err().0.contains("disciplines of its own"));
    run("tc qdisc replace dev swp1 root handle 2: tbf rate 100mbit burst 50000 latency 10ms");
    let original = run("tc qdisc show dev swp1");
    assert!(set(8).await.is_ok() && set(0).await.is_err() && set(100).await.is_ok());
    assert_eq!(run("tc qdisc show dev swp1"), original);
}
