//! The CPU and the kernel. Nothing here knows what a goroutine is.

pub mod arch;
pub mod atomic;
pub mod clock;
pub mod context;
pub mod error;
pub mod fork;
pub mod frames;
pub mod futex;
pub mod heap;
pub mod hint;
pub mod list;
pub mod lock;
pub mod mapping;
pub mod message;
pub mod per_process;
pub mod poll;
#[cfg(feature = "quarantine")]
mod quarantine;
mod reserve;
pub mod scan;
pub mod segments;
pub mod signal;
pub mod thread;
pub mod tls;
pub mod transfer;
pub mod trap;
pub mod unwind;
pub mod valgrind;

pub(crate) use error::{Error, Result};
