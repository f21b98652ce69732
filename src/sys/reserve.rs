//! Memory for the heap that is there when address space has run out, also in a forked child.

use dlmalloc::Allocator;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

const BYTES: usize = 4 << 20;
/// A collection that reports failure grows from here too, and may keep its block for good.
pub const LARGEST_BLOCK: usize = 512 << 10;
/// What the first heap leaves for one that a forked child starts.
const BYTES_FOR_CHILD: usize = 512 << 10;
const PAGE: usize = super::mapping::SMALLEST_PAGE;

#[repr(align(4096))]
struct Space([u8; BYTES]);

/// None of it is resident until it is used.
static mut SPACE: Space = Space([0; BYTES]);
/// It only rises, so the heap that a child starts gets none of its parent's blocks.
static GIVEN: AtomicUsize = AtomicUsize::new(0);

pub struct Reserve {
    end: usize,
}

impl Reserve {
    pub const AT_START: Self = Self { end: BYTES - BYTES_FOR_CHILD };
    pub const IN_CHILD: Self = Self { end: BYTES };

    fn start() -> *mut u8 {
        // SAFETY: only the address is taken.
        unsafe { (&raw mut SPACE.0).cast() }
    }

    pub fn holds(block: *mut u8) -> bool {
        block.addr().wrapping_sub(Self::start().addr()) < BYTES
    }
}

// SAFETY: each segment is zeroed, aligned and given once.
unsafe impl Allocator for Reserve {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let take = |given: usize| given.checked_add(size).filter(|&end| end <= self.end);
        let offset = GIVEN.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
        offset.map_or((null_mut(), 0, 0), |offset| (Self::start().wrapping_add(offset), size, 0))
    }

    fn remap(&self, _start: *mut u8, _size: usize, _new_size: usize, _can_move: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _start: *mut u8, _size: usize, _new_size: usize) -> bool {
        false
    }

    fn free(&self, _start: *mut u8, _size: usize) -> bool {
        false
    }

    fn can_release_part(&self, _flags: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}
