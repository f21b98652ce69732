//! File locks. No event tells when one is free, and a thread that waited for it could not be called back.

use super::hook::{Answer, Backoff, Errno, Parker, Pass, checked, hooks};
use super::line::{Lines, Thing};
use super::record::Record;
use super::visit::Visit;
use crate::sched::{Limit, Reason, Subject};
use libc::{c_int, off_t};

pub static LINES: Lines = Lines::new();

hooks! {
    fn flock(fd: c_int, operation: c_int) -> c_int => match operation {
        libc::LOCK_SH | libc::LOCK_EX => acquire(fd, || real::flock(fd, operation | libc::LOCK_NB)),
        _ => Err(Pass),
    };
    fn lockf(fd: c_int, command: c_int, length: off_t) -> c_int => match command {
        libc::F_LOCK => acquire(fd, || real::lockf(fd, libc::F_TLOCK, length)),
        _ => Err(Pass),
    };
}

fn file(fd: c_int) -> Answer<Thing> {
    // SAFETY: the output is writable, and all zeroes are valid for it.
    let mut status: libc::stat = unsafe { std::mem::zeroed() };
    // SAFETY: as above.
    checked(unsafe { libc::fstat(fd, &mut status) }).map(|_| [status.st_dev, status.st_ino])
}

/// A newcomer lets its first neighbour try first. It cannot wait behind it, as it may hold the lock and be changing it.
pub fn acquire(fd: c_int, attempt: impl Fn() -> c_int) -> Answer<c_int> {
    static REASON: Reason = Reason::external("flock");
    let (parker, visit) = (Parker::here()?, Visit::begin(Record::open(fd)?));
    if !LINES.are_empty() && LINES.wake_neighbour(parker.pinned(), file(fd)?) {
        parker.yield_now();
    }
    let (mut place, mut backoff) = (None, Backoff::default());
    while !visit.is_closed() {
        match checked(attempt()) {
            Err(Errno(libc::EAGAIN | libc::EACCES)) => {}
            answer => return answer,
        }
        let place = match &place {
            Some(place) => place,
            None => &*place.insert(LINES.join(parker.pinned(), file(fd)?)),
        };
        let mut pause = Limit::new(backoff.next_pause());
        parker.conclude(Parker::enter(|call| place.wait(call, &REASON, Subject::Descriptor(fd), &mut pause)))?;
    }
    Err(Errno(libc::EBADF))
}
