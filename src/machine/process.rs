//! This process: its memory, and an identity by which later runs can tell whether it still lives.

use std::fs::read_to_string;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The resident size now and at its peak, in bytes.
pub fn resident_memory() -> (u64, u64) {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name: &str| -> Option<u64> {
        let kib = status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
        Some(kib.parse::<u64>().ok()? * 1024)
    };
    let peak = field("VmHWM:").unwrap_or_else(peak_without_procfs);
    (field("VmRSS:").unwrap_or(peak), peak)
}

fn peak_without_procfs() -> u64 {
    // SAFETY: `rusage` is plain integers, so zeros are valid, and `getrusage` writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}

/// 16 hexadecimal digits that no other call gives, on any machine.
pub fn unique_id() -> String {
    // Seeded by the system, unlike `fastrand`, whose clock and thread id may agree between nodes.
    format!("{:016x}", RandomState::new().hash_one(SystemTime::now()))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    /// Changes at each boot. Empty where the system does not say.
    boot: String,
    /// Process ids mean something only within one namespace, and are reused: hence these two.
    namespace: String,
    start_tick: Option<u64>,
}

/// When the process started, if it is running.
fn start_tick(pid: u32) -> Option<u64> {
    let stat = read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18)?.parse().ok()
}

impl Process {
    pub fn current() -> Self {
        let pid = std::process::id();
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            pid,
            boot: read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned(),
            namespace: std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string(),
            start_tick: start_tick(pid),
        }
    }

    /// Whether both ran under one running kernel, and so see the same unsynced files.
    pub fn shares_kernel_with(&self, other: &Self) -> bool {
        !self.boot.is_empty() && (&self.boot, &self.host) == (&other.boot, &other.host)
    }

    /// Whether `other` is still running, if this process can tell.
    pub fn sees_alive(&self, other: &Self) -> Option<bool> {
        let visible = self.shares_kernel_with(other) && self.namespace == other.namespace && other.start_tick.is_some();
        visible.then(|| start_tick(other.pid) == other.start_tick)
    }
}

/// Gives the system the pages of the heap that are free, which the pools could not use where they are.
pub fn release_free_heap() {
    // SAFETY: `malloc_trim` takes an integer, and may be called from any thread.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}
