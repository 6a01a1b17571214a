//! What a NIC vendor's tool printed on a host that Weir cannot reach.

use std::{
    collections::{BTreeMap, HashMap},
    sync::atomic::{AtomicUsize, Ordering},
};

use weir_model::{
    input::{InputError, Source},
    reading::{Description, PortInfo, Reading, Trust},
    topology::DeviceKind,
    units::{Millimetres, Timestamp},
};

use super::ascend;
use crate::{Profiles, clock::steady_now, profile::Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// `hccn_tool` commands with their answers, or a CSV of its statistics. Ascend's fault
    /// diagnosis collects them as `npu_info_*.txt` and `npu_*_details.csv`.
    Hccn,
    MlnxQos,
}

/// Each poll gives the next row of a table, and then the last again.
pub struct SavedOutput {
    /// Never empty.
    readings: Vec<Reading>,
    polls: AtomicUsize,
}

impl SavedOutput {
    pub fn parse(tool: Tool, source: &Source, profiles: &Profiles) -> Result<Self, InputError> {
        let rules = &profiles.nics["ascend"].statistics.0;
        let (mut readings, expected) = match tool {
            Tool::Hccn if source.text().starts_with("timestamp,") => {
                (hccn_table(source, rules)?, "row")
            }
            Tool::Hccn => (vec![hccn_transcript(source, rules)], "`hccn_tool -i CHIP` command"),
            Tool::MlnxQos => (vec![mlnx_qos(source)], "output of `mlnx_qos`"),
        };
        readings.retain(|reading| !reading.device.ports.is_empty());
        if readings.is_empty() {
            return Err(source.error(1, format!("it has no {expected}")));
        }
        Ok(Self { readings, polls: AtomicUsize::new(0) })
    }

    pub fn read(&self, name: &str) -> Reading {
        let poll = self.polls.fetch_add(1, Ordering::Relaxed);
        let reading = self.readings[poll.min(self.readings.len() - 1)].clone();
        let device = Description { name: name.to_owned(), ..Description::clone(&reading.device) };
        Reading { device: device.into(), ..reading }
    }
}

fn hccn_table(source: &Source, rules: &[Rule]) -> Result<Vec<Reading>, InputError> {
    let mut lines = source.content_lines();
    let headings: Vec<&str> = lines.next().unwrap_or_default().1.split(',').collect();
    let row = |(line, text): (usize, &str)| {
        let cells: HashMap<_, _> = headings.iter().copied().zip(text.split(',')).collect();
        let number = |name| cells.get(name)?.parse::<u32>().ok();
        let time = number("timestamp").and_then(|time| Timestamp::from_second(time.into()).ok());
        let is_whole = text.split(',').count() == headings.len();
        let Some((time, chip)) = time.zip(number("npu_index")).filter(|_| is_whole) else {
            let form =
                "a row has a cell for each heading, a `timestamp` in seconds and an `npu_index`";
            return Err(source.error(line, form));
        };
        let mut reading = empty(time);
        add_chip(&mut reading, chip, rules, &cells, |_| None);
        Ok(reading)
    };
    lines.map(row).collect()
}

/// An answer ends at an empty line. Of a command that was run twice, the later answer counts.
fn hccn_transcript(source: &Source, rules: &[Rule]) -> Reading {
    let (mut chips, mut open) = (BTreeMap::<u32, HashMap<String, String>>::new(), None);
    for line in source.text().lines() {
        let command = line.split_once("hccn_tool -i ").and_then(|(_, rest)| {
            let (chip, words) = rest.trim().split_once(' ')?;
            Some((chip.parse().ok()?, words.to_owned()))
        });
        if let Some((chip, words)) = command {
            open = Some(
                chips.entry(chip).or_default().entry(words).insert_entry(String::new()).into_mut(),
            );
        } else if line.trim().is_empty() {
            open = None;
        } else if let Some(answer) = &mut open {
            answer.extend([line, "\n"]);
        }
    }
    let mut reading = empty(steady_now());
    for (chip, answers) in &chips {
        let statistics = answers.get(ascend::STATISTICS).map_or("", String::as_str);
        let statistics = ascend::fields(statistics).collect();
        add_chip(&mut reading, *chip, rules, &statistics, |words| answers.get(words).cloned());
    }
    reading
}

fn add_chip(
    reading: &mut Reading,
    chip: u32,
    rules: &[Rule],
    statistics: &HashMap<&str, &str>,
    ask: impl Fn(&str) -> Option<String>,
) {
    let device = std::sync::Arc::make_mut(&mut reading.device);
    let (row, mut port) =
        (device.ports.len(), PortInfo { name: format!("npu{chip}"), ..PortInfo::default() });
    for (key, value) in ascend::describe(ask, &mut port) {
        reading.counters.set(key, row, value);
    }
    for rule in rules {
        match rule.read(port.speed, |name| Ok(statistics.get(name))) {
            Ok(Some(value)) => {
                reading.counters.set(rule.key, row, value);
                device.behaviours.declare(rule.key, rule.behaviour(None));
            }
            Ok(None) => {}
            // A spreadsheet leaves `8.07084E+13`, which would give wrong rates.
            Err(_) => reading.unavailable.push(format!(
                "{}: {} is not an exact count, and is left out",
                port.name,
                rule.from.join(" + ")
            )),
        }
    }
    device.ports.push(port);
}

/// A port is named by the `mlnx_qos -i` command before its output, if that was saved too.
fn mlnx_qos(source: &Source) -> Reading {
    let (mut ports, mut name) = (BTreeMap::<&str, PortInfo>::new(), "nic");
    for line in source.text().lines().map(str::trim) {
        if let Some((_, words)) = line.split_once("mlnx_qos ") {
            name = words.split_whitespace().skip_while(|&word| word != "-i").nth(1).unwrap_or(name);
        } else if let Some(state) = line.strip_prefix("Priority trust state:") {
            let trust = match state.trim() {
                "dscp" => Some(Trust::Dscp),
                "pcp" => Some(Trust::Pcp),
                _ => None,
            };
            ports.insert(name, PortInfo { name: name.to_owned(), trust, ..PortInfo::default() });
        } else if let Some(priorities) = ascend::pfc_priorities(line) {
            let new = || PortInfo { name: name.to_owned(), ..PortInfo::default() };
            ports.entry(name).or_insert_with(new).pfc_priorities = Some(priorities);
        } else if let Some(port) = ports.get_mut(name) {
            add_qos_line(port, line);
        }
    }
    let mut reading = empty(steady_now());
    std::sync::Arc::make_mut(&mut reading.device).ports = ports.into_values().collect();
    reading
}

fn add_qos_line(port: &mut PortInfo, line: &str) -> Option<()> {
    if let Some(metres) = line.strip_prefix("Cable len:") {
        let metres: u16 = metres.trim().parse().ok()?;
        port.cable_length = (metres > 0).then(|| Millimetres(1000 * u64::from(metres)));
        return Some(());
    }
    let (priority, values) = line.strip_prefix("prio:")?.split_once(" dscp:")?;
    let digit = char::from_digit(priority.parse().ok()?, 8)?.to_string();
    let map = port.dscp_priorities.get_or_insert_with(|| "-".repeat(64));
    for dscp in
        values.split(',').filter_map(|dscp| dscp.parse::<usize>().ok()).filter(|&dscp| dscp < 64)
    {
        map.replace_range(dscp..=dscp, &digit);
    }
    Some(())
}

fn empty(time: Timestamp) -> Reading {
    Reading::new(Description::new("", DeviceKind::Host), time, Default::default())
}
