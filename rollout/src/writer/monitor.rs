//! What a writer asks before its first write, and between waves.

use weir_model::plan::Change;

pub trait Monitor {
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

/// Objects to nothing, and tells a function of each wave.
pub struct Unwatched<P>(pub P);

impl<P: FnMut(&str)> Monitor for Unwatched<P> {
    async fn before_writes(&mut self) -> Result<(), String> {
        Ok(())
    }

    async fn after_wave(
        &mut self,
        made: &[Vec<Change>],
        waves: usize,
        _: bool,
    ) -> Result<(), String> {
        self.0(&format!("wave {} of {waves} is written", made.len()));
        Ok(())
    }
}
