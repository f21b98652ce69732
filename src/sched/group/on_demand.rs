//! Handles that are made only when needed. Most of a loop's goroutines are never cancelled or waited for one by one,
//! and a handle costs more than the rest of their lives.
//!
//! A handle must stand between a goroutine and every group that it makes or enters, so that makes one too.

use super::{Group, Role};
use crate::sched::goroutine::Duty;
use crate::sched::{Call, Goroutine, Shared, Unstarted};
use crate::sys::{Error, Result};
use std::sync::atomic::Ordering;

impl Unstarted {
    /// Starts a loop's goroutine in `group`, or else the caller's. It gets a handle at its first [`Goroutine::handle`].
    #[inline(always)]
    pub fn start_without_handle(self, call: &Call, group: Option<&Group>) -> &'static Goroutine {
        let (machine, goroutine) = (call.machine(), self.0);
        let group = group.or(machine.current().scope.get()).expect("a loop's goroutines are in its root group");
        group.count_child_of(machine.current());
        self.join(machine, Some(group), Some(group), Duty::HandleOnDemand);
        self.launch(call, machine);
        goroutine
    }
}

impl Goroutine {
    /// It lasts until the goroutine ends. Only the thread of the goroutine's loop may call this.
    pub fn handle(&'static self, call: &Call) -> Result<&'static Group> {
        self.ensure_handle(call)?;
        self.counted_in.get().filter(|group| group.is_handle()).ok_or(Error::CLOSED)
    }

    /// For the goroutine itself: nothing cancels it from now on.
    pub fn shield_for_good(&'static self, call: &Call) -> Result {
        // A handle that was made later would take its cancellation over.
        self.ensure_handle(call).map(|()| self.set_cancelled_with(None))
    }

    #[inline(always)]
    pub(super) fn ensure_handle(&'static self, call: &Call) -> Result {
        if self.duty.get() == Duty::HandleOnDemand { self.make_handle(call) } else { Ok(()) }
    }

    #[inline(never)]
    fn make_handle(&'static self, call: &Call) -> Result {
        let parent = self.counted_in.get().ok_or(Error::CLOSED)?;
        parent.refuse_inherited()?;
        let handle = Group::new(Role::Handle, Some(parent), Some(parent))?;
        handle.goroutine_id.store(self.id(), Ordering::Relaxed);
        // The handle takes over one of the goroutine's credits, and is its own reference while it has a count.
        handle.owes_ending.store(true, Ordering::Relaxed);
        handle.credits.store(1, Ordering::Release);
        if let credits @ 2.. = self.credits.replace(1) {
            parent.uncount(call, credits - 1);
        }
        self.counted_in.set(Some(&handle));
        self.duty.set(Duty::Status);
        let was_member = self.is_member.get();
        self.set_cancelled_with(Some(&handle));
        if was_member {
            // It may be parked, and a canceller may have passed while it was nobody's member.
            self.join_members();
            if handle.status().is_err() {
                self.interrupt(call);
            }
        }
        Shared::into_raw(handle);
        Ok(())
    }
}
