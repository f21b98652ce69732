//! Turning attempts that do not block into one blocking transfer, for sockets and pipes.

use super::hook::{Answer, Errno, Parker};
use super::line::{Lines, Place};
use super::record::{Record, traits};
use super::visit::Want;
use crate::sched::{Call, Direction, Limit, Reason};
use libc::{c_int, iovec};
use smallvec::SmallVec;

static READING: Reason = Reason::external("read");
static WRITING: Reason = Reason::external("write");

pub static WRITERS: Lines = Lines::new();

pub struct Transfer {
    pub direction: Direction,
    pub length: usize,
    /// `MSG_*`.
    pub flags: c_int,
    /// Whether it goes on with a call that has written already.
    pub has_turn: bool,
}

impl Transfer {
    /// `attempt` takes the amount done so far and the flags to use, and fails with EAGAIN instead of blocking.
    #[inline(always)]
    pub fn run(
        self,
        parker: Parker,
        record: &'static Record,
        mut attempt: impl FnMut(usize, c_int) -> Answer<isize>,
    ) -> Answer<isize> {
        let Self { direction, length, flags, has_turn } = self;
        let is_read = direction == Direction::Read;
        let is_peek = is_read && flags & libc::MSG_PEEK != 0;
        let is_whole = !is_read || flags & libc::MSG_WAITALL != 0 && !is_peek && is_stream(record);
        let timeout = || if flags & libc::MSG_DONTWAIT != 0 { Ok(0) } else { record.timeout(direction) };
        let mut want = Want { is_owner: !is_peek, ..Want::new(if is_read { &READING } else { &WRITING }, direction) };

        let (mut done, mut limit, mut is_last_try) = (0, None, false);
        let mut turn = Turn { place: None, has_begun: has_turn };
        let ended = loop {
            if is_read && !is_peek {
                record.admit_reader(parker)?;
            }
            let seen = record.edges(direction);
            let is_futile = if is_read {
                record.is_exhausted(seen) && !is_last_try && timeout()? != 0
            } else {
                !turn.has_come(parker, record, timeout)?
            };
            if !is_futile {
                // Severing must not kill a program that has never needed to ignore SIGPIPE.
                let quiet = if !is_read && record.is(traits::SEVERED) { libc::MSG_NOSIGNAL } else { 0 };
                match attempt(done, flags | quiet | libc::MSG_DONTWAIT) {
                    Ok(count) => {
                        done += count as usize;
                        if is_read && !is_peek && count > 0 && done < length {
                            record.note_exhausted(seen);
                        }
                        if is_whole && count > 0 && done < length && timeout()? != 0 {
                            continue;
                        }
                        break Ok(());
                    }
                    Err(Errno(libc::EAGAIN)) if is_read => record.note_exhausted(seen),
                    Err(Errno(libc::EAGAIN)) => {}
                    Err(refusal) => break Err(refusal),
                }
            }
            want.is_newcomer = is_read && limit.is_none();
            let limit = match &mut limit {
                Some(limit) => limit,
                None => limit.insert(Limit::new(timeout()?)),
            };
            if is_last_try || limit.is_immediate() {
                break Err(Errno(libc::EAGAIN));
            }
            // The poller may lag, so a call that is out of time asks the kernel once more.
            let waited = match turn.place.as_ref().filter(|place| place.has_neighbour(&Call::enter())) {
                Some(place) => record.park_behind(parker, &want, place, limit),
                // A writer that has not tried is owed no edge: the one ahead, on another loop, may just have finished.
                None => record.park(parker, &want, seen.filter(|_| is_read || !is_futile), limit),
            };
            match waited {
                Ok(is_in_time) => is_last_try = !is_in_time,
                // The connection goes on, so the caller must learn how much has been done.
                Err(lack @ Errno(libc::ENOMEM | libc::ENOSPC)) => break Err(lack),
                Err(refusal) => return Err(refusal),
            }
        };
        if done > 0 { Ok(done as isize) } else { ended.map(|()| 0) }
    }
}

fn is_stream(record: &Record) -> bool {
    record.is(traits::TCP) || super::settings::option(record.number, libc::SO_TYPE) == Ok(libc::SOCK_STREAM)
}

/// Writers take turns, so that none cuts into another's message.
struct Turn {
    place: Option<Place>,
    has_begun: bool,
}

impl Turn {
    #[inline(always)]
    fn has_come(&mut self, parker: Parker, record: &'static Record, timeout: impl Fn() -> Answer<i64>) -> Answer<bool> {
        let has_come = if !record.is_owned(Direction::Write) && (self.has_begun || WRITERS.are_empty()) {
            true
        } else {
            // A call that does not block may be the middle of a message, between two polls. So it stands in no line.
            self.outlasts_others(parker, record, !self.has_begun && timeout()? != 0)?
        };
        self.has_begun |= has_come;
        Ok(has_come)
    }

    /// Those ahead get a chance to finish first.
    #[cold]
    fn outlasts_others(&mut self, parker: Parker, record: &'static Record, stands_in_line: bool) -> Answer<bool> {
        let (pinned, thing) = (parker.pinned(), [record.number as u64, 0]);
        let is_owned = || record.is_owned(Direction::Write);
        if stands_in_line && self.place.is_none() && (is_owned() || WRITERS.has_neighbour(pinned, thing)) {
            self.place = Some(WRITERS.join(pinned, thing));
        }
        let is_behind = || is_owned() || self.place.as_ref().is_some_and(|place| place.has_neighbour(&Call::enter()));
        if is_behind() {
            let visit = super::visit::Visit::begin(record);
            parker.yield_now();
            if visit.is_closed() {
                return Err(Errno(libc::EBADF));
            } else if is_behind() {
                return Ok(false);
            }
        }
        self.place = None;
        Ok(true)
    }
}

/// What is left of `vectors` after `done` bytes.
pub fn remainder(vectors: &[iovec], mut done: usize) -> SmallVec<[iovec; 4]> {
    let trim = |vector: &iovec| {
        let skipped = done.min(vector.iov_len);
        done -= skipped;
        let rest = iovec { iov_base: vector.iov_base.wrapping_byte_add(skipped), iov_len: vector.iov_len - skipped };
        (rest.iov_len != 0).then_some(rest)
    };
    vectors.iter().filter_map(trim).collect()
}

pub fn total(vectors: &[iovec]) -> usize {
    vectors.iter().fold(0, |sum, vector| sum.saturating_add(vector.iov_len))
}
