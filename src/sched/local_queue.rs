//! A P's run queue: a bounded ring and a run-next slot, with one owner and any number of thieves.
//!
//! Invariants:
//! - The ring holds the items at `head..tail`, at most `N`. Only the owner writes `tail` and the slots,
//!   and it writes a slot only while that slot is outside `head..tail`.
//! - Items leave by a compare-and-swap on `head`. A thief copies slots first; if the owner has reused one
//!   meanwhile, `head` has moved, the swap fails and the copy is dropped. The swap's release pairs with
//!   the owner's acquiring load of `head`, so the owner reuses a slot only after it has been read.
//! - Only the owner fills the run-next slot, so a plain store fills an empty one. Anyone empties it, by a
//!   read-modify-write.
//! - While the queue is *private* no thief is at work, and the owner takes items with plain stores. Thieves
//!   count themselves in `access`, and the owner makes it private only from zero. It stops being so when
//!   the owner says; or when another thread has made it *opening*, which the owner treats as shared, and
//!   then knows that the owner is not in the middle of taking an item.

use crate::sys::atomic::{AtomicPtr, AtomicU32, Ordering};
use crate::sys::hint::seldom;
use std::marker::PhantomData;
use std::ptr::null_mut;

const PRIVATE: u32 = 1 << 31;
const OPENING: u32 = 1 << 30;

/// The side of the queue that any thread may use. `N` is a power of two.
#[repr(C)]
pub struct LocalQueue<T: 'static, const N: usize> {
    head: AtomicU32,
    tail: AtomicU32,
    next: AtomicPtr<T>,
    access: AtomicU32,
    slots: [AtomicPtr<T>; N],
}

/// The side of the queue that only its owner may use.
pub struct Owner<'a, T: 'static, const N: usize>(&'a LocalQueue<T, N>, PhantomData<*mut ()>);

/// The ring's end at one moment.
#[derive(Clone, Copy)]
pub struct Mark(u32);

fn item<T>(pointer: *mut T) -> Option<&'static T> {
    // SAFETY: the queue stores only pointers made from `&'static T`.
    unsafe { pointer.as_ref() }
}

impl<T, const N: usize> Default for LocalQueue<T, N> {
    fn default() -> Self {
        Self {
            head: AtomicU32::new(0),
            tail: AtomicU32::new(0),
            next: AtomicPtr::new(null_mut()),
            access: AtomicU32::new(0),
            slots: std::array::from_fn(|_| AtomicPtr::new(null_mut())),
        }
    }
}

impl<T, const N: usize> LocalQueue<T, N> {
    /// # Safety
    /// The caller is the queue's one owner, and ownership passes between threads with synchronisation.
    #[inline(always)]
    pub unsafe fn owner(&self) -> Owner<'_, T, N> {
        Owner(self, PhantomData)
    }

    #[inline(always)]
    fn slot(&self, position: u32) -> &AtomicPtr<T> {
        &self.slots[position as usize % N]
    }

    #[inline(always)]
    fn advance(&self, head: u32, count: u32) -> bool {
        self.head.compare_exchange(head, head.wrapping_add(count), Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }

    /// Whether thieves are kept out.
    #[inline(always)]
    pub fn is_private(&self) -> bool {
        self.access.load(Ordering::Relaxed) >= OPENING
    }

    /// Lets thieves in from another thread than the owner's. `owner_is_elsewhere` must fence with the owner,
    /// and say whether it was then outside the queue's methods.
    pub fn share_if(&self, owner_is_elsewhere: impl FnOnce() -> bool) {
        let change = |from, to| self.access.compare_exchange(from, to, Ordering::AcqRel, Ordering::Relaxed);
        if matches!(change(PRIVATE, OPENING), Ok(_) | Err(OPENING)) && owner_is_elsewhere() {
            let _ = change(OPENING, 0);
        }
    }

    fn as_thief(&self, steal: impl FnOnce() -> Option<&'static T>) -> Option<&'static T> {
        let join = |access| (access < OPENING).then_some(access + 1);
        self.access.fetch_update(Ordering::Acquire, Ordering::Relaxed, join).ok()?;
        let stolen = steal();
        self.access.fetch_sub(1, Ordering::Release);
        stolen
    }

    /// Exact for the owner's own pushes, and a hint for other threads.
    pub fn is_empty(&self) -> bool {
        self.next.load(Ordering::Acquire).is_null() && !self.holds_items_before(self.mark())
    }

    /// A hint.
    pub fn len(&self) -> usize {
        let head = self.head.load(Ordering::Acquire);
        (self.mark().0.wrapping_sub(head) as usize).min(N) + usize::from(!self.next.load(Ordering::Relaxed).is_null())
    }

    pub fn mark(&self) -> Mark {
        Mark(self.tail.load(Ordering::Acquire))
    }

    /// Whether something that was in the ring at `mark` still is.
    pub fn holds_items_before(&self, mark: Mark) -> bool {
        mark.0.wrapping_sub(self.head.load(Ordering::Acquire)) as i32 > 0
    }

    /// Moves the older half of the ring into the thief's, which is empty, and returns the oldest item.
    pub fn steal_half(&self, thief: &Owner<T, N>) -> Option<&'static T> {
        self.as_thief(|| self.move_half(thief))
    }

    fn move_half(&self, thief: &Owner<T, N>) -> Option<&'static T> {
        let own_tail = thief.0.tail.load(Ordering::Relaxed);
        loop {
            let head = self.head.load(Ordering::Acquire);
            let length = self.tail.load(Ordering::Acquire).wrapping_sub(head);
            if length == 0 {
                return None;
            }
            if length as usize > N {
                // `head` is older than `tail` by more than a lap.
                continue;
            }
            let count = length.div_ceil(2);
            let oldest = self.slot(head).load(Ordering::Relaxed);
            for offset in 1..count {
                let stolen = self.slot(head.wrapping_add(offset)).load(Ordering::Relaxed);
                thief.0.slot(own_tail.wrapping_add(offset - 1)).store(stolen, Ordering::Relaxed);
            }
            if self.advance(head, count) {
                thief.0.tail.store(own_tail.wrapping_add(count - 1), Ordering::Release);
                return item(oldest);
            }
        }
    }

    pub fn steal_next(&self) -> Option<&'static T> {
        let take = |next: *mut T| (!next.is_null()).then_some(null_mut());
        self.as_thief(|| item(self.next.fetch_update(Ordering::Acquire, Ordering::Relaxed, take).ok()?))
    }
}

impl<T, const N: usize> Owner<'_, T, N> {
    /// Keeps thieves out, unless one is at work.
    pub fn make_private(&self) {
        if self.0.access.load(Ordering::Relaxed) == 0 {
            let _ = self.0.access.compare_exchange(0, PRIVATE, Ordering::Acquire, Ordering::Relaxed);
        }
    }

    pub fn share(&self) {
        if self.0.is_private() {
            // Another thread may finish opening it first, and let a thief in.
            self.0.access.fetch_and(!(PRIVATE | OPENING), Ordering::Release);
        }
    }

    #[inline(always)]
    fn is_alone(&self) -> bool {
        // The other way has an atomic instruction, beside which a jump is nothing.
        !seldom(self.0.access.load(Ordering::Relaxed) != PRIVATE)
    }

    #[inline(always)]
    fn swap_next(&self, new: *mut T) -> Option<&'static T> {
        let old = self.0.next.load(Ordering::Relaxed);
        if old.is_null() || self.is_alone() {
            self.0.next.store(new, Ordering::Release);
            return item(old);
        }
        item(self.0.next.swap(new, Ordering::AcqRel))
    }

    /// Puts `new` in the run-next slot, and returns what it displaced.
    #[inline(always)]
    pub fn replace_next(&self, new: &'static T) -> Option<&'static T> {
        self.swap_next(std::ptr::from_ref(new).cast_mut())
    }

    #[inline(always)]
    pub fn take_next(&self) -> Option<&'static T> {
        if self.0.next.load(Ordering::Relaxed).is_null() { None } else { self.swap_next(null_mut()) }
    }

    /// Appends to the ring, and says whether there was room.
    #[inline(always)]
    pub fn push(&self, item: &'static T) -> bool {
        let tail = self.0.tail.load(Ordering::Relaxed);
        let has_room = (tail.wrapping_sub(self.0.head.load(Ordering::Acquire)) as usize) < N;
        if has_room {
            self.append(tail, item);
        }
        has_room
    }

    #[inline(always)]
    fn append(&self, tail: u32, item: &'static T) {
        self.0.slot(tail).store(std::ptr::from_ref(item).cast_mut(), Ordering::Relaxed);
        self.0.tail.store(tail.wrapping_add(1), Ordering::Release);
    }

    /// Takes the ring's oldest item.
    #[inline(always)]
    pub fn pop(&self) -> Option<&'static T> {
        loop {
            let head = self.0.head.load(Ordering::Acquire);
            if head == self.0.tail.load(Ordering::Relaxed) {
                return None;
            }
            let oldest = self.0.slot(head).load(Ordering::Relaxed);
            if self.is_alone() {
                self.0.head.store(head.wrapping_add(1), Ordering::Release);
                return item(oldest);
            } else if self.0.advance(head, 1) {
                return item(oldest);
            }
        }
    }

    /// Takes the ring's oldest item and appends `new`, unless the ring is empty or the run-next slot is not.
    #[inline(always)]
    pub fn rotate(&self, new: &'static T) -> Option<&'static T> {
        if !self.0.next.load(Ordering::Relaxed).is_null() {
            return None;
        }
        self.pop().inspect(|_| self.append(self.0.tail.load(Ordering::Relaxed), new))
    }

    /// The item that is likely to come out after the next.
    #[inline(always)]
    pub fn peek_second(&self) -> Option<&'static T> {
        let head = self.0.head.load(Ordering::Relaxed);
        let has_two = self.0.tail.load(Ordering::Relaxed).wrapping_sub(head) >= 2;
        has_two.then(|| item(self.0.slot(head.wrapping_add(1)).load(Ordering::Relaxed)))?
    }

    /// If the ring is full, passes its older half to `spill`, oldest first.
    pub fn spill_half(&self, mut spill: impl FnMut(&'static T)) {
        let head = self.0.head.load(Ordering::Acquire);
        let half = N as u32 / 2;
        if self.0.tail.load(Ordering::Relaxed).wrapping_sub(head) as usize == N && self.0.advance(head, half) {
            // Only the owner overwrites slots, so they can be read after the swap.
            let slots = (0..half).map(|offset| self.0.slot(head.wrapping_add(offset)).load(Ordering::Relaxed));
            slots.filter_map(item).for_each(&mut spill);
        }
    }
}
