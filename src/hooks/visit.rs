//! Parking on descriptors, and the rules for goroutines that share one.
//!
//! A client that has sent a request takes whatever it reads next for the reply. So when a second goroutine reads
//! from a connection, or a client's transfer is cancelled, the only safe course is to *sever* it: to shut it down,
//! and discard what has arrived. An error alone is not enough, as the request has already been sent.

use super::hook::{Answer, Backoff, Errno, Parker, Refusal};
use super::line::Place;
use super::record::{Record, traits};
use super::settings::option;
use crate::io::foreign::wait_for_descriptors;
use crate::sched::{Call, Direction, Limit, Outcome, Reason, Subject, Wait};
use crate::sys::{Error, Result};
use libc::{c_int, pollfd};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A goroutine's stay on a descriptor, which a close waits out.
pub struct Visit {
    record: &'static Record,
    life: u32,
    /// The direction that the goroutine owns, and its id.
    owned: Option<(Direction, u64)>,
}

impl Visit {
    #[inline(always)]
    pub fn begin(record: &'static Record) -> Self {
        let life = record.life.load(Relaxed);
        record.visitors.fetch_add(1, SeqCst);
        Self { record, life, owned: None }
    }

    /// Owns the direction, unless somebody does.
    #[inline(always)]
    pub fn claim(&mut self, call: &Call, direction: Direction) {
        let id = call.goroutine().id();
        let claimed = self.record.owners[direction as usize].compare_exchange(0, id, Relaxed, Relaxed);
        self.owned = claimed.is_ok().then_some((direction, id));
    }

    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.record.life.load(SeqCst) != self.life
    }

    /// Waits for an edge of a tracked socket after `seen`.
    #[inline(always)]
    fn await_edge(&self, call: &Call, want: &Want, seen: Option<u32>, limit: &mut Limit) -> Result {
        if limit.has_passed() {
            return Err(Error::TIMEOUT);
        }
        let guard = self.record.lookouts.lock();
        let (readiness, seen) = match (self.record.readiness(), seen) {
            _ if self.is_closed() => return Err(Error::CLOSED),
            (Some(readiness), Some(seen)) => (readiness, seen),
            (Some(_), None) => return Ok(()),
            (None, _) => self.record.open_readiness(call).map(|new| (new, new.edges(want.direction)))?,
        };
        let wait = Wait::open(call, want.reason, limit).on(Subject::Descriptor(self.record.number));
        let waiter = wait.waiter(std::ptr::null_mut());
        // SAFETY: the waiter stays in place until it has a verdict or is withdrawn.
        let joined = unsafe { readiness.enroll(call, (want.direction, seen), &waiter) };
        drop(guard);
        let outcome = if joined == Ok(true) { wait.park(call, limit) } else { wait.withdraw(call) };
        if joined == Ok(true) && waiter.verdict().is_none() {
            // SAFETY: it was enrolled above.
            unsafe { readiness.withdraw(want.direction, &waiter) };
        }
        if matches!(outcome, Outcome::Event | Outcome::Withdrawn) { joined.map(drop) } else { Err(outcome.error()) }
    }

    /// Lets a close find the goroutine when it waits by number.
    fn leave_word(&self, call: &Call) -> Result {
        let lookout = call.poller()?.lookout(self.record.number)?;
        let mut lookouts = self.record.lookouts.lock();
        if !lookouts.iter().any(|known| std::ptr::eq(*known, lookout)) {
            lookouts.try_reserve(1)?;
            lookouts.push(lookout);
        }
        if self.is_closed() { Err(Error::CLOSED) } else { Ok(()) }
    }
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((direction, id)) = self.owned {
            let _ = self.record.owners[direction as usize].compare_exchange(id, 0, Relaxed, Relaxed);
        }
        self.record.visitors.fetch_sub(1, SeqCst);
    }
}

/// What a goroutine waits for on one descriptor.
pub struct Want {
    pub reason: &'static Reason,
    pub direction: Direction,
    /// In poll(2)'s terms.
    pub events: i16,
    /// Whether it is in the middle of an exchange, and not only looking on.
    pub is_owner: bool,
    /// Whether this is its call's first wait to read or accept, which goes behind those that are woken and yet to run.
    pub is_newcomer: bool,
}

impl Want {
    pub const fn new(reason: &'static Reason, direction: Direction) -> Self {
        let events = if matches!(direction, Direction::Read) { libc::POLLIN } else { libc::POLLOUT };
        Self { reason, direction, events, is_owner: true, is_newcomer: false }
    }

    pub const fn looking_on(self) -> Self {
        Self { is_owner: false, ..self }
    }

    fn is_one_way(&self) -> bool {
        self.events & (libc::POLLIN | libc::POLLOUT) != libc::POLLIN | libc::POLLOUT
    }
}

impl Record {
    #[inline(always)]
    pub fn is_owned(&self, direction: Direction) -> bool {
        self.owners[direction as usize].load(Relaxed) != 0
    }

    /// Parks until the descriptor may be ready. False if the time ran out. `seen` is from [`Self::edges`].
    #[inline(always)]
    pub fn park(&'static self, parker: Parker, want: &Want, seen: Option<u32>, limit: &mut Limit) -> Answer<bool> {
        let mut visit = Visit::begin(self);
        // The writer ahead may finish without filling the buffer, and then no edge would come.
        let is_queued = want.direction == Direction::Write && self.is_owned(Direction::Write);
        let was_severed = self.is(traits::SEVERED);
        // A simulation may switch on the way into a wait.
        if want.is_owner {
            visit.claim(&Call::enter(), want.direction);
        }
        let waited = Parker::enter(|call| {
            if want.is_newcomer && self.visitors.load(Relaxed) > 1 {
                crate::sched::yield_now(call);
            }
            if self.is(traits::TRACKED) && want.is_one_way() && !is_queued {
                return visit.await_edge(call, want, seen, limit);
            }
            if is_queued {
                crate::sched::yield_now(call);
            }
            visit.leave_word(call)?;
            wait_for_descriptors(
                call,
                want.reason,
                &[pollfd { fd: self.number, events: want.events, revents: 0 }],
                limit,
            )
        });
        match waited {
            Ok(()) if !visit.is_closed() && !self.is(traits::SEVERED) => Ok(true),
            _ => self.conclude(parker, &visit, want, was_severed, waited),
        }
    }

    /// As [`Self::park`], until the neighbours ahead of `place` have gone. They hear of a close, and so pass that on.
    pub fn park_behind(&'static self, parker: Parker, want: &Want, place: &Place, limit: &mut Limit) -> Answer<bool> {
        let (visit, was_severed) = (Visit::begin(self), self.is(traits::SEVERED));
        let waited = Parker::enter(|call| {
            // A simulation may have let them go on the way in.
            let subject = Subject::Descriptor(self.number);
            if place.has_neighbour(call) { place.wait(call, want.reason, subject, limit) } else { Ok(()) }
        });
        self.conclude(parker, &visit, want, was_severed, waited)
    }

    #[cold]
    fn conclude(&self, parker: Parker, visit: &Visit, want: &Want, was_severed: bool, waited: Result) -> Answer<bool> {
        if waited == Err(Error::CANCELED) {
            // A server loses nothing when it stops waiting for a request, and may want to say goodbye.
            let is_harmless = want.direction == Direction::Read && self.is(traits::ACCEPTED);
            if want.is_owner && !is_harmless && !visit.is_closed() && self.is_connection() {
                self.sever();
            }
            return parker.conclude(waited);
        }
        let intruder = self.intruder.load(Relaxed);
        match visit.owned {
            Some((Direction::Read, id)) if intruder != 0 && !was_severed => {
                Err(self.report(parker, id, intruder, true))
            }
            _ if visit.is_closed() => parker.conclude(Err(Error::CLOSED)),
            _ => parker.conclude(waited),
        }
    }

    /// Waits a while before the next try at something that has no event.
    pub fn pause(&'static self, parker: Parker, backoff: &mut Backoff) -> Answer<()> {
        let visit = Visit::begin(self);
        backoff.pause(parker).and_then(|()| if visit.is_closed() { Err(Errno(libc::EBADF)) } else { Ok(()) })
    }

    /// Call before a read, or a wait that leads to one.
    #[inline(always)]
    pub fn admit_reader(&self, parker: Parker) -> Answer<()> {
        if self.is_owned(Direction::Read) { self.admit_second_reader(parker) } else { Ok(()) }
    }

    #[cold]
    fn admit_second_reader(&self, parker: Parker) -> Answer<()> {
        let is_connection = self.is_connection();
        let is_socket = || option::<c_int>(self.number, libc::SO_TYPE).is_ok();
        if !is_connection && (parker.host().is_none_or(|host| host.allows_two_readers()) || is_socket()) {
            return Ok(());
        }
        let (first, second) = (self.owners[Direction::Read as usize].load(Relaxed), Call::enter().goroutine().id());
        if is_connection && !self.is(traits::SEVERED) {
            self.intruder.store(second, Relaxed);
            self.sever();
        }
        Err(self.report(parker, first, second, is_connection))
    }

    fn report(&self, parker: Parker, first: u64, second: u64, is_severed: bool) -> Refusal {
        let (number, outcome) = (self.number, if is_severed { ", so the connection was shut down" } else { "" });
        parker.raise_misuse(&format!(
            "goroutine {second} read from descriptor {number} while goroutine {first} was waiting on it{outcome}: \
             give each goroutine its own, or guard it with a mutex"
        ));
        Errno(if is_severed { libc::ECONNABORTED } else { libc::EBUSY })
    }

    fn is_connection(&self) -> bool {
        option(self.number, libc::SO_TYPE) == Ok(libc::SOCK_STREAM) && option(self.number, libc::SO_ACCEPTCONN) == Ok(0)
    }

    /// The kernel takes no more data for a socket that is shut down both ways, and wakes its waiters.
    fn sever(&self) {
        self.mark(traits::SEVERED);
        let mut waste = [0u8; 4096];
        // SAFETY: the buffer is of that length.
        unsafe {
            libc::shutdown(self.number, libc::SHUT_RDWR);
            while super::transfer::real::recv(self.number, waste.as_mut_ptr().cast(), waste.len(), libc::MSG_DONTWAIT)
                > 0
            {}
        }
    }
}

/// Parks as an onlooker until one of the descriptors may be ready. False if the time ran out. Those that are
/// closed meanwhile get `POLLNVAL`.
pub fn watch(parker: Parker, reason: &'static Reason, requests: &mut [pollfd], limit: &mut Limit) -> Answer<bool> {
    let mut visits = SmallVec::<[(usize, Visit); 8]>::new();
    visits.try_reserve_exact(requests.len()).map_err(|_| Errno(libc::ENOMEM))?;
    let records =
        requests.iter().enumerate().filter_map(|(index, request)| Some((index, Record::of(request.fd).ok()?)));
    visits.extend(records.map(|(index, record)| (index, Visit::begin(record))));
    let is_closed = |visit: &Visit| visit.is_closed() || visit.record.is(traits::CLOSING);
    let waited = Parker::enter(|call| {
        if visits.iter().any(|(_, visit)| is_closed(visit)) {
            return Ok(());
        }
        visits.iter().try_for_each(|(_, visit)| visit.leave_word(call))?;
        wait_for_descriptors(call, reason, requests, limit)
    });
    for (index, visit) in &visits {
        requests[*index].revents = if is_closed(visit) { libc::POLLNVAL } else { 0 };
    }
    match waited {
        Err(error) if error == Error::CLOSED || error.is_errno(libc::EBADF) => Ok(true),
        waited => parker.conclude(waited),
    }
}
