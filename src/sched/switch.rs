//! Switching from one goroutine straight to the next.
//!
//! The switch happens inside the runtime, and whoever is resumed leaves it. Anything slow or rare is left
//! to the scheduler's own stack. Errno and C++ exception state travel on the suspended stack.

use super::goroutine::{Chain, Goroutine};
use super::machine::Machine;
use super::processor::Processor;
use super::stacks::{Stack, Stacks};
use super::{Call, Loop, exit, observe, preempt};
use crate::sys::atomic::Backoff;
use crate::sys::context::{StackPointer, State};
use crate::sys::hint::{aside, seldom};
use crate::sys::unwind::Exceptions;

/// Whether the goroutine must wait on its own thread. Rust counts the panics in progress per thread.
/// A loop's goroutines never leave theirs anyway.
#[inline(always)]
pub fn is_tied(machine: &Machine) -> bool {
    (seldom(machine.current().ties.any()) || std::thread::panicking()) && machine.pinned.get().is_none()
}

/// Suspends the calling goroutine until somebody queues it, which may have happened already.
#[inline(always)]
pub fn park(call: &Call) {
    let machine = call.machine();
    suspend(call, machine, machine.processor.get().and_then(Processor::next_goroutine));
}

/// As [`park`], but continues with `next`, which is in no queue, or else with the scheduler.
pub fn park_for(call: &Call, next: Option<&'static Goroutine>) {
    suspend(call, call.machine(), next);
}

/// Lets the goroutines that are runnable now go first.
#[inline(always)]
pub fn yield_now(call: &Call) {
    let machine = call.machine();
    let processor = machine.processor.get().filter(|_| !is_tied(machine));
    match processor.and_then(|processor| processor.rotate(machine.current())) {
        Some(next) => suspend(call, machine, Some(next)),
        None => {
            aside();
            yield_beyond_ring(call)
        }
    }
}

#[inline(never)]
fn yield_beyond_ring(call: &Call) {
    let machine = call.machine();
    let goroutine = machine.current();
    if is_tied(machine) {
        return preempt::yield_on_thread(call);
    }
    let processor = machine.processor.get();
    let next = processor.and_then(Processor::next_goroutine);
    match processor {
        Some(processor) if next.is_some() => {
            if !(processor.home.queue.is_empty() && processor.local().push(goroutine)) {
                requeue_globally(processor, goroutine);
            }
        }
        _ => machine.yielded.set(Some(goroutine)),
    }
    suspend(call, machine, next);
}

#[inline(never)]
fn requeue_globally(processor: &Processor, goroutine: &'static Goroutine) {
    processor.home.queue.push(Chain::of(goroutine));
    processor.offer_woken();
}

#[inline(always)]
fn suspend(call: &Call, machine: &'static Machine, next: Option<&'static Goroutine>) {
    // SAFETY: these are the calling thread's own.
    let (errno, has_exceptions) = unsafe { (*machine.errno.get(), (*machine.exceptions.get()).any()) };
    if seldom(has_exceptions | machine.has_host.get()) {
        suspend_with_state(call, next);
    } else {
        let goroutine = machine.current();
        // SAFETY: `enter` took the target for this thread.
        unsafe { goroutine.context.switch(enter(machine, next)) };
    }
    call.set_errno(errno);
}

/// Keeps the rule that a thread has no exceptions at a switch, and lets a loop's host take part.
#[inline(never)]
fn suspend_with_state(call: &Call, next: Option<&'static Goroutine>) {
    let machine = call.machine();
    // SAFETY: the state is the calling thread's, and is writable if it holds anything.
    let exceptions =
        unsafe { (*machine.exceptions.get()).any().then(|| machine.exceptions.get().replace(Exceptions::NONE)) };
    let from = machine.current();
    match machine.host() {
        Some(host) => {
            let target = enter(machine, next);
            // SAFETY: `enter` took the target for this thread.
            host.switch(call, from, machine.current(), &mut || unsafe { from.context.switch(target) });
        }
        // SAFETY: as above.
        None => unsafe { from.context.switch(enter(machine, next)) },
    }
    if let Some(exceptions) = exceptions {
        call.outside(|| call.machine().find_exceptions());
        // SAFETY: the state is that of the thread that the goroutine is on now.
        unsafe { call.machine().exceptions.get().write(exceptions) };
    }
}

/// Runs a goroutine from a scheduler's own stack, until one switches back to that.
pub fn dispatch(call: &Call, goroutine: &'static Goroutine) {
    let (machine, runtime) = (call.machine(), call.runtime());
    let processor = machine.processor.get().expect("a goroutine is picked on a P");
    let mut backoff = Backoff::default();
    loop {
        match goroutine.context.state() {
            State::Running => backoff.wait(),
            State::Unstarted if goroutine.stack.get().is_none() => match processor.stacks.take(runtime) {
                Ok(stack) => goroutine.stack.set(Some(stack)),
                Err(error) => return processor.workers.await_stack(goroutine, error),
            },
            _ => break,
        }
    }
    suspend(call, machine, Some(goroutine));
    if let Some(stack) = machine.spent_stack.take() {
        match machine.processor.get().filter(|processor| processor.stacks.suits(stack)) {
            Some(processor) => processor.stacks.put(runtime, stack),
            None => Stacks::give_back(runtime, stack.size(), std::iter::once(stack)),
        }
    }
}

/// Makes `next` the current goroutine, and returns where it goes on. If there is none, or it cannot be
/// entered at once, does the same for the scheduler's own stack, and leaves `next` to that.
#[inline(always)]
pub fn enter(machine: &'static Machine, next: Option<&'static Goroutine>) -> StackPointer {
    if let Some(next) = next
        && let State::Suspended(target) = next.context.state()
    {
        return take(machine, next, target);
    }
    aside();
    enter_slowly(machine, next)
}

#[inline(never)]
fn enter_slowly(machine: &'static Machine, next: Option<&'static Goroutine>) -> StackPointer {
    // Waiting here for a goroutine that is still parking could deadlock, as its thread may wait for us.
    if let Some(next) = next
        && let State::Unstarted = next.context.state()
        && let Some(stack) = next.stack.get().or_else(|| machine.processor.get()?.stacks.take_cached())
    {
        return take(machine, next, bind(next, stack));
    }
    if next.is_none()
        && let Some(lender) = Loop::take_lender_directly(machine)
    {
        return enter(machine, Some(lender));
    }
    machine.chosen.set(next);
    enter_scheduler(machine)
}

pub fn enter_scheduler(machine: &'static Machine) -> StackPointer {
    let State::Suspended(target) = machine.scheduler().context.state() else {
        unreachable!("the scheduler is suspended")
    };
    take(machine, machine.scheduler(), target)
}

#[inline(always)]
fn take(machine: &Machine, goroutine: &'static Goroutine, target: StackPointer) -> StackPointer {
    goroutine.context.set_running();
    observe::switching(machine, goroutine);
    machine.set_current(goroutine);
    target
}

/// Gives an unstarted goroutine its stack.
#[inline(always)]
fn bind(goroutine: &Goroutine, stack: Stack) -> StackPointer {
    goroutine.stack.set(Some(stack));
    // SAFETY: the stack is this goroutine's alone.
    unsafe { StackPointer::new(stack.top(), exit::run_goroutines) }
}
