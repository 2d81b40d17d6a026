//! Locks and claims, for people and as JSON. Whatever comes from a record is made [`Safe`].

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leasehold::{ClaimInfo, DetachedLease, Error, Locker, Mode, Status};
use serde::Serialize;

use crate::output::{BAD, DIM, GOOD, Safe, WARN};

#[derive(Serialize)]
pub(crate) struct StatusJson<'a> {
    name: &'a str,
    locked: bool,
    key: &'a str,
    exists: bool,
    unclean: bool,
    updated_at: Option<String>,
    holders: Vec<ClaimJson<'a>>,
    waiters: Vec<ClaimJson<'a>>,
}

#[derive(Serialize)]
pub(crate) struct ClaimJson<'a> {
    id: &'a str,
    owner: &'a str,
    host: &'a str,
    pid: u32,
    tag: Option<&'a str>,
    mode: &'static str,
    limit: Option<u32>,
    priority: i32,
    token: Option<u64>,
    lease: f64,
    max_skew: Option<f64>,
    since: String,
    renewed_at: String,
    expires_at: String,
    overdue: bool,
    revoked: bool,
    detached: bool,
    lingering: bool,
    upgrading: bool,
    by: Option<&'a str>,
    reason: Option<&'a str>,
}

#[derive(Serialize)]
pub(crate) struct LeaseJson<'a> {
    acquired: bool,
    name: &'a str,
    id: &'a str,
    token: u64,
    expires_at: String,
    after_unclean: bool,
}

impl<'a> From<&'a Status> for StatusJson<'a> {
    fn from(status: &'a Status) -> Self {
        Self {
            name: &status.name,
            locked: status.locked,
            key: &status.key,
            exists: status.exists,
            unclean: status.unclean,
            updated_at: status.updated_at.map(timestamp),
            holders: status.holders.iter().map(ClaimJson::from).collect(),
            waiters: status.waiters.iter().map(ClaimJson::from).collect(),
        }
    }
}

impl<'a> From<&'a ClaimInfo> for ClaimJson<'a> {
    fn from(claim: &'a ClaimInfo) -> Self {
        let (mode, limit) = match claim.mode {
            Mode::Shared => ("shared", None),
            Mode::Permits { limit, .. } => ("permits", Some(limit)),
            _ => ("exclusive", None),
        };
        Self {
            id: &claim.id,
            owner: &claim.owner,
            host: &claim.host,
            pid: claim.pid,
            tag: claim.tag.as_deref(),
            mode,
            limit,
            priority: claim.priority,
            token: claim.token.map(u64::from),
            lease: claim.lease.as_secs_f64(),
            max_skew: claim.max_skew.map(|skew| skew.as_secs_f64()),
            since: timestamp(claim.since),
            renewed_at: timestamp(claim.renewed_at),
            expires_at: timestamp(claim.expires_at),
            overdue: claim.overdue,
            revoked: claim.revoked,
            detached: claim.detached,
            lingering: claim.lingering,
            upgrading: claim.upgrading,
            by: claim.forced.as_ref().map(|forced| &*forced.by),
            reason: claim.forced.as_ref().and_then(|forced| forced.reason.as_deref()),
        }
    }
}

impl<'a> From<&'a DetachedLease> for LeaseJson<'a> {
    fn from(lease: &'a DetachedLease) -> Self {
        Self {
            acquired: true,
            name: &lease.name,
            id: &lease.id,
            token: lease.token.get(),
            expires_at: timestamp(lease.expires_at),
            after_unclean: lease.after_unclean,
        }
    }
}

/// The first of `names` that another process holds.
pub(crate) async fn obstacle(locks: &Locker, names: &[String]) -> Result<Option<Status>, Error> {
    for name in names {
        let status = locks.status(name).await?;
        if status.holders.iter().any(|claim| claim.pid != std::process::id() || names.len() == 1) {
            return Ok(Some(status));
        }
    }
    Ok(None)
}

/// `deploy, held by ada on web1 (pid 7) for 3m 2s: release 7`
pub(crate) fn headline(status: &Status) -> String {
    format!("{}, held by {}", Safe(&status.name), holders(status))
}

pub(crate) fn holders(status: &Status) -> String {
    let Some((first, others)) = status.holders.split_first() else { return String::new() };
    match others.len() {
        0 => claimant(first),
        more => format!("{} and {more} more", claimant(first)),
    }
}

/// One word for a lock.
pub(crate) fn state(status: &Status) -> &'static str {
    if !status.locked {
        "free"
    } else if status.holders.iter().all(|claim| claim.overdue) {
        "overdue"
    } else if status.holders.iter().all(|claim| claim.revoked) {
        "revoked"
    } else {
        "held"
    }
}

/// Who made a claim, how long ago, and why.
pub(crate) fn claimant(claim: &ClaimInfo) -> String {
    let owner = if claim.owner.is_empty() { "someone" } else { &claim.owner };
    let has_process = !claim.detached && !claim.lingering;
    let pid = if has_process { format!(" (pid {})", claim.pid) } else { String::new() };
    let tag = claim.tag.as_deref().filter(|tag| !tag.is_empty());
    let tag = tag.map(|tag| format!(": {}", Safe(tag))).unwrap_or_default();
    format!("{} on {}{pid} for {}{tag}", Safe(owner), Safe(&claim.host), ago(claim.since))
}

/// Whether a claim looks alive.
pub(crate) fn health(claim: &ClaimInfo) -> String {
    let (left, late) = (ahead(claim.expires_at), ago(claim.expires_at));
    if claim.overdue && (claim.detached || claim.lingering) {
        format!("{DIM}ran out{DIM:#} {late} ago")
    } else if claim.overdue && claim.max_skew.is_none() {
        let lease = brief(claim.lease);
        format!(
            "{BAD}overdue{BAD:#} by {late}, so probably dead; a waiter evicts it after \
             watching it for {lease}"
        )
    } else if claim.overdue {
        format!("{BAD}overdue{BAD:#} by {late}, so probably dead")
    } else if claim.revoked && claim.token.is_none() {
        format!("{WARN}cancelled{WARN:#}, and leaves when it hears of that")
    } else if claim.revoked {
        format!("{WARN}revoked{WARN:#}, and runs out in {left}")
    } else if claim.lingering {
        format!("{GOOD}finished{GOOD:#}, with {left} of its minimum hold left")
    } else if claim.detached {
        format!("{GOOD}detached{GOOD:#}, and runs out in {left}")
    } else {
        let (renewed, lease) = (ago(claim.renewed_at), brief(claim.lease));
        format!("{GOOD}alive{GOOD:#}, renewed {renewed} ago for {lease}")
    }
}

/// `2026-01-01T12:00:00.000Z (in 59m 24s)`
pub(crate) fn moment(time: SystemTime) -> String {
    format!("{} (in {})", timestamp(time), ahead(time))
}

/// RFC 3339, which ends with the year 9999. A record can name any time.
pub(crate) fn timestamp(time: SystemTime) -> String {
    let last = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_millis(time.clamp(UNIX_EPOCH, last)).to_string()
}

pub(crate) fn ago(time: SystemTime) -> String {
    brief(time.elapsed().unwrap_or_default())
}

fn ahead(time: SystemTime) -> String {
    brief(time.duration_since(SystemTime::now()).unwrap_or_default())
}

/// The two largest units, down to seconds.
pub(crate) fn brief(time: Duration) -> String {
    let rounded = match time.as_secs() {
        0 => Duration::from_millis(time.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    };
    humantime::format_duration(rounded).to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")
}
