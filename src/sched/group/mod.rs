//! Groups: Go's context and errgroup in one object.
//!
//! Groups form two trees. A group is *counted in* one ancestor, which has not ended while it has goroutines,
//! and *cancelled with* one, which is usually the same. `run`, a shield and a joinable goroutine are each a
//! group too. Locks are taken from ancestor to descendant, and after a timer wheel's.

mod cancel;
mod count;
mod on_demand;
mod scope;
mod select;

pub(super) use scope::Entered;

use super::goroutine::{Duty, Goroutine};
use super::{Call, Header, Job, Kind, Limit, Object, Options, Shared, Timer, Unstarted, WaitQueue};
use crate::sys::list::{Link, Linked, List};
use crate::sys::lock::Lock;
use crate::sys::{Error, Result, fork};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Run,
    Plain,
    /// Holds one goroutine, for its handle. What that goroutine starts belongs to the group around it.
    Handle,
}

#[repr(C)]
pub struct Group {
    header: Header,
    /// Zero, or why it is cancelled. It is set once, under the lock.
    status: AtomicI32,
    /// The first status other than zero that a task returned.
    failure: AtomicI32,
    role: Role,
    /// False for a `run` that nobody can cancel, so that its goroutines' waits need not allow for it.
    is_cancellable: bool,
    is_limited: AtomicBool,
    /// Set once a canceller has unlinked every member and is done with them. None is linked afterwards.
    has_dismissed_members: AtomicBool,
    /// Set from when its count leaves zero until the waiters have been told of the next zero.
    owes_ending: AtomicBool,
    generation: u32,
    goroutine_id: AtomicU64,
    /// How many groups it is counted in.
    depth: usize,
    counted_in: Option<Shared<Group>>,
    cancelled_with: Option<Shared<Group>>,
    sibling: Link<Group>,
    deadline: Lock<Timer>,
    state: Lock<State>,
    /// See `count`.
    credits: AtomicUsize,
}

#[derive(Default)]
struct State {
    members: List<Goroutine>,
    children: List<Group>,
    awaiting_end: WaitQueue,
    awaiting_cancellation: WaitQueue,
    awaiting_slot: WaitQueue,
    slots: usize,
    slots_in_use: usize,
    /// Rises each time the group ends.
    endings: u32,
    is_freed: bool,
}

// SAFETY: the lock of the group that it is cancelled with guards `sibling`.
unsafe impl Sync for Group {}

// SAFETY: it is `repr(C)`, and `new` makes the header.
unsafe impl Object for Group {
    const KIND: Kind = Kind::new(b"gGrp");
}

impl Linked for Group {
    fn link(&self) -> &Link<Self> {
        &self.sibling
    }
}

impl Group {
    fn new(role: Role, counted_in: Option<&Self>, cancelled_with: Option<&Self>) -> Result<Shared<Self>> {
        let cancelled_with = cancelled_with.filter(|parent| parent.is_cancellable);
        let group = Shared::new(Self {
            header: Header::new::<Self>(),
            status: AtomicI32::new(0),
            failure: AtomicI32::new(0),
            role,
            is_cancellable: role != Role::Run || cancelled_with.is_some(),
            is_limited: AtomicBool::new(false),
            has_dismissed_members: AtomicBool::new(false),
            owes_ending: AtomicBool::new(false),
            generation: fork::generation(),
            goroutine_id: AtomicU64::new(0),
            depth: counted_in.map_or(0, |parent| parent.depth + 1),
            counted_in: counted_in.map(Shared::of),
            cancelled_with: cancelled_with.map(Shared::of),
            sibling: Link::default(),
            deadline: Lock::new(Timer::new(cancel::expire, std::ptr::null())),
            state: Lock::default(),
            credits: AtomicUsize::new(0),
        })?;
        cancelled_with.inspect(|parent| parent.adopt(&group));
        Ok(group)
    }

    fn under_caller(call: &Call, role: Role) -> Result<Shared<Self>> {
        let caller = call.goroutine();
        caller.ensure_handle(call)?;
        Self::new(role, caller.scope.get(), caller.cancelled_with.get())
    }

    /// A group within the caller's.
    pub fn nested(call: &Call) -> Result<Shared<Self>> {
        Self::under_caller(call, Role::Plain)
    }

    pub fn child(&self) -> Result<Shared<Self>> {
        self.refuse_inherited()?;
        Self::new(Role::Plain, Some(self), Some(self))
    }

    /// A group that belongs only to the `run` around the caller, if there is one.
    pub fn detached(call: &Call) -> Result<Shared<Self>> {
        let run = Self::ancestors(call.goroutine().scope.get()).find(|group| group.role == Role::Run);
        Self::new(Role::Plain, run, run)
    }

    /// A group that the caller's waits for, but does not cancel.
    pub fn shielded(call: &Call) -> Result<Shared<Self>> {
        Self::new(Role::Plain, call.goroutine().scope.get(), None)
    }

    pub(super) fn for_run(call: &Call) -> Result<Shared<Self>> {
        Self::under_caller(call, Role::Run)
    }

    /// A forked child cannot use its parent's groups: their goroutines, children and deadlines are gone.
    #[inline(always)]
    pub fn refuse_inherited(&self) -> Result {
        if self.generation == fork::generation() { Ok(()) } else { Err(Error::CLOSED) }
    }

    /// `first` and the groups that it is counted in.
    fn ancestors(first: Option<&Self>) -> impl Iterator<Item = &Self> {
        std::iter::successors(first, |group| group.counted_in.as_deref())
    }

    #[inline(always)]
    pub(super) fn is_cancellable(&self) -> bool {
        self.is_cancellable
    }

    pub fn is_handle(&self) -> bool {
        self.role == Role::Handle
    }

    pub fn goroutine_id(&self) -> u64 {
        self.goroutine_id.load(Ordering::Relaxed)
    }

    /// Starts a task in this group, once there is room under its limit.
    #[inline]
    pub fn go(&self, call: &Call, task: Job, limit: Limit) -> Result {
        self.refuse_inherited()?;
        let pin = self.is_limited().then(|| self.header.pin());
        if pin.is_some() {
            self.take_slot(call, limit)?;
        }
        let duty = if pin.is_some() { Duty::StatusAndSlot } else { Duty::Status };
        let goroutine = Unstarted::new(call, task).inspect_err(|_| self.task_ended(call, 0, duty))?;
        self.start(call, goroutine, Some(self), duty);
        Ok(())
    }

    #[inline]
    fn start(&self, call: &Call, goroutine: Unstarted, scope: Option<&Self>, duty: Duty) {
        let machine = call.machine();
        self.count_child_of(machine.current());
        let id = goroutine.join(machine, Some(self), scope, duty);
        if self.is_handle() {
            self.goroutine_id.store(id, Ordering::Relaxed);
        }
        goroutine.launch(call, machine);
    }

    /// Starts a task in the caller's group, and returns its handle.
    pub fn spawn(call: &Call, task: Job, options: &Options) -> Result<Shared<Self>> {
        Self::spawn_in(call.goroutine().scope.get(), call, task, options)
    }

    /// As [`Self::spawn`], in the given group.
    #[inline]
    pub fn spawn_in(scope: Option<&Self>, call: &Call, task: Job, options: &Options) -> Result<Shared<Self>> {
        scope.map_or(Ok(()), Self::refuse_inherited)?;
        let handle = Self::new(Role::Handle, scope, scope)?;
        handle.start(call, Unstarted::with_options(call, task, options)?, scope, Duty::Status);
        Ok(handle)
    }

    /// Runs `job` on a goroutine, and waits for it and for all that is started under it.
    pub fn run(call: &Call, job: Job) -> Result {
        let group = Self::for_run(call)?;
        group.start_first(call, Unstarted::new(call, job)?);
        group.wait_as_run(call)
    }

    pub(super) fn start_first(&self, call: &Call, goroutine: Unstarted) {
        self.start(call, goroutine, Some(self), Duty::Nothing);
    }

    /// Runs `job` on a goroutine that is cancelled with the caller, and waits for that one alone.
    pub fn run_one(call: &Call, job: Job, options: &Options) -> Result<std::ffi::c_int> {
        let handle = Self::under_caller(call, Role::Handle)?;
        handle.start(call, Unstarted::with_options(call, job, options)?, call.goroutine().scope.get(), Duty::Status);
        handle.wait(call, Limit::uncancellable(crate::sys::clock::NEVER))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.deadline.get_mut().disarm();
        if let Some(parent) = &self.cancelled_with {
            // SAFETY: `adopt` is the only place that links a group.
            unsafe { parent.state.lock().children.remove(self) };
        }
        // Not before: a canceller that is in this group finds its way back by it.
        self.cancelled_with = None;
        // A loop, as groups may be nested deeper than a stack allows.
        let mut next = self.counted_in.take();
        while let Some(mut parent) = next.and_then(Shared::into_last) {
            next = parent.counted_in.take();
        }
    }
}
