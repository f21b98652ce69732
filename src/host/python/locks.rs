//! Parks goroutines in `threading`'s locks, and so in all that is built on them.
//!
//! CPython's own locks must not fail, so only a wait inside a wrapped method of a lock is cancellable. The
//! method is told that it timed out, and its wrapper raises.

use super::api::api;
use super::class::{Method, slot};
use super::current::Current;
use super::object::{Owned, Py, import, integer};
use super::semaphores::{park, post};
use super::state::interpreter;
use super::{binding, wait};
use crate::hooks::{Parker, Redirect};
use crate::sched::{self, Call, Limit};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::{Error, Result};
use libc::{c_char, c_int, clockid_t, sem_t, timespec};
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How long a goroutine that is cancelled already waits for a lock: clean-up code takes locks too.
const GRACE: i64 = 20 * MILLISECOND;
/// How long a free-threaded interpreter's own mutex holds up the loop. The scheduler's calls to CPython take some
/// of those and cannot park, so they would wait for ever behind a goroutine of their own thread. And whoever stops
/// the world waits for that a millisecond at a time, and must not park, as no other goroutine could then run.
const PATIENCE: i64 = 250 * MILLISECOND;
const SLICE: i64 = 50 * MILLISECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LockCall {
    #[default]
    None,
    Uncancellable,
    Cancellable,
    Cancelled,
}

/// Holds the thread.
unsafe fn block(semaphore: *mut sem_t, duration: i64) -> bool {
    // SAFETY: the caller's semaphore.
    unsafe { libc::sem_timedwait(semaphore, &clock::timespec(clock::read(libc::CLOCK_REALTIME) + duration)) == 0 }
}

unsafe fn acquire(current: &Current, semaphore: *mut sem_t, timeout: i64) -> Result {
    let is_cancellable = current.lock_call.get() == LockCall::Cancellable
        && !current.state.get().is_some_and(|state| state.waits_for_interpreter());
    let is_own_mutex = current.lock_call.get() == LockCall::None && current.stack.contains(&(semaphore as usize));
    // SAFETY: the caller's semaphore.
    unsafe {
        if is_own_mutex && interpreter().is_free_threaded {
            if block(semaphore, timeout.clamp(0, PATIENCE)) {
                return Ok(());
            } else if timeout <= PATIENCE {
                return Err(Error::TIMEOUT);
            }
        }
        let was_cancelled = Call::enter().goroutine().check_cancelled().is_err();
        match (is_cancellable, was_cancelled) {
            (false, _) => park(semaphore, Limit::uncancellable(timeout)),
            (true, false) => park(semaphore, Limit::new(timeout)),
            (true, true) => park(semaphore, Limit::uncancellable(timeout.min(GRACE))).or(Err(Error::CANCELED)),
        }
    }
}

/// Other processes post without telling, so another thread waits.
unsafe fn acquire_shared(current: &Current, semaphore: *mut sem_t, timeout: i64) -> Result {
    let (deadline, mut must_succeed) = (Limit::new(timeout).deadline(), false);
    loop {
        let is_cancelled = Call::enter().goroutine().check_cancelled().is_err();
        if is_cancelled && !must_succeed {
            must_succeed = keeps_condition_whole(current, semaphore);
            must_succeed.then_some(()).ok_or(Error::CANCELED)?;
        }
        let (call, left) = (Call::enter_uncancellable(NEVER), deadline - clock::now());
        // SAFETY: the caller's semaphore.
        if sched::blocking(&call, || unsafe { block(semaphore, left.clamp(0, SLICE)) }) {
            return Ok(());
        } else if left <= SLICE {
            return Err(Error::TIMEOUT);
        }
    }
}

/// For a goroutine that has released the GIL.
#[cold]
fn keeps_condition_whole(current: &Current, semaphore: *mut sem_t) -> bool {
    let Some(state) = current.state.get().filter(|_| !current.is_owed_exception.get()) else { return false };
    let ask = || binding().keeps_condition_whole.call(&[*integer(semaphore as i64)?])?.to_integer();
    let mut answer = false;
    state.without_critical_sections(false, || {
        (api().PyEval_RestoreThread)(state);
        answer = ask().inspect_err(|_| (api().PyErr_Clear)()).is_ok_and(|answer| answer != 0);
        (api().PyEval_SaveThread)();
    });
    answer
}

/// Returns None to leave the wait to libc. Only libpython's own semaphores are sure to be posted through `post`.
unsafe fn wait_on(semaphore: *mut sem_t, is_python: bool, until: Option<(clockid_t, &timespec)>) -> Option<c_int> {
    // SAFETY: in glibc's semaphore, an int that says this follows the 64-bit value.
    let is_shared = unsafe { semaphore.cast::<c_int>().add(2).read() } != 0;
    let (current, parker) = (Current::get().filter(|_| is_python || is_shared)?, Parker::here().ok()?);
    let timeout = until.map_or(NEVER, |(clock, time)| clock::nanoseconds(time).saturating_sub(clock::read(clock)));
    // SAFETY: the caller's semaphore.
    let result = unsafe {
        if is_shared { acquire_shared(current, semaphore, timeout) } else { acquire(current, semaphore, timeout) }
    };
    let errno = match result {
        Ok(()) => return Some(0),
        Err(Error::TIMEOUT) => {
            // What the method waits for on its way out is CPython's own.
            if current.lock_call.get() == LockCall::Cancellable {
                current.lock_call.set(LockCall::Uncancellable);
            }
            libc::ETIMEDOUT
        }
        Err(Error::CANCELED) if is_shared => {
            parker.fail(Error::CANCELED);
            libc::ECANCELED
        }
        Err(Error::CANCELED) => {
            current.lock_call.set(LockCall::Cancelled);
            libc::ETIMEDOUT
        }
        Err(_) => return None,
    };
    // SAFETY: this is the thread's errno, and a loop's goroutine stays on its thread.
    unsafe { *libc::__errno_location() = errno };
    Some(-1)
}

unsafe extern "C" fn wait<const IS_PYTHON: bool>(semaphore: *mut sem_t) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { wait_on(semaphore, IS_PYTHON, None).unwrap_or_else(|| libc::sem_wait(semaphore)) }
}

unsafe extern "C" fn timed_wait<const IS_PYTHON: bool>(semaphore: *mut sem_t, time: &timespec) -> c_int {
    let until = Some((libc::CLOCK_REALTIME, time));
    // SAFETY: the caller's arguments.
    unsafe { wait_on(semaphore, IS_PYTHON, until).unwrap_or_else(|| libc::sem_timedwait(semaphore, time)) }
}

unsafe extern "C" fn clock_wait(semaphore: *mut sem_t, clock: clockid_t, time: &timespec) -> c_int {
    type ClockWait = unsafe extern "C" fn(*mut sem_t, clockid_t, &timespec) -> c_int;
    // SAFETY: the caller's arguments, and the function's type.
    unsafe {
        wait_on(semaphore, true, Some((clock, time)))
            .unwrap_or_else(|| CLOCK_WAIT.original::<ClockWait>()(semaphore, clock, time))
    }
}

/// Up to 3.12, CPython complains of a wait without a timeout that times out.
unsafe extern "C" fn complain(text: *const c_char) {
    if Current::get().is_none_or(|current| current.lock_call.get() != LockCall::Cancelled) {
        // SAFETY: the caller's text.
        unsafe { libc::perror(text) }
    }
}

/// A free-threaded interpreter gives its CPU away 40 times before it waits for a lock. That holds up the loop, which
/// may be where the holder is, and for a whole time slice each if the machine is busy.
unsafe extern "C" fn give_cpu_away() -> c_int {
    let is_in_lock = Current::get().is_some_and(|current| current.lock_call.get() != LockCall::None);
    // SAFETY: it has no preconditions.
    if is_in_lock && Current::may_park() { 0 } else { unsafe { libc::sched_yield() } }
}

static POST: Redirect = Redirect::new(c"sem_post", post as _);
static WAIT: Redirect = Redirect::new(c"sem_wait", wait::<true> as _);
static TIMED_WAIT: Redirect = Redirect::new(c"sem_timedwait", timed_wait::<true> as _);
static CLOCK_WAIT: Redirect = Redirect::new(c"sem_clockwait", clock_wait as _);
static COMPLAIN: Redirect = Redirect::new(c"perror", complain as _);
static YIELD: Redirect = Redirect::new(c"sched_yield", give_cpu_away as _);
static ANY_WAIT: Redirect = Redirect::new(c"sem_wait", wait::<false> as _);
static ANY_TIMED_WAIT: Redirect = Redirect::new(c"sem_timedwait", timed_wait::<false> as _);

/// For libpython.
pub static REDIRECTS: &[&Redirect] = &[&POST, &WAIT, &TIMED_WAIT, &CLOCK_WAIT, &COMPLAIN, &YIELD];
/// For all objects, as `multiprocessing`'s locks are in one of their own.
pub static SHARED_REDIRECTS: &[&Redirect] = &[&ANY_WAIT, &ANY_TIMED_WAIT];

/// No calling convention of a method has more arguments.
type AnyMethod = extern "C" fn(usize, usize, usize, usize, usize) -> Option<Owned>;

/// Each one's module, class and name, and whether it survives a wait that fails.
const WRAPPED: [(&CStr, &CStr, &CStr, bool); 7] = [
    (c"_thread", c"LockType", c"acquire", true),
    (c"_thread", c"LockType", c"acquire_lock", true),
    (c"_thread", c"LockType", c"__enter__", true),
    (c"_thread", c"RLock", c"acquire", true),
    (c"_thread", c"RLock", c"__enter__", true),
    (c"_queue", c"SimpleQueue", c"get", true),
    (c"_thread", c"_ThreadHandle", c"join", false),
];
const WRAPPERS: [AnyMethod; 7] =
    [wrapper::<0>, wrapper::<1>, wrapper::<2>, wrapper::<3>, wrapper::<4>, wrapper::<5>, wrapper::<6>];
static ORIGINALS: [AtomicUsize; 7] = [const { AtomicUsize::new(0) }; 7];

extern "C" fn wrapper<const INDEX: usize>(this: usize, a: usize, b: usize, c: usize, d: usize) -> Option<Owned> {
    // SAFETY: `wrap_methods` stored the method first.
    let original = unsafe { std::mem::transmute::<usize, AnyMethod>(ORIGINALS[INDEX].load(Ordering::Acquire)) };
    let Some(current) = Current::get() else { return original(this, a, b, c, d) };
    // Resuming a critical section waits too.
    let may_fail = WRAPPED[INDEX].3 && current.state.get().is_some_and(|state| !state.is_in_critical_section());
    let outer = current.lock_call.replace(if may_fail { LockCall::Cancellable } else { LockCall::Uncancellable });
    let result = original(this, a, b, c, d);
    let was_cancelled = current.lock_call.replace(outer) == LockCall::Cancelled;
    // From 3.13 the lock may have been handed over all the same.
    if was_cancelled
        && result.as_deref().is_none_or(|result| Some(*result) == (api().PyBool_FromLong)(0).as_deref().copied())
    {
        (api().PyErr_Clear)();
        // Its `with` block goes on to release the lock, whoever holds it.
        if binding().is_restoring_lock.call(&[]).and_then(|answer| answer.to_integer()).ok()? != 0 {
            current.lock_call.set(LockCall::Uncancellable);
            let result = original(this, a, b, c, d);
            current.lock_call.set(outer);
            return result;
        }
        wait::cancelled();
        return None;
    }
    result
}

pub fn wrap_methods() -> Py<()> {
    for (index, (module, class, name, _)) in WRAPPED.into_iter().enumerate() {
        let Ok(class) = import(module)?.get(class) else {
            (api().PyErr_Clear)();
            continue;
        };
        let mut method = (api().PyType_GetSlot)(*class, slot::METHODS).cast::<Method>();
        // SAFETY: the table is writable, and ends in an entry without a name.
        unsafe {
            while !(*method).name.is_null() && CStr::from_ptr((*method).name) != name {
                method = method.add(1);
            }
            if !(*method).name.is_null() && ORIGINALS[index].load(Ordering::Relaxed) == 0 {
                ORIGINALS[index].store((*method).function as usize, Ordering::Release);
                (&raw mut (*method).function).write_volatile(WRAPPERS[index] as *const ());
            }
        }
    }
    Ok(())
}
