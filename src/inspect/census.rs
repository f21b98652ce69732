//! Looking at every goroutine, and gathering those that are alike.

use crate::sched::{self, Activity, Call, Goroutine, Pause, Sighting, Stance, Viewpoint};
use crate::sys::clock::MICROSECOND;
use crate::sys::frames::{Frames, Unwinder, Words};
use crate::sys::{fork, futex, mapping};
use std::collections::HashMap;

pub const MOST_FRAMES: usize = 100;
const MOST_SAMPLES: usize = 4;
/// Stacks are read in pauses of a few milliseconds, and goroutines run in between.
const GOROUTINES_PER_PAUSE: usize = 512;
const BETWEEN_PAUSES: i64 = 200 * MICROSECOND;

/// An interpreter's account of one of its goroutines, which stands in for the C stack.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Story {
    /// Innermost first.
    pub frames: Vec<String>,
    pub start: Option<String>,
}

/// By goroutine id.
pub type Stories = HashMap<u64, Story>;

/// A line for each goroutine: its id, where it started, and its frames, with tabs between them.
pub fn parse_stories(text: &str) -> Stories {
    let parse = |line: &str| {
        let mut fields = line.split('\t').map(str::to_owned);
        let (id, start) = (fields.next()?.parse().ok()?, fields.next().filter(|start| !start.is_empty()));
        Some((id, Story { start, frames: fields.collect() }))
    };
    text.lines().filter_map(parse).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whom {
    All,
    /// Those that have stories.
    Told,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Backtrace {
    Native { frames: Frames, entry: usize, origin: usize },
    Told(Story),
}

/// Goroutines that do one thing, at one place.
#[derive(Default)]
pub struct Crowd {
    /// Those with the lowest ids, in order.
    pub samples: Vec<Sighting>,
    pub size: usize,
    /// The shortest wait and the longest.
    pub waits: Option<(i64, i64)>,
    /// Whether they wait for different things.
    pub is_scattered: bool,
}

pub type Census = HashMap<(Activity, Backtrace), Crowd>;

impl Crowd {
    fn of(sighting: Sighting) -> Self {
        let waits = sighting.waited.map(|waited| (waited, waited));
        Self { samples: vec![sighting], size: 1, waits, is_scattered: false }
    }

    pub fn absorb(&mut self, other: Self) {
        let differs = self.samples.first().is_some_and(|first| first.subjects != other.samples[0].subjects);
        self.size += other.size;
        self.is_scattered |= other.is_scattered || differs;
        self.waits = self.waits.into_iter().chain(other.waits).reduce(|one, two| (one.0.min(two.0), one.1.max(two.1)));
        self.samples.extend(other.samples);
        self.samples.sort_by_key(|sample| sample.id);
        self.samples.truncate(MOST_SAMPLES);
    }
}

/// Call it from a thread of its own, outside the runtime.
pub fn take(mut stories: Stories, whom: Whom, viewpoint: Viewpoint) -> Census {
    let (mut unwinder, mut on_threads) = (Unwinder::default(), HashMap::new());
    sched::snapshot_threads(
        |id| whom == Whom::All && !stories.contains_key(&id),
        |snapshot| {
            let stack = Words { start: snapshot.registers.stack, words: snapshot.words };
            let frames = fork::holds_off(|| unwinder.walk(snapshot.registers, &stack, MOST_FRAMES));
            on_threads.insert(snapshot.goroutine_id, (snapshot.stance, frames));
        },
    );
    let is_wanted = |goroutine: &&Goroutine| whom == Whom::All || stories.contains_key(&goroutine.id());
    let goroutines: Vec<_> = Call::enter().runtime().goroutines().filter(is_wanted).collect();
    let mut census = Census::new();
    let mut count = |call: &Call, pause: &Pause, goroutine: &Goroutine| {
        let Some(mut sighting) = pause.sight(goroutine, viewpoint) else { return };
        let backtrace = stories.remove(&sighting.id).map(Backtrace::Told).unwrap_or_else(|| {
            let frames = match (pause.stack_of(call, goroutine), on_threads.remove(&sighting.id), sighting.activity) {
                (Some((registers, stack)), ..) => unwinder.walk(registers, &stack, MOST_FRAMES),
                (_, Some((Stance::Asleep, frames)), Activity::Waiting { .. }) => frames,
                (_, Some((stance, frames)), Activity::OnThread(_)) => {
                    sighting.activity = Activity::OnThread(stance);
                    frames
                }
                _ => Frames::default(),
            };
            Backtrace::Native { frames, entry: sighting.entry, origin: sighting.origin }
        });
        census.entry((sighting.activity, backtrace)).or_default().absorb(Crowd::of(sighting));
    };
    for batch in goroutines.chunks(GOROUTINES_PER_PAUSE) {
        with_loader_locked(&mut || {
            let call = Call::enter();
            let pause = Pause::begin(&call);
            batch.iter().for_each(|goroutine| count(&call, &pause, goroutine));
        });
        futex::nap(BETWEEN_PAUSES);
    }
    census
}

/// Before glibc 2.35 the unwinder takes this lock, whose holder could be waiting for a pause to end.
fn with_loader_locked(work: &mut dyn FnMut()) {
    mapping::each_object(&mut |_, _| {
        work();
        false
    });
}
