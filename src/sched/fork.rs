//! A forked child gets a fresh runtime, and none of its parent's goroutines.
//!
//! No lock of the runtime's is taken before the fork: glibc then takes malloc's, which a preempted goroutine may hold,
//! and the runtime must stay free to resume that one. Instead, locks and lists carry their generation.

use super::Call;
use super::group::Group;
use super::machine::Machine;
use super::runtime::Runtime;
use crate::sys::fork;
use std::sync::atomic::Ordering;

/// Runs when the library is loaded. Objects are allocated before there is a runtime, and a child must have its
/// fresh one before any of the host's handlers run, which is in the order of their registration.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static WATCH: extern "C" fn() = watch;

extern "C" fn watch() {
    // SAFETY: the handler stays mapped for good.
    unsafe { libc::pthread_atfork(Some(fork::prepare), Some(fork::resume_parent), Some(begin_child)) };
}

/// Makes a static link keep the object file that registers the handler.
pub fn link_handler() {
    std::hint::black_box(&WATCH);
}

extern "C" fn begin_child() {
    fork::begin_child();
    super::observe::begin_child();
    super::debugger::publish(&[]);
    let Some(parent) = Runtime::existing() else { return };
    if let Some(workers) = parent.started() {
        workers.home.poller.close_inherited();
    }
    parent.loops.close_inherited();
    let runtime = parent.replace();
    let Some(machine) = Machine::of_thread() else { return };
    machine.move_to(runtime);

    // Whoever forked goes on as a plain thread, on the stack that it has, outside its parent's groups.
    let caller = machine.current();
    caller.ties.become_thread();
    caller.replace_groups(None);
    if caller.id.swap(0, Ordering::Relaxed) != 0 {
        let call = Call::enter();
        // Like `run`'s group, this is what `end_child` waits for. It lasts as long as the child.
        let root = Group::for_run(&call).ok().map(|group| &**Box::leak(Box::new(group)));
        caller.replace_groups(root);
    }
}

/// The goroutine that forked has returned in the child, and has no caller to return to.
#[cold]
pub fn end_child(call: Call) -> ! {
    let finished = call.goroutine().counted_in.get().map_or(Ok(()), |root| root.wait_as_run(&call));
    drop(call);
    std::process::exit(finished.is_err().into())
}
