//! Recording who runs where, and who wakes whom, in a ring that keeps the newest events.

use super::goroutine::Goroutine;
use super::home::Home;
use super::machine::Machine;
use super::observe::{self, TRACE};
use super::processor::Processor;
use super::workers::Workers;
use super::{Call, Loop, Reason};
use crate::sys::lock::Lock;
use crate::sys::{Error, Result, clock, fork};
use once_cell::race::OnceBox;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering, fence};

/// 22 MiB.
const MOST_EVENTS: usize = 1 << 18;
const NAME_BYTES: usize = 39;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Worker(u16),
    /// These two hold the low bits of their record's address.
    Loop(u32),
    Thread(u32),
}

/// The start of a name, padded with zeros.
#[derive(Clone, Copy)]
pub struct Name([u8; NAME_BYTES]);

pub enum Happening {
    /// The goroutine has the track until the track's next `Runs` or `Idle`.
    Runs {
        id: u64,
        entry: usize,
        name: Name,
    },
    Idle,
    /// The reason is None for a goroutine that is being started.
    Wakes {
        id: u64,
        reason: Option<&'static Reason>,
    },
}

pub struct Event {
    pub time: i64,
    pub track: Track,
    pub happening: Happening,
}

pub struct Recording {
    pub events: VecDeque<Event>,
    pub dropped: u64,
    generation: u32,
}

impl Name {
    pub fn text(&self) -> &str {
        self.0.utf8_chunks().next().map_or("", |chunk| chunk.valid().trim_end_matches('\0'))
    }
}

/// A P's home while no trace is recorded, or null. Waking compares homes anyway, so it need not test for a trace.
///
/// It begins closed. The P's owner opens it and then looks for a trace, and `start` begins one and then closes all.
#[derive(Default)]
pub struct Shortcut(AtomicPtr<Home>);

impl Shortcut {
    fn close(&self) {
        self.0.store(std::ptr::null_mut(), Ordering::Relaxed);
    }
}

impl Processor {
    /// Whether a goroutine that the P's owner is waking or starting belongs on this P. If so, a trace has recorded that.
    #[inline(always)]
    pub(super) fn receives(&self, call: &Call, goroutine: &Goroutine) -> bool {
        std::ptr::eq(self.shortcut.0.load(Ordering::Relaxed), goroutine.home()) || self.receives_slowly(call, goroutine)
    }

    #[cold]
    #[inline(never)]
    fn receives_slowly(&self, call: &Call, goroutine: &Goroutine) -> bool {
        if !std::ptr::eq(self.home, goroutine.home()) {
            return false;
        } else if !is_on() {
            self.shortcut.0.store(std::ptr::from_ref(self.home).cast_mut(), Ordering::Relaxed);
            fence(Ordering::SeqCst);
        }
        if is_on() {
            self.shortcut.close();
            waking(call, goroutine);
        }
        true
    }
}

static RECORDING: OnceBox<Lock<Option<Recording>>> = OnceBox::new();

/// Fails if a recording is under way.
pub fn start(call: &Call) -> Result {
    let mut events = VecDeque::new();
    events.try_reserve_exact(MOST_EVENTS)?;
    let mut recording = RECORDING.get_or_init(Box::default).lock();
    if observe::turn_on(TRACE) {
        return Err(Error::INVALID);
    }
    // Only a parent's can be here, and it may be half changed.
    std::mem::forget(recording.replace(Recording { events, dropped: 0, generation: fork::generation() }));
    drop(recording);
    fence(Ordering::SeqCst);
    let runtime = call.runtime();
    let loops = runtime.loops.all().map(Loop::processor);
    runtime.started().into_iter().flat_map(Workers::processors).chain(loops).for_each(|each| each.shortcut.close());
    Ok(())
}

pub fn stop(_call: &Call) -> Option<Recording> {
    let mut recording = RECORDING.get()?.lock();
    observe::turn_off(TRACE);
    recording.take_if(|recording| recording.generation == fork::generation())
}

/// It does not allocate, as the preemption handler gets here.
fn record(track: Track, happening: Happening) {
    let Some(mut recording) = RECORDING.get().map(Lock::lock) else { return };
    let Some(recording) = recording.as_mut() else { return };
    if recording.events.len() == MOST_EVENTS {
        recording.events.pop_front();
        recording.dropped += 1;
    }
    recording.events.push_back(Event { time: clock::real_now(), track, happening });
}

fn track_of(processor: &Processor) -> Track {
    match processor.home.is_pinned {
        true => Track::Loop(std::ptr::from_ref(processor).addr() as u32),
        false => Track::Worker(processor.index as u16),
    }
}

fn own_track(machine: &Machine) -> Track {
    let processor = machine.pinned.get().map(|pinned| pinned.processor()).or(machine.processor.get());
    processor.map_or(Track::Thread(std::ptr::from_ref(machine).addr() as u32), track_of)
}

/// For the thread that runs the goroutine, or a scheduler's own context, from now on.
#[cold]
#[inline(never)]
pub(super) fn running(machine: &Machine, goroutine: &Goroutine) {
    if !observe::is_on(TRACE) {
        return;
    }
    let mut name = [0; NAME_BYTES];
    name.iter_mut().zip(goroutine.name().unwrap_or_default().bytes()).for_each(|(to, from)| *to = from);
    let happening = match goroutine.id() {
        0 => Happening::Idle,
        id => Happening::Runs { id, entry: goroutine.entry(), name: Name(name) },
    };
    record(own_track(machine), happening);
}

/// For a P that is leaving its thread.
pub(super) fn idle(processor: &Processor) {
    if observe::is_on(TRACE) {
        record(track_of(processor), Happening::Idle);
    }
}

#[inline(always)]
pub fn is_on() -> bool {
    observe::is_on(TRACE)
}

/// Call before the goroutine can run.
#[cold]
#[inline(never)]
pub(super) fn waking(call: &Call, goroutine: &Goroutine) {
    let is_new = matches!(goroutine.context.state(), crate::sys::context::State::Unstarted);
    if goroutine.id() != 0 {
        let reason = goroutine.reason.get().filter(|_| !is_new);
        record(own_track(call.machine()), Happening::Wakes { id: goroutine.id(), reason });
    }
}
