//! How well flows are placed, and what that is worth in the twin.

pub mod cases;
pub mod placing;
pub mod steps;
