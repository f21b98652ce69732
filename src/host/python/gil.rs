//! Swapping thread states without giving the GIL away.
//!
//! From 3.12, `PyThreadState_Swap` drops the GIL and takes it again. That is half the cost of a switch, and lets
//! one busy thread take a whole interval at every switch. The GIL is a flag under a mutex, and a swap is:
//!
//! ```text
//! drop:  lock(gil)  clear the flag  signal(waiters)  unlock(gil)
//! take:  lock(gil)  lock(turns)  set the flag  signal(droppers)  unlock(turns)  unlock(gil)
//! ```
//!
//! Here `gil` stays locked from the first step to the last, so no other thread sees the flag clear. `turns` only
//! orders changes of holder between threads, and is skipped. A swap that strays from these steps, as it does when
//! asked to drop the GIL, makes up for what it has skipped and goes on as usual.
//!
//! A waiting thread asks for the GIL only after an interval with no swap. So once one has waited an interval,
//! swaps are CPython's own until it is served.

use super::api::api;
use super::state::{State, interpreter};
use crate::hooks::Redirect;
use crate::sys::tls;
use libc::{c_int, pthread_cond_t, pthread_mutex_t, timespec};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicIsize, AtomicPtr, Ordering::Relaxed};

// The values of the thread's word.
const USUAL: usize = 0;
const HUNGRY: usize = 1;
const STARTING: usize = 2;
const DROPPING: usize = 3;
const DROPPED: usize = 4;
const TAKING: usize = 5;

pub static HUNGRY_THREADS: AtomicIsize = AtomicIsize::new(0);
/// Written only by the GIL's holder.
static GIL: AtomicPtr<pthread_mutex_t> = AtomicPtr::new(null_mut());
static WAITERS: AtomicPtr<pthread_cond_t> = AtomicPtr::new(null_mut());

/// The caller holds the GIL.
#[inline(always)]
pub fn swap(state: State) {
    let keeps_gil = interpreter().swap_drops_gil && HUNGRY_THREADS.load(Relaxed) == 0;
    if keeps_gil {
        tls::GIL.set(STARTING);
    }
    (api().PyThreadState_Swap)(state);
    if tls::GIL.get() == STARTING {
        tls::GIL.set(USUAL);
    }
}

// These replace libc's functions in libpython. They bypass gort's hooks too: a goroutine must not park halfway
// through taking the GIL.

unsafe extern "C" fn lock(mutex: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the caller's mutex, and those that this swap was given before.
    unsafe {
        match tls::GIL.get() {
            STARTING => {
                GIL.store(mutex, Relaxed);
                tls::GIL.set(DROPPING);
            }
            DROPPED if mutex == GIL.load(Relaxed) => {
                tls::GIL.set(TAKING);
                return 0;
            }
            DROPPED => {
                tls::GIL.set(USUAL);
                libc::pthread_cond_signal(WAITERS.load(Relaxed));
                libc::pthread_mutex_unlock(GIL.load(Relaxed));
            }
            TAKING => return 0,
            _ => {}
        }
        libc::pthread_mutex_lock(mutex)
    }
}

unsafe extern "C" fn unlock(mutex: *mut pthread_mutex_t) -> c_int {
    match tls::GIL.get() {
        USUAL => {}
        DROPPING => {
            tls::GIL.set(DROPPED);
            return 0;
        }
        TAKING if mutex != GIL.load(Relaxed) => return 0,
        step => {
            if step == HUNGRY {
                HUNGRY_THREADS.fetch_sub(1, Relaxed);
            }
            tls::GIL.set(USUAL);
        }
    }
    // SAFETY: the caller's mutex.
    unsafe { libc::pthread_mutex_unlock(mutex) }
}

unsafe extern "C" fn signal(condition: *mut pthread_cond_t) -> c_int {
    match tls::GIL.get() {
        DROPPING => WAITERS.store(condition, Relaxed),
        TAKING => {}
        // SAFETY: the caller's condition.
        _ => return unsafe { libc::pthread_cond_signal(condition) },
    }
    0
}

unsafe extern "C" fn timed_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, time: &timespec) -> c_int {
    // SAFETY: the caller's arguments.
    let status = unsafe { libc::pthread_cond_timedwait(condition, mutex, time) };
    if status == libc::ETIMEDOUT && tls::GIL.get() == USUAL {
        tls::GIL.set(HUNGRY);
        HUNGRY_THREADS.fetch_add(1, Relaxed);
    }
    status
}

static LOCK: Redirect = Redirect::new(c"pthread_mutex_lock", lock as _);
static UNLOCK: Redirect = Redirect::new(c"pthread_mutex_unlock", unlock as _);
static SIGNAL: Redirect = Redirect::new(c"pthread_cond_signal", signal as _);
static TIMED_WAIT: Redirect = Redirect::new(c"pthread_cond_timedwait", timed_wait as _);

pub static REDIRECTS: &[&Redirect] = &[&LOCK, &UNLOCK, &SIGNAL, &TIMED_WAIT];
