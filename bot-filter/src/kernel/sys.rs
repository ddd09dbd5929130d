//! The system calls that no library offers as they are needed. aya's calls for links have fallbacks
//! that can leave a hook empty.
#![expect(unsafe_code, reason = "bpf(2), dup3(2) and times(2) have no safe wrapper")]

use std::{
    ffi::CString,
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    time::Duration,
};

use nix::time::{ClockId, clock_getres};

const MAP_CREATE: i32 = 0;
const OBJ_PIN: i32 = 6;
const OBJ_GET: i32 = 7;
const OBJ_GET_INFO_BY_FD: i32 = 15;
const PROG_QUERY: i32 = 16;
const LINK_CREATE: i32 = 28;
const LINK_UPDATE: i32 = 29;
const LINK_DETACH: i32 = 34;

pub const XDP: u32 = 37;
pub const TCX_INGRESS: u32 = 46;
pub const XDP_GENERIC: u32 = 1 << 1;
pub const XDP_NATIVE: u32 = 1 << 2;
/// With no other program named, puts this one first.
pub const TCX_FIRST: u32 = 1 << 3;

/// # Safety
/// Any pointer in `attributes` is valid for what `command` does with it.
unsafe fn bpf<T: ?Sized>(command: i32, attributes: &mut T) -> io::Result<i32> {
    let size = size_of_val(attributes);
    let attributes = std::ptr::from_mut(attributes).cast::<u8>();
    // SAFETY: the kernel reads `size` bytes of `attributes`; the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes, size) };
    i32::try_from(result).ok().filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

fn number(fd: BorrowedFd) -> u32 {
    fd.as_raw_fd().cast_unsigned()
}

/// Creates the map of a global, filled with zeros. Unlike aya's, its length need not be a constant,
/// and it starts at a page and can be mapped into the daemon's memory.
pub fn create_global(length: usize) -> io::Result<OwnedFd> {
    const ARRAY: u32 = 2;
    const MMAPABLE: u32 = 1 << 10;
    let (key_size, elements) = (4, 1);
    let value_size = length.try_into().map_err(io::Error::other)?;
    let mut attributes = [ARRAY, key_size, value_size, elements, MMAPABLE];
    // SAFETY: no pointers, and the call returns a new descriptor.
    unsafe { bpf(MAP_CREATE, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

pub fn create_link(
    program: BorrowedFd,
    interface: u32,
    hook: u32,
    flags: u32,
) -> io::Result<OwnedFd> {
    let mut attributes = [number(program), interface, hook, flags];
    // SAFETY: no pointers, and the call returns a new descriptor.
    unsafe { bpf(LINK_CREATE, &mut attributes).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

pub fn swap_program(link: BorrowedFd, program: BorrowedFd) -> io::Result<()> {
    // SAFETY: no pointers.
    unsafe { bpf(LINK_UPDATE, &mut [number(link), number(program)]) }.map(drop)
}

pub fn detach_link(link: BorrowedFd) -> io::Result<()> {
    // SAFETY: no pointers.
    unsafe { bpf(LINK_DETACH, &mut [number(link)]) }.map(drop)
}

/// What the kernel says of an XDP or tcx link.
pub struct LinkInfo {
    pub program: u32,
    /// The interface's index; zero once the link is on none.
    pub interface: u32,
}

pub fn link_info(link: BorrowedFd) -> io::Result<LinkInfo> {
    #[repr(C)]
    struct Attributes(u32, u32, u64);
    let mut info = [0_u32; 6];
    let mut attributes = Attributes(number(link), 24, info.as_mut_ptr() as u64);
    // SAFETY: `info` has the 24 bytes that the kernel is told of.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut attributes) }?;
    Ok(LinkInfo { program: info[2], interface: info[4] })
}

/// The ids of the programs at an interface's tcx ingress, in the order that they run. Needs Linux 6.6.
pub fn tcx_programs(interface: u32) -> io::Result<Vec<u32>> {
    const MAX_PROGRAMS: u32 = 64;
    #[repr(C)]
    #[derive(Default)]
    struct Attributes {
        interface: u32,
        hook: u32,
        flags: [u32; 2],
        ids: u64,
        count: u32,
        /// The kernel writes the hook's revision at the end of these, whatever size it is told of.
        rest: [u32; 9],
    }
    let mut ids = vec![0_u32; MAX_PROGRAMS as usize];
    let mut attributes = Attributes {
        interface,
        hook: TCX_INGRESS,
        ids: ids.as_mut_ptr() as u64,
        count: MAX_PROGRAMS,
        ..Attributes::default()
    };
    // SAFETY: `ids` has room for the `count` ids that the kernel is told of.
    unsafe { bpf(PROG_QUERY, &mut attributes) }?;
    ids.truncate(attributes.count as usize);
    Ok(ids)
}

fn with_path(command: i32, path: &Path, fd: u32) -> io::Result<i32> {
    #[repr(C)]
    struct Attributes(u64, u32, u32);
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` outlives the call.
    unsafe { bpf(command, &mut Attributes(path.as_ptr() as u64, fd, 0)) }
}

pub fn pin(object: BorrowedFd, path: &Path) -> io::Result<()> {
    with_path(OBJ_PIN, path, number(object)).map(drop)
}

pub fn open_pin(path: &Path) -> io::Result<OwnedFd> {
    // SAFETY: the call returns a new descriptor.
    with_path(OBJ_GET, path, 0).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Makes `placeholder` refer to `real`. A program names its maps by descriptor until it is loaded,
/// so this gives it an existing map without a BPF file system.
pub fn substitute(placeholder: BorrowedFd, real: BorrowedFd) -> io::Result<()> {
    // SAFETY: both are open, and the placeholder's owner still closes it exactly once.
    let result = unsafe { libc::dup3(real.as_raw_fd(), placeholder.as_raw_fd(), libc::O_CLOEXEC) };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Names this network namespace, and no other until the next boot.
pub fn namespace_cookie(socket: BorrowedFd) -> io::Result<u64> {
    let (mut cookie, mut size) = (0_u64, 8);
    let (fd, out) = (socket.as_raw_fd(), (&raw mut cookie).cast());
    // SAFETY: `cookie` has the 8 bytes that the kernel is told of.
    let result = unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NETNS_COOKIE, out, &raw mut size)
    };
    nix::errno::Errno::result(result)?;
    Ok(cookie)
}

/// The kernel's count of timer ticks, rounded down, and the length of one.
pub fn kernel_ticks() -> io::Result<(u64, Duration)> {
    // `times` gives the count in hundredths of a second, and a coarse clock moves once a tick.
    const UNIT: Duration = Duration::from_millis(10);
    let length = Duration::from(clock_getres(ClockId::CLOCK_MONOTONIC_COARSE)?);
    // SAFETY: with a null pointer, the call writes nothing.
    let units = unsafe { libc::times(std::ptr::null_mut()) };
    let units = u128::try_from(units).map_err(|_| io::Error::last_os_error())?;
    let count = units * UNIT.as_nanos() / length.as_nanos();
    Ok((count.try_into().map_err(io::Error::other)?, length))
}
