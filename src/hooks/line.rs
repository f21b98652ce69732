//! Lines of goroutines that each try again for something, such as a lock, which nobody hands to them.
//!
//! On a loop, a goroutine that is woken runs only once the one that made way has parked, which may have taken the
//! thing again by then, every time. So a newcomer first looks for a *neighbour*: a goroutine of its own loop that is
//! ahead of it. Other loops race with it as threads do. Deferring to them could hang, as a loop may stand still.
//!
//! A goroutine keeps its place from try to try. When it leaves with no neighbour ahead, it wakes the next.

use crate::sched::{Call, Limit, Loop, Outcome, Reason, Subject, Verdict, Wait, WaitQueue, Woken};
use crate::sys::Result;
use crate::sys::per_process::PerProcess;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// What a line is for.
pub type Thing = [u64; 2];

#[derive(Default)]
struct Table {
    last_ticket: u64,
    /// By thing and ticket: the goroutine's loop, and a queue that holds it while it is parked.
    places: BTreeMap<(Thing, u64), (usize, Box<WaitQueue>)>,
}

impl Table {
    fn line(&mut self, thing: Thing) -> impl Iterator<Item = (u64, usize, &mut WaitQueue)> {
        let places = self.places.range_mut((thing, 0)..=(thing, u64::MAX));
        places.map(|(&(_, ticket), (pinned, queue))| (ticket, *pinned, &mut **queue))
    }

    fn first_of(&mut self, thing: Thing, pinned: usize) -> Option<(u64, &mut WaitQueue)> {
        self.line(thing).find(|&(_, each, _)| each == pinned).map(|(ticket, _, queue)| (ticket, queue))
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
        let (_call, pinned) = (Call::enter(), address(pinned));
        self.length.fetch_add(1, SeqCst);
        self.table.with(|table| {
            table.last_ticket += 1;
            table.places.insert((thing, table.last_ticket), (pinned, Box::default()));
            Place { lines: self, thing, ticket: table.last_ticket, pinned }
        })
    }

    /// Wakes the first that is parked, on any loop.
    pub fn wake_first(&self, call: &Call, thing: Thing) {
        let first = self.table.with(|table| table.line(thing).find_map(|(_, _, queue)| claim(queue)));
        first.into_iter().for_each(|first| first.wake(call));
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
    thing: Thing,
    ticket: u64,
    pinned: usize,
}

impl Place {
    fn is_first_in(&self, table: &mut Table) -> bool {
        table.first_of(self.thing, self.pinned).is_some_and(|(ticket, _)| ticket == self.ticket)
    }

    pub fn has_neighbour(&self) -> bool {
        let _call = Call::enter();
        !self.lines.table.with(|table| self.is_first_in(table))
    }

    fn with_queue(&self, work: impl FnOnce(&mut WaitQueue)) {
        let key = (self.thing, self.ticket);
        self.lines.table.with(|table| work(&mut table.places.get_mut(&key).expect("it has not left").1));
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
            let was_first = self.is_first_in(table);
            table.places.remove(&(self.thing, self.ticket));
            claim(table.first_of(self.thing, self.pinned).filter(|_| was_first)?.1)
        });
        self.lines.length.fetch_sub(1, Relaxed);
        next.into_iter().for_each(|next| next.wake(&call));
    }
}
