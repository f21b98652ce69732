//! Counting what the scheduler holds and has done. Only slow paths count anything.

use super::Call;
use super::idle::Waiter;
use crate::sys::{heap, mapping};
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn count(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
#[repr(align(128))]
pub struct Counters {
    pub steals: Counter,
    pub hand_offs: Counter,
    pub preemptions: Counter,
}

/// `gort_stats` explains the figures.
#[derive(Default)]
pub struct Statistics {
    pub goroutines: usize,
    pub threads: usize,
    pub processors: usize,
    pub busy_processors: usize,
    pub global_queue: usize,
    pub local_queues: usize,
    pub longest_local_queue: usize,
    pub preempted: usize,
    pub steals: u64,
    pub hand_offs: u64,
    pub preemptions: u64,
    pub stack_reserved: usize,
    pub stack_resident: usize,
    pub heap_used: usize,
}

impl Statistics {
    pub fn gather(call: &Call) -> Self {
        let runtime = call.runtime();
        let idle = Self { processors: runtime.max_processors(), heap_used: heap::used_bytes(), ..Self::default() };
        let Some(workers) = runtime.started() else { return idle };
        let loops = runtime.loops.all().map(|pinned| pinned.processor());
        let queues: Vec<_> = (workers.processors().map(|processor| processor.queue.len()))
            .chain(loops.map(|processor| processor.queue.len() + processor.home.queue.len()))
            .collect();
        let mappings = runtime.stacks.mappings();
        Self {
            goroutines: runtime.goroutine_count(),
            threads: workers.janitor.threads_made(),
            busy_processors: workers.busy_count(),
            global_queue: workers.home.queue.len(),
            local_queues: queues.iter().sum(),
            longest_local_queue: queues.into_iter().max().unwrap_or(0),
            preempted: workers.idle.waiter_count(Waiter::Preempted),
            steals: workers.counters.steals.get(),
            hand_offs: workers.counters.hand_offs.get(),
            preemptions: workers.counters.preemptions.get(),
            stack_reserved: mappings.iter().map(ExactSizeIterator::len).sum(),
            stack_resident: call.outside(|| mappings.iter().map(mapping::resident_bytes).sum()),
            ..idle
        }
    }
}
