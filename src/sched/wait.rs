//! The parking half of the seam: the one way in which goroutines and plain threads wait.
//!
//! A blocking operation opens a [`Wait`], queues a [`Waiter`] under its object's lock, releases the lock, and
//! parks. [`Queueing`] does all of that for one queue. The wait ends exactly once, as `claim` explains.

use super::claim::{Outcome, Rivals};
use super::machine::Machine;
use super::subject::Awaited;
use super::wait_queue::{Verdict, WaitQueue, Waiter};
use super::{Call, Goroutine, Header, Several, Stance, Subject, Timer, Wakeups, Woken, handoff, switch};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::frames::Registers;
use crate::sys::lock::Guard;
use crate::sys::{Error, Result};
use std::os::fd::RawFd;
use std::sync::atomic::Ordering;

/// What a goroutine waits for.
pub struct Reason {
    /// The C function that waits.
    pub function: &'static str,
    /// Whether something other than the process's threads can end the wait, such as the network.
    pub is_external: bool,
}

impl Reason {
    pub const fn internal(function: &'static str) -> Self {
        Self { function, is_external: false }
    }

    pub const fn external(function: &'static str) -> Self {
        Self { function, is_external: true }
    }
}

/// What may cut a call short. One limit covers all the waits of a call.
pub struct Limit {
    timeout: i64,
    /// Fixed at the first park, so that a call which does not park never reads the clock.
    deadline: Option<i64>,
    cancellable: bool,
    yields_to_deadlock: bool,
}

impl Limit {
    #[inline(always)]
    pub fn new(timeout: i64) -> Self {
        Self { timeout, deadline: None, cancellable: true, yields_to_deadlock: false }
    }

    #[inline(always)]
    pub fn uncancellable(timeout: i64) -> Self {
        Self { cancellable: false, ..Self::new(timeout) }
    }

    /// For a wait that a simulation or an onlooker ends if all others are stuck too.
    pub fn until_deadlock(timeout: i64) -> Self {
        Self { yields_to_deadlock: true, ..Self::uncancellable(timeout) }
    }

    #[inline(always)]
    pub fn is_immediate(&self) -> bool {
        self.timeout <= 0
    }

    #[inline(always)]
    pub fn has_passed(&self) -> bool {
        self.is_immediate() || self.deadline.is_some_and(|deadline| deadline != NEVER && clock::now() >= deadline)
    }

    #[inline(always)]
    pub fn deadline(&mut self) -> i64 {
        let timeout = self.timeout;
        *self
            .deadline
            .get_or_insert_with(|| if timeout == NEVER { NEVER } else { clock::now().saturating_add(timeout) })
    }
}

/// An open wait. It must be parked or withdrawn, as somebody may claim it at any moment.
#[must_use]
pub struct Wait {
    goroutine: &'static Goroutine,
    rivals: Rivals,
    on_thread: bool,
}

impl Wait {
    /// Opens a wait that may stand in several queues, or be withdrawn.
    #[inline(always)]
    pub fn open(call: &Call, reason: &'static Reason, limit: &Limit) -> Self {
        Self::open_among(call, reason, Awaited::default(), limit, Rivals::OTHERS)
    }

    /// Says what it is for.
    #[inline(always)]
    pub fn on(self, subject: Subject) -> Self {
        self.goroutine.awaited.set(subject.into());
        self
    }

    #[inline(always)]
    fn open_among(call: &Call, reason: &'static Reason, awaited: Awaited, limit: &Limit, rivals: Rivals) -> Self {
        let machine = call.machine();
        let goroutine = machine.current();
        let rivals = rivals
            .with(Rivals::TIMER, limit.timeout != NEVER)
            .with(Rivals::DEADLOCK, limit.yields_to_deadlock)
            .with(Rivals::CANCELLATION, limit.cancellable && goroutine.cancelled_with.get().is_some());
        let on_thread = switch::is_tied(machine);
        goroutine.sleeper.set(on_thread.then_some(machine));
        goroutine.reason.set(Some(reason));
        goroutine.awaited.set(awaited);
        goroutine.waits_since.store(machine.looked_at.load(Ordering::Relaxed), Ordering::Relaxed);
        goroutine.claim.open(rivals);
        Self { goroutine, rivals, on_thread }
    }

    #[inline(always)]
    pub fn waiter(&self, data: *mut u8) -> Waiter {
        Waiter::new(self.goroutine, data)
    }

    /// Parks until the wait ends. No lock may be held, and the thread may be another afterwards.
    #[inline(always)]
    pub fn park(self, call: &Call, limit: &mut Limit) -> Outcome {
        let goroutine = self.goroutine;
        self.suspend(call, limit);
        goroutine.claim.outcome()
    }

    /// As [`Self::park`], for a wait that is for several things.
    #[inline(always)]
    pub fn park_on(self, call: &Call, limit: &mut Limit, subjects: Several) -> Outcome {
        self.goroutine.awaited.set(Awaited::several(&subjects));
        self.park(call, limit)
    }

    #[inline(always)]
    fn suspend(self, call: &Call, limit: &mut Limit) {
        let (goroutine, is_timed) = (self.goroutine, self.rivals.includes(Rivals::TIMER));
        if self.rivals.includes(Rivals::CANCELLATION) && goroutine.cancel_own_wait() {
            return;
        }
        if self.on_thread {
            return park_thread(call, limit.deadline());
        }
        if is_timed {
            // SAFETY: records are never freed, and the timer has fired or is disarmed below.
            unsafe { goroutine.timeout.0.arm_for_park(call, limit.deadline(), std::ptr::from_ref(goroutine).cast()) };
        }
        switch::park(call);
        if is_timed && goroutine.claim.outcome() != Outcome::Timeout {
            goroutine.timeout.0.disarm();
        }
    }

    /// Ends a wait from [`Self::open`] without parking. If it was claimed first, takes the wake-up instead.
    pub fn withdraw(self, call: &Call) -> Outcome {
        if self.goroutine.claim.claim(Outcome::Withdrawn) {
            return Outcome::Withdrawn;
        }
        Self { rivals: Rivals::NONE, ..self }.park(call, &mut Limit::new(NEVER))
    }
}

impl Goroutine {
    #[inline(never)]
    fn cancel_own_wait(&self) -> bool {
        self.join_members();
        self.claim.cancel_itself(|| self.check_cancelled().is_err())
    }
}

#[inline(never)]
fn park_thread(call: &Call, deadline: i64) {
    let errno = call.errno();
    let (machine, goroutine) = (call.machine(), call.goroutine());
    goroutine.waits_since.store(clock::now(), Ordering::Relaxed);
    handoff::give_up_processor(call);
    let runtime = machine.runtime();
    let is_endless = deadline == NEVER && goroutine.reason.get().is_some_and(|reason| !reason.is_external);
    runtime.deadlock.note_sleep(machine, is_endless && goroutine.ties.is_thread());
    if is_endless {
        runtime.deadlock.reconsider(runtime);
    }
    machine.whereabouts.during(Registers::here(), Stance::Asleep, || sleep_on_bell(machine, goroutine, deadline));
    machine.waits_forever.store(false, Ordering::SeqCst);
    if goroutine.ties.needs_processor() {
        handoff::wait_for_processor(call);
    }
    call.set_errno(errno);
}

/// The timer that ends a goroutine's waits. It is in the record, as records lie far closer together than stacks.
pub struct Timeout(Timer);

impl Default for Timeout {
    fn default() -> Self {
        Self(Timer::new(time_out, std::ptr::null()))
    }
}

/// A wait in one queue of one object.
pub struct Queueing<'a> {
    reason: &'static Reason,
    object: &'a Header,
    subject: Subject,
    data: *mut u8,
    at_front: bool,
    rivals: Rivals,
    owed: Option<Woken>,
}

impl<'a> Queueing<'a> {
    #[inline(always)]
    pub fn new(reason: &'static Reason, object: &'a Header) -> Self {
        Self {
            reason,
            object,
            subject: Subject::object(object),
            data: std::ptr::null_mut(),
            at_front: false,
            rivals: Rivals::NONE,
            owed: None,
        }
    }

    /// Says what the wait is for, where that tells the user more than the object's address.
    #[inline(always)]
    pub fn on(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// Sets the waiter's `data`.
    #[inline(always)]
    pub fn with(self, data: *mut u8) -> Self {
        Self { data, ..self }
    }

    #[inline(always)]
    pub fn at_front(self, at_front: bool) -> Self {
        Self { at_front, ..self }
    }

    /// Wakes somebody else to run in the caller's place. A thief that was woken any sooner could take the
    /// caller's CPU, and then spin for the lock or for the caller's stack.
    #[inline(always)]
    pub fn waking(self, owed: Option<Woken>) -> Self {
        Self { owed, ..self }
    }

    /// Lets sysmon end the wait.
    pub(super) fn until_deadlock(self) -> Self {
        Self { rivals: Rivals::DEADLOCK, ..self }
    }

    /// Joins the queue, releases `guard`, parks, and returns the waker's verdict. The object may be gone by
    /// then, unless the caller has pinned it.
    #[inline(always)]
    pub fn wait<S>(
        self,
        call: &Call,
        limit: &mut Limit,
        guard: Guard<S>,
        queue: impl Fn(&mut S) -> &mut WaitQueue,
    ) -> Result<Verdict> {
        self.wait_noting(call, limit, guard, queue, |_| ())
    }

    /// As [`Self::wait`], and calls `changed` under the lock when the waiter has joined or given up.
    #[inline(always)]
    pub fn wait_noting<S>(
        self,
        call: &Call,
        limit: &mut Limit,
        mut guard: Guard<S>,
        queue: impl Fn(&mut S) -> &mut WaitQueue,
        mut changed: impl FnMut(&mut S),
    ) -> Result<Verdict> {
        if limit.has_passed() {
            drop(guard);
            self.owed.into_iter().for_each(|woken| woken.wake(call));
            return Err(Error::TIMEOUT);
        }
        let wait = Wait::open_among(call, self.reason, self.subject.into(), limit, self.rivals);
        let waiter = wait.waiter(self.data).keeping(self.object);
        // SAFETY: the waiter is claimed or removed below, before it goes out of scope.
        unsafe {
            if self.at_front { queue(&mut guard).push_front(&waiter) } else { queue(&mut guard).push_back(&waiter) }
        }
        changed(&mut guard);
        let lock = guard.unlock();
        self.owed.into_iter().for_each(|woken| woken.wake_in_callers_place(call));
        let goroutine = wait.goroutine;
        wait.suspend(call, limit);
        if let Some(verdict) = waiter.verdict() {
            return Ok(verdict);
        }
        let mut guard = lock.lock();
        // SAFETY: it was pushed to this queue.
        unsafe { queue(&mut guard).remove(&waiter) };
        changed(&mut guard);
        drop(guard);
        Err(goroutine.claim.outcome().error())
    }
}

/// For a plain thread, outside the runtime: the waits in `work` that have a limit time out early, soon after
/// `descriptor` has bytes to read.
pub fn time_out_once_readable<R>(descriptor: RawFd, work: impl FnOnce() -> R) -> R {
    let watched = &Call::enter().machine().ends_timed_waits;
    watched.set(Some(descriptor));
    let result = work();
    watched.set(None);
    result
}

/// False if the wait is to time out.
fn hear_bell(machine: &Machine, deadline: i64) -> bool {
    const LOOKS_AFTER: i64 = 50 * MILLISECOND;
    let Some(fd) = machine.ends_timed_waits.get().filter(|_| deadline != NEVER) else {
        return machine.bell.wait_until(deadline);
    };
    while !machine.bell.wait_until(deadline.min(clock::real_now() + LOOKS_AFTER)) {
        if clock::real_now() >= deadline || crate::sys::poll::is_ready(fd, libc::POLLIN) != Ok(false) {
            return false;
        }
    }
    true
}

fn sleep_on_bell(machine: &Machine, goroutine: &Goroutine, deadline: i64) {
    if !hear_bell(machine, deadline) && !goroutine.claim.claim(Outcome::Timeout) {
        // The winner is about to ring.
        machine.bell.wait();
    }
}

pub(super) fn time_out(goroutine: *const (), _now: i64, wakeups: &mut Wakeups) -> Option<i64> {
    // SAFETY: the timer was armed with a record, and those are never freed.
    let goroutine = unsafe { &*goroutine.cast::<Goroutine>() };
    if goroutine.claim.claim(Outcome::Timeout) {
        wakeups.add(Woken(goroutine));
    }
    None
}

impl Outcome {
    /// The error for a wait that no event ended.
    pub fn error(self) -> Error {
        match self {
            Self::Cancelled => Error::CANCELED,
            Self::Deadlock => Error::DEADLOCK,
            Self::Timeout => Error::TIMEOUT,
            Self::Event | Self::Withdrawn => unreachable!("the wait has a verdict, or was never parked"),
        }
    }
}

impl Verdict {
    /// The result, from an object that never asks for a retry.
    #[inline(always)]
    pub fn result(self) -> Result {
        match self {
            Self::Done(result) => result,
            Self::Retry => unreachable!("this object completes its waiters' operations"),
        }
    }
}

pub fn sleep(call: &Call, duration: i64) -> Result {
    let mut limit = Limit::new(duration);
    if limit.is_immediate() {
        return Ok(());
    }
    static REASON: Reason = Reason::internal("gort_sleep");
    match Wait::open_among(call, &REASON, Awaited::default(), &limit, Rivals::NONE).park(call, &mut limit) {
        Outcome::Timeout => Ok(()),
        outcome => Err(outcome.error()),
    }
}

pub(super) static DEADLOCK_WATCH: Reason = Reason::internal("the watch for a deadlock");

/// For a simulation's goroutine: parks until it and all the others are stuck. It is the first to be told.
pub fn await_deadlock(call: &Call) -> Result {
    let mut limit = Limit::new(NEVER);
    match Wait::open_among(call, &DEADLOCK_WATCH, Awaited::default(), &limit, Rivals::DEADLOCK).park(call, &mut limit) {
        Outcome::Deadlock => Ok(()),
        outcome => Err(outcome.error()),
    }
}
