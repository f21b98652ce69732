//! Clocks, in nanoseconds.

use super::tls;

/// A time that never comes, and a timeout that never passes.
pub const NEVER: i64 = i64::MAX;
pub const MICROSECOND: i64 = 1_000;
pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000_000_000;

/// The monotonic clock, or the virtual one of a thread that runs a simulation.
#[inline]
pub fn now() -> i64 {
    match tls::VIRTUAL_TIME.get() {
        0 => real_now(),
        time => time as i64,
    }
}

/// For times that the kernel or another thread will compare.
#[inline]
pub fn real_now() -> i64 {
    read(libc::CLOCK_MONOTONIC)
}

pub fn is_virtual() -> bool {
    tls::VIRTUAL_TIME.get() != 0
}

/// Sets what [`now`] gives on this thread. A time is not zero.
pub fn set_virtual(time: Option<i64>) {
    tls::VIRTUAL_TIME.set(time.unwrap_or(0) as usize);
}

/// Zero if the clock is gone, as a thread's is once it has ended.
#[inline]
pub fn read(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * SECOND + time.tv_nsec
}

pub fn nanoseconds(time: &libc::timespec) -> i64 {
    time.tv_sec.saturating_mul(SECOND).saturating_add(time.tv_nsec)
}

pub fn timespec(nanoseconds: i64) -> libc::timespec {
    libc::timespec { tv_sec: nanoseconds / SECOND, tv_nsec: nanoseconds % SECOND }
}

/// The setting of a timer that fires once.
pub fn one_shot(nanoseconds: i64) -> libc::itimerspec {
    libc::itimerspec { it_interval: timespec(0), it_value: timespec(nanoseconds.max(1)) }
}

/// Spins for about `duration`, and returns the time afterwards.
pub fn spin_for(duration: i64) -> i64 {
    let end = now() + duration;
    loop {
        std::hint::spin_loop();
        let time = now();
        if time >= end {
            return time;
        }
    }
}
