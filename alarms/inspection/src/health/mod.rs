//! Whether devices answer and count, links are up, and frames arrive whole.

mod down;
mod episodes;
mod errors;
mod flaps;
mod frozen;
mod optics;
mod unreachable;

pub(crate) use self::{
    down::LinksDown, errors::Errors, flaps::Flaps, frozen::Frozen, optics::Optics,
    unreachable::Unreachable,
};
