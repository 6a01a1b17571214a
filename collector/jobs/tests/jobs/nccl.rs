use weir_formats::read_lossy;
use weir_jobs::nccl::{Given, import};
use weir_kit::sample;
use weir_model::{input::Source, workload::Collective};

fn jobs(logs: &[Source], collective: Option<Collective>) -> String {
    let imported = import(logs, Given { collective, size: None }).map(|imported| imported.yaml);
    Vec::from_iter(imported.unwrap_or_else(|error| error.message).split_whitespace()).join(" ")
}

#[test]
fn real_logs_give_their_hosts_collective_and_size() {
    let Some(folder) = sample("nics/nccl") else { return };
    let cases = [
        (
            "aws-efa-16rank-allreduce",
            None,
            "hosts: \"nccl-tests-efa-16-worker-[0-1]\" collective: all-reduce size: 4GiB",
        ),
        ("dranet-gke-rdma", None, "give --collective"),
        (
            "dranet-gke-rdma",
            Some(Collective::AllGather),
            "hosts: \"nccl-gib-test-[0-1]\" collective: all-gather size: 8GiB",
        ),
        ("single-node-2gpu-nccl2.27", None, "inside one host"),
        ("superbench-allreduce", None, "inside one host"),
    ];
    for (name, collective, words) in cases {
        let found = jobs(&[read_lossy(&folder.join(format!("{name}.log"))).unwrap()], collective);
        assert!(found.contains(words), "{name}: {found}");
    }
}

/// Each GPU is in a communicator with its like on the other host.
fn log_of(host: &str, rank: u8) -> Source {
    let lines = (0..2).flat_map(|gpu| {
        let call = |name, count| format!("{name}: opCount 0 sendbuff 0x1 recvbuff 0x2 count {count} datatype 9 op 0 root 0 comm 0xa [nranks=2] stream 0x3");
        [
            "NCCL_IB_QPS_PER_CONNECTION set by environment to 4.".to_owned(),
            format!("comm 0xa rank {rank} nranks 2 cudaDev 0 nvmlDev {gpu} busId 6000 commId 0xc{gpu} - Init COMPLETE"),
            call("AllReduce", 1000),
            call("AllGather", 250_000),
        ]
        .map(|message| format!("[default{gpu}]:{host}:7{gpu}:99 [0] NCCL INFO {message}\n"))
    });
    Source::new(host, lines.collect::<String>())
}

#[test]
fn each_communicator_is_a_job_on_its_own_rails_in_the_order_of_its_ranks() {
    let logs = [log_of("gpu2", 0), log_of("gpu1", 1)];
    let job = |rail| {
        format!(
            "- name: nccl-{} hosts: \"gpu[2,1]\" collective: all-gather size: 1MB rails: [{rail}] queue_pairs: 4",
            rail + 1
        )
    };
    assert_eq!(jobs(&logs, None), format!("version: 1 jobs: {} {}", job(0), job(1)));
    assert!(jobs(&logs[..1], None).contains("give every host's log"));
    assert!(jobs(&[Source::new("", "hello")], None).contains("NCCL_DEBUG=INFO"));
}

#[test]
fn split_communicators_stay_apart_in_each_versions_words() {
    // Four hosts are split in halves, and then into odd and even. Addresses differ between processes.
    let log = |numbered: &str| {
        let host = |rank: u8| {
            let split = |count: u8, colour: u8, new_rank: u8| {
                let number = if numbered.is_empty() {
                    String::new()
                } else {
                    format!(" {numbered} {count}")
                };
                [
                    format!(
                        "ncclCommSplit comm 0x{count}{rank} rank {new_rank} nranks 2 cudaDev 0 nvmlDev 0 busId 1 parent 0xa{rank}{number} color {colour} key {rank} - Init COMPLETE"
                    ),
                    format!(
                        "AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x2 count 500 datatype 9 op 0 root 0 comm 0x{count}{rank} [nranks=2] stream 0x3"
                    ),
                ]
            };
            let world = format!(
                "comm 0xa{rank} rank {rank} nranks 4 cudaDev 0 nvmlDev 0 busId 1 commId 0xc - Init COMPLETE"
            );
            let lines = [world].into_iter().chain(split(1, rank / 2, rank % 2)).chain(split(
                2,
                rank % 2,
                rank / 2,
            ));
            String::from_iter(lines.map(|line| format!("n{rank}:70:99 [0] NCCL INFO {line}\n")))
        };
        Source::new("log", String::from_iter((0..4).map(host)))
    };
    for numbered in ["", "splitCount", "childCount"] {
        let found = jobs(&[log(numbered)], None);
        let hosts = Vec::from_iter(found.split('"').skip(1).step_by(2));
        assert_eq!(hosts, ["n[0-1]", "n[0,2]", "n[1,3]", "n[2-3]"], "{numbered}");
    }
}
