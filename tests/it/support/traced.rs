//! Runs the binary so that each system call on a file of its sandbox waits for the test's word, by seccomp's user
//! notification (Linux 5.5). A test can so fail any call, kill the process there, or hold it while another runs.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::JoinHandle;

use super::{Run, Sandbox};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Open,
    Read,
    Write,
    /// Gives a file its name.
    Name,
    Exchange,
    Remove,
    Sync,
    /// Syncs one file.
    Flush,
}

/// Each call, and the argument that holds its path; without one, the first is a descriptor.
const CALLS: &[(libc::c_long, Kind, Option<usize>)] = &[
    (libc::SYS_openat, Kind::Open, Some(1)),
    (libc::SYS_getdents64, Kind::Read, None),
    (libc::SYS_pread64, Kind::Read, None),
    (libc::SYS_pwrite64, Kind::Write, None),
    (libc::SYS_pwritev2, Kind::Write, None),
    (libc::SYS_linkat, Kind::Name, Some(3)),
    (libc::SYS_renameat2, Kind::Exchange, Some(3)),
    (libc::SYS_unlinkat, Kind::Remove, Some(1)),
    (libc::SYS_syncfs, Kind::Sync, None),
    (libc::SYS_fdatasync, Kind::Flush, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Kind::Open, Some(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Kind::Name, Some(1)),
    #[cfg(not(target_arch = "x86_64"))]
    (libc::SYS_renameat, Kind::Name, Some(3)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Kind::Remove, Some(0)),
];

/// A system call that is waiting.
#[derive(Debug)]
pub struct Call {
    pub kind: Kind,
    /// Relative to the sandbox.
    pub path: String,
    id: u64,
    thread: u32,
}

impl Call {
    pub fn changes_a_name(&self) -> bool {
        matches!(self.kind, Kind::Name | Kind::Exchange | Kind::Remove)
    }
}

pub struct Traced {
    listener: OwnedFd,
    root: PathBuf,
    running: JoinHandle<Run>,
}

impl Traced {
    pub fn start(sandbox: &Sandbox, line: &str) -> Self {
        let (mut command, (sender, listener)) = (sandbox.command(line), std::sync::mpsc::sync_channel(1));
        #[cfg(target_env = "gnu")]
        keep_the_allocator_from_opening_files();
        // A filter binds only the thread that installs it, and what that thread starts.
        let running = std::thread::spawn(move || {
            sender.send(install_filter()).unwrap();
            Run::of(&mut command)
        });
        Self { listener: listener.recv().unwrap(), root: sandbox.path("").canonicalize().unwrap(), running }
    }

    /// The next call, or `None` once the process has ended.
    pub fn next(&self) -> Option<Call> {
        while !self.running.is_finished() {
            let Some(notice) = self.receive() else { continue };
            let &(_, kind, argument) = CALLS.iter().find(|call| call.0 == libc::c_long::from(notice.data.nr)).unwrap();
            let path = path_of(&notice, argument).and_then(|path| Some(path.strip_prefix(&self.root).ok()?.to_owned()));
            match path.filter(|path| !path.starts_with("tmp")) {
                Some(path) => {
                    return Some(Call { kind, path: path.display().to_string(), id: notice.id, thread: notice.pid });
                }
                None => self.answer(notice.id, None),
            }
        }
        None
    }

    /// Lets all calls through up to the first that `wanted` picks.
    #[track_caller]
    pub fn run_to(&self, mut wanted: impl FnMut(&Call) -> bool) -> Call {
        loop {
            match self.next().expect("the process ended first") {
                call if wanted(&call) => return call,
                call => self.allow(call),
            }
        }
    }

    /// A sync succeeds without the wait for the disk.
    pub fn allow(&self, call: Call) {
        self.answer(call.id, (call.kind == Kind::Sync).then_some(0));
    }

    pub fn fail(&self, call: Call, errno: i32) {
        self.answer(call.id, Some(errno));
    }

    pub fn signal(&self, call: &Call, signal: i32) {
        // SAFETY: the call takes only integers. A thread's id stands for its process.
        unsafe { libc::kill(call.thread as i32, signal) };
    }

    pub fn kill(self, call: Call) -> Run {
        self.signal(&call, libc::SIGKILL);
        self.running.join().unwrap()
    }

    /// Lets all further calls through.
    pub fn finish(self) -> Run {
        while let Some(call) = self.next() {
            self.allow(call);
        }
        self.running.join().unwrap()
    }

    fn receive(&self) -> Option<libc::seccomp_notif> {
        let mut waiting = libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: both calls get pointers to live values of the types that they expect, and zeros are a valid notice.
        unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            libc::poll(&mut waiting, 1, 2);
            let is_there = waiting.revents & libc::POLLIN != 0;
            (is_there && libc::ioctl(waiting.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) == 0).then_some(notice)
        }
    }

    /// With an `errno` the call is not made. The answer is lost if a signal has interrupted the call.
    fn answer(&self, id: u64, errno: Option<i32>) {
        let flags = if errno.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let answer = libc::seccomp_notif_resp { id, val: 0, error: -errno.unwrap_or(0), flags };
        // SAFETY: the pointer is to a live value of the type that the request expects.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

/// glibc reads a file of /proc or /sys when it first trims a heap or counts the cores. In the filtered thread it would
/// wait for an answer while it holds a lock that the answering thread needs.
#[cfg(target_env = "gnu")]
fn keep_the_allocator_from_opening_files() {
    for (parameter, value) in [(libc::M_TRIM_THRESHOLD, i32::MAX), (libc::M_ARENA_MAX, 16)] {
        // SAFETY: `mallopt` takes only integers.
        unsafe { libc::mallopt(parameter, value) };
    }
}

fn path_of(notice: &libc::seccomp_notif, argument: Option<usize>) -> Option<PathBuf> {
    let process = PathBuf::from(format!("/proc/{}", notice.pid));
    let Some(argument) = argument else {
        return fs::read_link(process.join(format!("fd/{}", notice.data.args[0]))).ok();
    };
    let mut text = [0; 1024];
    File::open(process.join("mem")).ok()?.read_at(&mut text, notice.data.args[argument]).ok()?;
    Some(std::ffi::CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?.into())
}

fn install_filter() -> OwnedFd {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

    let step = |code: u32, jt: usize, k: u32| libc::sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    steps.extend(
        CALLS.iter().zip(0..).map(|(call, at)| step(BPF_JMP | BPF_JEQ | BPF_K, CALLS.len() - at, call.0 as u32)),
    );
    steps.extend(
        [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF].map(|verdict| step(BPF_RET | BPF_K, 0, verdict)),
    );
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: `program` and its steps outlive the call, which returns a new descriptor or fails.
    unsafe {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        assert!(listener >= 0, "this test needs seccomp's user notification: {}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(listener as i32)
    }
}
