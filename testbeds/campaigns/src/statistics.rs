//! The few statistics that the benchmarks report.

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub(crate) fn geometric_mean(values: &[f64]) -> f64 {
    mean(&values.iter().map(|value| value.ln()).collect::<Vec<_>>()).exp()
}

/// By nearest rank.
pub(crate) fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get((sorted.len() * percent).div_ceil(100).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

/// Spearman's coefficient, for values without ties.
pub(crate) fn rank_correlation(pairs: &[(f64, f64)]) -> f64 {
    let squared_gaps = pairs.iter().map(|(x, y)| {
        let rank_x = pairs.iter().filter(|other| other.0 < *x).count();
        let rank_y = pairs.iter().filter(|other| other.1 < *y).count();
        rank_x.abs_diff(rank_y).pow(2) as f64
    });
    let count = pairs.len() as f64;
    1.0 - 6.0 * squared_gaps.sum::<f64>() / (count * (count * count - 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn match_values_worked_by_hand() {
        assert!((geometric_mean(&[2.0, 8.0]) - 4.0).abs() < 1e-12);
        assert_eq!(percentile(&[5.0, 1.0, 3.0, 2.0, 4.0], 50), 3.0);
        assert_eq!(rank_correlation(&[(1.0, 9.0), (2.0, 5.0), (3.0, 1.0)]), -1.0);
        assert_eq!(rank_correlation(&[(1.0, 1.0), (2.0, 3.0), (3.0, 2.0)]), 0.5);
    }
}
