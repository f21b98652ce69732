//! A loop's life, from its opening to its last goroutine. Between drives, its thread is a plain thread again
//! and its goroutines stand still.

use super::group::Group;
use super::host::Host;
use super::{Call, Loop, Shared, handoff};
use crate::sys::signal::AlternateStack;
use crate::sys::{Result, fork};

/// Only the thread that opened it may use it. If it is dropped unclosed, its goroutines never run again.
pub struct Session {
    pinned: &'static Loop,
    root: Shared<Group>,
    signal_stack: AlternateStack,
}

impl Session {
    /// The caller is not on a loop.
    pub fn open(call: &Call, host: Option<&'static dyn Host>) -> Result<Self> {
        let (runtime, seed) = (call.runtime(), call.machine().seed.take());
        runtime.workers()?;
        let signal_stack = AlternateStack::new(runtime.stacks.has_guard_regions())?;
        let root = Group::for_run(call)?;
        Ok(Self { pinned: Loop::acquire(call, host, seed)?, root, signal_stack })
    }

    pub fn pinned(&self) -> &'static Loop {
        self.pinned
    }

    /// What [`Self::close`] waits for.
    pub fn root(&self) -> &Group {
        &self.root
    }

    /// Runs the goroutines until none is left. After a deadlock it may be called again. It fails as
    /// cancelled once the loop is stopped.
    pub fn drive(&self, call: &Call) -> Result {
        call.runtime().deadlock.during_run_of(self.pinned.driver(), || self.drive_patiently(call))
    }

    /// As [`Self::drive`], for a program that something unknown to gort may wake, and so is never deadlocked.
    pub fn drive_patiently(&self, call: &Call) -> Result {
        let result = self.as_driver(call, || self.pinned.drive(call));
        self.pinned.processor().flush_caches();
        result
    }

    /// Frees a loop that has no goroutines, and waits for those that they started on the workers.
    pub fn close(&self, call: &Call) -> Result {
        self.pinned.release(call);
        self.root.wait_as_run(call)
    }

    /// Runs `work` as user code. Then each of the loop's goroutines that it started or woke runs, in order and
    /// until it waits, ahead of the caller and of all others. If `work` waits, they are merely queued.
    /// Within another such call, those that the outer one has woken so far run too.
    ///
    /// The caller is one of the loop's goroutines, or its thread between drives.
    pub fn at_once<R>(&self, call: &Call, work: impl FnOnce() -> R) -> R {
        let (is_nested, generation) = (self.pinned.begin_gathering(call), fork::generation());
        let result = call.outside(work);
        if generation != fork::generation() {
            // The loop and its goroutines are the parent's.
            return result;
        }
        let Some(mut woken) = self.pinned.end_gathering(call) else { return result };
        let is_any = !woken.is_empty();
        let each = std::iter::from_fn(|| woken.pop_front());
        if Loop::current(call).is_some() {
            each.for_each(|goroutine| self.pinned.lend_thread(call, goroutine));
        } else if is_any {
            self.as_driver(call, || each.for_each(|goroutine| self.pinned.run_alone(call, goroutine)));
        }
        if is_nested {
            self.pinned.begin_gathering(call);
        }
        result
    }

    fn as_driver<R>(&self, call: &Call, work: impl FnOnce() -> R) -> R {
        handoff::as_plain_thread(call, || {
            let machine = call.machine();
            call.outside(|| machine.find_exceptions());
            let outer = machine.enter_loop(self.pinned);
            let result = self.signal_stack.use_during(work);
            machine.leave_loop(outer);
            result
        })
    }
}
