//! Tells a main thread that waits outside `gort.run` whether a signal's handler is due, without running it.
//!
//! A handler may use gort, so it cannot run while the wait is open, and a wait that ends loses its place in line.
//! CPython tells of a signal only through its wake-up descriptor. So a long wait borrows that, and passes on what
//! it was told. No Python code runs here, as a handler's exception would lose the value that the wait has got.

use super::api::api;
use super::binding;
use super::class::{Method, method};
use super::object::{integer, none};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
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
fn give_back(displaced: RawFd) -> Option<RawFd> {
    swap_descriptor(displaced).or_else(|| swap_descriptor(NO_DESCRIPTOR))
}

/// Gives `work` a descriptor that turns readable at a signal, if there is one to spare. `work` leaves no exception set.
pub fn with_signal_pipe<R>(work: impl FnOnce(RawFd) -> R) -> Option<R> {
    let mut ends = [0; 2];
    // SAFETY: there is room for both descriptors, which are new.
    let [mut reader, writer] = unsafe {
        (libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) == 0)
            .then(|| ends.map(|end| File::from_raw_fd(end)))?
    };
    let displaced = swap_descriptor(writer.as_raw_fd())?;
    let outer = DISPLACED.swap(displaced, Relaxed);
    let result = work(reader.as_raw_fd());
    // A handler may have set another.
    give_back(displaced).filter(|&found| found != writer.as_raw_fd()).and_then(swap_descriptor);
    DISPLACED.store(outer, Relaxed);
    let mut numbers = [0u8; 256];
    while let Ok(count @ 1..) = reader.read(&mut numbers) {
        // SAFETY: the bytes are readable, and a write to no descriptor only fails.
        unsafe { libc::write(displaced, numbers.as_ptr().cast(), count) };
    }
    Some(result)
}

pub fn functions() -> Vec<Method> {
    vec![method!("give_signals_back" "()", "In a forked child, end a wait's use of the wake-up descriptor.", |_, _| {
        Some(DISPLACED.swap(NOT_BORROWED, Relaxed)).filter(|&displaced| displaced != NOT_BORROWED).and_then(give_back);
        Ok(none())
    })]
}
