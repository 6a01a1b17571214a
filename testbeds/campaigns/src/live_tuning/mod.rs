//! The README's commands on running labs: `tune`, `plan` and `apply`, with and without the workload.

mod labs;

use std::{
    fmt, fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use weir_formats::{parse_topology, parse_workload};
use weir_model::{input::Source, routes::Routes};

pub use self::labs::LabFiles;
use crate::process::{Process, ours};

/// The lab forgets a cold start, or a change of settings, within this time.
const SETTLING: Duration = Duration::from_secs(6);
const MEASURED: Duration = Duration::from_secs(40);
/// `weir tune` watches for this long when it has no workload.
const WATCHING: Duration = Duration::from_secs(60);
/// A share of the told gain means little where that is smaller.
const MIN_TOLD_GAIN: f64 = 0.05;

pub struct Row {
    name: String,
    /// Absent if it was not asked for.
    told: Option<Attempt>,
    learnt: Attempt,
}

/// Gains are rises in throughput.
struct Attempt {
    predicted: f64,
    measured: f64,
    /// Of the job that gained the least.
    worst_job: f64,
    seconds: f64,
    /// Why nothing was changed.
    refusal: Option<String>,
}

pub struct Summary<'a>(pub &'a [Row]);

struct Lab {
    folder: TempDir,
    /// The hosts of each job.
    jobs: Vec<Vec<String>>,
    _process: Process,
}

/// What each job's hosts had sent, and when.
struct Sent(Vec<f64>, Instant);

impl Row {
    /// The lab runs for `delay` more before anything looks at it.
    pub fn measure(files: &LabFiles, delay: Duration, is_also_told: bool) -> Result<Self> {
        let lab = Lab::start(files)?;
        sleep(SETTLING + delay);
        let first = lab.sent()?;
        let learnt = lab.tune(&["--out", "learnt"], WATCHING)?;
        let told = ["--workload", "lab/workload.yaml", "--out", "told"];
        let told = is_also_told.then(|| lab.tune(&told, Duration::ZERO)).transpose()?;
        let before = lab.sent()?.rates_since(&first);
        Ok(Self {
            name: files.name.clone(),
            learnt: lab.try_out("learnt", learnt, &before)?,
            told: told.map(|told| lab.try_out("told", told, &before)).transpose()?,
        })
    }

    fn share(&self) -> Option<f64> {
        let told = self.told.as_ref().filter(|told| told.measured >= MIN_TOLD_GAIN)?;
        Some(self.learnt.measured / told.measured)
    }
}

impl Lab {
    fn start(files: &LabFiles) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut command = Command::new(ours("weir")?);
        command
            .args(["lab", "--dir", "lab", "--seed", &files.seed.to_string()])
            .current_dir(&folder);
        for (flag, text) in [
            ("topology", &*files.topology),
            ("workload", &files.workload),
            ("params", files.params),
        ] {
            fs::write(folder.path().join(flag), text)?;
            command.args([&format!("--{flag}"), flag]);
        }
        let routes = Routes::new(parse_topology(&Source::new("topology", &files.topology))?.into());
        let workload = parse_workload(&Source::new("workload", &files.workload), &routes)?;
        let host = |nics: &Vec<_>| routes.topology().device_of(nics[0]).name.clone();
        let jobs = workload.jobs.iter().map(|job| job.hosts.iter().map(host).collect()).collect();
        Ok(Self { _process: Process::spawn(&mut command)?, folder, jobs })
    }

    /// Its JSON, also where it refuses.
    fn weir(&self, arguments: &[&str]) -> Result<(bool, Value)> {
        let mut command = Command::new(ours("weir")?);
        command.args(arguments).args(["--json", "--config", "lab/weir.yaml"]);
        let output = command.current_dir(&self.folder).output()?;
        let answer = serde_json::from_slice(&output.stdout).with_context(|| {
            format!("weir {arguments:?}: {}", String::from_utf8_lossy(&output.stderr))
        })?;
        Ok((output.status.success(), answer))
    }

    /// With the seconds that it took after `watching`.
    fn tune(&self, flags: &[&str], watching: Duration) -> Result<(Value, f64)> {
        let began = Instant::now();
        let (_, answer) = self.weir(&[&["tune"], flags].concat())?;
        Ok((answer, began.elapsed().saturating_sub(watching).as_secs_f64()))
    }

    fn try_out(
        &self,
        out: &str,
        (tuning, seconds): (Value, f64),
        before: &[f64],
    ) -> Result<Attempt> {
        let unchanged = |why: String| Attempt {
            predicted: 0.0,
            measured: 0.0,
            worst_job: 0.0,
            seconds,
            refusal: Some(why),
        };
        if tuning["changed"] != true {
            return Ok(unchanged(tuning["verdict"].to_string()));
        }
        let (is_planned, plan) = self.weir(&["plan", "--params", &format!("{out}/params.yaml")])?;
        let id = plan["id"]
            .as_str()
            .filter(|_| is_planned)
            .with_context(|| format!("no plan: {plan}"))?;
        let (is_applied, report) = self.weir(&["apply", id])?;
        if !is_applied {
            return Ok(unchanged(format!("apply: {}", report["problems"])));
        }
        sleep(SETTLING);
        let first = self.sent()?;
        sleep(MEASURED);
        let after = self.sent()?.rates_since(&first);
        let (is_undone, report) = self.weir(&["rollback", id])?;
        ensure!(is_undone, "the rollback failed: {report}");
        sleep(SETTLING);
        Ok(Attempt {
            predicted: 1.0 / (1.0 - tuning["gain"].as_f64().context("no gain")?) - 1.0,
            measured: after.iter().sum::<f64>() / before.iter().sum::<f64>() - 1.0,
            worst_job: after
                .iter()
                .zip(before)
                .map(|(new, old)| new / old - 1.0)
                .fold(f64::MAX, f64::min),
            seconds,
            refusal: None,
        })
    }

    fn sent(&self) -> Result<Sent> {
        let (_, snapshot) = self.weir(&["collect", "--role", "host"])?;
        let (read_at, devices) =
            (Instant::now(), snapshot["devices"].as_array().context("no devices")?);
        let of_host = |host: &String| {
            let device = devices.iter().find(|device| device["name"] == **host)?;
            device["ports"][0]["counters"]["rdma_tx_bytes"].as_f64()
        };
        let sums = self.jobs.iter().map(|hosts| hosts.iter().map(of_host).sum::<Option<f64>>());
        Ok(Sent(sums.collect::<Option<_>>().context("a host was not read")?, read_at))
    }
}

impl Sent {
    fn rates_since(&self, earlier: &Self) -> Vec<f64> {
        let seconds = (self.1 - earlier.1).as_secs_f64();
        self.0.iter().zip(&earlier.0).map(|(now, then)| (now - then) / seconds).collect()
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [predicted, measured, worst_job] =
            [self.predicted, self.measured, self.worst_job].map(|gain| 100.0 * gain);
        match &self.refusal {
            Some(why) => write!(f, "{why} in {:.0} s", self.seconds),
            None => write!(
                f,
                "{measured:+.1}% (predicted {predicted:+.1}%, worst job {worst_job:+.1}%) in {:.0} s",
                self.seconds
            ),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  learnt: {}", self.name, self.learnt)?;
        self.told.iter().try_for_each(|told| write!(f, "\n  told:   {told}"))
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shares: Vec<f64> = self.0.iter().filter_map(Row::share).collect();
        shares.sort_by(f64::total_cmp);
        let median =
            shares.get(shares.len().saturating_sub(1) / 2).map_or(f64::NAN, |share| 100.0 * share);
        let changed =
            || self.0.iter().map(|row| &row.learnt).filter(|attempt| attempt.refusal.is_none());
        let is_close = |attempt: &&Attempt| {
            (attempt.predicted - attempt.measured).abs() <= attempt.measured / 3.0
        };
        write!(
            f,
            "Simulated. {} of {} labs gain {}% or more when told; without being told, the median reaches {median:.0}% of that. \
             {} were changed: {} got worse, and the prediction is within a third in {}.",
            shares.len(),
            self.0.len(),
            100.0 * MIN_TOLD_GAIN,
            changed().count(),
            changed().filter(|attempt| attempt.measured < 0.0).count(),
            changed().filter(is_close).count(),
        )
    }
}
