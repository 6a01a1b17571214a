use weir_inspection::{Expected, Forecaster, Inspector};
use weir_model::{
    columns::Columns,
    counters::Counter,
    finding::{Check, Finding, Severity},
    reading::{Description, PortInfo, Reading, Snapshot},
    topology::DeviceKind,
    units::{BitRate, Timestamp},
};

const DAY: i64 = 86_400;
const STEP: i64 = 1200;

fn reading(second: i64, counters: Columns<u64>) -> Reading {
    let port = PortInfo { name: "p".into(), speed: Some(BitRate::gbps(400)), ..Default::default() };
    let device = Description { ports: vec![port], ..Description::new("leaf", DeviceKind::Switch) };
    Reading::new(device, Timestamp::from_second(second).unwrap(), counters)
}

fn forecast(inspector: &mut Inspector, reading: Reading) -> Option<Finding> {
    let snapshot = Snapshot { time: reading.time, readings: vec![reading], silent: Vec::new() };
    let mut findings = inspector.inspect(&snapshot).findings.into_iter();
    findings.find(|finding| matches!(finding.check, Check::FecForecast | Check::OpticsForecast))
}

/// The forecast at each poll of a port, whose counters are given the day.
fn watch(days: i64, mut counters: impl FnMut(f64) -> Columns<u64>) -> Vec<Option<Finding>> {
    let mut inspector = Inspector::new(Expected::default());
    let polls = (0..days * DAY).step_by(STEP as usize);
    let readings = polls.map(|second| reading(second, counters(second as f64 / DAY as f64)));
    readings.map(|reading| forecast(&mut inspector, reading)).collect()
}

fn worst(forecasts: &[Option<Finding>]) -> Option<Severity> {
    forecasts.iter().flatten().map(|finding| finding.severity).max()
}

/// Four lanes, of which `gain` gives the decibels.
fn module(counter: Counter, kelvins: f64, gain: impl Fn(u8) -> f64) -> Columns<u64> {
    let mut counters = Columns::default();
    counters.set(Counter::ModuleTemperature.of_port(), 0, (1e3 * (320.0 + kelvins)) as u64);
    for lane in 0..4 {
        counters.set(counter.at(lane), 0, (5e5 * 10f64.powf(gain(lane) / 10.0)) as u64);
    }
    counters
}

fn fading(day: f64) -> Columns<u64> {
    module(Counter::RxPower, 0.0, |lane| if lane == 2 { -0.25 * day } else { 0.0 })
}

/// With independent errors, at the ratio whose logarithm `level` gives for the day.
fn coded(has_bins: bool, level: impl Fn(f64) -> f64) -> impl FnMut(f64) -> Columns<u64> {
    let mut bins = [0; 16];
    move |day| {
        let (mean, mut counters) = (5440.0 * 10f64.powf(level(day)), Columns::default());
        let mut codewords = STEP as f64 * 400e9 / 5140.0 * (-mean).exp();
        for (bin, count) in bins.iter_mut().enumerate() {
            *count += codewords as u64;
            codewords *= mean / (bin + 1) as f64;
            if has_bins {
                counters.set(Counter::FecCodewords.at(bin as u8), 0, *count);
            }
        }
        counters.set(Counter::FecCorrected.of_port(), 0, bins[1..].iter().sum());
        counters
    }
}

#[test]
fn a_fading_lane_is_named_with_the_day_on_which_it_will_be_four_decibels_down() {
    let found = watch(9, fading).pop().unwrap().unwrap();
    assert_eq!((found.key.as_str(), found.severity), ("optics-forecast/leaf/p", Severity::Warning));
    assert!(found.expected_at.unwrap().as_second().abs_diff(16 * DAY) < 4 * 3600, "{found:?}");
    assert!(found.evidence[0].contains("receive power of lane 2"), "{found:?}");
}

#[test]
fn bias_that_follows_the_temperature_is_not_ageing() {
    let bias = |kelvins_a_day: f64| {
        watch(10, move |day| module(Counter::LaserBias, kelvins_a_day * day, |_| 0.1 * day))
    };
    assert_eq!(worst(&bias(0.0)), Some(Severity::Warning));
    assert!(worst(&bias(3.0)) < Some(Severity::Warning));
}

#[test]
fn a_step_is_no_forecast_and_a_repair_ends_one() {
    let step = |day| module(Counter::RxPower, 0.0, |_| if day > 7.5 { -2.5 } else { 0.0 });
    assert_eq!(worst(&watch(14, step)), None);
    let cleaned = watch(10, |day| fading(if day > 9.0 { 0.0 } else { day }));
    assert_eq!((worst(&cleaned), cleaned.last()), (Some(Severity::Warning), Some(&None)));
}

#[test]
fn corrected_errors_alone_are_a_trend_and_no_page() {
    assert_eq!(worst(&watch(8, coded(false, |_| -5.0))), None);
    assert_eq!(worst(&watch(8, coded(true, |_| -5.0))), None);
    assert_eq!(worst(&watch(8, coded(false, |day| -8.0 + 0.4 * day))), Some(Severity::Info));
}

#[test]
fn a_histogram_warns_of_loss_that_is_coming_or_due() {
    let coming = watch(8, coded(true, |day| -8.0 + 0.4 * day)).pop().unwrap().unwrap();
    assert_eq!(coming.severity, Severity::Warning);
    assert!(coming.expected_at.unwrap().as_second().abs_diff(10 * DAY) < 43_200, "{coming:?}");
    let due = watch(1, coded(true, |_| -3.4)).pop().unwrap().unwrap();
    assert!(due.severity == Severity::Warning && due.summary.contains("at any time"), "{due:?}");
}

#[test]
fn a_few_readings_from_history_restore_a_forecast_after_a_restart() {
    let at = |second| reading(second, fading(second as f64 / DAY as f64));
    let (mut inspector, mut forecaster) =
        (Inspector::new(Expected::default()), Forecaster::default());
    assert_eq!(forecast(&mut inspector, at(9 * DAY)), None);
    for moment in Forecaster::history_sample_times(at(9 * DAY).time) {
        forecaster.learn(&at(moment.as_second()));
    }
    inspector.set_forecaster(forecaster);
    assert_eq!(forecast(&mut inspector, at(9 * DAY + 5)).unwrap().severity, Severity::Warning);
}
