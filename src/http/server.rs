//! Accepting connections, and shutting down.
//!
//! Each call of `serve` has two groups. `all` holds every goroutine, and is cancelled with the caller or when a
//! shutdown's grace runs out. Its child `resting` holds the waits for work that has not come yet, the acceptor's
//! and quiet connections', and is cancelled as a shutdown begins.

use super::exchange::Exchange;
use super::limits::Limits;
use crate::io::Socket;
use crate::sched::group::Group;
use crate::sched::{self, Call, Header, Job, Kind, Limit, Object, Options, Place, Shared};
use crate::sys::clock::{self, MILLISECOND, NEVER};
use crate::sys::lock::Lock;
use crate::sys::{Error, Result, heap};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// Beyond this many connections over the limit, nobody waits for a client to read its 503.
const MOST_LINGERING: usize = 256;
/// The usual net.core.somaxconn. It bounds a shutdown's last look at a listener that other processes keep open.
const LONGEST_BACKLOG: usize = 4096;
const ACCEPTS_PER_TURN: usize = 64;
const PAUSE_WHEN_EXHAUSTED: i64 = 10 * MILLISECOND;

/// Starts a goroutine, and returns its handle.
pub type Start<'a> = dyn Fn(Place) -> Result<Shared<Group>> + 'a;

pub trait Handler: Sync {
    /// Passes `start` the place for one of the server's goroutines.
    fn place(&self, start: &Start) -> Result<Shared<Group>> {
        start(Place::WithStarter)
    }

    /// Runs on the connection's goroutine, outside the runtime. False if it failed.
    fn handle(&self, exchange: &mut Exchange) -> bool;
}

#[repr(C)]
pub struct Server {
    header: Header,
    pub(super) limits: Limits,
    is_stopping: AtomicBool,
    state: Lock<State>,
    connections: AtomicUsize,
    turned_away: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// `all` and `resting`, for each `serve` in progress.
    groups: Vec<[Shared<Group>; 2]>,
    /// When a shutdown's grace runs out.
    deadline: Option<i64>,
}

// SAFETY: it is `repr(C)`, and `new` makes the header.
unsafe impl Object for Server {
    const KIND: Kind = Kind::new(b"gHtp");
}

/// What the goroutines of one `serve` share. It is on that call's stack, which outlasts them.
struct Service<'a> {
    server: &'a Server,
    listener: &'a Socket,
    handler: &'a dyn Handler,
    all: &'a Group,
    resting: &'a Group,
}

impl Server {
    pub fn new(limits: Limits) -> Result<Shared<Self>> {
        let (is_stopping, state, connections, turned_away) = Default::default();
        Shared::new(Self { header: Header::new::<Self>(), limits, is_stopping, state, connections, turned_away })
    }

    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// Serves until a shutdown is complete, and closes the listener.
    pub fn serve(&self, call: &Call, listener: &Socket, handler: &dyn Handler) -> Result {
        let _pins = (self.header.pin(), listener.header().pin());
        let all = Group::nested(call)?;
        let resting = all.child()?;
        let share = || [Shared::of(&*all), Shared::of(&*resting)];
        let mut state = self.state.lock();
        state.groups.try_reserve(1)?;
        state.groups.push(share());
        let deadline = state.deadline;
        drop(state);
        deadline.inspect(|&deadline| wind_down(call, &share(), deadline));

        let service = Service { server: self, listener, handler, all: &all, resting: &resting };
        // SAFETY: the service outlasts the goroutine, which is waited for below.
        let job = unsafe { Job::new(accept_connections, (&raw const service).cast_mut().cast()) };
        let acceptor = service.start(call, &resting, job);
        let accepted = acceptor.and_then(|acceptor| acceptor.wait(call, Limit::uncancellable(NEVER)));
        resting.cancel(call);
        let drained = all.wait(call, Limit::uncancellable(NEVER)).and_then(|_| all.status());
        self.state.lock().groups.retain(|[each, _]| !std::ptr::eq(&**each, &*all));
        accepted.and_then(Error::check).and(drained)
    }

    /// Begins a shutdown, or shortens the one in progress. What has not finished after `grace` is cancelled.
    pub fn shut_down(&self, call: &Call, grace: i64) {
        let deadline = if grace == NEVER { NEVER } else { clock::now().saturating_add(grace) };
        self.is_stopping.store(true, Ordering::Relaxed);
        let mut state = self.state.lock();
        let deadline = state.deadline.unwrap_or(NEVER).min(deadline);
        state.deadline = Some(deadline);
        let groups = Vec::from_iter(state.groups.iter().map(|pair| pair.each_ref().map(|group| Shared::of(&**group))));
        drop(state);
        groups.iter().for_each(|groups| wind_down(call, groups, deadline));
    }
}

fn wind_down(call: &Call, [all, resting]: &[Shared<Group>; 2], deadline: i64) {
    resting.cancel(call);
    if deadline != NEVER && all.set_timeout(call, deadline.saturating_sub(clock::now())).is_err() {
        all.cancel(call);
    }
}

unsafe extern "C-unwind" fn accept_connections(service: *mut c_void) -> c_int {
    // SAFETY: `serve` passed it.
    let service = unsafe { &*service.cast::<Service>() };
    let result = service.accept_until_stopped();
    let call = Call::enter_uncancellable(NEVER);
    if result == Err(Error::CANCELED) && service.all.status().is_ok() {
        // The kernel has accepted these, so their clients have sent their requests or are about to.
        let _ = (0..LONGEST_BACKLOG).try_for_each(|_| service.accept(&call, 0));
    }
    service.listener.close(&call);
    result.err().filter(|&error| error != Error::CANCELED).map_or(0, Error::code)
}

unsafe extern "C-unwind" fn run_connection(connection: *mut c_void) -> c_int {
    // SAFETY: `accept` boxed it for this goroutine.
    let (service, socket) = *unsafe { Box::from_raw(connection.cast::<(&Service, Shared<Socket>)>()) };
    let (server, exchange) = (service.server, Exchange::new(service.server, socket));
    if let Some(_seat) = Seat::take(&server.connections, server.limits.connections) {
        exchange.converse(service.handler, service.resting);
    } else {
        let seat = Seat::take(&server.turned_away, MOST_LINGERING);
        exchange.turn_away(&Call::enter_uncancellable(NEVER), seat.is_some());
    }
    0
}

/// One of a limited number.
struct Seat<'a>(&'a AtomicUsize);

impl<'a> Seat<'a> {
    fn take(taken: &'a AtomicUsize, limit: usize) -> Option<Self> {
        let add = |count| (count < limit).then_some(count + 1);
        taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).ok().map(|_| Self(taken))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Service<'_> {
    fn start(&self, call: &Call, group: &Group, job: Job) -> Result<Shared<Group>> {
        self.handler.place(&|place| Group::spawn_in(Some(group), call, job, &Options { place, ..Options::default() }))
    }

    fn accept_until_stopped(&self) -> Result {
        loop {
            let call = Call::enter_cancellable(NEVER)?;
            match (0..ACCEPTS_PER_TURN).try_for_each(|_| self.accept(&call, NEVER)) {
                Ok(()) => sched::yield_now(&call),
                Err(error @ (Error::CANCELED | Error::CLOSED | Error::INVALID)) => return Err(error),
                // Usually descriptors or memory have run out. New clients wait in the backlog until others leave.
                Err(_) => sched::sleep(&call, PAUSE_WHEN_EXHAUSTED)?,
            }
        }
    }

    fn accept(&self, call: &Call, timeout: i64) -> Result {
        let socket = self.listener.accept(call, &mut Limit::new(timeout))?;
        loop {
            match self.hand_over(call, Shared::of(&*socket)) {
                // This client waits for room as those in the backlog do.
                Err(Error::NO_MEMORY | Error::STACKS) => sched::sleep(call, PAUSE_WHEN_EXHAUSTED)?,
                result => return result,
            }
        }
    }

    fn hand_over(&self, call: &Call, socket: Shared<Socket>) -> Result {
        let connection = Box::into_raw(heap::try_box((self, socket))?);
        // SAFETY: the goroutine takes the box over, and is in `all`, which `serve` waits for.
        let job = unsafe { Job::new(run_connection, connection.cast()) };
        // SAFETY: on failure no goroutine has the box.
        self.start(call, self.all, job).map(drop).inspect_err(|_| drop(unsafe { Box::from_raw(connection) }))
    }
}
