//! The goroutine dump as text, and the reports that are made of it.

use super::census::{self, Backtrace, Census, Crowd, MOST_FRAMES, Stories, Whom};
use super::on_roomy_stack;
use super::symbols::{Place, user_code_at};
use crate::sched::{self, Activity, Call, Runtime, Sighting, Stance, Subject, Viewpoint};
use crate::sys::clock::{MILLISECOND, SECOND};
use crate::sys::error::syscall;
use crate::sys::signal::Mask;
use crate::sys::trap::LAST_SIGNAL;
use crate::sys::{Error, Result, message};
use std::collections::HashMap;
use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};

/// Call it from outside the runtime.
pub fn dump(stories: Stories, whom: Whom) -> Result<String> {
    let viewpoint = Viewpoint::of_caller(&Call::enter());
    sched::standing_still(|| on_roomy_stack(|| describe(census::take(stories, whom, viewpoint))))
}

/// Call when `run` has been told of a deadlock.
pub fn report_deadlock(call: &Call) {
    message::print(format_args!("deadlock: every goroutine is waiting, and nothing can wake them"));
    let _ = call.outside(|| write_all(libc::STDERR_FILENO, &dump(Stories::new(), Whom::All)?));
}

pub fn write_all(descriptor: RawFd, text: &str) -> Result {
    // SAFETY: the descriptor stays its owner's.
    Ok(ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }).write_all(text.as_bytes())?)
}

/// No thread waits for the signal, as that would hide a deadlock. The janitor starts one for each dump.
pub fn dump_on_signal(call: &Call, signal: c_int) -> Result {
    extern "C" fn handle(_: c_int) {
        Runtime::run_soon(|| {
            let print = || dump(Stories::new(), Whom::All).and_then(|text| write_all(libc::STDERR_FILENO, &text));
            let _ = std::thread::Builder::new().name("gort-dump".into()).spawn(print);
        });
    }
    if !(1..=LAST_SIGNAL).contains(&signal) || Mask::FAULTS.contains(&signal) || signal == libc::SIGURG {
        return Err(Error::INVALID);
    }
    call.start_timers()?;
    // SAFETY: an all-zero action is valid, and the handler is safe at any moment.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
        syscall(libc::sigaction(signal, &action, std::ptr::null_mut())).map(drop)
    }
}

fn describe(census: Census) -> String {
    // Stacks that differ only in gort's own frames, which are not shown, make one entry.
    let mut entries = HashMap::<(Activity, Vec<String>), Crowd>::new();
    let mut known = HashMap::<usize, Vec<Place>>::new();
    let mut places_at = |address: usize| known.entry(address).or_insert_with(|| user_code_at(address)).clone();
    for ((activity, backtrace), crowd) in census {
        let (frames, is_cut, start) = match backtrace {
            Backtrace::Told(story) => {
                let is_cut = story.frames.len() >= MOST_FRAMES;
                (story.frames, is_cut, story.start.map(|start| format!(" at {start}")))
            }
            Backtrace::Native { frames, entry, origin } => {
                let places = frames.instructions.iter().flat_map(|&address| places_at(address));
                let places: Vec<_> = places.map(|place| place.to_string()).collect();
                let is_cut = places.len() > MOST_FRAMES || !(frames.is_whole || frames.instructions.is_empty());
                let caller = origin.checked_sub(1).and_then(|call| places_at(call).into_iter().next());
                let function = places_at(entry).pop().map(|place| format!(" to run {}", place.function));
                let start = caller.map(|place| format!(" at {place}")).into_iter().chain(function);
                (places, is_cut, start.reduce(|place, function| place + &function))
            }
        };
        let mut lines = Vec::from_iter(frames.iter().take(MOST_FRAMES).map(|frame| format!("    at {frame}")));
        lines.extend(is_cut.then(|| "    ...".into()));
        lines.extend(start.map(|start| format!("    started{start}")));
        entries.entry((activity, lines)).or_default().absorb(crowd);
    }
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|(_, crowd)| crowd.samples[0].id);
    let total: usize = entries.iter().map(|(_, crowd)| crowd.size).sum();
    let mut lines = vec![format!("gort: {total} goroutine{}", if total == 1 { "" } else { "s" })];
    for ((activity, stack), crowd) in entries {
        lines.extend([String::new(), headline(activity, &crowd)].into_iter().chain(stack));
    }
    lines.join("\n") + "\n"
}

fn headline(activity: Activity, crowd: &Crowd) -> String {
    let label = |sighting: &Sighting| match &sighting.name {
        Some(name) => format!("{} {name:?}", sighting.id),
        None => sighting.id.to_string(),
    };
    let doing = match activity {
        Activity::Unstarted => "has not started".into(),
        Activity::Runnable | Activity::OnThread(Stance::Asleep) => "is runnable".into(),
        Activity::OnThread(Stance::Running) => "is running".into(),
        Activity::OnThread(Stance::Blocked) => "is blocked in the kernel".into(),
        Activity::OnThread(Stance::Preempted) => "is preempted".into(),
        Activity::Waiting { function, has_timeout: false } => format!("waits in {function}"),
        Activity::Waiting { function, has_timeout: true } => format!("waits in {function} with a timeout"),
    };
    let time = match crowd.waits.map(|(least, most)| (duration(least), duration(most))) {
        Some((least, most)) if least == most => format!(", for {most}"),
        Some((least, most)) => format!(", for {least} to {most}"),
        None => String::new(),
    };
    let mut others: Vec<_> = crowd.samples[1..].iter().map(label).collect();
    others.extend((crowd.size > crowd.samples.len()).then(|| "...".into()));
    let alike =
        if crowd.size > 1 { format!("; {} more alike: {}", crowd.size - 1, others.join(", ")) } else { "".into() };
    format!("goroutine {} {doing}{time}{}{alike}", label(&crowd.samples[0]), subjects(crowd))
}

fn subjects(crowd: &Crowd) -> String {
    const MOST_SHOWN: usize = 8;
    let name = |(index, subject): (usize, &Subject)| match subject {
        _ if index == MOST_SHOWN => "more".into(),
        Subject::Object(address) => format!("{address:#x}"),
        Subject::Descriptor(number) => format!("descriptor {number}"),
        Subject::Goroutine(id) => format!("goroutine {id}"),
    };
    let names: Vec<_> = crowd.samples[0].subjects.iter().enumerate().map(name).collect();
    let others = if crowd.is_scattered { " (others differ)" } else { "" };
    if names.is_empty() { String::new() } else { format!(", on {}{others}", names.join(" or ")) }
}

fn duration(time: i64) -> String {
    match time / SECOND {
        0 => format!("{} ms", time / MILLISECOND),
        1..120 => format!("{:.1} s", time as f64 / SECOND as f64),
        seconds => format!("{} min", seconds / 60),
    }
}
