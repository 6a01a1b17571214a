//! On one switch with no marking, a collective takes what its busiest link needs.

use crate::*;

const SIZE: u64 = 64_000_000;

fn step_ns(hosts: usize, fields: &str) -> u64 {
    let job =
        format!("jobs: [{{name: j, hosts: '[0-{}]', size: 64MB, steps: 2, {fields}}}]", hosts - 1);
    run(star(hosts + 2, "100ns"), &job, NO_MARKING).jobs[0].step_ns
}

#[test]
fn each_collective_takes_the_time_of_its_bytes() {
    let eighths = [
        ("collective: all-reduce, algorithm: halving-doubling", 14),
        ("collective: all-gather, algorithm: halving-doubling", 7),
        ("collective: reduce-scatter, algorithm: halving-doubling, queue_pairs: 2", 7),
        ("collective: send-recv", 8),
        ("collective: checkpoint", 8),
        ("collective: checkpoint, storage: '[8-9]'", 4),
        ("collective: all-reduce, parallelism: {pipeline: 2}, pipeline_size: 16MB", 12 + 2),
    ];
    for (fields, eighths) in eighths {
        assert_near(step_ns(8, fields), wire_ns(SIZE * eighths / 8), 0.01);
    }
}

#[test]
fn a_broadcast_is_piped_along_its_chain() {
    let piece = SIZE / SIZE.div_ceil(512 << 10);
    assert_near(step_ns(8, "collective: broadcast"), wire_ns(SIZE + 6 * piece), 0.01);
}

#[test]
fn two_trees_share_the_work_for_any_number_of_hosts() {
    for hosts in [5, 8, 11] {
        let time = step_ns(hosts, "collective: all-reduce, algorithm: tree") as f64;
        assert!((2.0..2.4).contains(&(time / wire_ns(SIZE))), "{hosts}: {}", time / wire_ns(SIZE));
    }
    assert_near(step_ns(8, "collective: broadcast, algorithm: tree"), wire_ns(2 * SIZE), 0.05);
}
