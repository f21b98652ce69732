//! Goroutines for CPython 3.11 to 3.15. Each has a stack and a thread state of its own, on a pinned loop.
//!
//! The binding loads this library through ctypes, and gets from here the builtins for its frequent operations.
//! Nothing is compiled against CPython: `api` finds its functions at run time, and states the rule for using them.

mod api;
mod atomic;
mod cancel;
mod channel;
mod class;
mod current;
mod exit;
mod fork_gate;
mod frames;
mod gil;
mod goroutine;
mod group;
mod ident;
mod inspect;
mod locks;
mod object;
mod registry;
mod run;
mod runner;
mod rwmutex;
mod select;
mod semaphores;
mod signals;
mod sites;
mod state;
mod sync;
mod task;
mod timers;
mod wait;
mod wsgi;

use crate::hooks::{self, Objects};
use api::api;
use class::method;
use object::{Owned, Py, made, none};
use once_cell::sync::OnceCell;
use state::State;
use std::ffi::CStr;

pub use object::Obj;

/// The Python objects that this folder uses. They are kept for good.
struct Binding {
    cancelled: Obj,
    closed: Obj,
    empty_function: Obj,
    failure: Obj,
    raise_failures: Obj,
    is_restoring_lock: Obj,
    keeps_condition_whole: Obj,
    end_child: Obj,
    forget_thread: Obj,
    set_wakeup_fd: Obj,
}

static BINDING: OnceCell<Binding> = OnceCell::new();

#[inline(always)]
fn binding() -> &'static Binding {
    BINDING.get().expect("set at load")
}

fn new_binding(support: Obj) -> Py<Binding> {
    let exception = |name: &CStr, doc: &CStr, base: &Obj| {
        made((api().PyErr_NewExceptionWithDoc)(name.as_ptr(), doc.as_ptr(), *base, None)).map(Owned::leak)
    };
    let doc = c"The channel is closed. From select, `index` is that of its case.";
    let closed = exception(c"gort.Closed", doc, api().PyExc_Exception)?;
    closed.set(c"index", *none())?;
    let doc = c"The goroutine is cancelled. `except Exception` does not catch it.";
    Ok(Binding {
        cancelled: exception(c"gort.Cancelled", doc, api().PyExc_BaseException)?,
        closed,
        empty_function: support.get(c"empty_function")?.leak(),
        failure: support.get(c"Failure")?.leak(),
        raise_failures: support.get(c"raise_failures")?.leak(),
        is_restoring_lock: support.get(c"is_restoring_lock")?.leak(),
        keeps_condition_whole: support.get(c"keeps_condition_whole")?.leak(),
        end_child: support.get(c"end_child")?.leak(),
        forget_thread: support.get(c"forget_thread")?.leak(),
        set_wakeup_fd: object::import(c"_signal")?.get(c"set_wakeup_fd")?.leak(),
    })
}

fn libpython() -> Objects {
    Objects::Containing(api().PyThreadState_New as usize)
}

/// Changes what goroutines need changed in the process. The binding calls it once, before its first loop.
fn prepare() -> Py {
    static ONCE: std::sync::Once = std::sync::Once::new();
    let of_libpython = [exit::REDIRECTS, gil::REDIRECTS, ident::REDIRECTS, locks::REDIRECTS].concat();
    hooks::redirect(Objects::All, locks::SHARED_REDIRECTS)
        .and_then(|()| hooks::redirect(libpython(), &of_libpython))
        .map_err(wait::failed)?;
    ONCE.call_once(frames::install);
    exit::watch_forks();
    locks::wrap_methods().map(|()| none())
}

fn fill(module: Obj, support: Obj) -> Py<Result<(), String>> {
    let is_free_threaded = support.get(c"IS_FREE_THREADED")?.to_integer()? != 0;
    let interpreter = State::attached().map(|state| (api().PyThreadState_GetInterpreter)(state));
    if interpreter != Some((api().PyInterpreterState_Main)()) {
        return Ok(Err("it works only in the main interpreter".into()));
    } else if !class::measure_header()? || !state::examine(is_free_threaded)? {
        return Ok(Err("this interpreter's thread states are not laid out like those of CPython 3.11 to 3.15".into()));
    }
    let binding = BINDING.get_or_try_init(|| new_binding(support))?;
    module.set(c"Cancelled", binding.cancelled)?;
    module.set(c"Closed", binding.closed)?;
    let definitions = [
        atomic::define,
        channel::define,
        goroutine::define,
        group::define,
        run::define,
        rwmutex::define,
        select::define,
        sync::define,
        timers::define,
        wsgi::define,
    ];
    definitions.into_iter().try_for_each(|define| define(module))?;
    let lists = [
        cancel::functions,
        goroutine::functions,
        inspect::functions,
        run::functions,
        select::functions,
        task::functions,
        fork_gate::functions,
        registry::functions,
        signals::functions,
        wait::functions,
        wsgi::functions,
    ];
    let mut functions: Vec<_> = lists.into_iter().flat_map(|list| list()).collect();
    functions.push(method!("prepare" "()", "Install the hooks that goroutines need.", |_, _| prepare()));
    class::add_functions(module, functions).map(Ok)
}

/// Puts the builtins in `module`, or says why this interpreter cannot have them. The caller holds the GIL. A
/// Python exception is left set.
pub fn load(module: Obj, support: Obj) -> Result<(), String> {
    api::load().map_err(|symbol| format!("the interpreter does not export {symbol}"))?;
    fill(module, support).unwrap_or(Ok(()))
}
