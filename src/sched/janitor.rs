//! The thread that does what may take long or need libc's malloc: making threads, and trimming stacks.
//!
//! Sysmon must not, as a preempted goroutine may hold malloc's lock until sysmon has had it resumed.

use super::machine::Machine;
use super::stacks::StackSize;
use super::workers::Workers;
use super::{Call, preempt, sysmon, worker};
use crate::sys::clock::{self, MICROSECOND, MILLISECOND, NEVER, SECOND};
use crate::sys::futex::{self, Bell};
use crate::sys::signal::{AlternateStack, Mask};
use crate::sys::{Error, Result, thread};
use once_cell::sync::OnceCell;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};

const TRIM_INTERVAL: i64 = SECOND;
const RETRY_INTERVAL: i64 = 10 * MILLISECOND;
/// Sysmon and the janitor.
const SERVICE_THREADS: usize = 2;

#[derive(Default)]
pub struct Janitor {
    bell: Bell,
    thread_wanted: AtomicBool,
    /// Set from a thread's creation until it is listed as free, as it will answer any request before that.
    thread_arriving: AtomicBool,
    /// Whether the system refused the last thread that was wanted.
    was_refused: AtomicBool,
    trim_planned: AtomicBool,
    /// Workers that count against the limit.
    threads: AtomicUsize,
    worker_mask: OnceCell<Mask>,
    errand: AtomicPtr<()>,
}

/// Holds new threads until all that the runtime needs exist, and tells them whether to go on.
type Gate = Arc<OnceCell<bool>>;

fn spawn(name: &'static CStr, gate: Option<Gate>, body: impl FnOnce() + Send + 'static) -> Result {
    thread::spawn(name, move || {
        // `OnceCell::wait` would register a thread-local destructor.
        while gate.as_ref().is_some_and(|gate| gate.get().is_none()) {
            futex::nap(20 * MICROSECOND);
        }
        if gate.is_none_or(|gate| gate.get() == Some(&true)) {
            body();
        }
    })
}

impl Janitor {
    /// Starts sysmon, the janitor and one worker, or none of them.
    pub fn start_threads(workers: &'static Workers) -> Result {
        let host_mask = Mask::asynchronous().apply();
        let _ = workers.janitor.worker_mask.set(host_mask.without(&Mask::FAULTS).without(&[preempt::SIGNAL]));
        let gate = Gate::default();
        let started = spawn(c"gort-sysmon", Some(gate.clone()), move || sysmon::run(workers))
            .and_then(|()| spawn(c"gort-janitor", Some(gate.clone()), move || workers.janitor.run(workers)))
            .and_then(|()| workers.janitor.add_worker(workers, Some(gate.clone())));
        host_mask.apply();
        if started.is_ok() {
            workers.install_signal_handlers();
        }
        let _ = gate.set(started.is_ok());
        started
    }

    fn add_worker(&'static self, workers: &'static Workers, gate: Option<Gate>) -> Result {
        let runtime = workers.runtime;
        workers.idle.make_room(self.threads.load(Ordering::Relaxed) + 1).map_err(Error::from)?;
        let signal_stack = AlternateStack::new(runtime.stacks.has_guard_regions())?;
        self.thread_arriving.store(true, Ordering::SeqCst);
        self.threads.fetch_add(1, Ordering::SeqCst);
        let body = move || {
            let machine = Machine::attach(runtime);
            machine.find_exceptions();
            machine.thread.attach(runtime.config.preempt_by_signal.then_some(preempt::SIGNAL));
            signal_stack.use_during(|| {
                self.worker_mask.get().expect("set before any thread starts").apply();
                worker::run(&Call::enter_quietly(machine), workers, || {
                    self.thread_wanted.store(false, Ordering::SeqCst);
                    self.thread_arriving.store(false, Ordering::SeqCst);
                    // The janitor ignores a request that comes between those two stores.
                    if self.thread_wanted.load(Ordering::SeqCst) {
                        self.review();
                    }
                });
                Mask::asynchronous().apply();
            });
            machine.thread.detach();
            machine.attention.reset();
            machine.detach();
        };
        spawn(c"gort-worker", gate, body).inspect_err(|_| {
            self.threads.fetch_sub(1, Ordering::SeqCst);
            self.thread_arriving.store(false, Ordering::SeqCst);
        })
    }

    /// Asks for one more worker. It is safe in a signal handler.
    pub fn request_thread(&self) {
        if !self.thread_wanted.load(Ordering::Relaxed) && !self.thread_wanted.swap(true, Ordering::SeqCst) {
            self.bell.ring();
        }
    }

    pub fn can_add_thread(&self, workers: &Workers) -> bool {
        self.threads.load(Ordering::SeqCst) < workers.runtime.max_threads()
    }

    /// Whether a thread is wanted, and none is free or will come for now.
    pub fn is_out_of_threads(&self, workers: &Workers) -> bool {
        let cannot_add = self.was_refused.load(Ordering::Relaxed) || !self.can_add_thread(workers);
        cannot_add
            && self.thread_wanted.load(Ordering::SeqCst)
            && !self.thread_arriving.load(Ordering::SeqCst)
            && !workers.idle.has_free_thread()
    }

    /// The number of gort's own threads, unless one is counted that may not exist yet.
    pub fn thread_count(&self) -> Option<usize> {
        let workers = self.threads.load(Ordering::SeqCst);
        let is_settled = !self.thread_arriving.load(Ordering::SeqCst) && self.threads.load(Ordering::SeqCst) == workers;
        is_settled.then_some(workers + SERVICE_THREADS)
    }

    /// gort's own threads, with any that is on its way.
    pub fn threads_made(&self) -> usize {
        self.threads.load(Ordering::Relaxed) + SERVICE_THREADS
    }

    pub fn retire(&self) {
        self.threads.fetch_sub(1, Ordering::SeqCst);
        if self.thread_wanted.load(Ordering::SeqCst) {
            self.review();
        }
    }

    pub fn retire_if_over_limit(&self, workers: &Workers) -> bool {
        let fewer = |threads: usize| (threads > workers.runtime.max_threads()).then(|| threads - 1);
        self.threads.fetch_update(Ordering::SeqCst, Ordering::SeqCst, fewer).is_ok()
    }

    /// Has the janitor look again, as when the limit has changed.
    pub fn review(&self) {
        self.bell.ring();
    }

    /// Has the janitor call `errand`, in place of any that it has not got to. It is safe in a signal handler.
    pub fn send_on(&self, errand: fn()) {
        self.errand.store(errand as *mut (), Ordering::Release);
        self.bell.ring();
    }

    pub fn plan_trim(&self) {
        if !self.trim_planned.load(Ordering::Relaxed) && !self.trim_planned.swap(true, Ordering::SeqCst) {
            self.bell.ring();
        }
    }

    /// Returns when to try again.
    fn supply_thread(&'static self, workers: &'static Workers) -> i64 {
        let is_needed = self.thread_wanted.load(Ordering::SeqCst) && !self.thread_arriving.load(Ordering::SeqCst);
        let is_refused = is_needed && self.can_add_thread(workers) && self.add_worker(workers, None).is_err();
        self.was_refused.store(is_refused, Ordering::Relaxed);
        if !is_refused {
            return NEVER;
        }
        if workers.idle.has_free_thread() {
            self.thread_wanted.store(false, Ordering::SeqCst);
            workers.wake_if_needed();
        }
        clock::now() + RETRY_INTERVAL
    }

    fn run(&'static self, workers: &'static Workers) {
        let stacks = &workers.runtime.stacks;
        let mut trim_at = NEVER;
        loop {
            let errand = self.errand.swap(std::ptr::null_mut(), Ordering::Acquire);
            // SAFETY: only `send_on` stores anything but null.
            unsafe { std::mem::transmute::<*mut (), Option<fn()>>(errand) }.inspect(|errand| errand());
            if clock::now() >= trim_at {
                StackSize::all().for_each(|size| stacks.trim(size, || _ = self.supply_thread(workers)));
                trim_at = NEVER;
                self.trim_planned.store(false, Ordering::SeqCst);
                self.trim_planned.fetch_or(stacks.has_surplus(), Ordering::SeqCst);
            }
            if trim_at == NEVER && self.trim_planned.load(Ordering::SeqCst) {
                trim_at = clock::now() + TRIM_INTERVAL;
            }
            self.bell.wait_until(self.supply_thread(workers).min(trim_at));
        }
    }
}
