//! Lets a search resume. It is deterministic, so it is enough to keep each round's results: the
//! search begins again, and is answered from the file until it asks for something new.

use std::{
    collections::VecDeque,
    fs::{File, OpenOptions},
    io::{self, BufRead, BufReader, Write},
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weir_formats::ToYaml;
use weir_twin::Scenario;

use crate::{Evaluator, Measurement, Trial};

const VERSION: u32 = 1;

pub struct Checkpoint<'a> {
    inner: &'a dyn Evaluator,
    state: Mutex<State>,
}

struct State {
    file: File,
    /// Each with its line's length.
    recorded: VecDeque<(Round, u64)>,
    /// Of the lines that are known to belong to this search.
    length: u64,
    elapsed: Duration,
    last_answer: Instant,
    trouble: Option<io::Error>,
}

#[derive(Serialize)]
struct Header {
    version: u32,
    subject: String,
}

#[derive(Serialize, Deserialize)]
struct Round {
    trials: Vec<Trial>,
    results: Vec<Measurement>,
    elapsed: Duration,
}

impl<'a> Checkpoint<'a> {
    /// A file of another scenario or release is begun afresh. A line that a kill cut short is passed over.
    pub fn open(path: &Path, scenarios: &[Scenario], inner: &'a dyn Evaluator) -> io::Result<Self> {
        let described: String =
            scenarios.iter().map(|it| it.describe() + &it.topology().to_yaml()).collect();
        let digest = Sha256::digest(described + env!("CARGO_PKG_VERSION"));
        let subject = hex::encode(digest);
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let header = serde_json::to_string(&Header { version: VERSION, subject })?;
        let mut lines = BufReader::new(&file).lines().map_while(Result::ok);
        let is_ours = lines.next().is_some_and(|line| line == header);
        let rounds = lines
            .map_while(|line| Some((serde_json::from_str(&line).ok()?, line.len() as u64 + 1)));
        let recorded: VecDeque<_> = rounds.take_while(|_| is_ours).collect();
        if recorded.is_empty() {
            file.set_len(0)?;
            writeln!(file, "{header}")?;
        }
        let length = header.len() as u64 + 1;
        let state = State {
            file,
            recorded,
            length,
            elapsed: Duration::ZERO,
            last_answer: Instant::now(),
            trouble: None,
        };
        Ok(Self { inner, state: state.into() })
    }

    pub fn recorded_runs(&self) -> usize {
        self.state().recorded.iter().map(|(round, _)| round.trials.len()).sum()
    }

    /// Why it could not all be saved. The search goes on regardless.
    pub fn trouble(&self) -> Option<io::Error> {
        self.state().trouble.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Evaluator for Checkpoint<'_> {
    fn evaluate(&self, trials: &[Trial]) -> Vec<Measurement> {
        let state = &mut *self.state();
        let fits = |(round, _): &(Round, u64)| {
            round.trials == trials && round.results.len() == trials.len()
        };
        let (round, length) = state.recorded.pop_front().filter(fits).unwrap_or_else(|| {
            state.recorded.clear();
            let results = self.inner.evaluate(trials);
            state.append(Round {
                trials: trials.to_vec(),
                results,
                elapsed: state.elapsed + state.last_answer.elapsed(),
            })
        });
        (state.length, state.elapsed, state.last_answer) =
            (state.length + length, round.elapsed, Instant::now());
        round.results
    }

    fn elapsed(&self) -> Option<Duration> {
        Some(self.state().elapsed)
    }
}

impl State {
    /// Gives the round as it will be read back, which may differ in the last digit.
    fn append(&mut self, round: Round) -> (Round, u64) {
        let line = format!("{}\n", serde_json::to_string(&round).unwrap_or_default());
        if let Err(error) =
            self.file.set_len(self.length).and_then(|()| self.file.write_all(line.as_bytes()))
        {
            self.trouble.get_or_insert(error);
        }
        (serde_json::from_str(&line).unwrap_or(round), line.len() as u64)
    }
}
