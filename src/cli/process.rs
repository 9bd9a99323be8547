//! Settings of the whole process, which the library leaves to its caller.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Call before any thread starts.
pub fn prepare_process() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_the_heap_small();
    raise_open_files();
    // A file over `ulimit -f` should be an error that names the file, not a silent death.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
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

/// Drops the pages of the executable that starting up and parsing the arguments have touched, which would otherwise
/// count against the cap for the whole run. Any that is needed again comes back from the page cache.
#[cfg(target_os = "linux")]
pub fn release_start_up_pages() {
    let (Ok(maps), Ok(program)) = (std::fs::read_to_string("/proc/self/smaps"), std::env::current_exe()) else {
        return;
    };
    let mut mapping = None;
    for line in maps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [range, "r--p" | "r-xp", ..] if line.ends_with(&*program.to_string_lossy()) => {
                mapping = range.split_once('-')
            }
            ["Anonymous:", written, _] => {
                let address = |hex| usize::from_str_radix(hex, 16).ok();
                let range = mapping.take().filter(|_| written == "0").and_then(|(a, b)| address(a).zip(address(b)));
                if let Some((start, end)) = range {
                    // SAFETY: the mapping is read-only and no page of it was ever written, so it reads the same after.
                    unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_DONTNEED) };
                }
            }
            _ => {}
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn release_start_up_pages() {}
