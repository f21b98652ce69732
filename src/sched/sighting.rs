//! What one goroutine is doing, as seen during a pause.

use super::claim::Rivals;
use super::goroutine::Goroutine;
use super::observe::Pause;
use super::{Call, Loop, Stance, Subject};
use crate::sys::clock;
use crate::sys::context::{StackPointer, State};
use crate::sys::frames::{Registers, Words};
use std::sync::atomic::Ordering;

const MOST_SUBJECTS: usize = 9;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Activity {
    Unstarted,
    Runnable,
    OnThread(Stance),
    Waiting { function: &'static str, has_timeout: bool },
}

pub struct Sighting {
    pub id: u64,
    pub name: Option<String>,
    pub activity: Activity,
    /// How long it has waited. None if it is not waiting, or waits on a virtual clock that the viewer lacks.
    pub waited: Option<i64>,
    /// The first few things that it waits for.
    pub subjects: Vec<Subject>,
    /// The function that it was started with, and the return address of the call that started it, or zero.
    pub entry: usize,
    pub origin: usize,
}

/// The simulation that asks for a dump, if one does, and its time.
#[derive(Clone, Copy)]
pub struct Viewpoint(Option<(&'static Loop, i64)>);

impl Viewpoint {
    pub fn of_caller(call: &Call) -> Self {
        Self(Loop::current(call).filter(|own| own.is_simulated()).map(|own| (own, clock::now())))
    }
}

impl Pause {
    /// None if the record is free.
    pub fn sight(&self, goroutine: &Goroutine, viewpoint: Viewpoint) -> Option<Sighting> {
        let id = Some(goroutine.id.load(Ordering::Acquire)).filter(|&id| id != 0)?;
        let state = goroutine.context.state();
        let activity = match (goroutine.claim.pending().zip(goroutine.reason.get()), &state) {
            (Some((rivals, reason)), _) => {
                Activity::Waiting { function: reason.function, has_timeout: rivals.includes(Rivals::TIMER) }
            }
            (None, State::Unstarted) => Activity::Unstarted,
            (None, State::Suspended(_)) => Activity::Runnable,
            (None, State::Running) => Activity::OnThread(Stance::Running),
        };
        let (mut waited, mut subjects) = (None, Vec::new());
        if let Activity::Waiting { .. } = activity {
            let now = match goroutine.home().is_simulated() {
                true => viewpoint.0.filter(|(own, _)| own.has(goroutine)).map(|(_, now)| now),
                false => Some(clock::real_now()),
            };
            waited = now.map(|now| (now - goroutine.waits_since.load(Ordering::Relaxed)).max(0));
            // SAFETY: nothing is resumed during the pause.
            subjects = unsafe { goroutine.awaited.get().subjects(matches!(state, State::Suspended(_)), MOST_SUBJECTS) };
        }
        let (name, entry, origin) = (goroutine.name().map(str::to_owned), goroutine.entry(), goroutine.origin.get());
        Some(Sighting { id, name, activity, waited, subjects, entry, origin })
    }

    /// The goroutine's stack, if no thread is on it: it is suspended, or drives a loop that runs another.
    pub fn stack_of(&self, call: &Call, goroutine: &Goroutine) -> Option<(Registers, Words<'_>)> {
        let suspended_at = |goroutine: &Goroutine| match goroutine.context.state() {
            State::Suspended(pointer) => Some(pointer),
            _ => None,
        };
        let (own, stack) = (suspended_at(goroutine), goroutine.stack.get()?.range());
        let is_within = |pointer: &StackPointer| stack.contains(&pointer.address());
        let drivers = || call.runtime().loops.all().filter_map(|each| suspended_at(each.driver()));
        let pointer = own.or_else(|| drivers().find(is_within))?;
        let start = pointer.address();
        // SAFETY: nothing is resumed during the pause.
        unsafe {
            let words = std::slice::from_raw_parts(start as *const usize, (stack.end - start) / size_of::<usize>());
            Some((pointer.registers(), Words { start, words }))
        }
    }
}
