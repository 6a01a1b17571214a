//! Whether devices answer, links are up, and frames arrive whole.

mod down;
mod episodes;
mod errors;
mod unreachable;

pub(crate) use self::{down::LinksDown, errors::Errors, unreachable::Unreachable};
