//! What each error of Redis and its client says about a request.

use redis::{ErrorKind, RedisError};

use crate::store::Failure;
use crate::stores::url::OpenError;

/// The failure of a command that was handed to a connection.
pub(super) fn of_request(error: &RedisError) -> Failure {
    // Redis gives a script's lack of a permission, and a missing command, the plain code ERR.
    const REJECTIONS: [&str; 3] = ["ACL failure", "user executing the script", "unknown command"];
    // With TLS 1.3, the refusal of a client certificate arrives in place of the first reply.
    const ALERTS: [&str; 3] =
        ["alert: CertificateRequired", "alert: UnknownCA", "alert: BadCertificate"];
    match code(error) {
        None if mentions(error, &ALERTS) => Failure::Rejected,
        Some("NOAUTH" | "WRONGPASS" | "NOPERM" | "WRONGTYPE" | "DENIED") => Failure::Rejected,
        Some("ERR") if mentions(error, &REJECTIONS) => Failure::Rejected,
        Some(
            "LOADING" | "BUSY" | "TRYAGAIN" | "CLUSTERDOWN" | "MASTERDOWN" | "READONLY" | "OOM"
            | "MISCONF" | "NOREPLICAS" | "MOVED" | "ASK",
        ) => Failure::NotApplied,
        None if error.kind() == ErrorKind::ClusterConnectionNotFound => Failure::NotApplied,
        _ => Failure::Unknown,
    }
}

/// The failure to connect, before any command was sent.
pub(super) fn of_connecting(error: &RedisError) -> Failure {
    // The cluster client and the TLS layer keep only the text of their cause.
    const REJECTIONS: [&str; 9] = [
        "WRONGPASS",
        "NOAUTH",
        "Authentication required",
        "no permissions",
        "without any password configured",
        "invalid peer certificate",
        "DB index is out of range",
        "not allowed in cluster mode",
        "cluster support disabled",
    ];
    let rejected = error.kind() == ErrorKind::InvalidClientConfig
        || of_request(error) == Failure::Rejected
        || mentions(error, &REJECTIONS);
    if rejected { Failure::Rejected } else { Failure::NotApplied }
}

/// Whether the next request should connect afresh. READONLY means that the primary has moved, and
/// NOREPLICAS that it may have.
pub(super) fn spoils_connection(error: &RedisError) -> bool {
    matches!(code(error), None | Some("READONLY" | "NOREPLICAS" | "NOAUTH"))
}

pub(super) fn describe(error: &RedisError) -> String {
    let mut text = match (error.code(), error.detail()) {
        _ if let Some(inner) = within_script(error) => inner.to_owned(),
        (Some(code), Some(detail)) => format!("{code} {detail}"),
        _ => error.to_string(),
    };
    // Redis quotes the arguments of a command that it does not know, and AUTH's are secret.
    text.truncate(text.find(", with args").unwrap_or(text.len()));
    text
}

pub(super) fn unusable(error: &RedisError) -> OpenError {
    OpenError::new(format!("the Redis settings cannot be used: {}", describe(error)))
}

fn code(error: &RedisError) -> Option<&str> {
    within_script(error).map_or(error.code(), |inner| inner.split(' ').next())
}

/// The error of a script's command. Redis 6.2 wraps it, as in
/// `ERR Error running script (…): @user_script: 4: -READONLY You can't write …`.
fn within_script(error: &RedisError) -> Option<&str> {
    let wrapped = error.detail()?.strip_prefix("Error running script")?;
    Some(wrapped.split_once(": -")?.1.trim_end())
}

fn mentions(error: &RedisError, causes: &[&str]) -> bool {
    let text = error.to_string();
    causes.iter().any(|cause| text.contains(cause))
}
