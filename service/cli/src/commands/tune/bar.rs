//! What is shown while a search runs.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use weir_api::Failure;
use weir_formats::ToYaml;
use weir_tuner::{Progress, Watcher};

use super::UNCONFIRMED;
use crate::{
    output::{count, note, save},
    signals::Stop,
};

/// The progress bar. It draws only on a terminal.
pub(crate) struct Bar {
    pub(super) bar: ProgressBar,
    pub(super) out: PathBuf,
    stopping: Arc<AtomicBool>,
}

impl Bar {
    const LENGTH: f64 = 1000.0;

    pub(crate) fn new(out: &Path) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>3} [{bar:30}] {percent:>3}%  {msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::new(Self::LENGTH as u64)
            .with_style(style)
            .with_message("running the start");
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, out: out.to_owned(), stopping: Arc::default() }
    }

    pub(super) fn stop_on_signal(&self) -> Result<(), Failure> {
        let (mut stop, bar, stopping) = (Stop::listen()?, self.bar.clone(), self.stopping.clone());
        tokio::spawn(async move {
            stop.requested().await;
            stopping.store(true, Ordering::Relaxed);
            bar.suspend(|| {
                note(
                    "stopping",
                    "the best so far will be confirmed and written; Ctrl-C again ends at once",
                )
            });
            stop.requested().await;
            std::process::exit(130);
        });
        Ok(())
    }
}

impl Watcher for Bar {
    fn report(&self, progress: Progress<'_>) {
        match progress {
            Progress::Expecting(time) => self
                .bar
                .suspend(|| note("searching", &format!("this will take about {}", roughly(time)))),
            Progress::Searching { spent, gain } => {
                self.bar.set_position((spent * Self::LENGTH) as u64);
                self.bar.set_message(format!("best so far: {:.1}% better", 100.0 * gain));
            }
            Progress::Confirming { candidate } => {
                self.bar.set_position(Self::LENGTH as u64);
                self.bar.set_message("confirming on unseen seeds");
                // A second Ctrl-C then loses nothing. If this fails, so will the result, and say why.
                let _ = save(
                    &self.out.join(UNCONFIRMED),
                    &format!("# Not confirmed on unseen seeds.\n{}", candidate.to_yaml()),
                );
            }
        }
    }

    fn wants_to_stop(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

fn roughly(time: Duration) -> String {
    match time.as_secs() as usize {
        seconds @ ..100 => count(seconds.max(1).next_multiple_of(5), "second"),
        seconds @ ..7200 => count((seconds + 30) / 60, "minute"),
        seconds => count((seconds + 1800) / 3600, "hour"),
    }
}
