//! Hints for the compiler's layout. They keep the common path of a switch free of taken jumps.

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
