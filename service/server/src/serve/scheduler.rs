//! Follows the scheduler on a thread of its own, and keeps its `topology.conf` in step.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant},
};

use weir_inventory::slurm::topology::write_for;
use weir_local::metrics::Family;
use weir_model::{
    cluster::{Cluster, Run},
    reading::Timestamp,
};

use super::{Shared, log};
use crate::{Config, Failure, jobs::Jobs};

const GLANCE: Duration = Duration::from_millis(100);
const HEADING: &str = "# Written by Weir from the fabric's topology. Changes made here are lost.\n";

pub(super) struct Schedule(Mutex<Jobs>);

impl Schedule {
    pub(super) fn open(config: &Config) -> Result<Self, Failure> {
        Jobs::load(config).map(|jobs| Self(jobs.into())).map_err(Failure::usage)
    }

    pub(super) fn jobs(&self) -> MutexGuard<'_, Jobs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn running(&self) -> Vec<Run> {
        self.jobs().roster.running().cloned().collect()
    }

    pub(super) fn report(&self, config: &Config, run: Run) -> Result<(), Failure> {
        run.check().map_err(Failure::usage)?;
        if config.scheduler.slurm.is_some() || config.scheduler.file.is_some() {
            return Err(Failure::usage(
                "this server has its jobs from the `jobs` of its configuration",
            ));
        }
        let mut jobs = self.jobs();
        jobs.roster.put(run, Timestamp::now());
        jobs.store(config).map_err(Failure::incomplete)
    }

    pub(super) fn families(&self) -> [Family; 2] {
        let jobs = self.jobs();
        let of_run = |run: &Run| -> Vec<_> {
            run.hosts
                .iter()
                .map(|host| {
                    (
                        vec![
                            ("job_id", run.id.clone()),
                            ("job_name", run.name.clone()),
                            ("device", host.clone()),
                        ],
                        1.0,
                    )
                })
                .collect()
        };
        let mut samples: Vec<_> = jobs.roster.running().flat_map(of_run).collect();
        samples.sort_by(|a, b| a.0.cmp(&b.0));
        samples.dedup();
        [
            Family { name: "weir_job_host_info", help: "The hosts of each running job", samples },
            Family::single(
                "weir_scheduler_failing",
                "1 while the jobs cannot be read or kept",
                f64::from(jobs.error.is_some()),
            ),
        ]
    }
}

/// Until the server is dropped.
pub(super) fn start(server: Weak<Shared>) -> io::Result<()> {
    let keep_following = move || {
        let (mut asked_at, mut last_trouble) = (None::<Instant>, None);
        while let Some(shared) = server.upgrade() {
            let config = &shared.settings().config;
            if asked_at.is_none_or(|at| at.elapsed() >= config.scheduler.interval) {
                asked_at = Some(Instant::now());
                let trouble = follow(&shared, config).err();
                trouble
                    .iter()
                    .filter(|_| trouble != last_trouble)
                    .for_each(|why| log(&format!("error: jobs: {why}")));
                last_trouble = trouble;
            }
            drop(shared);
            thread::sleep(GLANCE);
        }
    };
    thread::Builder::new().name("scheduler".to_owned()).spawn(keep_following).map(drop)
}

fn follow(shared: &Shared, config: &Config) -> Result<(), String> {
    let answer = Jobs::ask(config);
    let mut jobs = shared.schedule.jobs();
    if jobs.follow(answer, Timestamp::now()) {
        jobs.error = jobs.store(config).err();
    }
    let (cluster, error) = (jobs.cluster.clone(), jobs.error.clone());
    drop(jobs);
    cluster
        .map_or(Ok(()), |cluster| keep_in_step(shared, config, &cluster))
        .and(error.map_or(Ok(()), Err))
}

/// A file that Weir did not write is left as it is.
fn keep_in_step(shared: &Shared, config: &Config, cluster: &Cluster) -> Result<(), String> {
    let Some((slurm, (file, reconfigures))) =
        config.scheduler.slurm.as_ref().zip(config.scheduler.topology_conf.as_ref())
    else {
        return Ok(());
    };
    let topology = shared.topology().map_err(|failure| failure.message)?;
    let text = HEADING.to_owned()
        + &write_for(&topology, cluster.nodes.keys().map(String::as_str).collect())?;
    let newer = file.with_file_name("topology.yaml");
    if newer.exists() {
        return Err(format!(
            "Slurm reads {} in place of {}: remove it, or `topology_conf`",
            newer.display(),
            file.display()
        ));
    }
    let is_readable = fs::metadata(file).is_ok_and(|it| it.permissions().mode() & 0o004 != 0);
    match fs::read_to_string(file) {
        Ok(present) if present == text && is_readable => return Ok(()),
        Ok(present) if !present.trim().is_empty() && !present.starts_with(HEADING) => {
            return Err(format!(
                "{} is not Weir's, and is left as it is: begin it with the line {:?}",
                file.display(),
                HEADING.trim()
            ));
        }
        _ => {}
    }
    publish(file, &text).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    log(&format!("wrote {}", file.display()));
    if *reconfigures { slurm.reconfigure() } else { Ok(()) }
}

/// slurmctld has a user of its own, and does not start on a file that it cannot read.
fn publish(file: &Path, text: &str) -> io::Result<()> {
    // Through a link, so that Slurm's folder may point into one that is Weir's.
    let file = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let draft = file.with_added_extension("new");
    match fs::write(&draft, text) {
        Ok(()) => fs::set_permissions(&draft, Permissions::from_mode(0o644))
            .and_then(|()| fs::rename(&draft, &file)),
        // Weir may be given the one file, and not Slurm's whole folder.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            fs::write(&file, text)
        }
        Err(error) => Err(error),
    }
}
