//! Runs one of Slurm's programs, with no shell, and reads its table.

use std::{
    io::Read,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use super::Slurm;
use crate::scheduler::SchedulerError::{self, Failed};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
/// Variables that would filter or reshape what the programs print.
const OPTION_PREFIXES: [&str; 4] = ["SQUEUE_", "SINFO_", "SACCT_", "SCONTROL_"];

impl Slurm {
    pub(super) fn run(&self, program: &str, arguments: &[&str]) -> Result<String, SchedulerError> {
        let mut command = Command::new(
            self.programs.as_ref().map_or(program.into(), |folder| folder.join(program)),
        );
        for (name, _) in std::env::vars_os().filter(|(name, _)| {
            OPTION_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
        }) {
            command.env_remove(name);
        }
        command
            .args(arguments)
            .env("SLURM_TIME_FORMAT", "%s")
            .envs(self.conf.iter().map(|file| ("SLURM_CONF", file)));
        let started =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let (mut child, began) = (
            started.map_err(|error| Failed(format!("cannot run {program}: {error}")))?,
            Instant::now(),
        );
        let [out, complaints] = [child.stdout.take().map(drain), child.stderr.take().map(drain)];
        let status = loop {
            match child.try_wait().map_err(|error| Failed(format!("{program}: {error}")))? {
                Some(status) => break status,
                None if began.elapsed() < TIMEOUT => thread::sleep(Duration::from_millis(5)),
                None => {
                    let _ = (child.kill(), child.wait());
                    return Err(Failed(format!("{program} did not answer within {TIMEOUT:?}")));
                }
            }
        };
        let [out, complaints] = [out, complaints]
            .map(|reader| reader.and_then(|reader| reader.join().ok()).unwrap_or_default());
        match status.success() {
            true if out.len() as u64 >= MAX_OUTPUT_BYTES => {
                Err(Failed(format!("{program} printed more than {MAX_OUTPUT_BYTES} bytes")))
            }
            true => Ok(out),
            false => Err(Failed(format!("{program}: {:.300}", complaints.trim()))),
        }
    }

    /// `arguments` is given what must end each field. A job's name may hold any text, so that is not guessable.
    pub(super) fn table<const N: usize>(
        &self,
        program: &str,
        arguments: impl FnOnce(&str) -> Vec<String>,
    ) -> Result<Vec<[String; N]>, SchedulerError> {
        let separator =
            format!("|{:016x}|", getrandom::u64().map_err(|error| Failed(error.to_string()))?);
        let text =
            self.run(program, &Vec::from_iter(arguments(&separator).iter().map(String::as_str)))?;
        rows(&text, &separator)
            .ok_or_else(|| Failed(format!("what {program} prints is not understood")))
    }
}

/// Splits a program's output, in which every field ends with `separator`.
pub fn rows<const N: usize>(text: &str, separator: &str) -> Option<Vec<[String; N]>> {
    let mut fields = Vec::from_iter(text.split(separator).map(|field| field.trim().to_owned()));
    match (fields.pop().as_deref(), fields.as_chunks()) {
        (Some(""), (rows, [])) => Some(rows.to_vec()),
        _ => None,
    }
}

fn drain(pipe: impl Read + Send + 'static) -> thread::JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    })
}
