//! x86-64.
//!
//! A suspended stack, from its saved pointer upwards:
//!
//! ```text
//!  sp + 0   MXCSR, x87 control word
//!     + 8   r15 r14 r13 r12 rbx rbp      on a new stack, r12 is the entry function
//!     + 56  return address               on a new stack, `first_frame`
//! ```

use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};
use std::arch::{asm, naked_asm};
use std::ffi::{CStr, c_int, c_long, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence};

pub const LOADER: &CStr = c"ld-linux-x86-64.so.2";
pub const R_ABSOLUTE: u32 = 1;
pub const R_GLOB_DAT: u32 = 6;
pub const R_JUMP_SLOT: u32 = 7;

pub const LARGEST_PAGE: usize = 4096;

/// About what the kernel pushes to deliver a signal.
pub const SIGNAL_FRAME_BYTES: usize = 4096;

const DEFAULT_MXCSR: u32 = 0x1f80;
const DEFAULT_X87_CONTROL: u16 = 0x037f;
const DEFAULT_MODES: usize = DEFAULT_MXCSR as usize | (DEFAULT_X87_CONTROL as usize) << 32;

/// glibc's `sigjmp_buf`.
pub type JumpBuffer = MaybeUninit<[u64; 25]>;

unsafe extern "C" {
    fn __sigsetjmp(buffer: *mut JumpBuffer, saves_mask: c_int) -> c_int;
}

#[inline(always)]
pub fn page_size() -> usize {
    LARGEST_PAGE
}

/// The top of a suspended stack that will call `entry`.
#[inline(always)]
pub fn new_frame(entry: extern "C" fn() -> !) -> [usize; 8] {
    [DEFAULT_MODES, 0, 0, 0, entry as usize, 0, 0, first_frame as *const () as usize + 1]
}

/// Gives the floating-point unit the modes of a new stack.
#[inline(always)]
pub fn reset_float_modes() {
    let (mut mxcsr, mut control) = (0u32, 0u16);
    // SAFETY: stores into two locals, and loads only the ABI's default modes. Loading is slow, hence the test.
    unsafe {
        asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut mxcsr, in(reg) &raw mut control, options(nostack, preserves_flags));
        if mxcsr != DEFAULT_MXCSR || control != DEFAULT_X87_CONTROL {
            asm!("ldmxcsr [{0}]", "fldcw [{0} + 4]", in(reg) &DEFAULT_MODES, options(nostack, readonly));
        }
    }
}

/// Suspends the caller, stores its stack pointer in `save` with release ordering, and continues at `target`.
#[inline(always)]
pub unsafe fn switch_stacks(save: &AtomicUsize, target: usize) {
    // SAFETY: the caller's promise. The compiler's own call would be indirect.
    unsafe { asm!("call {}", sym switch, in("rdi") save, in("rsi") target, clobber_abi("C")) }
}

#[unsafe(naked)]
unsafe extern "C" fn switch(save: &AtomicUsize, target: usize) {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 56",
        ".cfi_def_cfa_offset 64",
        "stmxcsr [rsp]",
        "fnstcw [rsp + 4]",
        "mov [rsp + 8], r15",
        "mov [rsp + 16], r14",
        "mov [rsp + 24], r13",
        "mov [rsp + 32], r12",
        "mov [rsp + 40], rbx",
        "mov [rsp + 48], rbp",
        ".cfi_offset rbp, -16; .cfi_offset rbx, -24; .cfi_offset r12, -32",
        ".cfi_offset r13, -40; .cfi_offset r14, -48; .cfi_offset r15, -56",
        "movzx ecx, word ptr [rsp + 4]",
        // Leave the stack before publishing it, or a signal handler could use it under its next thread.
        "mov rdx, rsp",
        "mov rsp, rsi",
        "mov [rdi], rdx",
        // This is quicker than reading back what `stmxcsr` has just stored, to compare it.
        "ldmxcsr [rsp]",
        "cmp cx, [rsp + 4]",
        "jne 3f",
        "2:",
        ".cfi_remember_state",
        "mov r15, [rsp + 8]",
        "mov r14, [rsp + 16]",
        "mov r13, [rsp + 24]",
        "mov r12, [rsp + 32]",
        "mov rbx, [rsp + 40]",
        "mov rbp, [rsp + 48]",
        "add rsp, 56",
        ".cfi_def_cfa_offset 8",
        "ret",
        "3:",
        ".cfi_restore_state",
        "fldcw [rsp + 4]",
        "jmp 2b",
        ".cfi_endproc",
    )
}

/// The outermost frame of a stack. It is entered after the `nop`, since unwinders look one byte back.
///
/// The entry never returns. A `call` would leave a spare prediction, and throw off each return after the next switch.
#[unsafe(naked)]
unsafe extern "C" fn first_frame() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "nop",
        "lea rax, [rip + 2f]",
        "push rax",
        "jmp r12",
        "2: ud2",
        ".cfi_endproc"
    )
}

/// The instruction that a signal interrupted.
pub fn interrupted_at(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
}

pub fn stack_pointer(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize
}

/// Calls `body(task, junction, former stack pointer)` with the stack pointer at `junction`. Returns false if
/// that jumps to `bailout` instead of returning.
#[unsafe(naked)]
pub unsafe extern "C" fn call_at(
    task: *mut c_void,
    body: unsafe extern "C" fn(*mut c_void, *mut u8, *mut u8),
    bailout: *mut JumpBuffer,
    junction: usize,
) -> bool {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rdi; push rsi; push rcx; push rcx",
        "mov rdi, rdx",
        "xor esi, esi",
        "call qword ptr [rip + {set_jump}@GOTPCREL]",
        "test eax, eax",
        "mov eax, 0",
        "jnz 2f",
        "mov rdx, rsp",
        "mov rdi, [rbp - 8]",
        "mov rsi, [rbp - 24]",
        "mov rsp, rsi",
        "call qword ptr [rbp - 16]",
        "mov eax, 1",
        "2:",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        set_jump = sym __sigsetjmp,
    )
}

/// The body of a naked `fn(argument, function)` that calls the one with the other, in a frame of that personality.
macro_rules! call_with_personality {
    ($personality:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".hidden {personality}",
            ".cfi_personality 0x1b, {personality}",
            "push rax",
            ".cfi_def_cfa_offset 16",
            "call rsi",
            "pop rcx",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            personality = sym $personality,
        )
    };
}
pub(crate) use call_with_personality;

/// The body of a naked function of up to three arguments. It calls `notice`, and then jumps, with its own arguments
/// and return address, to the function whose address is `offset` bytes into the static `holder`.
macro_rules! notice_then_jump {
    ($notice:path, $holder:path, $offset:expr) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            // Three pushes align the stack.
            "push rdi", "push rsi", "push rdx",
            ".cfi_adjust_cfa_offset 24",
            "call {notice}",
            "pop rdx", "pop rsi", "pop rdi",
            ".cfi_adjust_cfa_offset -24",
            "jmp qword ptr [rip + {holder} + {offset}]",
            ".cfi_endproc",
            notice = sym $notice, holder = sym $holder, offset = const $offset,
        )
    };
}
pub(crate) use notice_then_jump;

/// # Safety
/// The word at `OFFSET` lies in `gort_tls`.
#[inline(always)]
pub unsafe fn read_thread_word<const OFFSET: usize>() -> usize {
    let value;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + gort_tls@GOTTPOFF]",
            "mov {0}, qword ptr fs:[{0} + {1}]",
            out(reg) value, const OFFSET, options(nostack, readonly, preserves_flags),
        );
    }
    value
}

/// # Safety
/// As for [`read_thread_word`].
#[inline(always)]
pub unsafe fn write_thread_word<const OFFSET: usize>(value: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "mov {0}, qword ptr [rip + gort_tls@GOTTPOFF]",
            "mov qword ptr fs:[{0} + {2}], {1}",
            out(reg) _, in(reg) value, const OFFSET, options(nostack, preserves_flags),
        );
    }
}

/// glibc's pointer into the calling thread's table of thread-local blocks.
pub fn thread_local_table() -> usize {
    // SAFETY: it is the second word of the caller's control block.
    unsafe { (libc::pthread_self() as *const usize).add(1).read_volatile() }
}

/// Returns the result, or a negated errno.
///
/// # Safety
/// The arguments suit the call.
#[inline(always)]
pub unsafe fn system_call(number: c_long, first: usize, rest: [usize; 5]) -> isize {
    let returned;
    // SAFETY: the caller's promise. The kernel clobbers only these registers.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => returned,
            in("rdi") first,
            in("rsi") rest[0],
            in("rdx") rest[1],
            in("r10") rest[2],
            in("r8") rest[3],
            in("r9") rest[4],
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack, preserves_flags),
        );
    }
    returned
}

/// poll(2) without waiting, as a bare call.
pub fn poll_now(requests: &mut [libc::pollfd]) -> c_long {
    // SAFETY: the requests are writable.
    unsafe { libc::syscall(libc::SYS_poll, requests.as_mut_ptr(), requests.len(), 0) }
}

/// Zero without Valgrind.
pub fn valgrind_request(request: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: the rotations add up to two whole turns. Valgrind knows them as a request, which rax points to.
    unsafe {
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") request,
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer
}

/// Makes the `SeqCst` read-modify-write before it a full fence, which here it is already.
#[inline(always)]
pub fn fence_after_update() {
    compiler_fence(Ordering::SeqCst);
}

/// Starts fetching a cache line, to write to it.
#[inline(always)]
pub fn prefetch_line(address: usize) {
    // SAFETY: a prefetch never faults, and changes nothing.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, nomem, preserves_flags)) };
}

/// Bit `n` says whether byte `n` is a newline.
#[inline(always)]
pub fn newline_bits(bytes: &[u8; 64]) -> u64 {
    // SAFETY: every x86-64 has SSE2, and each part is 16 readable bytes.
    let newlines_in = |part: &[u8; 16]| unsafe {
        _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(part.as_ptr().cast()), _mm_set1_epi8(b'\n' as i8))) as u64
    };
    bytes.as_chunks().0.iter().rfold(0, |later, part| later << 16 | newlines_in(part))
}
