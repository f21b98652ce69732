//! Address space for stacks, and the guards between them.

use super::error::syscall;
use super::{Error, Result, fork};
use std::ffi::{c_int, c_void};
use std::ops::Range;

pub use super::arch::page_size;

const MADV_GUARD_INSTALL: c_int = 102;
const PIDFD_SELF: c_int = -10000;
/// Arm kernels may have pages of 16 or 64 KiB instead.
pub const SMALLEST_PAGE: usize = 4096;

/// Reserves zeroed memory that takes up nothing until it is touched.
pub fn reserve(bytes: usize) -> Result<Range<usize>> {
    // SAFETY: the kernel picks unused addresses.
    unsafe { map(0, bytes, 0) }
}

/// Returns a range's pages, guards and page tables to the kernel, and leaves it as if newly reserved.
///
/// # Safety
/// The range came from [`reserve`], and is not in use.
pub unsafe fn reset(range: &Range<usize>) -> Result {
    // SAFETY: the caller's promise.
    unsafe { map(range.start, range.len(), libc::MAP_FIXED) }.map(drop)
}

/// # Safety
/// As for [`reset`].
pub unsafe fn release(range: &Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(range.start as *mut c_void, range.len()) };
}

unsafe fn map(address: usize, bytes: usize, flags: c_int) -> Result<Range<usize>> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: the callers own any address that they fix.
    unsafe {
        let start = libc::mmap(address as *mut c_void, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return Err(Error::NO_MEMORY);
        }
        // One touched byte must not make 2 MiB resident. MAP_STACK says so only since Linux 6.7.
        libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE);
        Ok(start as usize..start as usize + bytes)
    }
}

/// Whether guard regions work. Some emulators accept the call and guard nothing, so this tries one.
pub fn has_guard_regions() -> bool {
    // Valgrind does not know them, and faults when it reads one.
    if super::valgrind::is_running() {
        return false;
    }
    let Ok(page) = reserve(page_size()) else { return false };
    // SAFETY: the page is ours, and `access` only reads it as a path.
    unsafe {
        let guarded = libc::madvise(page.start as *mut c_void, page_size(), MADV_GUARD_INSTALL) == 0
            && syscall(libc::access(page.start as *const _, libc::F_OK))
                .is_err_and(|error| error.is_errno(libc::EFAULT));
        release(&page);
        guarded
    }
}

/// Makes each range fault on access: as a guard region if `regions`, and else at the cost of two mappings.
///
/// # Safety
/// The ranges lie in reserved memory that is not in use.
pub unsafe fn guard(ranges: &[libc::iovec], regions: bool) -> Result {
    let total: usize = ranges.iter().map(|range| range.iov_len).sum();
    // SAFETY: the caller's promise.
    unsafe {
        if regions
            && libc::syscall(
                libc::SYS_process_madvise,
                PIDFD_SELF,
                ranges.as_ptr(),
                ranges.len(),
                MADV_GUARD_INSTALL,
                0,
            ) == total as i64
        {
            return Ok(());
        }
        // The batch call is newer than guard regions, and locked memory refuses both.
        for range in ranges {
            if !(regions && libc::madvise(range.iov_base, range.iov_len, MADV_GUARD_INSTALL) == 0) {
                syscall(libc::mprotect(range.iov_base, range.iov_len, libc::PROT_NONE)).map_err(|_| Error::STACKS)?;
            }
        }
    }
    Ok(())
}

/// How many more mappings the kernel allows this process.
pub fn mappings_left() -> usize {
    const KERNEL_DEFAULT: usize = 65_530;
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|text| text.trim().parse().ok());
    let used = std::fs::read("/proc/self/maps").map_or(0, |maps| maps.iter().filter(|&&byte| byte == b'\n').count());
    limit.unwrap_or(KERNEL_DEFAULT).saturating_sub(used)
}

/// Visits loaded objects, with their segments, until `visit` gives false. It holds the dynamic loader's lock, which is
/// recursive, and which a forked child would find held for good.
pub fn each_object(mut visit: &mut dyn FnMut(&libc::dl_phdr_info, &[libc::Elf64_Phdr]) -> bool) {
    unsafe extern "C" fn each(object: *mut libc::dl_phdr_info, _size: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that its lock keeps in place, and passes the pointer from below.
        unsafe {
            let (object, visit) = (&*object, &mut *visit.cast::<&mut dyn FnMut(&_, &[_]) -> bool>());
            (!visit(object, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))).into()
        }
    }
    // SAFETY: the visitor outlives the call.
    fork::holds_off(|| unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) });
}

/// Visits each segment of each loaded object, with its addresses.
pub fn each_segment(visit: &mut dyn FnMut(&libc::Elf64_Phdr, Range<usize>)) {
    each_object(&mut |object, segments| {
        for segment in segments {
            let start = object.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
            visit(segment, start..start + segment.p_memsz as usize);
        }
        true
    });
}

/// The loaded segment that holds `address`.
pub fn code_around(address: usize) -> Option<Range<usize>> {
    let mut found = None;
    each_segment(&mut |segment, range| {
        if segment.p_type == libc::PT_LOAD && range.contains(&address) {
            found = Some(range);
        }
    });
    found
}

/// The loaded file that holds `address`. Takes the dynamic loader's lock.
pub fn library_at(address: usize) -> Option<libc::Dl_info> {
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: `dladdr` fills `info` when it succeeds.
    unsafe { (libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

/// How much of a mapped range is in memory.
pub fn resident_bytes(range: &Range<usize>) -> usize {
    let mut pages = [0u8; 4096];
    let mut count_from = |start: usize| {
        let length = (range.end - start).min(pages.len() * page_size());
        // SAFETY: there is a byte for each page.
        let is_known = unsafe { libc::mincore(start as *mut c_void, length, pages.as_mut_ptr()) } == 0;
        pages[..length / page_size()].iter().filter(|&&page| is_known && page & 1 != 0).count()
    };
    range.clone().step_by(4096 * page_size()).map(&mut count_from).sum::<usize>() * page_size()
}
