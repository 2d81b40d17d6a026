//! What each error of MongoDB and its driver says about a request.

use mongodb::bson::Document;
use mongodb::error::{Error, ErrorKind};

use crate::store::{Failure, StoreError};
use crate::stores::url::OpenError;

const BAD_VALUE: i32 = 2;
const FAILED_TO_PARSE: i32 = 9;
const USER_NOT_FOUND: i32 = 11;
const UNAUTHORIZED: i32 = 13;
const AUTHENTICATION_FAILED: i32 = 18;
const COMMAND_NOT_FOUND: i32 = 59;
const INVALID_NAMESPACE: i32 = 73;
const DOCUMENT_VALIDATION_FAILURE: i32 = 121;
const COMMAND_NOT_SUPPORTED_ON_VIEW: i32 = 166;
const MECHANISM_UNAVAILABLE: i32 = 334;
const ATLAS_ERROR: i32 = 8000;
const DUPLICATE_KEY: i32 = 11000;
const DATABASE_DIFFER_CASE: i32 = 13297;
const OUT_OF_DISK_SPACE: i32 = 14031;

pub(super) fn of_driver(error: &Error) -> StoreError {
    let failure = match &*error.kind {
        ErrorKind::Command(error) => return of_code(error.code, &error.message),
        ErrorKind::ServerSelection { message, .. } => return no_server(message),
        ErrorKind::DnsResolve { .. } => Failure::NotApplied,
        ErrorKind::Authentication { message, .. } => of_login(error, message),
        ErrorKind::InvalidArgument { .. }
        | ErrorKind::InvalidTlsConfig { .. }
        | ErrorKind::IncompatibleServer { .. }
        | ErrorKind::Shutdown => Failure::Rejected,
        _ => Failure::Unknown,
    };
    failed(failure, &error.kind.to_string())
}

/// A login comes before the request is sent. The driver reports whatever interrupts one, such as a
/// shutdown, as a failure to authenticate, and keeps the server's own error as its source.
fn of_login(error: &Error, message: &str) -> Failure {
    let source = std::error::Error::source(error).and_then(|it| it.downcast_ref::<Box<Error>>());
    let lasts = match source.map(|source| &*source.kind) {
        Some(ErrorKind::Command(answer)) => failure_of(answer.code) == Failure::Rejected,
        // With MONGODB-AWS, the source of the credentials has failed.
        _ => !message.contains("failed to get creds"),
    };
    if lasts { Failure::Rejected } else { Failure::NotApplied }
}

/// An entry of a reply's `writeErrors`.
pub(super) fn of_write(error: &Document) -> StoreError {
    of_code(error.get_i32("code").unwrap_or_default(), error.get_str("errmsg").unwrap_or_default())
}

/// A clash on some other unique index is a fault of the collection, and not a refusal.
pub(super) fn is_duplicate_id(error: &Document) -> bool {
    error.get_i32("code") == Ok(DUPLICATE_KEY)
        && error.get_document("keyPattern").ok().is_none_or(|index| index.contains_key("_id"))
}

/// A `writeConcernError`: the primary has the write, which may yet commit or be rolled back.
pub(super) fn unconfirmed(error: &Document) -> StoreError {
    let cause = error.get_str("errmsg").unwrap_or_default();
    failed(Failure::Unknown, &format!("no majority confirmed the write: {cause}"))
}

pub(super) fn malformed() -> StoreError {
    failed(Failure::Unknown, "the reply is malformed")
}

pub(super) fn failed(failure: Failure, cause: &str) -> StoreError {
    StoreError::new(failure, format!("MongoDB: {cause}"))
}

pub(super) fn unusable(error: &Error) -> OpenError {
    let message = match &*error.kind {
        ErrorKind::InvalidArgument { message, .. } => message.clone(),
        kind => kind.to_string(),
    };
    // The driver quotes its input, which may be a password that lacks its `@host`, or a token.
    let cause = if message.starts_with("invalid server address") {
        "a server is HOST or HOST:PORT, with a port up to 65535"
    } else if message.contains("aws-auth feature") {
        "MONGODB-AWS needs the `mongodb-aws` cargo feature of leasehold"
    } else {
        message.split(", got ").next().unwrap_or_default()
    };
    OpenError::new(format!("the MongoDB URL cannot be used: {cause}"))
}

fn failure_of(code: i32) -> Failure {
    match code {
        BAD_VALUE
        | FAILED_TO_PARSE
        | USER_NOT_FOUND
        | UNAUTHORIZED
        | AUTHENTICATION_FAILED
        | COMMAND_NOT_FOUND
        | INVALID_NAMESPACE
        | DOCUMENT_VALIDATION_FAILURE
        | COMMAND_NOT_SUPPORTED_ON_VIEW
        | MECHANISM_UNAVAILABLE
        | ATLAS_ERROR
        | DUPLICATE_KEY
        | DATABASE_DIFFER_CASE => Failure::Rejected,
        OUT_OF_DISK_SPACE => Failure::NotApplied,
        _ => Failure::Unknown,
    }
}

fn of_code(code: i32, message: &str) -> StoreError {
    // "not authorized on test to execute command { insert: ..." goes on to quote the whole record.
    let cause = match message.split_once("{ ") {
        Some((start, command)) if code == UNAUTHORIZED => {
            format!("{start}{}", command.split(':').next().unwrap_or_default())
        }
        _ => message.to_owned(),
    };
    failed(failure_of(code), &cause)
}

/// The driver's message describes every server at length. This keeps the first one's error.
fn no_server(message: &str) -> StoreError {
    let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
    let server = between("Address: ", ",").unwrap_or("the given hosts");
    let cause = between("Error: Kind: ", ", labels").unwrap_or("none has answered as primary");
    let is_final = cause.contains("invalid peer certificate");
    let failure = if is_final { Failure::Rejected } else { Failure::NotApplied };
    failed(failure, &format!("no primary is reachable through {server}: {cause}"))
}
