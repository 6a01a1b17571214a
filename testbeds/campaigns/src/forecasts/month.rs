//! Polls a switch of synthetic links for a month, through the real inspector.

use std::sync::Arc;

use rand::SeedableRng;
use weir_inspection::{Expected, Inspector};
use weir_model::{
    columns::Columns,
    finding::{Check, Severity},
    reading::{Description, PortInfo, Reading, Snapshot},
    topology::DeviceKind,
    units::{BitRate, Timestamp},
};

use super::{
    links::{Ailment, Moment},
    story::{DAYS, Fate, MIX, Random, Story},
};

const POLL_SECONDS: i64 = 600;
pub(super) const POLLS_A_DAY: usize = 86_400 / POLL_SECONDS as usize;

/// What was seen of one link at each poll, until it failed or the month ended.
pub(super) struct Trace {
    pub(super) fate: Fate,
    /// The poll at which its decline began.
    pub(super) onset: usize,
    pub(super) warned: Vec<bool>,
    /// At its first warning after the onset: how many polls Weir gave it.
    pub(super) polls_expected: Option<f64>,
    pub(super) measures: [Vec<f32>; 2],
}

pub(super) fn watch(ailment: Ailment, seed: u64) -> Vec<Trace> {
    let mut random = Random::seed_from_u64(3 * seed + ailment as u64);
    let fates = MIX.into_iter().flat_map(|(fate, count)| std::iter::repeat_n(fate, count));
    let mut links: Vec<_> = fates
        .map(|fate| (Story::new(fate, &mut random), ailment.link(fate, &mut random)))
        .collect();
    let traces = links.iter().map(|(story, _)| Trace {
        fate: story.fate,
        onset: (story.onset * POLLS_A_DAY as f64) as usize,
        warned: Vec::new(),
        polls_expected: None,
        measures: Default::default(),
    });
    let mut traces: Vec<Trace> = traces.collect();
    let (switch, mut inspector) = (switch(links.len()), Inspector::new(Expected::default()));
    let step = 1.0 / POLLS_A_DAY as f64;
    for poll in 0..DAYS as usize * POLLS_A_DAY {
        let (day, mut counters) = (poll as f64 * step, Columns::default());
        for (row, ((story, link), trace)) in links.iter_mut().zip(&mut traces).enumerate() {
            if story.failure().is_none_or(|failure| day < failure) {
                let (kelvins, wander) = story.weather(day, step, &mut random);
                let moment =
                    Moment { wear: story.wear(day), kelvins, wander, seconds: POLL_SECONDS as f64 };
                let measures = link.poll(&moment, row, &mut counters, &mut random);
                trace.measures.iter_mut().zip(measures).for_each(|(all, new)| all.push(new as f32));
                trace.warned.push(false);
            }
        }
        let time = Timestamp::from_second(poll as i64 * POLL_SECONDS).unwrap_or_default();
        let readings = vec![Reading::new(switch.clone(), time, counters)];
        for finding in inspector.inspect(&Snapshot { time, readings, silent: Vec::new() }).findings
        {
            let is_warning = finding.severity >= Severity::Warning
                && matches!(finding.check, Check::FecForecast | Check::OpticsForecast);
            let row = finding.port.and_then(|port| switch.row_of(&port)).filter(|_| is_warning);
            let Some(trace) = row.map(|row| &mut traces[row]) else { continue };
            let Some(warned) = trace.warned.get_mut(poll) else { continue };
            *warned = true;
            if poll >= trace.onset && trace.polls_expected.is_none() {
                let ahead = finding.expected_at.map(|expected| expected.duration_since(time));
                trace.polls_expected = ahead.map(|ahead| ahead.as_secs_f64() / POLL_SECONDS as f64);
            }
        }
    }
    traces
}

fn switch(ports: usize) -> Arc<Description> {
    let port = |row| PortInfo {
        name: format!("Ethernet{row}"),
        up: Some(true),
        speed: Some(BitRate::gbps(400)),
        ..PortInfo::default()
    };
    let ports = (0..ports).map(port).collect();
    Arc::new(Description { ports, ..Description::new("leaf", DeviceKind::Switch) })
}
