use weir_campaigns::forecasts::{Ailment, Contest};

/// Six slow failures are too few to rank the close ones by their median: the benchmark does that.
#[test]
fn forecasts_foresee_more_failures_and_fast_ones_sooner_than_thresholds_as_quiet() {
    for ailment in Ailment::ALL {
        let contest = Contest::measure(ailment, 0..3);
        let forecast = &contest.forecast;
        assert!(forecast.false_alarms.len() * 10 <= forecast.link_months, "{contest}");
        assert!(forecast.foreseen() >= 0.8 && forecast.slow_hours() >= 48.0, "{contest}");
        for (_, threshold) in &contest.as_quiet {
            assert!(forecast.foreseen() > threshold.foreseen(), "{contest}");
            assert!(forecast.fast_hours() > threshold.fast_hours(), "{contest}");
        }
    }
}
