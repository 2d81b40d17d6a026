//! Finds the credentials, and turns them into headers.

use std::fmt::Display;
use std::fs;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use google_cloud_auth::credentials::{
    self, CacheableResource, Credentials, external_account, impersonated, service_account,
    user_account,
};
use google_cloud_auth::errors::CredentialsError;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::store::{Failure, StoreError};
use crate::stores::OpenError;
use crate::stores::bucket::{causes, explain};

/// By default, the application default credentials.
#[derive(Default)]
pub(super) struct Auth {
    /// Filled at the first request, since finding them may call a metadata server.
    credentials: OnceLock<Result<Credentials, String>>,
    has_worked: AtomicBool,
}

impl Auth {
    pub(super) fn new(credentials: Credentials) -> Self {
        Self { credentials: Ok(credentials).into(), has_worked: AtomicBool::new(false) }
    }

    /// No message quotes `path`, in case the key itself was pasted in its place.
    pub(super) fn from_file(path: &str) -> Result<Self, OpenError> {
        let bad = |why: &dyn Display| {
            OpenError::new(format!("cannot use the file in the `credentials` option: {why}"))
        };
        let text = fs::read(path).map_err(|error| bad(&error))?;
        let json: Value = serde_json::from_slice(&text).map_err(|error| bad(&error))?;
        let built = match json["type"].as_str() {
            Some("service_account") => service_account::Builder::new(json).build(),
            Some("authorized_user") => user_account::Builder::new(json).build(),
            Some("external_account") => external_account::Builder::new(json).build(),
            Some("impersonated_service_account") => impersonated::Builder::new(json).build(),
            _ => return Err(bad(&"its `type` is not a known kind of Google credentials")),
        };
        built.map(Self::new).map_err(|error| bad(&explain(&error)))
    }

    pub(super) async fn headers(&self) -> Result<HeaderMap, StoreError> {
        let rejected = |why: &str| StoreError::new(Failure::Rejected, why);
        let find = || credentials::Builder::default().build().map_err(|error| explain(&error));
        let credentials =
            self.credentials.get_or_init(find).as_ref().map_err(|why| rejected(why))?;
        match credentials.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => {
                self.has_worked.store(true, Ordering::Relaxed);
                Ok(data)
            }
            Ok(CacheableResource::NotModified) => Err(rejected("they gave no headers")),
            Err(error) => Err(self.judge(&error)),
        }
    }

    fn judge(&self, error: &CredentialsError) -> StoreError {
        // The library calls this transient, but off Google Cloud it is how having none shows.
        if finds_no_metadata_server(error) && !self.has_worked.load(Ordering::Relaxed) {
            return StoreError::new(
                Failure::Rejected,
                "none were found; set GOOGLE_APPLICATION_CREDENTIALS, \
                 or run `gcloud auth application-default login`",
            );
        }
        let failure = if error.is_transient() { Failure::NotApplied } else { Failure::Rejected };
        StoreError::new(failure, explain(error))
    }
}

fn finds_no_metadata_server(error: &CredentialsError) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<reqwest::Error>()).any(|error| {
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
        crate::stores::gcs::config::install_provider();
        let closed = ClosedPort::reserve();
        let refused = reqwest::get(format!("http://{}", closed.address())).await.unwrap_err();
        let refused = refused.with_url("http://metadata.google.internal/".parse().unwrap());
        let error = CredentialsError::from_source(true, refused);

        let auth = Auth::new(credentials::anonymous::Builder::new().build());
        assert_eq!(auth.judge(&error).failure(), Failure::Rejected);
        auth.headers().await.unwrap();
        assert_eq!(auth.judge(&error).failure(), Failure::NotApplied);
    }
}
