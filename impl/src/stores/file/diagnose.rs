//! What about a directory bears on its locks.

use std::fs;

use super::directory::Directory;
use super::platform;
use crate::store::Finding;

pub(super) fn examine(directory: &Directory) -> Vec<Finding> {
    let path = directory.path();
    let existing = path.ancestors().find(|path| path.exists()).unwrap_or(path);
    let filesystem = match platform::filesystem(existing) {
        Ok(kind) => judge_filesystem(&kind),
        Err(error) => Finding::unknown("filesystem", error),
    };
    vec![filesystem, sharing(directory)]
}

fn sharing(directory: &Directory) -> Finding {
    let path = directory.path();
    if fs::metadata(path).is_ok_and(|metadata| platform::is_sticky_and_shared(&metadata)) {
        return Finding::risk(
            "sharing",
            "the directory is sticky, so a lock that one user has used can never be taken by another",
            format!("run chmod -t {}, or use a directory of its own for locks", path.display()),
        );
    }
    match directory.forbidden_stripe() {
        Some(stripe) => Finding::risk(
            "sharing",
            format!("this user cannot open {}, and so cannot take some locks", stripe.display()),
            format!("have its owner run chmod a+r {}/.stripe-*", path.display()),
        ),
        None => Finding::ok("sharing", "users who can write to the directory can share its locks"),
    }
}

fn judge_filesystem(kind: &str) -> Finding {
    const NETWORK: [&str; 14] = [
        "nfs", "smb", "cifs", "afp", "afs", "webdav", "9p", "ceph", "lustre", "gpfs", "gluster",
        "virtiofs", "fuse", "macfuse",
    ];
    if NETWORK.iter().any(|network| kind.starts_with(network)) {
        Finding::risk(
            "filesystem",
            format!("{kind} is a network or FUSE mount, which may cache reads or not share locks"),
            "use a directory on a local disk, or, between hosts, another kind of store",
        )
    } else if matches!(kind, "tmpfs" | "ramfs") {
        let detail = format!("{kind} loses every record at a reboot, detached leases included");
        Finding::note("filesystem", detail)
    } else {
        Finding::ok("filesystem", format!("{kind} is a local filesystem"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Severity;

    #[test]
    fn network_mounts_are_a_risk() {
        for kind in ["nfs4", "cifs", "smbfs", "fuse.sshfs"] {
            assert_eq!(judge_filesystem(kind).severity, Severity::Risk, "{kind}");
        }
        assert_eq!(judge_filesystem("tmpfs").severity, Severity::Note);
        assert_eq!(judge_filesystem("ext4").severity, Severity::Ok);
    }
}
