//! Slices of the campaigns that look for lost pages, false findings and lost history.

#![allow(clippy::unwrap_used)]

use weir_campaigns::{chaos::Chaos, healthy_week::HealthyWeek, load::Size, retention::Reach};
use weir_model::units::Bytes;

#[test]
fn under_chaos_no_change_page_or_reading_is_lost() {
    let chaos = Chaos::measure(0..60);
    assert!(chaos.failures.is_empty(), "{chaos}");
    for what in
        ["kills during a write", "SIGTERMs during a write", "damaged files", "critical causes"]
    {
        assert!(chaos.counts[what] >= 10, "{chaos}");
    }
}

#[test]
fn hours_of_a_healthy_fabric_give_no_warning_and_blame_no_job_on_it() {
    let week = HealthyWeek::measure(4, 6, 1).unwrap();
    assert!(week.warnings.is_empty() && week.blamed.is_empty(), "{week}");
    assert!(week.load > 0.2 && week.jobs > 10, "{week}");
}

#[test]
fn a_day_of_a_large_fabric_is_thinned_to_fit() {
    let reach = Reach::measure(Size::mixed(2048, 512), Bytes::mebibytes(20 << 10), 1).unwrap();
    assert!(reach.is_within_size && (24..8000).contains(&reach.readings[0]), "{reach}");
}
