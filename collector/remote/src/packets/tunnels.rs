//! Where the next header is, in each tag and tunnel in which switches mirror.
//!
//! The vendors' layouts are those of Wireshark's dissectors, and of SONiC's Everflow tests.

pub(super) const ETHERNET: u16 = 0x6558;
pub(super) const IPV4: u16 = 0x0800;
pub(super) const IPV6: u16 = 0x86dd;
pub(super) const MPLS: u16 = 0x8847;

/// An EtherType, and the offset at which its header begins.
pub(super) type Payload = (u16, usize);

/// SONiC lets the operator choose GRE's protocol type, and the ASIC still adds its own header.
/// These are the lengths of none, ERSPAN II, ERSPAN III without and with its subheader, and Spectrum's.
const MIRROR_HEADERS: [usize; 5] = [0, 8, 12, 20, 22];

/// Two bytes, in network order.
pub(super) fn number(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}

/// `bytes` follow the EtherType `kind`.
pub(super) fn after_tag(kind: u16, bytes: &[u8]) -> Option<Payload> {
    let typed_after = |length: usize| Some((number(bytes, length)?, length + 2));
    match kind {
        // VLANs, in the standard's and the older types.
        0x8100 | 0x88a8 | 0x9100 | 0x9200 => typed_after(2),
        // Cisco's VN-Tag, then its metadata and 802.1BR's E-tag.
        0x8926 => typed_after(4),
        0x8909 | 0x893f => typed_after(6),
        MPLS | 0x8848 => {
            let length = 4 + 4 * bytes.chunks_exact(4).position(|label| label[2] & 1 == 1)?;
            Some(match bytes.get(length)? >> 4 {
                4 => (IPV4, length),
                6 => (IPV6, length),
                // A pseudowire's control word.
                0 => (ETHERNET, length + 4),
                _ => (ETHERNET, length),
            })
        }
        // Arista's timestamps of 64 or 48 bits, its mirror sessions' own, and DANZ's GRE.
        0xd28b => match (number(bytes, 0)?, number(bytes, 2)? & 0xf0) {
            (1, 0x10) => typed_after(12),
            (1, 0x20) | (3, 0x10) => typed_after(10),
            (3, _) => typed_after(12),
            (7, _) => Some((ETHERNET, 12)),
            (8, _) => Some((ETHERNET, 8)),
            (9, _) => Some((ETHERNET, 20)),
            _ => None,
        },
        _ => None,
    }
}

/// The places where its payload may be, the likeliest first.
pub(super) fn in_gre(gre: &[u8]) -> Option<Vec<Payload>> {
    let (flags, kind) = (*gre.first()?, number(gre, 2)?);
    // A checksum, a key and a sequence number.
    let start = 4 + 4 * (flags & 0xb0).count_ones() as usize;
    let (inner, header) = match kind {
        // ERSPAN I has no sequence number and no header.
        0x88be => (ETHERNET, if flags & 0x10 == 0 { 0 } else { 8 }),
        0x22eb => {
            let details = number(gre, start + 10)?;
            let header = 12 + 8 * usize::from(details & 1);
            let is_ip = details >> 10 & 0x1f == 2;
            (if is_ip { ip_version(gre, start + header)? } else { ETHERNET }, header)
        }
        0x8949 => (ETHERNET, 22),
        _ => (kind, 0),
    };
    let others = MIRROR_HEADERS.map(|header| (ETHERNET, start + header));
    Some([(inner, start + header)].into_iter().chain(others).collect())
}

pub(super) fn in_udp(udp: &[u8]) -> Option<Vec<Payload>> {
    let payload = udp.get(8..)?;
    let (kind, header) = match number(udp, 2)? {
        // VXLAN on its own port and on Linux's, then with GPE.
        4789 | 8472 => (ETHERNET, 8),
        4790 => {
            (*[ETHERNET, IPV4, IPV6].get(usize::from(*payload.get(3)?)).unwrap_or(&ETHERNET), 8)
        }
        // Geneve.
        6081 => (number(payload, 2)?, 8 + 4 * usize::from(payload.first()? & 0x3f)),
        4754 => {
            return Some(in_gre(payload)?.into_iter().map(|(kind, at)| (kind, 8 + at)).collect());
        }
        6635 => (MPLS, 0),
        // Juniper's jmirror.
        30030 => (ip_version(payload, 8)?, 8),
        37008 => (ETHERNET, tzsp_header(payload)?),
        _ => return Some(Vec::new()),
    };
    Some(vec![(kind, 8 + header)])
}

fn ip_version(bytes: &[u8], at: usize) -> Option<u16> {
    Some(if bytes.get(at)? >> 4 == 6 { IPV6 } else { IPV4 })
}

/// Four bytes, and then tagged fields. Tag 0 is padding, and 1 the end.
fn tzsp_header(bytes: &[u8]) -> Option<usize> {
    let mut at = 4;
    loop {
        at += match bytes.get(at)? {
            0 => 1,
            1 => return Some(at + 1),
            _ => 2 + usize::from(*bytes.get(at + 1)?),
        };
    }
}
