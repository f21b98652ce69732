//! Waiting from Python code: what becomes of the GIL, of Ctrl-C, and of the status.

use super::api::api;
use super::binding;
use super::class::{Method, method};
use super::current::Current;
use super::object::{Obj, Py, Raised, done, integer, made, none, raise, string};
use super::signals::until_signal;
use super::state::without_gil;
use crate::sched::{self, Call, Limit};
use crate::sys::clock::{self, MILLISECOND, NEVER, SECOND};
use crate::sys::{Error, Result};

/// How long a wait that nothing would interrupt goes without looking for Ctrl-C.
const SLICE: i64 = 50 * MILLISECOND;
/// How long the main thread waits before `until_signal` is worth its cost.
const SHORT_WAIT: i64 = MILLISECOND;
/// Only a wait with a limit can be cut short. Nor is one a deadlock, which a signal handler could end.
const LONG_WAIT: i64 = NEVER / 2;

/// Seconds, or None for no limit.
#[inline(always)]
pub fn nanoseconds(seconds: Option<Obj>) -> Py<i64> {
    match seconds.and_then(Obj::unless_none).map(Obj::to_float).transpose()? {
        None => Ok(NEVER),
        Some(seconds) if seconds.is_nan() => Err(raise(api().PyExc_ValueError, "a time cannot be NaN")),
        // The cast saturates, at `NEVER`.
        Some(seconds) => Ok((seconds * SECOND as f64).ceil() as i64),
    }
}

/// Raises what a signal handler raised in the main goroutine's stead.
pub fn check_interruption() -> Py<()> {
    let interruption = Current::get().filter(|current| current.is_main).and_then(|main| main.run.interruption.take());
    interruption.map_or(Ok(()), |exception| Err(exception.throw()))
}

#[cold]
pub fn cancelled() -> Raised {
    check_interruption().err().unwrap_or_else(|| {
        (api().PyErr_SetObject)(binding().cancelled, None);
        Raised
    })
}

/// Raises the exception for a status.
#[cold]
pub fn failed(error: Error) -> Raised {
    // SAFETY: the text ends in a zero, and lasts.
    let text = unsafe { std::ffi::CStr::from_ptr(error.text()) }.to_string_lossy();
    match error {
        Error::CANCELED => cancelled(),
        Error::TIMEOUT => raise(api().PyExc_TimeoutError, &text),
        Error::CLOSED => raise(&binding().closed, "the channel is closed"),
        Error::INVALID => raise(api().PyExc_ValueError, &text),
        Error::NO_MEMORY | Error::STACKS => raise(api().PyExc_MemoryError, &text),
        _ => {
            let make = || api().PyExc_OSError.call(&[*integer((-error.code()).into())?, *string(&text)?]);
            make().map_or(Raised, |exception| exception.throw())
        }
    }
}

/// Runs an operation that may wait for the time that it is given, and that cancellation ends.
///
/// A goroutine keeps the GIL, which goes with the thread to the next one. A plain thread releases it if it
/// must wait, and keeps what `before_release` returns until it has it again.
#[inline(always)]
pub fn wait<T, G>(
    timeout: i64,
    before_release: impl FnOnce() -> G,
    mut operation: impl FnMut(&Call, i64) -> Result<T>,
) -> Py<Result<T>> {
    match Current::on_loop() {
        Some((current, runner)) if !runner.is_borrowing.get() => {
            runner.release_returned_objects(current);
            Ok(Call::enter_cancellable(timeout).and_then(|call| operation(&call, timeout)))
        }
        _ => {
            let mut operation = |time| operation(&Call::enter_cancellable(timeout)?, time);
            on_thread(timeout, before_release, &mut operation)
        }
    }
}

/// As [`wait`], for an operation that cancellation leaves alone. Ctrl-C still ends it in the main goroutine.
#[inline(always)]
pub fn outlast<T>(timeout: i64, mut operation: impl FnMut(&Call, Limit) -> Result<T>) -> Py<Result<T>> {
    let mut attempt = |limit| operation(&Call::enter_uncancellable(timeout), limit);
    match Current::on_loop() {
        Some((current, runner)) if !runner.is_borrowing.get() => {
            if !current.is_main || clock::is_virtual() {
                // Python's goroutines cannot be abandoned, so after a deadlock they must unwind.
                let result = attempt(Limit::until_deadlock(timeout));
                return Ok(result.map_err(|error| if error == Error::DEADLOCK { Error::CANCELED } else { error }));
            }
            let deadline = Limit::new(timeout).deadline();
            match attempt(Limit::new(timeout)) {
                Err(Error::CANCELED) => {
                    // Each slice joins the back of the line, so they grow as far as Ctrl-C can wait.
                    let mut slice = SLICE / 2;
                    in_slices(deadline, &mut |left| {
                        slice = (slice * 2).min(SECOND);
                        Ok(attempt(Limit::uncancellable(left.min(slice))))
                    })
                }
                result => Ok(result),
            }
        }
        _ => on_thread(timeout, || (), &mut |time| attempt(Limit::uncancellable(time))),
    }
}

#[inline(never)]
fn on_thread<T, G>(
    timeout: i64,
    before_release: impl FnOnce() -> G,
    operation: &mut dyn FnMut(i64) -> Result<T>,
) -> Py<Result<T>> {
    match operation(0) {
        Err(Error::TIMEOUT) if timeout > 0 => {}
        result => return Ok(result),
    }
    if Current::on_loop().is_some() {
        return Err(raise(api().PyExc_RuntimeError, "a destructor cannot wait here: start a goroutine for it"));
    }
    let _guard = before_release();
    let mut operation = |time| without_gil(|| operation(time));
    if !is_main_thread() {
        return Ok(operation(timeout));
    }
    let mut is_first = true;
    in_slices(Limit::new(timeout).deadline(), &mut |left| {
        if left <= SLICE {
            return Ok(operation(left));
        } else if std::mem::take(&mut is_first) {
            return Ok(operation(SHORT_WAIT));
        }
        Ok(until_signal(|| operation(left.min(LONG_WAIT)))?.unwrap_or_else(|| operation(SLICE)))
    })
}

/// A wait for a condition cannot be begun again, as it could miss its own signal in between. So a signal ends it.
fn wait_on_condition(function: Obj, condition: Obj, mutex: Obj, timeout: i64) -> Py {
    let wait = |time| function.call(&[condition, mutex, *integer(time)?]);
    if timeout <= SLICE || Current::on_loop().is_some() || !is_main_thread() {
        return wait(timeout);
    }
    let deadline = Limit::new(timeout).deadline();
    let status = match until_signal(|| wait(timeout.min(LONG_WAIT)).map_err(Raised::catch))? {
        Some(status) => status.map_err(|exception| exception.throw())?,
        None => wait(timeout)?,
    };
    let is_cut_short = status.to_integer()? == Error::TIMEOUT.code().into() && clock::now() < deadline;
    if is_cut_short { integer(0) } else { Ok(status) }
}

pub fn is_main_thread() -> bool {
    // SAFETY: these have no preconditions.
    unsafe { libc::gettid() == libc::getpid() }
}

/// `attempt` is given the time that is left, and may time out sooner. Signal handlers run in between.
fn in_slices<T>(deadline: i64, attempt: &mut dyn FnMut(i64) -> Py<Result<T>>) -> Py<Result<T>> {
    loop {
        done((api().PyErr_CheckSignals)()).and_then(|()| check_interruption())?;
        match attempt(deadline - clock::now())? {
            Err(Error::TIMEOUT) if clock::now() < deadline => {}
            result => return Ok(result),
        }
    }
}

#[inline(always)]
fn yield_now() -> Py {
    let result = match Current::on_loop() {
        Some((_, runner)) if runner.is_borrowing.get() => Ok(()),
        Some(_) => yield_and_check(),
        None => without_gil(yield_and_check),
    };
    result.map(|()| none()).map_err(failed)
}

#[inline(always)]
fn yield_and_check() -> Result {
    let call = Call::enter_uncancellable(NEVER);
    sched::yield_now(&call);
    call.goroutine().check_cancelled()
}

fn sleep(seconds: Obj) -> Py {
    seconds.to_float()?;
    let duration = nanoseconds(Some(seconds))?;
    if duration <= 0 {
        return yield_now();
    }
    match wait(duration, || (), |call, time| sched::sleep(call, time).and(Err::<(), _>(Error::TIMEOUT)))? {
        Ok(()) | Err(Error::TIMEOUT) => Ok(none()),
        Err(error) => Err(failed(error)),
    }
}

pub fn functions() -> Vec<Method> {
    vec![
        method!("sleep" "(seconds)", "Park the caller for at least that long. Zero or less yields.", |_, given| {
            sleep(made(given.optional([c"seconds"])?[0]).map_err(|Raised| given.misfit("is missing an argument"))?)
        }),
        method!("yield_now" "()", "Let other goroutines run. Raises Cancelled if the caller is.", |_, given| {
            given.optional([]).and_then(|[]| yield_now())
        }),
        method!("check_cancelled" "()", "Raise Cancelled if the caller is cancelled.", |_, given| {
            let [] = given.optional([])?;
            let result = Call::enter().goroutine().check_cancelled();
            result.map(|()| none()).map_err(failed)
        }),
        method!("wait_on_condition" "(function, condition, mutex, seconds, /)",
            "Call gort_cond_wait so that Ctrl-C ends it, and return its status.", |_, given| {
            let ([function, condition, mutex, seconds], _) = given.leading()?;
            wait_on_condition(function, condition, mutex, nanoseconds(Some(seconds))?)
        }),
        method!("check" "(status, /)", "Return a C function's result, or raise its error.", |_, given| {
            let ([status], _) = given.leading()?;
            Error::check(status.to_integer()?.min(0) as i32).map(|()| status.own()).map_err(failed)
        }),
        method!("nanoseconds" "(seconds, /)", "A time as C's functions take it.", |_, given| {
            integer(nanoseconds(Some(given.leading::<1>()?.0[0]))?)
        }),
    ]
}
