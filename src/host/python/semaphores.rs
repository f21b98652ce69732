//! Parks goroutines on libpython's semaphores.
//!
//! CPython waits for every lock on a POSIX semaphore. A goroutine waits instead on a channel that stands for the
//! semaphore: it registers, tries the semaphore, and receives; a post raises the semaphore, and then looks for
//! a registration. So one sees the other.
//!
//! A goroutine that is woken runs only once the poster has parked, which may have taken the lock again by then, every
//! time. So one that has lost becomes an *heir*: the next post takes the semaphore on its behalf. Under the table's lock,
//! a goroutine tries the semaphore and counts itself an heir, and a post tries it and uncounts one, which it then tells.

use crate::sched::{Call, Limit, Shared};
use crate::sync::Channel;
use crate::sys::Result;
use crate::sys::clock::{MILLISECOND, NEVER};
use crate::sys::per_process::PerProcess;
use libc::{c_int, sem_t};
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::atomic::{AtomicU32, Ordering, fence};

struct Waiters {
    /// Heirs included.
    count: usize,
    posts: Shared<Channel>,
    /// Those for whom the semaphore has yet to be taken.
    heirs: usize,
    bequests: Option<Shared<Channel>>,
}

/// By their semaphore's address.
type Waits = BTreeMap<usize, Waiters>;

/// Counts waiters by their semaphore's address, so that most posts need not look in the table.
fn waiters_near(semaphore: *mut sem_t) -> &'static AtomicU32 {
    static COUNTS: [AtomicU32; 1021] = [const { AtomicU32::new(0) }; 1021];
    &COUNTS[semaphore as usize % COUNTS.len()]
}

fn with_waits<R>(_call: &Call, work: impl FnOnce(&mut Waits) -> R) -> R {
    static WAITS: PerProcess<Waits> = PerProcess::new();
    WAITS.with(work)
}

pub unsafe extern "C" fn post(semaphore: *mut sem_t) -> c_int {
    // SAFETY: the caller's semaphore.
    let status = unsafe { libc::sem_post(semaphore) };
    fence(Ordering::SeqCst);
    if waiters_near(semaphore).load(Ordering::Relaxed) != 0 {
        // Swapping thread states may unlock a mutex.
        Call::reenter(|call| {
            let channel = with_waits(call, |waits| {
                let waiters = waits.get_mut(&(semaphore as usize))?;
                // SAFETY: an heir still waits on it.
                let is_bequest = waiters.heirs != 0 && unsafe { libc::sem_trywait(semaphore) } == 0;
                waiters.heirs -= usize::from(is_bequest);
                Some(Shared::of(&**waiters.bequests.as_ref().filter(|_| is_bequest).unwrap_or(&waiters.posts)))
            });
            // SAFETY: the elements have no size.
            channel.inspect(|channel| _ = unsafe { channel.send(call, std::ptr::null(), 0) });
        });
    }
    status
}

fn receive(call: &Call, channel: &Channel, limit: &mut Limit) -> Result {
    // SAFETY: the element is discarded.
    unsafe { channel.receive_within(call, std::ptr::null_mut(), limit) }
}

pub unsafe fn park(semaphore: *mut sem_t, mut limit: Limit) -> Result {
    let (call, address) = (Call::enter_uncancellable(NEVER), semaphore as usize);
    let new = Waiters { count: 0, posts: Channel::new(0, 1)?, heirs: 0, bequests: None };
    let posts = with_waits(&call, |waits| {
        let waiters = waits.entry(address).or_insert(new);
        waiters.count += 1;
        Shared::of(&*waiters.posts)
    });
    waiters_near(semaphore).fetch_add(1, Ordering::SeqCst);
    crate::sys::arch::fence_after_update();
    // SAFETY: the caller's semaphore.
    let result = unsafe {
        if libc::sem_trywait(semaphore) == 0 {
            Ok(())
        } else {
            receive(&call, &posts, &mut limit).and_then(|()| take_or_inherit(&call, semaphore, &mut limit))
        }
    };
    waiters_near(semaphore).fetch_sub(1, Ordering::Relaxed);
    with_waits(&call, |waits| {
        if let Entry::Occupied(mut waiters) = waits.entry(address) {
            waiters.get_mut().count -= 1;
            if waiters.get().count == 0 {
                waiters.remove();
            }
        }
    });
    result
}

/// For a goroutine that `park` has counted.
fn with_waiters<R>(call: &Call, semaphore: *mut sem_t, work: impl FnOnce(&mut Waiters) -> R) -> R {
    with_waits(call, |waits| work(waits.get_mut(&(semaphore as usize)).expect("the caller is counted")))
}

unsafe fn take_or_inherit(call: &Call, semaphore: *mut sem_t, limit: &mut Limit) -> Result {
    const MOST_HEIRS: usize = i32::MAX as usize;
    let bequests = with_waiters(call, semaphore, |waiters| -> Result<_> {
        // SAFETY: the caller's semaphore.
        if unsafe { libc::sem_trywait(semaphore) } == 0 {
            return Ok(None);
        }
        let bequests = waiters.bequests.take().map_or_else(|| Channel::new(0, MOST_HEIRS), Ok)?;
        waiters.heirs += 1;
        Ok(Some(Shared::of(&**waiters.bequests.insert(bequests))))
    })?;
    let Some(bequests) = bequests else { return Ok(()) };
    let Err(error) = receive(call, &bequests, limit) else { return Ok(()) };
    let resign = |waiters: &mut Waiters| waiters.heirs.checked_sub(1).map(|others| waiters.heirs = others).is_some();
    // With none counted, a bequest is on its way, but a new heir may get that first.
    while !with_waiters(call, semaphore, resign) {
        if receive(call, &bequests, &mut Limit::uncancellable(MILLISECOND)).is_ok() {
            return Ok(());
        }
    }
    Err(error)
}
