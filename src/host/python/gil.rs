//! When a loop gives the GIL away: not at every swap of thread states, but always to a thread that has waited.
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
//! A waiting thread asks for the GIL only after an interval with no swap and no drop. A loop may never leave it one,
//! and takes the GIL back long before a woken thread can run. So a thread that has waited an interval in all is
//! *hungry*. While one is, swaps are CPython's own, and a loop that drops the GIL waits for a waiter to take it. But a
//! loop that had to wait first has an interval to itself, as two computing threads always leave one hungry.
//! A thread becomes hungry, and stops being so, under `gil`.

use super::api::api;
use super::exit;
use super::state::{State, interpreter};
use crate::hooks::Redirect;
use crate::sys::clock::{self, MICROSECOND, MILLISECOND};
use crate::sys::{futex, tls};
use libc::{c_int, pthread_cond_t, pthread_mutex_t, timespec};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, AtomicIsize, AtomicPtr, AtomicU32, Ordering::Relaxed};

/// How long a loop waits for that. A thread that never waited may get the GIL first, and keep it until the loop acts.
const HANDOVER_PATIENCE: i64 = MILLISECOND;

// The values of the thread's word.
const USUAL: usize = 0;
const HUNGRY: usize = 1;
const STARTING: usize = 2;
const DROPPING: usize = 3;
const DROPPED: usize = 4;
const TAKING: usize = 5;
const WAITING: usize = 6;
const HANDING_OVER: usize = 7;

thread_local! {
    /// When the thread's last wait for the GIL began, or else ended.
    static SINCE: Cell<i64> = const { Cell::new(0) };
}

/// `sys.getswitchinterval`, as the latest waiter found it.
static INTERVAL: AtomicI64 = AtomicI64::new(0);
pub static HUNGRY_THREADS: AtomicIsize = AtomicIsize::new(0);
/// Where a hungry thread last waited. A subinterpreter may have a GIL of its own.
static HUNGRY_FOR: AtomicPtr<pthread_cond_t> = AtomicPtr::new(null_mut());
/// Counts the waits for a GIL that have ended.
static SERVED: AtomicU32 = AtomicU32::new(0);
/// Written only by the GIL's holder.
static GIL: AtomicPtr<pthread_mutex_t> = AtomicPtr::new(null_mut());
static WAITERS: AtomicPtr<pthread_cond_t> = AtomicPtr::new(null_mut());

#[cold]
fn interval_has_passed() -> bool {
    clock::real_now() - SINCE.get() >= INTERVAL.load(Relaxed)
}

#[inline(always)]
fn owes_gil() -> bool {
    HUNGRY_THREADS.load(Relaxed) != 0 && interval_has_passed()
}

/// The caller holds the GIL.
#[inline(always)]
pub fn swap(state: State) {
    let keeps_gil = interpreter().swap_drops_gil && !owes_gil();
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
        // SAFETY: the caller's mutex.
        HANDING_OVER => return unsafe { hand_over(mutex) },
        step @ (WAITING | HUNGRY) => {
            HUNGRY_THREADS.fetch_sub(isize::from(step == HUNGRY), Relaxed);
            SERVED.fetch_add(1, Relaxed);
            SINCE.set(clock::real_now());
            tls::GIL.set(USUAL);
        }
        _ => tls::GIL.set(USUAL),
    }
    // SAFETY: the caller's mutex.
    unsafe { libc::pthread_mutex_unlock(mutex) }
}

/// The last step of a drop. To CPython, the thread only happens not to run for a while after it.
#[cold]
unsafe fn hand_over(mutex: *mut pthread_mutex_t) -> c_int {
    tls::GIL.set(USUAL);
    let (served, deadline) = (SERVED.load(Relaxed), clock::real_now() + HANDOVER_PATIENCE);
    // SAFETY: the caller's mutex.
    let status = unsafe { libc::pthread_mutex_unlock(mutex) };
    while SERVED.load(Relaxed) == served && clock::real_now() < deadline {
        futex::nap(20 * MICROSECOND);
    }
    status
}

unsafe extern "C" fn signal(condition: *mut pthread_cond_t) -> c_int {
    match tls::GIL.get() {
        DROPPING => {
            WAITERS.store(condition, Relaxed);
            return 0;
        }
        TAKING => return 0,
        USUAL if owes_gil() && condition == HUNGRY_FOR.load(Relaxed) && exit::is_busy() => {
            tls::GIL.set(HANDING_OVER);
        }
        _ => {}
    }
    // SAFETY: the caller's condition.
    unsafe { libc::pthread_cond_signal(condition) }
}

/// `time` is an interval from now, on the monotonic clock.
unsafe extern "C" fn timed_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, time: &timespec) -> c_int {
    if tls::GIL.get() == USUAL {
        tls::GIL.set(WAITING);
        SINCE.set(clock::real_now());
        INTERVAL.store(clock::nanoseconds(time) - SINCE.get(), Relaxed);
    } else if tls::GIL.get() == WAITING && interval_has_passed() {
        tls::GIL.set(HUNGRY);
        HUNGRY_THREADS.fetch_add(1, Relaxed);
    }
    if tls::GIL.get() == HUNGRY {
        HUNGRY_FOR.store(condition, Relaxed);
    }
    // SAFETY: the caller's arguments.
    unsafe { libc::pthread_cond_timedwait(condition, mutex, time) }
}

static LOCK: Redirect = Redirect::new(c"pthread_mutex_lock", lock as _);
static UNLOCK: Redirect = Redirect::new(c"pthread_mutex_unlock", unlock as _);
static SIGNAL: Redirect = Redirect::new(c"pthread_cond_signal", signal as _);
static TIMED_WAIT: Redirect = Redirect::new(c"pthread_cond_timedwait", timed_wait as _);

pub static REDIRECTS: &[&Redirect] = &[&LOCK, &UNLOCK, &SIGNAL, &TIMED_WAIT];
