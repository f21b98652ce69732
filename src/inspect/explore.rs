//! Trying one seed after another, and naming the first that fails, even if it ends the process.

use crate::sched::{Call, lock_thread, seed_next_loop, unlock_thread};
use crate::sys::signal::{Chained, Mask};
use crate::sys::{Error, Result, fork, message};
use std::cell::Cell;
use std::ffi::c_int;
use std::ops::RangeInclusive;

thread_local! {
    /// A simulation stays on its thread, and so does whatever it ends the process with.
    static SEED: Cell<Option<u64>> = const { Cell::new(None) };
}

static ON_ABORT: Chained = Chained::new(libc::SIGABRT);
static ON_FAULT: Chained = Chained::new(libc::SIGSEGV);

/// Calls `passes`, which runs one loop, under the seeds from 1 to `count`, or under `GORT_SEED` alone. Returns the
/// first that fails. Call it from outside the runtime.
pub fn explore(count: u64, mut passes: impl FnMut() -> bool) -> Result<Option<u64>> {
    let seeds = seeds(count)?;
    watch_for_crashes();
    for seed in seeds {
        let is_passed = with_seed(seed, &mut || {
            SEED.set(Some(seed));
            let is_passed = passes();
            SEED.set(None);
            is_passed
        });
        if !is_passed? {
            blame(seed);
            return Ok(Some(seed));
        }
    }
    Ok(None)
}

/// Calls `run`, whose first loop is deterministic, on one thread. Call it from outside the runtime.
///
/// It is never inlined, so that `run` finds its thread-locals anew for each seed.
#[inline(never)]
pub fn with_seed<R>(seed: u64, run: &mut dyn FnMut() -> R) -> Result<R> {
    let call = Call::enter();
    lock_thread(&call)?;
    let result = seed_next_loop(&call, Some(seed)).map(|()| call.outside(run));
    seed_next_loop(&call, None).and(unlock_thread(&call)).and(result)
}

fn seeds(count: u64) -> Result<RangeInclusive<u64>> {
    let given = std::env::var_os("GORT_SEED").unwrap_or_default();
    match given.to_string_lossy().trim() {
        _ if count == 0 => Err(Error::INVALID),
        "" => Ok(1..=count),
        text => text.parse().map(|seed| seed..=seed).map_err(|_| {
            message::print(format_args!("GORT_SEED is {given:?}, but must be a whole number"));
            Error::INVALID
        }),
    }
}

fn blame(seed: u64) {
    message::print(format_args!("seed {seed} fails; replay it with GORT_SEED={seed}"));
}

fn watch_for_crashes() {
    extern "C" fn on_exit() {
        SEED.take().into_iter().for_each(blame);
    }
    extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, interrupted: &libc::ucontext_t) {
        on_exit();
        let handler = if signal == libc::SIGABRT { &ON_ABORT } else { &ON_FAULT };
        if !handler.pass_on(info, interrupted) {
            handler.restore_default();
            // SAFETY: raising a signal needs nothing.
            unsafe { libc::raise(signal) };
        }
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    fork::holds_off(|| {
        ONCE.call_once(|| {
            ON_ABORT.install(on_signal, Mask::asynchronous());
            ON_FAULT.install(on_signal, Mask::asynchronous());
            // SAFETY: the function stays mapped.
            unsafe { libc::atexit(on_exit) };
        })
    });
}
