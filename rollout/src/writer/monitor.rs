//! What a writer asks before its first write, and between waves.

use weir_model::plan::Change;

pub const INTERRUPTED: &str = "it was interrupted";

pub trait Monitor {
    /// Asked before each batch of devices. True undoes the plan.
    fn is_interrupted(&self) -> bool;

    /// The plan is allowed, and every device has the value that it started from. An error refuses it.
    fn before_writes(&mut self) -> impl Future<Output = Result<(), String>>;

    /// After each wave that had something to write. `made` is the plan's first waves, of so many.
    /// An error undoes the plan.
    fn after_wave(
        &mut self,
        made: &[Vec<Change>],
        waves: usize,
        is_last: bool,
    ) -> impl Future<Output = Result<(), String>>;
}

/// Finds no fault with the fabric.
pub struct Unwatched<P, I> {
    pub progress: P,
    pub is_interrupted: I,
}

impl<P: FnMut(&str), I: Fn() -> bool> Monitor for Unwatched<P, I> {
    fn is_interrupted(&self) -> bool {
        (self.is_interrupted)()
    }

    async fn before_writes(&mut self) -> Result<(), String> {
        Ok(())
    }

    async fn after_wave(
        &mut self,
        made: &[Vec<Change>],
        waves: usize,
        _: bool,
    ) -> Result<(), String> {
        (self.progress)(&format!("wave {} of {waves} is written", made.len()));
        Ok(())
    }
}
