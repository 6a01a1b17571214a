//! A progress bar for a long watch of the fabric.

use indicatif::ProgressBar;
use weir_app::WatchProgress;

use crate::signals::Stop;

pub(crate) struct WatchBar(ProgressBar);

impl WatchBar {
    pub(crate) fn new() -> Self {
        Self(ProgressBar::new(0).with_finish(indicatif::ProgressFinish::AndClear))
    }
}

impl WatchProgress for WatchBar {
    fn advance(&self, done: u64, total: u64) {
        self.0.set_length(total);
        if done < total { self.0.set_position(done) } else { self.0.finish_and_clear() }
    }

    async fn interrupted(&self) {
        match Stop::listen() {
            Ok(mut stop) => stop.requested().await,
            Err(_) => std::future::pending().await,
        }
    }
}
