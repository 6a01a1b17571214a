//! What inspections hold the fabric to.

use std::sync::Arc;

use weir_inspection::Expected;
use weir_rollout::Journal;

use crate::{Config, Failure};

impl Config {
    /// The topology, the intent, and the plans that are applied now. It reads the journal, so ask
    /// again after a plan is applied or rolled back.
    pub fn expected(&self) -> Result<Expected, Failure> {
        let journal = Journal::open_if_there(&self.state_dir)?;
        let applied = journal.as_ref().map(Journal::changes_in_force).transpose()?;
        let changing = journal.as_ref().map(Journal::devices_changing).transpose()?;
        Ok(Expected {
            topology: self.topology.clone().map(Arc::new),
            intent: self.intent.clone(),
            applied: applied.unwrap_or_default(),
            changing: changing.unwrap_or_default(),
            elsewhere: self.other_sites(),
        })
    }
}
