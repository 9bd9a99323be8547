//! Settings of the whole process, which the library leaves to its caller.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Call before any thread starts.
pub fn prepare_process() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_the_heap_small();
    #[cfg(target_os = "linux")]
    map_code_sparingly();
    raise_open_files();
    hush_scans();
    // A file over `ulimit -f` should be an error that names the file, not a silent death.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// The HDF5 crate may panic on a damaged file. The library reports that as an error, which is all that should show.
fn hush_scans() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() != Some("rechunk-scan") {
            usual(panic);
        }
    }));
}

/// Left alone, glibc raises its thresholds as it goes and keeps freed memory in up to eight arenas for each core, all
/// of which counts against the cap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_the_heap_small() {
    // Each arena after the first reserves 64 MiB of address space, which is what `ulimit -v` counts.
    let arenas = if getrlimit(Resource::As).current.is_some() { 1 } else { 4 };
    for (parameter, value) in
        [(libc::M_ARENA_MAX, arenas), (libc::M_MMAP_THRESHOLD, 256 << 10), (libc::M_TRIM_THRESHOLD, 1 << 20)]
    {
        // SAFETY: `mallopt` takes only integers, and no other thread is allocating yet.
        unsafe { libc::mallopt(parameter, value) };
    }
}

fn raise_open_files() {
    const ENOUGH: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH));
    if current.is_some_and(|current| current < wanted) {
        // If this is refused, the library keeps within the limit that there is.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Linux maps the code around a page that is touched too, up to 2 MiB of it depending on how the file came into the
/// page cache, and all of that counts against the cap. But it stops at the end of a mapping, so this cuts the
/// executable's into small ones. The share of the code that is resident is then smaller, and the same in every run.
#[cfg(target_os = "linux")]
fn map_code_sparingly() {
    // Smaller mappings save more, and each costs time at the start. A debug build has far more code, and more room.
    let wanted: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };
    let step = rustix::param::page_size().max(wanted);
    for code in unwritten_code() {
        // SAFETY: the mapping is read-only and no page of it was ever written, so it reads the same once its pages are
        // dropped. The second advice only tells neighbours apart: core dumps leave such mappings out anyway.
        unsafe {
            libc::madvise(code.start as *mut _, code.len(), libc::MADV_DONTNEED);
            for start in code.clone().step_by(2 * step) {
                libc::madvise(start as *mut _, step.min(code.end - start), libc::MADV_DONTDUMP);
            }
        }
    }
}

/// The addresses of the executable's read-only mappings that are as they are in its file.
#[cfg(target_os = "linux")]
fn unwritten_code() -> Vec<std::ops::Range<usize>> {
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap_or_default();
    let Ok(program) = std::env::current_exe() else { return Vec::new() };
    let (program, address) = (program.to_string_lossy(), |hex| usize::from_str_radix(hex, 16).ok());
    let (mut found, mut mapping) = (Vec::new(), None);
    for line in maps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [range, "r--p" | "r-xp", ..] if line.ends_with(&*program) => {
                mapping = range.split_once('-').and_then(|(start, end)| Some(address(start)?..address(end)?));
            }
            ["Anonymous:", written, _] => found.extend(mapping.take().filter(|_| written == "0")),
            _ => {}
        }
    }
    found
}
