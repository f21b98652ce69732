//! The part of the runtime's `sys` that the protocols use, on loom.

pub mod atomic;
#[path = "../../../../src/sys/hint.rs"]
pub mod hint;
pub mod lock;

pub mod clock {
    pub const MILLISECOND: i64 = 1_000_000;
}

pub mod fork {
    pub fn generation() -> u32 {
        1
    }
}

pub mod futex {
    pub fn nap(_duration: i64) {
        unreachable!("no model depends on the passing of time")
    }
}

pub mod heap {
    pub fn try_box<T>(value: T) -> Result<Box<T>, ()> {
        Ok(Box::new(value))
    }
}
