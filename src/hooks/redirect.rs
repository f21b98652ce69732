//! Which functions are redirected in which objects, and keeping that true as more are loaded.
//!
//! Nothing that takes the loader's lock runs under the lock here, as a library's constructor holds that one
//! and may arrive here through `dlsym`.

use super::object::{self, Census, Listed, Target};
use crate::sys::lock::Lock;
use crate::sys::{Result, arch, fork};
use once_cell::race::OnceBox;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

/// They implement the originals, or must see them. A debugger that waits for its user must stop all goroutines.
const LEFT_ALONE: [&CStr; 5] = [c"libgort.so.0", c"libc.so.6", c"libpthread.so.0", arch::LOADER, c"xdebug.so"];

/// Other names of the same functions.
const ALIASES: [(&CStr, &CStr); 14] = [
    (c"pread64", c"pread"),
    (c"pwrite64", c"pwrite"),
    (c"preadv64", c"preadv"),
    (c"pwritev64", c"pwritev"),
    (c"preadv64v2", c"preadv2"),
    (c"pwritev64v2", c"pwritev2"),
    (c"__pread64_chk", c"__pread_chk"),
    (c"sendfile64", c"sendfile"),
    (c"open64", c"open"),
    (c"openat64", c"openat"),
    (c"__open64_2", c"__open_2"),
    (c"__openat64_2", c"__openat_2"),
    (c"fcntl64", c"fcntl"),
    (c"lockf64", c"lockf"),
];

/// A function of libc's, and what is called in its place.
pub struct Redirect {
    name: &'static CStr,
    replacement: *const (),
    original: AtomicUsize,
}

// SAFETY: the pointer is a function's address.
unsafe impl Sync for Redirect {}

impl Redirect {
    pub const fn new(name: &'static CStr, replacement: *const ()) -> Self {
        Self { name, replacement, original: AtomicUsize::new(0) }
    }

    /// What the object would have called: gort's hook of that name if there is one, or else libc's function.
    ///
    /// # Safety
    /// `F` is the function's pointer type, and the redirection is installed.
    #[inline(always)]
    pub unsafe fn original<F: Copy>(&self) -> F {
        // The caller came through a rewritten slot, and a jump does not keep this load after that one.
        fence(Ordering::Acquire);
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.original.load(Ordering::Relaxed)) }
    }

    /// For code in assembly: the offset of the original's address.
    pub(super) const ORIGINAL: usize = std::mem::offset_of!(Self, original);
}

/// The objects whose calls are redirected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Objects {
    All,
    /// The one in which this address lies, such as that of a function of its own.
    Containing(usize),
}

#[derive(Default)]
struct State {
    /// For each name, oldest first. The newest that covers an object wins.
    rules: BTreeMap<&'static CStr, Vec<(Objects, Target)>>,
    /// The bases of the objects that follow the rules. It is emptied when one may have been reused.
    done: BTreeSet<usize>,
    removed: u64,
    /// The loader's list when all of it was last done.
    complete: Option<Census>,
}

fn with_state<R>(work: impl FnOnce(&mut State) -> R) -> R {
    static STATE: OnceBox<Lock<State>> = OnceBox::new();
    fork::holds_off(|| work(&mut STATE.get_or_init(Box::default).lock()))
}

/// The definition that the loader binds `name` to, or zero.
fn find(name: &CStr) -> usize {
    const RTLD_DL_SYMENT: i32 = 1;
    // SAFETY: the name ends in a zero, and the outputs are writable.
    unsafe {
        let mut address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let (mut place, mut symbol) = (std::mem::zeroed(), null_mut::<c_void>());
        // A program that is not position-independent, and takes a function's address, lends it that of its own
        // stub. The stub jumps through a slot that is about to be rewritten.
        if libc::dladdr1(address, &mut place, &mut symbol, RTLD_DL_SYMENT) != 0
            && symbol.cast::<libc::Elf64_Sym>().as_ref().is_some_and(|symbol| symbol.st_shndx == 0)
        {
            address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        }
        libc::dlerror();
        address as usize
    }
}

/// Adds rules, which take effect at the next [`refresh`]. Functions that this libc lacks are skipped.
pub(super) fn add(objects: Objects, redirects: impl IntoIterator<Item = &'static Redirect>) {
    let is_new = |redirect: &&Redirect| objects != Objects::All || redirect.original.load(Ordering::Relaxed) == 0;
    let found: Vec<_> = redirects.into_iter().filter(is_new).map(|redirect| (redirect, find(redirect.name))).collect();
    with_state(|state| {
        for (redirect, original) in found.into_iter().filter(|(_, original)| *original != 0) {
            let (rules, replacement) = (state.rules.entry(redirect.name).or_default(), redirect.replacement as usize);
            if rules.iter().any(|(covered, target)| *covered == objects && target.replacement == replacement) {
                continue;
            }
            let beneath = rules.iter().rfind(|(covered, _)| *covered == Objects::All);
            redirect.original.store(beneath.map_or(original, |(_, target)| target.replacement), Ordering::Release);
            rules.push((objects, Target { replacement, original }));
            state.done.clear();
            state.complete = None;
        }
    });
}

/// Applies the rules to every object that does not follow them yet.
pub(super) fn refresh() -> Result {
    let census = object::census();
    let is_complete = with_state(|state| {
        if std::mem::replace(&mut state.removed, census.removed) != census.removed {
            state.done.clear();
        }
        state.complete == Some(census)
    });
    if !is_complete {
        object::list().iter().try_for_each(apply)?;
        with_state(|state| state.complete = Some(census));
    }
    Ok(())
}

fn apply(listed: &Listed) -> Result {
    if with_state(|state| state.done.contains(&listed.base)) {
        return Ok(());
    }
    let Some(object) = listed.hold() else { return Ok(()) };
    let covers = |objects| match objects {
        Objects::All => true,
        Objects::Containing(address) => listed.contains(address),
    };
    with_state(|state| {
        if !object.soname().is_some_and(|name| LEFT_ALONE.contains(&name)) {
            object.rewrite(|name| {
                let usual =
                    || ALIASES.iter().find(|(alias, _)| *alias == name).and_then(|(_, usual)| state.rules.get(usual));
                Some(state.rules.get(name).or_else(usual)?.iter().rfind(|(objects, _)| covers(*objects))?.1)
            })?;
        }
        state.done.insert(listed.base);
        Ok(())
    })
}
