//! Frees the lock of `threading`'s table of threads in a forked child, before CPython needs it.
//!
//! From 3.13, a goroutine that has asked for `threading.current_thread` leaves the table through a destructor, which takes
//! that lock. A child runs those of the goroutines that it has lost before any of Python's fork handlers, and one of
//! them may have held the lock. Taking it before the fork instead would cross the order of other modules' locks.

use super::class::{Method, method};
use super::object::{Slot, none};
use super::state::State;
use crate::sys::fork;
use std::sync::LazyLock;

static FREE_LOCK: LazyLock<Slot> = LazyLock::new(Slot::default);

extern "C" fn begin_child() {
    // C code may fork without a state, and then runs no destructors.
    if let Some(free_lock) = State::attached().and(FREE_LOCK.get()) {
        free_lock.call(&[]).map_or_else(|raised| raised.report(), drop);
    }
}

pub fn functions() -> Vec<Method> {
    vec![method!("call_first_in_child" "(builtin, /)", "Have a forked child free that lock so.", |_, given| {
        static ON_FORK: fork::Handlers = fork::Handlers::new(None, begin_child);
        FREE_LOCK.replace(Some(given.leading::<1>()?.0[0].own()));
        ON_FORK.register();
        Ok(none())
    })]
}
