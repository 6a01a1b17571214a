//! The one system call that has no safe wrapper: `SIOCETHTOOL`.

use std::{
    io,
    os::{fd::AsRawFd, unix::net::UnixDatagram},
};

/// `struct ifreq`, with `ifr_data` as the member of its union.
#[repr(C)]
struct Request {
    name: [u8; libc::IFNAMSIZ],
    data: *mut u8,
    rest: [u8; 16],
}

/// What the kernel writes for each command, which bounds the buffer that it must be given.
#[derive(Clone, Copy)]
pub(super) enum Command {
    DriverInfo,
    /// These two are for a driver that was just seen to have this many statistics.
    Names(usize),
    Values(usize),
}

/// Old kernels ignore the count that they are given, and write as many statistics as the driver
/// has by then. A change of channels between two calls adds far fewer than this.
const SPARE_STATISTICS: usize = 16_384;
pub(super) const NAME_BYTES: usize = 32;

/// Gives the command's structure as the kernel left it.
#[expect(unsafe_code)]
pub(super) fn ethtool(interface: &str, command: Command) -> io::Result<Vec<u8>> {
    const STATISTICS: u32 = 1;
    let (header, size) = match command {
        Command::DriverInfo => (vec![0x03], 196),
        Command::Names(count) => {
            (vec![0x1b, STATISTICS, count as u32], 12 + NAME_BYTES * (count + SPARE_STATISTICS))
        }
        Command::Values(count) => (vec![0x1d, count as u32], 8 + 8 * (count + SPARE_STATISTICS)),
    };
    let mut buffer = vec![0; size];
    buffer
        .iter_mut()
        .zip(header.into_iter().flat_map(u32::to_ne_bytes))
        .for_each(|(slot, byte)| *slot = byte);
    let mut request =
        Request { name: [0; libc::IFNAMSIZ], data: buffer.as_mut_ptr(), rest: [0; 16] };
    let name = request.name[..libc::IFNAMSIZ - 1].get_mut(..interface.len());
    name.ok_or(io::ErrorKind::InvalidInput)?.copy_from_slice(interface.as_bytes());
    let socket = UnixDatagram::unbound()?;
    // SAFETY: `request` is laid out as `ifreq` and its name ends in NUL. `data` points to `buffer`,
    // which outlives the call and has room for all that the kernel writes for these commands.
    let result =
        unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(buffer) }
}
