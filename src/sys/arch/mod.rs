//! Everything that depends on the CPU. Each architecture's file defines the names below.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
#[cfg_attr(target_arch = "aarch64", path = "aarch64_frames.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64_frames.rs")]
mod frames;

// Stacks and signals.
pub use cpu::{SIGNAL_FRAME_BYTES, new_frame, reset_float_modes, switch_stacks};
pub use cpu::{interrupted_at, stack_pointer};

// Backtraces.
pub(crate) use frames::jump_with_return_address;
pub use frames::{FRAME_POINTER, STACK_POINTER, calls, without_signature};
pub use frames::{interrupted_registers, peek, registers_here, suspended_registers};

// Frames that a compiler cannot make.
pub use cpu::{JumpBuffer, call_at};
pub(crate) use cpu::{call_with_personality, notice_then_jump};

// The kernel, the loader and Valgrind.
pub use cpu::{LARGEST_PAGE, LOADER, R_ABSOLUTE, R_GLOB_DAT, R_JUMP_SLOT, page_size, poll_now, system_call};
pub use cpu::{read_thread_word, thread_local_table, valgrind_request, write_thread_word};

// Speed.
pub use cpu::{fence_after_update, newline_bits, prefetch_line};
