//! The brake on a long link, beside plain PFC, DCQCN, pulsed PFC and CNPs from the border.
//!
//! NICs have 25G and the long link 200G, and the twin runs four times slower than its polls of a second.

pub mod case;
pub mod rig;

use std::fmt;

use anyhow::Result;
use rayon::prelude::*;
use weir_formats::parse_params;
use weir_model::{
    input::Source,
    params::Params,
    topology::Topology,
    units::{Bytes, Nanos},
};
use weir_tuner::{Budget, Goal, LocalEvaluator, Options, Start, tune};
use weir_twin::{Border, Totals, Twin};

use self::{
    case::{Case, NIC_SPEED, NO_MARKING, SINK, VENDOR},
    rig::Rig,
};
use crate::statistics::mean;

/// The share of a wire that is payload.
const EFFICIENCY: f64 = 4096.0 / 4178.0;
const POLLS_TO_RECOVER: usize = 3;
const TUNING_EVALUATIONS: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    PlainPfc,
    PulsedPfc,
    VendorDcqcn,
    TunedDcqcn,
    BorderCnps,
    BrakeOnPfc,
    BrakeOnDcqcn,
}

/// So many polls of a second, in a twin that is so many times slower.
#[derive(Clone, Copy)]
pub struct Length {
    pub polls: usize,
    pub time_scale: u64,
}

pub struct Run {
    pub case: Case,
    pub scheme: Scheme,
    /// By poll: what the victims delivered over what they do undisturbed, and how full the culprits' bottleneck was.
    pub shares: Vec<[f64; 2]>,
    /// After how many polls the first cap was written.
    pub acted_after: Option<usize>,
    /// Every port that was capped at any time.
    pub capped: Vec<String>,
    pub totals: Totals,
    /// What the brake said at the end.
    pub last_word: String,
}

pub struct Braking(pub Vec<Run>);

impl Scheme {
    pub const ALL: [Self; 7] = [
        Self::PlainPfc,
        Self::PulsedPfc,
        Self::VendorDcqcn,
        Self::TunedDcqcn,
        Self::BorderCnps,
        Self::BrakeOnPfc,
        Self::BrakeOnDcqcn,
    ];

    fn params(self) -> &'static str {
        if matches!(self, Self::PlainPfc | Self::PulsedPfc | Self::BrakeOnPfc) {
            NO_MARKING
        } else {
            VENDOR
        }
    }
}

impl Run {
    pub fn of(case: Case, scheme: Scheme, length: Length) -> Result<Self> {
        let (mut run, endless) = (
            Self {
                case,
                scheme,
                shares: Vec::new(),
                acted_after: None,
                capped: Vec::new(),
                totals: Totals::default(),
                last_word: String::new(),
            },
            Bytes(1 << 40),
        );
        let (poll, scenario) = (1_000_000_000 / length.time_scale, case.scenario(endless)?);
        let (topology, params) =
            (scenario.topology(), parse_params(&Source::new("parameters", scheme.params()))?.0);
        let mut sums = vec![[0.0; 2]];
        if matches!(scheme, Scheme::BrakeOnPfc | Scheme::BrakeOnDcqcn) {
            let mut rig = Rig::new(&case.setup(scheme.params())?, length.time_scale)?;
            for polls in 1..=length.polls {
                rig.step()?;
                sums.push(rig.fleet.look(|twin| delivered(twin, topology)));
                run.capped.extend(rig.caps().into_iter().map(|(port, _)| port));
                run.acted_after = run.acted_after.or((!run.capped.is_empty()).then_some(polls));
            }
            (run.totals, run.last_word) =
                (rig.fleet.look(Twin::totals), rig.brake.status().detail.clone());
        } else {
            let params = if scheme == Scheme::TunedDcqcn { tuned(case, params)? } else { params };
            let mut twin = Twin::new(
                &scenario.with_border(Border {
                    pulses_pfc: scheme == Scheme::PulsedPfc,
                    sends_cnps: scheme == Scheme::BorderCnps,
                }),
                &params,
                case.seed,
            );
            for polls in 1..=length.polls as u64 {
                twin.run_until(Nanos(polls * poll));
                sums.push(delivered(&twin, topology));
            }
            run.totals = twin.totals();
        }
        let full = NIC_SPEED.bytes_in(Nanos(poll)).0 as f64 * EFFICIENCY;
        let undisturbed = undisturbed(case, Nanos(poll))?;
        run.shares = sums
            .windows(2)
            .map(|pair| [(pair[1][0] - pair[0][0]) / undisturbed, (pair[1][1] - pair[0][1]) / full])
            .collect();
        Ok(run)
    }

    /// From three polls after the brake acted; or where nothing did, in the last third.
    pub fn settled(&self) -> [f64; 2] {
        self.mean_from(
            self.acted_after.map_or(2 * self.shares.len() / 3, |polls| polls + POLLS_TO_RECOVER),
        )
    }

    fn mean_from(&self, poll: usize) -> [f64; 2] {
        [0, 1].map(|column| {
            mean(&self.shares.iter().skip(poll).map(|shares| shares[column]).collect::<Vec<_>>())
        })
    }
}

/// Payload: from the victims, and to the culprits' receiver.
fn delivered(twin: &Twin, topology: &Topology) -> [f64; 2] {
    let mut sums = [0.0; 2];
    twin.delivered().for_each(|(tuple, bytes)| {
        sums[usize::from(topology.device_of(tuple.to).name == SINK)] += bytes.0 as f64
    });
    sums
}

/// What the victims deliver in a poll with the link to themselves.
fn undisturbed(case: Case, poll: Nanos) -> Result<f64> {
    let (scenario, span) = (
        Case { culprits: 0, has_local: false, ..case }.scenario(Bytes(1 << 40))?,
        Nanos::millis(20),
    );
    let mut twin = Twin::new(&scenario, &Params::default(), case.seed);
    let [early, late] = [1, 2].map(|spans| {
        twin.run_until(Nanos(spans * span.0));
        delivered(&twin, scenario.topology())[0]
    });
    Ok((late - early) * poll.0 as f64 / span.0 as f64)
}

/// On the same traffic, cut to 40 ms and ten round trips.
fn tuned(case: Case, start: Params) -> Result<Params> {
    let scenarios =
        [case.scenario(NIC_SPEED.bytes_in(Nanos::micros(40_000 + 100 * case.kilometres)))?];
    let options = Options::new(Goal::Finish, Budget::Evaluations(TUNING_EVALUATIONS));
    Ok(tune(&scenarios, &Start::from(start), &options, &LocalEvaluator(&scenarios), &())?.params)
}

impl Braking {
    /// Every scheme runs on the first seed, with enough buffer and with 32 MiB. The brake runs on the others too.
    pub fn measure(seeds: &[u64], length: Length) -> Result<Self> {
        let mut runs = Vec::new();
        for kilometres in [10, 100, 1000] {
            for (place, case) in seeds.iter().map(|&seed| Case::draw(kilometres, seed)).enumerate()
            {
                let buffers = [case.buffer, Bytes::mebibytes(32)].into_iter().take(if place == 0 {
                    2
                } else {
                    1
                });
                let schemes =
                    &Scheme::ALL[if place == 0 { 0 } else { Scheme::BrakeOnPfc as usize }..];
                runs.extend(buffers.flat_map(|buffer| {
                    schemes.iter().map(move |&scheme| (Case { buffer, ..case }, scheme))
                }));
            }
        }
        runs.into_par_iter()
            .map(|(case, scheme)| Run::of(case, scheme, length))
            .collect::<Result<_>>()
            .map(Self)
    }
}

impl fmt::Display for Braking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Simulated. Victims' throughput and the bottleneck's use: once settled, and over the whole run"
        )?;
        for alike in self.0.chunk_by(|a, b| {
            (a.case.kilometres, a.case.seed, a.case.buffer)
                == (b.case.kilometres, b.case.seed, b.case.buffer)
        }) {
            let (case @ Case { kilometres, buffer, culprits, victims, has_local, seed }, sizing) =
                (alike[0].case, alike[0].case.sizing());
            let verdict =
                if buffer >= case.sizing().lossless { "lossless" } else { "cannot be lossless" };
            writeln!(
                f,
                "{kilometres} km, seed {seed}: {culprits} culprits, {victims} victims, {} local; {buffer:#}, {verdict}",
                u8::from(has_local)
            )?;
            writeln!(
                f,
                "  to lose nothing takes {:#}, to stay full {:#}, and with pulsed PFC {:#}",
                sizing.lossless, sizing.full_rate, sizing.pulsed
            )?;
            for run in alike {
                let shares = [run.settled(), run.mean_from(0)]
                    .concat()
                    .iter()
                    .map(|share| format!("{:6.1}%", 100.0 * share))
                    .collect::<String>();
                let acted = run.acted_after.map_or(format!(" {}", run.last_word), |polls| {
                    format!("; acted after {polls} polls")
                });
                let wronged = if run.capped.iter().any(|port| port.starts_with("victim")) {
                    "; CAPPED A VICTIM"
                } else {
                    ""
                };
                writeln!(
                    f,
                    "  {:13}{shares} {:9} drops{acted}{wronged}",
                    format!("{:?}", run.scheme),
                    run.totals.drops
                )?;
            }
        }
        Ok(())
    }
}
