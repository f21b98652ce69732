//! Making sockets, connecting and accepting.

use super::hook::{Answer, Backoff, Errno, Parker, Pass, checked, hooks};
use super::notice;
use super::record::{Record, traits};
use super::settings::{option, without_blocking};
use super::visit::Want;
use crate::sched::{Direction, Limit, Reason};
use libc::{c_int, sockaddr, socklen_t};
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

static FORKS: AtomicU32 = AtomicU32::new(0);
static ACCEPTING: Reason = Reason::external("accept");

hooks! {
    fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int => {
        let is_tcp = [libc::AF_INET, libc::AF_INET6].contains(&domain)
            && kind & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) == libc::SOCK_STREAM
            && [0, libc::IPPROTO_TCP].contains(&protocol);
        checked(real::socket(domain, kind, protocol)).inspect(|&fd| track(fd, if is_tcp { traits::TCP } else { 0 }))
    };
    fn socketpair(domain: c_int, kind: c_int, protocol: c_int, ends: *mut [c_int; 2]) -> c_int =>
        checked(real::socketpair(domain, kind, protocol, ends)).inspect(|_| (*ends).iter().for_each(|&fd| track(fd, 0)));
    fn accept(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t) -> c_int => checked(accept4(fd, peer, size, 0));
    fn accept4(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t, flags: c_int) -> c_int => {
        let new = match Parker::here().and_then(|parker| await_connection(parker, Record::open(fd)?, peer, size, flags)) {
            Err(Pass) => checked(real::accept4(fd, peer, size, flags))?,
            accepted => accepted?,
        };
        let is_tcp = match Record::existing(fd) {
            Some(listener) if listener.is(traits::TRACKED) => listener.is(traits::TCP),
            _ => option(new, libc::SO_PROTOCOL) == Ok(libc::IPPROTO_TCP),
        };
        track(new, traits::ACCEPTED | if is_tcp { traits::TCP } else { 0 });
        Ok(new)
    };
    fn connect(fd: c_int, peer: *const sockaddr, size: socklen_t) -> c_int =>
        establish(Parker::here()?, Record::open(fd)?, || checked(real::connect(fd, peer, size)));
}

pub extern "C" fn note_fork() {
    FORKS.fetch_add(1, Relaxed);
}

fn track(fd: c_int, traits: u8) {
    if !notice::must_stand_aside()
        && let Ok(record) = Record::of(fd)
    {
        record.forks_at_birth.store(FORKS.load(Relaxed), Relaxed);
        record.renew(traits::TRACKED | traits);
    }
}

/// Connecting again gives the outcome, and leaves the socket as a blocking call would.
fn establish(parker: Parker, record: &'static Record, attempt: impl Fn() -> Answer<c_int>) -> Answer<c_int> {
    static REASON: Reason = Reason::external("connect");
    let (mut limit, mut backoff) = (Limit::new(record.timeout(Direction::Write)?), Backoff::default());
    if limit.is_immediate() {
        return Err(Pass);
    }
    loop {
        let seen = record.edges(Direction::Write);
        match without_blocking(record.number, &attempt) {
            Err(Errno(libc::EINPROGRESS | libc::EALREADY)) => {
                if !record.park(parker, &Want::new(&REASON, Direction::Write), seen, &mut limit)? {
                    return Err(Errno(libc::EINPROGRESS));
                }
            }
            // No event tells when a Unix listener has room again.
            Err(Errno(libc::EAGAIN))
                if !limit.has_passed() && option(record.number, libc::SO_DOMAIN) == Ok(libc::AF_UNIX) =>
            {
                limit.deadline();
                record.pause(parker, &mut backoff)?;
            }
            answer => return answer,
        }
    }
}

/// `accept` has no flag against blocking, and other processes may depend on the listener's own. So it is made
/// only once a connection is there, by one goroutine at a time.
unsafe fn await_connection(
    parker: Parker,
    listener: &'static Record,
    peer: *mut sockaddr,
    size: *mut socklen_t,
    flags: c_int,
) -> Answer<c_int> {
    let (fd, mut limit) = (listener.number, Limit::new(listener.timeout(Direction::Read)?));
    if limit.is_immediate() {
        return Err(Pass);
    }
    let mut backoff = Backoff::default();
    let mut want = Want { is_newcomer: true, ..Want::new(&ACCEPTING, Direction::Read).looking_on() };
    let is_pending = || crate::sys::poll::is_ready(fd, libc::POLLIN) != Ok(false);
    let is_private = || listener.is(traits::TRACKED) && listener.forks_at_birth.load(Relaxed) == FORKS.load(Relaxed);
    loop {
        let seen = listener.edges(Direction::Read);
        if listener.is_accepting.swap(true, Acquire) {
            if limit.has_passed() {
                return Err(Errno(libc::EAGAIN));
            }
            limit.deadline();
            listener.pause(parker, &mut backoff)?;
            continue;
        }
        // SAFETY: the pointers are the caller's.
        let accepted = is_pending().then(|| unsafe {
            if is_private() {
                checked(real::accept4(fd, peer, size, flags))
            } else {
                accept_on_thread(parker, fd, peer, size, flags)
            }
        });
        listener.is_accepting.store(false, Release);
        if let Some(accepted) = accepted {
            return accepted;
        }
        if option(fd, libc::SO_ACCEPTCONN) != Ok(1) {
            return Err(Pass);
        }
        if !listener.park(parker, &want, seen, &mut limit)? {
            return Err(Errno(libc::EAGAIN));
        }
        want.is_newcomer = false;
    }
}

/// Another process may take the connection first, and the call then blocks until the next.
unsafe fn accept_on_thread(
    parker: Parker,
    fd: c_int,
    peer: *mut sockaddr,
    size: *mut socklen_t,
    flags: c_int,
) -> Answer<c_int> {
    // SAFETY: the address has the room that its length says, and the new descriptor is ours until it is returned.
    unsafe {
        let accept = move || {
            let mut address = [0u8; size_of::<libc::sockaddr_storage>()];
            let mut length = address.len() as socklen_t;
            let new = checked(real::accept4(fd, address.as_mut_ptr().cast(), &mut length, flags))?;
            Ok((OwnedFd::from_raw_fd(new), address, length))
        };
        let (new, address, length) = parker.offload(&ACCEPTING, accept)??;
        if !peer.is_null() && !size.is_null() {
            peer.cast::<u8>().copy_from_nonoverlapping(address.as_ptr(), length.min(size.replace(length)) as usize);
        }
        Ok(new.into_raw_fd())
    }
}
