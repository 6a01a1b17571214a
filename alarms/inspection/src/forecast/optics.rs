//! `optics-forecast`: each lane's light and laser bias, against its own past and its siblings.

use weir_model::{counters::Counter::ModuleTemperature, finding::Severity, reading::Reading};

use super::{
    DAY, HOUR,
    gauges::{GAUGES, Gauge},
    outlook::{Held, Outlook},
    series::{Series, Window},
};

const SCALES: &[i32] = &[1200, HOUR, 4 * HOUR, DAY];
/// Temperature is the first signal, in kelvins from this, and the lanes' follow it.
const MILD: f32 = 318.15;
const TEMPERATURE: usize = 0;
/// What has been learnt of temperature fades over about a week of points.
const MEMORY: f32 = 0.998;
/// In kelvins squared: it takes this much change of temperature to learn half of its effect.
const DOUBT: f32 = 0.1;
/// Many a small drift stops by itself. Until it is this far towards its limit, it is only `info`.
const MIN_WEAR: f32 = 0.3;

pub(super) struct Optics {
    /// For each signal after the temperature: its place among the gauges, and its lane.
    lanes: Vec<(u8, u8)>,
    /// The sum and the number of the samples of the open point, for its time and for each signal.
    open_time: (f64, u16),
    open: Vec<(f32, u16)>,
    /// The first point.
    first: Vec<Option<f32>>,
    /// For each gauge, the sums of ΔT·Δvalue and of ΔT² from one point to the next.
    warmth: [(f32, f32); GAUGES.len()],
    series: Series,
    pub(super) held: Held,
}

impl Optics {
    /// Returns `None` if the port reports no lanes.
    pub(super) fn new(reading: &Reading, row: usize) -> Option<Self> {
        let lanes = GAUGES.iter().zip(0..).flat_map(|(gauge, place)| {
            let columns = reading.counters.of_counter(gauge.counter);
            let lit = columns.filter(|(_, column)| column.get(row).is_some_and(|value| value > 0));
            lit.filter_map(move |(key, _)| Some((place, key.index?)))
        });
        let lanes: Vec<(u8, u8)> = lanes.collect();
        (!lanes.is_empty()).then(|| Self {
            open_time: (0.0, 0),
            open: vec![(0.0, 0); 1 + lanes.len()],
            first: vec![None; 1 + lanes.len()],
            warmth: Default::default(),
            series: Series::new(1 + lanes.len(), SCALES),
            held: Held::default(),
            lanes,
        })
    }

    pub(super) fn add(&mut self, reading: &Reading, row: usize, now: i32) {
        let (total, samples) = self.open_time;
        let middle = (total / f64::from(samples)) as i32;
        if samples > 0 && middle / SCALES[0] != now / SCALES[0] {
            self.close(middle);
            let outlooks = self.outlooks(now);
            self.held.renew(outlooks, now);
        }
        let get = |key| reading.counters.get(key, row).filter(|&value| value > 0);
        let temperature = get(ModuleTemperature.of_port()).map(|value| value as f32 / 1e3 - MILD);
        // Nanowatts become dBm. Bias is only ever compared with itself.
        let levels = self.lanes.iter().map(|&(gauge, lane)| {
            let Gauge { counter, sign, .. } = GAUGES[usize::from(gauge)];
            get(counter.at(lane)).map(|value| sign * 10.0 * (value as f32 / 1e6).log10())
        });
        for (open, value) in self.open.iter_mut().zip([temperature].into_iter().chain(levels)) {
            *open = value.map_or(*open, |value| (open.0 + value, open.1 + 1));
        }
        self.open_time = (self.open_time.0 + f64::from(now), self.open_time.1 + 1);
    }

    fn close(&mut self, time: i32) {
        let mean = |&(sum, count): &(f32, u16)| (count > 0).then(|| sum / f32::from(count));
        let point: Vec<Option<f32>> = self.open.iter().map(mean).collect();
        self.open.fill((0.0, 0));
        self.open_time = (0.0, 0);
        let change = |signal: usize| Some(point[signal]? - self.series.latest(signal)?);
        for (gauge, limits) in GAUGES.iter().enumerate() {
            let typical = median(self.signals_of(gauge).filter_map(change));
            if let Some((warming, change)) = change(TEMPERATURE).zip(typical) {
                // A reseated connector must not teach anything.
                let most = limits.per_kelvin * warming.abs() + limits.least;
                let (product, square) = self.warmth[gauge];
                self.warmth[gauge] = (
                    MEMORY * product + warming * change.clamp(-most, most),
                    MEMORY * square + warming * warming,
                );
            }
        }
        self.first.iter_mut().zip(&point).for_each(|(first, value)| *first = first.or(*value));
        self.series.push(time, &point);
    }

    fn signals_of(&self, gauge: usize) -> impl Iterator<Item = usize> {
        let lanes = self.lanes.iter().zip(1..);
        lanes.filter(move |(lane, _)| usize::from(lane.0) == gauge).map(|(_, signal)| signal)
    }

    fn outlooks(&self, now: i32) -> Vec<Outlook> {
        let mut outlooks = Vec::new();
        for (gauge, scale) in (0..GAUGES.len())
            .flat_map(|gauge| self.series.scales().map(move |scale| (gauge, scale)))
        {
            let windows = self
                .signals_of(gauge)
                .map(|signal| Some((signal, self.window(gauge, scale, signal)?)));
            let windows: Vec<(usize, Window)> = windows.flatten().collect();
            outlooks
                .extend(windows.iter().filter_map(|lane| self.judge(gauge, lane, &windows, now)));
        }
        outlooks
    }

    /// How far it is from its first level, less what temperature explains.
    fn drift(
        &self,
        gauge: usize,
        signal: usize,
        value: f32,
        temperature: Option<f32>,
    ) -> Option<f32> {
        let ((product, square), most) = (self.warmth[gauge], GAUGES[gauge].per_kelvin);
        let per_kelvin = (product / (square + DOUBT)).clamp(-most, most);
        let warming =
            temperature.zip(self.first[TEMPERATURE]).map_or(0.0, |(now, then)| now - then);
        Some(value - self.first[signal]? - per_kelvin * warming)
    }

    fn window(&self, gauge: usize, scale: usize, signal: usize) -> Option<Window> {
        let mut window = self.series.window(scale, signal)?;
        let temperatures = self.series.window(scale, TEMPERATURE);
        for (point, value) in window.values.iter_mut().enumerate() {
            let temperature = temperatures.as_ref().map(|window| window.values[point]);
            *value = self.drift(gauge, signal, *value, temperature)?;
        }
        Some(window)
    }

    fn judge(
        &self,
        gauge: usize,
        (signal, own): &(usize, Window),
        all: &[(usize, Window)],
        now: i32,
    ) -> Option<Outlook> {
        let limits = &GAUGES[gauge];
        let latest = self.series.latest(*signal)?;
        let drift = self.drift(gauge, *signal, latest, self.series.latest(TEMPERATURE))?;
        let trend = own.trend(limits.least).filter(|trend| trend.still_holds(drift))?;

        let siblings = || all.iter().filter(|(other, _)| other != signal).map(|(_, window)| window);
        let mut apart = Window { times: own.times, values: own.values };
        for (point, value) in apart.values.iter_mut().enumerate() {
            *value -= median(siblings().map(|window| window.values[point])).unwrap_or(*value);
        }
        let is_alone = apart.trend(limits.least).is_some();
        // With no thermometer, only whole days tell a drift of all lanes from the hall's warmth.
        let knows_warmth = self.first[TEMPERATURE].is_some();
        let is_plain = (knows_warmth || own.is_daily()) && own.trend(2.0 * limits.least).is_some();
        if !is_alone && !is_plain {
            return None;
        }

        let mut outlook = Outlook::of(&trend, limits.limit, now)?;
        if drift < MIN_WEAR * limits.limit {
            outlook.severity = Severity::Info;
        }
        let (name, lane) = (limits.name, self.lanes[signal - 1].1);
        let allowance = if knows_warmth { ", allowing for temperature" } else { "" };
        let mut evidence = vec![
            format!("{name} of lane {lane} {}{allowance}", limits.movement(&trend)),
            format!(
                "it is {} from its first level, and is taken to fail at {}",
                limits.amount(drift),
                limits.amount(limits.limit)
            ),
        ];
        let of_siblings = median(siblings().map(|window| window.rise()));
        evidence.extend(
            of_siblings.map(|rise| format!("its sibling lanes moved by {}", limits.amount(rise))),
        );
        let summary = format!("has drifting {name}, and is expected to fail {}", outlook.when(now));
        Some(Outlook { summary, evidence, action: limits.action, ..outlook })
    }
}

fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    let mut values: Vec<f32> = values.collect();
    values.sort_by(f32::total_cmp);
    Some(f32::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
}
