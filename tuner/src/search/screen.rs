//! Which moves are worth a run. The cost has a cliff at each limit, so it is guessed in two smooth
//! parts: how slow a point is, and how hard it presses on the buffers.

use super::{anneal::Tried, surrogate::Surrogate};
use crate::space::Point;

/// In deviations: how much a move gains by being unlike those tried.
const DARING: f64 = 0.5;
/// The strain at which a move is as likely to break a limit as not, allowing for other seeds.
const BRINK: f64 = -0.05;

pub(super) struct Screen {
    slowness: Surrogate,
    strain: Surrogate,
    best: f64,
}

impl Screen {
    pub(super) fn learn(tried: &[Tried], focus: &Point) -> Self {
        let mut by_slowness: Vec<_> = tried
            .iter()
            .filter_map(|tried| Some((&tried.point, tried.slowness?, tried.strain)))
            .collect();
        by_slowness.sort_by(|a, b| a.1.total_cmp(&b.1));
        // Ranks, so that a few very slow points do not flatten the rest. The logit spreads the best apart.
        let score = |rank: usize| {
            let share = (rank as f64 + 0.5) / by_slowness.len() as f64;
            (share / (1.0 - share)).ln()
        };
        let scores = by_slowness.iter().enumerate().map(|(rank, tried)| (tried.0, score(rank)));
        let strains = tried.iter().map(|tried| (&tried.point, tried.strain));
        Self {
            slowness: Surrogate::fit(scores.collect(), focus),
            strain: Surrogate::fit(strains.collect(), focus),
            best: score(by_slowness.iter().position(|tried| tried.2 <= 0.0).unwrap_or(0)),
        }
    }

    /// Lower is more promising: less the logarithm of the gain expected within the limits.
    pub(super) fn promise(&self, point: &Point) -> f64 {
        let (slowness, strain) = (self.slowness.guess(point), self.strain.guess(point));
        // The logistic curve stands in for the normal one.
        let spread = DARING * slowness.doubt + 1e-6;
        let gain = spread * softplus((self.best - slowness.value) / spread);
        softplus(1.7 * (strain.value - BRINK) / (strain.doubt + 0.02)) - gain.ln()
    }
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
