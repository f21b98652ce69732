//! Catching signals for later, and giving them back to the host.
//!
//! The handler only sets a bit and rings a bell, and then calls the host's handler. A forked child has nobody to
//! hear the bell, so it gets the host's actions back, even for a signal that arrives before its fork handlers run.

use super::error::syscall;
use super::futex::Bell;
use super::signal::Handler;
use super::{Result, fork, heap};
use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering};

/// Signals are numbered from 1 to this.
pub const LAST_SIGNAL: c_int = 64;

static TRAP: AtomicPtr<Trap> = AtomicPtr::new(null_mut());

/// A set of signals.
pub fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

pub fn signals_in(set: u64) -> impl Iterator<Item = c_int> {
    (1..=LAST_SIGNAL).filter(move |&signal| set & bit(signal) != 0)
}

pub struct Trap {
    pub bell: Bell,
    process: libc::pid_t,
    caught: AtomicU64,
    pending: AtomicU64,
    hosts: [HostAction; LAST_SIGNAL as usize],
}

struct HostAction {
    /// Changes only while the signal is not caught.
    action: UnsafeCell<libc::sigaction>,
    /// The action's function, which the handler reads.
    function: AtomicUsize,
    runs_once: AtomicBool,
}

// SAFETY: one thread at a time calls `catch` and `release`.
unsafe impl Sync for Trap {}

impl Trap {
    /// Makes the process's trap, in place of a parent's. It must not have one.
    pub fn new() -> Result<&'static Self> {
        // SAFETY: all zeros are valid for every field.
        let trap = Box::leak(heap::try_box(unsafe { Self { process: libc::getpid(), ..zeroed() } })?);
        TRAP.store(trap, Ordering::Release);
        Ok(trap)
    }

    /// Call before catching anything. It may use libc's malloc.
    pub fn watch_forks() {
        static ON_FORK: fork::Handlers = fork::Handlers::new(None, release_in_child);
        ON_FORK.register();
    }

    fn host(&self, signal: c_int) -> &HostAction {
        &self.hosts[signal as usize - 1]
    }

    pub fn caught(&self) -> u64 {
        self.caught.load(Ordering::Acquire)
    }

    pub fn take_pending(&self) -> u64 {
        self.pending.swap(0, Ordering::AcqRel)
    }

    /// Whether the host had a handler of its own, or was ignoring the signal.
    pub fn host_handles(&self, signal: c_int) -> bool {
        self.host(signal).function.load(Ordering::Relaxed) != libc::SIG_DFL
    }

    /// # Safety
    /// No other thread is in `catch` or `release`.
    pub unsafe fn catch(&self, signal: c_int) -> Result {
        if self.caught() & bit(signal) != 0 {
            return Ok(());
        }
        // A handler that was running during an earlier release may have left its bit.
        self.pending.fetch_and(self.caught(), Ordering::AcqRel);
        let host = self.host(signal);
        // SAFETY: the caller's promise, and the handler has the `SA_SIGINFO` signature.
        unsafe {
            syscall(libc::sigaction(signal, null(), host.action.get()))?;
            let mut action = *host.action.get();
            // A host that saved our action and put it back must not have it chained to itself.
            let function = Some(action.sa_sigaction).filter(|&function| function != handler()).unwrap_or(libc::SIG_DFL);
            host.function.store(function, Ordering::Relaxed);
            host.runs_once.store(is_function(function) && action.sa_flags & libc::SA_RESETHAND != 0, Ordering::Relaxed);
            // The host's handler keeps its mask, and its choice of whether system calls are interrupted.
            let flags = if is_function(function) { action.sa_flags } else { libc::SA_RESTART };
            action.sa_flags = flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
            action.sa_sigaction = handler();
            self.caught.fetch_or(bit(signal), Ordering::AcqRel);
            syscall(libc::sigaction(signal, &action, null_mut()))
                .map(drop)
                .inspect_err(|_| _ = self.caught.fetch_and(!bit(signal), Ordering::AcqRel))
        }
    }

    /// # Safety
    /// As for [`Self::catch`].
    pub unsafe fn release(&self, signal: c_int) {
        self.restore(signal);
        self.caught.fetch_and(!bit(signal), Ordering::AcqRel);
    }

    /// Puts the host's action back, unless the host has set another since. Says whether it did.
    fn restore(&self, signal: c_int) -> bool {
        let host = self.host(signal);
        // SAFETY: the saved action is what the kernel reported, and stays the same while the signal is caught.
        unsafe {
            let mut present: libc::sigaction = zeroed();
            libc::sigaction(signal, null(), &mut present);
            let action = libc::sigaction { sa_sigaction: host.function.load(Ordering::Relaxed), ..*host.action.get() };
            present.sa_sigaction == handler() && libc::sigaction(signal, &action, null_mut()) == 0
        }
    }
}

fn is_function(action: usize) -> bool {
    !matches!(action, libc::SIG_DFL | libc::SIG_IGN)
}

fn handler() -> usize {
    on_signal as Handler as usize
}

fn trap() -> Option<&'static Trap> {
    // SAFETY: the pointer is null or leaked.
    unsafe { TRAP.load(Ordering::Acquire).as_ref() }
}

extern "C" fn release_in_child() {
    let Some(trap) = trap() else { return };
    // SAFETY: the child has one thread.
    signals_in(trap.caught()).for_each(|signal| unsafe { trap.release(signal) });
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    let Some(trap) = trap() else { return };
    let host = trap.host(signal);
    // SAFETY: `getpid` and `raise` need nothing. A handler without `SA_SIGINFO` ignores the further arguments.
    unsafe {
        if libc::getpid() == trap.process {
            trap.pending.fetch_or(bit(signal), Ordering::AcqRel);
            trap.bell.ring();
        } else if trap.restore(signal) {
            libc::raise(signal);
            return;
        }
        let function = match host.runs_once.load(Ordering::Relaxed) {
            true => host.function.swap(libc::SIG_DFL, Ordering::Relaxed),
            false => host.function.load(Ordering::Relaxed),
        };
        if is_function(function) {
            std::mem::transmute::<usize, Handler>(function)(signal, info, context);
        }
    }
}
