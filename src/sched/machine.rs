//! M: the record of a thread that has called gort. Records are reused, and never freed.

use super::attention::{Attention, Request};
use super::goroutine::Goroutine;
use super::host::Host;
use super::processor::Processor;
use super::runtime::Runtime;
use super::stacks::Stack;
use super::whereabouts::Whereabouts;
use super::{Call, Loop, locals};
use crate::sys::futex::Bell;
use crate::sys::lock::Lock;
use crate::sys::thread::Thread;
use crate::sys::unwind::{self, Exceptions};
use crate::sys::{clock, heap, tls};
use crossbeam_queue::SegQueue;
use once_cell::race::OnceNonZeroUsize;
use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};

static NO_EXCEPTIONS: Exceptions = Exceptions::NONE;

/// The `Cell`s belong to the record's thread, but for `granted`, which the bell passes to it.
#[repr(C, align(128))]
pub struct Machine {
    pub attention: Attention,
    current: Cell<*const Goroutine>,
    /// Meaningful only inside the runtime, as sysmon may take the P of a thread that is outside.
    pub processor: Cell<Option<&'static Processor>>,
    pub errno: Cell<*mut c_int>,
    pub exceptions: Cell<*mut Exceptions>,
    pub has_host: Cell<bool>,
    /// The loop that this thread is driving.
    pub pinned: Cell<Option<&'static Loop>>,
    runtime: Cell<&'static Runtime>,
    /// When the thread's scheduler or sysmon last read the clock, which is too slow to do at each wait.
    pub looked_at: AtomicI64,
    pub random: Cell<u64>,
    ids: Cell<Range<u64>>,
    /// Counts of goroutines that this record's threads started and ended. Each has one writer.
    started: AtomicU64,
    ended: AtomicU64,

    /// What a goroutine leaves for the scheduler's own stack to do.
    pub chosen: Cell<Option<&'static Goroutine>>,
    pub yielded: Cell<Option<&'static Goroutine>>,
    pub spent_stack: Cell<Option<Stack>>,

    /// For the next loop that the thread opens.
    pub seed: Cell<Option<u64>>,

    pub searching: Cell<bool>,
    pub granted: Cell<Option<&'static Processor>>,
    pub bell: Bell,
    pub thread: Thread,
    pub whereabouts: Whereabouts,
    /// The P's turn at which sysmon asked for preemption.
    pub preempt_turn: AtomicU64,
    pub preemptions_put_off: Cell<u32>,
    /// Whether this is a plain thread, asleep in a wait that no timeout or descriptor will end.
    pub waits_forever: AtomicBool,
    /// See `time_out_once_readable`.
    pub ends_timed_waits: Cell<Option<c_int>>,
    heap_cache: UnsafeCell<heap::Cache>,
    /// The thread's own stack: a plain thread's identity as a waiter, or a worker's scheduler loop.
    pub own: Goroutine,
}

// SAFETY: see the type's comment.
unsafe impl Sync for Machine {}

impl PartialEq for Machine {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

#[derive(Default)]
pub struct Machines {
    all: Lock<Vec<&'static Machine>>,
    free: SegQueue<&'static Machine>,
}

impl Machines {
    pub fn add(&self, machine: &'static Machine) {
        self.all.lock().push(machine);
    }

    pub fn all(&self) -> Vec<&'static Machine> {
        self.all.lock().clone()
    }

    pub fn count(&self, matches: impl Fn(&Machine) -> bool) -> usize {
        self.all.lock().iter().filter(|machine| matches(machine)).count()
    }

    pub fn request_of_all(&self, request: Request) {
        self.all.lock().iter().for_each(|machine| machine.attention.request(request));
    }

    pub fn goroutine_count(&self) -> usize {
        let all = self.all.lock();
        // Ends are read first, so that each end that is counted has its start counted too.
        let ended: u64 = all.iter().map(|machine| machine.ended.load(Ordering::Acquire)).sum();
        (all.iter().map(|machine| machine.started.load(Ordering::Acquire)).sum::<u64>() - ended) as usize
    }
}

impl Machine {
    /// The calling thread's record, if it has one. Never keep the result across a park.
    #[inline(always)]
    pub fn of_thread() -> Option<&'static Self> {
        // SAFETY: the word is zero or a leaked record.
        unsafe { (tls::MACHINE.get() as *const Self).as_ref() }
    }

    fn new(runtime: &'static Runtime) -> Self {
        Self {
            attention: Attention::default(),
            current: Cell::new(null()),
            processor: Cell::default(),
            errno: Cell::new(null_mut()),
            exceptions: Cell::new(null_mut()),
            has_host: Cell::default(),
            pinned: Cell::default(),
            runtime: Cell::new(runtime),
            looked_at: AtomicI64::default(),
            seed: Cell::default(),
            random: Cell::new(clock::now() as u64),
            ids: Cell::default(),
            started: AtomicU64::default(),
            ended: AtomicU64::default(),
            chosen: Cell::default(),
            yielded: Cell::default(),
            spent_stack: Cell::default(),
            searching: Cell::default(),
            granted: Cell::default(),
            bell: Bell::default(),
            thread: Thread::default(),
            whereabouts: Whereabouts::default(),
            preempt_turn: AtomicU64::default(),
            preemptions_put_off: Cell::default(),
            waits_forever: AtomicBool::default(),
            ends_timed_waits: Cell::default(),
            heap_cache: UnsafeCell::default(),
            own: Goroutine::default(),
        }
    }

    /// Gives the calling thread a record.
    pub fn attach(runtime: &'static Runtime) -> &'static Self {
        let machine = runtime.machines.free.pop().unwrap_or_else(|| {
            let machine = Box::leak(Box::new(Self::new(runtime)));
            runtime.machines.add(machine);
            machine
        });
        machine.own.ties.clear();
        machine.own.ties.become_thread();
        machine.set_current(&machine.own);
        // SAFETY: errno's address is fixed for the thread's life, and the cache is given up in `detach`.
        unsafe {
            machine.errno.set(libc::__errno_location());
            heap::use_cache(machine.heap_cache.get());
        }
        machine.exceptions.set((&raw const NO_EXCEPTIONS).cast_mut());
        tls::MACHINE.set(std::ptr::from_ref(machine) as usize);
        machine
    }

    pub fn detach(&'static self) {
        tls::MACHINE.set(0);
        self.attention.leave();
        heap::give_up_cache();
        self.runtime().machines.free.push(self);
    }

    /// Gives one of the host's threads a record, until it exits.
    #[cold]
    pub fn attach_plain_thread() -> &'static Self {
        extern "C" fn on_thread_exit(_: *mut c_void) {
            locals::clean_up();
            let call = Call::enter();
            let (machine, runtime) = (call.machine(), call.runtime());
            machine.own.leave_groups();
            drop(call);
            machine.detach();
            runtime.deadlock.reconsider(runtime);
        }
        static EXIT_KEY: OnceNonZeroUsize = OnceNonZeroUsize::new();

        let machine = Self::attach(Runtime::get());
        machine.thread.attach(None);
        let key = EXIT_KEY.get_or_try_init(|| {
            let mut key = 0;
            // SAFETY: `key` is writable.
            let status = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) };
            if status == 0 { Ok(NonZeroUsize::MIN.saturating_add(key as usize)) } else { Err(()) }
        });
        // Without a key the thread works all the same, but its record is not reused.
        if let Ok(key) = key {
            // SAFETY: the key exists.
            unsafe { libc::pthread_setspecific(key.get() as u32 - 1, std::ptr::from_ref(machine).cast()) };
        }
        machine
    }

    /// Moves the record of a thread that has forked to the child's runtime.
    pub fn move_to(&'static self, runtime: &'static Runtime) {
        self.attention.reset();
        self.leave_loop(self.current());
        self.started.store(0, Ordering::Relaxed);
        self.ended.store(0, Ordering::Relaxed);
        self.thread.attach(None);
        self.runtime.set(runtime);
        runtime.machines.add(self);
    }

    /// Makes the thread a loop's driver, and returns what it was before. It has no P until then.
    pub fn enter_loop(&self, pinned: &'static Loop) -> &'static Goroutine {
        let outer = self.current();
        // Nothing that was asked of a worker concerns the loop's goroutines.
        self.attention.take(Request::FIND_PROCESSOR);
        self.attention.take(Request::PREEMPT);
        self.pinned.set(Some(pinned));
        self.has_host.set(pinned.host().is_some());
        self.processor.set(Some(pinned.processor()));
        self.set_current(pinned.driver());
        if pinned.is_simulated() {
            pinned.enter_simulation(self);
        }
        self.looked_at.store(clock::now(), Ordering::Relaxed);
        outer
    }

    pub fn leave_loop(&self, outer: &'static Goroutine) {
        if let Some(pinned) = self.pinned.take().filter(|pinned| pinned.is_simulated()) {
            pinned.leave_simulation(self);
        }
        self.has_host.set(false);
        self.processor.set(None);
        self.set_current(outer);
    }

    #[inline(always)]
    pub fn host(&self) -> Option<&'static dyn Host> {
        self.pinned.get()?.host()
    }

    /// The context that picks goroutines for this thread.
    #[inline(always)]
    pub fn scheduler(&'static self) -> &'static Goroutine {
        self.pinned.get().map_or(&self.own, Loop::driver)
    }

    /// Call outside the runtime or without a P, as it may need malloc.
    pub fn find_exceptions(&self) {
        if let Some(exceptions) = unwind::thread_exceptions() {
            self.exceptions.set(exceptions);
        }
    }

    #[inline(always)]
    pub fn current(&self) -> &'static Goroutine {
        // SAFETY: `attach` sets it, and records are never freed.
        unsafe { &*self.current.get() }
    }

    #[inline(always)]
    pub fn set_current(&self, goroutine: &'static Goroutine) {
        self.current.set(goroutine);
    }

    #[inline(always)]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime.get()
    }

    #[inline(always)]
    pub fn random_below(&self, bound: usize) -> usize {
        let mut random = fastrand::Rng::with_seed(self.random.get());
        let value = random.usize(..bound);
        self.random.set(random.get_seed());
        value
    }

    #[inline(always)]
    pub fn next_id(&self) -> u64 {
        const BATCH: u64 = 256;
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let mut ids = self.ids.take();
        if ids.is_empty() {
            ids.start = NEXT.fetch_add(BATCH, Ordering::Relaxed);
            ids.end = ids.start + BATCH;
        }
        self.ids.set(ids.start + 1..ids.end);
        ids.start
    }

    #[inline(always)]
    pub fn count_start(&self) {
        self.started.store(self.started.load(Ordering::Relaxed) + 1, Ordering::Release);
    }

    #[inline(always)]
    pub fn count_end(&self) {
        self.ended.store(self.ended.load(Ordering::Relaxed) + 1, Ordering::Release);
    }
}
