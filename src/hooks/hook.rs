//! What every hook has in common: deciding whether it may park, and answering as libc does.

use super::notice;
use crate::sched::host::Host;
use crate::sched::{Call, Limit, Loop, Reason};
use crate::sys::Error;
use crate::sys::clock::{self, MILLISECOND, NEVER, SECOND};
use std::ffi::c_int;

/// Why a hook has no result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// It has done nothing, and libc is to have the call.
    Pass,
    Errno(c_int),
}

pub type Answer<T> = Result<T, Refusal>;

pub use Refusal::{Errno, Pass};

/// Declares hooks. Each body gives an [`Answer`]. A failure returns -1, or the value after `|`, and sets errno;
/// success leaves errno as it was. The originals are in the module `real`, and the list is `REDIRECTS`.
macro_rules! hooks {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(| $failure:expr)? => $body:expr;)*) => {
        #[allow(non_upper_case_globals)]
        mod redirects {
            use crate::hooks::Redirect;
            $(pub static $name: Redirect = Redirect::new(
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
                super::$name as *const (),
            );)*
        }

        pub static REDIRECTS: &[&crate::hooks::Redirect] = &[$(&redirects::$name),*];

        #[allow(dead_code, clippy::too_many_arguments)]
        pub mod real {
            #[allow(unused_imports)]
            use super::*;
            $(#[inline(always)]
            pub unsafe fn $name($($argument: $type),*) -> $result {
                // SAFETY: this is the function's type, and all originals are found before any hook can run.
                unsafe { redirects::$name.original::<unsafe extern "C" fn($($type),*) -> $result>()($($argument),*) }
            })*
        }

        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            use crate::hooks::hook::{Answer, Refusal, errno, set_errno};
            let before = errno();
            // SAFETY: the caller keeps the contract of libc's function, which is all that a body relies on.
            #[allow(unused_unsafe, clippy::redundant_closure_call, clippy::macro_metavars_in_unsafe)]
            let answer = (|| -> Answer<$result> { unsafe { $body } })();
            set_errno(if let Err(Refusal::Errno(errno)) = answer { errno } else { before });
            match answer {
                Ok(result) => result,
                // SAFETY: as above.
                Err(Refusal::Pass) => unsafe { real::$name($($argument),*) },
                Err(Refusal::Errno(_)) => hooks!(@failure $($failure)?),
            }
        })*
    };
    (@failure) => { -1 };
    (@failure $failure:expr) => { $failure };
}

pub(super) use hooks;

// A hook never changes thread, so errno's address may be kept.
#[inline(always)]
pub fn errno() -> c_int {
    // SAFETY: this is the thread's errno.
    unsafe { *libc::__errno_location() }
}

#[inline(always)]
pub fn set_errno(errno: c_int) {
    // SAFETY: this is the thread's errno.
    unsafe { *libc::__errno_location() = errno }
}

/// The answer of a function that fails with -1 and errno.
#[inline(always)]
pub fn checked<T: PartialEq + From<i8>>(returned: T) -> Answer<T> {
    if returned == T::from(-1) { Err(Errno(errno())) } else { Ok(returned) }
}

/// Proof that the caller is a goroutine of a pinned loop, at a place where its host allows a switch.
#[derive(Clone, Copy)]
pub struct Parker(&'static Loop);

impl Parker {
    #[inline(always)]
    pub fn here() -> Answer<Self> {
        let pinned = Loop::of_running_code().ok_or(Pass)?;
        if notice::must_stand_aside() || pinned.host().is_some_and(|host| !host.allows_switch()) {
            return Err(Pass);
        }
        notice::catch_up();
        Ok(Self(pinned))
    }

    #[inline(always)]
    pub fn host(self) -> Option<&'static dyn Host> {
        self.0.host()
    }

    pub fn pinned(self) -> &'static Loop {
        self.0
    }

    /// Runs a wait inside the runtime, unless the caller is cancelled. Give its result to [`Self::conclude`].
    #[inline(always)]
    pub fn enter<T>(wait: impl FnOnce(&Call) -> crate::sys::Result<T>) -> crate::sys::Result<T> {
        Call::enter_cancellable(NEVER).and_then(|call| wait(&call))
    }

    /// False if the wait's time ran out.
    pub fn conclude(self, waited: crate::sys::Result) -> Answer<bool> {
        match waited {
            Ok(()) => Ok(true),
            Err(Error::TIMEOUT) => Ok(false),
            Err(error) => Err(self.fail(error)),
        }
    }

    /// Runs `work` on another thread. A cancelled caller leaves it behind.
    pub fn offload<T: Send + 'static>(
        self,
        reason: &'static Reason,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Answer<T> {
        Self::enter(|call| crate::io::offload(call, reason, &mut Limit::new(NEVER), work))
            .map_err(|error| self.fail(error))
    }

    #[cold]
    pub fn fail(self, error: Error) -> Refusal {
        Errno(match error {
            Error::CANCELED => {
                let _call = Call::enter();
                self.host().inspect(|host| host.raise_cancellation());
                libc::ECANCELED
            }
            Error::CLOSED => libc::EBADF,
            Error::INVALID => libc::EINVAL,
            _ if (1..=libc::EHWPOISON).contains(&-error.code()) => -error.code(),
            _ => libc::ENOMEM,
        })
    }

    pub fn raise_misuse(self, text: &str) {
        let _call = Call::enter();
        if !self.host().is_some_and(|host| host.raise_misuse(text)) {
            crate::sys::message::print(format_args!("{text}"));
        }
    }

    pub fn yield_now(self) {
        crate::sched::yield_now(&Call::enter_uncancellable(NEVER));
    }
}

/// Pauses between tries at something that has no event. Each is a quarter longer than the last.
#[derive(Default)]
pub struct Backoff(i64);

impl Backoff {
    pub fn next_pause(&mut self) -> i64 {
        self.0 = (self.0 + self.0 / 4).clamp(MILLISECOND / 2, 20 * MILLISECOND);
        self.0
    }

    pub fn pause(&mut self, parker: Parker) -> Answer<()> {
        parker.conclude(Parker::enter(|call| crate::sched::sleep(call, self.next_pause()))).map(drop)
    }
}

/// Nanoseconds. An invalid time is left to libc, which has the error for it.
pub fn nanoseconds(time: &libc::timespec) -> Answer<i64> {
    if time.tv_sec < 0 || !(0..SECOND).contains(&time.tv_nsec) {
        return Err(Pass);
    }
    Ok(clock::nanoseconds(time))
}

pub fn time_left(limit: &mut Limit) -> i64 {
    (limit.deadline() - clock::now()).max(0)
}
