//! Rust's allocator in this library.
//!
//! It cannot be libc's: a preempted goroutine may hold malloc's lock, and the runtime must run to resume
//! it. Three things are added to dlmalloc:
//! - A thread in here says so, and is not preempted.
//! - `fork` takes no lock, so a child may find the heap half changed. It then starts a new one. Each block
//!   ends in its heap's epoch, and blocks of an older heap are never freed.
//! - A reserve lets small allocations that cannot report failure succeed when memory has run out.
//!   [`try_allocate`] leaves it alone.

use super::atomic::Backoff;
use super::reserve::{LARGEST_BLOCK, Reserve};
use super::segments::Segments;
use super::{Error, Result, tls};
use dlmalloc::Dlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

const MIN_ALIGN: usize = 16;
const CLASS_BYTES: usize = 32;
const CLASSES: usize = 16;
/// Enough for the handles of a hundred goroutines that are started and joined together.
const CACHED_BYTES_PER_CLASS: usize = 32 << 10;

struct Heap {
    locked: AtomicBool,
    epoch: AtomicU8,
    arena: UnsafeCell<Arena>,
}

struct Arena {
    blocks: Dlmalloc<Segments>,
    reserve: Dlmalloc<Reserve>,
    /// The bytes of all blocks.
    used: usize,
}

/// One thread's freed small blocks, chained through their first word.
#[derive(Default)]
pub struct Cache {
    first: [Option<NonNull<u8>>; CLASSES],
    lengths: [u16; CLASSES],
}

// SAFETY: `locked` guards the arena.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap {
    locked: AtomicBool::new(false),
    epoch: AtomicU8::new(0),
    arena: UnsafeCell::new(Arena::new(Reserve::AT_START)),
};

impl Arena {
    const fn new(reserve: Reserve) -> Self {
        Self {
            blocks: Dlmalloc::new_with_allocator(Segments::new()),
            reserve: Dlmalloc::new_with_allocator(reserve),
            used: 0,
        }
    }

    fn allocate(&mut self, size: usize, align: usize, may_use_reserve: bool) -> *mut u8 {
        // SAFETY: sizes are not zero, and alignments are powers of two.
        let mut block = unsafe { self.blocks.malloc(size, align) };
        if block.is_null() && may_use_reserve && size <= LARGEST_BLOCK {
            // SAFETY: as above.
            block = unsafe { self.reserve.malloc(size, align) };
        }
        self.used += if block.is_null() { 0 } else { size };
        block
    }

    /// # Safety
    /// This arena made the block with this size and alignment, and nothing uses it.
    unsafe fn free(&mut self, block: *mut u8, size: usize, align: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if Reserve::holds(block) {
                self.reserve.free(block, size, align)
            } else {
                self.blocks.free(block, size, align)
            }
        }
        self.used -= size;
    }
}

/// The size of the block for `layout`, epoch included, and its class if it can be cached.
pub(super) fn block_size(layout: Layout) -> (usize, Option<usize>) {
    let class = layout.size() / CLASS_BYTES;
    ((class + 1) * CLASS_BYTES, (class < CLASSES && layout.align() <= MIN_ALIGN).then_some(class))
}

impl Heap {
    fn with_arena<R>(&self, work: impl FnOnce(&mut Arena) -> R) -> R {
        let mut backoff = Backoff::default();
        while self.locked.swap(true, Ordering::Acquire) {
            backoff.wait();
        }
        // SAFETY: this thread holds the lock.
        let result = work(unsafe { &mut *self.arena.get() });
        self.locked.store(false, Ordering::Release);
        result
    }

    /// # Safety
    /// `allocate` made the block with this size and alignment, and nothing uses it.
    unsafe fn release(&self, block: *mut u8, size: usize, align: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if block.add(size - 1).read() == self.epoch.load(Ordering::Relaxed) {
                self.with_arena(|arena| arena.free(block, size, align));
            }
        }
    }

    #[inline(always)]
    fn unpreempted<R>(work: impl FnOnce(Option<&mut Cache>) -> R) -> R {
        tls::IN_HEAP.set(1);
        // SAFETY: `use_cache` gave this thread the cache, and the allocator is not reentered.
        let result = work(unsafe { (tls::HEAP_CACHE.get() as *mut Cache).as_mut() });
        tls::IN_HEAP.set(0);
        result
    }

    #[inline(always)]
    fn allocate(&self, layout: Layout, may_use_reserve: bool) -> *mut u8 {
        let (size, class) = block_size(layout);
        Self::unpreempted(|cache| {
            if let (Some(cache), Some(class)) = (cache, class)
                && let Some(block) = cache.first[class]
            {
                // SAFETY: a cached block starts with the next one.
                cache.first[class] = unsafe { block.cast().read() };
                cache.lengths[class] -= 1;
                return block.as_ptr();
            }
            let block = self.with_arena(|arena| arena.allocate(size, layout.align().max(MIN_ALIGN), may_use_reserve));
            if !block.is_null() {
                // SAFETY: the block has `size` bytes.
                unsafe { block.add(size - 1).write(self.epoch.load(Ordering::Relaxed)) };
            }
            block
        })
    }
}

// SAFETY: blocks come from dlmalloc with at least the layout's size and alignment, and have one owner.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.allocate(layout, true)
    }

    /// Spelt out so that it is larger than `alloc`. LLVM 21 and 22 crash if they inline and delete a small one, and
    /// then merge a call of `alloc` and a memset into a call of it.
    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = self.allocate(layout, true);
        if !block.is_null() {
            // SAFETY: the block has that many bytes.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        #[cfg(feature = "quarantine")]
        let Some((block, layout)) = Self::unpreempted(|_| super::quarantine::exchange(block, layout)) else { return };
        let (size, class) = block_size(layout);
        // SAFETY: `allocate` made the block from the same layout, and the caller is done with it.
        Self::unpreempted(|cache| unsafe {
            if let (Some(cache), Some(class)) = (cache, class)
                && usize::from(cache.lengths[class]) * size < CACHED_BYTES_PER_CLASS
                && !Reserve::holds(block)
            {
                block.cast::<Option<NonNull<u8>>>().write(cache.first[class]);
                cache.first[class] = NonNull::new(block);
                cache.lengths[class] += 1;
            } else {
                self.release(block, size, layout.align().max(MIN_ALIGN));
            }
        });
    }
}

/// Sets the cache that this thread uses.
///
/// # Safety
/// Nothing else uses the cache until this thread has given it up.
pub unsafe fn use_cache(cache: *mut Cache) {
    tls::HEAP_CACHE.set(cache as usize);
}

/// Empties this thread's cache, and stops using it.
pub fn give_up_cache() {
    Heap::unpreempted(|cache| {
        let emptied = cache.map(std::mem::take).unwrap_or_default();
        for (class, mut next) in emptied.first.into_iter().enumerate() {
            while let Some(block) = next {
                // SAFETY: a cached block starts with the next one, and has its class's size.
                unsafe {
                    next = block.cast().read();
                    HEAP.release(block.as_ptr(), (class + 1) * CLASS_BYTES, MIN_ALIGN);
                }
            }
        }
    });
    tls::HEAP_CACHE.set(0);
}

/// The bytes that are allocated, or in a thread's cache.
pub fn used_bytes() -> usize {
    let used = Heap::unpreempted(|_| HEAP.with_arena(|arena| arena.used));
    #[cfg(feature = "quarantine")]
    let used = used.saturating_sub(super::quarantine::held_bytes());
    used
}

/// Uninitialised memory that the global allocator frees.
pub fn try_allocate(layout: Layout) -> Result<NonNull<u8>> {
    NonNull::new(HEAP.allocate(layout, false)).ok_or(Error::NO_MEMORY)
}

pub fn try_box<T>(value: T) -> Result<Box<T>> {
    const { assert!(size_of::<T>() != 0) };
    let block = try_allocate(Layout::new::<T>())?.cast::<T>();
    // SAFETY: the block is the global allocator's, with `T`'s layout.
    unsafe {
        block.write(value);
        Ok(Box::from_raw(block.as_ptr()))
    }
}

pub(super) fn recover_after_fork() {
    if HEAP.locked.swap(false, Ordering::Relaxed) {
        // SAFETY: the child has one thread, which is not in the allocator.
        unsafe { HEAP.arena.get().write(Arena::new(Reserve::IN_CHILD)) };
        HEAP.epoch.fetch_add(1, Ordering::Relaxed);
    }
}
