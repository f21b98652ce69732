//! Files, pipes and devices. What the page cache can serve is done at once, and the rest on another thread.

use super::hook::{Answer, Errno, Parker, Pass, checked, hooks};
use super::record::Record;
use super::settings::flags;
use super::stream::{Transfer, remainder, total};
use super::transfer::real::{preadv2, pwritev2};
use super::visit::Visit;
use crate::sched::{self, Call, Direction, Reason};
use crate::sys::clock::{self, MILLISECOND, NEVER, SECOND};
use libc::{c_char, c_int, c_uint, dev_t, iovec, off_t};
use std::ffi::CStr;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

/// Copying this much takes longer than a trip to another thread and back.
const LARGE: usize = 1 << 20;
/// A write into the page cache that takes this long was held back for the disk.
const STALL: i64 = 20 * MILLISECOND;
const AT_CURSOR: off_t = -1;

hooks! {
    fn fsync(fd: c_int) -> c_int => on_thread(Parker::here()?, Record::open(fd)?, None, || real::fsync(fd));
    fn fdatasync(fd: c_int) -> c_int => on_thread(Parker::here()?, Record::open(fd)?, None, || real::fdatasync(fd));
    fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int => open_fifo(libc::AT_FDCWD, path, flags, mode);
    fn openat(base: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int => open_fifo(base, path, flags, mode);
    fn __open_2(path: *const c_char, flags: c_int) -> c_int => open_fifo(libc::AT_FDCWD, path, flags, 0);
    fn __openat_2(base: c_int, path: *const c_char, flags: c_int) -> c_int => open_fifo(base, path, flags, 0);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Socket,
    Pipe,
    /// A file, and the device that it is on.
    Stored(dev_t),
    /// A terminal, an eventfd and the like.
    Other,
}

fn status(fill: impl FnOnce(&mut libc::stat) -> c_int) -> Answer<Kind> {
    // SAFETY: it is plain numbers.
    let mut status = unsafe { std::mem::zeroed() };
    checked(fill(&mut status)).map_err(|_| Pass)?;
    Ok(match status.st_mode & libc::S_IFMT {
        libc::S_IFSOCK => Kind::Socket,
        libc::S_IFIFO => Kind::Pipe,
        libc::S_IFREG | libc::S_IFBLK => Kind::Stored(status.st_dev),
        _ => Kind::Other,
    })
}

pub fn kind_of(fd: c_int) -> Answer<Kind> {
    // SAFETY: the place is writable. libc's wrapper would have the kernel look an empty path up.
    status(|status| unsafe { libc::syscall(libc::SYS_fstat, fd, status) } as c_int)
}

/// Opening a FIFO waits for its other end.
unsafe fn open_fifo(base: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> Answer<c_int> {
    static REASON: Reason = Reason::external("open");
    let parker = Parker::here()?;
    let never_waits = libc::O_NONBLOCK | libc::O_RDWR | libc::O_DIRECTORY | libc::O_PATH | libc::O_EXCL;
    // SAFETY: the path is the caller's, and the new descriptor is ours until it is returned.
    unsafe {
        if flags & never_waits != 0 || status(|status| libc::fstatat(base, path, status, 0))? != Kind::Pipe {
            return Err(Pass);
        }
        let path = CStr::from_ptr(path).to_owned();
        let open = move || checked(real::openat(base, path.as_ptr(), flags, mode)).map(|fd| OwnedFd::from_raw_fd(fd));
        parker.offload(&REASON, open)?.map(OwnedFd::into_raw_fd)
    }
}

/// The work uses the caller's memory, so it cannot be cancelled.
fn on_thread<T: PartialEq + From<i8>>(
    _: Parker,
    record: &'static Record,
    owned: Option<Direction>,
    work: impl FnOnce() -> T,
) -> Answer<T> {
    let mut visit = Visit::begin(record);
    let call = Call::enter_uncancellable(NEVER);
    owned.inspect(|&direction| visit.claim(&call, direction));
    sched::blocking(&call, || checked(work()))
}

// The vectors of the functions below are those of libc's caller.

unsafe fn perform(fd: c_int, direction: Direction, list: &[iovec], at: off_t, flags: c_int) -> isize {
    let function = if direction == Direction::Read { preadv2 } else { pwritev2 };
    // SAFETY: see above.
    unsafe { function(fd, list.as_ptr(), list.len() as c_int, at, flags) }
}

pub unsafe fn positioned(fd: c_int, direction: Direction, list: &[iovec], at: off_t) -> Answer<isize> {
    let (parker, record) = (Parker::here()?, Record::open(fd)?);
    match kind_of(fd)? {
        // SAFETY: see above.
        Kind::Stored(device) if at >= 0 => unsafe { stored(parker, record, device, direction, list, at) },
        _ => Err(Pass),
    }
}

pub unsafe fn transfer(
    parker: Parker,
    record: &'static Record,
    kind: Kind,
    direction: Direction,
    list: &[iovec],
) -> Answer<isize> {
    // SAFETY: see above.
    unsafe {
        if let Kind::Stored(device) = kind {
            return stored(parker, record, device, direction, list, AT_CURSOR);
        }
        Transfer { direction, length: total(list), flags: 0, has_turn: false }
            .run(parker, record, |done, _| attempt(record.number, kind, direction, &remainder(list, done)))
    }
}

/// One try at a pipe or a device, whose flags other processes may share.
unsafe fn attempt(fd: c_int, kind: Kind, direction: Direction, list: &[iovec]) -> Answer<isize> {
    // SAFETY: see above.
    let perform = |list: &[iovec], flags| checked(unsafe { perform(fd, direction, list, AT_CURSOR, flags) });
    match perform(list, libc::RWF_NOWAIT) {
        Err(Errno(libc::EOPNOTSUPP)) => {}
        answer => return answer,
    }
    let events = if direction == Direction::Read { libc::POLLIN } else { libc::POLLOUT };
    if flags(fd)? & libc::O_NONBLOCK != 0
        || kind == Kind::Other && direction == Direction::Read && is_timed_terminal(fd)
    {
        perform(list, 0)
    } else if crate::sys::poll::is_ready(fd, events) == Ok(false) {
        Err(Errno(libc::EAGAIN))
    } else if kind == Kind::Pipe && direction == Direction::Write && total(list) > libc::PIPE_BUF {
        // A pipe that is ready has room for this much.
        perform(&[iovec { iov_len: list[0].iov_len.min(libc::PIPE_BUF), ..list[0] }], 0)
    } else {
        perform(list, 0)
    }
}

/// Such a terminal's reads end without input.
fn is_timed_terminal(fd: c_int) -> bool {
    // SAFETY: the settings are plain numbers, and writable.
    unsafe {
        let mut settings = std::mem::zeroed();
        libc::tcgetattr(fd, &mut settings) == 0
            && settings.c_lflag & libc::ICANON == 0
            && settings.c_cc[libc::VMIN] == 0
    }
}

unsafe fn stored(
    parker: Parker,
    record: &'static Record,
    device: dev_t,
    direction: Direction,
    list: &[iovec],
    at: off_t,
) -> Answer<isize> {
    /// Until then, writes are expected to stall.
    static CONGESTED_UNTIL: AtomicI64 = AtomicI64::new(0);
    let (fd, length) = (record.number, total(list));
    let rest = |done: usize, flags| {
        // SAFETY: see above.
        unsafe { perform(fd, direction, &remainder(list, done), if at < 0 { at } else { at + done as off_t }, flags) }
    };
    if direction == Direction::Write {
        let began = clock::now();
        let is_buffered = flags(fd)? & (libc::O_DSYNC | libc::O_DIRECT) == 0;
        if length >= LARGE || !is_buffered || began < CONGESTED_UNTIL.load(Relaxed) || is_remote(fd, device) {
            return on_thread(parker, record, None, || rest(0, 0));
        }
        let written = checked(rest(0, 0));
        if clock::now() - began > STALL {
            CONGESTED_UNTIL.store(clock::now() + SECOND, Relaxed);
        }
        return written;
    }

    if at == AT_CURSOR {
        record.admit_reader(parker)?;
    }
    let slowly = |done| on_thread(parker, record, (at == AT_CURSOR).then_some(direction), || rest(done, 0));
    // A direct read waits for the device whatever it is told. It comes in whole sectors.
    if length.is_multiple_of(512) && flags(fd)? & libc::O_DIRECT != 0 {
        return slowly(0);
    }
    // Programs take a short read of a file for its end, so one that ran out of cached pages must go on.
    let mut done = 0;
    let last = loop {
        match checked(rest(done, libc::RWF_NOWAIT)) {
            Ok(count) if count > 0 && done + (count as usize) < length => done += count as usize,
            // The file system cannot tell. A local one that cannot is in memory, as tmpfs and /proc are.
            Err(Errno(libc::EOPNOTSUPP)) if !is_remote(fd, device) => break checked(rest(done, 0)),
            Err(Errno(libc::EAGAIN | libc::EOPNOTSUPP)) => break slowly(done),
            last => break last,
        }
    };
    if done == 0 { last } else { Ok(done as isize + last.unwrap_or(0)) }
}

/// Whether another process or machine serves the file, so that any call may be slow.
fn is_remote(fd: c_int, device: dev_t) -> bool {
    const FUSE: u32 = 0x6573_5546;
    const NFS: u32 = 0x6969;
    const CIFS: u32 = 0xff53_4d42;
    const SMB2: u32 = 0xfe53_4d42;
    const CEPH: u32 = 0x00c3_6400;
    const PLAN_9: u32 = 0x0102_1997;
    /// Devices, each with its answer in the lowest bit. Asking is itself slow where the answer is yes.
    static KNOWN: [AtomicU64; 31] = [const { AtomicU64::new(0) }; 31];
    let slot = &KNOWN[device as usize % KNOWN.len()];
    let mut known = slot.load(Relaxed);
    if known >> 1 != device {
        // SAFETY: it is plain numbers, and writable.
        let kind = unsafe {
            let mut system = std::mem::zeroed();
            libc::fstatfs(fd, &mut system);
            system.f_type as u32
        };
        known = device << 1 | u64::from([FUSE, NFS, CIFS, SMB2, CEPH, PLAN_9].contains(&kind));
        slot.store(known, Relaxed);
    }
    known & 1 != 0
}
