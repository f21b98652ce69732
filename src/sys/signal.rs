//! Signal handlers that share their signal with the host, masks, and alternate stacks.

use super::{Result, mapping};
use once_cell::race::OnceBox;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};

pub type Handler = extern "C" fn(c_int, &libc::siginfo_t, &libc::ucontext_t);

/// A signal that gort handles first, and passes on to whatever handled it before.
pub struct Chained {
    number: c_int,
    previous: OnceBox<libc::sigaction>,
    /// Whether an earlier handler with `SA_RESETHAND` has had its one signal.
    is_spent: AtomicBool,
}

impl Chained {
    pub const fn new(number: c_int) -> Self {
        Self { number, previous: OnceBox::new(), is_spent: AtomicBool::new(false) }
    }

    /// Installs `handler`, which runs on the alternate stack with `blocked` blocked. A later call, as in a child, does
    /// so only if it finds the earlier handler in place: the fork may have come in the middle of this.
    pub fn install(&self, handler: Handler, blocked: Mask) {
        // SAFETY: all-zero actions are valid, and the handler has the `SA_SIGINFO` signature.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(self.number, null(), &mut action);
            if self.previous.get_or_init(|| Box::new(action)).sa_sigaction == action.sa_sigaction {
                self.is_spent.store(false, Ordering::Relaxed);
                action.sa_sigaction = handler as usize;
                action.sa_mask = blocked.0;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
                libc::sigaction(self.number, &action, null_mut());
            }
        }
    }

    /// Runs the earlier handler as the kernel would have. False if there was none.
    pub fn pass_on(&self, info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
        let Some(previous) = self.previous.get() else { return false };
        let is_spent = previous.sa_flags & libc::SA_RESETHAND != 0 && self.is_spent.swap(true, Ordering::Relaxed);
        if is_spent || matches!(previous.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
            return false;
        }
        // SAFETY: the masks are initialised. A handler without `SA_SIGINFO` ignores the further arguments.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &context.uc_sigmask, null_mut());
            let mut blocked = previous.sa_mask;
            if previous.sa_flags & libc::SA_NODEFER == 0 {
                libc::sigaddset(&mut blocked, self.number);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, null_mut());
            std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(self.number, info, context);
        }
        true
    }

    pub fn restore_default(&self) {
        // SAFETY: the default action is always valid.
        unsafe { libc::signal(self.number, libc::SIG_DFL) };
    }
}

/// A set of blocked signals.
#[derive(Clone, Copy)]
pub struct Mask(libc::sigset_t);

impl Mask {
    /// The signals that an instruction raises. Blocking one turns it into a silent kill.
    pub const FAULTS: [c_int; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

    pub fn asynchronous() -> Self {
        // SAFETY: `sigfillset` initialises the set.
        let all = unsafe {
            let mut set = zeroed();
            libc::sigfillset(&mut set);
            set
        };
        Self(all).without(&Self::FAULTS)
    }

    pub fn without(mut self, signals: &[c_int]) -> Self {
        for &signal in signals {
            // SAFETY: the set is initialised.
            unsafe { libc::sigdelset(&mut self.0, signal) };
        }
        self
    }

    /// Makes this the calling thread's mask, and returns the one before.
    pub fn apply(self) -> Self {
        let mut previous = self;
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, &mut previous.0) };
        previous
    }
}

/// A guarded stack for one thread's signal handlers.
pub struct AlternateStack(Range<usize>);

impl AlternateStack {
    const BYTES: usize = 256 << 10;

    pub fn new(guard_regions: bool) -> Result<Self> {
        let stack = Self(mapping::reserve(Self::BYTES + mapping::page_size())?);
        let guard = libc::iovec { iov_base: stack.0.start as *mut c_void, iov_len: mapping::page_size() };
        // SAFETY: the memory was reserved just now.
        unsafe { mapping::guard(&[guard], guard_regions) }?;
        Ok(stack)
    }

    /// Runs `work` with this as the calling thread's alternate stack.
    pub fn use_during<R>(&self, work: impl FnOnce() -> R) -> R {
        let ours = libc::stack_t {
            ss_sp: (self.0.start + mapping::page_size()) as *mut c_void,
            ss_flags: 0,
            ss_size: Self::BYTES,
        };
        let mut previous = ours;
        // SAFETY: the memory stays mapped until the earlier stack is back.
        unsafe { libc::sigaltstack(&ours, &mut previous) };
        let result = work();
        // SAFETY: restores what the kernel reported.
        unsafe { libc::sigaltstack(&previous, null_mut()) };
        result
    }
}

impl Drop for AlternateStack {
    fn drop(&mut self) {
        // SAFETY: no thread uses the stack outside `use_during`.
        unsafe { mapping::release(&self.0) }
    }
}
