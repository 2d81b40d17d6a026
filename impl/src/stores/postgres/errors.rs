//! What each error of PostgreSQL, and of a pooler before it, says about a request.

use tokio_postgres::Error;
use tokio_postgres::error::{DbError, Severity};

use crate::store::{Failure, StoreError};
use crate::stores::errors::{explain, failure_of_transport, quote};

/// What the client and pgbouncer say when a login can never work. Neither has a code for it.
const HOPELESS: [&str; 7] = [
    "authentication",
    "channel binding",
    "password missing",
    "does not support TLS",
    "no such database",
    "no such user",
    "unsupported startup parameter",
];

/// No statement has been sent, whatever went wrong.
pub(super) fn of_login(error: &Error) -> StoreError {
    let cause = describe(error);
    let lasts = match error.code().map(|code| code.code()) {
        Some(code) if code != "08P01" => failure_of(code) == Failure::Rejected,
        _ => HOPELESS.iter().any(|words| cause.contains(words)),
    };
    StoreError::new(
        if lasts { Failure::Rejected } else { failure_of_transport(true, &cause) },
        cause,
    )
}

pub(super) fn of_statement(error: &Error) -> StoreError {
    // An error undoes its transaction. The end of a session may come after the commit.
    let is_undone =
        |error: &&DbError| error.parsed_severity().is_none_or(|it| it == Severity::Error);
    let undone = error.as_db_error().filter(is_undone);
    let failure = undone.map_or(Failure::Unknown, |error| failure_of(error.code().code()));
    StoreError::new(failure, describe(error))
}

fn failure_of(sqlstate: &str) -> Failure {
    match (sqlstate, sqlstate.get(..2).unwrap_or_default()) {
        // A conflict, a server that is read-only or short of something, and a timeout.
        ("40001" | "40P01" | "25006" | "55P03" | "57014", _) | (_, "53") => Failure::NotApplied,
        // What is unsupported, bad data, a constraint, a login, a missing object and a permission.
        (_, "0A" | "22" | "23" | "28" | "3D" | "3F" | "42") => Failure::Rejected,
        _ => Failure::Unknown,
    }
}

/// An error's detail is left out, since it can quote a whole row.
fn describe(error: &Error) -> String {
    match error.as_db_error() {
        Some(error) => {
            format!("{} (SQLSTATE {})", quote(error.message()), quote(error.code().code()))
        }
        None => explain(error),
    }
}
