//! Running a loop's goroutines out of turn: at once, and then back to whoever lent them the thread.
//!
//! While wake-ups are gathered, the thread goes without its P, so that they all land in the loop's shared
//! queue, whose earlier content is set aside. While anybody has lent the thread, the P's check stays due,
//! so that no park or end goes on with the queue. Lenders are served first, newest first.

use super::goroutine::Chain;
use super::{Call, Goroutine, Loop, Machine, switch};
use std::cell::Cell;

#[derive(Default)]
pub struct Lending {
    /// Some while wake-ups are gathered.
    set_aside: Cell<Option<Chain>>,
    lenders: Cell<Chain>,
}

impl Lending {
    #[inline(always)]
    fn is_gathering(&self) -> bool {
        let set_aside = self.set_aside.take();
        let is_gathering = set_aside.is_some();
        self.set_aside.set(set_aside);
        is_gathering
    }
}

impl Loop {
    /// Says whether it had begun already.
    pub(super) fn begin_gathering(&self, call: &Call) -> bool {
        let had_begun = self.lending.is_gathering();
        if !had_begun {
            self.lending.set_aside.set(Some(self.processor().home.queue.take_all()));
        }
        if Self::current(call).is_some() {
            call.machine().processor.set(None);
        }
        had_begun
    }

    /// Returns the goroutines that became runnable, which are then in no queue. None if a park has ended it.
    #[inline(always)]
    pub(super) fn end_gathering(&self, call: &Call) -> Option<Chain> {
        let (earlier, queue) = (self.lending.set_aside.take()?, &self.processor().home.queue);
        let woken = queue.take_all();
        if !earlier.is_empty() {
            queue.push(earlier);
        }
        if Self::current(call).is_some() {
            call.machine().processor.set(Some(self.processor()));
        }
        Some(woken)
    }

    /// Has the goroutine that `start` starts wait its turn behind all that are runnable, instead of running next.
    #[inline(always)]
    pub fn in_order<R>(&self, _call: &Call, start: impl FnOnce() -> R) -> R {
        let processor = self.processor();
        let earlier = processor.local().take_next();
        let result = start();
        processor.local().take_next().inspect(|new| processor.push_last(Chain::of(new)));
        earlier.inspect(|earlier| processor.push_next(earlier));
        result
    }

    /// For a goroutine.
    pub(super) fn lend_thread(&self, call: &Call, borrower: &'static Goroutine) {
        let mut lenders = self.lending.lenders.take();
        lenders.push_front(call.goroutine());
        self.lending.lenders.set(lenders);
        self.processor().count_turn();
        self.processor().check_after(0);
        switch::park_for(call, Some(borrower));
    }

    /// For the driver: runs one goroutine until it waits, and no other unless it is lent the thread.
    pub(super) fn run_alone(&self, call: &Call, goroutine: &'static Goroutine) {
        self.processor().check_after(0);
        let mut next = Some(goroutine);
        while let Some(goroutine) = next.filter(|_| !self.is_stopped()) {
            switch::dispatch(call, goroutine);
            next = self.take_owed(call);
        }
        self.queue_yielded(call);
    }

    /// For the driver: the goroutine that must run next, whatever the queues hold.
    #[inline(always)]
    pub(super) fn take_owed(&self, call: &Call) -> Option<&'static Goroutine> {
        if let Some(woken) = self.end_gathering(call) {
            self.processor().home.queue.push(woken);
        }
        call.machine().chosen.take().or_else(|| self.take_lender().inspect(|_| self.queue_yielded(call)))
    }

    /// For a goroutine that parks or ends: the lender to go back to, if the driver would do nothing else first.
    #[inline(always)]
    pub(super) fn take_lender_directly(machine: &Machine) -> Option<&'static Goroutine> {
        let this = machine.pinned.get().filter(|this| !this.is_stopped() && machine.yielded.get().is_none())?;
        if this.lending.is_gathering() { None } else { this.take_lender() }
    }

    #[inline(always)]
    fn take_lender(&self) -> Option<&'static Goroutine> {
        let mut lenders = self.lending.lenders.take();
        let newest = lenders.pop_front();
        self.lending.lenders.set(lenders);
        newest
    }

    fn queue_yielded(&self, call: &Call) {
        call.machine().yielded.take().inspect(|goroutine| self.processor().push_yielded(goroutine));
    }
}
