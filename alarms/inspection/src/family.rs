//! The trait that every check implements.

use crate::{fabric::Fabric, findings::Findings};

/// Checks that share their state. [`crate::Inspector`] runs each family on every snapshot.
pub(crate) trait Family: Send {
    fn inspect(&mut self, fabric: &Fabric<'_>, findings: &mut Findings);
}
