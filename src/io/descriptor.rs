//! A descriptor that goroutines share, and that one of them may close under the others.
//!
//! - The number is used only inside [`Descriptor::with`], which counts its users. `close` refuses new ones
//!   and waits for the rest, so no call reaches a number that has been reused.
//! - A call that may block borrows the number instead. `close` does not wait for those: the last to leave closes it.
//! - Callers take turns in each direction, for a whole call, so two writes are never interleaved.
//! - `exhausted` is the edge count at which a direction last had nothing to give. Until the count moves,
//!   a caller that may wait saves the system call.

use crate::sched::{
    Call, Direction, Header, Limit, Object, Operation, Probe, Readiness, Reason, Selectable, Waiter, Wakeups,
};
use crate::sync::RawMutex;
use crate::sys::atomic::Backoff;
use crate::sys::lock::Lock;
use crate::sys::{Error, Result, fork, poll, transfer};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};

const CLOSED: u32 = 1 << 31;
const NO_NUMBER: RawFd = -1;

pub struct Descriptor {
    /// Set once, by `own`.
    number: AtomicI32,
    users: AtomicU32,
    /// One until `close`, one for each borrower, and the maker's until `own`.
    holders: AtomicU32,
    generation: AtomicU32,
    exhausted: [AtomicU32; 2],
    readiness: &'static Readiness,
    turns: [RawMutex; 2],
    after_fork: Lock<()>,
}

/// What one try at an operation came to.
pub enum Progress<T> {
    Done(T),
    /// Done, and there is no more for now. Only for streams in which a short read proves that.
    DoneAndExhausted(T),
    /// Try again at once.
    Partial,
}

impl Descriptor {
    /// It has no number before [`Self::own`], which cannot fail. So a lack of memory need not cost a descriptor.
    pub fn new(call: &Call) -> Result<Self> {
        let readiness = Readiness::open(call, NO_NUMBER)?;
        Ok(Self {
            number: NO_NUMBER.into(),
            holders: AtomicU32::new(2),
            users: AtomicU32::new(0),
            generation: AtomicU32::new(fork::generation()),
            exhausted: [Direction::Read, Direction::Write]
                .map(|direction| readiness.edges(direction).wrapping_sub(1).into()),
            readiness,
            turns: Default::default(),
            after_fork: Lock::default(),
        })
    }

    pub fn own(&self, descriptor: OwnedFd) {
        self.readiness.set_descriptor(descriptor.as_raw_fd());
        self.number.store(descriptor.into_raw_fd(), Ordering::Relaxed);
        self.holders.store(1, Ordering::Relaxed);
    }

    #[inline(always)]
    fn number(&self) -> RawFd {
        self.number.load(Ordering::Relaxed)
    }

    /// In a forked child, forgets the calls that the parent's goroutines had in progress.
    #[inline]
    fn adopt_after_fork(&self) {
        if self.generation.load(Ordering::Acquire) != fork::generation() {
            self.forget_parents_calls();
        }
    }

    #[cold]
    fn forget_parents_calls(&self) {
        let _once = self.after_fork.lock();
        if self.generation.load(Ordering::Relaxed) != fork::generation() {
            self.users.fetch_and(CLOSED, Ordering::Relaxed);
            self.holders.store(1, Ordering::Relaxed);
            self.turns.iter().for_each(RawMutex::reset);
            self.generation.store(fork::generation(), Ordering::Release);
        }
    }

    /// Makes system calls that do not block. The caller may park, so `work` reads errno only in a function that is
    /// never inlined.
    #[inline(always)]
    pub fn with<T>(&self, work: impl FnOnce(BorrowedFd) -> Result<T>) -> Result<T> {
        self.adopt_after_fork();
        let result = match self.users.fetch_add(1, Ordering::Acquire) & CLOSED {
            // SAFETY: `close` waits for this user.
            0 => work(unsafe { BorrowedFd::borrow_raw(self.number()) }),
            _ => Err(Error::CLOSED),
        };
        self.users.fetch_sub(1, Ordering::Release);
        result
    }

    /// Runs `work`, which may block outside the runtime. The caller has pinned the descriptor's owner.
    #[inline(always)]
    pub fn lend<T>(&self, call: &Call, work: impl FnOnce(BorrowedFd) -> Result<T>) -> Result<T> {
        self.adopt_after_fork();
        // Once it is zero, it stays so.
        let add = |holders: u32| (holders != 0 && !self.is_closed()).then(|| holders + 1);
        self.holders.fetch_update(Ordering::Acquire, Ordering::Relaxed, add).map_err(|_| Error::CLOSED)?;
        // SAFETY: the number stays open until its last holder lets go.
        let result = work(unsafe { BorrowedFd::borrow_raw(self.number()) });
        self.let_go(call).and(result)
    }

    /// Closing may block, on a remote file or a socket that lingers.
    #[inline(always)]
    fn let_go(&self, call: &Call) -> Result {
        self.take_if_last().map_or(Ok(()), |descriptor| call.outside(|| transfer::close(descriptor)))
    }

    #[inline(always)]
    fn take_if_last(&self) -> Option<OwnedFd> {
        // SAFETY: the descriptor is ours, and nobody uses it any more.
        (self.holders.fetch_sub(1, Ordering::AcqRel) == 1).then(|| unsafe { OwnedFd::from_raw_fd(self.number()) })
    }

    fn is_closed(&self) -> bool {
        self.users.load(Ordering::Acquire) & CLOSED != 0
    }

    pub fn check_open(&self) -> Result {
        if self.is_closed() { Err(Error::CLOSED) } else { Ok(()) }
    }

    /// [`Self::retry`], in the caller's turn.
    #[inline(always)]
    pub fn perform<T>(
        &self,
        call: &Call,
        purpose: (&'static Reason, &Header),
        direction: Direction,
        limit: &mut Limit,
        attempt: impl FnMut(BorrowedFd) -> Result<Progress<T>>,
    ) -> Result<T> {
        self.in_turn(
            call,
            purpose,
            direction,
            limit,
            #[inline(always)]
            |limit| self.retry(call, purpose, direction, limit, attempt),
        )
    }

    /// Runs `work` with the direction to itself, and the descriptor's owner pinned.
    #[inline(always)]
    pub fn in_turn<T>(
        &self,
        call: &Call,
        (reason, owner): (&'static Reason, &Header),
        direction: Direction,
        limit: &mut Limit,
        work: impl FnOnce(&mut Limit) -> Result<T>,
    ) -> Result<T> {
        self.adopt_after_fork();
        let (_pin, turn) = (owner.pin(), &self.turns[direction as usize]);
        turn.lock(call, reason, owner, limit).map_err(|error| if self.is_closed() { Error::CLOSED } else { error })?;
        let result = work(limit);
        turn.unlock(call).and(result)
    }

    /// Repeats `attempt` until it is done, waiting for readiness whenever it fails with EAGAIN.
    #[inline(always)]
    pub fn retry<T>(
        &self,
        call: &Call,
        (reason, owner): (&'static Reason, &Header),
        direction: Direction,
        limit: &mut Limit,
        mut attempt: impl FnMut(BorrowedFd) -> Result<Progress<T>>,
    ) -> Result<T> {
        let exhausted = &self.exhausted[direction as usize];
        // The poller may lag, so a call that is out of time asks the kernel itself.
        let mut is_last_try = limit.is_immediate();
        // A select marks it from poll(2), which calls a socket full long before a write fails.
        let mut doubts_mark = direction == Direction::Write;
        loop {
            let seen = self.readiness.edges(direction);
            if std::mem::take(&mut doubts_mark) || is_last_try || exhausted.load(Ordering::Relaxed) != seen {
                match self.with(&mut attempt) {
                    Ok(Progress::Done(value)) => break Ok(value),
                    Ok(Progress::DoneAndExhausted(value)) => {
                        if !self.readiness.is_irregular() {
                            exhausted.store(seen, Ordering::Relaxed);
                        }
                        break Ok(value);
                    }
                    Ok(Progress::Partial) => continue,
                    Err(error) if error.is_errno(libc::EINTR) => continue,
                    Err(error) if error.is_errno(libc::EAGAIN) => exhausted.store(seen, Ordering::Relaxed),
                    Err(error) => break Err(error),
                }
            }
            match self.readiness.wait(call, reason, limit, owner, (direction, seen)) {
                Ok(()) => {}
                Err(Error::TIMEOUT) if !is_last_try => is_last_try = true,
                Err(error) => break Err(error),
            }
        }
    }

    pub fn rouse(&self, call: &Call, direction: Direction) {
        let mut wakeups = Wakeups::default();
        self.readiness.add_edge(direction, &mut wakeups);
        wakeups.wake(call);
    }

    fn probe(&self, call: &Call, direction: Direction, will_wait: bool) -> Probe {
        let (seen, exhausted) = (self.readiness.edges(direction), &self.exhausted[direction as usize]);
        let is_known_idle =
            will_wait && exhausted.load(Ordering::Relaxed) == seen && self.readiness.is_watched_for(call);
        let ask_kernel = |descriptor: BorrowedFd| poll::is_ready(descriptor.as_raw_fd(), direction.events());
        let may_be_ready = self.is_closed() || (!is_known_idle && self.with(ask_kernel) != Ok(false));
        if !may_be_ready {
            exhausted.store(seen, Ordering::Relaxed);
        }
        Probe { may_be_ready, version: 0 }
    }

    /// Refuses further calls and wakes the waiters. False if that was done before.
    fn shut(&self, wakeups: &mut Wakeups) -> bool {
        self.adopt_after_fork();
        if self.users.fetch_or(CLOSED, Ordering::AcqRel) & CLOSED != 0 {
            return false;
        }
        self.turns.iter().for_each(|turn| turn.close(wakeups));
        self.readiness.close(wakeups);
        let mut backoff = Backoff::default();
        while self.users.load(Ordering::Acquire) != CLOSED {
            backoff.wait();
        }
        true
    }

    /// Closes the number before it wakes anybody, unless that is lent. A second close does nothing.
    pub fn close(&self, call: &Call, owner: &Header) -> Result {
        // A reader that finds the descriptor closed may free its owner before this is done.
        let _pin = owner.pin();
        let mut wakeups = Wakeups::default();
        let result = if self.shut(&mut wakeups) { self.let_go(call) } else { Ok(()) };
        wakeups.wake(call);
        result
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // The last reference is gone, so there is nobody to wake.
        if self.shut(&mut Wakeups::default()) {
            drop(self.take_if_last());
        }
        self.readiness.recycle();
    }
}

/// An object around a descriptor, which makes it a case of a select.
pub trait HasDescriptor: Object {
    fn descriptor(&self) -> &Descriptor;

    fn number(&self) -> Result<RawFd> {
        self.descriptor().check_open().map(|()| self.descriptor().number())
    }
}

fn direction_of(operation: Operation) -> Direction {
    if operation == Operation::Readable { Direction::Read } else { Direction::Write }
}

impl<T: HasDescriptor> Selectable for T {
    fn object(&self) -> &Header {
        self.header()
    }

    fn accepts(&self, operation: Operation, _element: *mut u8) -> bool {
        matches!(operation, Operation::Readable | Operation::Writable)
    }

    fn probe(&self, call: &Call, operation: Operation, will_wait: bool) -> Probe {
        self.descriptor().probe(call, direction_of(operation), will_wait)
    }

    unsafe fn attempt(&self, _call: &Call, _operation: Operation, _element: *mut u8) -> Option<Result> {
        Some(self.descriptor().check_open())
    }

    unsafe fn enroll(&self, call: &Call, operation: Operation, waiter: &Waiter) -> Result<bool> {
        let (descriptor, direction) = (self.descriptor(), direction_of(operation));
        let seen = descriptor.exhausted[direction as usize].load(Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { descriptor.readiness.enroll(call, (direction, seen), waiter) }
    }

    unsafe fn withdraw(&self, operation: Operation, waiter: &Waiter) {
        // SAFETY: the caller's promise.
        unsafe { self.descriptor().readiness.withdraw(direction_of(operation), waiter) }
    }
}
