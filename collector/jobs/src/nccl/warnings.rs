//! What each warning of NCCL's InfiniBand transport means. They are those of NVIDIA/nccl 2.18 to 2.30,
//! in `src/transport/net_ib*`, `src/misc/ibvwrap.cc` and `src/misc/socket.cc`.

/// The order in which warnings are blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    Cause,
    /// It comes with another warning that says more, or a job may run on after it.
    Hint,
    /// It follows from a failure elsewhere.
    Consequence,
}

use Weight::{Cause, Consequence, Hint};

const ADDRESSING: &str =
    "check addressing and routing first: the GID index, the subnets, the MTU and the traffic class";
const UNREACHABLE: &str = "The NIC could not resolve its peer's RoCE address while connecting, so check addressing and routing: the GID index, the subnets, and whether these two rails can reach each other";
const BAD_GID: &str = "The NIC refused the connection's addresses. Most often NCCL_IB_GID_INDEX names a GID that this port lacks, or one of another RoCE version or address family than the peer's, so check addressing";
const PORT_DOWN: &str =
    "This NIC's link went down. Look at its cable, its optics and its switch port";
const GPU_DIRECT: &str = "The NIC could not register memory. Check GPUDirect on this host: nvidia-peermem or DMA-BUF, ACS and the IOMMU. The fabric has no part in it";
const NO_DEVICE: &str =
    "NCCL could not use this NIC. Check its driver, and that a container is given /dev/infiniband";
const SETTINGS: &str =
    "NCCL's own settings do not fit these NICs. Read the line, and check its NCCL_IB_ variables";
const NO_SOCKET: &str = "A TCP connection could not be made, and no RDMA request failed. Check NCCL_SOCKET_IFNAME, firewalls, and that the peer's process is running";
const LOST_SOCKET: &str = "A TCP socket failed, and no RDMA request. Most often the peer's process had ended: read its log";

/// Notices, after which NCCL goes on.
const HARMLESS: [&str; 11] = [
    "port active",
    "client reregistration",
    "communication established",
    "path migrated",
    "LID change",
    "P_Key change",
    "SM change",
    "last WQE reached",
    "Enabling pre-posting",
    "no other device to fail over to",
    "already completed. Continue",
];

/// The first whose words are all in a warning counts.
#[rustfmt::skip]
const MEANINGS: &[(&[&str], Weight, &str)] = &[
    (&["ibv_modify_qp", "Connection timed out"], Cause, UNREACHABLE),
    (&["ibv_modify_qp", "Network is unreachable"], Cause, UNREACHABLE),
    (&["ibv_modify_qp", "No route to host"], Cause, UNREACHABLE),
    (&["ibv_modify_qp", "Network is down"], Cause, PORT_DOWN),
    (&["ibv_modify_qp"], Cause, BAD_GID),
    (&["ibv_query_gid"], Cause, BAD_GID),
    (&["ncclIbRoceGetVersionNum"], Cause, BAD_GID),
    (&["ibv_", "Cannot allocate memory"], Cause, "The NIC's driver could not pin memory. Raise the limit on locked memory (ulimit -l), also in containers. The fabric has no part in it"),
    (&["ibv_reg_"], Cause, GPU_DIRECT),
    (&["Peermem is not supported"], Cause, GPU_DIRECT),
    (&["ibv_open_device"], Cause, NO_DEVICE),
    (&["NET/IB", "Unable to open"], Cause, NO_DEVICE),
    (&["NET/IB", "Unable to query"], Cause, NO_DEVICE),
    (&["No IP interface found"], Cause, "NCCL found no interface for its TCP connections. Check NCCL_SOCKET_IFNAME"),
    (&["async", "port error"], Cause, PORT_DOWN),
    (&["GID table change"], Hint, "An address of this NIC came or went, which breaks the connections that use its GID. Look at what manages the interface, and at its link"),
    (&["async", "access violation"], Cause, "A peer asked this NIC for memory that is not registered. Check GPUDirect on this host, and whether a buffer was freed early"),
    (&["async", "local catastrophic error"], Cause, "The NIC itself failed. Look in this host's kernel log for its firmware and PCIe errors"),
    (&["async", "event"], Cause, "The NIC reported an error on one of its queues. Look in this host's kernel log"),
    (&["NET/IB", "incompatible"], Cause, "InfiniBand and RoCE NICs are mixed. Choose those of one kind with NCCL_IB_HCA"),
    (&["collective mismatch"], Cause, "Two ranks called a collective with different sizes. The fault is the job's own"),
    (&["message truncated"], Cause, "Two ranks called a collective with different sizes, or with different NCCL settings. The fault is the job's own"),
    (&["OOO RQ"], Cause, SETTINGS),
    (&["NET/IB", "virtual"], Cause, SETTINGS),
    (&["NET/IB", "NCCL_IB_"], Cause, SETTINGS),
    (&["NET/IB", "marked as failed"], Hint, "NCCL gave up one NIC, and tried to go on with another. Look at that NIC's link"),
    (&["Got CQE with error"], Hint, "An RDMA request failed, and the line with its status is not in this log"),
    (&["communicator encountered a fatal error"], Consequence, "NCCL stopped after an earlier error of a NIC, which is not in this log"),
    (&["ibv_post_"], Consequence, "The NIC took no more requests, after an earlier failure that is not in this log"),
    (&["Call to ibv_"], Cause, "The NIC's driver refused a call. Look in this host's kernel log"),
    (&["mlx5dv_"], Hint, "The NIC's driver refused a call. Look in this host's kernel log"),
    (&["NET/IB"], Consequence, "NCCL's InfiniBand transport met a state that it does not expect. Look for an earlier failure in the other hosts' logs"),
    (&["Connection reset by peer"], Cause, LOST_SOCKET),
    (&["Connection closed by remote peer"], Cause, LOST_SOCKET),
    (&["socketProgress"], Cause, LOST_SOCKET),
    (&["wrong magic"], Hint, "Something that is not a rank of this job connected to one of its TCP ports"),
    (&["Connection refused"], Cause, NO_SOCKET),
    (&["Connection timed out"], Cause, NO_SOCKET),
    (&["No route to host"], Cause, NO_SOCKET),
    (&["Network is unreachable"], Cause, NO_SOCKET),
    (&["Connect", "exceeded"], Cause, NO_SOCKET),
];

/// Returns `None` for a warning that is harmless or is not about the network.
pub(super) fn meaning(message: &str) -> Option<(Weight, &'static str)> {
    let fits = |(words, ..): &&(&[&str], _, _)| words.iter().all(|word| message.contains(word));
    let is_harmless = HARMLESS.iter().any(|words| message.contains(words));
    MEANINGS
        .iter()
        .find(fits)
        .filter(|_| !is_harmless)
        .map(|&(_, weight, meaning)| (weight, meaning))
}

/// `status` is one of `enum ibv_wc_status`.
pub(super) fn of_completion(status: u32, at_start: Option<bool>) -> (Weight, String) {
    const LOST: &str = "packets were lost for long, a link went down, or the peer died";
    let why = match (status, at_start) {
        (12, Some(true)) => format!("the peer never answered, as the job started. It may not be reachable at all, so {ADDRESSING}"),
        (12, Some(false)) => format!("the peer stopped answering after the job had been running, so {LOST}"),
        (12, None) => format!("the peer did not answer. If the job had just started, {ADDRESSING}. Otherwise {LOST}"),
        (1, _) => "a message did not fit its buffer. Check that the ranks run the same collective, and the same NCCL".to_owned(),
        (4, _) => "the NIC could not reach this host's own memory. Check its PCIe settings (ACS and the IOMMU) and GPUDirect. The fabric has no part in it".to_owned(),
        (5, _) => "the request was flushed after an earlier failure, which is not in this log. Read the other hosts' logs".to_owned(),
        (9, _) => "the peer found the request invalid. Check that both ends have the same MTU, and look in its log".to_owned(),
        (10 | 11, _) => "the peer refused the request. Look in its log, and at its memory registration and PCIe settings".to_owned(),
        (13, _) => "the peer was reached, and had no buffer ready. Its process is stuck or slow".to_owned(),
        _ => "the NIC or its driver refused the request. Look in that host's kernel log".to_owned(),
    };
    (if status == 5 { Consequence } else { Cause }, format!("Completion status {status}: {why}"))
}
