//! Keeps a fork from catching another thread halfway through making or deleting a state.
//!
//! A child at once deletes the states that it has lost, under locks of CPython's. Neither the GIL nor stopping the world
//! keeps a thread from those while it has no state attached. And without a GIL, one that clears its state may be stopped
//! with such a lock handed to it, or with the state unfit to be cleared again.
//!
//! The gate shuts in one of Python's fork handlers, as by the time of libc's the forker holds a lock that makers need.

use super::class::{Method, method};
use super::object::none;
use super::state::without_gil;
use crate::sys::fork;
use std::cell::Cell;

static GATE: fork::Gate = fork::Gate::new();

thread_local! {
    /// A goroutine may park between the handlers and its fork, which cannot then come while another runs here.
    static OWN_FORKS: Cell<u32> = const { Cell::new(0) };
}

pub fn between_forks<R>(is_attached: bool, work: impl FnOnce() -> R) -> R {
    let waiting = |wait: &dyn Fn()| if is_attached { without_gil(wait) } else { wait() };
    if OWN_FORKS.get() == 0 { GATE.pass(waiting, work) } else { work() }
}

/// For a forked child.
pub fn forget() {
    GATE.reset();
    OWN_FORKS.set(0);
}

pub fn functions() -> Vec<Method> {
    vec![
        method!("before_fork" "()", "Keep other threads from making or deleting states.", |_, _| {
            if OWN_FORKS.replace(OWN_FORKS.get() + 1) == 0 {
                // A maker may stop the world, or need the GIL for tracemalloc.
                without_gil(|| GATE.shut());
            }
            Ok(none())
        }),
        method!("after_fork" "()", "Let them go on.", |_, _| {
            // The handlers may have been registered during this fork.
            if OWN_FORKS.replace(OWN_FORKS.get().saturating_sub(1)) == 1 {
                GATE.open();
            }
            Ok(none())
        }),
    ]
}
