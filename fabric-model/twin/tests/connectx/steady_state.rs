//! Jobs that are kept together, and jobs that never end.

use weir_model::units::Nanos;
use weir_twin::{Equipment, Recipe, Scenario, SteadyState, Twin};

use crate::{NO_MARKING, assert_near, params, scenario, star, start, wire_ns};

/// Two jobs that write to host 0: one step of 20 MB, and two of 1 MB.
fn sharing(more: &str) -> Scenario {
    let job = |name: &str, host: u8, keys: &str| {
        format!("{{name: {name}, hosts: '{host}', collective: checkpoint, storage: '0', {keys}}}")
    };
    let jobs =
        [job("long", 1, "size: 20MB"), job("short", 2, &format!("size: 1MB, steps: 2{more}"))];
    scenario(star(3, "100ns"), &format!("jobs: [{}]", jobs.join(", ")), Equipment::default())
}

fn steady(scenario: &Scenario, running: &str) -> Scenario {
    scenario.in_steady_state(SteadyState {
        running: params(running),
        warm_up: Nanos::millis(10),
        settling: Nanos::millis(2),
        window: Nanos::millis(5),
        observed_steps: Vec::new(),
    })
}

#[test]
fn a_job_that_is_kept_going_never_leaves_the_other_alone() {
    let jobs = |scenario: &Scenario| {
        start(scenario, "{ecn: [{kmin: 5KB, kmax: 5KB}], mlx5: {rpg_min_rate: 50000}}")
            .finish()
            .unwrap()
            .jobs
    };
    let [apart, together] =
        [sharing(""), sharing("").with_jobs_kept_together()].map(|it| jobs(&it));
    assert!(apart[1].steps == 2 && together[1].steps > 12, "{together:?}");
    assert!(together[0].step_ns as f64 > 1.5 * apart[0].step_ns as f64, "{apart:?} {together:?}");

    let later = jobs(&sharing(", start: 10ms").with_jobs_kept_together());
    assert_eq!([later[0].steps, later[1].steps], [1, 2]);
}

#[test]
fn a_window_times_steps_that_are_shorter_than_it_and_steps_that_are_longer() {
    for (megabytes, compute) in [(1, 0), (1, 300_000), (40, 1_000_000), (400, 0)] {
        let job = format!(
            "jobs: [{{name: a, hosts: '1', collective: checkpoint, storage: '0', size: {megabytes}MB, compute: {compute}ns}}]"
        );
        let scenario = steady(&scenario(star(2, "100ns"), &job, Equipment::default()), NO_MARKING);
        for written in [NO_MARKING, "mlx5: {rpg_ai_rate: 7}"] {
            let outcome = start(&scenario, written).finish().unwrap();
            assert_near(
                outcome.jobs[0].step_ns,
                wire_ns(1_000_000 * megabytes) + f64::from(compute),
                0.02,
            );
            assert_eq!(outcome.totals.completion_ns, 5_000_000);
        }
    }
}

#[test]
fn a_window_counts_only_what_follows_the_write_and_is_the_same_in_another_process() {
    let scenario = steady(&sharing(""), "ecn: [{kmin: 5KB, kmax: 5KB}]");
    let totals =
        |scenario: &Scenario, text| Twin::new(scenario, &params(text), 3).finish().unwrap().totals;
    assert!(totals(&scenario, "ecn: [{kmin: 5KB, kmax: 5KB}]").ecn_marked_packets > 0);
    assert_eq!(totals(&scenario, NO_MARKING).ecn_marked_packets, 0);
    let remade = Recipe::of(&scenario, String::new())
        .into_scenario((**scenario.topology()).clone())
        .unwrap();
    assert_eq!(totals(&remade, NO_MARKING), totals(&scenario, NO_MARKING));
}
