//! The waking half of the seam. It never allocates, and so cannot fail.
//!
//! Wake only after releasing the object's lock: from then on the waiter may run, and free the object.

use super::goroutine::{Chain, Goroutine, LongChain};
use super::home::Home;
use super::{Call, trace};
use crate::sys::hint::aside;

/// A waiter that has been claimed and finished, and is owed its wake-up.
#[must_use]
pub struct Woken(pub(super) &'static Goroutine);

impl Woken {
    /// Runs it next on the caller's P, where what it was given is still in the cache.
    #[inline(always)]
    pub fn wake(self, call: &Call) {
        self.run_next(call, true);
    }

    /// For a caller that is about to park, and so leaves a thief nothing to take.
    #[inline(always)]
    pub(super) fn wake_in_callers_place(self, call: &Call) {
        self.run_next(call, false);
    }

    #[inline(always)]
    fn run_next(self, call: &Call, offers: bool) {
        let goroutine = self.0;
        match call.machine().processor.get() {
            Some(processor) if goroutine.sleeper.get().is_none() && processor.receives(call, goroutine) => {
                processor.push_next(goroutine);
                if offers {
                    processor.offer_woken();
                }
            }
            _ => {
                aside();
                wake_elsewhere(call, goroutine)
            }
        }
    }
}

#[inline(never)]
fn wake_elsewhere(call: &Call, goroutine: &'static Goroutine) {
    if trace::is_on() {
        trace::waking(call, goroutine);
    }
    match goroutine.sleeper.get() {
        Some(thread) => thread.bell.ring(),
        None => queue_last(call, goroutine.home(), Chain::of(goroutine)),
    }
}

fn queue_last(call: &Call, home: &Home, goroutines: Chain) {
    match call.machine().processor.get() {
        Some(processor) if std::ptr::eq(processor.home, home) => processor.push_last(goroutines),
        _ => call.runtime().started().expect("a goroutine exists").inject_woken(home, goroutines),
    }
}

/// Several wake-ups, gathered under a lock.
#[derive(Default)]
#[must_use]
pub struct Wakeups {
    /// The first goroutine's home. Most often all have the same, and are queued in one step.
    home: Option<&'static Home>,
    at_home: LongChain,
    elsewhere: Chain,
}

impl Wakeups {
    #[inline]
    pub fn add(&mut self, Woken(goroutine): Woken) {
        let is_at_home = goroutine.sleeper.get().is_none()
            && std::ptr::eq(*self.home.get_or_insert(goroutine.home()), goroutine.home());
        if is_at_home { self.at_home.push_back(goroutine) } else { self.elsewhere.push_back(goroutine) }
    }

    pub fn len(&self) -> usize {
        self.at_home.chain.len() + self.elsewhere.len()
    }

    /// Whether some of them may need a worker's P.
    pub(super) fn has_goroutines(&self) -> bool {
        self.home.is_some_and(|home| !home.is_pinned)
    }

    /// Queues them in order, behind what is runnable already.
    #[inline]
    pub fn wake(mut self, call: &Call) {
        if self.len() == 1
            && let Some(only) = self.at_home.chain.pop_front()
        {
            Woken(only).wake(call);
        } else if self.len() != 0 {
            self.queue(call);
            call.machine().processor.get().inspect(|processor| processor.offer_woken());
        }
    }

    /// As [`Self::wake`], but does not look for a thief to help the caller's P.
    pub(super) fn queue(mut self, call: &Call) {
        if trace::is_on() {
            self.at_home.chain.iter().for_each(|goroutine| trace::waking(call, goroutine));
        }
        if let Some(home) = self.home {
            queue_last(call, home, self.at_home.chain);
        }
        while let Some(goroutine) = self.elsewhere.pop_front() {
            wake_elsewhere(call, goroutine);
        }
    }
}
