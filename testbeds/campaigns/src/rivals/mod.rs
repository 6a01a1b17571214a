//! Weir beside Prometheus's own exporters: at the same time, on the same data, polling as often.
//!
//! Both programs run at the same time for a minute, polling every 5 s and scraped once a poll, and every answer is
//! checked for the data. CPU time and peak resident memory come from `/proc`.

mod agent;
mod snmp;
mod sysfs;

use std::{fmt, time::Duration};

use anyhow::Result;

use crate::process::Process;

/// How much is measured. CPU time is counted in hundredths of a second, so it takes many polls.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Switches, or copies of each program for hosts.
    pub devices: usize,
    pub polls: u32,
    pub interval: Duration,
}

/// Weir's is first.
pub struct Comparison(pub Vec<Cost>);

pub struct Cost {
    program: &'static str,
    pub cpu_per_poll: Duration,
    /// The mean over its copies.
    pub peak_megabytes: f64,
    pub series_per_poll: usize,
}

/// Some copies of one program, from the moment that measuring began.
struct Meter<'a> {
    processes: &'a [Process],
    cpu_before: f64,
}

impl<'a> Meter<'a> {
    fn start(processes: &'a [Process]) -> Result<Self> {
        Ok(Self { processes, cpu_before: total(processes, Process::cpu_seconds)? })
    }

    fn cost(&self, program: &'static str, effort: Effort, series_per_poll: usize) -> Result<Cost> {
        let cpu = total(self.processes, Process::cpu_seconds)? - self.cpu_before;
        let polls = effort.devices as f64 * f64::from(effort.polls);
        Ok(Cost {
            program,
            cpu_per_poll: Duration::try_from_secs_f64(cpu / polls)?,
            peak_megabytes: total(self.processes, Process::peak_megabytes)?
                / self.processes.len() as f64,
            series_per_poll,
        })
    }
}

fn total(processes: &[Process], figure: fn(&Process) -> Result<f64>) -> Result<f64> {
    processes.iter().map(figure).sum()
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(weir) = self.0.first() else { return Ok(()) };
        writeln!(
            f,
            "{:36} {:>13} {:>7} {:>8} {:>7} {:>7}",
            "", "CPU ms a poll", "Weir's", "peak MB", "Weir's", "series"
        )?;
        self.0.iter().try_for_each(
            |Cost { program, cpu_per_poll, peak_megabytes, series_per_poll }| {
                writeln!(
                    f,
                    "{program:36} {:13.2} {:6.0}% {peak_megabytes:8.1} {:6.0}% {series_per_poll:7}",
                    1e3 * cpu_per_poll.as_secs_f64(),
                    100.0 * weir.cpu_per_poll.div_duration_f64(*cpu_per_poll),
                    100.0 * weir.peak_megabytes / peak_megabytes,
                )
            },
        )
    }
}
