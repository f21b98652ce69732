//! A worker thread's loop: what runs on its own stack when no goroutine is at hand.

use super::goroutine::{Chain, Goroutine};
use super::idle::{Rest, Waiter};
use super::machine::Machine;
use super::poller::Polling;
use super::preempt::TIME_SLICE;
use super::processor::{LOOK_INTERVAL, Processor};
use super::workers::Workers;
use super::{Call, Wakeups, handoff, steal, switch};
use crate::sys::clock::{self, MICROSECOND, NEVER, SECOND};
use std::cell::Cell;

const RETIRE_AFTER: i64 = 2 * SECOND;
/// After firing many timers, an idle thread waits this long for each before it wakes for more. Waking costs
/// far more than a timer does, so under load they are served in batches.
const BATCH_DELAY_PER_TIMER: i64 = 4 * MICROSECOND;
const LONGEST_BATCH_DELAY: i64 = 500 * MICROSECOND;

struct Worker<'a> {
    call: &'a Call,
    machine: &'static Machine,
    workers: &'static Workers,
    no_alarm_before: Cell<i64>,
}

/// Runs goroutines until the thread retires. Calls `has_arrived` once the thread can be given work.
pub fn run(call: &Call, workers: &'static Workers, has_arrived: impl FnOnce()) {
    let worker = Worker { call, machine: call.machine(), workers, no_alarm_before: Cell::new(0) };
    if !worker.rest(has_arrived) {
        return;
    }
    while let Some(goroutine) = worker.machine.chosen.take().or_else(|| worker.find_work()) {
        switch::dispatch(call, goroutine);
        if worker.machine.processor.get().is_none() {
            workers.runtime.deadlock.note_activity(workers.runtime);
        }
    }
}

impl Worker<'_> {
    /// Returns None when the thread should retire.
    fn find_work(&self) -> Option<&'static Goroutine> {
        loop {
            if let Some(processor) = self.machine.processor.get()
                && let Some(goroutine) = self.find_work_for(processor)
            {
                processor.count_turn();
                if self.machine.searching.replace(false) {
                    self.workers.idle.stop_searching();
                    self.workers.wake_if_needed();
                }
                return Some(goroutine);
            }
            if let Some(goroutine) = self.machine.yielded.take() {
                self.workers.home.queue.push(Chain::of(goroutine));
            }
            if !self.rest(|| ()) {
                return None;
            }
        }
    }

    /// Returns None after giving the P up.
    fn find_work_for(&self, processor: &'static Processor) -> Option<&'static Goroutine> {
        let workers = self.workers;
        let now = clock::now();
        self.machine.looked_at.store(now, std::sync::atomic::Ordering::Relaxed);
        steal::review_last_theft(processor, now);
        if processor.index >= workers.processor_limit() {
            workers.home.queue.push(processor.drain());
            return self.release();
        }
        let yielded = self.machine.yielded.take();
        if processor.check_is_due() || yielded.is_some() {
            self.look_around(processor, now);
            // A goroutine that yields with nothing else queued is waiting for somebody, perhaps a waiter.
            let has_nothing_else = yielded.is_some() && !processor.has_work();
            yielded.inspect(|goroutine| processor.push_yielded(goroutine));
            if let Some(waiter) = self.waiter_due(processor, now, has_nothing_else) {
                handoff::disown(self.machine);
                workers.lend(processor, waiter);
                return None;
            }
            if let Some(goroutine) = processor.take_turns(now) {
                return Some(goroutine);
            }
        }
        let queued = || processor.take_queued();
        let is_alone = || workers.busy_count() <= 1 && !workers.idle.has_waiters();
        queued()
            .or_else(|| {
                // If the thread is about to block in the poller, one poll is enough.
                self.gather(now, now, if is_alone() { 0 } else { now });
                queued()
            })
            .or_else(|| self.search(processor, queued))
            .or_else(|| self.release())
    }

    fn release(&self) -> Option<&'static Goroutine> {
        handoff::disown(self.machine).inspect(|processor| self.workers.release(processor));
        None
    }

    /// Queues the goroutines of timers due since `overdue`, and of descriptors if unpolled since `polled`.
    fn gather(&self, now: i64, overdue: i64, polled: i64) {
        let mut wakeups = Wakeups::default();
        self.workers.expire_timers(overdue, now, &mut wakeups);
        self.note_timers(wakeups.len(), now);
        let poller = &self.workers.home.poller;
        if polled != 0
            && poller.is_neglected_since(polled)
            && let Some(mut polling) = poller.try_attend()
        {
            polling.look(now, &mut wakeups);
        }
        self.queue(wakeups);
    }

    fn queue(&self, wakeups: Wakeups) {
        let count = wakeups.len();
        wakeups.queue(self.call);
        if count > 1
            && let Some(processor) = self.machine.processor.get()
        {
            processor.offer_woken();
        }
    }

    fn note_timers(&self, fired: usize, now: i64) {
        if fired > 1 {
            self.no_alarm_before.set(now + (fired as i64 * BATCH_DELAY_PER_TIMER).min(LONGEST_BATCH_DELAY));
        }
    }

    /// What a P with work of its own does now and then, so that nothing else starves.
    fn look_around(&self, processor: &Processor, now: i64) {
        let mut wakeups = Wakeups::default();
        processor.timers.expire(now, &mut wakeups);
        self.queue(wakeups);
        if now - processor.looked_around.get() >= LOOK_INTERVAL {
            processor.looked_around.set(now);
            self.gather(now, now - LOOK_INTERVAL, now - LOOK_INTERVAL);
            if self.workers.is_scarce(now) {
                processor.flush_caches();
            }
        }
    }

    /// Preempted goroutines get the P after the others have had a time slice between them.
    fn waiter_due(&self, processor: &Processor, now: i64, at_once: bool) -> Option<&'static Machine> {
        let idle = &self.workers.idle;
        if processor.preempted_due.get() == NEVER || idle.waiter_count(Waiter::Preempted) == 0 {
            processor.preempted_due.set(now + TIME_SLICE);
        }
        if now >= processor.preempted_due.get() || (at_once && idle.has_waiters()) {
            idle.take_waiter(Waiter::Preempted)
        } else if idle.waiter_count(Waiter::Woken) != 0 && !self.machine.searching.get() {
            // A searcher has only just got the P, and runs something first.
            idle.take_waiter(Waiter::Woken)
        } else {
            None
        }
    }

    fn search(
        &self,
        processor: &'static Processor,
        queued: impl Fn() -> Option<&'static Goroutine>,
    ) -> Option<&'static Goroutine> {
        let workers = self.workers;
        if !self.machine.searching.get() && !workers.idle.start_searching(workers.busy_count().saturating_sub(1)) {
            return None;
        }
        self.machine.searching.set(true);
        steal::search(self.machine, processor, |now| {
            self.gather(now, now, now - steal::POLL_INTERVAL);
            queued()
        })
    }

    /// Waits for a P. False if the thread should retire instead.
    fn rest(&self, listed: impl FnOnce()) -> bool {
        let (machine, workers) = (self.machine, self.workers);
        let mut listed = Some(listed);
        loop {
            let may_stay = listed.is_none() || !workers.janitor.retire_if_over_limit(workers);
            let polling = workers.home.poller.try_attend().filter(|_| may_stay);
            let rest = if polling.is_some() { Rest::Polling } else { Rest::Sleeping };
            let is_spare = may_stay && workers.idle.rest(machine, rest);
            if let Some(listed) = listed.take() {
                listed();
            }
            if machine.searching.replace(false) {
                workers.idle.stop_searching();
            }
            workers.wake_if_needed();
            if !may_stay {
                workers.ensure_polling();
                return false;
            }
            match polling {
                Some(polling) => self.poll(polling),
                None if self.sleep(is_spare) => {}
                None => return false,
            }
            if machine.processor.get().is_some() {
                return true;
            }
        }
    }

    fn accept_processor(&self) {
        handoff::accept(self.machine);
        self.machine.searching.set(true);
    }

    fn sleep(&self, is_spare: bool) -> bool {
        let Self { machine, workers, .. } = *self;
        let has_rung = machine.bell.wait_until(if is_spare { clock::now() + RETIRE_AFTER } else { NEVER });
        if !has_rung && !workers.idle.stop_resting(machine, Rest::Sleeping) {
            machine.bell.wait();
        }
        if machine.granted.get().is_none() {
            workers.janitor.retire();
            return false;
        }
        self.accept_processor();
        true
    }

    fn poll(&self, mut polling: Polling) {
        let (machine, workers) = (self.machine, self.workers);
        let (mut wakeups, mut had_timers) = (Wakeups::default(), false);
        if !machine.bell.is_rung() {
            let now = polling.block(|| workers.earliest_deadline().max(self.no_alarm_before.get()));
            had_timers = workers.earliest_deadline() != NEVER;
            workers.expire_timers(now, now, &mut wakeups);
            self.note_timers(wakeups.len(), now);
            polling.deliver(&mut wakeups);
        }
        let was_picked = !workers.idle.stop_resting(machine, Rest::Polling);
        drop(polling);
        if was_picked {
            machine.bell.wait();
            self.accept_processor();
        } else if wakeups.has_goroutines()
            && let Some(index) = workers.idle.acquire()
        {
            handoff::own(machine, workers.processor(index));
        } else if had_timers && workers.earliest_deadline() == NEVER {
            // The last timer may have woken nobody, and sysmon sleeps through that.
            workers.runtime.deadlock.reconsider(workers.runtime);
        }
        self.queue(wakeups);
    }
}
