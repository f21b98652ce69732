//! pthread mutexes that a parked goroutine holds, as drivers do around a query. Blocking the thread on one
//! would keep its holder from ever running again.
//!
//! Any other mutex is left to libc: it guards something short, such as an allocator's state, in the middle of
//! which no other goroutine may run.

use super::hook::{Answer, Parker, Pass, hooks};
use crate::sched::{Call, Limit, Loop, Reason, Subject, Verdict, Wait, WaitQueue};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::per_process::PerProcess;
use libc::{c_int, pid_t, pthread_mutex_t};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicUsize};

/// A release may go unseen: inside `pthread_cond_wait`, or on another thread just as the waiter parks.
const RETRY_AFTER: i64 = 100 * MILLISECOND;

static WAITERS: AtomicUsize = AtomicUsize::new(0);

hooks! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int => {
        Loop::of_running_code().filter(|_| Fields::of(mutex).owner.load(Relaxed) != 0).ok_or(Pass)?;
        contend(mutex)
    };
    fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int => {
        if WAITERS.load(Relaxed) == 0 {
            return Err(Pass);
        }
        let status = real::pthread_mutex_unlock(mutex);
        wake_first(mutex as usize);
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

/// For each mutex's address, its queue and how many goroutines use that.
static QUEUES: PerProcess<BTreeMap<usize, (Box<WaitQueue>, usize)>> = PerProcess::new();

pub fn forget_waiters() {
    WAITERS.store(0, Relaxed);
}

#[cold]
unsafe fn contend(mutex: *mut pthread_mutex_t) -> Answer<c_int> {
    const TYPE: c_int = 3;
    // SAFETY: the caller passes a mutex.
    let (fields, thread) = unsafe { (Fields::of(mutex), libc::gettid()) };
    if fields.kind.load(Relaxed) & TYPE == libc::PTHREAD_MUTEX_RECURSIVE && fields.owner.load(Relaxed) == thread {
        return Err(Pass);
    }
    Parker::here()?;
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
        park(mutex as usize);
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
fn park(address: usize) {
    static REASON: Reason = Reason::internal("pthread_mutex_lock");
    let (call, mut limit) = (Call::enter_uncancellable(NEVER), Limit::uncancellable(RETRY_AFTER));
    let wait = Wait::open(&call, &REASON, &limit).on(Subject::Object(address));
    let waiter = wait.waiter(std::ptr::null_mut());
    WAITERS.fetch_add(1, SeqCst);
    QUEUES.with(|queues| {
        let (queue, users) = queues.entry(address).or_default();
        *users += 1;
        // SAFETY: the waiter stays in place until it is removed, below.
        unsafe { queue.push_back(&waiter) };
    });
    wait.park(&call, &mut limit);
    QUEUES.with(|queues| {
        let (queue, users) = queues.get_mut(&address).expect("it has a user");
        // SAFETY: it was pushed to this queue.
        unsafe { queue.remove(&waiter) };
        *users -= 1;
        if *users == 0 {
            queues.remove(&address);
        }
    });
    WAITERS.fetch_sub(1, Relaxed);
}

#[cold]
fn wake_first(address: usize) {
    let Some(call) = Call::enter_unless_inside() else { return };
    let first = QUEUES.with(|queues| Some(queues.get_mut(&address)?.0.claim_first()?.finish(Verdict::Retry)));
    if let Some(first) = first {
        first.wake(&call);
    }
}
