//! Making goroutines. A new one is only a record in a queue: it gets its stack at its first run.

use super::goroutine::{Duty, Goroutine};
use super::group::Group;
use super::home::Home;
use super::host::Host;
use super::locals::Extras;
use super::machine::Machine;
use super::stacks::{StackSize, Stacks};
use super::{Call, Loop, Woken, exit, handoff};
use crate::sys::clock::{self, MILLISECOND, SECOND};
use crate::sys::context::State;
use crate::sys::unwind::Callback;
use crate::sys::{Result, futex};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering;

/// A user's function with its argument.
#[derive(Clone, Copy)]
pub struct Job {
    pub(super) function: Callback,
    pub argument: *mut c_void,
    /// The return address of the C call that asked for a goroutine, or zero.
    pub(super) origin: usize,
}

// SAFETY: `Job::new`'s promise.
unsafe impl Send for Job {}

impl Job {
    /// # Safety
    /// The function is safe to call with the argument, on any thread.
    #[inline(always)]
    pub unsafe fn new(function: Callback, argument: *mut c_void) -> Self {
        Self { function, argument, origin: 0 }
    }

    /// # Safety
    /// The closure outlasts the job's run, and is safe to call on the thread that runs it.
    #[inline(always)]
    pub unsafe fn of_closure<F: FnMut() -> c_int>(work: &mut F) -> Self {
        unsafe extern "C-unwind" fn call<F: FnMut() -> c_int>(work: *mut c_void) -> c_int {
            // SAFETY: `of_closure`'s promise.
            unsafe { (*work.cast::<F>())() }
        }
        // SAFETY: the caller's promise.
        unsafe { Self::new(call::<F>, std::ptr::from_mut(work).cast()) }
    }

    #[inline(always)]
    pub fn started_at(self, origin: usize) -> Self {
        Self { origin, ..self }
    }
}

#[derive(Default)]
pub struct Options<'a> {
    pub stack_size: Option<usize>,
    pub name: Option<&'a str>,
    pub place: Place,
    /// For the host of the loop that it runs on.
    pub host_data: usize,
}

/// Where a new goroutine runs.
#[derive(Clone, Copy, Default)]
pub enum Place {
    /// On the starter's loop if it has one, and else on the workers.
    #[default]
    WithStarter,
    Workers,
    /// On a loop that the caller knows to be running. If it has just ended, the start fails as closed.
    On(&'static Loop),
}

/// Starts a goroutine in the caller's group.
#[inline(always)]
pub fn go(call: &Call, job: Job) -> Result {
    Unstarted::new(call, job).map(|goroutine| goroutine.start(call))
}

/// Starts a goroutine on the workers that no group waits for or cancels, with a stack that is enough for libc.
pub fn go_for_runtime(call: &Call, job: Job) -> Result {
    let stack_size = Some(call.runtime().stacks.default_size.bytes().max(StackSize::DEFAULT.bytes()));
    let new = Unstarted::with_options(call, job, &Options { stack_size, place: Place::Workers, ..Options::default() })?;
    new.join(call.machine(), None, None, Duty::Nothing);
    new.launch(call, call.machine());
    Ok(())
}

/// A goroutine that has all it needs, so that starting it cannot fail. It must be started or discarded.
#[must_use]
pub struct Unstarted(pub(super) &'static Goroutine);

impl Unstarted {
    #[inline(always)]
    pub fn new(call: &Call, job: Job) -> Result<Self> {
        match call.machine().processor.get() {
            Some(processor) if !processor.home.is_pinned => Self::at(call, job, processor.home),
            _ => Self::with_options(call, job, &Options::default()),
        }
    }

    #[inline(always)]
    fn at(call: &Call, job: Job, home: &'static Home) -> Result<Self> {
        home.admit()?;
        let cached = call.machine().processor.get().and_then(|processor| processor.records.take_cached());
        let goroutine = cached.map_or_else(|| allocate(call), Ok).inspect_err(|_| home.dismiss())?;
        goroutine.home.set(Some(home));
        goroutine.context.set_unstarted();
        goroutine.function.set(Some(job.function));
        goroutine.argument.set(job.argument);
        goroutine.origin.set(job.origin);
        Ok(Self(goroutine))
    }

    #[inline(never)]
    pub fn with_options(call: &Call, job: Job, options: &Options) -> Result<Self> {
        let stacks = &call.runtime().stacks;
        let pinned = match options.place {
            Place::WithStarter => Loop::current(call).filter(|own| own.host().is_none_or(Host::takes_c_goroutines)),
            Place::Workers => None,
            Place::On(pinned) => Some(pinned),
        };
        let (home, usual_size) = match pinned.map(Loop::processor) {
            Some(processor) => (processor.home, processor.stacks.size()),
            None => (&call.runtime().workers()?.home, stacks.default_size),
        };
        let size = options.stack_size.map_or(Ok(usual_size), StackSize::at_least)?;
        // Only the default size has a slot reserved. Take any other now, while failure can be reported,
        // unless a loop needs many and the kernel allows many.
        let can_wait = size == usual_size && (size == stacks.default_size || stacks.has_guard_regions());
        let size = Some(size).filter(|_| !can_wait);
        let new = Self::at(call, job, home)?;
        new.0.host_data.set(options.host_data);
        let equip = || {
            if let Some(name) = options.name {
                new.0.with_extras(|extras: &mut Extras| extras.set_name(name))??;
            }
            size.map(|size| stacks.take_one(size)).transpose().map(|stack| new.0.stack.set(stack))
        };
        match equip() {
            Ok(()) => Ok(new),
            Err(error) => {
                new.discard(call);
                Err(error)
            }
        }
    }

    pub fn discard(self, call: &Call) {
        if let Some(stack) = self.0.stack.take() {
            Stacks::give_back(call.runtime(), stack.size(), std::iter::once(stack));
        }
        self.0.context.set_running();
        self.0.drop_extras();
        exit::free_record(call.machine(), self.0);
    }

    /// Starts it in the caller's group.
    #[inline(always)]
    pub fn start(self, call: &Call) {
        let machine = call.machine();
        let starter = machine.current();
        let group = starter.scope.get();
        if let Some(group) = group {
            group.count_child_of(starter);
        }
        self.join(machine, group, group, Duty::Nothing);
        self.launch(call, machine);
    }

    /// Makes it a goroutine of `group`, which has counted it, and returns its id.
    #[inline(always)]
    pub(super) fn join(&self, machine: &Machine, group: Option<&Group>, scope: Option<&Group>, duty: Duty) -> u64 {
        let (goroutine, id) = (self.0, machine.next_id());
        goroutine.counted_in.set(group);
        goroutine.credits.set(1);
        goroutine.cancelled_with.set(group.filter(|group| group.is_cancellable()));
        goroutine.scope.set(scope);
        goroutine.duty.set(duty);
        goroutine.sleeper.set(None);
        goroutine.id.store(id, Ordering::Release);
        machine.count_start();
        id
    }

    #[inline(always)]
    pub(super) fn launch(self, call: &Call, machine: &Machine) {
        match machine.processor.get() {
            Some(processor) if processor.receives(call, self.0) => processor.push_new(self.0),
            _ => Woken(self.0).wake(call),
        }
    }
}

/// At a limit, lets queued goroutines run: those that end free their records.
#[cold]
fn allocate(call: &Call) -> Result<&'static Goroutine> {
    const PATIENCE: i64 = 2 * SECOND;
    let runtime = call.runtime();
    let workers = runtime.workers()?;
    let take = || {
        workers.check_stacks()?;
        match call.machine().processor.get() {
            Some(processor) => processor.records.take(&runtime.records, &runtime.stacks),
            None => runtime.records.take_one(&runtime.stacks),
        }
    };
    // When memory is short, threads are too. The caller's may be the only one that could run the others.
    let is_in_the_way = || {
        let has_company = workers.busy_count() > usize::from(call.machine().processor.get().is_some());
        !call.goroutine().ties.is_thread() && !has_company && workers.janitor.is_out_of_threads(workers)
    };
    let (mut fewest_queued, mut give_up_at) = (usize::MAX, 0);
    loop {
        let error = match take() {
            // A loop's queued goroutines cannot run while this one waits here.
            Err(error) if Loop::current(call).is_none() => error,
            result => return result,
        };
        let is_queued = |goroutine: &&Goroutine| matches!(goroutine.context.state(), State::Unstarted);
        let queued = runtime.goroutines().filter(is_queued).count().saturating_sub(workers.awaiting_stacks.len());
        if queued < fewest_queued {
            (fewest_queued, give_up_at) = (queued, clock::now() + PATIENCE);
        } else if queued == 0 || is_in_the_way() || clock::now() >= give_up_at {
            return Err(error);
        }
        workers.ask_for_caches();
        handoff::without_processor(call, || futex::nap(MILLISECOND));
    }
}
