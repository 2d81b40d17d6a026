//! What the SDK's errors say about a request that the server did not answer.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http::endpoint::ResolveEndpointError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;

use crate::store::{Failure, StoreError};
use crate::stores::errors::{causes, explain};

pub(in crate::stores) struct Unanswered {
    pub(in crate::stores) failure: Failure,
    pub(in crate::stores) cause: String,
    /// The source of the credentials has refused to give any.
    pub(in crate::stores) denies_credentials: bool,
}

impl Unanswered {
    /// `also` gives the verdict on a service's own causes that can arise only before a request leaves.
    pub(in crate::stores) fn of<E: Error + 'static>(
        error: &SdkError<E, HttpResponse>,
        also: fn(&(dyn Error + 'static)) -> Option<Failure>,
    ) -> Self {
        if let Some(fetching) = causes(error).find_map(|cause| cause.downcast_ref::<StoreError>()) {
            let (failure, cause) = (fetching.failure(), fetching.to_string());
            return Self { failure, cause, denies_credentials: failure == Failure::Rejected };
        }
        // The SDK has one variant for every failure before a reply, so only the causes tell them apart.
        let mut verdicts = causes(error).filter_map(|it| also(it).or_else(|| before_sending(it)));
        let failure = match error {
            SdkError::ConstructionFailure(_) => Failure::Rejected,
            SdkError::DispatchFailure(_) => match verdicts.next() {
                Some(_) if verdicts.any(|it| it == Failure::Rejected) => Failure::Rejected,
                first => first.unwrap_or(Failure::Unknown),
            },
            _ => Failure::Unknown,
        };
        // The two outer layers of a dispatch failure say only that it is one.
        let inner = matches!(error, SdkError::DispatchFailure(_)).then(|| causes(error).nth(2));
        Self {
            failure,
            cause: explain(inner.flatten().unwrap_or(error)),
            denies_credentials: false,
        }
    }
}

fn before_sending(cause: &(dyn Error + 'static)) -> Option<Failure> {
    if cause.is::<ResolveEndpointError>() {
        return Some(Failure::Rejected);
    }
    let connection = cause.downcast_ref::<hyper_util::client::legacy::Error>()?;
    connection.is_connect().then_some(Failure::NotApplied)
}

/// The failure to fetch credentials, which comes before any request.
pub(super) fn of_fetching(error: &(dyn Error + 'static)) -> StoreError {
    let verdicts = || causes(error).filter_map(|cause| cause.downcast_ref::<CredentialsError>());
    let is_absent = |error: &_| matches!(error, &CredentialsError::CredentialsNotLoaded(_));
    let lasts = verdicts().any(|error| {
        is_absent(error)
            || matches!(
                error,
                CredentialsError::InvalidConfiguration(_)
                    | CredentialsError::NonRecoverable(_)
                    | CredentialsError::SourceExpired(_)
            )
    });
    let headline = if verdicts().any(is_absent) { "found no" } else { "cannot fetch the" };
    let failure = if lasts { Failure::Rejected } else { Failure::NotApplied };
    StoreError::new(failure, format!("{headline} AWS credentials: {}", explain(error)))
}
