//! A stack's life: it runs one goroutine after another, for as long as the next has not started.

use super::goroutine::{Chain, Duty, Goroutine};
use super::machine::Machine;
use super::processor::Processor;
use super::{Call, Job, Loop, fault, fork, locals, switch, trace};
use crate::sys::context::{self, Context, State};
use crate::sys::unwind;
use std::ffi::c_int;
use std::sync::atomic::Ordering;

/// Calls a user's function from outside the runtime. Nothing unwinds past it.
#[inline(always)]
pub fn call_user(job: Job) -> c_int {
    // SAFETY: `Job::new`'s promise.
    unsafe { unwind::call::<fault::Report>(job.argument, job.function) }
}

/// As [`call_user`], for a closure that calls the user's function.
#[inline(always)]
pub fn as_user_code(mut work: impl FnMut() -> c_int) -> c_int {
    // SAFETY: it is called here and now.
    call_user(unsafe { Job::of_closure(&mut work) })
}

pub extern "C" fn run_goroutines() -> ! {
    // SAFETY: switches happen inside the runtime, and this stack is new.
    let call = unsafe { Call::resume() };
    loop {
        let goroutine = call.goroutine();
        let job = goroutine.job();
        call.set_errno(0);
        let status = call.outside(|| {
            let status = call_user(job);
            if goroutine.extras.get().is_some() {
                locals::clean_up();
            }
            status
        });
        if goroutine.ties.is_thread() {
            fork::end_child(call);
        }
        let machine = call.machine();
        let mut stack = goroutine.stack.take();
        let next = end(&call, machine, goroutine, status);
        if let Some(processor) = machine.processor.get()
            && let Some(next) = next
            && let Some(own) = stack.take_if(|stack| processor.stacks.suits(*stack))
        {
            if matches!(next.context.state(), State::Unstarted) && next.stack.get().is_none() {
                next.stack.set(Some(own));
                next.context.set_running();
                machine.set_current(next);
                if trace::is_on() {
                    trace::running(machine, next);
                }
                context::reset_float_modes();
                continue;
            }
            // Choose the target first, so that it cannot be given this very stack.
            let target = switch::enter(machine, Some(next));
            processor.stacks.put(machine.runtime(), own);
            // SAFETY: `enter` took the target for this thread.
            unsafe { Context::default().switch(target) };
        }
        machine.spent_stack.set(stack);
        machine.chosen.set(next);
        // SAFETY: `enter_scheduler` took the target for this thread.
        unsafe { Context::default().switch(switch::enter_scheduler(machine)) };
        unreachable!("an ended goroutine is not resumed");
    }
}

/// Settles the goroutine's affairs, frees its record, and picks its successor.
#[inline(always)]
fn end(
    call: &Call,
    machine: &'static Machine,
    goroutine: &'static Goroutine,
    status: c_int,
) -> Option<&'static Goroutine> {
    // A fault in here must not be blamed on a record that has a new owner.
    machine.set_current(machine.scheduler());
    goroutine.id.store(0, Ordering::Relaxed);
    goroutine.ties.clear();
    machine.count_end();
    if goroutine.is_member.get() || goroutine.extras.get().is_some() {
        goroutine.leave_groups();
    }
    let group = goroutine.counted_in.get();
    if let Some(group) = group
        && goroutine.duty.get() != Duty::Nothing
    {
        group.task_ended(call, status, goroutine.duty.get());
    }
    let mut next = machine.processor.get().and_then(Processor::next_goroutine);
    if let Some(group) = group {
        match next.filter(|next| next.counted_in.is(group)) {
            // The group cannot end before `next` does, so its count need not change yet.
            Some(next) => next.credits.set(next.credits.get() + goroutine.credits.get()),
            None => {
                group.uncount(call, goroutine.credits.get());
                next = next.or_else(|| machine.processor.get()?.next_goroutine());
            }
        }
    }
    free_record(machine, goroutine);
    next.or_else(|| Loop::take_lender_directly(machine))
}

#[inline(always)]
pub fn free_record(machine: &Machine, record: &'static Goroutine) {
    record.home().dismiss();
    let records = &machine.runtime().records;
    match machine.processor.get() {
        Some(processor) => processor.records.put(records, record),
        None => records.put(Chain::of(record)),
    }
}
