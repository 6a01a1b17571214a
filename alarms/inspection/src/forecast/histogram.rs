//! Frame loss, projected from how many symbols FEC had to correct in each codeword.
//!
//! This is the method of SONiC's design for FEC frame loss: a line through the logarithms of the
//! bins' shares, carried on to the bins that RS(544,514) cannot correct.

use weir_model::units::BitRate;

/// From 0 to 15 bad symbols.
pub(super) const BINS: usize = 16;
const UNCORRECTABLE: std::ops::RangeInclusive<i32> = 16..=20;
/// Of the link's data, in one codeword.
pub(super) const DATA_BITS: f64 = 5140.0;
/// A bin with fewer codewords is left out. Were it counted, one stray burst would tilt the line.
const MIN_CODEWORDS: u64 = 3;

/// The logarithm of the share of frames lost. Nothing, unless two bins have codewords.
pub(super) fn projected_loss(bins: &[u64; BINS], codewords: f64, speed: BitRate) -> Option<f64> {
    let filled = bins.iter().enumerate().skip(1).filter(|&(_, &count)| count >= MIN_CODEWORDS);
    let points: Vec<(f64, f64)> =
        filled.map(|(bin, &count)| (bin as f64, (count as f64 / codewords).log10())).collect();
    if points.len() < 2 {
        return None;
    }
    let mean =
        |of: fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (middle, level) = (mean(|point| point.0), mean(|point| point.1));
    let covariance: f64 = points.iter().map(|(x, y)| (x - middle) * (y - level)).sum();
    let slope = covariance / points.iter().map(|(x, _)| (x - middle).powi(2)).sum::<f64>();
    let share = |bin: i32| 10f64.powf(level + slope * (f64::from(bin) - middle));
    let uncorrectable: f64 = UNCORRECTABLE.map(share).sum();
    Some((uncorrectable * frames_per_codeword(speed)).min(1.0).log10())
}

/// One bad codeword spoils all that are interleaved with it, and a frame at their edge.
fn frames_per_codeword(speed: BitRate) -> f64 {
    let interleaved = match speed.0 / BitRate::gbps(1).0 {
        800.. => 4.0,
        200.. => 2.0,
        _ => 1.0,
    };
    interleaved + 1.0 / 8.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_that_fall_tenfold_are_carried_on() {
        let mut bins = [0; BINS];
        bins[1..5].copy_from_slice(&[1_000_000, 100_000, 10_000, 1_000]);
        // Bin 1 has a share of 1e-4, so bins 16 to 20 have 1.1111e-19.
        let loss = projected_loss(&bins, 1e10, BitRate::gbps(400)).unwrap();
        assert!((loss - (1.1111e-19_f64 * 2.125).log10()).abs() < 1e-6);
        bins[2..].fill(0);
        assert_eq!(projected_loss(&bins, 1e10, BitRate::gbps(400)), None);
    }
}
