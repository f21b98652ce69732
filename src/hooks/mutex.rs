//! pthread mutexes that a parked goroutine holds, as drivers do around a query. Blocking the thread on one
//! would keep its holder from ever running again.
//!
//! Any other mutex is left to libc: it guards something short, such as an allocator's state, in the middle of
//! which no other goroutine may run.

use super::hook::{Answer, Parker, Pass, hooks};
use super::line::{Lines, Place, Thing};
use crate::sched::{Call, Limit, Loop, Reason, Subject};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::per_process::PerProcess;
use libc::{c_int, pid_t, pthread_mutex_t};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// A release may go unseen: inside `pthread_cond_wait`, or on another thread just as the waiter parks.
const RETRY_AFTER: i64 = 100 * MILLISECOND;

pub static LINES: Lines = Lines::new();

hooks! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int => {
        Loop::of_running_code().filter(|_| Fields::of(mutex).owner.load(Relaxed) != 0 || !LINES.are_empty()).ok_or(Pass)?;
        contend(mutex)
    };
    fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int => {
        if LINES.are_empty() {
            return Err(Pass);
        }
        let status = real::pthread_mutex_unlock(mutex);
        Call::enter_unless_inside().inspect(|call| LINES.wake_firsts(call, thing(mutex)));
        Ok(status)
    };
}

/// The start of glibc's mutex, which its static initialisers make part of the ABI.
#[repr(C)]
struct Fields {
    _lock_and_count: [AtomicI32; 2],
    owner: AtomicI32,
    _users: AtomicI32,
    kind: AtomicI32,
}

impl Fields {
    unsafe fn of<'a>(mutex: *mut pthread_mutex_t) -> &'a Self {
        // SAFETY: the caller passes a mutex.
        unsafe { &*mutex.cast() }
    }
}

fn thing(mutex: *mut pthread_mutex_t) -> Thing {
    [mutex as u64, 0]
}

#[cold]
unsafe fn contend(mutex: *mut pthread_mutex_t) -> Answer<c_int> {
    const TYPE: c_int = 3;
    // SAFETY: the caller passes a mutex.
    let fields = unsafe { Fields::of(mutex) };
    let is_behind = LINES.has_neighbour(Loop::of_running_code().ok_or(Pass)?, thing(mutex));
    if !is_behind && fields.owner.load(Relaxed) == 0 {
        return Err(Pass);
    }
    // SAFETY: it has no preconditions.
    let thread = unsafe { libc::gettid() };
    if fields.kind.load(Relaxed) & TYPE == libc::PTHREAD_MUTEX_RECURSIVE && fields.owner.load(Relaxed) == thread {
        return Err(Pass);
    }
    let pinned = Parker::here()?.pinned();
    let mut place = is_behind.then(|| LINES.join(pinned, thing(mutex))).inspect(|place| park(place, mutex));
    loop {
        let owner = fields.owner.load(Relaxed);
        if owner != thread {
            let other = other_loop(owner).ok_or(Pass)?;
            let (turn, soon) = (other.turn(), clock::timespec(clock::read(libc::CLOCK_REALTIME) + MILLISECOND));
            // SAFETY: as above.
            let attempt = || unsafe { libc::pthread_mutex_timedlock(mutex, &soon) };
            let (status, is_in_cycle) = blocked_by(thread, owner, attempt);
            if status != libc::ETIMEDOUT {
                return Ok(status);
            }
            // A loop that has switched or gone idle, and still holds the mutex, has parked its holder.
            if fields.owner.load(Relaxed) != owner || turn.is_some() && other.turn() == turn && !is_in_cycle {
                continue;
            }
        }
        park(place.get_or_insert_with(|| LINES.join(pinned, thing(mutex))), mutex);
    }
}

/// Runs `attempt`, and says whether the owner was by then blocked in turn by the caller, perhaps through others.
/// Such loops would never switch, and the goroutines that hold their mutexes are parked.
fn blocked_by(thread: pid_t, owner: pid_t, attempt: impl FnOnce() -> c_int) -> (c_int, bool) {
    static OWNERS: PerProcess<BTreeMap<pid_t, pid_t>> = PerProcess::new();
    Call::reenter(|_| OWNERS.with(|owners| owners.insert(thread, owner)));
    let status = attempt();
    let is_in_cycle = |owners: &mut BTreeMap<pid_t, pid_t>| {
        owners.remove(&thread);
        let chain = std::iter::successors(Some(owner), |blocked| owners.get(blocked).copied());
        chain.take(owners.len() + 1).any(|each| each == thread)
    };
    (status, Call::reenter(|_| OWNERS.with(is_in_cycle)))
}

fn other_loop(thread: pid_t) -> Option<&'static Loop> {
    (thread != 0).then(|| Loop::on_thread(&Call::enter(), thread))?
}

/// Callers do not check `pthread_mutex_lock` for errors, so it cannot be cancelled.
fn park(place: &Place, mutex: *mut pthread_mutex_t) {
    static REASON: Reason = Reason::internal("pthread_mutex_lock");
    let (call, mut limit) = (Call::enter_uncancellable(NEVER), Limit::uncancellable(RETRY_AFTER));
    let _ = place.wait(&call, &REASON, Subject::Object(mutex as usize), &mut limit);
}
