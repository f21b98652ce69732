//! Locked state that a forked child starts afresh, as its parent's may be half changed.

use super::fork;
use super::lock::Lock;

/// The value, and the fork generation that made it.
pub struct PerProcess<T>(Lock<Option<(u32, T)>>);

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(Lock::new(None))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut slot = self.0.lock();
        std::mem::forget(slot.take_if(|(generation, _)| *generation != fork::generation()));
        work(&mut slot.get_or_insert_with(|| (fork::generation(), T::default())).1)
    }
}
