//! What the fabric is held to, and what is found wrong with it.

mod check;
pub mod finding;
pub mod intent;
pub mod settings;
