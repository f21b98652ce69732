//! aarch64. Each item is described in `x86_64.rs`.
//!
//! A suspended stack, from its saved pointer upwards:
//!
//! ```text
//!  sp + 0    FPCR, FPSR
//!     + 16   d8 to d15
//!     + 80   x19 to x28      on a new stack, x19 is the entry function
//!     + 160  x29, x30        on a new stack, x30 is `first_frame`
//! ```
//!
//! No frame here signs its return address. Indirect jumps go through x16, which any function's landing pad accepts.

use std::arch::aarch64::{vandq_u8, vceqq_u8, vdupq_n_u8, vgetq_lane_u64, vld1q_u8, vpaddq_u8, vreinterpretq_u64_u8};
use std::arch::{asm, naked_asm};
use std::ffi::{CStr, c_int, c_long, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

pub const LOADER: &CStr = c"ld-linux-aarch64.so.1";
pub const R_ABSOLUTE: u32 = 257;
pub const R_GLOB_DAT: u32 = 1025;
pub const R_JUMP_SLOT: u32 = 1026;

pub const LARGEST_PAGE: usize = 64 << 10;

/// It takes 4.6 KiB, and more with long vectors.
pub const SIGNAL_FRAME_BYTES: usize = 16 << 10;

pub type JumpBuffer = MaybeUninit<[u64; 39]>;

unsafe extern "C" {
    fn __sigsetjmp(buffer: *mut JumpBuffer, saves_mask: c_int) -> c_int;
}

/// 4, 16 or 64 KiB, as the kernel was built.
#[inline]
pub fn page_size() -> usize {
    // SAFETY: it only reads what the kernel passed at start-up.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[inline(always)]
pub fn new_frame(entry: extern "C" fn() -> !) -> [usize; 22] {
    let mut frame = [0; 22];
    frame[10] = entry as usize;
    frame[21] = first_frame as *const () as usize + 4;
    frame
}

#[inline(always)]
pub fn reset_float_modes() {
    let (control, status): (u64, u64);
    // SAFETY: zero is the ABI's default for both. Writing is slow, hence the test.
    unsafe {
        asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack, nomem, preserves_flags));
        if control | status != 0 {
            asm!("msr fpcr, xzr", "msr fpsr, xzr", options(nostack, nomem));
        }
    }
}

#[unsafe(naked)]
pub unsafe extern "C" fn switch_stacks(save: &AtomicUsize, target: usize) {
    naked_asm!(
        ".cfi_startproc",
        "mrs x2, fpcr",
        "mrs x3, fpsr",
        ".cfi_remember_state",
        "stp x2, x3, [sp, #-176]!",
        ".cfi_def_cfa_offset 176",
        "stp d8, d9, [sp, #16]",
        "stp d10, d11, [sp, #32]",
        "stp d12, d13, [sp, #48]",
        "stp d14, d15, [sp, #64]",
        "stp x19, x20, [sp, #80]",
        "stp x21, x22, [sp, #96]",
        "stp x23, x24, [sp, #112]",
        "stp x25, x26, [sp, #128]",
        "stp x27, x28, [sp, #144]",
        "stp x29, x30, [sp, #160]",
        ".cfi_offset x30, -8; .cfi_offset x29, -16; .cfi_offset x28, -24; .cfi_offset x27, -32",
        ".cfi_offset x26, -40; .cfi_offset x25, -48; .cfi_offset x24, -56; .cfi_offset x23, -64",
        ".cfi_offset x22, -72; .cfi_offset x21, -80; .cfi_offset x20, -88; .cfi_offset x19, -96",
        ".cfi_offset d15, -104; .cfi_offset d14, -112; .cfi_offset d13, -120; .cfi_offset d12, -128",
        ".cfi_offset d11, -136; .cfi_offset d10, -144; .cfi_offset d9, -152; .cfi_offset d8, -160",
        // Leave the stack before publishing it, or a signal handler could use it under its next thread.
        "mov x4, sp",
        "mov sp, x1",
        "stlr x4, [x0]",
        "ldp x4, x5, [sp]",
        "cmp x2, x4",
        "ccmp x3, x5, #0, eq",
        "b.eq 2f",
        "msr fpcr, x4",
        "msr fpsr, x5",
        "2:",
        "ldp x29, x30, [sp, #160]",
        "ldp x27, x28, [sp, #144]",
        "ldp x25, x26, [sp, #128]",
        "ldp x23, x24, [sp, #112]",
        "ldp x21, x22, [sp, #96]",
        "ldp x19, x20, [sp, #80]",
        "ldp d14, d15, [sp, #64]",
        "ldp d12, d13, [sp, #48]",
        "ldp d10, d11, [sp, #32]",
        "ldp d8, d9, [sp, #16]",
        "add sp, sp, #176",
        ".cfi_restore_state",
        "ret",
        ".cfi_endproc",
    )
}

/// It is entered after the `nop`, with a null frame pointer.
#[unsafe(naked)]
unsafe extern "C" fn first_frame() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined x30",
        "nop",
        "adr x30, 2f",
        "mov x16, x19",
        "br x16",
        "2: udf #0",
        ".cfi_endproc"
    )
}

pub fn interrupted_at(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.pc as usize
}

pub fn stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.sp as usize
}

#[unsafe(naked)]
pub unsafe extern "C" fn call_at(
    task: *mut c_void,
    body: unsafe extern "C" fn(*mut c_void, *mut u8, *mut u8),
    bailout: *mut JumpBuffer,
    junction: usize,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_remember_state",
        "stp x29, x30, [sp, #-48]!",
        ".cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "stp x0, x1, [x29, #16]",
        "str x3, [x29, #32]",
        "mov x0, x2",
        "mov w1, #0",
        "bl {set_jump}",
        "cmp w0, #0",
        "mov w0, #0",
        "b.ne 2f",
        "mov x2, sp",
        "ldp x0, x3, [x29, #16]",
        "ldr x1, [x29, #32]",
        "mov sp, x1",
        "blr x3",
        "mov w0, #1",
        "2:",
        "mov sp, x29",
        "ldp x29, x30, [sp], #48",
        ".cfi_restore_state",
        "ret",
        ".cfi_endproc",
        set_jump = sym __sigsetjmp,
    )
}

macro_rules! call_with_personality {
    ($personality:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".hidden {personality}",
            ".cfi_personality 0x1b, {personality}",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
            "mov x29, sp",
            "blr x1",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
            "ret",
            ".cfi_endproc",
            personality = sym $personality,
        )
    };
}
pub(crate) use call_with_personality;

macro_rules! notice_then_jump {
    ($notice:path, $holder:path, $offset:expr) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "stp x29, x30, [sp, #-48]!",
            ".cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40",
            "mov x29, sp",
            "stp x0, x1, [sp, #16]",
            "str x2, [sp, #32]",
            "bl {notice}",
            "ldr x2, [sp, #32]",
            "ldp x0, x1, [sp, #16]",
            "ldp x29, x30, [sp], #48",
            ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
            "dmb ishld",
            ".hidden {holder}",
            "adrp x16, {holder} + {offset}",
            "ldr x16, [x16, :lo12:{holder} + {offset}]",
            "br x16",
            ".cfi_endproc",
            notice = sym $notice, holder = sym $holder, offset = const $offset,
        )
    };
}
pub(crate) use notice_then_jump;

/// Leaves the address of the calling thread's `gort_tls` in the first operand, and clobbers the second.
macro_rules! locate_thread_words {
    () => {
        "adrp {0}, :gottprel:gort_tls
         ldr {0}, [{0}, :gottprel_lo12:gort_tls]
         mrs {1}, tpidr_el0
         add {0}, {0}, {1}"
    };
}

#[inline(always)]
pub unsafe fn read_thread_word<const OFFSET: usize>() -> usize {
    let value;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            locate_thread_words!(),
            "ldr {0}, [{0}, #{2}]",
            out(reg) value, out(reg) _, const OFFSET, options(nostack, readonly, preserves_flags),
        );
    }
    value
}

#[inline(always)]
pub unsafe fn write_thread_word<const OFFSET: usize>(value: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            locate_thread_words!(),
            "str {2}, [{0}, #{3}]",
            out(reg) _, out(reg) _, in(reg) value, const OFFSET, options(nostack, preserves_flags),
        );
    }
}

pub fn thread_local_table() -> usize {
    let table;
    // SAFETY: it is the first word of the caller's control block.
    unsafe {
        asm!("mrs {0}, tpidr_el0", "ldr {0}, [{0}]", out(reg) table, options(nostack, readonly, preserves_flags))
    };
    table
}

#[inline(always)]
pub unsafe fn system_call(number: c_long, first: usize, rest: [usize; 5]) -> isize {
    let returned;
    // SAFETY: the caller's promise. The kernel changes only x0.
    unsafe {
        asm!(
            "svc #0",
            in("x8") number,
            inlateout("x0") first => returned,
            in("x1") rest[0],
            in("x2") rest[1],
            in("x3") rest[2],
            in("x4") rest[3],
            in("x5") rest[4],
            options(nostack, preserves_flags),
        );
    }
    returned
}

pub fn poll_now(requests: &mut [libc::pollfd]) -> c_long {
    let (no_time, no_mask) = (libc::timespec { tv_sec: 0, tv_nsec: 0 }, 0usize);
    // SAFETY: the requests are writable, and the kernel does not update a time of zero.
    unsafe { libc::syscall(libc::SYS_ppoll, requests.as_mut_ptr(), requests.len(), &no_time, no_mask, 0usize) }
}

pub fn valgrind_request(request: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: the rotations add up to two whole turns. Valgrind knows them as a request, which x4 points to.
    unsafe {
        asm!(
            "ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10",
            in("x4") request,
            inout("x3") answer,
            options(nostack),
        );
    }
    answer
}

#[inline(always)]
pub fn fence_after_update() {
    fence(Ordering::SeqCst);
}

#[inline(always)]
pub fn prefetch_line(address: usize) {
    // SAFETY: a prefetch never faults, and changes nothing.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, nomem, preserves_flags)) };
}

#[inline(always)]
pub fn newline_bits(bytes: &[u8; 64]) -> u64 {
    const WEIGHTS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128];
    // SAFETY: every aarch64 has Neon, and each part is 16 readable bytes.
    unsafe {
        let is_newline = |start: usize| vceqq_u8(vld1q_u8(bytes[start..].as_ptr()), vdupq_n_u8(b'\n'));
        let [a, b, c, d] = [0, 16, 32, 48].map(|start| vandq_u8(is_newline(start), vld1q_u8(WEIGHTS.as_ptr())));
        // Three rounds of adding neighbours turn eight weighted bytes into one.
        let quarters = vpaddq_u8(vpaddq_u8(a, b), vpaddq_u8(c, d));
        vgetq_lane_u64::<0>(vreinterpretq_u64_u8(vpaddq_u8(quarters, quarters)))
    }
}
