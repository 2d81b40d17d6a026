//! The library's results, as JSON.

use std::fmt::{Debug, Display};
use std::time::{SystemTime, UNIX_EPOCH};

use leasehold::{
    ClaimInfo, DetachedLease, Error, Event, EventKind, HistoryEntry, Lease, Lost, Status,
};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub(crate) struct Failure {
    kind: String,
    message: String,
}

pub(crate) type Reply = Result<Value, Failure>;

impl Failure {
    pub(crate) fn new(kind: &str, message: impl Display) -> Self {
        Self { kind: kind.to_owned(), message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new("InvalidInput", message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(&format!("{:?}", error.kind()), error)
    }
}

impl From<Lost> for Failure {
    fn from(lost: Lost) -> Self {
        Error::from(lost).into()
    }
}

pub(crate) fn text(reply: Reply) -> String {
    match reply {
        Ok(value) => format!(r#"{{"ok":{value}}}"#),
        Err(failure) => json!({ "error": failure }).to_string(),
    }
}

fn moment(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// The name of an enum's variant, in lower case.
fn word(variant: impl Debug) -> String {
    format!("{variant:?}")
        .chars()
        .take_while(char::is_ascii_alphabetic)
        .collect::<String>()
        .to_ascii_lowercase()
}

pub(crate) fn grant(hold: u64, lease: &Lease) -> Value {
    json!({
        "hold": hold,
        "name": lease.name(),
        "id": lease.id(),
        "token": lease.token(),
        "tokens": lease.tokens().collect::<Vec<_>>(),
        "after_unclean": lease.after_unclean(),
        "period": lease.period(),
    })
}

pub(crate) fn detached(lease: DetachedLease) -> Value {
    json!({
        "name": lease.name,
        "id": lease.id,
        "token": lease.token,
        "after_unclean": lease.after_unclean,
        "expires_at": moment(lease.expires_at),
    })
}

pub(crate) fn claim(claim: ClaimInfo) -> Value {
    json!({
        "id": claim.id,
        "owner": claim.owner,
        "host": claim.host,
        "pid": claim.pid,
        "tag": claim.tag,
        "mode": word(claim.mode),
        "priority": claim.priority,
        "token": claim.token,
        "since": moment(claim.since),
        "expires_at": moment(claim.expires_at),
        "overdue": claim.overdue,
        "revoked": claim.revoked,
        "detached": claim.detached,
    })
}

pub(crate) fn status(status: Status) -> Value {
    let claims = |claims: Vec<ClaimInfo>| claims.into_iter().map(claim).collect::<Value>();
    json!({
        "name": status.name,
        "locked": status.locked,
        "unclean": status.unclean,
        "holders": claims(status.holders),
        "waiters": claims(status.waiters),
    })
}

pub(crate) fn past_hold(hold: HistoryEntry) -> Value {
    json!({
        "id": hold.id,
        "owner": hold.owner,
        "host": hold.host,
        "tag": hold.tag,
        "token": hold.token,
        "since": moment(hold.since),
        "until": hold.until.map(moment),
        "outcome": hold.outcome.map(word),
        "exit_status": hold.exit_status,
        "period": hold.period,
        "by": hold.forced.as_ref().map(|forced| &forced.by),
        "reason": hold.forced.as_ref().map(|forced| &forced.reason),
    })
}

/// Only trouble is reported: the caller knows of its own grants and releases.
pub(crate) fn trouble(event: Event) -> Option<Value> {
    let name = &event.name;
    let message = match &event.kind {
        EventKind::RenewalFailed(error) => format!("a renewal of lock {name:?} failed: {error}"),
        EventKind::Revoked => format!("lock {name:?} was revoked"),
        EventKind::Lost(reason) => format!("lock {name:?} was lost ({})", word(reason)),
        _ => return None,
    };
    Some(json!({ "name": name, "token": event.token, "message": message }))
}
