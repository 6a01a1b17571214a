//! Which moves are worth a run. The cost has a cliff at each limit, so it is guessed in two smooth
//! parts: how slow a point is, and how hard it presses on the buffers.

use super::{
    anneal::Tried,
    surrogate::{Kernel, Surrogate},
};
use crate::space::Point;

/// In deviations: how much a move gains by being unlike those tried.
const DARING: f64 = 0.5;
/// Slowness is learnt as the logarithm of its distance from the best plus this, so that a few very slow points do not flatten the rest.
const OFFSET: f64 = 0.03;
const MAX_SLOWNESS: f64 = 0.3;
/// What it costs that a point probably presses harder on the buffers than it did, as far as that passes this strain.
const HIDDEN_STRAIN_COST: f64 = 0.5;
const SAFE_STRAIN: f64 = -0.15;
/// The strain at which a move is as likely to break a limit as not, allowing for other seeds.
const BRINK: f64 = -0.05;

pub(super) struct Screen {
    slowness: Surrogate,
    strain: Surrogate,
    /// The least slowness that was measured.
    least: f64,
    best: f64,
}

impl Screen {
    pub(super) fn learn(tried: &[Tried], focus: &Point, kernels: &mut [Kernel; 2]) -> Self {
        let known =
            || tried.iter().filter_map(|tried| Some((tried, tried.slowness?.min(MAX_SLOWNESS))));
        let least = known().map(|(_, slowness)| slowness).fold(0.0, f64::min);
        let scores =
            known().map(|(tried, slowness)| (&tried.point, (slowness - least + OFFSET).ln()));
        let strains = tried.iter().map(|tried| (&tried.point, tried.strain));
        let slowness = Surrogate::fit(scores.collect(), focus, &mut kernels[0]);
        let within_limits = known().filter(|(tried, _)| tried.strain <= 0.0);
        let best =
            within_limits.map(|(tried, _)| slowness.guess(&tried.point).value).reduce(f64::min);
        Self {
            strain: Surrogate::fit(strains.collect(), focus, &mut kernels[1]),
            best: best.unwrap_or(OFFSET.ln()),
            slowness,
            least,
        }
    }

    /// How much more a point is likely to cost than its one run did, judging by its neighbours too.
    pub(super) fn luck(&self, tried: &Tried) -> f64 {
        let expected = self.slowness.guess(&tried.point).value.exp() + self.least - OFFSET;
        let slowness = tried.slowness.filter(|&slowness| slowness < MAX_SLOWNESS);
        let strain = self.strain.guess(&tried.point).value.max(tried.strain) - tried.strain;
        slowness.map_or(0.0, |slowness| expected - slowness)
            + HIDDEN_STRAIN_COST * strain.min((tried.strain + strain - SAFE_STRAIN).max(0.0))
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
