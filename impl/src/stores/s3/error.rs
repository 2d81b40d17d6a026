//! What each error of the SDK says about its request.

use std::error::Error;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::create_session::CreateSessionError;

use crate::store::{Failure, StoreError};
use crate::stores::aws::Unanswered;
use crate::stores::errors::{causes, quote};
use crate::stores::http::{describe, failure_of};

/// The credentials are wrong or have expired, which others from the same source may mend.
const WRONG_KEYS: [&str; 6] = [
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "InvalidToken",
    "InvalidTokenId",
    "ExpiredToken",
    "TokenRefreshRequired",
];

/// A kind of request, and the permissions that it needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Action {
    pub(super) verb: &'static str,
    pub(super) needs: &'static str,
}

impl Action {
    pub(super) const READ: Self =
        Self { verb: "read", needs: "s3:GetObject, and s3:ListBucket to see that a key is absent" };
    pub(super) const WRITE: Self = Self { verb: "write", needs: "s3:PutObject and s3:GetObject" };
    pub(super) const DELETE: Self =
        Self { verb: "delete", needs: "s3:DeleteObject and s3:GetObject" };
    pub(super) const LIST: Self = Self { verb: "list", needs: "s3:ListBucket" };
    const CREATE_BUCKET: Self = Self { verb: "create the bucket for", needs: "s3:CreateBucket" };
}

/// A request that did not succeed.
#[derive(Debug)]
pub(super) struct Failed {
    failure: Failure,
    /// S3's name for the error, or empty if it gave none.
    code: String,
    status: Option<u16>,
    cause: String,
    denies_credentials: bool,
    /// The request that failed, if it came before the one that was asked for.
    instead: Option<Action>,
}

impl Failed {
    pub(super) fn is(&self, code: &str) -> bool {
        self.code == code
    }

    pub(super) fn is_answer(&self) -> bool {
        self.status.is_some()
    }

    pub(super) fn denies_credentials(&self) -> bool {
        self.denies_credentials
    }

    /// Any other 404 is about the bucket, or comes from something that is not S3.
    pub(super) fn finds_no_key(&self) -> bool {
        self.instead.is_none() && self.status == Some(404) && self.is("NoSuchKey")
    }

    /// The condition did not hold. S3 answers `If-Match` on a missing key with 404.
    pub(super) fn is_refusal(&self) -> bool {
        self.finds_no_key() || (self.instead.is_none() && self.status == Some(412))
    }

    pub(super) fn while_creating_bucket(self) -> Self {
        let failure =
            if self.failure == Failure::Unknown { Failure::NotApplied } else { self.failure };
        Self { failure, instead: Some(Action::CREATE_BUCKET), ..self }
    }

    pub(super) fn report(self, action: Action, place: &str) -> StoreError {
        let Action { verb, needs } = self.instead.unwrap_or(action);
        let advice = match self.code.as_str() {
            "AccessDenied" => format!("; this needs {needs}"),
            "NoSuchBucket" => "; create the bucket, or add create_bucket=true to the URL".into(),
            "NotImplemented" => "; the server may lack conditional requests".into(),
            _ if self.denies_credentials && self.is_answer() => {
                "; the credentials are wrong or have expired".into()
            }
            _ if self.status == Some(429) => {
                "; if the server limits writes to a key, add write_interval=1s to the URL".into()
            }
            _ if self.status == Some(404) => "; check the endpoint and the bucket".into(),
            _ => String::new(),
        };
        StoreError::new(self.failure, format!("cannot {verb} {place}: {}{advice}", self.cause))
    }

    fn answered(error: &impl ProvideErrorMetadata, response: &HttpResponse) -> Self {
        let (code, status) = (error.code().unwrap_or_default(), response.status().as_u16());
        let failure = match code {
            // The body was late or damaged, or a key service was busy.
            "RequestTimeout" | "IncompleteBody" | "BadDigest" | "XAmzContentSHA256Mismatch" => {
                Failure::NotApplied
            }
            "KMS.ThrottlingException" | "ThrottlingException" => Failure::NotApplied,
            "XMinioStorageFull" => Failure::NotApplied,
            // The SDK learns the server's time from this reply, and signs the next request by it.
            "RequestTimeTooSkewed" => Failure::NotApplied,
            _ => failure_of(status),
        };
        let mut cause = describe(status, code, error.message());
        if matches!(code, "PermanentRedirect" | "AuthorizationHeaderMalformed")
            && let Some(region) = response.headers().get("x-amz-bucket-region")
        {
            cause += &format!("; add region={} to the URL", quote(region));
        }
        let denies_credentials = status == 401 || WRONG_KEYS.contains(&code);
        let (code, status) = (code.to_owned(), Some(status));
        Self { failure, code, status, cause, denies_credentials, instead: None }
    }
}

impl<E: Error + ProvideErrorMetadata + 'static> From<SdkError<E>> for Failed {
    fn from(error: SdkError<E>) -> Self {
        if let SdkError::ServiceError(answer) = &error {
            return Self::answered(answer.err(), answer.raw());
        }
        let Unanswered { failure, cause, mut denies_credentials } =
            Unanswered::of(&error, session_failure);
        denies_credentials |=
            causes(&error).filter_map(session_code).any(|code| WRONG_KEYS.contains(&code));
        Self {
            failure,
            code: String::new(),
            status: None,
            cause,
            denies_credentials,
            instead: None,
        }
    }
}

/// A directory bucket's credentials come from a request of their own, which may have failed so.
fn session_code<'a>(cause: &'a (dyn Error + 'static)) -> Option<&'a str> {
    cause.downcast_ref::<CreateSessionError>().map(|error| error.code().unwrap_or_default())
}

fn session_failure(cause: &(dyn Error + 'static)) -> Option<Failure> {
    let code = session_code(cause)?;
    let lasting = WRONG_KEYS.contains(&code) || matches!(code, "AccessDenied" | "NoSuchBucket");
    Some(if lasting { Failure::Rejected } else { Failure::NotApplied })
}
