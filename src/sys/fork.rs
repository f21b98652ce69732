//! The fork generation, by which a child tells its parent's state from its own, and holding a fork off.
//!
//! Work that passes a [`Gate`] counts itself and then looks for forkers; a forker does the reverse. Both are `SeqCst`,
//! so one sees the other and waits. A forker first lets such work go that waits already, as forks may overlap without end.

use super::clock::{self, MICROSECOND, SECOND};
use super::futex;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// Other libraries' fork handlers take locks, so either side may be waiting for the other. Neither waits for ever.
const PATIENCE: i64 = 5 * SECOND;

static GENERATION: AtomicU32 = AtomicU32::new(1);
static GATE: Gate = Gate::new();

thread_local! {
    /// The process that this thread is forking. The handlers of a library that was loaded earlier run within gort's,
    /// and may hold a fork off themselves.
    static FORKING: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Never zero, and higher in a child than in its parent.
#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.load(Ordering::Relaxed)
}

/// Fork handlers that are registered at first need. A race or a fork may register them twice, which they must bear.
pub struct Handlers {
    in_parent: Option<unsafe extern "C" fn()>,
    in_child: unsafe extern "C" fn(),
    are_registered: AtomicBool,
}

impl Handlers {
    pub const fn new(in_parent: Option<unsafe extern "C" fn()>, in_child: unsafe extern "C" fn()) -> Self {
        Self { in_parent, in_child, are_registered: AtomicBool::new(false) }
    }

    /// It may use libc's malloc.
    pub fn register(&self) {
        // The flag is set afterwards, as a fork may come in between.
        if !self.are_registered.load(Ordering::Acquire) {
            // SAFETY: the handlers stay mapped for good.
            unsafe { libc::pthread_atfork(None, self.in_parent, Some(self.in_child)) };
            self.are_registered.store(true, Ordering::Release);
        }
    }
}

/// False if patience ran out.
fn wait_for(is_ready: impl Fn() -> bool) -> bool {
    let until = clock::real_now() + PATIENCE;
    while !is_ready() {
        if clock::real_now() >= until {
            return false;
        }
        futex::nap(100 * MICROSECOND);
    }
    true
}

/// Keeps work and forks apart.
pub struct Gate {
    holders: AtomicU32,
    forkers: AtomicU32,
    kept_waiting: AtomicU32,
}

impl Gate {
    pub const fn new() -> Self {
        Self { holders: AtomicU32::new(0), forkers: AtomicU32::new(0), kept_waiting: AtomicU32::new(0) }
    }

    /// `waiting` is given the wait for the gate to open, if there is one. `work` may itself fork.
    pub fn pass<R>(&self, waiting: impl FnOnce(&dyn Fn()), work: impl FnOnce() -> R) -> R {
        self.holders.fetch_add(1, Ordering::SeqCst);
        if !self.is_open() {
            waiting(&|| self.wait_to_pass());
        }
        let entered_in = generation();
        let result = work();
        if entered_in == generation() {
            self.holders.fetch_sub(1, Ordering::SeqCst);
        }
        result
    }

    fn is_open(&self) -> bool {
        self.forkers.load(Ordering::SeqCst) == 0
    }

    /// The caller is counted before and after.
    fn wait_to_pass(&self) {
        self.kept_waiting.fetch_add(1, Ordering::Relaxed);
        let mut is_patient = true;
        while is_patient && !self.is_open() {
            self.holders.fetch_sub(1, Ordering::SeqCst);
            is_patient = wait_for(|| self.is_open());
            self.holders.fetch_add(1, Ordering::SeqCst);
        }
        self.kept_waiting.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn shut(&self) {
        wait_for(|| self.kept_waiting.load(Ordering::Relaxed) == 0);
        self.forkers.fetch_add(1, Ordering::SeqCst);
        wait_for(|| self.holders.load(Ordering::SeqCst) == 0);
    }

    pub fn open(&self) {
        self.forkers.fetch_sub(1, Ordering::SeqCst);
    }

    /// For a forked child.
    pub fn reset(&self) {
        [&self.holders, &self.forkers, &self.kept_waiting].iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }
}

/// For work whose locks or state a child could not recover, such as the loader's. Call it outside the runtime.
pub fn holds_off<R>(work: impl FnOnce() -> R) -> R {
    match FORKING.get() {
        Some(parent) if parent != std::process::id() => return work(),
        Some(_) => resume_parent(),
        None => return GATE.pass(|wait| wait(), work),
    }
    let result = GATE.pass(|wait| wait(), work);
    prepare();
    result
}

pub extern "C" fn prepare() {
    FORKING.set(Some(std::process::id()));
    GATE.shut();
}

pub extern "C" fn resume_parent() {
    GATE.open();
    FORKING.set(None);
}

/// Call first in a forked child, while it has one thread.
pub fn begin_child() {
    super::heap::recover_after_fork();
    GENERATION.fetch_add(1, Ordering::Relaxed);
    GATE.reset();
    FORKING.set(None);
}
