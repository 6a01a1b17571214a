//! The first transport error of a log, which the others only follow from.

use std::net::IpAddr;

use jiff::civil::DateTime;
use serde::Serialize;
use weir_model::input::Source;

use super::process_in;

/// What every queue pair reports once any has failed.
const FLUSHED: u32 = 5;
/// An error so soon after a log's first line is one of starting.
const STARTING_SECONDS: i64 = 300;
const SOCKET_ERRORS: [&str; 5] = [
    "Connection reset by peer",
    "Connection closed by remote peer",
    "Connection refused",
    "Connection timed out",
    "No route to host",
];
const SIGNS_OF_WORK: [&str; 5] = ["iteration", "loss", "step ", "epoch", "tokens/s"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TransportError {
    pub line: usize,
    pub host: Option<String>,
    pub rdma_device: Option<String>,
    /// Its RDMA address if that is logged, or else that of its socket.
    pub peer: Option<IpAddr>,
    /// Of the completion. Absent for a socket's error.
    pub status: Option<u32>,
    /// Absent if the log does not show it.
    pub at_start: Option<bool>,
    pub explanation: String,
}

/// Ranks' lines are mixed, so where all errors have times, the earliest counts.
pub fn first_error(log: &Source) -> Option<TransportError> {
    let lines: Vec<&str> = log.text().lines().collect();
    let is_socket_error = |line: &str| {
        line.contains("NCCL WARN") && SOCKET_ERRORS.iter().any(|words| line.contains(words))
    };
    let errors = lines
        .iter()
        .enumerate()
        .filter(|(_, line)| status_in(line).is_some() || is_socket_error(line));
    let errors: Vec<(usize, &str)> = errors.map(|(place, line)| (place, *line)).collect();
    let is_timed = errors.iter().all(|(_, line)| time_in(line).is_some());
    let &(place, line) = errors.iter().min_by_key(|&&(place, line)| {
        (status_in(line) == Some(FLUSHED), time_in(line).filter(|_| is_timed), place)
    })?;
    let (before, status) = (&lines[..place], status_in(line));
    let age = time_in(line)
        .zip(before.iter().find_map(|line| time_in(line)))
        .map(|(now, first)| now.duration_since(first).as_secs());
    let is_work = |line: &&str| {
        !line.contains("NCCL")
            && SIGNS_OF_WORK.iter().any(|sign| line.to_lowercase().contains(sign))
            && line.contains(|c: char| c.is_ascii_digit())
    };
    let at_start = match age {
        Some(seconds) => Some(seconds < STARTING_SECONDS && !before.iter().any(is_work)),
        None if before.iter().any(is_work) => Some(false),
        None => before.iter().any(|line| line.contains("NCCL INFO")).then_some(true),
    };
    let address = |key: &str| {
        Some(word_after(line, key)?.split('<').next()?.parse::<IpAddr>().ok()?.to_canonical())
    };
    Some(TransportError {
        line: place + 1,
        host: line
            .split_once("NCCL WARN")
            .and_then(|(prefix, _)| process_in(prefix))
            .map(|(_, host)| host.to_owned()),
        rdma_device: word_after(line, " hca ").map(str::to_owned),
        peer: ["remoteGids", "remoteGid", "peer ", "from ", "to "].into_iter().find_map(address),
        status,
        at_start,
        explanation: explain(status, at_start),
    })
}

/// Versions write `error 12`, `status=12` or `status=IBV_WC_RETRY_EXC_ERR(12)`. The opcode and length beside it may be garbage.
fn status_in(line: &str) -> Option<u32> {
    let (_, message) = line.split_once("Got completion")?;
    let word = word_after(message, "status=").or_else(|| word_after(message, "error "))?;
    word.rsplit('(').next()?.trim_end_matches([',', ')']).parse().ok()
}

fn word_after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once(key)?.1.split_whitespace().next()
}

/// Such as `[2026-09-09 10:46:33]`, near the start.
fn time_in(line: &str) -> Option<DateTime> {
    line.match_indices("20")
        .take_while(|&(at, _)| at < 48)
        .find_map(|(at, _)| line.get(at..at + 19)?.parse().ok())
}

/// The statuses are those of `enum ibv_wc_status`.
fn explain(status: Option<u32>, at_start: Option<bool>) -> String {
    const NEVER: &str = "check addressing and routing first: the GID index, the subnets, the MTU and the traffic class";
    const LOST: &str = "packets were lost for long, a link went down, or the peer died";
    let Some(status) = status else {
        return "A TCP socket failed, and no RDMA request. Most often the peer's process had ended: read its log".to_owned();
    };
    let why = match (status, at_start) {
        (12, Some(true)) => format!("the peer never answered, as the job started. It may not be reachable at all, so {NEVER}"),
        (12, Some(false)) => format!("the peer stopped answering after the job had been running, so {LOST}"),
        (12, None) => format!("the peer did not answer. If the job had just started, {NEVER}. Otherwise {LOST}"),
        (4, _) => "the NIC could not reach this host's own memory. Check its PCIe settings (ACS and the IOMMU) and GPUDirect. The fabric has no part in it".to_owned(),
        (FLUSHED, _) => "the request was flushed after an earlier failure, which is not in this log. Read the other hosts' logs".to_owned(),
        (9..=11, _) => "the peer refused the request. Look in its log, and at its memory registration and PCIe settings".to_owned(),
        (13, _) => "the peer was reached, and had no buffer ready. Its process is stuck or slow".to_owned(),
        _ => "the NIC or its driver refused the request. Look in that host's kernel log".to_owned(),
    };
    format!("Completion status {status}: {why}")
}
