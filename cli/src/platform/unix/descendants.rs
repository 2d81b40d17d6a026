//! What Linux lets `run` and its keeper know of a job's processes. Elsewhere `init` reaps orphans, a
//! nested keeper kills its command at once but is not waited for, and a group cannot be listed.

use std::fmt;

use rustix::process::{Pid, Signal};

pub(super) use self::os::{adopt_orphans, has_adopted_a_keeper, members};

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) name: String,
    /// A bit for each signal that it ignores; the lowest is signal 1.
    pub(super) ignored: u64,
}

impl Process {
    pub(super) fn ignores(&self, signal: Signal) -> bool {
        self.ignored & (1 << (signal.as_raw() - 1)) != 0
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.pid.as_raw_pid())
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::ffi::CStr;
    use std::fs;

    use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, set_child_subreaper, waitid};

    use super::Process;

    /// Unlike `run`'s name, so that `killall leasehold` spares the keeper.
    const NAME: &CStr = c"lock-keeper";

    /// A container's first process may never reap, and a group of zombies would never be gone.
    pub(crate) fn adopt_orphans() {
        let _ = set_child_subreaper(Some(getpid()));
        let _ = rustix::thread::set_name(NAME);
    }

    /// Whether a `run` within the job has been killed, and its keeper is still ending its command.
    pub(crate) fn has_adopted_a_keeper() -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let us = getpid().as_raw_pid();
        waitid(WaitId::All, peek).is_ok()
            && processes().any(|it| it.parent == us && it.process.name == NAME.to_string_lossy())
    }

    /// The processes of a group that have not exited.
    pub(in super::super) fn members(group: Pid) -> Vec<Process> {
        let members = processes().filter(|it| it.group == group.as_raw_pid() && !it.is_zombie);
        members.map(|it| it.process).collect()
    }

    struct Stat {
        process: Process,
        parent: i32,
        group: i32,
        is_zombie: bool,
    }

    fn processes() -> impl Iterator<Item = Stat> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            parse(pid, &String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?))
        })
    }

    /// Fields are numbered as in proc_pid_stat(5). The name, which is the second, can hold anything.
    fn parse(pid: Pid, stat: &str) -> Option<Stat> {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let field = |number: usize| rest.split(' ').nth(number - 3);
        Some(Stat {
            process: Process { pid, name: name.to_owned(), ignored: field(33)?.parse().ok()? },
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            is_zombie: field(3)? == "Z",
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub(crate) fn adopt_orphans() {}

    pub(crate) fn has_adopted_a_keeper() -> bool {
        false
    }

    pub(in super::super) fn members(_group: super::Pid) -> Vec<super::Process> {
        Vec::new()
    }
}
