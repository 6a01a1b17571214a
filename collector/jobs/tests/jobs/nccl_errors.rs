//! NCCL's warnings, laid out here from the format strings of 2.18 to 2.30.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_jobs::nccl::{TransportError, first_error};
use weir_model::input::Source;

use crate::nccl_tests::launched;

const RETRIES: &str = "NET/IB: Got completion from peer 10.9.0.2<4000> with status=12 opcode=0 len=0 vendor err 129 (Send) localGid ::ffff:10.1.0.1 remoteGids::ffff:10.1.0.2 hca mlx5_3";

/// Each with words of its explanation, its device and its peer.
const WARNINGS: [(&str, &str, &str, &str); 17] = [
    (
        "NET/IB : Got completion from peer 10.9.0.2<4000> with error 12, opcode 0, len 0, vendor err 129 (Recv)",
        "did not answer",
        "",
        "10.9.0.2",
    ),
    (RETRIES, "did not answer", "mlx5_3", "10.1.0.2"),
    (
        "NET/IB: Got completion from peer 10.9.0.2<4000> with status=IBV_WC_LOC_PROT_ERR(4) opcode=IBV_WC_SEND(0) vendor_err=81 hca mlx5_3",
        "PCIe",
        "mlx5_3",
        "10.9.0.2",
    ),
    (
        "NET/IB: Got completion from peer fd00::2%eth0<4000> with status=13 opcode=0 len=0 vendor err 135 (Send)",
        "no buffer ready",
        "",
        "fd00::2",
    ),
    ("Call to ibv_modify_qp failed with error Connection timed out", "routing", "", ""),
    (
        "Call to ibv_modify_qp failed with 101 Network is unreachable, on dev mlx5_3:1, curr state INIT, next state RTR, local GID index 3, local GID ::ffff:10.1.0.1, remote GID ::ffff:10.2.0.2",
        "routing",
        "mlx5_3",
        "10.2.0.2",
    ),
    (
        "Call to ibv_modify_qp failed with 22 Invalid argument, on dev mlx5_3:1, curr state INIT, next state RTR, local GID index 7, local GID ::, remote GID ::",
        "GID_INDEX",
        "mlx5_3",
        "",
    ),
    ("Call to ibv_modify_qp failed with error No data available errno 61", "GID_INDEX", "", ""),
    ("Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "ulimit", "", ""),
    ("Call to ibv_reg_mr failed with error Bad address", "GPUDirect", "", ""),
    ("NET/IB : Unable to open device mlx5_3", "/dev/infiniband", "mlx5_3", ""),
    ("NET/IB : mlx5_3:1 Got async event : port error", "link went down", "mlx5_3", ""),
    ("NET/IB : mlx5_3:1 Got non-fatal async event: GID table change(18)", "GID", "mlx5_3", ""),
    ("NET/IB : mlx5_3:1 async fatal event: local catastrophic error", "NIC itself", "mlx5_3", ""),
    (
        "NET/IB : req 0/1 tag 0 peer 10.9.0.2<4000> collective mismatch error, local size 8 remote size 4",
        "job's own",
        "",
        "10.9.0.2",
    ),
    (
        "socketStartConnect: Connect to 10.9.0.2<4000> failed : No route to host",
        "NCCL_SOCKET_IFNAME",
        "",
        "10.9.0.2",
    ),
    ("socketProgress: Connection closed by remote peer gpu2<4000>", "process had ended", "", ""),
];

fn warning(time: &str, message: &str) -> String {
    format!("{time}gpu1:41:45 [0] transport/net_ib.cc:1 NCCL WARN {message}\n")
}

fn error_in(log: &str) -> Option<TransportError> {
    first_error(&Source::new("log", log))
}

#[test]
fn each_warning_has_its_cause_device_and_peer_under_any_launcher() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(17);
    let flushed = warning("", &RETRIES.replace("=12", "=5"));
    for (message, words, device, peer) in WARNINGS {
        let log = [
            warning("", "NET/IB : mlx5_1:1 Got async event : client reregistration"),
            flushed.clone(),
            warning("", message),
        ]
        .concat();
        let error = error_in(&log).unwrap();
        let place = (
            error.rdma_device.clone().unwrap_or_default(),
            error.peer.map(|peer| peer.to_string()).unwrap_or_default(),
        );
        assert_eq!(
            (error.line, error.host.as_deref(), place),
            (3, Some("gpu1"), (device.into(), peer.into())),
            "{message}"
        );
        assert!(error.explanation.contains(words), "{message}: {}", error.explanation);
        for _ in 0..60 {
            let launched = launched(&log, &mut rng);
            assert_eq!(error_in(&launched).as_ref(), Some(&error), "{launched}");
        }
    }
    assert_eq!(error_in(&warning("", "Cuda failure 'out of memory'")), None);
}

#[test]
fn a_time_is_claimed_only_where_the_log_has_one() {
    let late = "[2026-03-02 15:00:00] ";
    let start = |time: &str| format!("{time}gpu1:41:41 [0] NCCL INFO NCCL version 2.28.3\n");
    let cases = [
        (start("") + &warning(late, "NET/IB: Got CQE with error (devIndex=0)"), None),
        (start("") + "loss_scale 1, epoch 0\n", None),
        (start("[2026-03-02 14:59:00] "), Some(true)),
        (start("[2026-03-02 09:00:00] "), Some(false)),
        (start("") + "iteration 40/900 | loss 2.3\n", Some(false)),
    ];
    for (before, at_start) in cases {
        assert_eq!(
            error_in(&(before.clone() + &warning(late, RETRIES))).unwrap().at_start,
            at_start,
            "{before}"
        );
    }
    let mixed = warning(late, RETRIES) + &warning("[2026-03-02 14:59:58] ", WARNINGS[11].0);
    assert_eq!(error_in(&mixed).unwrap().line, 2);
}
