//! The jobs that have run, and the verdict on one. The command line and the API both come here.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use weir_inspection::jobs::{Answer, Inquiry};
use weir_model::{
    cluster::{Cluster, Roster, Run},
    history::parse_time,
    hostlist::Hostlist,
    input::{InputError, Source},
    reading::Timestamp,
    state_file::StateFile,
    topology::Topology,
    yaml::{self, Located, Version},
};

use crate::{Config, Failure, chronicle::Chronicle, peers::Runs};

const VERSION: u32 = 1;
/// The chronicle is at most so far behind while a server runs, so a job that still runs is judged up to its last page.
const UNWRITTEN: Duration = Duration::from_secs(90);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Jobs {
    #[serde(flatten)]
    pub roster: Roster,
    /// Absent with no scheduler, and while it does not answer.
    pub cluster: Option<Cluster>,
    pub error: Option<String>,
}

/// A job; or hosts and a time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Question {
    pub id: Option<String>,
    pub hosts: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    jobs: Vec<Located<Run>>,
}

pub fn read_file(path: &Path) -> Result<Vec<Run>, InputError> {
    let source = Source::read(path)?;
    let File { jobs, .. } = yaml::parse(&source, "`jobs:`, each with `id`, `hosts` and `start`")?;
    jobs.into_iter()
        .map(|Located { line, value }| {
            value.check().map(|()| value).map_err(|why| source.error(line, why))
        })
        .collect()
}

impl Jobs {
    /// What the server has kept, and what the scheduler says now.
    pub fn of(config: &Config) -> Result<Self, Failure> {
        let roster = state_file(config).load().map_err(Failure::incomplete)?.unwrap_or_default();
        let mut jobs = Self { roster, ..Self::default() };
        jobs.follow(Self::ask(config), Timestamp::now());
        Ok(jobs)
    }

    /// For the server, which goes on without a file that is damaged.
    pub(crate) fn load(config: &Config) -> Result<Self, String> {
        let roster = state_file(config).load_or_set_aside()?.unwrap_or_default();
        Ok(Self { roster, ..Self::default() })
    }

    pub(crate) fn store(&self, config: &Config) -> Result<(), String> {
        state_file(config).store(&self.roster)
    }

    /// A file also has the runs that have ended. It blocks.
    pub(crate) fn ask(config: &Config) -> Result<Option<(Cluster, Vec<Run>)>, String> {
        if let Some(file) = &config.scheduler.file {
            let (ended, running) = read_file(file)
                .map_err(|error| error.to_string())?
                .into_iter()
                .partition(|run| run.end.is_some());
            return Ok(Some((Cluster { running, ..Cluster::default() }, ended)));
        }
        config.scheduler.slurm.as_ref().map(|slurm| Ok((slurm.look()?, Vec::new()))).transpose()
    }

    /// Says whether the roster has changed. A scheduler that does not answer ends no run.
    pub(crate) fn follow(
        &mut self,
        answer: Result<Option<(Cluster, Vec<Run>)>, String>,
        now: Timestamp,
    ) -> bool {
        (self.cluster, self.error) = (None, answer.as_ref().err().cloned());
        let Ok(Some((cluster, ended))) = answer else { return false };
        let put = ended.into_iter().filter(|run| self.roster.put(run.clone(), now)).count();
        self.roster.observe(self.cluster.insert(cluster), now) || put > 0
    }

    /// It may ask Slurm's accounting, and so blocks. Without `since`, hosts are asked about for `whole`.
    pub fn runs_for(
        &self,
        config: Option<&Config>,
        question: &Question,
        whole: Option<(Timestamp, Timestamp)>,
    ) -> Result<Vec<Run>, Failure> {
        let now = Timestamp::now();
        let [since, until] = [&question.since, &question.until].map(|text| {
            text.as_ref().map(|text| parse_time(text, now)).transpose().map_err(Failure::usage)
        });
        let (since, until) = (since?, until?);
        let mut runs = match (&question.id, &question.hosts) {
            (Some(id), None) => self.runs_of(id, config)?,
            (None, Some(hosts)) => {
                let (Hostlist(hosts), start) = (
                    hosts.parse().map_err(Failure::usage)?,
                    since.or(whole.map(|(start, _)| start)),
                );
                let start = start.ok_or_else(|| Failure::usage("with --hosts, give --since"))?;
                let end = until.or(whole.map(|(_, end)| end));
                vec![Run {
                    id: String::new(),
                    name: String::new(),
                    user: None,
                    hosts,
                    start,
                    end,
                    ending: None,
                    partition: None,
                    may_be_requeued: false,
                }]
            }
            _ => return Err(Failure::usage("give a job's id, or --hosts")),
        };
        for run in &mut runs {
            (run.start, run.end) =
                (run.start.max(since.unwrap_or(run.start)), run.end.into_iter().chain(until).min());
        }
        runs.retain(|run| run.end.is_none_or(|end| end >= run.start));
        if runs.is_empty() {
            Err(Failure::usage("it did not run between --since and --until"))
        } else {
            Ok(runs)
        }
    }

    /// From this site's chronicle, and from the servers of the other sites that the job touches. It blocks too.
    pub async fn judge(
        &self,
        config: &Config,
        topology: Arc<Topology>,
        question: &Question,
    ) -> Result<Answer, Failure> {
        let (peers, elsewhere) = (config.peers(), config.other_sites());
        let runs = match (self.runs_for(Some(config), question, None), &question.id) {
            (Err(unknown), Some(id)) if !self.roster.runs.iter().any(|run| run.id == *id) => {
                match peers.runs_of(id).await {
                    (runs, _) if !runs.is_empty() => {
                        Self { roster: Roster { runs }, ..Self::default() }
                            .runs_for(None, question, None)?
                    }
                    (_, unreached) if unreached.is_empty() => return Err(unknown),
                    (_, unreached) => {
                        return Err(Failure::incomplete(
                            unreached
                                .iter()
                                .fold(unknown.message, |text, peer| format!("{text}; {peer}")),
                        ));
                    }
                }
            }
            (runs, _) => runs?,
        };
        let (own, sites) = self.judge_here(config, topology, runs.clone())?;
        if sites.is_disjoint(&elsewhere) {
            return Ok(own);
        }
        let (mut parts, unreached) =
            peers.verdicts(&Runs { runs }, |site| sites.contains(site)).await;
        let runs = own.runs.clone();
        if !sites.is_subset(&elsewhere) {
            parts.insert(0, own);
        }
        Ok(Answer::of_parts(runs, parts, unreached))
    }

    /// For this server's devices alone. It also gives the sites that the job touches.
    pub(crate) fn judge_here(
        &self,
        config: &Config,
        topology: Arc<Topology>,
        mut runs: Vec<Run>,
    ) -> Result<(Answer, BTreeSet<String>), Failure> {
        let (chronicle, now) = (Chronicle::new(&config.state_dir), Timestamp::now());
        let mut written = None;
        chronicle.read((now - UNWRITTEN, now), |page| written = Some(page.until))?;
        for run in runs.iter_mut().filter(|run| run.end.is_none_or(|end| end > now)) {
            run.end = Some(written.filter(|&written| written > run.start).unwrap_or(now));
        }
        let mut inquiry = Inquiry::new(topology, &runs, now).without(config.other_sites());
        chronicle.read(inquiry.span(), |page| inquiry.add(page))?;
        let sites = inquiry.sites();
        Ok((inquiry.answer(&self.roster.runs), sites))
    }

    pub(crate) fn runs_of(&self, id: &str, config: Option<&Config>) -> Result<Vec<Run>, Failure> {
        let mut runs: Vec<Run> =
            self.roster.runs.iter().filter(|run| run.id == id).cloned().collect();
        let mut why = self.error.clone();
        if let Some(slurm) =
            config.and_then(|config| config.scheduler.slurm.as_ref()).filter(|_| runs.is_empty())
        {
            runs = slurm.past(id).unwrap_or_else(|failure| {
                why = Some(failure);
                Vec::new()
            });
        }
        let why = why
            .map_or("give --hosts and --since, or tell Weir of the `jobs`".to_owned(), |why| {
                format!("the scheduler says: {why}")
            });
        if runs.is_empty() {
            Err(Failure::usage(format!("no run of job {id:.80} is known: {why}")))
        } else {
            Ok(runs)
        }
    }
}

fn state_file(config: &Config) -> StateFile {
    StateFile::new(config.state_dir.join("jobs.json"), VERSION)
}
