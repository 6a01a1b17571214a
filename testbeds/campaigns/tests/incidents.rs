#![allow(clippy::unwrap_used)]

use weir_campaigns::{incidents::Incidents, inspecting::Inspecting};

/// Each cause once, with one fault and with two.
#[test]
fn a_slice_of_the_incidents_is_diagnosed_and_healthy_fabrics_page_nobody() {
    for cases in [6..12, 12..18] {
        assert_eq!(
            Incidents::measure(cases.clone(), cases.start..cases.start + 2).unwrap().mistakes,
            [""; 0]
        );
    }
}

#[test]
fn a_storm_that_stops_a_whole_fabric_is_one_page() {
    assert!(Inspecting::measure(16).unwrap().to_string().contains("one page, that pauses 1537"));
}
