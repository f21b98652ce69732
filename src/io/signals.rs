//! Signals delivered to channels.
//!
//! A thread of its own does the sending, so no busy goroutine delays it. It lasts while there are subscriptions.
//! Everything is done under one lock, so nothing is sent to a channel once `stop` has returned.

use crate::sched::{Call, Shared};
use crate::sync::Channel;
use crate::sys::per_process::PerProcess;
use crate::sys::signal::Mask;
use crate::sys::trap::{LAST_SIGNAL, Trap, bit, signals_in};
use crate::sys::{Error, Result, thread};
use std::ffi::c_int;

#[derive(Default)]
struct Hub {
    trap: Option<&'static Trap>,
    subscriptions: Vec<(Shared<Channel>, u64)>,
    has_thread: bool,
    /// Threads that were made and have yet to run. It is negative while one is ahead of its maker.
    arriving: isize,
}

/// Runs `work` under the lock, and drops the channels that it lets go of afterwards.
fn with_hub<T>(call: &Call, work: impl FnOnce(&mut Hub) -> T) -> T {
    static HUB: PerProcess<Hub> = PerProcess::new();
    let (result, ended) = HUB.with(|hub| {
        let before = hub.subscriptions.len() as isize;
        let result = work(hub);
        let ended: Vec<_> = hub.subscriptions.extract_if(.., |(_, signals)| *signals == 0).collect();
        call.runtime().add_external_wakers(hub.subscriptions.len() as isize - before);
        (result, ended)
    });
    drop(ended);
    result
}

impl Hub {
    fn signals_of(&mut self, channel: &Channel) -> Option<&mut u64> {
        self.subscriptions.iter_mut().find(|(known, _)| std::ptr::eq(&**known, channel)).map(|(_, signals)| signals)
    }

    fn wanted(&self) -> u64 {
        self.subscriptions.iter().fold(0, |all, (_, signals)| all | signals)
    }

    fn subscribe(&mut self, channel: &Channel, signal: c_int) -> Result {
        let trap = self.trap.expect("`notify` made it");
        self.subscriptions.try_reserve(1)?;
        // SAFETY: the hub is locked.
        unsafe { trap.catch(signal) }?;
        match self.signals_of(channel) {
            Some(signals) => *signals |= bit(signal),
            None => self.subscriptions.push((Shared::of(channel), bit(signal))),
        }
        Ok(())
    }

    /// Gives the host the signals that nobody wants any more.
    fn release_unwanted(&self, trap: &Trap) {
        // SAFETY: the hub is locked.
        signals_in(trap.caught() & !self.wanted()).for_each(|signal| unsafe { trap.release(signal) });
    }

    /// Sends what is pending. A channel that is full misses the signal, and one that is closed is unsubscribed.
    fn deliver(&mut self, call: &Call, trap: &Trap) {
        for signal in signals_in(trap.take_pending()) {
            for (channel, signals) in self.subscriptions.iter_mut().filter(|(_, signals)| signals & bit(signal) != 0) {
                // SAFETY: the channel's elements are ints.
                if unsafe { channel.send(call, (&raw const signal).cast(), 0) } == Err(Error::CLOSED) {
                    *signals = 0;
                }
            }
            self.release_unwanted(trap);
            // Nobody was listening after all, so the signal has its usual effect.
            if self.wanted() & bit(signal) == 0 && !trap.host_handles(signal) {
                // SAFETY: the calls take no pointer.
                unsafe { libc::kill(libc::getpid(), signal) };
            }
        }
    }
}

pub fn notify(call: &Call, channel: &Channel, signal: c_int) -> Result {
    let is_reserved = Mask::FAULTS.contains(&signal) || signal == libc::SIGURG;
    if !(1..=LAST_SIGNAL).contains(&signal) || is_reserved || channel.element_size() != size_of::<c_int>() {
        return Err(Error::INVALID);
    }
    call.outside(Trap::watch_forks);
    let (trap, has_thread) = with_hub(call, |hub| {
        let trap = *hub.trap.insert(hub.trap.map_or_else(Trap::new, Ok)?);
        hub.subscribe(channel, signal).map(|()| (trap, hub.has_thread || hub.arriving > 0))
    })?;
    if has_thread { Ok(()) } else { start_thread(call, trap).inspect_err(|_| stop(call, channel)) }
}

pub fn stop(call: &Call, channel: &Channel) {
    with_hub(call, |hub| {
        let Some(trap) = hub.trap else { return };
        hub.deliver(call, trap);
        if let Some(signals) = hub.signals_of(channel) {
            *signals = 0;
        }
        hub.release_unwanted(trap);
        trap.bell.ring();
    });
}

fn start_thread(call: &Call, trap: &'static Trap) -> Result {
    call.outside(|| {
        let mask = Mask::asynchronous().apply();
        let started = thread::spawn(c"gort-signals", move || serve(trap));
        mask.apply();
        started
    })?;
    with_hub(call, |hub| hub.arriving += 1);
    Ok(())
}

fn serve(trap: &'static Trap) {
    let call = Call::enter();
    with_hub(&call, |hub| hub.arriving -= 1);
    // Two callers may each have started a thread.
    if with_hub(&call, |hub| std::mem::replace(&mut hub.has_thread, true)) {
        return;
    }
    let deliver = |hub: &mut Hub| {
        hub.deliver(&call, trap);
        hub.has_thread = hub.wanted() != 0;
        hub.has_thread
    };
    while with_hub(&call, deliver) {
        call.outside(|| trap.bell.wait());
    }
}
