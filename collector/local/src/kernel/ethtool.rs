//! ethtool: the driver's statistics, which only its ioctl has, and FEC and optics by its netlink.

use std::{io, sync::OnceLock};

use netlink_sys::protocols::NETLINK_GENERIC;
use weir_model::{counters::Counter, reading::PortInfo};

use super::{
    Values, c_string, field,
    ioctl::{self, Command, NAME_BYTES},
    netlink::{self, NESTED, attribute, find},
    optics::Page,
};

const MAX_STATISTICS: usize = 1 << 18;

pub(super) fn identify(interface: &str, port: &mut PortInfo) -> io::Result<()> {
    let info = ioctl::ethtool(interface, Command::DriverInfo)?;
    let text = |at: usize| {
        Some(String::from_utf8_lossy(c_string(&info[at..at + 32])).into_owned())
            .filter(|text| !text.is_empty())
    };
    port.driver = text(4).or(port.driver.take());
    port.firmware = port.firmware.take().or(text(68));
    Ok(())
}

/// The names are read every time: moving PFC to another priority changes them and not their number.
pub(super) fn statistics(interface: &str, visit: &mut dyn FnMut(&[u8], u64)) -> io::Result<()> {
    let count_at = |bytes: &[u8], at| field(bytes, at).map_or(0, u32::from_ne_bytes) as usize;
    let count = count_at(&ioctl::ethtool(interface, Command::DriverInfo)?, 180);
    if !(1..=MAX_STATISTICS).contains(&count) {
        return Ok(());
    }
    let names = ioctl::ethtool(interface, Command::Names(count))?;
    let values = ioctl::ethtool(interface, Command::Values(count))?;
    if [count_at(&names, 8), count_at(&values, 4)] != [count; 2] {
        return Err(io::Error::other("the driver changed its statistics while they were read"));
    }
    let pairs = names[12..].chunks_exact(NAME_BYTES).zip(values[8..].as_chunks().0).take(count);
    pairs.for_each(|(name, value)| visit(c_string(name).trim_ascii(), u64::from_ne_bytes(*value)));
    Ok(())
}

/// The active mode, and its counters.
pub(super) fn fec(interface: &str) -> io::Result<(Option<&'static str>, Values)> {
    const FEC_GET: u8 = 29;
    const WITH_STATISTICS: u32 = 4;
    const ACTIVE: u16 = 4;
    const STATISTICS: u16 = 5;
    let reply = request(FEC_GET, interface, WITH_STATISTICS, &[])?;
    let mode = match find(&reply, ACTIVE).and_then(|mode| field(mode, 0)).map(u32::from_ne_bytes) {
        Some(49) => Some("none"),
        Some(50) => Some("rs"),
        Some(51) => Some("fc"),
        Some(74) => Some("llrs"),
        _ => None,
    };
    // Each is a list: the total, and then each lane's share.
    let total = |(kind, counter): (u16, Counter)| {
        Some((
            counter.of_port(),
            u64::from_ne_bytes(field(find(find(&reply, STATISTICS)?, kind)?, 0)?),
        ))
    };
    let counters = [
        (2, Counter::FecCorrected),
        (3, Counter::FecUncorrectable),
        (4, Counter::FecCorrectedBits),
    ];
    Ok((mode, counters.into_iter().filter_map(total).collect()))
}

/// Half a page of the module's memory.
pub(super) fn module_page(
    interface: &str,
    Page { i2c_address, number, upper }: Page,
) -> io::Result<Vec<u8>> {
    const MODULE_EEPROM_GET: u8 = 31;
    const DATA: u16 = 7;
    let place = [
        attribute(2, &(128 * u32::from(upper)).to_ne_bytes()),
        attribute(3, &128u32.to_ne_bytes()),
        attribute(4, &[number]),
        attribute(6, &[i2c_address]),
    ];
    Ok(find(&request(MODULE_EEPROM_GET, interface, 0, &place.concat())?, DATA)
        .unwrap_or_default()
        .to_vec())
}

/// Gives the reply's attributes.
fn request(command: u8, interface: &str, flags: u32, more: &[u8]) -> io::Result<Vec<u8>> {
    let header =
        [netlink::text_attribute(2, interface), attribute(3, &flags.to_ne_bytes())].concat();
    let payload = [&[command, 1, 0, 0][..], &attribute(1 | NESTED, &header), more].concat();
    let family = family().ok_or_else(|| io::Error::from_raw_os_error(libc::EOPNOTSUPP))?;
    Ok(netlink::request(NETLINK_GENERIC, family, &payload)?.split_off(4))
}

/// Kernels before 5.6 have none.
fn family() -> Option<u16> {
    const CONTROLLER: u16 = 0x10;
    const GET_FAMILY: u8 = 3;
    static FAMILY: OnceLock<Option<u16>> = OnceLock::new();
    *FAMILY.get_or_init(|| {
        let payload = [vec![GET_FAMILY, 1, 0, 0], netlink::text_attribute(2, "ethtool")].concat();
        let reply = netlink::request(NETLINK_GENERIC, CONTROLLER, &payload).ok()?;
        field(find(&reply[4..], 1)?, 0).map(u16::from_ne_bytes)
    })
}
