//! Keeps a fork from catching a thread that makes a state while it has none attached.
//!
//! Neither the GIL nor stopping the world holds such a thread. It takes locks of CPython's that a child needs at once, to
//! delete the states that it has lost.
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

pub fn between_forks<R>(work: impl FnOnce() -> R) -> R {
    if OWN_FORKS.get() == 0 { GATE.pass(work) } else { work() }
}

/// For a forked child.
pub fn forget() {
    GATE.reset();
    OWN_FORKS.set(0);
}

pub fn functions() -> Vec<Method> {
    vec![
        method!("before_fork" "()", "Keep other threads from making states.", |_, _| {
            OWN_FORKS.set(OWN_FORKS.get() + 1);
            // A maker may stop the world, or need the GIL for tracemalloc.
            without_gil(|| GATE.shut());
            Ok(none())
        }),
        method!("after_fork" "()", "Let them go on.", |_, _| {
            // The handlers may have been registered during this fork.
            if let Some(others) = OWN_FORKS.get().checked_sub(1) {
                OWN_FORKS.set(others);
                GATE.open();
            }
            Ok(none())
        }),
    ]
}
