//! `/metrics` in parts, since Prometheus takes in a scrape on one core and all at once.

use sha2::{Digest, Sha256};
use weir_local::metrics::Scrape;
use weir_model::input::Invalid;

const MAX_PARTS: u16 = 1024;

/// Written `2/8`.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    number: u16,
    of: u16,
}

impl Part {
    /// Each series is in one part. The first has those of Weir's own health, which the rules join.
    pub(crate) fn narrow(self, scrape: &mut Scrape) {
        scrape.readings.retain(|reading| self.has(&reading.device.name));
        scrape.families.retain(|_| self.number == 1);
    }

    /// It must not change between releases, or each series would end and begin again under another target.
    fn has(self, device: &str) -> bool {
        let digest = Sha256::digest(device);
        u16::from_be_bytes([digest[0], digest[1]]) % self.of + 1 == self.number
    }
}

impl std::str::FromStr for Part {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.split_once('/')
            .and_then(|(number, of)| {
                Some(Self { number: number.parse().ok()?, of: of.parse().ok()? })
            })
            .filter(|part| (1..=part.of).contains(&part.number) && part.of <= MAX_PARTS)
            .ok_or_else(|| {
                weir_model::invalid!(
                    "write `part` as 2/8, counting from 1, with up to {MAX_PARTS} parts"
                )
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_stays_in_its_part() {
        // The SHA-256 of "abc" begins with ba78, which is 47,736.
        assert!(Part { number: 737, of: 1000 }.has("abc"));
        assert!(!Part { number: 736, of: 1000 }.has("abc"));
    }
}
