//! The past of a few signals in little memory: six means at each of several scales of time.

/// Kept at each scale.
const POINTS: usize = 6;
/// Signals are logarithms or degrees, which 16 bits hold to this precision.
const QUANTUM: f32 = 0.002;
const ABSENT: i16 = i16::MIN;

/// Times are in seconds, from an origin that the caller chooses.
pub(super) struct Series {
    /// How many signals there are.
    width: usize,
    /// Shortest first. Each is a whole multiple of the one before, and at most `POINTS` times it.
    scales: &'static [i32],
    /// By scale, then from oldest to newest.
    times: Vec<[Option<i32>; POINTS]>,
    /// By scale, point and signal.
    values: Vec<i16>,
}

/// One signal at one scale, from oldest to newest.
pub(super) struct Window {
    pub(super) times: [i32; POINTS],
    pub(super) values: [f32; POINTS],
}

/// A steady rise.
#[derive(Clone, Copy)]
pub(super) struct Trend {
    pub(super) per_second: f32,
    pub(super) first: f32,
    pub(super) last: f32,
    pub(super) last_time: i32,
    pub(super) seconds: i32,
}

impl Series {
    pub(super) fn new(width: usize, scales: &'static [i32]) -> Self {
        let values = vec![ABSENT; scales.len() * POINTS * width];
        Self { width, scales, times: vec![[None; POINTS]; scales.len()], values }
    }

    pub(super) fn scales(&self) -> std::ops::Range<usize> {
        0..self.scales.len()
    }

    /// A point of the shortest scale, later than the last.
    pub(super) fn push(&mut self, time: i32, signals: &[Option<f32>]) {
        self.push_at(0, time, signals);
    }

    pub(super) fn latest(&self, signal: usize) -> Option<f32> {
        self.value(0, POINTS - 1, signal)
    }

    /// Returns `None` unless the signal has all of its points at this scale.
    pub(super) fn window(&self, scale: usize, signal: usize) -> Option<Window> {
        let mut window = Window { times: [0; POINTS], values: [0.0; POINTS] };
        for point in 0..POINTS {
            window.times[point] = self.times[scale][point]?;
            window.values[point] = self.value(scale, point, signal)?;
        }
        Some(window)
    }

    fn push_at(&mut self, scale: usize, time: i32, signals: &[Option<f32>]) {
        if let Some((&longer, last)) = self.scales.get(scale + 1).zip(self.times[scale][POINTS - 1])
            && last / longer != time / longer
        {
            self.close(scale, |time| time / longer == last / longer);
        }
        self.times[scale].rotate_left(1);
        self.times[scale][POINTS - 1] = Some(time);
        let values = &mut self.values[scale * POINTS * self.width..][..POINTS * self.width];
        values.rotate_left(self.width);
        for (slot, signal) in values[(POINTS - 1) * self.width..].iter_mut().zip(signals) {
            *slot =
                signal.map_or(ABSENT, |value| ((value / QUANTUM).round() as i16).max(ABSENT + 1));
        }
    }

    /// Hands the mean of these points to the next scale.
    fn close(&mut self, scale: usize, is_within: impl Fn(i32) -> bool) {
        let times = self.times[scale].into_iter().enumerate();
        let points: Vec<(usize, i32)> = times
            .filter_map(|(point, time)| Some((point, time.filter(|&time| is_within(time))?)))
            .collect();
        let mean_of = |signal| {
            let values = points.iter().filter_map(|&(point, _)| self.value(scale, point, signal));
            let (sum, count) =
                values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
            (count > 0.0).then(|| sum / count)
        };
        let means: Vec<Option<f32>> = (0..self.width).map(mean_of).collect();
        let total_time: i64 = points.iter().map(|&(_, time)| i64::from(time)).sum();
        self.push_at(scale + 1, (total_time / points.len().max(1) as i64) as i32, &means);
    }

    fn value(&self, scale: usize, point: usize, signal: usize) -> Option<f32> {
        let stored = self.values[(scale * POINTS + point) * self.width + signal];
        (stored != ABSENT).then(|| f32::from(stored) * QUANTUM)
    }
}

impl Window {
    /// Whether each point is the mean of a day, in which the daily swing of temperature cancels.
    pub(super) fn is_daily(&self) -> bool {
        self.seconds() >= 4 * super::DAY
    }

    pub(super) fn rise(&self) -> f32 {
        self.values[POINTS - 1] - self.values[0]
    }

    pub(super) fn median(&self) -> f32 {
        let mut values = self.values;
        values.sort_by(f32::total_cmp);
        values[(POINTS - 1) / 2]
    }

    /// A rise of at least `least` that goes on through the window. A step is not one: it shows in
    /// at most two of the five slopes, and this goes by the median and by the second lowest.
    pub(super) fn trend(&self, least: f32) -> Option<Trend> {
        let [first, .., before_last, last] = self.values;
        if last - first < least || last <= before_last {
            return None;
        }
        let mut slopes: [f32; POINTS - 1] = std::array::from_fn(|point| {
            let seconds = (self.times[point + 1] - self.times[point]).max(1);
            (self.values[point + 1] - self.values[point]) / seconds as f32
        });
        let [.., recent, newest] = slopes;
        slopes.sort_by(f32::total_cmp);
        let ([_, low, median, ..], seconds) = (slopes, self.seconds());
        // Noise on both sides of a step can look steady, but explains little of the rise.
        let is_steady = median * seconds as f32 >= least.max(0.6 * (last - first))
            && low * seconds as f32 >= least / 2.0;
        // Failures gather pace, and to be early is the lesser error.
        let per_second = median.max(recent.min(newest));
        let last_time = self.times[POINTS - 1];
        is_steady.then_some(Trend { per_second, first, last, last_time, seconds })
    }

    fn seconds(&self) -> i32 {
        self.times[POINTS - 1] - self.times[0]
    }
}

impl Trend {
    /// When it will be at `limit`, if it goes on so.
    pub(super) fn reaches(&self, limit: f32) -> i32 {
        self.last_time.saturating_add(((limit - self.last) / self.per_second) as i32)
    }

    /// A window ends some time ago. The signal may have been mended since.
    pub(super) fn still_holds(&self, latest: f32) -> bool {
        latest >= f32::midpoint(self.first, self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(values: [f32; POINTS]) -> Window {
        Window { times: [0, 10, 20, 30, 40, 50], values }
    }

    #[test]
    fn a_step_is_not_a_trend_even_if_a_point_straddles_it() {
        assert!(window([0.0, 0.01, 0.02, 2.0, 5.0, 5.01]).trend(1.0).is_none());
        let trend = window([0.0, 0.5, 1.0, 1.5, 2.0, 2.5]).trend(1.0).unwrap();
        assert_eq!(trend.reaches(5.0), 100);
    }

    #[test]
    fn each_scale_holds_the_means_of_the_one_before() {
        let mut series = Series::new(2, &[10, 40]);
        (0..25).for_each(|step| series.push(10 * step, &[Some(step as f32), None]));
        let window = series.window(1, 0).unwrap();
        assert_eq!(window.times, [15, 55, 95, 135, 175, 215]);
        assert!((window.values[5] - 21.5).abs() < QUANTUM && series.window(1, 1).is_none());
    }
}
