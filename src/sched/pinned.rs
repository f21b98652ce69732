//! Pinned loops: a P that one thread drives, and that nobody steals from, retakes or preempts.
//!
//! A loop has its own queue, timers and poller, and shares the rest with the workers. Its goroutines start
//! theirs on it, and it runs until none is left. To wake one from another thread, push it to the loop's
//! queue, fence, and interrupt the poll if it is blocked; the driver marks the poll as blocked, fences,
//! and looks at the queue.

use super::claim::Rivals;
use super::group::Group;
use super::home::Home;
use super::host::Host;
use super::lending::Lending;
use super::machine::Machine;
use super::processor::{LOOK_INTERVAL, Processor};
use super::simulation::Simulation;
use super::stacks::StackSize;
use super::workers::Workers;
use super::{Call, Goroutine, Job, Options, Place, Reason, Session, Unstarted, Wakeups, handoff, switch};
use crate::sys::clock;
use crate::sys::{Error, Result, heap};
use std::cell::Cell;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};

/// Loops are reused and never freed, as descriptors and goroutine records point to them.
pub struct Loop {
    processor: &'static Processor,
    /// The calling thread's own stack, while it runs the loop.
    driver: Goroutine,
    host: Cell<Option<&'static dyn Host>>,
    /// The kernel's id of the thread that runs it, or zero.
    thread: AtomicI32,
    is_stopped: Cell<bool>,
    /// Whether another thread ended its last wait for work.
    is_in_conversation: Cell<bool>,
    pub(super) lending: Lending,
    pub(super) simulation: Simulation,
    /// The loop that was made before it. See [`Loops`].
    older: Cell<Option<&'static Loop>>,
}

// SAFETY: only the thread that runs the loop uses the cells, but for `older`, which is fixed before others see it.
unsafe impl Sync for Loop {}

impl Loop {
    /// Runs `job` on a goroutine of a new loop, and waits for all that is started under it. On a loop's
    /// goroutine, it uses that loop.
    ///
    /// # Safety
    /// The host outlives the loop's goroutines: this call, or the process if it ends in a deadlock.
    pub unsafe fn run(call: &Call, job: Job, host: Option<&dyn Host>) -> Result {
        if Self::current(call).is_some() {
            return Group::run(call, job);
        }
        // SAFETY: the caller's promise.
        let host = unsafe { std::mem::transmute::<Option<&dyn Host>, Option<&'static dyn Host>>(host) };
        let session = Session::open(call, host)?;
        let first =
            Unstarted::with_options(call, job, &Options { place: Place::On(session.pinned()), ..Options::default() });
        let first = first.map(|first| session.root().start_first(call, first));
        // After a deadlock, goroutines still call the loop home.
        session.drive(call)?;
        first.and(session.close(call))
    }

    fn make(workers: &'static Workers) -> Result<&'static Self> {
        let home = &*Box::leak(heap::try_box(Home::new(true)?)?);
        let made = heap::try_box(Processor::new(workers, home, 0)).and_then(|processor| {
            heap::try_box(Self {
                processor: Box::leak(processor),
                driver: Goroutine::default(),
                host: Cell::new(None),
                thread: AtomicI32::new(0),
                is_stopped: Cell::new(false),
                is_in_conversation: Cell::new(false),
                lending: Lending::default(),
                simulation: Simulation::default(),
                older: Cell::new(None),
            })
        });
        Ok(Box::leak(made.inspect_err(|_| home.poller.retire())?))
    }

    pub(super) fn acquire(call: &Call, host: Option<&'static dyn Host>, seed: Option<u64>) -> Result<&'static Self> {
        let runtime = call.runtime();
        let stack_size = host.map_or(Ok(runtime.stacks.default_size), |host| {
            StackSize::at_least(host.stack_size().max(runtime.stacks.default_size.bytes()))
        })?;
        let this = runtime.loops.acquire(|| Self::make(runtime.workers()?))?;
        this.processor.home.poller.open().inspect_err(|_| runtime.loops.release(this))?;
        this.host.set(host);
        this.set_seed(seed);
        // SAFETY: it has no preconditions.
        this.thread.store(unsafe { libc::gettid() }, Ordering::Relaxed);
        this.driver.home.set(Some(this.processor.home));
        this.processor.stacks.set_size(stack_size);
        this.processor.home.open();
        Ok(this)
    }

    pub(super) fn release(&'static self, call: &Call) {
        self.processor.home.close();
        self.processor.home.poller.retire();
        call.runtime().loops.release(self);
    }

    /// Ends the present drive and all later ones. No goroutine of the loop runs again, the caller included.
    pub fn stop(&self, call: &Call) -> ! {
        self.is_stopped.set(true);
        switch::park_for(call, None);
        unreachable!("a stopped loop runs nothing")
    }

    #[inline(always)]
    pub(super) fn is_stopped(&self) -> bool {
        self.is_stopped.get()
    }

    /// Makes the driver call [`Host::attend`] soon. Any thread may call it, and so may a signal handler.
    pub fn nudge(&self) {
        self.processor.home.poller.interrupt();
    }

    /// Whether the goroutine is one of this loop's.
    pub fn has(&self, goroutine: &Goroutine) -> bool {
        goroutine.home.get().is_some_and(|home| std::ptr::eq(home, self.processor.home))
    }

    /// The loop that the caller is a goroutine of.
    #[inline(always)]
    pub fn current(call: &Call) -> Option<&'static Self> {
        call.machine().pinned.get()
    }

    /// The loop on which the calling thread is running a goroutine's own code. It enters nothing, and is safe
    /// anywhere.
    #[inline(always)]
    pub fn of_running_code() -> Option<&'static Self> {
        Machine::of_thread().filter(|machine| !machine.attention.is_inside())?.pinned.get()
    }

    pub fn on_thread(call: &Call, thread: libc::pid_t) -> Option<&'static Self> {
        call.runtime().loops.all().find(|each| each.thread.load(Ordering::Relaxed) == thread)
    }

    /// For the loop's own thread.
    #[inline(always)]
    pub fn host(&self) -> Option<&'static dyn Host> {
        self.host.get()
    }

    #[inline(always)]
    pub fn driver(&self) -> &Goroutine {
        &self.driver
    }

    #[inline(always)]
    pub(super) fn processor(&self) -> &'static Processor {
        self.processor
    }

    /// Any thread may read it.
    pub fn goroutine_count(&self) -> usize {
        self.processor.home.residents()
    }

    /// A number that changes at each switch, or None while the loop is idle. Any thread may read it.
    pub fn turn(&self) -> Option<u64> {
        (!self.processor.home.poller.is_blocked()).then(|| self.processor.turn())
    }

    pub(super) fn drive(&'static self, call: &Call) -> Result {
        static REASON: Reason = Reason::internal("gort_run_pinned");
        let processor = self.processor;
        // Sysmon reports a deadlock by waking the driver like a goroutine.
        self.driver.reason.set(Some(&REASON));
        self.driver.claim.open(Rivals::DEADLOCK);
        while !self.is_stopped() {
            match self.take_owed(call).or_else(|| self.find_work(call)) {
                Some(next) if std::ptr::eq(next, &self.driver) => return Err(Error::DEADLOCK),
                Some(next) => switch::dispatch(call, next),
                None if processor.home.close_if_empty() => return Ok(()),
                None if self.spin_for_answer(call) => {}
                None => self.rest(call),
            }
        }
        Err(Error::CANCELED)
    }

    fn find_work(&'static self, call: &Call) -> Option<&'static Goroutine> {
        self.host().inspect(|host| host.attend(call));
        if self.is_simulated() {
            return self.draw_next(call);
        }
        let (processor, poller) = (self.processor, &self.processor.home.poller);
        let (now, mut wakeups) = (clock::now(), Wakeups::default());
        call.machine().looked_at.store(now, Ordering::Relaxed);
        processor.timers.expire(now, &mut wakeups);
        let yielded = call.machine().yielded.take();
        // With nothing to run, the poll that blocks comes next.
        let is_busy = yielded.is_some() || processor.has_work();
        if is_busy
            && poller.is_neglected_since(now - LOOK_INTERVAL)
            && let Some(mut polling) = poller.try_attend()
        {
            polling.look(now, &mut wakeups);
        }
        wakeups.queue(call);
        yielded.inspect(|goroutine| processor.push_yielded(goroutine));
        processor.take_turns(now).or_else(|| processor.take_queued()).inspect(|_| processor.count_turn())
    }

    /// Another thread that has just given the loop work may well give more, sooner than a sleep and a wake take.
    fn spin_for_answer(&self, call: &Call) -> bool {
        const LONGEST: i64 = 30 * clock::MICROSECOND;
        if !self.is_in_conversation.take() || clock::is_virtual() || !self.host().is_some_and(Host::may_spin) {
            return false;
        }
        let (queue, until) = (&self.processor.home.queue, self.processor.timers.earliest().min(clock::now() + LONGEST));
        while queue.is_empty() && clock::now() < until && call.runtime().max_processors() > 1 {
            std::hint::spin_loop();
        }
        self.is_in_conversation.set(!queue.is_empty());
        self.is_in_conversation.get()
    }

    fn rest(&self, call: &Call) {
        let (machine, processor, home) = (call.machine(), self.processor, self.processor.home);
        let runtime = machine.runtime();
        let mut polling = home.poller.try_attend().expect("only the driver polls");
        let is_endless = processor.timers.is_empty();
        runtime.deadlock.note_sleep(machine, is_endless);
        if is_endless {
            runtime.deadlock.reconsider(runtime);
        }
        // A host may wake goroutines on its way to sleep.
        let has_news = || !home.queue.is_empty() || !processor.queue.is_empty() || home.is_empty();
        let mut block = || _ = polling.block(|| if has_news() { 0 } else { processor.timers.earliest() });
        match self.host() {
            Some(host) => host.idle(call, &mut block),
            None => block(),
        }
        machine.waits_forever.store(false, Ordering::SeqCst);
        self.is_in_conversation.set(!home.queue.is_empty());
        let mut wakeups = Wakeups::default();
        polling.deliver(&mut wakeups);
        drop(polling);
        wakeups.queue(call);
    }

    /// Runs `work` on another thread while the calling goroutine parks, and takes over its errno.
    pub(super) fn offload<R, F: FnOnce() -> R>(call: &Call, work: F) -> R {
        let (mut work, mut result, mut errno) = (Some(work), None, call.errno());
        let mut perform = || {
            let call = Call::enter();
            call.set_errno(errno);
            result = work.take().map(|work| handoff::as_plain_thread(&call, || call.outside(work)));
            errno = call.errno();
            0
        };
        // SAFETY: the caller waits for its end, and `blocking` asks for work that does not depend on its thread.
        let job = unsafe { Job::of_closure(&mut perform) };
        let _ = Group::run_one(call, job, &Options { place: Place::Workers, ..Options::default() });
        call.set_errno(errno);
        // If no goroutine can be had, holding up the loop is better than not doing the work.
        result.unwrap_or_else(|| call.outside(work.expect("it has not run")))
    }
}

/// Every loop that the runtime has made. One store adds a loop, so a forked child finds the chain whole.
#[derive(Default)]
pub struct Loops {
    newest: AtomicPtr<Loop>,
    free: crossbeam_queue::SegQueue<&'static Loop>,
}

impl Loops {
    fn acquire(&self, make: impl FnOnce() -> Result<&'static Loop>) -> Result<&'static Loop> {
        self.free.pop().map_or_else(|| make().inspect(|new| self.add(new)), Ok)
    }

    fn add(&self, new: &'static Loop) {
        let link = |older: *mut Loop| {
            // SAFETY: the pointer is null or a loop, and those are never freed.
            new.older.set(unsafe { older.as_ref() });
            Some(std::ptr::from_ref(new).cast_mut())
        };
        let _ = self.newest.fetch_update(Ordering::AcqRel, Ordering::Acquire, link);
    }

    fn release(&self, done: &'static Loop) {
        done.thread.store(0, Ordering::Relaxed);
        self.free.push(done);
    }

    /// Newest first.
    pub fn all(&self) -> impl Iterator<Item = &'static Loop> + use<> {
        // SAFETY: as in `add`.
        std::iter::successors(unsafe { self.newest.load(Ordering::Acquire).as_ref() }, |each| each.older.get())
    }

    pub fn close_inherited(&self) {
        self.all().for_each(|each| each.processor.home.poller.close_inherited());
    }
}
