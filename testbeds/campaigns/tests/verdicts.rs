#![allow(clippy::unwrap_used)]

use weir_campaigns::verdicts::{Verdicts, time_a_long_job};

/// Each kind twice, once with only SONiC's own counters.
#[test]
fn a_slice_of_the_jobs_is_judged_rightly() {
    assert_eq!(Verdicts::measure(0..10).unwrap().mistakes, [""; 0]);
}

#[test]
fn an_hour_of_pages_on_disk_gives_a_verdict() {
    time_a_long_job(64, 1).unwrap();
}
