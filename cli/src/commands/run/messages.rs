//! What `run` says when a command, or what it left running, does not end by itself.

use leasehold::{Lease, LostReason};

use crate::locking::About;
use crate::platform::{Ended, Ending, Force};

const MOST_NAMED: usize = 3;

pub(super) fn waiting_for(leftovers: &[String], about: About<'_>) -> String {
    format!(
        "the command has exited; keeping {about} while waiting for {}; --grace limits this wait",
        listed(leftovers)
    )
}

/// A warning, if `run` had to send a signal that its exit code does not tell of.
pub(super) fn forced(ended: &Ended, lease: &Lease, about: About<'_>) -> Option<String> {
    let how = match (ended.force?, &ended.ending) {
        (Force::Term, Ending::CutShort) => return None,
        (Force::Kill, Ending::CutShort) => {
            return Some(format!(
                "the command under {about} was killed, since it had to be gone at once or did not \
                 stop in time; --grace sets that time"
            ));
        }
        (Force::Term, _) => "sent TERM to",
        (Force::Kill, _) => "killed",
    };
    let what = listed(&ended.leftovers);
    Some(if lease.is_valid() && !lease.is_revoked() {
        format!(
            "{how} {what}, which outlived the command under {about}; have the command wait for its \
             children, or raise --grace"
        )
    } else {
        let (why, next) = cause(lease, about);
        format!("{how} {what}, which outlived the command, because {why}; {next}")
    })
}

pub(super) fn cut_short(lease: &Lease, about: About<'_>) -> String {
    let (why, next) = cause(lease, about);
    format!("{why}, so the command was ended; {next}")
}

/// Why the lease ended, and the next step.
fn cause(lease: &Lease, about: About<'_>) -> (String, String) {
    let late = || "if the store or this host was only slow, raise --lease".to_owned();
    let which = if about.is_several() { format!("one of the {about}") } else { about.to_string() };
    match lease.check() {
        Err(lost) if lost.reason() == LostReason::HeldTooLong => {
            (lost.to_string(), "if it needs longer, raise --hold-at-most".to_owned())
        }
        _ if let Some(forced) = lease.forced() => {
            let how = if lease.is_revoked() { "revoked" } else { "removed" };
            (format!("{which} was {how} {forced}"), about.see_status())
        }
        _ if lease.is_revoked() => (
            format!("{which} was revoked by a forced release, a preemption or a takeover"),
            about.see_status(),
        ),
        Err(lost) if lost.reason() == LostReason::Expired => (lost.to_string(), late()),
        Err(lost) => (lost.to_string(), about.see_status()),
        Ok(_) => (format!("the lease on {which} was about to run out"), late()),
    }
}

fn listed(processes: &[String]) -> String {
    match processes.split_at_checked(MOST_NAMED) {
        _ if processes.is_empty() => "one or more processes".to_owned(),
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => processes.join(", "),
    }
}
