//! How a long watch of the fabric shows its progress, and is cut short.

pub trait WatchProgress {
    fn advance(&self, _done: u64, _total: u64) {}

    /// Completes when the user asks to stop.
    fn interrupted(&self) -> impl Future<Output = ()> {
        std::future::pending()
    }
}

impl WatchProgress for () {}
