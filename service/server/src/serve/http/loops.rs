//! The routes of the loops.

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::Standing;
use weir_model::{hostlist::Hostlist, reading::steady_now, units::Nanos, workload::StepReport};

use super::{
    Context,
    answers::{Posted, read},
};
use crate::{Failure, serve::loops::Loop};

const LONGEST_STEP: Nanos = Nanos::seconds(86_400);
const MAX_NAME_BYTES: usize = 253;
/// Only which group a job is in matters, and a few of its hosts tell that.
const HOSTS_KEPT: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    job: String,
    hosts: String,
    step_ns: Nanos,
}

pub(super) fn standing(of: Loop, State(shared): Context) -> Json<Standing> {
    Json(shared.loops.standing(of))
}

pub(super) async fn step(
    State(shared): Context,
    request: Posted<Step>,
) -> Result<Json<Value>, Failure> {
    let Step { job, hosts, step_ns: took } = read(request)?;
    if !(1..=MAX_NAME_BYTES).contains(&job.len()) || !(Nanos(1)..=LONGEST_STEP).contains(&took) {
        return Err(Failure::usage(format!(
            "`job` has 1 to {MAX_NAME_BYTES} bytes, and `step_ns` is from 1 to a day"
        )));
    }
    let (Hostlist(mut hosts), settings) =
        (hosts.parse().map_err(Failure::usage)?, shared.settings());
    hosts.retain(|host| settings.config.device(host).is_some());
    if hosts.is_empty() {
        return Err(Failure::usage("none of `hosts` is in the topology"));
    }
    let hosts = hosts.iter().step_by(hosts.len().div_ceil(HOSTS_KEPT)).cloned().collect();
    shared.loops.report(StepReport { job, hosts, ended: steady_now(), took })?;
    Ok(Json(json!({"taken": true})))
}
