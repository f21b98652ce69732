//! Tells a main thread that waits outside `gort.run` whether a signal's handler is due, without running it.
//!
//! A handler may use gort, so it cannot run while the wait is open, and a wait that ends loses its place in line.
//! CPython tells of a signal only through its wake-up descriptor. So a long wait borrows that, and passes on what
//! it was told. No Python code runs after the wait, as a handler's exception would lose the value that it has got.

use super::api::api;
use super::binding;
use super::class::{Method, method};
use super::object::{Py, Raised, done, integer, none};
use crate::sched;
use crate::sys::fork;
use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const NO_DESCRIPTOR: RawFd = -1;
const NOT_BORROWED: RawFd = -2;

/// The program's own descriptor, for a child that another thread forks meanwhile.
static DISPLACED: AtomicI32 = AtomicI32::new(NOT_BORROWED);

fn swap_descriptor(new: RawFd) -> Option<RawFd> {
    let swap = || binding().set_wakeup_fd.call(&[*integer(new.into())?])?.to_integer();
    swap().inspect_err(|_| (api().PyErr_Clear)()).ok().map(|old| old as RawFd)
}

/// The program may have closed its own by now.
fn give_back(displaced: RawFd) {
    swap_descriptor(displaced).or_else(|| swap_descriptor(NO_DESCRIPTOR));
}

/// Runs `wait`, which times out early at a signal and leaves no exception set. None if that cannot be arranged.
pub fn until_signal<R>(wait: impl FnOnce() -> R) -> Py<Option<R>> {
    let mut ends = [0; 2];
    // SAFETY: there is room for both descriptors.
    if unsafe { libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) } != 0 {
        return Ok(None);
    }
    // SAFETY: they are new.
    let [mut reader, _writer] = ends.map(|end| unsafe { File::from_raw_fd(end) });
    let Some(found) = swap_descriptor(ends[1]) else { return Ok(None) };
    // The program may have closed its own, whose number is then free to be one of these.
    let mut displaced = if ends.contains(&found) { NO_DESCRIPTOR } else { found };
    let outer = DISPLACED.swap(displaced, Relaxed);
    let generation = fork::generation();
    // These signals came before the pipe. Their handlers may fork, or set a descriptor.
    let handled = done((api().PyErr_CheckSignals)()).map_err(Raised::catch);
    let replacement = swap_descriptor(ends[1]).filter(|&found| found != ends[1]);
    displaced = replacement.unwrap_or(displaced);
    // After a fork, the pipe is the parent's too.
    let result = handled.map(|()| replacement.is_none().then(|| sched::time_out_once_readable(ends[0], wait)));
    give_back(displaced);
    DISPLACED.store(outer, Relaxed);
    let mut numbers = [0u8; 256];
    while let Some(Ok(count @ 1..)) = (generation == fork::generation()).then(|| reader.read(&mut numbers)) {
        // SAFETY: the bytes are readable, and a write to no descriptor only fails.
        unsafe { libc::write(displaced, numbers.as_ptr().cast(), count) };
    }
    result.map_err(|exception| exception.throw())
}

pub fn functions() -> Vec<Method> {
    vec![method!("give_signals_back" "()", "In a forked child, end a wait's use of the wake-up descriptor.", |_, _| {
        match DISPLACED.swap(NOT_BORROWED, Relaxed) {
            NOT_BORROWED => {}
            displaced => give_back(displaced),
        }
        Ok(none())
    })]
}
