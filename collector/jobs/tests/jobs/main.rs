#![allow(clippy::unwrap_used)]

mod nccl;
mod nccl_errors;
mod nccl_tests;
