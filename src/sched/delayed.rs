//! A function that starts on a goroutine after a delay.
//!
//! The goroutine is made and counted in its group at once, and begins life in a wait, with no stack. So firing
//! is an ordinary wake-up that cannot fail, and the wait's claim decides between the timer, cancellation and a
//! stop. A cancelled goroutine starts too, but only to end. Invariants:
//! - `pending` is set and cleared under the lock, and the timer is armed only for that goroutine.
//! - A goroutine that starts takes the lock before anything else, so while it is `pending` its claim still
//!   tells how this wait ended.

use super::claim::{Outcome, Rivals};
use super::goroutine::{Duty, Goroutine};
use super::group::Group;
use super::machine::Machine;
use super::spawn::{Options, Place};
use super::wait::time_out;
use super::{Call, Header, Job, Kind, Object, Reason, Shared, Subject, Timer, Unstarted, Woken, call_user};
use crate::sys::clock::{self, NEVER};
use crate::sys::lock::{Guard, Lock};
use crate::sys::{Error, Result, fork};
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering;

#[repr(C)]
pub struct Delayed {
    header: Header,
    job: Job,
    group: Option<Shared<Group>>,
    state: Lock<State>,
}

struct State {
    timer: Timer,
    /// It holds a reference to this object.
    pending: Option<&'static Goroutine>,
    /// The fork generation of `pending`: a child has none of its parent's goroutines.
    generation: u32,
    /// Cancellation kept the function from running, and no stop has said so yet.
    was_dropped: bool,
}

// SAFETY: the job never changes, and may be called on any thread.
unsafe impl Sync for Delayed {}

// SAFETY: it is `repr(C)`, and `new` makes the header.
unsafe impl Object for Delayed {
    const KIND: Kind = Kind::new(b"gDly");
}

impl State {
    fn arm(&self, call: &Call, goroutine: &'static Goroutine, delay: i64) {
        let now = clock::now();
        goroutine.waits_since.store(now, Ordering::Relaxed);
        let deadline = now.saturating_add(delay.max(0));
        if deadline != NEVER {
            // SAFETY: the timer is disarmed when `pending` is cleared, and making a goroutine starts the timers.
            unsafe { self.timer.arm(call, deadline, std::ptr::from_ref(goroutine).cast()) };
        }
    }

    /// Says whether the function was still owed its run, and gives the goroutine if that is to be discarded.
    fn withdraw(&mut self) -> (bool, Option<&'static Goroutine>) {
        self.timer.disarm();
        match self.pending.take() {
            Some(goroutine) if goroutine.claim.claim(Outcome::Withdrawn) => (true, Some(goroutine)),
            Some(goroutine) => (goroutine.claim.outcome() == Outcome::Cancelled, None),
            None => (std::mem::take(&mut self.was_dropped), None),
        }
    }
}

/// The goroutine's function.
unsafe extern "C-unwind" fn begin(delayed: *mut c_void) -> c_int {
    let call = Call::enter_quietly(Machine::of_thread().expect("a goroutine runs on a worker"));
    // SAFETY: `schedule` gave the goroutine this reference.
    let delayed = unsafe { Shared::from_raw(NonNull::new_unchecked(delayed.cast::<Delayed>())) };
    let (goroutine, job) = (call.goroutine(), delayed.job);
    let is_due = goroutine.claim.outcome() == Outcome::Timeout;
    let mut state = delayed.state();
    if state.pending.take_if(|pending| std::ptr::eq(*pending, goroutine)).is_some() {
        state.timer.disarm();
        state.was_dropped = !is_due;
    }
    drop(state);
    goroutine.function.set(Some(job.function));
    drop((delayed, call));
    if is_due { call_user(job) } else { 0 }
}

impl Delayed {
    /// For running `job` in the caller's group.
    pub fn new(call: &Call, job: Job) -> Result<Shared<Self>> {
        let timer = Timer::new(time_out, std::ptr::null());
        let state = Lock::new(State { timer, pending: None, generation: fork::generation(), was_dropped: false });
        let group = call.goroutine().scope.get().map(Shared::of);
        Shared::new(Self { header: Header::new::<Self>(), job, group, state })
    }

    /// A forked child is in none of its parent's groups.
    fn group(&self) -> Option<&Group> {
        self.group.as_deref().filter(|group| group.refuse_inherited().is_ok())
    }

    fn state(&self) -> Guard<'_, State> {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.generation, fork::generation()) != state.generation {
            state.pending = None;
        }
        state
    }

    /// Says whether the function was still owed its run.
    pub fn reset(&self, call: &Call, delay: i64) -> Result<bool> {
        let state = self.state();
        if let Some(goroutine) = state.pending {
            state.timer.disarm();
            if goroutine.claim.pending().is_some() {
                state.arm(call, goroutine, delay);
                return Ok(true);
            }
        }
        drop(state);
        // The function may free the handle as soon as it runs.
        Shared::of(self).schedule(call, delay)
    }

    /// As [`Self::reset`], with a new goroutine. The caller holds a reference of its own.
    pub fn schedule(&self, call: &Call, delay: i64) -> Result<bool> {
        static REASON: Reason = Reason::internal("gort_after_func");
        let group = self.group();
        let is_group_cancelled = || group.is_some_and(|group| group.status().is_err());
        if is_group_cancelled() {
            return Err(Error::CANCELED);
        }
        // SAFETY: `begin` expects the reference that is made below.
        let job = unsafe { Job::new(begin, std::ptr::from_ref(self).cast_mut().cast()) }.started_at(self.job.origin);
        // A loop may end first, and its host may run only functions of its own.
        let new = Unstarted::with_options(call, job, &Options { place: Place::apart(call), ..Options::default() })?;
        Shared::of(self).into_raw();
        group.inspect(|group| group.count_child_of(call.goroutine()));
        new.join(call.machine(), group, group, Duty::Nothing);
        let goroutine = new.0;
        goroutine.reason.set(Some(&REASON));
        goroutine.awaited.set(Subject::object(&self.header).into());
        goroutine.join_members();

        let mut state = self.state();
        let (was_owed, replaced) = state.withdraw();
        state.pending = Some(goroutine);
        goroutine.claim.open(Rivals::OTHERS.with(Rivals::CANCELLATION, true));
        let is_cancelled =
            goroutine.cancelled_with.get().is_some() && goroutine.claim.cancel_itself(is_group_cancelled);
        state.arm(call, goroutine, delay);
        drop(state);
        if is_cancelled {
            Woken(goroutine).wake(call);
        }
        replaced.inspect(|goroutine| self.discard(call, goroutine));
        Ok(was_owed)
    }

    /// Says whether the function was still owed its run.
    pub fn stop(&self, call: &Call) -> bool {
        let (was_owed, withdrawn) = self.state().withdraw();
        withdrawn.inspect(|goroutine| self.discard(call, goroutine));
        was_owed
    }

    /// Undoes what `schedule` did for a goroutine that will not start.
    fn discard(&self, call: &Call, goroutine: &'static Goroutine) {
        goroutine.id.store(0, Ordering::Relaxed);
        call.machine().count_end();
        goroutine.leave_groups();
        Unstarted(goroutine).discard(call);
        // SAFETY: takes over the goroutine's reference.
        let delayed = unsafe { Shared::from_raw(NonNull::from(self)) };
        delayed.group().inspect(|group| group.uncount(call, 1));
    }
}
