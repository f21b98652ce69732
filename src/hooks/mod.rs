//! Redirects libc's blocking calls to the scheduler, so that unmodified code parks only its goroutine.
//!
//! A hook parks only a goroutine of a pinned loop, and only where its host allows a switch. Anywhere else it is
//! libc's call. `docs/hooks.md` describes what each one does.

mod child;
mod close;
mod file;
mod hook;
mod line;
mod lock;
mod lookup;
mod mutex;
mod notice;
mod object;
mod poll;
mod record;
mod redirect;
mod settings;
mod sleep;
mod socket;
mod stream;
mod transfer;
mod visit;

pub use close::{EVICTOR, evict};
pub use hook::Parker;
pub use lookup::look_up_host;
pub use redirect::{Objects, Redirect};

use crate::sys::{Result, fork};

/// Hooks all objects, present and future. It may be repeated. Call it outside the runtime.
pub fn install() -> Result {
    redirect(Objects::All, &[])
}

/// Installs the hooks, and a host's own redirections over them. These act on every thread, so each replacement
/// decides for itself when to call its [`Redirect::original`]. It may be repeated. Call it outside the runtime.
pub fn redirect(objects: Objects, redirects: &[&'static Redirect]) -> Result {
    static ON_FORK: fork::Handlers = fork::Handlers::new(Some(socket::note_fork), begin_child);
    ON_FORK.register();
    let own = [
        child::REDIRECTS,
        close::REDIRECTS,
        file::REDIRECTS,
        lock::REDIRECTS,
        lookup::REDIRECTS,
        mutex::REDIRECTS,
        notice::REDIRECTS,
        poll::REDIRECTS,
        settings::REDIRECTS,
        sleep::REDIRECTS,
        socket::REDIRECTS,
        transfer::REDIRECTS,
    ];
    notice::unnoticed(|| {
        redirect::add(Objects::All, own.into_iter().flatten().copied());
        redirect::add(objects, redirects.iter().copied());
        redirect::refresh()
    })
}

extern "C" fn begin_child() {
    notice::after_fork();
    record::Record::forget_all();
    [&lock::LINES, &mutex::LINES, &stream::WRITERS].into_iter().for_each(line::Lines::forget);
}
