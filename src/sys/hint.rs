//! Hints for the compiler's layout. A switch is bound by the jumps that it takes, more than by its instructions.

/// Moves the branch that calls it out of line.
#[cold]
#[inline(always)]
pub fn aside() {}

#[inline(always)]
pub fn seldom(condition: bool) -> bool {
    if condition {
        aside();
    }
    condition
}
