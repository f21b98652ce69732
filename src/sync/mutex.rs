//! A mutex that parks goroutines.
//!
//! A running goroutine may take it ahead of a woken one, which keeps it moving; but a waiter that has lost
//! that race after waiting a millisecond is handed it directly. Invariants:
//! - `QUEUED` is set under the queue's lock while `LOCKED`, before a waiter joins. So the holder's unlock
//!   sees it, and wakes the first waiter unless `WAKING` says that one is already on its way.
//! - That waiter clears `WAKING` as it takes the mutex, or finds it held by someone who will unlock again.

use crate::sched::{Call, Header, Kind, Limit, Object, Queueing, Reason, Shared, Verdict, WaitQueue, Wakeups, Woken};
use crate::sys::atomic::Backoff;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::lock::Lock;
use crate::sys::{Error, Result, fork};
use std::sync::atomic::{AtomicU32, Ordering};

const LOCKED: u32 = 1;
const QUEUED: u32 = 2;
const WAKING: u32 = 4;
const SPINS: u32 = 3;
const PAUSES_BEHIND_QUEUE: u32 = 16;
const STARVED_AFTER: i64 = MILLISECOND;

/// A mutex inside another object.
#[derive(Default)]
#[repr(C)]
pub struct RawMutex {
    word: AtomicU32,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// A waiter's data is not null if it is starved.
    waiters: WaitQueue,
    /// The fork generation in which `WAKING` was set: a parent's waiter never arrives.
    woke_in: u32,
    is_closed: bool,
}

impl RawMutex {
    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        self.word.fetch_or(LOCKED, Ordering::Acquire) & LOCKED == 0
    }

    /// `owner` is the object that holds this mutex.
    #[inline(always)]
    pub fn lock(&self, call: &Call, reason: &'static Reason, owner: &Header, limit: &mut Limit) -> Result {
        if self.try_lock() { Ok(()) } else { self.contend(call, reason, owner, limit) }
    }

    #[inline(never)]
    fn contend(&self, call: &Call, reason: &'static Reason, owner: &Header, limit: &mut Limit) -> Result {
        if limit.is_immediate() {
            return Err(Error::TIMEOUT);
        }
        let _pin = owner.pin();
        let mut waiting_since = None;
        loop {
            let mut own_bits = if waiting_since.is_some() { WAKING } else { 0 };
            if self.spin(call, own_bits) {
                return Ok(());
            }
            let now = clock::now();
            let state = self.state.lock();
            if state.woke_in != fork::generation() {
                own_bits = WAKING;
            }
            let take_or_queue = |word: u32| Some(word & !own_bits | if word & LOCKED == 0 { LOCKED } else { QUEUED });
            if self
                .word
                .fetch_update(Ordering::Acquire, Ordering::Relaxed, take_or_queue)
                .is_ok_and(|old| old & LOCKED == 0)
            {
                return Ok(());
            } else if state.is_closed {
                return Err(Error::CLOSED);
            }
            let queueing = Queueing::new(reason, owner).at_front(waiting_since.is_some());
            // Virtual time stands still while others run.
            let has_lost_in_simulation = waiting_since.is_some() && clock::is_virtual();
            let is_starved = now - *waiting_since.get_or_insert(now) >= STARVED_AFTER || has_lost_in_simulation;
            let queueing = queueing.with(std::ptr::without_provenance_mut(is_starved.into()));
            if let Verdict::Done(result) = queueing.wait(call, limit, state, |state| &mut state.waiters)? {
                return result;
            }
        }
    }

    /// Tries for the mutex a few times, while its holder may be running.
    ///
    /// Sleepers before us hint at a long hold, so then it only looks. It must look, though: if every newcomer
    /// joined them, a queue behind short holds would never drain.
    fn spin(&self, call: &Call, own_bits: u32) -> bool {
        let take = |word: u32| (word & LOCKED == 0).then_some(word & !own_bits | LOCKED);
        let mut backoff = Backoff::default();
        (0..SPINS).take_while(|_| call.has_company()).any(|_| {
            if own_bits == 0 && self.word.load(Ordering::Relaxed) & QUEUED != 0 {
                (0..PAUSES_BEHIND_QUEUE).for_each(|_| std::hint::spin_loop());
            } else {
                backoff.spin();
            }
            self.word.fetch_update(Ordering::Acquire, Ordering::Relaxed, take).is_ok()
        })
    }

    /// Unlocks if nobody needs waking, which needs nothing of the runtime.
    #[inline(always)]
    pub fn try_unlock(&self) -> bool {
        let word = self.word.load(Ordering::Relaxed);
        (word == LOCKED || word & (LOCKED | WAKING) == LOCKED | WAKING)
            && self.word.compare_exchange(word, word & !LOCKED, Ordering::Release, Ordering::Relaxed).is_ok()
    }

    #[inline(always)]
    pub fn unlock(&self, call: &Call) -> Result {
        if self.try_unlock() { Ok(()) } else { self.unlock_and_wake(call) }
    }

    #[inline(never)]
    pub fn unlock_and_wake(&self, call: &Call) -> Result {
        self.unlock_for_waiter().map(|woken| woken.into_iter().for_each(|woken| woken.wake(call)))
    }

    /// Unlocks inside the runtime, and leaves the waking to the caller.
    #[inline(always)]
    pub fn release(&self) -> Result<Option<Woken>> {
        if self.try_unlock() { Ok(None) } else { self.unlock_for_waiter() }
    }

    #[inline(never)]
    fn unlock_for_waiter(&self) -> Result<Option<Woken>> {
        // While we hold both the mutex and the queue's lock, nobody else changes the word.
        let mut state = self.state.lock();
        let word = self.word.load(Ordering::Relaxed);
        if word & LOCKED == 0 {
            return Err(Error::INVALID);
        }
        let first = if word & WAKING == 0 { state.waiters.claim_first() } else { None };
        let (bits, verdict) = match &first {
            None => (word & WAKING, Verdict::Retry),
            Some(waiter) if waiter.data().is_null() => (WAKING, Verdict::Retry),
            Some(_) => (LOCKED, Verdict::Done(Ok(()))),
        };
        if first.is_some() {
            state.woke_in = fork::generation();
        }
        self.word.store(bits | if state.waiters.is_empty() { 0 } else { QUEUED }, Ordering::Release);
        drop(state);
        Ok(first.map(|waiter| waiter.finish(verdict)))
    }

    /// Forgets a holder that a fork left behind. Nobody may be using the mutex.
    pub fn reset(&self) {
        self.word.store(0, Ordering::Release);
    }

    pub fn close(&self, wakeups: &mut Wakeups) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.waiters.finish_all(Verdict::Done(Err(Error::CLOSED)), wakeups);
    }
}

/// `gort.h` unlocks inline if it finds this kind, and `LOCKED` alone in the word. Another layout needs another kind.
#[repr(C)]
pub struct Mutex {
    header: Header,
    pub raw: RawMutex,
}

// SAFETY: it is `repr(C)`, and `new` makes the header.
unsafe impl Object for Mutex {
    const KIND: Kind = Kind::new(b"gMut");
}

impl Mutex {
    pub fn new() -> Result<Shared<Self>> {
        Shared::new(Self { header: Header::new::<Self>(), raw: RawMutex::default() })
    }

    #[inline(always)]
    pub fn lock(&self, call: &Call, limit: &mut Limit) -> Result {
        static REASON: Reason = Reason::internal("gort_mutex_lock");
        self.raw.lock(call, &REASON, &self.header, limit)
    }

    pub fn close(&self, call: &Call) {
        let mut wakeups = Wakeups::default();
        self.raw.close(&mut wakeups);
        wakeups.wake(call);
    }
}
