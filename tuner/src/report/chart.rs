//! Lays out a plot. The template draws it, in a frame of `WIDTH` by `HEIGHT`.

use serde::Serialize;

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 200.0;

/// What an axis measures, with its label. Values are in base units.
#[derive(Clone, Copy)]
pub(super) enum Quantity {
    Time(&'static str),
    Size(&'static str),
    Share(&'static str),
    Count(&'static str),
}

#[derive(Serialize)]
pub(super) struct Chart {
    title: &'static str,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    all_zero: bool,
}

#[derive(Serialize)]
pub(super) struct Series {
    name: &'static str,
    joined: bool,
    points: Vec<(f64, f64)>,
}

/// From zero, so that heights can be compared.
#[derive(Serialize)]
struct Axis {
    label: String,
    /// Each tick's distance from the origin, and its text.
    ticks: Vec<(f64, String)>,
    pixels_per_unit: f64,
}

impl Series {
    pub(super) fn line(name: &'static str, points: Vec<(f64, f64)>) -> Self {
        Self { name, joined: true, points }
    }

    pub(super) fn dots(name: &'static str, points: Vec<(f64, f64)>) -> Self {
        Self { name, joined: false, points }
    }
}

impl Chart {
    pub(super) fn new(
        title: &'static str,
        x: Quantity,
        y: Quantity,
        mut series: Vec<Series>,
    ) -> Self {
        let points = series.iter().flat_map(|series| &series.points);
        let (right, top) = points.fold((0.0, 0.0), |most, p| (p.0.max(most.0), p.1.max(most.1)));
        let (x, y) = (Axis::new(x, right, WIDTH), Axis::new(y, top, HEIGHT));
        let tenths = |pixels: f64| (10.0 * pixels).round() / 10.0;
        for (across, up) in series.iter_mut().flat_map(|series| &mut series.points) {
            *across = tenths(*across * x.pixels_per_unit);
            *up = tenths(HEIGHT - *up * y.pixels_per_unit);
        }
        Self { title, x, y, series, all_zero: top == 0.0 }
    }
}

impl Axis {
    fn new(quantity: Quantity, highest: f64, length: f64) -> Self {
        let largest_of = |units: [&'static str; 4]| {
            let power = (highest.max(1.0).log10() as usize / 3).min(3);
            (units[power], 1000f64.powi(power as i32))
        };
        let (name, (unit, scale)) = match quantity {
            Quantity::Time(name) => (name, largest_of(["ns", "µs", "ms", "s"])),
            Quantity::Size(name) => (name, largest_of(["B", "KB", "MB", "GB"])),
            Quantity::Share(name) => (name, ("%", 0.01)),
            Quantity::Count(name) => (name, ("", 1.0)),
        };
        let highest = (highest / scale).max(1.0);
        let decade = 10f64.powf((highest / 6.0).log10().floor());
        let mut steps = [1.0, 2.0, 2.5, 5.0].into_iter().map(|step| step * decade);
        let step = steps.find(|step| highest / step <= 6.0).unwrap_or(10.0 * decade);
        let count = (highest / step).ceil();
        let tick = |index: u32| {
            let value = (f64::from(index) * step * 100.0).round() / 100.0;
            ((f64::from(index) * length / count).round(), value.to_string())
        };
        Self {
            label: if unit.is_empty() { name.to_owned() } else { format!("{name} ({unit})") },
            ticks: (0..=count as u32).map(tick).collect(),
            pixels_per_unit: length / (count * step * scale),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_numbers_in_a_fitting_unit_and_agree_with_the_points() {
        let series = vec![Series::line("before", vec![(2_000_000.0, 0.5), (2_300_000.0, 1.0)])];
        let chart = Chart::new("", Quantity::Time("time"), Quantity::Share("done"), series);
        assert_eq!((&*chart.x.label, &*chart.y.label), ("time (ms)", "done (%)"));
        let texts: Vec<&str> = chart.x.ticks.iter().map(|(_, text)| text.as_str()).collect();
        assert_eq!(texts, ["0", "0.5", "1", "1.5", "2", "2.5"]);
        assert_eq!(chart.series[0].points[0], (chart.x.ticks[4].0, HEIGHT / 2.0));
    }
}
