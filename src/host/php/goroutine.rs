//! The methods of a `NativeGoroutine`. Its goroutine holds a reference to it.
//!
//! A goroutine that only returns runs none of the binding's PHP code. One that throws, or has other affairs to settle,
//! calls the object's `finish`.

use super::methods::{Failure, Method, Outcome, duration, methods, misuse};
use super::object::header;
use super::switching::saved_by;
use super::zend::{self, Frame, Object, Value, property};
use super::{cancellation, exceptions, inspect, layout, script, task};
use crate::sched::group::Group;
use crate::sched::{self, Call, Goroutine, Header, Job, Limit, Loop, Machine};
use crate::sys::Error;
use crate::sys::clock::NEVER;
use std::ffi::{c_int, c_void};
use std::mem::replace;
use std::ptr::null_mut;

pub const PROPERTIES: &str = "extends NativeObject { protected int $record = 0; protected int $id = 0;
    private $substitute; private $function; private $arguments; private $result; protected ?Affairs $affairs = null;
    protected string $file = ''; protected int $line = 0; }";
/// Its handle, for a select, from `watch` until it has ended.
const HANDLE: usize = 0;
/// Its record, until it has ended.
const RECORD: usize = 1;
const ID: usize = 2;
/// What `interrupt` was given in place of `Cancelled`, until the wait has ended.
const SUBSTITUTE: usize = 3;
const FUNCTION: usize = 4;
const ARGUMENTS: usize = 5;
const RESULT: usize = 6;
const AFFAIRS: usize = 7;
/// Where the user's code started it.
const FILE: usize = 8;
const LINE: usize = 9;

pub const METHODS: &[Method] = methods! {
    STATIC c"start"(c"function", c"arguments"; c"group") => start;
    STATIC c"startAtOnce"(c"function", c"arguments") => |frame| script::answer_at_once(|| start(frame));
    PUBLIC c"join"(; c"timeout") => join;
    PROTECTED c"watch"() => watch;
    PUBLIC c"cancel"() => cancel;
    PUBLIC c"interrupt"(; c"instead") => interrupt;
    PUBLIC c"named"(c"name") => named;
    PUBLIC c"trace"() => trace;
    STATIC c"current"() => current;
    STATIC c"all"() => all;
};

#[cold]
unsafe fn call_method(object: *mut Object, name: &str, arguments: &mut [Value]) {
    // SAFETY: `Gort\Goroutine` has the method, which returns nothing.
    unsafe {
        let (class, mut result) = ((*object).class, Value::UNDEFINED);
        let method = (*zend::zend_hash_str_find(zend::methods_of(class), name.as_ptr(), name.len())).bits as _;
        let (count, first) = (arguments.len() as u32, arguments.as_mut_ptr());
        zend::zend_call_known_function(method, object, class, &mut result, count, first, null_mut());
    }
}

#[inline(always)]
unsafe fn call_function(object: *mut Object) {
    // SAFETY: the object is a `NativeGoroutine`, whose arguments are an array.
    unsafe {
        let (function, mut result) = (property(object, FUNCTION), Value::UNDEFINED);
        zend::_call_user_function_impl(
            null_mut(),
            function,
            &mut result,
            0,
            null_mut(),
            property(object, ARGUMENTS).as_table(),
        );
        cancellation::deliver();
        if !result.is_undefined() {
            property(object, RESULT).set(result.dereferenced());
        }
        let exception = *layout::exception();
        if exception.is_null() && !property(object, AFFAIRS).is_null() {
            call_method(object, "finish", &mut []);
        } else if !exception.is_null() && !zend::zend_is_unwind_exit(exception) {
            *layout::exception() = null_mut();
            call_method(object, "finish", &mut [Value::object(exception)]);
            Value::object(exception).release();
        }
        // A handle that is kept for its result must not keep these.
        replace(property(object, FUNCTION), Value::NULL).release();
        replace(property(object, ARGUMENTS), Value::NULL).release();
    }
}

unsafe extern "C-unwind" fn run(object: *mut c_void) -> c_int {
    let object = object.cast::<Object>();
    // SAFETY: `start` passed a reference to a `NativeGoroutine`.
    unsafe {
        task::run(|| {
            call_function(object);
            property(object, HANDLE).bits = 0;
            property(object, RECORD).bits = 0;
            // Destructors may run from here on, and must not find the object.
            Call::enter().goroutine().forget_argument();
            Value::object(object).release();
        });
    }
    0
}

unsafe fn group_of<'a>(object: *mut Object) -> Option<&'a Group> {
    // SAFETY: the caller passes a `NativeObject`.
    unsafe { header(object) }.and_then(Header::downcast)
}

unsafe fn record(frame: &Frame) -> Option<&'static Goroutine> {
    // SAFETY: `this` is a `NativeGoroutine`, and records are never freed.
    unsafe { (property(frame.this, RECORD).bits as *const Goroutine).as_ref() }
}

/// For a static method, `this` is the class that it was called on.
unsafe fn start(frame: &Frame) -> Outcome {
    // SAFETY: the binding passes a callable, an array, and null or a group. The goroutine gets a reference of its own.
    unsafe {
        let group = frame.argument(2).as_object().map(|group| group_of(group).ok_or(Error::CLOSED)).transpose()?;
        group.map_or(Ok(()), Group::refuse_inherited)?;
        let mut new = Value::NULL;
        zend::object_init_ex(&mut new, frame.this.cast());
        let (object, call) = (new.as_object().ok_or(Failure::Thrown)?, Call::enter());
        let started = script::start(&call, Job::new(run, object.cast()), group);
        drop(call);
        let Some(Ok(goroutine)) = started else {
            new.release();
            started.transpose()?;
            return Err(misuse(zend::zend_ce_error(), c"a goroutine can only be started inside Gort\\run()"));
        };
        property(object, RECORD).bits = std::ptr::from_ref(goroutine).addr();
        property(object, ID).bits = goroutine.id() as usize;
        property(object, FUNCTION).set(frame.argument(0).shared());
        property(object, ARGUMENTS).set(frame.argument(1).shared());
        if let Some((file, line)) = inspect::users_place(frame) {
            property(object, FILE).set(file.shared());
            property(object, LINE).bits = line as usize;
        }
        Ok(new.shared())
    }
}

unsafe fn named(frame: &Frame) -> Outcome {
    // SAFETY: `this` is a `NativeGoroutine`, and the frame keeps the string alive.
    unsafe {
        let name = frame.argument(0).as_bytes();
        let name = name.ok_or_else(|| misuse(zend::zend_ce_type_error(), c"a goroutine's name must be a string"))?;
        if let Some(goroutine) = record(frame) {
            goroutine.rename(&Call::enter(), &String::from_utf8_lossy(&*name))?;
        }
        Ok(Value::object(frame.this).shared())
    }
}

unsafe fn join(frame: &Frame) -> Outcome {
    // SAFETY: `this` is a `NativeGoroutine`.
    unsafe {
        wait(frame)?;
        if !property(frame.this, AFFAIRS).is_null() {
            call_method(frame.this, "rethrow", &mut []);
        }
        Ok(property(frame.this, RESULT).shared())
    }
}

#[inline(always)]
unsafe fn wait(frame: &Frame) -> Outcome {
    // SAFETY: `this` is a `NativeGoroutine`.
    unsafe {
        let timeout = duration(frame.argument(0))?;
        let Some(goroutine) = record(frame) else { return Ok(Value::NULL) };
        let call = Call::enter_uncancellable(timeout);
        // One that has yet to start may well end in its first turn, and then needs no handle.
        if timeout == NEVER && saved_by(goroutine).is_null() && Loop::current(&call).is_some() {
            sched::yield_now(&call);
            if record(frame).is_none() {
                return Ok(Value::NULL);
            }
        }
        let waited = Loop::current(&call).map(|_| goroutine.handle(&call)?.wait(&call, Limit::uncancellable(timeout)));
        drop(call);
        match waited {
            None => Err(misuse(zend::zend_ce_error(), c"only a goroutine can join one that has not ended")),
            Some(Err(Error::INVALID)) => Err(misuse(zend::zend_ce_error(), c"a goroutine cannot join itself")),
            Some(waited) => Ok(waited.map(|_| Value::NULL)?),
        }
    }
}

unsafe fn cancel(frame: &Frame) -> Outcome {
    // SAFETY: `this` is a `NativeGoroutine`.
    if let Some(goroutine) = unsafe { record(frame) } {
        let call = Call::enter();
        goroutine.handle(&call)?.cancel(&call);
    }
    Ok(Value::NULL)
}

unsafe fn watch(frame: &Frame) -> Outcome {
    // SAFETY: `this` is a `NativeGoroutine`, and the goroutine clears the property before its handle goes.
    unsafe {
        if let Some(goroutine) = record(frame) {
            property(frame.this, HANDLE).bits = std::ptr::from_ref(goroutine.handle(&Call::enter())?).addr();
        }
    }
    Ok(Value::NULL)
}

unsafe fn interrupt(frame: &Frame) -> Outcome {
    let instead = frame.argument(0);
    // SAFETY: `this` is a `NativeGoroutine`, which gets a reference of its own.
    unsafe {
        if !instead.is_null() && !instead.is_false() && exceptions::as_throwable(instead).is_none() {
            return Err(misuse(zend::zend_ce_type_error(), c"interrupt() takes an exception, false or null"));
        }
        let is_interrupted = record(frame).is_some_and(|goroutine| goroutine.interrupt(&Call::enter()));
        if is_interrupted {
            replace(property(frame.this, SUBSTITUTE), instead.shared()).release();
        }
        Ok(Value::boolean(is_interrupted))
    }
}

/// Takes what the caller's interrupted wait gives in place of `Cancelled`, if `accepts` that.
/// A cancellation that stays has no substitute.
pub unsafe fn take_substitute(accepts: impl FnOnce(&Value) -> bool) -> Option<Value> {
    let _call = Call::enter_unless_inside();
    let goroutine = Machine::of_thread().map(Machine::current).filter(|own| own.cancellation().is_ok())?;
    // SAFETY: the goroutine holds a reference to its `NativeGoroutine`.
    let substitute = unsafe { property(object_of(goroutine)?, SUBSTITUTE) };
    accepts(substitute).then(|| replace(substitute, Value::NULL))
}

unsafe fn trace(frame: &Frame) -> Outcome {
    const WITHOUT_ARGUMENTS: c_int = 2;
    // SAFETY: a goroutine that has started is either the caller or saved.
    unsafe {
        let Some(goroutine) = record(frame) else { return Ok(Value::list([])) };
        let (own, mut trace) = (layout::frames().current, Value::NULL);
        if !std::ptr::eq(goroutine, Call::enter().goroutine()) {
            let Some(saved) = saved_by(goroutine).as_ref() else { return Ok(Value::list([])) };
            layout::frames().current = saved.frame();
        }
        zend::zend_fetch_debug_backtrace(&mut trace, 0, WITHOUT_ARGUMENTS, 0);
        layout::frames().current = own;
        Ok(trace)
    }
}

/// The object of a goroutine of PHP's loop, if it has one.
#[inline(always)]
fn object_of(goroutine: &Goroutine) -> Option<*mut Object> {
    let object = if goroutine.entry() == run as *const () as usize { goroutine.job().argument } else { null_mut() };
    (!object.is_null()).then_some(object.cast())
}

/// Another reference to it.
#[inline(always)]
unsafe fn shared_object_of(goroutine: &Goroutine) -> Option<Value> {
    // SAFETY: the goroutine holds a reference.
    object_of(goroutine).map(|object| unsafe { Value::object(object).shared() })
}

unsafe fn current(_: &Frame) -> Outcome {
    let call = Call::enter();
    // SAFETY: the caller's promise.
    Ok(Loop::current(&call).and_then(|_| unsafe { shared_object_of(call.goroutine()) }).unwrap_or(Value::NULL))
}

unsafe fn all(_: &Frame) -> Outcome {
    let call = Call::enter();
    let pinned = script::pinned();
    let mut own =
        Vec::from_iter(call.runtime().goroutines().filter(|each| pinned.is_some_and(|pinned| pinned.has(each))));
    own.sort_unstable_by_key(|goroutine| goroutine.id());
    drop(call);
    // SAFETY: they are this thread's, and stand still.
    Ok(unsafe { Value::list(own.into_iter().filter_map(|goroutine| shared_object_of(goroutine))) })
}
