#![allow(clippy::unwrap_used)]

mod kernel;
mod machine;
mod messages;
mod metrics;
mod nics;
mod shaper;
mod vendor_tools;
