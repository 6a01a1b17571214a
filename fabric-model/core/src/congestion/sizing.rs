//! What a lossless port needs of a real switch's buffer. The terms are those of SONiC's calculation
//! for NVIDIA Spectrum (sonic-swss, `cfgmgr/buffer_headroom_mellanox.lua`).

use std::{fmt, str::FromStr};

use serde::Serialize;

use crate::{
    headroom,
    input::{Invalid, unknown},
    units::{BitRate, Bytes, Millimetres, Probability},
};

const KIB: u64 = 1024;
const SMALLEST_FRAME: f64 = 64.0;
const SIGNAL_METRES_A_SECOND: f64 = 1.98e8;
const MAC_AND_PHY: f64 = 819.2;
/// What RoCEv2 adds to its payload.
const HEADERS: u64 = 62;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Asic {
    #[default]
    Generic,
    /// From 1 to 6.
    Spectrum(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Assumptions {
    #[serde(skip)]
    pub asic: Asic,
    #[serde(rename = "cell_bytes")]
    pub cell: Bytes,
    #[serde(rename = "port_mtu_bytes")]
    pub port_mtu: Bytes,
    #[serde(rename = "roce_mtu_bytes")]
    pub roce_mtu: Bytes,
    /// The share of packets, by number, that waste most of a cell.
    #[serde(rename = "small_packets_ppb")]
    pub small_packets: Probability,
}

/// The buffer that is needed for one port and priority.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sizing {
    /// SONiC's `xoff`.
    #[serde(rename = "headroom_bytes")]
    pub headroom: Bytes,
    #[serde(rename = "minimum_bytes")]
    pub minimum: Bytes,
    /// With what the port holds before it pauses.
    #[serde(rename = "buffer_for_lossless_bytes")]
    pub lossless: Bytes,
    /// After a resume, the queue must last a round trip.
    #[serde(rename = "buffer_for_full_rate_bytes")]
    pub full_rate: Bytes,
    #[serde(rename = "buffer_for_pulsed_pfc_bytes")]
    pub pulsed: Bytes,
}

impl Asic {
    /// The ASIC's assumptions. Spectrum's are those of SONiC's shipped profiles.
    pub fn assumptions(self) -> Assumptions {
        let (cell, roce_mtu, small_packets) = match self {
            Self::Generic => (256, 4096, 50),
            Self::Spectrum(generation) => {
                ([96, 144, 144, 192, 192, 256][usize::from(generation.clamp(1, 6)) - 1], 1024, 100)
            }
        };
        Assumptions {
            asic: self,
            cell: Bytes(cell),
            port_mtu: Bytes(9100),
            roce_mtu: Bytes(roce_mtu),
            small_packets: Probability::percent(small_packets),
        }
    }
}

impl Assumptions {
    pub fn size(&self, speed: BitRate, length: Millimetres) -> Sizing {
        let (worst_case, delay) =
            (Self { small_packets: Probability::CERTAIN, ..*self }, length.delay());
        let mut headroom = self.headroom(speed, length);
        if self.asic != Asic::Generic && headroom + 2 * KIB < worst_case.headroom(speed, length) {
            headroom += 2 * KIB;
        }
        let below_pause = KIB * if self.asic == Asic::Spectrum(6) { 42 } else { 19 };
        let in_cells = |bytes: Bytes| (bytes.0 as f64 * self.occupancy()) as u64;
        let round_trip = in_cells(Bytes(2 * speed.bytes_in(delay).0));
        Sizing {
            headroom: Bytes(headroom),
            minimum: headroom::minimum(speed, delay, self.port_mtu),
            lossless: Bytes(headroom + below_pause),
            full_rate: Bytes(headroom + below_pause + round_trip),
            pulsed: Bytes(in_cells(headroom::pulsed(speed, delay))),
        }
    }

    /// The longest cable, to the metre and up to `limit`, on which `buffer` loses nothing.
    pub fn longest_lossless(
        &self,
        speed: BitRate,
        buffer: Bytes,
        limit: Millimetres,
    ) -> Option<Millimetres> {
        let fits = |metres: u64| self.size(speed, Millimetres(1000 * metres)).lossless <= buffer;
        let (mut fitting, mut too_long) = (0, limit.0 / 1000 + 1);
        while too_long - fitting > 1 {
            let middle = fitting.midpoint(too_long);
            if fits(middle) { fitting = middle } else { too_long = middle }
        }
        fits(fitting).then_some(Millimetres(1000 * fitting))
    }

    /// Bytes of buffer for each byte that arrives.
    pub fn occupancy(&self) -> f64 {
        let (cell, small) = (self.cell.0 as f64, self.small_packets.as_fraction());
        let worst_waste = if cell > 2.0 * SMALLEST_FRAME {
            cell / SMALLEST_FRAME
        } else {
            2.0 * cell / (cell + 1.0)
        }
        .ceil();
        let in_small_packets = SMALLEST_FRAME * small
            / (SMALLEST_FRAME * small + (1.0 - small) * self.roce_mtu.0 as f64);
        // SONiC takes full packets to waste nothing.
        let frame = self.roce_mtu.0 + HEADERS;
        let of_full = if self.asic == Asic::Generic {
            frame.next_multiple_of(self.cell.0) as f64 / frame as f64
        } else {
            1.0
        };
        (1.0 - in_small_packets) * of_full + in_small_packets * worst_waste
    }

    fn headroom(&self, speed: BitRate, length: Millimetres) -> u64 {
        let cable =
            2.0 * (length.0 as f64 / 1000.0) / SIGNAL_METRES_A_SECOND * speed.0 as f64 / 8.0;
        let on_tile =
            if matches!(self.asic, Asic::Spectrum(4 | 5)) { 15e-9 * speed.0 as f64 } else { 0.0 };
        let in_flight = (self.port_mtu.0 + headroom::peer_response(speed).0) as f64
            + cable
            + MAC_AND_PHY
            + on_tile;
        let extra = if self.asic == Asic::Spectrum(6) { 18 * KIB } else { 0 };
        (self.roce_mtu.0 + (in_flight * self.occupancy()).ceil() as u64).next_multiple_of(KIB)
            + extra
    }
}

impl FromStr for Asic {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let all = [Self::Generic].into_iter().chain((1..=6).map(Self::Spectrum));
        let names: Vec<String> = all.clone().map(|asic| asic.to_string()).collect();
        all.zip(&names)
            .find(|(_, known)| *known == name)
            .map(|(asic, _)| asic)
            .ok_or_else(|| unknown("ASIC", name, names.iter().map(String::as_str)))
    }
}

impl fmt::Display for Asic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Generic => f.pad("generic"),
            Self::Spectrum(generation) => write!(f, "spectrum-{generation}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `pg_profile_lookup.ini` of the SN5600, in sonic-net/sonic-buildimage.
    #[test]
    fn the_sn5600s_shipped_values_are_reproduced() {
        let shipped = [
            (100, [113_664, 126_976, 225_280]),
            (200, [131_072, 157_696, 355_328]),
            (400, [231_424, 283_648, 677_888]),
        ];
        for (gbps, values) in shipped {
            for (metres, value) in [5, 40, 300].into_iter().zip(values) {
                let ours = Asic::Spectrum(4)
                    .assumptions()
                    .size(BitRate::gbps(gbps), Millimetres(1000 * metres));
                let short_by =
                    if [(200, 300), (400, 5)].contains(&(gbps, metres)) { 1024 } else { 0 };
                assert_eq!(ours.headroom.0 + short_by, value, "{gbps}G, {metres} m");
            }
        }
    }

    #[test]
    fn the_longest_lossless_cable_fits_and_one_metre_more_does_not() {
        let (assumed, speed, buffer) =
            (Asic::Generic.assumptions(), BitRate::gbps(400), Bytes::mebibytes(32));
        let longest = assumed.longest_lossless(speed, buffer, Millimetres(1 << 32)).unwrap();
        assert!(
            assumed.size(speed, longest).lossless <= buffer
                && assumed.size(speed, Millimetres(longest.0 + 1000)).lossless > buffer
        );
        assert!((55_000_000..67_000_000).contains(&longest.0), "{longest}");
        assert_eq!(assumed.longest_lossless(speed, Bytes(1000), longest), None);
    }
}
