//! The read, write, recv and send families.

use super::file;
use super::hook::{Answer, Errno, Parker, Pass, checked, hooks};
use super::record::{Record, traits};
use super::settings::without_blocking;
use super::stream::{Transfer, remainder, total};
use crate::sched::Direction::{self, Read, Write};
use libc::{c_int, c_uint, c_void, iovec, mmsghdr, msghdr, off_t, sockaddr, socklen_t, timespec};
use std::ptr::{null, null_mut};

hooks! {
    fn read(fd: c_int, buffer: *mut c_void, length: usize) -> isize => plain(fd, Read, &[vector(buffer, length)]);
    fn write(fd: c_int, buffer: *mut c_void, length: usize) -> isize => plain(fd, Write, &[vector(buffer, length)]);
    fn readv(fd: c_int, list: *const iovec, count: c_int) -> isize => plain(fd, Read, vectors(list, count as usize)?);
    fn writev(fd: c_int, list: *const iovec, count: c_int) -> isize => plain(fd, Write, vectors(list, count as usize)?);

    fn pread(fd: c_int, buffer: *mut c_void, length: usize, at: off_t) -> isize =>
        file::positioned(fd, Read, &[vector(buffer, length)], at);
    fn pwrite(fd: c_int, buffer: *mut c_void, length: usize, at: off_t) -> isize =>
        file::positioned(fd, Write, &[vector(buffer, length)], at);
    fn preadv(fd: c_int, list: *const iovec, count: c_int, at: off_t) -> isize =>
        file::positioned(fd, Read, vectors(list, count as usize)?, at);
    fn pwritev(fd: c_int, list: *const iovec, count: c_int, at: off_t) -> isize =>
        file::positioned(fd, Write, vectors(list, count as usize)?, at);
    fn preadv2(fd: c_int, list: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize =>
        provided(flags == 0).and_then(|()| checked(if at == -1 { readv(fd, list, count) } else { preadv(fd, list, count, at) }));
    fn pwritev2(fd: c_int, list: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize =>
        provided(flags == 0).and_then(|()| checked(if at == -1 { writev(fd, list, count) } else { pwritev(fd, list, count, at) }));

    fn recv(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize =>
        receive(fd, vector(buffer, length), flags, null_mut(), null_mut());
    fn recvfrom(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int, from: *mut sockaddr, size: *mut socklen_t)
        -> isize => receive(fd, vector(buffer, length), flags, from, size);
    fn send(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize =>
        transmit(fd, vector(buffer, length), flags, null(), 0);
    fn sendto(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int, to: *const sockaddr, size: socklen_t)
        -> isize => transmit(fd, vector(buffer, length), flags, to, size);
    fn recvmsg(fd: c_int, header: *mut msghdr, flags: c_int) -> isize => message(fd, Read, header, flags);
    fn sendmsg(fd: c_int, header: *mut msghdr, flags: c_int) -> isize => message(fd, Write, header, flags);
    fn recvmmsg(fd: c_int, list: *mut mmsghdr, count: c_uint, flags: c_int, timeout: *mut timespec) -> c_int => {
        provided(timeout.is_null())?;
        let is_whole = flags & libc::MSG_WAITFORONE == 0;
        let attempt = |done, flags| match done {
            // Reading would take the socket's error, which is for the next call.
            1.. if crate::sys::poll::is_ready(fd, 0) == Ok(true) => 0,
            _ => real::recvmmsg(fd, list.add(done as usize), count - done, flags, timeout),
        };
        batch(fd, Read, count, flags, attempt, |_| is_whole)
    };
    fn sendmmsg(fd: c_int, list: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int => {
        let count = count.min(libc::UIO_MAXIOV as c_uint);
        let attempt = |done, flags| real::sendmmsg(fd, list.add(done as usize), count - done, flags);
        batch(fd, Write, count, flags, attempt, |last| send_rest(fd, &mut *list.add(last), flags))
    };
    fn sendfile(to: c_int, from: c_int, at: *mut off_t, length: usize) -> isize => {
        Parker::here()?;
        provided(file::kind_of(to)? == file::Kind::Socket)?;
        on_socket(to, Write, length, 0, |done, flags| match flags & libc::MSG_NOSIGNAL {
            0 => without_blocking(to, || checked(real::sendfile(to, from, at, length - done))),
            // The connection is severed, and this call has no flag against SIGPIPE.
            _ => Err(Errno(libc::EPIPE)),
        })
    };

    // libc ends the program when the buffer is too small.
    fn __read_chk(fd: c_int, buffer: *mut c_void, length: usize, room: usize) -> isize =>
        provided(length <= room).and_then(|()| checked(read(fd, buffer, length)));
    fn __pread_chk(fd: c_int, buffer: *mut c_void, length: usize, at: off_t, room: usize) -> isize =>
        provided(length <= room).and_then(|()| checked(pread(fd, buffer, length, at)));
    fn __recv_chk(fd: c_int, buffer: *mut c_void, length: usize, room: usize, flags: c_int) -> isize =>
        provided(length <= room).and_then(|()| checked(recv(fd, buffer, length, flags)));
    fn __recvfrom_chk(
        fd: c_int, buffer: *mut c_void, length: usize, room: usize, flags: c_int, from: *mut sockaddr, size: *mut socklen_t
    ) -> isize => provided(length <= room).and_then(|()| checked(recvfrom(fd, buffer, length, flags, from, size)));
}

fn provided(condition: bool) -> Answer<()> {
    if condition { Ok(()) } else { Err(Pass) }
}

#[inline(always)]
fn vector(iov_base: *mut c_void, iov_len: usize) -> iovec {
    iovec { iov_base, iov_len }
}

/// # Safety
/// `list` is null or has `count` entries.
unsafe fn vectors<'a>(list: *const iovec, count: usize) -> Answer<&'a [iovec]> {
    provided(!list.is_null() && count <= libc::UIO_MAXIOV as usize)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(list, count) })
}

#[inline(always)]
fn on_socket(
    fd: c_int,
    direction: Direction,
    length: usize,
    flags: c_int,
    attempt: impl FnMut(usize, c_int) -> Answer<isize>,
) -> Answer<isize> {
    run_on(fd, Transfer { direction, length, flags, has_turn: false }, attempt)
}

#[inline(always)]
fn run_on(fd: c_int, transfer: Transfer, attempt: impl FnMut(usize, c_int) -> Answer<isize>) -> Answer<isize> {
    // The kernel never waits for these.
    provided(transfer.direction == Write || transfer.flags & (libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0)?;
    transfer.run(Parker::here()?, Record::open(fd)?, attempt)
}

// The pointers of the functions below are those of libc's caller.

unsafe fn receive(fd: c_int, buffer: iovec, flags: c_int, from: *mut sockaddr, size: *mut socklen_t) -> Answer<isize> {
    on_socket(fd, Read, buffer.iov_len, flags, |done, flags| {
        // SAFETY: see above.
        checked(unsafe {
            real::recvfrom(fd, buffer.iov_base.wrapping_add(done), buffer.iov_len - done, flags, from, size)
        })
    })
}

unsafe fn transmit(fd: c_int, buffer: iovec, flags: c_int, to: *const sockaddr, size: socklen_t) -> Answer<isize> {
    // It connects as well, which cannot be repeated.
    provided(flags & libc::MSG_FASTOPEN == 0)?;
    on_socket(fd, Write, buffer.iov_len, flags, |done, flags| {
        // SAFETY: see above.
        checked(unsafe { real::sendto(fd, buffer.iov_base.wrapping_add(done), buffer.iov_len - done, flags, to, size) })
    })
}

unsafe fn message(fd: c_int, direction: Direction, header: *mut msghdr, flags: c_int) -> Answer<isize> {
    // SAFETY: see above.
    unsafe {
        let list = header.as_ref().ok_or(Pass).and_then(|header| vectors(header.msg_iov, header.msg_iovlen))?;
        let perform = if direction == Read { real::recvmsg } else { real::sendmsg };
        on_socket(fd, direction, total(list), flags, |done, flags| match done {
            0 => checked(perform(fd, header, flags)),
            // The address and the control data go with the first part only.
            _ => checked(perform(fd, &mut bare_header(&remainder(list, done)), flags)),
        })
    }
}

fn bare_header(list: &[iovec]) -> msghdr {
    // SAFETY: all zeros are an empty header.
    msghdr { msg_iov: list.as_ptr().cast_mut(), msg_iovlen: list.len(), ..unsafe { std::mem::zeroed() } }
}

/// A stream may take only part of a batch's last message. Says whether all of it has gone.
unsafe fn send_rest(fd: c_int, message: &mut mmsghdr, flags: c_int) -> bool {
    // SAFETY: see above.
    let list = unsafe { vectors(message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen) }.unwrap_or_default();
    let rest = remainder(list, message.msg_len as usize);
    if !rest.is_empty() {
        // The kernel raises no SIGPIPE for a message that it has begun.
        let (length, flags) = (total(&rest), flags | libc::MSG_NOSIGNAL);
        // The length tells the caller how it ended.
        let _ = run_on(fd, Transfer { direction: Write, length, flags, has_turn: true }, |done, flags| {
            // SAFETY: see above.
            checked(unsafe { real::sendmsg(fd, &mut bare_header(&remainder(&rest, done)), flags) })
                .inspect(|&sent| message.msg_len += sent as c_uint)
        });
    }
    message.msg_len as usize == total(list)
}

/// Each part has the socket's whole timeout, and all are one turn. `may_go_on` is given the index of a part's last message.
fn batch(
    fd: c_int,
    direction: Direction,
    count: c_uint,
    flags: c_int,
    attempt: impl Fn(c_uint, c_int) -> c_int,
    mut may_go_on: impl FnMut(usize) -> bool,
) -> Answer<c_int> {
    let mut done = 0;
    loop {
        let part = Transfer { direction, length: 1, flags, has_turn: done != 0 };
        let more = match run_on(fd, part, |_, flags| checked(attempt(done, flags) as isize)) {
            Err(refusal) if done == 0 => return Err(refusal),
            more => more.unwrap_or(0) as c_uint,
        };
        done += more;
        if more == 0 || !may_go_on(done as usize - 1) || done == count {
            return Ok(done as c_int);
        }
    }
}

/// A transfer on any kind of descriptor.
unsafe fn plain(fd: c_int, direction: Direction, list: &[iovec]) -> Answer<isize> {
    let (parker, record) = (Parker::here()?, Record::open(fd)?);
    provided(total(list) != 0)?;
    // SAFETY: see above.
    unsafe {
        let as_socket = || match (list, direction) {
            (&[only], Read) => receive(fd, only, 0, null_mut(), null_mut()),
            (&[only], Write) => transmit(fd, only, 0, null(), 0),
            _ => message(fd, direction, &mut bare_header(list), 0),
        };
        if record.is(traits::TRACKED) {
            match as_socket() {
                // It was closed unseen.
                Err(Errno(libc::ENOTSOCK)) => record.renew(0),
                answer => return answer,
            }
        }
        match file::kind_of(fd)? {
            file::Kind::Socket => as_socket(),
            kind => file::transfer(parker, record, kind, direction, list),
        }
    }
}
