//! The pool of guarded stacks.
//!
//! A stack's slot is a guard and then the stack. Slots are *fresh* (reserved address space only) or *warm*
//! (guarded, perhaps with resident pages). Each goroutine record has a slot reserved for it, so a
//! goroutine that was accepted can start. A stack is never handed out unguarded.

use super::runtime::Runtime;
use crate::sys::lock::Lock;
use crate::sys::{Error, Result, arch, mapping, valgrind};
use once_cell::sync::OnceCell;
use std::cell::Cell;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Large, as compilers do not probe big frames by default. An odd number of pages spreads the stacks' tops over
/// all of the TLB's sets.
const GUARD_BYTES: usize = 64 << 10 | arch::LARGEST_PAGE;
const SMALLEST: u32 = 15;
const LARGEST: u32 = 30;
const BATCH: usize = 16;
const CACHE_SLOTS: usize = 2 * BATCH;
/// What stays warm in an idle process, for each size.
const KEPT_BYTES: usize = 16 << 20;
const MAPPINGS_FOR_HOST: usize = 4096;

/// A power of two, and at least a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StackSize(u32);

impl StackSize {
    pub const DEFAULT: Self = Self(18);

    pub fn at_least(bytes: usize) -> Result<Self> {
        let fits = (1 << SMALLEST..=1 << LARGEST).contains(&bytes);
        if fits { Ok(Self(bytes.max(mapping::page_size()).next_power_of_two().ilog2())) } else { Err(Error::INVALID) }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (SMALLEST..=LARGEST).map(Self)
    }

    pub fn bytes(self) -> usize {
        1 << self.0
    }

    fn slot_bytes(self) -> usize {
        GUARD_BYTES + self.bytes()
    }

    fn kept(self) -> usize {
        KEPT_BYTES / self.bytes()
    }
}

/// A slot's address, with its size in the low bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack(NonZeroUsize);

impl Stack {
    fn new(slot: usize, size: StackSize) -> Self {
        Self(NonZeroUsize::new(slot | size.0 as usize).expect("sizes are not zero"))
    }

    #[inline(always)]
    pub fn size(self) -> StackSize {
        StackSize((self.0.get() % mapping::SMALLEST_PAGE) as u32)
    }

    fn slot(self) -> Range<usize> {
        let start = self.0.get() & !(mapping::SMALLEST_PAGE - 1);
        start..start + self.size().slot_bytes()
    }

    /// Whether a fault at `address` hit the guard. The kernel gives no address when a signal's frame did.
    pub fn is_overflowed_by(self, address: usize, interrupted: &libc::ucontext_t) -> bool {
        let is_at_end =
            || self.guard().contains(&arch::stack_pointer(interrupted).wrapping_sub(arch::SIGNAL_FRAME_BYTES));
        self.guard().contains(&address) || (address == 0 && is_at_end())
    }

    fn guard(self) -> Range<usize> {
        self.slot().start..self.slot().start + GUARD_BYTES
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.guard().end..self.slot().end
    }

    /// Tops are staggered over half a page, or every stack's busy end would share a few cache sets.
    pub fn top(self) -> usize {
        self.slot().end - (self.0.get() >> 16) % 31 * 64
    }
}

#[derive(Default)]
struct Pool {
    /// Has room for every slot, so that returning a stack never allocates.
    warm: Vec<Stack>,
    fresh: Vec<Range<usize>>,
    slots: usize,
    /// All the slots.
    mappings: Vec<Range<usize>>,
    /// The fewest warm stacks since the last trim began: that many have lain unused.
    unused: usize,
}

/// How this kernel can guard.
struct Guards {
    regions: bool,
    /// How many more slots may be reserved. Without regions, each costs two mappings.
    budget: AtomicUsize,
}

pub struct Stacks {
    pub default_size: StackSize,
    guards: OnceCell<Guards>,
    pools: [Lock<Pool>; (LARGEST - SMALLEST + 1) as usize],
}

impl Stacks {
    pub fn new(default_size: StackSize) -> Self {
        Self { default_size, guards: OnceCell::new(), pools: Default::default() }
    }

    fn pool(&self, size: StackSize) -> &Lock<Pool> {
        &self.pools[(size.0 - SMALLEST) as usize]
    }

    fn guards(&self) -> &Guards {
        self.guards.get_or_init(|| {
            let regions = mapping::has_guard_regions();
            let budget =
                if regions { usize::MAX } else { mapping::mappings_left().saturating_sub(MAPPINGS_FOR_HOST) / 2 };
            Guards { regions, budget: AtomicUsize::new(budget) }
        })
    }

    pub fn has_guard_regions(&self) -> bool {
        self.guards().regions
    }

    /// Adds `count` fresh slots. Returns the address of `extra` bytes, a multiple of a page, that come with them.
    pub fn reserve(&self, size: StackSize, count: usize, extra: usize) -> Result<usize> {
        let budget = &self.guards().budget;
        budget
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(count))
            .map_err(|_| Error::STACKS)?;
        let add = |range: Range<usize>| {
            let mut pool = self.pool(size).lock();
            let room = pool.slots + count - pool.warm.len();
            if pool.warm.try_reserve(room).and(pool.fresh.try_reserve(2)).and(pool.mappings.try_reserve(1)).is_err() {
                // SAFETY: the range was reserved just now.
                unsafe { mapping::release(&range) };
                return Err(Error::NO_MEMORY);
            }
            pool.slots += count;
            pool.mappings.push(range.start + extra..range.end);
            pool.fresh.push(range.start + extra..range.end);
            let slots = (range.start + extra..range.end).step_by(size.slot_bytes());
            valgrind::register_stacks(slots.map(|slot| slot + GUARD_BYTES..slot + size.slot_bytes()));
            Ok(range.start)
        };
        mapping::reserve(extra + count * size.slot_bytes()).and_then(add).inspect_err(|_| {
            budget.fetch_add(count, Ordering::Relaxed);
        })
    }

    pub fn take_one(&self, size: StackSize) -> Result<Stack> {
        let mut taken = None;
        self.take(size, 1, |stack| taken = Some(stack))?;
        Ok(taken.expect("success means at least one"))
    }

    /// Passes between one and `most` stacks to `take`.
    fn take(&self, size: StackSize, most: usize, mut take: impl FnMut(Stack)) -> Result {
        let slots = loop {
            let mut pool = self.pool(size).lock();
            if !pool.warm.is_empty() {
                let rest = pool.warm.len().saturating_sub(most);
                pool.warm.drain(rest..).for_each(&mut take);
                pool.unused = pool.unused.min(rest);
                return Ok(());
            }
            if let Some(range) = pool.fresh.pop() {
                let end = range.end.min(range.start + most * size.slot_bytes());
                pool.fresh.extend(Some(end..range.end).filter(|rest| !rest.is_empty()));
                break range.start..end;
            }
            drop(pool);
            self.reserve(size, size.kept().clamp(1, BATCH), 0).or_else(|_| self.reserve(size, 1, 0))?;
        };
        let stacks = slots.clone().step_by(size.slot_bytes()).map(|slot| Stack::new(slot, size));
        let mut guards = [libc::iovec { iov_base: std::ptr::null_mut(), iov_len: GUARD_BYTES }; BATCH];
        guards.iter_mut().zip(stacks.clone()).for_each(|(guard, stack)| guard.iov_base = stack.guard().start as _);
        // SAFETY: these slots were fresh, and are now ours alone.
        unsafe { mapping::guard(&guards[..stacks.len()], self.has_guard_regions()) }
            .inspect_err(|_| self.pool(size).lock().fresh.push(slots))?;
        stacks.for_each(take);
        Ok(())
    }

    /// Takes back stacks of one size that nothing runs on.
    pub fn give_back(runtime: &Runtime, size: StackSize, stacks: impl Iterator<Item = Stack>) {
        let mut pool = runtime.stacks.pool(size).lock();
        pool.warm.extend(stacks);
        let has_surplus = pool.warm.len() > size.kept();
        drop(pool);
        if has_surplus && let Some(workers) = runtime.started() {
            workers.janitor.plan_trim();
        }
    }

    pub fn mappings(&self) -> Vec<Range<usize>> {
        self.pools.iter().flat_map(|pool| pool.lock().mappings.clone()).collect()
    }

    pub fn has_surplus(&self) -> bool {
        StackSize::all().any(|size| self.pool(size).lock().warm.len() > size.kept())
    }

    /// Makes the stacks that have lain unused since the last call fresh again, calling `between` often.
    pub fn trim(&self, size: StackSize, mut between: impl FnMut()) {
        const LONGEST_RUN: usize = 256;
        let mut surplus = Vec::new();
        {
            let mut pool = self.pool(size).lock();
            let count = pool.unused.min(pool.warm.len().saturating_sub(size.kept()));
            if surplus.try_reserve(count).is_ok() {
                surplus.extend(pool.warm.drain(..count));
            }
            pool.unused = pool.warm.len();
        }
        // Page tables go only with whole runs of neighbours.
        surplus.sort_unstable();
        for run in
            surplus.chunk_by(|low, high| low.slot().end == high.slot().start).flat_map(|run| run.chunks(LONGEST_RUN))
        {
            let range = run[0].slot().start..run[run.len() - 1].slot().end;
            // SAFETY: these slots are in no pool and no use.
            let is_reset = unsafe { mapping::reset(&range) }.is_ok();
            let mut pool = self.pool(size).lock();
            if is_reset {
                pool.fresh.push(range);
            } else {
                pool.warm.extend(run);
            }
            drop(pool);
            between();
        }
    }
}

/// A P's stacks of one size, the most recently used on top.
pub struct StackCache {
    size: Cell<StackSize>,
    length: Cell<usize>,
    stacks: [Cell<Option<Stack>>; CACHE_SLOTS],
}

impl StackCache {
    pub fn new(size: StackSize) -> Self {
        Self { size: Cell::new(size), length: Cell::new(0), stacks: Default::default() }
    }

    pub fn size(&self) -> StackSize {
        self.size.get()
    }

    /// The cache must be empty.
    pub fn set_size(&self, size: StackSize) {
        self.size.set(size);
    }

    #[inline(always)]
    pub fn suits(&self, stack: Stack) -> bool {
        stack.size() == self.size.get()
    }

    #[inline(always)]
    pub fn take_cached(&self) -> Option<Stack> {
        self.length.set(self.length.get().checked_sub(1)?);
        self.stacks[self.length.get() % CACHE_SLOTS].get()
    }

    pub fn take(&self, runtime: &Runtime) -> Result<Stack> {
        if self.length.get() == 0 {
            runtime.stacks.take(self.size.get(), BATCH, |stack| self.push(stack))?;
        }
        Ok(self.take_cached().expect("just filled"))
    }

    #[inline(always)]
    fn push(&self, stack: Stack) {
        self.stacks[self.length.get()].set(Some(stack));
        self.length.set(self.length.get() + 1);
    }

    /// The caller may still be running on `stack`: no other thread gets it before the next call.
    #[inline(always)]
    pub fn put(&self, runtime: &Runtime, stack: Stack) {
        if self.length.get() == CACHE_SLOTS {
            self.keep_only(runtime, BATCH);
        }
        self.push(stack);
    }

    pub fn flush(&self, runtime: &Runtime) {
        if self.length.get() != 0 {
            self.keep_only(runtime, 0);
        }
    }

    #[cold]
    fn keep_only(&self, runtime: &Runtime, kept: usize) {
        let (older, newer) = self.stacks[..self.length.get()].split_at(self.length.get() - kept);
        Stacks::give_back(runtime, self.size.get(), older.iter().filter_map(Cell::get));
        self.stacks.iter().zip(newer).for_each(|(slot, stack)| slot.set(stack.get()));
        self.length.set(kept);
    }
}
