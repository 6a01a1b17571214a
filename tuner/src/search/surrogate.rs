//! A cheap guess at what a point would measure, from the points tried: Gaussian-process regression
//! (Rasmussen and Williams, 2006, algorithm 2.1).

use crate::space::Point;

/// It learns from no more than so many, which bounds its cubic cost.
const MOST_POINTS: usize = 100;
/// How far a point's influence reaches at first, in the root of the mean square over the axes.
const REACH: f64 = 0.4;
/// As a share of the values' variance, at first.
const NOISE: f64 = 0.05;
/// The factor by which the kernel is changed at a time, and how much likelihood a factor of e from its first value costs.
const STEP: f64 = 2.0;
const PRIOR: f64 = 0.25;

/// How much each axis matters, and last the noise, as factors of their first values.
#[derive(Clone)]
pub(super) struct Kernel(Vec<f64>);

pub(super) struct Surrogate {
    kernel: Kernel,
    /// Each axis is stretched by how much it matters.
    points: Vec<Point>,
    /// The rows of the lower Cholesky factor of the points' covariance.
    factor: Vec<Vec<f64>>,
    /// The values less their mean, divided by that factor.
    whitened: Vec<f64>,
    mean: f64,
    deviation: f64,
}

pub(super) struct Guess {
    pub(super) value: f64,
    pub(super) doubt: f64,
}

impl Kernel {
    pub(super) fn new(dimensions: usize) -> Self {
        Self(vec![1.0; dimensions + 1])
    }

    fn stretch(&self, point: &Point) -> Point {
        point.iter().zip(&self.0).map(|(coordinate, factor)| coordinate * factor).collect()
    }

    fn noise(&self) -> f64 {
        NOISE * self.0[self.0.len() - 1]
    }
}

impl Surrogate {
    /// From the points that are nearest to `focus`. Each part of the kernel takes one step, if that makes the values likelier.
    pub(super) fn fit(mut known: Vec<(&Point, f64)>, focus: &Point, kernel: &mut Kernel) -> Self {
        known.sort_by(|a, b| distance(a.0, focus).total_cmp(&distance(b.0, focus)));
        known.truncate(MOST_POINTS);
        let mut best = Self::with(&known, kernel.clone());
        for part in 0..kernel.0.len() {
            for step in [STEP, 1.0 / STEP] {
                let mut changed = best.kernel.clone();
                changed.0[part] *= step;
                let other = Self::with(&known, changed);
                if other.surprise() < best.surprise() {
                    best = other;
                    break;
                }
            }
        }
        kernel.clone_from(&best.kernel);
        best
    }

    fn with(known: &[(&Point, f64)], kernel: Kernel) -> Self {
        let (count, noise) = (known.len().max(1) as f64, kernel.noise());
        let mean = known.iter().map(|known| known.1).sum::<f64>() / count;
        let mut surrogate = Self {
            kernel,
            points: Vec::new(),
            factor: Vec::new(),
            whitened: Vec::new(),
            mean,
            deviation: 0.0,
        };
        for &(point, value) in known {
            let point = surrogate.kernel.stretch(point);
            let mut row = surrogate.project(&point);
            let diagonal = (1.0 + noise - dot(&row, &row)).max(noise).sqrt();
            surrogate.whitened.push((value - mean - dot(&row, &surrogate.whitened)) / diagonal);
            row.push(diagonal);
            surrogate.factor.push(row);
            surrogate.points.push(point);
        }
        surrogate.deviation = (dot(&surrogate.whitened, &surrogate.whitened) / count).sqrt();
        surrogate
    }

    /// Less the logarithm of the likelihood (their equation 5.8), with the scale that suits the values best.
    fn surprise(&self) -> f64 {
        let of_rows =
            self.factor.iter().map(|row| (row[row.len() - 1] * (self.deviation + 1e-9)).ln());
        of_rows.chain(self.kernel.0.iter().map(|factor| PRIOR * factor.ln().powi(2))).sum()
    }

    pub(super) fn guess(&self, point: &Point) -> Guess {
        let row = self.project(&self.kernel.stretch(point));
        Guess {
            value: self.mean + dot(&row, &self.whitened),
            doubt: self.deviation * (1.0 - dot(&row, &row)).max(0.0).sqrt(),
        }
    }

    /// Its covariance with each known point, divided by the factor.
    fn project(&self, point: &Point) -> Vec<f64> {
        let mut solved = Vec::with_capacity(self.points.len() + 1);
        for (known, row) in self.points.iter().zip(&self.factor) {
            solved.push(
                (likeness(distance(known, point) / REACH) - dot(row, &solved)) / row[solved.len()],
            );
        }
        solved
    }
}

/// The Matérn kernel of order 3/2.
fn likeness(distance: f64) -> f64 {
    let scaled = 3f64.sqrt() * distance;
    (1.0 + scaled) * (-scaled).exp()
}

fn distance(a: &Point, b: &Point) -> f64 {
    let squares: f64 = a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum();
    (squares / a.len().max(1) as f64).sqrt()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::search::{Random, starts::spread};

    #[test]
    fn it_guesses_a_bowl_between_its_points_and_doubts_what_is_far_from_them() {
        let bowl = |point: &Point| (point[0] - 0.3).powi(2) + (point[1] - 0.6).powi(2);
        let grid: Vec<Point> = (0..25)
            .map(|cell| vec![f64::from(cell / 5) / 4.0, f64::from(cell % 5) / 4.0])
            .collect();
        let surrogate = Surrogate::fit(
            grid.iter().map(|point| (point, bowl(point))).collect(),
            &grid[0],
            &mut Kernel::new(2),
        );
        for point in [vec![0.3, 0.6], vec![0.6, 0.6], vec![0.9, 0.1]] {
            let Guess { value, doubt } = surrogate.guess(&point);
            assert!((value - bowl(&point)).abs() < 0.05, "{value} at {point:?}");
            assert!(3.0 * doubt < surrogate.guess(&vec![3.0, 3.0]).doubt);
        }
    }

    #[test]
    fn it_learns_which_axis_matters() {
        let points = spread(&mut Random::seed_from_u64(1), 40, 4);
        let known: Vec<_> = points.iter().map(|point| (point, (6.0 * point[2]).sin())).collect();
        let mut kernel = Kernel::new(4);
        for _ in 0..3 {
            Surrogate::fit(known.clone(), &points[0], &mut kernel);
        }
        assert!([0, 1, 3].iter().all(|&axis| 4.0 * kernel.0[axis] < kernel.0[2]), "{:?}", kernel.0);
    }
}
