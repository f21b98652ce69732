//! Keeps daemon threads that run goroutines from harming the interpreter as it exits.
//!
//! CPython's exit takes every other thread's state away and clears it, and stops a thread for good when that next
//! attaches one. This is safe for a thread that only attaches and detaches a state that was made earlier. It is not
//! for one that is halfway through a *step*:
//!
//! - making a state: a late one is missed, and runs Python code while the interpreter is freed;
//! - writing to a detached state, which up to 3.13 may be freed;
//! - without a GIL, clearing and deleting one: the exit would clear it a second time, which crashes;
//! - without a GIL, either of those while it waits for one of CPython's mutexes: the thread can be handed the mutex
//!   and then stopped, and the exit needs that mutex too.
//!
//! So steps pass a gate, which closes after the last `atexit` handler. A thread counts itself and then looks at the
//! gate; the closer shuts it and then waits, detached, for the count. So no step overlaps the exit. A thread that
//! finds the gate shut detaches and stops, with its state whole. Holding a GIL keeps the exit out by itself.
//!
//! Without a GIL, any Python code may wait for such a mutex, and loops that pass objects to each other often do. So
//! a loop that is awake, and a thread in `blocking`, count as *busy* in the same way. A loop stops at its next switch,
//! where it waits for none. The closer gives up on code that runs on, which is then as any daemon thread's.

use super::api::api;
use super::fork_gate;
use super::state::{State, interpreter, without_gil};
use crate::hooks::Redirect;
use crate::sys::clock::{self, MILLISECOND, NEVER, SECOND};
use crate::sys::{fork, futex};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering};

/// Clearing a state runs destructors, which may wait for ever. A state is fit to be cleared again while they do.
const DESTRUCTOR_PATIENCE: i64 = 5 * SECOND;
const BUSY_PATIENCE: i64 = SECOND;

/// The thread that has shut the gate, or zero.
static CLOSER: AtomicU64 = AtomicU64::new(0);
/// Signed, as a destructor may fork and so end a step that the child has not counted.
static STEPS: AtomicIsize = AtomicIsize::new(0);
static DESTRUCTIONS: AtomicIsize = AtomicIsize::new(0);
static BUSY_THREADS: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
}

/// Where a thread would exit because the interpreter is going. A goroutine's stack cannot be unwound.
#[cold]
#[inline(never)]
pub fn hang() -> ! {
    loop {
        // SAFETY: it only sleeps.
        unsafe { libc::pause() };
    }
}

fn this_thread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Whether the caller's thread is the one that takes the interpreter down.
pub fn is_closer() -> bool {
    CLOSER.load(Ordering::Relaxed) == this_thread()
}

#[cold]
fn stop(is_attached: bool) -> ! {
    if is_attached {
        (api().PyEval_SaveThread)();
    }
    set_busy(false);
    hang()
}

/// For a loop at a switch.
#[inline(always)]
pub fn stop_if_closed() {
    if interpreter().is_free_threaded && CLOSER.load(Ordering::SeqCst) != 0 && !is_closer() {
        stop(State::attached().is_some());
    }
}

pub fn is_busy() -> bool {
    IS_BUSY.get()
}

/// Says whether the caller's thread may run Python code from now on, and returns what was said before.
pub fn set_busy(is_busy: bool) -> bool {
    let was_busy = IS_BUSY.replace(is_busy);
    if interpreter().is_free_threaded && is_busy != was_busy {
        BUSY_THREADS.fetch_add(if is_busy { 1 } else { -1 }, Ordering::SeqCst);
        if is_busy {
            stop_if_closed();
        }
    }
    was_busy
}

#[inline(always)]
fn pass_gate<R>(count: &AtomicIsize, is_attached: bool, work: impl FnOnce() -> R) -> R {
    count.fetch_add(1, Ordering::SeqCst);
    if CLOSER.load(Ordering::SeqCst) != 0 && !is_closer() {
        count.fetch_sub(1, Ordering::Release);
        stop(is_attached);
    }
    let result = work();
    count.fetch_sub(1, Ordering::Release);
    result
}

/// Runs `work`, which writes to a state and never detaches the caller's.
#[inline(always)]
pub fn write_to_state<R>(is_attached: bool, work: impl FnOnce() -> R) -> R {
    if is_attached { work() } else { pass_gate(&STEPS, false, work) }
}

#[inline(never)]
pub fn make_state(is_attached: bool) -> State {
    let make = || (api().PyThreadState_New)((api().PyInterpreterState_Main)());
    let state = match (is_attached, interpreter().is_free_threaded) {
        (true, false) => make(),
        (true, true) => pass_gate(&STEPS, true, make),
        (false, _) => pass_gate(&STEPS, false, || fork_gate::between_forks(false, make)),
    };
    state.unwrap_or_else(|| crate::sys::message::abort(format_args!("no memory for a thread state")))
}

/// Runs `work`, which clears and deletes the attached state.
pub fn destroy_state(work: impl FnOnce()) {
    if interpreter().is_free_threaded {
        fork_gate::between_forks(true, || pass_gate(&DESTRUCTIONS, true, work));
    } else {
        work();
    }
}

pub fn close_gate() {
    CLOSER.store(this_thread(), Ordering::SeqCst);
    let drain = |count: &AtomicIsize, deadline: i64| {
        while count.load(Ordering::SeqCst) > 0 && clock::real_now() < deadline {
            futex::nap(MILLISECOND);
        }
    };
    set_busy(false);
    if [&BUSY_THREADS, &STEPS, &DESTRUCTIONS].iter().any(|count| count.load(Ordering::SeqCst) > 0) {
        without_gil(|| {
            drain(&BUSY_THREADS, clock::real_now() + BUSY_PATIENCE);
            drain(&STEPS, NEVER);
            drain(&DESTRUCTIONS, clock::real_now() + DESTRUCTOR_PATIENCE);
        });
    }
    if interpreter().minor_version <= 13 && !interpreter().is_free_threaded {
        keep_states_allocated();
    }
}

/// Up to 3.13, attaching a state looks for the exit and then reads the state, which the exit may free in between.
/// Later versions leave its memory to its thread, and so does this.
fn keep_states_allocated() {
    type Free = extern "C" fn(usize, usize);
    /// `PyMemAllocatorEx`: a context, three functions that allocate, and this.
    #[repr(C)]
    struct Allocator([usize; 4], Option<Free>);
    const RAW_DOMAIN: libc::c_int = 0;
    static KEPT: OnceLock<(Vec<usize>, Option<Free>)> = OnceLock::new();

    extern "C" fn free(context: usize, block: usize) {
        if let Some((states, Some(free))) = KEPT.get()
            && states.binary_search(&block).is_err()
        {
            free(context, block);
        }
    }

    let first = (api().PyInterpreterState_ThreadHead)((api().PyInterpreterState_Main)());
    let all = std::iter::successors(first, |&state| (api().PyThreadState_Next)(state));
    let others = all.filter(|&state| Some(state) != State::attached());
    let mut states: Vec<_> = others.map(|state| state.address() as usize).collect();
    states.sort_unstable();
    let mut allocator = Allocator([0; 4], None);
    (api().PyMem_GetAllocator)(RAW_DOMAIN, (&raw mut allocator).cast());
    // Other threads may be allocating, so only the one word changes.
    if !states.is_empty() && KEPT.set((states, allocator.1.replace(free))).is_ok() {
        (api().PyMem_SetAllocator)(RAW_DOMAIN, (&raw mut allocator).cast());
    }
}

/// The threads that were counted are not in a child.
pub fn watch_forks() {
    extern "C" fn begin_child() {
        [&BUSY_THREADS, &STEPS, &DESTRUCTIONS, &super::gil::HUNGRY_THREADS]
            .iter()
            .for_each(|count| count.store(0, Ordering::Relaxed));
        IS_BUSY.set(false);
        fork_gate::forget();
        if !is_closer() {
            CLOSER.store(0, Ordering::Relaxed);
        }
    }
    static ON_FORK: fork::Handlers = fork::Handlers::new(None, begin_child);
    ON_FORK.register();
}

/// Up to 3.14, a callback from C finds its thread's state under a key that the exit deletes, and would then make one
/// in an interpreter that is gone. While the key lasts, it attaches the old state and so is stopped.
unsafe extern "C" fn delete_key(key: libc::pthread_key_t) -> libc::c_int {
    // SAFETY: the caller's key.
    if is_closer() { 0 } else { unsafe { libc::pthread_key_delete(key) } }
}

static DELETE_KEY: Redirect = Redirect::new(c"pthread_key_delete", delete_key as _);

/// For libpython.
pub static REDIRECTS: &[&Redirect] = &[&DELETE_KEY];
