//! What Linux lets a keeper do about orphans. Elsewhere `init` reaps them, and a nested keeper
//! kills its command at once, but is not waited for.

pub(super) use os::{adopt_orphans, has_adopted_a_keeper};

#[cfg(target_os = "linux")]
mod os {
    use std::ffi::CStr;
    use std::fs;

    use rustix::process::{WaitId, WaitIdOptions, getpid, set_child_subreaper, waitid};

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
        if waitid(WaitId::All, peek).is_err() {
            return false;
        }
        let (name, us) = (format!("({}) ", NAME.to_string_lossy()), std::process::id().to_string());
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes.filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok()).any(
            |stat| {
                stat.split_once(&name).is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&us))
            },
        )
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub(crate) fn adopt_orphans() {}

    pub(crate) fn has_adopted_a_keeper() -> bool {
        false
    }
}
