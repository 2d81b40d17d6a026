//! Finds the credentials, and turns them into headers.
//!
//! `google-cloud-auth` keeps a token and refreshes it in a task of its own. That task has no timeout,
//! ends for good on some errors, and cannot be told that a token was denied. So whenever a token fails,
//! the library's credentials are built anew.

use std::fmt::Display;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use google_cloud_auth::credentials::{
    self as google, CacheableResource, external_account, external_account_authorized_user,
    impersonated, service_account, user_account,
};
use google_cloud_auth::errors::CredentialsError;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::timeout;

use crate::store::{Failure, StoreError};
use crate::stores::OpenError;
use crate::stores::cached::Fetched;
use crate::stores::credentials::Credentials;
use crate::stores::errors::{causes, explain};

/// The library answers at once while its token is valid. It starts a refresh minutes before the end.
const STUCK_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Auth {
    pub(super) credentials: Credentials<google::Credentials>,
    source: Arc<Source>,
}

struct Source {
    origin: Origin,
    has_worked: AtomicBool,
}

enum Origin {
    /// The application default credentials.
    Default,
    /// A key file, and what was built from it when the store was opened, until that is used.
    File(String, Mutex<Option<google::Credentials>>),
    /// The application's own, which cannot be built anew.
    Given(google::Credentials),
}

impl Auth {
    pub(super) fn application_default() -> Self {
        Self::on(Origin::Default)
    }

    pub(super) fn given(credentials: google::Credentials) -> Self {
        Self::on(Origin::Given(credentials))
    }

    pub(super) fn from_file(path: &str) -> Result<Self, OpenError> {
        let first = read_key_file(path).map_err(OpenError::new)?;
        Ok(Self::on(Origin::File(path.to_owned(), Some(first).into())))
    }

    fn on(origin: Origin) -> Self {
        let source = Arc::new(Source { origin, has_worked: AtomicBool::new(false) });
        Self { credentials: Credentials::new("Google"), source }
    }

    /// An error that is `Rejected` asks for the credentials to be built anew.
    pub(super) async fn headers(&self) -> Result<HeaderMap, StoreError> {
        let credentials = self.credentials.get(|| Arc::clone(&self.source).fetch()).await?;
        let headers = self.source.headers(&credentials);
        if let Origin::Given(_) = self.source.origin {
            return headers.await;
        }
        let why = match timeout(STUCK_AFTER, headers).await {
            Ok(Ok(headers)) => return Ok(headers),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the token has expired, and its refresh has not finished".to_owned(),
        };
        Err(StoreError::new(Failure::Rejected, why))
    }
}

impl Source {
    /// Credentials that have their first token.
    async fn fetch(self: Arc<Self>) -> Result<Fetched<google::Credentials>, StoreError> {
        let built = match &self.origin {
            Origin::Default => google::Builder::default().build().map_err(|error| explain(&error)),
            Origin::File(path, first) => {
                let first = first.lock().unwrap_or_else(PoisonError::into_inner).take();
                first.map_or_else(|| read_key_file(path), Ok)
            }
            Origin::Given(credentials) => Ok(credentials.clone()),
        };
        let value = built.map_err(|why| StoreError::new(Failure::Rejected, why))?;
        self.headers(&value).await?;
        self.has_worked.store(true, Ordering::Relaxed);
        Ok(Fetched { value, refresh_after: None })
    }

    async fn headers(&self, credentials: &google::Credentials) -> Result<HeaderMap, StoreError> {
        match credentials.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => Ok(data),
            Ok(CacheableResource::NotModified) => {
                Err(StoreError::new(Failure::Rejected, "they gave no headers"))
            }
            Err(error) => Err(self.judge(&error)),
        }
    }

    fn judge(&self, error: &CredentialsError) -> StoreError {
        let mut http = causes(error).filter_map(|cause| cause.downcast_ref::<reqwest::Error>());
        // The library calls this transient, but off Google Cloud it is how having none shows.
        if causes(error).any(finds_no_metadata_server) && !self.has_worked.load(Ordering::Relaxed) {
            return StoreError::new(
                Failure::Rejected,
                "none were found; set GOOGLE_APPLICATION_CREDENTIALS, \
                 or run `gcloud auth application-default login`",
            );
        }
        // And it calls a reply that was cut short final.
        let may_pass = error.is_transient() || http.any(|http| http.is_decode() || http.is_body());
        let failure = if may_pass { Failure::NotApplied } else { Failure::Rejected };
        StoreError::new(failure, explain(error))
    }
}

/// No message quotes `path`, in case the key itself was pasted in its place.
fn read_key_file(path: &str) -> Result<google::Credentials, String> {
    let bad = |why: &dyn Display| format!("cannot use the file in the `credentials` option: {why}");
    let text = fs::read(path).map_err(|error| bad(&error))?;
    let json: Value = serde_json::from_slice(&text).map_err(|error| bad(&error))?;
    let built = match json["type"].as_str() {
        Some("service_account") => service_account::Builder::new(json).build(),
        Some("authorized_user") => user_account::Builder::new(json).build(),
        Some("external_account") => external_account::Builder::new(json).build(),
        Some("external_account_authorized_user") => {
            external_account_authorized_user::Builder::new(json).build()
        }
        Some("impersonated_service_account") => impersonated::Builder::new(json).build(),
        _ => return Err(bad(&"its `type` is not a known kind of Google credentials")),
    };
    built.map_err(|error| bad(&explain(&error)))
}

fn finds_no_metadata_server(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.downcast_ref::<reqwest::Error>().is_some_and(|error| {
        let host = error.url().and_then(|url| url.host_str());
        error.is_connect() && host == Some("metadata.google.internal")
    })
}

#[cfg(test)]
mod tests {
    use leasehold_testkit::ClosedPort;

    use super::*;

    #[tokio::test]
    async fn a_missing_metadata_server_is_final_only_before_the_first_token() {
        // A refused connection on loopback, relabelled as the metadata server's.
        crate::stores::tls::install_provider();
        let closed = ClosedPort::reserve();
        let refused = reqwest::get(format!("http://{}", closed.address())).await.unwrap_err();
        let refused = refused.with_url("http://metadata.google.internal/".parse().unwrap());
        let error = CredentialsError::from_source(true, refused);

        let auth = Auth::given(google::anonymous::Builder::new().build());
        assert_eq!(auth.source.judge(&error).failure(), Failure::Rejected);
        auth.headers().await.unwrap();
        assert_eq!(auth.source.judge(&error).failure(), Failure::NotApplied);
    }
}
