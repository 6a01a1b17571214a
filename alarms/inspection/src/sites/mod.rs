//! A fabric whose sites have a server each. `docs/scaling.md` has the rules.

mod border;
mod referrals;

use weir_model::finding::Check;

pub use self::{
    border::{Border, Cause},
    referrals::{Peer, Referrals},
};

/// It stays the same, whichever of the links to that site are stopped.
pub(crate) fn key_of_storm_from(site: &str) -> String {
    format!("{}/beyond/{site}", Check::PauseStorm)
}
