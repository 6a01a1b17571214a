//! The first transport error of a log, which the others only follow from.

use std::{borrow::Cow, collections::HashMap, net::IpAddr};

use jiff::civil::DateTime;
use serde::Serialize;
use weir_model::input::Source;

use super::{
    lines, process_in,
    warnings::{Weight, meaning, of_completion},
};

/// An error so soon after NCCL began is one of starting.
const STARTING_SECONDS: i64 = 300;
const SIGNS_OF_START: [&str; 4] = ["NCCL version", "Bootstrap", "Init START", "Init COMPLETE"];
const SIGNS_OF_WORK: [&str; 4] = ["iteration", "step", "epoch", "loss"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TransportError {
    pub line: usize,
    pub host: Option<String>,
    pub rdma_device: Option<String>,
    /// Its RDMA address if that is logged, or else that of its socket.
    pub peer: Option<IpAddr>,
    /// Absent unless it is a completion's.
    pub status: Option<u32>,
    /// Absent if the log does not show it.
    pub at_start: Option<bool>,
    pub explanation: String,
}

struct Warning<'a> {
    place: usize,
    time: Option<DateTime>,
    host: Option<&'a str>,
    message: &'a str,
    weight: Weight,
}

/// Ranks' lines are mixed, so where all errors have times, the earliest counts.
pub fn first_error(log: &Source) -> Option<TransportError> {
    let lines = Vec::from_iter(lines(log));
    let warnings = warnings(&lines);
    let is_timed = warnings.iter().all(|warning| warning.time.is_some());
    let first =
        warnings.iter().min_by_key(|it| (it.weight, it.time.filter(|_| is_timed), it.place))?;
    let (status, at_start) =
        (status_in(first.message), is_at_start(first.time, &lines[..first.place]));
    Some(TransportError {
        line: first.place + 1,
        host: first.host.map(str::to_owned),
        rdma_device: device_in(first.message).map(str::to_owned),
        peer: peer_in(first.message),
        status,
        at_start,
        explanation: match status {
            Some(status) => of_completion(status, at_start).1,
            None => meaning(first.message)?.1.to_owned(),
        },
    })
}

fn warnings<'a>(lines: &'a [Cow<'a, str>]) -> Vec<Warning<'a>> {
    let (mut warnings, mut ports_down) = (Vec::<Warning<'_>>::new(), HashMap::new());
    for (place, line) in lines.iter().enumerate() {
        // PyTorch repeats NCCL's last warning without its prefix.
        let bare = || {
            ["NET/IB", "Call to ibv_"]
                .iter()
                .find_map(|start| Some(line.split_at(line.find(start)?)))
        };
        let parts = line.split_once("NCCL WARN").or_else(bare);
        let Some((prefix, message)) = parts else { continue };
        let is_warning = line.contains("NCCL WARN")
            || status_in(message).is_some()
            || lines[place.saturating_sub(1)].contains("Last error");
        let host = process_in(prefix).map(|(host, _)| host);
        // A link that came back before anything failed may have done no harm.
        if message.contains("port active")
            && let Some(down) = ports_down.remove(&(host, device_in(message)))
            && warnings.last().is_some_and(|last| last.place == down)
        {
            warnings.last_mut().into_iter().for_each(|last| last.weight = Weight::Hint);
        }
        let completion = status_in(message).map(|status| of_completion(status, None).0);
        let weight = completion.or(meaning(message).map(|(weight, _)| weight));
        let Some(weight) = weight.filter(|_| is_warning) else { continue };
        if message.contains("port error") {
            ports_down.insert((host, device_in(message)), place);
        }
        warnings.push(Warning { place, time: time_in(prefix), host, message, weight });
    }
    warnings
}

/// By default NCCL puts a time on warnings alone, and those do not say when the job began.
fn is_at_start(time: Option<DateTime>, before: &[Cow<'_, str>]) -> Option<bool> {
    let is_recent = |line: &Cow<'_, str>| {
        Some(time?.duration_since(time_in(line)?).as_secs() < STARTING_SECONDS)
    };
    if before.iter().any(|line| shows_work(line))
        || before.iter().find_map(is_recent) == Some(false)
    {
        return Some(false);
    }
    let is_start = |line: &&Cow<'_, str>| {
        line.contains("NCCL") && SIGNS_OF_START.iter().any(|sign| line.contains(sign))
    };
    before.iter().filter(is_start).find_map(is_recent)
}

/// Such as `iteration 12` or `loss=2.31`, and not a setting such as `loss_scale 1` or `epoch 0`.
fn shows_work(line: &str) -> bool {
    let line = line.to_lowercase();
    let words = Vec::from_iter(
        line.split([' ', '\t', ':', '=', ',', '|', '/', '\'']).filter(|word| !word.is_empty()),
    );
    let is_progress = |pair: &[&str]| {
        SIGNS_OF_WORK.contains(&pair[0]) && pair[1].parse::<f64>().is_ok_and(|it| it > 0.0)
    };
    !line.contains("nccl") && words.windows(2).any(is_progress)
}

/// Versions write `error 12`, `status=12` or `status=IBV_WC_RETRY_EXC_ERR(12)`. The opcode and length beside it may be garbage.
fn status_in(message: &str) -> Option<u32> {
    let (_, message) = message.split_once("Got completion")?;
    let word = word_after(message, "status=").or_else(|| word_after(message, "error "))?;
    word.rsplit('(').next()?.trim_end_matches([',', ')']).parse().ok()
}

fn device_in(message: &str) -> Option<&str> {
    let named =
        [" hca ", "on dev ", "open device ", "query device ", "device=", "device:", "local ["];
    let named = named.iter().find_map(|key| word_after(message, key));
    let leading = || word_after(message, "NET/IB : ").filter(|word| word.contains(':'));
    named.or_else(leading)?.rsplit(']').next()?.split([':', ',', ')']).next()
}

fn peer_in(message: &str) -> Option<IpAddr> {
    let address = |word: &str| word.trim_end_matches(',').split('%').next()?.parse::<IpAddr>().ok();
    let gid = ["remoteGids", "remoteGid", "remote GID "]
        .iter()
        .find_map(|key| address(word_after(message, key)?));
    let socket = || message.split_whitespace().find_map(|word| address(word.split_once('<')?.0));
    gid.filter(|gid| !gid.is_unspecified()).or_else(socket).map(|peer| peer.to_canonical())
}

fn word_after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once(key)?.1.split_whitespace().next()
}

/// The first such as `2026-09-09 10:46:33`.
fn time_in(line: &str) -> Option<DateTime> {
    line.match_indices("20").find_map(|(at, _)| line.get(at..at + 19)?.parse().ok())
}
