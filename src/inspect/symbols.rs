//! From addresses to the user's functions and lines.

use crate::sys::{fork, mapping};
use std::ffi::{CStr, c_void};

#[derive(Clone)]
pub struct Place {
    pub function: String,
    line: Option<String>,
}

/// `function (file:line)`.
impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.function)?;
        self.line.as_ref().map_or(Ok(()), |line| write!(out, " ({line})"))
    }
}

/// The function at an instruction, after those that are inlined in it there. Nothing for gort's own code.
pub fn user_code_at(address: usize) -> Vec<Place> {
    let library = mapping::library_at(address);
    let own_library = mapping::library_at(user_code_at as *const () as usize);
    // SAFETY: the loader's names are strings that last while their file is loaded.
    let path = library.map(|library| unsafe { CStr::from_ptr(library.dli_fname) }.to_string_lossy());
    let in_own_library = library.map(|library| library.dli_fbase) == own_library.map(|library| library.dli_fbase);
    if in_own_library && path.as_ref().is_some_and(|path| path.contains("libgort")) {
        return Vec::new();
    }
    let mut places = Vec::new();
    // `resolve` steps back a byte, as for a return address.
    fork::holds_off(|| {
        backtrace::resolve((address + 1) as *mut c_void, |symbol| {
            let line = symbol.filename().zip(symbol.lineno()).map(|(file, line)| format!("{}:{line}", file.display()));
            places.extend(symbol.name().map(|name| Place { function: format!("{name:#}"), line }));
        })
    });
    // Linked statically, gort is told apart by its files, or without line tables by its names.
    let is_ours = |place: &Place| {
        let name = place.function.trim_start_matches('<');
        place.line.as_ref().is_some_and(|line| line.starts_with(concat!(env!("CARGO_MANIFEST_DIR"), "/src/")))
            || ["gort::", "gort_", "backtrace::"].iter().any(|own| name.starts_with(own))
    };
    if in_own_library && places.iter().any(is_ours) {
        places.clear();
    } else if places.is_empty() {
        let offset = address - library.map_or(0, |library| library.dli_fbase as usize);
        places.push(Place { function: format!("{}+{offset:#x}", path.unwrap_or_default()), line: None });
    }
    places
}
