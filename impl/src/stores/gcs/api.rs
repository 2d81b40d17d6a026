//! Sends one request to the JSON API, and works out what its reply means.

use std::fmt::Display;

use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::GcsStore;
use crate::store::{Bytes, Failure, Store, StoreError, Version};
use crate::stores::bucket::{check_size, explain, failure_of, quote};

impl GcsStore {
    /// A request for `resource` of the bucket. Every `POST` is an upload.
    pub(super) fn request(&self, method: Method, resource: &[&str]) -> RequestBuilder {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend((method == Method::POST).then_some("upload"));
            path.extend(["storage", "v1", "b", &self.folder.bucket]).extend(resource);
        }
        self.client.request(method, url)
    }
}

/// One request, as its errors describe it.
pub(super) struct Call<'a> {
    store: &'a GcsStore,
    verb: &'static str,
    key: &'a str,
    needs: &'static str,
}

pub(super) struct Reply {
    status: u16,
    pub(super) generation: Option<String>,
    pub(super) body: Bytes,
}

impl<'a> Call<'a> {
    /// `needs` names the permissions that the request needs.
    pub(super) fn new(
        store: &'a GcsStore,
        verb: &'static str,
        key: &'a str,
        needs: &'static str,
    ) -> Self {
        Self { store, verb, key, needs }
    }

    /// Any reply at all is `Ok`.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Reply, StoreError> {
        let broken = |error: reqwest::Error| {
            let failure = if error.is_connect() { Failure::NotApplied } else { Failure::Unknown };
            self.error(failure, explain(&error.without_url()))
        };
        let headers = self.store.auth.headers().await.map_err(|error| {
            self.error(error.failure(), format!("cannot use the Google credentials: {error}"))
        })?;
        let mut response = request.headers(headers).send().await.map_err(broken)?;
        let generation = response.headers().get("x-goog-generation");
        let generation = generation.and_then(|value| value.to_str().ok()).map(str::to_owned);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            check_size(body.len() + chunk.len(), || self.store.locate(self.key))?;
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status: response.status().as_u16(), generation, body: body.into() })
    }

    pub(super) fn success(&self, reply: Reply) -> Result<Reply, StoreError> {
        let status = reply.status;
        if matches!(status, 200 | 204) {
            return Ok(reply);
        }
        let (reason, message) = reply.complaint();
        let (failure, advice) = match status {
            403 if reason.to_ascii_lowercase().ends_with("ratelimitexceeded") => {
                (Failure::NotApplied, String::new())
            }
            401 => (Failure::Rejected, "; the credentials are missing or wrong".into()),
            403 => (Failure::Rejected, format!("; this needs {}", self.needs)),
            _ => (failure_of(status), String::new()),
        };
        let code = quote(&format!("HTTP {status} {reason}"));
        Err(self.error(failure, format!("{} ({code}){advice}", quote(&message))))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, reply: Reply) -> Result<T, StoreError> {
        serde_json::from_slice(&self.success(reply)?.body).map_err(|error| {
            self.error(Failure::Unknown, format!("the reply is not the API's: {}", explain(&error)))
        })
    }

    pub(super) fn version(&self, generation: Option<&str>) -> Result<Version, StoreError> {
        let version = generation.map(Version::new).filter(|v| super::generation(v).is_some());
        version.ok_or_else(|| self.error(Failure::Unknown, "the reply has no generation"))
    }

    fn error(&self, failure: Failure, cause: impl Display) -> StoreError {
        let place = self.store.locate(self.key);
        StoreError::new(failure, format!("cannot {} {place}: {cause}", self.verb))
    }
}

impl Reply {
    /// The generation did not match. An organisation's policy is the other source of 412.
    pub(super) fn is_refusal(&self) -> bool {
        self.status == 412 && self.complaint().0 != "orgPolicyConstraintFailed"
    }

    /// Only the message tells a missing object from a missing bucket. Should its words change,
    /// the write that follows the read still finds the bucket missing.
    pub(super) fn finds_no_object(&self) -> bool {
        self.status == 404 && !self.complaint().1.starts_with("The specified bucket does not exist")
    }

    /// An error's reason and message. A download's errors are plain text, with no reason.
    fn complaint(&self) -> (String, String) {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let reason = json["error"]["errors"][0]["reason"].as_str().unwrap_or_default();
        let message = json["error"]["message"].as_str().map(str::to_owned);
        (reason.to_owned(), message.unwrap_or_else(|| String::from_utf8_lossy(&self.body).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, reason: &str) -> Reply {
        let body = serde_json::json!({ "error": { "errors": [{ "reason": reason }] } });
        Reply { status, generation: None, body: body.to_string().into() }
    }

    #[test]
    fn a_policy_that_forbids_a_write_is_not_a_lost_race() {
        assert!(reply(412, "conditionNotMet").is_refusal());
        assert!(!reply(412, "orgPolicyConstraintFailed").is_refusal());
    }
}
