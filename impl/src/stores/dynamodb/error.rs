//! What each error of DynamoDB says about its request.

use std::error::Error;

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};

use crate::store::{Failure, StoreError};
use crate::stores::aws::Unanswered;
use crate::stores::credentials::Attempt;
use crate::stores::errors::Action;
use crate::stores::http::{describe, failure_of};

/// The credentials are wrong or have expired, which others from the same source may mend.
const WRONG_KEYS: [&str; 4] = [
    "ExpiredTokenException",
    "InvalidSignatureException",
    "MissingAuthenticationTokenException",
    "UnrecognizedClientException",
];

/// DynamoDB sends these with the same status as the errors that last.
const TRY_LATER: [&str; 6] = [
    "LimitExceededException",
    "ProvisionedThroughputExceededException",
    "ReplicatedWriteConflictException",
    "RequestLimitExceeded",
    "ThrottlingException",
    "TransactionConflictException",
];

pub(super) struct Failed {
    failure: Failure,
    /// DynamoDB's name for the error, or empty if it gave none. `None` if there was no answer.
    code: Option<String>,
    cause: String,
    denies_credentials: bool,
}

impl Failed {
    pub(super) fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    pub(super) fn finds_no_table(&self) -> bool {
        self.is("ResourceNotFoundException")
    }

    /// What `outcome` shows about its credentials.
    pub(super) fn attempt<T>(
        outcome: Result<T, Self>,
        action: Action<'_>,
        needs: &str,
    ) -> Attempt<Result<T, Self>> {
        match outcome {
            Err(failed) if failed.denies_credentials => {
                Attempt::Denied(failed.report(action, needs))
            }
            Err(failed) if failed.code.is_none() => {
                Attempt::Unanswered(failed.report(action, needs))
            }
            answer => Attempt::Answered(answer),
        }
    }

    pub(super) fn report(self, action: Action<'_>, needs: &str) -> StoreError {
        let advice = match self.code.as_deref() {
            Some("AccessDeniedException") => &format!("; this needs {needs}"),
            Some("ResourceNotFoundException") => {
                "; check the region, and create the table or add create_table=true to the URL"
            }
            Some("ValidationException") => {
                "; the table must have the string `key` as its partition key, and no sort key"
            }
            Some(_) if self.denies_credentials => "; the credentials are wrong or have expired",
            _ => "",
        };
        action.failed(self.failure, format!("{}{advice}", self.cause))
    }
}

impl<E: Error + ProvideErrorMetadata + 'static> From<SdkError<E>> for Failed {
    fn from(error: SdkError<E>) -> Self {
        let SdkError::ServiceError(answer) = &error else {
            let Unanswered { failure, cause, denies_credentials } =
                Unanswered::of(&error, |_| None);
            return Self { failure, code: None, cause, denies_credentials };
        };
        let (code, status) =
            (answer.err().code().unwrap_or_default(), answer.raw().status().as_u16());
        Self {
            failure: if TRY_LATER.contains(&code) {
                Failure::NotApplied
            } else {
                failure_of(status)
            },
            code: Some(code.to_owned()),
            cause: describe(status, code, answer.err().message()),
            denies_credentials: status == 401 || WRONG_KEYS.contains(&code),
        }
    }
}
