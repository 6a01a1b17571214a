//! A cheap guess at what a point would measure, from the points tried: Gaussian-process regression
//! (Rasmussen and Williams, 2006, algorithm 2.1).

use crate::space::Point;

/// It learns from no more than so many, which bounds its cubic cost.
const MOST_POINTS: usize = 100;
/// How far a point's influence reaches, in the root of the mean square over the axes.
const REACH: f64 = 0.4;
/// As a share of the values' variance.
const NOISE: f64 = 0.05;

pub(super) struct Surrogate {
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

impl Surrogate {
    /// From the points that are nearest to `focus`.
    pub(super) fn fit(mut known: Vec<(&Point, f64)>, focus: &Point) -> Self {
        known.sort_by(|a, b| distance(a.0, focus).total_cmp(&distance(b.0, focus)));
        known.truncate(MOST_POINTS);
        let count = known.len().max(1) as f64;
        let mean = known.iter().map(|known| known.1).sum::<f64>() / count;
        let variance = known.iter().map(|known| (known.1 - mean).powi(2)).sum::<f64>() / count;
        let mut surrogate = Self {
            points: Vec::new(),
            factor: Vec::new(),
            whitened: Vec::new(),
            mean,
            deviation: variance.sqrt(),
        };
        for (point, value) in known {
            let mut row = surrogate.project(point);
            let diagonal = (1.0 + NOISE - dot(&row, &row)).max(NOISE).sqrt();
            surrogate.whitened.push((value - mean - dot(&row, &surrogate.whitened)) / diagonal);
            row.push(diagonal);
            surrogate.factor.push(row);
            surrogate.points.push(point.clone());
        }
        surrogate
    }

    pub(super) fn guess(&self, point: &Point) -> Guess {
        let row = self.project(point);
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
    use super::*;

    #[test]
    fn it_guesses_a_bowl_between_its_points_and_doubts_what_is_far_from_them() {
        let bowl = |point: &Point| (point[0] - 0.3).powi(2) + (point[1] - 0.6).powi(2);
        let grid: Vec<Point> = (0..25)
            .map(|cell| vec![f64::from(cell / 5) / 4.0, f64::from(cell % 5) / 4.0])
            .collect();
        let surrogate =
            Surrogate::fit(grid.iter().map(|point| (point, bowl(point))).collect(), &grid[0]);
        for point in [vec![0.3, 0.6], vec![0.6, 0.6], vec![0.9, 0.1]] {
            let Guess { value, doubt } = surrogate.guess(&point);
            assert!((value - bowl(&point)).abs() < 0.05, "{value} at {point:?}");
            assert!(3.0 * doubt < surrogate.guess(&vec![3.0, 3.0]).doubt);
        }
    }
}
