//! Counting a group's goroutines, waiting for them, and limiting how many tasks run at once.
//!
//! The count is in *credits*, and is zero exactly when the group has no goroutine. Each goroutine holds at
//! least one. It draws a batch to hand to those that it starts, and at its end leaves what it has to the
//! next goroutine of the group on its P. So the shared count seldom changes.
//!
//! While its count is not zero, a group holds a reference to itself and one credit of the group it is
//! counted in. Nobody adds to a count until it has that credit, or an outer group could end too soon. Nor does
//! it leave zero for good until the waiters have been told of that zero, so reusing a group hides its end from none.

use super::{Group, Role};
use crate::sched::goroutine::{Duty, Goroutine};
use crate::sched::{Call, Limit, Queueing, Reason, Shared, Subject, Verdict, Wakeups};
use crate::sys::atomic::Backoff;
use crate::sys::clock::NEVER;
use crate::sys::{Error, Result};
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

const CREDIT_BATCH: usize = 64;
/// A count that has left zero, until the groups around it count it.
const RISING: usize = 1 << 63;

impl Group {
    /// Counts one goroutine that `starter` starts.
    #[inline(always)]
    pub(in crate::sched) fn count_child_of(&self, starter: &Goroutine) {
        match starter.credits.get() {
            credits @ 2.. if starter.counted_in.is(self) => starter.credits.set(credits - 1),
            1 if starter.counted_in.is(self) => {
                self.credits.fetch_add(CREDIT_BATCH, Ordering::Relaxed);
                starter.credits.set(CREDIT_BATCH);
            }
            _ => self.count_one(),
        }
    }

    fn count_one(&self) {
        let risen = Self::ancestors(Some(self)).take_while(|group| group.add_credit()).count();
        let mut backoff = Backoff::default();
        while Self::ancestors(Some(self)).take(risen).any(|group| group.owes_ending.load(Ordering::Acquire)) {
            backoff.wait();
        }
        for group in Self::ancestors(Some(self)).take(risen) {
            group.owes_ending.store(true, Ordering::Relaxed);
            Shared::of(group).into_raw();
            group.credits.store(1, Ordering::Release);
        }
    }

    /// Says whether the count was zero. It is then `RISING`, and the caller's alone to change.
    fn add_credit(&self) -> bool {
        let add = |credits| match credits {
            0 => Some(RISING),
            RISING => None,
            _ => Some(credits + 1),
        };
        let mut backoff = Backoff::default();
        loop {
            match self.credits.fetch_update(Ordering::AcqRel, Ordering::Relaxed, add) {
                Ok(before) => return before == 0,
                Err(_) => backoff.wait(),
            }
        }
    }

    /// Gives credits back. The group may be gone afterwards.
    #[inline]
    pub(in crate::sched) fn uncount(&self, call: &Call, credits: usize) {
        if self.credits.fetch_sub(credits, Ordering::AcqRel) == credits {
            self.end(call);
        }
    }

    fn end(&self, call: &Call) {
        let mut wakeups = Wakeups::default();
        // SAFETY: takes over the reference that `count_one` made when the count left zero.
        let mut next = Some(unsafe { Shared::from_raw(NonNull::from(self)) });
        while let Some(group) = next {
            let mut state = group.state.lock();
            state.endings = state.endings.wrapping_add(1);
            state.awaiting_end.finish_all(Verdict::Done(Ok(())), &mut wakeups);
            group.owes_ending.store(false, Ordering::Release);
            drop(state);
            let parent =
                group.counted_in.as_deref().filter(|parent| parent.credits.fetch_sub(1, Ordering::AcqRel) == 1);
            // SAFETY: as above.
            next = parent.map(|parent| unsafe { Shared::from_raw(NonNull::from(parent)) });
        }
        wakeups.wake(call);
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.credits.load(Ordering::Acquire) == 0
    }

    /// Waits until the group has no goroutine, and returns the first failure among its tasks.
    pub fn wait(&self, call: &Call, limit: Limit) -> Result<c_int> {
        self.refuse_inherited()?;
        let mut around_caller =
            Self::ancestors(call.goroutine().counted_in.get()).take_while(|group| group.depth >= self.depth);
        if around_caller.any(|group| std::ptr::eq(group, self)) {
            // The caller would wait for itself.
            return Err(Error::INVALID);
        }
        self.wait_for_others(call, limit)
    }

    fn wait_for_others(&self, call: &Call, mut limit: Limit) -> Result<c_int> {
        static RUN: Reason = Reason::internal("gort_run");
        static WAIT: Reason = Reason::internal("gort_group_wait");
        static JOIN: Reason = Reason::internal("gort_join");
        if self.has_ended() {
            return Ok(self.failure.load(Ordering::Acquire));
        }
        let _pin = self.header.pin();
        let state = self.state.lock();
        if state.is_freed {
            return Err(Error::CLOSED);
        } else if !self.has_ended() {
            let queueing = match self.role {
                Role::Run => Queueing::new(&RUN, &self.header).until_deadlock(),
                Role::Plain => Queueing::new(&WAIT, &self.header),
                Role::Handle => Queueing::new(&JOIN, &self.header).on(Subject::Goroutine(self.goroutine_id())),
            };
            queueing.wait(call, &mut limit, state, |state| &mut state.awaiting_end)?.result()?;
        }
        Ok(self.failure.load(Ordering::Acquire))
    }

    /// As a wait for others, but a deadlock ends it.
    pub(in crate::sched) fn wait_as_run(&self, call: &Call) -> Result {
        call.runtime().deadlock.during_run(call, || self.wait_for_others(call, Limit::uncancellable(NEVER)).map(drop))
    }

    /// Limits the tasks that are started from now on. Zero means no limit.
    pub fn set_limit(&self, call: &Call, limit: usize) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        state.slots = if limit == 0 { usize::MAX } else { limit };
        self.is_limited.store(limit != 0, Ordering::Relaxed);
        state.fill_slots(&mut wakeups);
        drop(state);
        wakeups.wake(call);
    }

    #[inline]
    pub fn is_limited(&self) -> bool {
        self.is_limited.load(Ordering::Relaxed)
    }

    /// Waits for room under the limit, which [`Self::release_slot`] gives back.
    pub fn take_slot(&self, call: &Call, mut limit: Limit) -> Result {
        static REASON: Reason = Reason::internal("gort_group_go");
        let mut state = self.state.lock();
        if state.slots_in_use < state.slots {
            state.slots_in_use += 1;
            return Ok(());
        } else if state.is_freed {
            return Err(Error::CLOSED);
        }
        Queueing::new(&REASON, &self.header).wait(call, &mut limit, state, |state| &mut state.awaiting_slot)?.result()
    }

    pub(in crate::sched) fn task_ended(&self, call: &Call, status: c_int, duty: Duty) {
        if status != 0 {
            // A task that the deadline cancelled failed because of the deadline.
            let is_cancelled = status == Error::CANCELED.code() && !self.is_handle();
            let status = self.status().err().filter(|_| is_cancelled).map_or(status, Error::code);
            if self.failure.compare_exchange(0, status, Ordering::AcqRel, Ordering::Relaxed).is_ok()
                && !self.is_handle()
            {
                self.cancel(call);
            }
        }
        if duty == Duty::StatusAndSlot {
            self.release_slot(call);
        }
    }

    pub fn release_slot(&self, call: &Call) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        state.slots_in_use -= 1;
        state.fill_slots(&mut wakeups);
        drop(state);
        wakeups.wake(call);
    }

    /// Ends the waits on a group whose handle is being freed. Its goroutines go on.
    pub fn close(&self, call: &Call) {
        let mut wakeups = Wakeups::default();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        state.is_freed = true;
        for queue in [&mut state.awaiting_end, &mut state.awaiting_cancellation, &mut state.awaiting_slot] {
            queue.finish_all(Verdict::Done(Err(Error::CLOSED)), &mut wakeups);
        }
        drop(guard);
        wakeups.wake(call);
    }
}

impl super::State {
    fn fill_slots(&mut self, wakeups: &mut Wakeups) {
        while self.slots_in_use < self.slots
            && let Some(starter) = self.awaiting_slot.claim_first()
        {
            self.slots_in_use += 1;
            wakeups.add(starter.finish(Verdict::Done(Ok(()))));
        }
    }
}
