//! P: the right to run goroutines, with the queue, timers and caches that go with it.
//!
//! The thread that holds a P is its owner, and alone uses its `Cell`s and the methods marked so.

use super::goroutine::{Chain, Goroutine, LongChain};
use super::home::Home;
use super::local_queue::{LocalQueue, Owner};
use super::machine::Machine;
use super::records::RecordCache;
use super::stacks::StackCache;
use super::timer::Timers;
use super::trace::Shortcut;
use super::workers::Workers;
use crate::sys::atomic::Padded;
use crate::sys::clock::{MICROSECOND, NEVER};
use crate::sys::hint::seldom;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

pub const QUEUE_SLOTS: usize = 256;
/// Every so many turns, a P looks beyond its own queue. The number is prime, so as not to fall into step
/// with a program's cycles.
const TURNS_PER_CHECK: u64 = 61;
/// A look costs as much as five of the shortest turns, so it is put off while turns take less than `QUICK_TURN`.
const QUICK_TURNS_PER_CHECK: u64 = 251;
const QUICK_TURN: i64 = 64;
/// How often a busy P polls, and looks for other Ps' neglected timers.
pub const LOOK_INTERVAL: i64 = 100 * MICROSECOND;

#[repr(C, align(128))]
pub struct Processor {
    /// Counts the goroutines that the P has picked. Others read it to see whether the P is stuck.
    turn: AtomicU64,
    /// The turn at which to look beyond the queue. Sysmon lowers it as time passes.
    next_check: AtomicU64,
    /// Set while the P gets through its queue faster than a thief could help, so that it wakes none, and
    /// may keep its queue private. Sysmon clears it at each tick.
    pub brisk: AtomicBool,
    pub home: &'static Home,
    pub shortcut: Shortcut,
    pub workers: &'static Workers,
    pub queue: LocalQueue<Goroutine, QUEUE_SLOTS>,
    pub index: usize,
    owner: Padded<AtomicPtr<Machine>>,
    /// Whether the last check served the global queue, so that the next turn is the ring's.
    ring_is_owed: Cell<bool>,
    /// The turn and the time at which the present run of turns began.
    run_began: Cell<(u64, i64)>,
    /// When preempted goroutines next get this P. `NEVER` while one has it.
    pub preempted_due: Cell<i64>,
    /// When the P last looked at other Ps' timers and at the poller.
    pub looked_around: Cell<i64>,
    /// How long to leave a busy P to its own work before stealing from it.
    pub patience: Cell<i64>,
    pub stole_at: Cell<Option<i64>>,
    pub records: RecordCache,
    pub stacks: StackCache,
    pub timers: Padded<Timers>,
}

// SAFETY: see the module's comment.
unsafe impl Sync for Processor {}

impl Processor {
    pub fn new(workers: &'static Workers, home: &'static Home, index: usize) -> Self {
        Self {
            turn: AtomicU64::new(0),
            next_check: AtomicU64::new(0),
            brisk: AtomicBool::new(home.is_pinned),
            home,
            shortcut: Shortcut::default(),
            workers,
            queue: LocalQueue::default(),
            index,
            owner: Padded::default(),
            ring_is_owed: Cell::new(false),
            run_began: Cell::default(),
            preempted_due: Cell::new(NEVER),
            looked_around: Cell::new(0),
            patience: Cell::new(0),
            stole_at: Cell::new(None),
            records: RecordCache::default(),
            stacks: StackCache::new(workers.runtime.stacks.default_size),
            timers: Padded::default(),
        }
    }

    pub fn owner(&self) -> Option<&'static Machine> {
        // SAFETY: the pointer is null or a record, and those are never freed.
        unsafe { self.owner.load(Ordering::Acquire).as_ref() }
    }

    pub fn set_owner(&self, machine: Option<&'static Machine>) {
        self.owner
            .store(machine.map_or(null_mut(), |machine| std::ptr::from_ref(machine).cast_mut()), Ordering::Release);
    }

    #[inline(always)]
    pub fn turn(&self) -> u64 {
        self.turn.load(Ordering::Relaxed)
    }

    /// Owner only.
    #[inline(always)]
    pub fn count_turn(&self) {
        self.turn.store(self.turn() + 1, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn check_is_due(&self) -> bool {
        self.turn() >= self.next_check.load(Ordering::Relaxed)
    }

    pub fn check_after(&self, turns: u64) {
        self.next_check.store(self.turn() + turns, Ordering::Relaxed);
    }

    /// Owner only.
    #[inline(always)]
    pub fn local(&self) -> Owner<'_, Goroutine, QUEUE_SLOTS> {
        // SAFETY: only the P's owner calls this, and a P changes hands under a lock or through a bell.
        unsafe { self.queue.owner() }
    }

    /// Takes the next goroutine, unless it is time to look further. Owner only.
    #[inline(always)]
    pub fn next_goroutine(&self) -> Option<&'static Goroutine> {
        if seldom(self.check_is_due()) {
            return None;
        }
        let next = match self.local().take_next() {
            Some(next) => next,
            None => {
                // With more goroutines than fit the ring, a stack has left the cache by its next turn.
                if !self.home.queue.is_empty() {
                    self.local().peek_second().inspect(|soon| soon.prefetch()).inspect(|soon| soon.context.prefetch());
                }
                self.local().pop()?
            }
        };
        self.count_turn();
        Some(next)
    }

    /// Exchanges a goroutine that yields for the ring's oldest, if nothing else is due first. Owner only.
    #[inline(always)]
    pub fn rotate(&self, yielder: &'static Goroutine) -> Option<&'static Goroutine> {
        if self.check_is_due() || !self.home.queue.is_empty() {
            return None;
        }
        self.local().rotate(yielder).inspect(|_| self.count_turn())
    }

    /// Queues a goroutine to run next. Owner only.
    #[inline(always)]
    pub fn push_next(&self, goroutine: &'static Goroutine) {
        if let Some(displaced) = self.local().replace_next(goroutine) {
            self.push_back(displaced);
        }
    }

    /// Owner only.
    #[inline(always)]
    pub fn push_back(&self, goroutine: &'static Goroutine) {
        if !self.local().push(goroutine) {
            self.overflow(goroutine);
        }
    }

    #[cold]
    fn overflow(&self, goroutine: &'static Goroutine) {
        let mut spilled = LongChain::default();
        self.local().spill_half(|oldest| spilled.push_back(oldest));
        let has_room = self.local().push(goroutine);
        assert!(has_room, "the ring was halved, or a thief made room");
        self.workers.inject(self.home, spilled.chain);
    }

    /// Queues a goroutine that has yielded, behind the one that was to run next too. Owner only.
    pub fn push_yielded(&self, goroutine: &'static Goroutine) {
        self.local().take_next().inspect(|next| self.push_back(next));
        self.push_last(Chain::of(goroutine));
    }

    /// Queues goroutines behind all that is runnable, here or in the global queue. Owner only.
    #[inline]
    pub fn push_last(&self, mut goroutines: Chain) {
        if self.home.queue.is_empty() {
            while let Some(goroutine) = goroutines.pop_front() {
                if !self.local().push(goroutine) {
                    goroutines.push_front(goroutine);
                    break;
                }
            }
        }
        if !goroutines.is_empty() {
            self.workers.inject(self.home, goroutines);
        }
    }

    /// Gives the global queue and then the ring a turn each. Until then, run-next may keep both waiting.
    /// Owner only.
    pub fn take_turns(&self, now: i64) -> Option<&'static Goroutine> {
        if !self.check_is_due() {
            return None;
        }
        if self.brisk.load(Ordering::Relaxed) || self.workers.processor_limit() == 1 {
            self.local().make_private();
        } else if self.queue.is_private() {
            self.local().share();
            self.workers.wake_if_needed();
        }
        if !self.ring_is_owed.replace(false)
            && let Some(goroutine) = self.home.queue.pop(0, drop)
        {
            self.ring_is_owed.set(true);
            self.check_after(1);
            return Some(goroutine);
        }
        self.check_after(self.begin_run(now) - 1);
        let oldest = self.local().pop()?;
        self.local().take_next().inspect(|next| self.push_back(next));
        Some(oldest)
    }

    /// Returns how many turns to take before the next check. A loop's order of running never depends on speed.
    fn begin_run(&self, now: i64) -> u64 {
        let (turn, time) = self.run_began.replace((self.turn(), now));
        let is_quick = now - time < (self.turn() - turn) as i64 * QUICK_TURN;
        if is_quick && !self.home.is_pinned { QUICK_TURNS_PER_CHECK } else { TURNS_PER_CHECK }
    }

    /// Owner only.
    pub fn take_queued(&self) -> Option<&'static Goroutine> {
        self.local().take_next().or_else(|| self.local().pop()).or_else(|| self.refill())
    }

    /// Takes this P's share of the global queue into its ring, which is empty. Owner only.
    fn refill(&self) -> Option<&'static Goroutine> {
        let sharers = if self.home.is_pinned { 1 } else { self.workers.processor_limit() };
        let share = (self.home.queue.len() / sharers).min(QUEUE_SLOTS / 2 - 1);
        self.home.queue.pop(share, |goroutine| assert!(self.local().push(goroutine), "the ring was empty"))
    }

    /// Takes some of the queue, as a thief that has no P.
    pub fn steal_some(&self) -> Chain {
        let (mut stolen, own) = (Chain::default(), LocalQueue::default());
        // SAFETY: nobody else knows that queue.
        let own = unsafe { own.owner() };
        let firsts = self.queue.steal_next().into_iter().chain(self.queue.steal_half(&own));
        firsts.chain(std::iter::from_fn(|| own.pop())).for_each(|goroutine| stolen.push_back(goroutine));
        stolen
    }

    /// Owner only.
    pub fn drain(&self) -> Chain {
        let mut all = Chain::default();
        while let Some(goroutine) = self.local().take_next().or_else(|| self.local().pop()) {
            all.push_back(goroutine);
        }
        all
    }

    /// Wakes a thief for goroutines just woken here, unless the P will get to them sooner.
    ///
    /// There is no fence, so a thread that is just falling asleep can miss them. That delays nothing but
    /// parallelism, as the owner runs them in turn, and sysmon wakes the thread at its next tick.
    #[inline(always)]
    pub fn offer_woken(&self) {
        if !self.brisk.load(Ordering::Relaxed) && self.workers.idle.wants_searcher() && !self.queue.is_private() {
            self.workers.wake_on_spare_cpu();
        }
    }

    /// Queues a new goroutine to run next. Starting several at once is a sign of work to share. Owner only.
    #[inline(always)]
    pub fn push_new(&self, goroutine: &'static Goroutine) {
        if let Some(displaced) = self.local().replace_next(goroutine) {
            self.push_back(displaced);
            if self.is_left_alone() && self.workers.idle.wants_searcher() && !self.home.is_pinned {
                self.share();
            }
        }
        self.offer_woken();
    }

    /// Whether its ring or its home's queue holds a goroutine.
    pub fn has_work(&self) -> bool {
        !self.queue.is_empty() || !self.home.queue.is_empty()
    }

    /// Whether thieves should pass it by. One may set `brisk` after the owner has left.
    #[inline(always)]
    pub fn is_left_alone(&self) -> bool {
        (self.brisk.load(Ordering::Relaxed) && self.owner().is_some()) || self.queue.is_private()
    }

    /// Owner only.
    pub fn share(&self) {
        self.brisk.store(false, Ordering::Relaxed);
        self.local().share();
    }

    /// Returns cached records and stacks to the shared pools. Owner only.
    pub fn flush_caches(&self) {
        let runtime = self.workers.runtime;
        self.records.flush(&runtime.records);
        self.stacks.flush(runtime);
    }
}
