//! Thread-local words that stay right when the code using them changes thread.
//!
//! The compiler would keep an ordinary thread-local's address across a stack switch, so each access is
//! an `asm!` block that it can neither merge nor move. They are also safe in a signal handler.

use super::arch;
use std::arch::global_asm;

global_asm!(
    ".pushsection .tbss.gort_tls,\"awT\",@nobits",
    ".globl gort_tls",
    ".hidden gort_tls",
    ".type gort_tls,@object",
    ".p2align 3",
    "gort_tls:",
    ".zero 56",
    ".size gort_tls,56",
    ".popsection",
);

/// The word at `OFFSET`, which starts as zero on each thread.
pub struct Word<const OFFSET: usize>;

/// The scheduler's record of this thread.
pub const MACHINE: Word<0> = Word;
/// Not zero while the thread is in the allocator.
pub const IN_HEAP: Word<8> = Word;
/// The allocator's cache for this thread.
pub const HEAP_CACHE: Word<16> = Word;
/// Not zero while the hooks may have to stand aside.
pub const HOOKS: Word<24> = Word;
/// The Python host's record of the running goroutine.
pub const PYTHON: Word<32> = Word;
/// The time of the simulation that this thread is running, or zero.
pub const VIRTUAL_TIME: Word<40> = Word;
/// How far the thread has got in taking, dropping or passing on Python's GIL.
pub const GIL: Word<48> = Word;

impl<const OFFSET: usize> Word<OFFSET> {
    #[inline(always)]
    pub fn get(self) -> usize {
        // SAFETY: the words above lie in the block.
        unsafe { arch::read_thread_word::<OFFSET>() }
    }

    #[inline(always)]
    pub fn set(self, value: usize) {
        // SAFETY: the words above lie in the block.
        unsafe { arch::write_thread_word::<OFFSET>(value) }
    }
}
