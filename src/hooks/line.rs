//! Lines of goroutines that each try again for something, such as a lock, which nobody hands to them.
//!
//! On a loop, a goroutine that is woken runs only once the one that made way has parked, which may have taken the
//! thing again by then, every time. So a newcomer first looks for a *neighbour*: a goroutine of its own loop that is
//! ahead of it. Other loops race with it as threads do. Deferring to them could hang, as a loop may stand still.
//!
//! A goroutine keeps its place from try to try. When it leaves with no neighbour ahead, it wakes the next.

use crate::sched::{Call, Limit, Loop, Outcome, Reason, Subject, Verdict, Wait, WaitQueue, Wakeups, Woken};
use crate::sys::Result;
use crate::sys::per_process::PerProcess;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// What a line is for.
pub type Thing = [u64; 2];

/// A thing, a loop's address, and a ticket.
type Key = (Thing, usize, u64);

#[derive(Default)]
struct Table {
    last_ticket: u64,
    /// Each queue holds its place's goroutine while that is parked.
    places: BTreeMap<Key, Box<WaitQueue>>,
}

impl Table {
    /// The first place of the first of `loops` that has one.
    fn first(&mut self, thing: Thing, loops: RangeInclusive<usize>) -> Option<(Key, &mut WaitQueue)> {
        let (&key, queue) =
            self.places.range_mut((thing, *loops.start(), 0)..=(thing, *loops.end(), u64::MAX)).next()?;
        Some((key, queue))
    }

    fn first_of(&mut self, thing: Thing, pinned: usize) -> Option<(Key, &mut WaitQueue)> {
        self.first(thing, pinned..=pinned)
    }

    fn is_first(&mut self, key: Key) -> bool {
        self.first_of(key.0, key.1).is_some_and(|(first, _)| first == key)
    }
}

fn address(pinned: &Loop) -> usize {
    std::ptr::from_ref(pinned).addr()
}

fn claim(queue: &mut WaitQueue) -> Option<Woken> {
    Some(queue.claim_first()?.finish(Verdict::Retry))
}

/// The lines for one kind of thing.
pub struct Lines {
    length: AtomicUsize,
    table: PerProcess<Table>,
}

impl Lines {
    pub const fn new() -> Self {
        Self { length: AtomicUsize::new(0), table: PerProcess::new() }
    }

    #[inline(always)]
    pub fn are_empty(&self) -> bool {
        self.length.load(Relaxed) == 0
    }

    /// For a forked child.
    pub fn forget(&self) {
        self.length.store(0, Relaxed);
    }

    /// For a caller that has no place yet.
    pub fn has_neighbour(&self, pinned: &Loop, thing: Thing) -> bool {
        let _call = Call::enter();
        self.table.with(|table| table.first_of(thing, address(pinned)).is_some())
    }

    pub fn join(&'static self, pinned: &Loop, thing: Thing) -> Place {
        let _call = Call::enter();
        self.length.fetch_add(1, SeqCst);
        self.table.with(|table| {
            table.last_ticket += 1;
            let key = (thing, address(pinned), table.last_ticket);
            table.places.insert(key, Box::default());
            Place { lines: self, key }
        })
    }

    /// Wakes the first of each loop.
    pub fn wake_firsts(&self, call: &Call, thing: Thing) {
        let (mut wakeups, mut next_loop) = (Wakeups::default(), 0);
        self.table.with(|table| {
            while let Some(((_, pinned, _), queue)) = table.first(thing, next_loop..=usize::MAX) {
                claim(queue).into_iter().for_each(|first| wakeups.add(first));
                next_loop = pinned + 1;
            }
        });
        wakeups.wake(call);
    }

    /// Wakes the first of the caller's loop, and says whether there is one.
    pub fn wake_neighbour(&self, pinned: &Loop, thing: Thing) -> bool {
        let call = Call::enter();
        let first = self.table.with(|table| Some(claim(table.first_of(thing, address(pinned))?.1)));
        first.map(|first| first.into_iter().for_each(|first| first.wake(&call))).is_some()
    }
}

pub struct Place {
    lines: &'static Lines,
    key: Key,
}

impl Place {
    pub fn has_neighbour(&self, _call: &Call) -> bool {
        !self.lines.table.with(|table| table.is_first(self.key))
    }

    fn with_queue(&self, work: impl FnOnce(&mut WaitQueue)) {
        self.lines.table.with(|table| work(table.places.get_mut(&self.key).expect("it has not left")));
    }

    pub fn wait(&self, call: &Call, reason: &'static Reason, subject: Subject, limit: &mut Limit) -> Result {
        let wait = Wait::open(call, reason, limit).on(subject);
        let waiter = wait.waiter(std::ptr::null_mut());
        // SAFETY: the waiter stays in place until it is removed, below.
        self.with_queue(|queue| unsafe { queue.push_back(&waiter) });
        let outcome = wait.park(call, limit);
        // SAFETY: it was pushed to this queue.
        self.with_queue(|queue| unsafe { queue.remove(&waiter) });
        if outcome == Outcome::Event { Ok(()) } else { Err(outcome.error()) }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let call = Call::enter();
        let next = self.lines.table.with(|table| {
            let was_first = table.is_first(self.key);
            table.places.remove(&self.key);
            claim(table.first_of(self.key.0, self.key.1).filter(|_| was_first)?.1)
        });
        self.lines.length.fetch_sub(1, Relaxed);
        next.into_iter().for_each(|next| next.wake(&call));
    }
}
