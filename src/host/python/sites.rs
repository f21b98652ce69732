//! The places that call `go`, for dumps.
//!
//! Each place's text is made once and kept for good, so that a goroutine's record can point to it and any thread may
//! read it. A loop remembers the places that it has seen lately by their code and instruction.

use super::api::api;
use super::current::Current;
use super::object::{Obj, Owned, Py, Raised, made};
use crate::sched::{Call, Goroutine};
use crate::sys::per_process::PerProcess;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;

const REMEMBERED: usize = 61;

/// As a backtrace shows a frame.
pub struct Site(pub String);

#[derive(Clone, Copy)]
struct Seen {
    /// A reference of its own, so that no other code gets the address.
    code: Obj,
    instruction: c_int,
    site: &'static Site,
}

pub struct Recent([Cell<Option<Seen>>; REMEMBERED]);

impl Recent {
    pub fn new() -> Box<Self> {
        Box::new(Self([const { Cell::new(None) }; REMEMBERED]))
    }
}

impl Drop for Recent {
    fn drop(&mut self) {
        self.0.iter().filter_map(Cell::take).for_each(|seen| (api().Py_DecRef)(seen.code));
    }
}

impl Site {
    /// None if no Python code is running.
    #[inline(always)]
    pub fn of_caller() -> Option<&'static Self> {
        let frame = (api().PyEval_GetFrame)()?;
        let (code, instruction) = ((api().PyFrame_GetCode)(frame), (api().PyFrame_GetLasti)(frame));
        let index = (code.address() as usize).wrapping_add(instruction as usize) % REMEMBERED;
        let memory = Current::on_loop().map(|(_, runner)| &runner.recent_sites.0[index]);
        match memory.and_then(Cell::get) {
            Some(seen) if seen.code == *code && seen.instruction == instruction => Some(seen.site),
            _ => Self::learn(code, instruction, memory),
        }
    }

    #[inline(never)]
    fn learn(code: Owned, instruction: c_int, memory: Option<&Cell<Option<Seen>>>) -> Option<&'static Self> {
        // A name that is not valid text only leaves the goroutine without a place.
        let site = Self::describe(*code, instruction).map_err(|Raised| (api().PyErr_Clear)()).ok().map(Self::keep)?;
        let forgotten = memory.and_then(|memory| memory.replace(Some(Seen { code: code.leak(), instruction, site })));
        forgotten.inspect(|seen| (api().Py_DecRef)(seen.code));
        Some(site)
    }

    fn describe(code: Obj, instruction: c_int) -> Py<String> {
        let text = |name| {
            let (value, mut length) = (code.get(name)?, 0);
            let start = made((api().PyUnicode_AsUTF8AndSize)(*value, &mut length))?;
            // SAFETY: the bytes last as long as `value`.
            Ok(String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start.as_ptr(), length) }).into_owned())
        };
        let line = (api().PyCode_Addr2Line)(code, instruction);
        Ok(format!("{} ({}:{line})", text(c"co_qualname")?, text(c"co_filename")?))
    }

    fn keep(text: String) -> &'static Self {
        static ALL: PerProcess<BTreeMap<&'static str, &'static Site>> = PerProcess::new();
        let _call = Call::enter();
        ALL.with(|all| {
            all.get(&*text).copied().unwrap_or_else(|| {
                let site = &*Box::leak(Box::new(Self(text)));
                all.insert(&site.0, site);
                site
            })
        })
    }

    /// What a goroutine's record keeps.
    #[inline(always)]
    pub fn as_host_data(site: Option<&'static Self>) -> usize {
        site.map_or(0, |site| std::ptr::from_ref(site) as usize)
    }

    /// For a goroutine of any thread. If it ends meanwhile, the place may be another's.
    pub fn of(goroutine: &Goroutine) -> Option<&'static Self> {
        // SAFETY: in a Python process only `as_host_data` fills the word, and places are never freed.
        unsafe { (goroutine.host_data.get() as *const Self).as_ref() }
    }
}
