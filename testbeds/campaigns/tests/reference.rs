use weir_campaigns::{accuracy::Accuracy, reference::Reference};

#[test]
fn every_deterministic_run_equals_ns3() {
    let accuracy = Accuracy::measure(&Reference::default(), |case| case.deterministic).unwrap();
    assert_eq!(accuracy.mismatches, [""; 0]);
    assert_eq!(accuracy.exact_cases, 68);
}

#[test]
fn runs_with_random_marking_are_close_to_ns3() {
    let slice = |case: &weir_campaigns::reference::Case| {
        !case.deterministic && (case.scenario_name == "incast_8" || case.set == "vendor")
    };
    let accuracy = Accuracy::measure(&Reference::default(), slice).unwrap();
    assert!(
        accuracy.error_percentile(50) <= 0.02 && accuracy.error_percentile(90) <= 0.06,
        "{accuracy}"
    );
    assert!(accuracy.rank_correlations().next().unwrap().1 >= 0.9, "{accuracy}");
}
