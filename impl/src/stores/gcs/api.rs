//! Sends one request to the JSON API, and works out what its reply means.

use std::fmt::Display;

use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;

use super::GcsStore;
use crate::store::{Failure, Page, Store, StoreError, Version};
use crate::stores::credentials::Attempt;
use crate::stores::errors::{Action, explain};
use crate::stores::http::{Reply, client, describe, failure_of};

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

    /// Any reply is `Ok`, unless it denies the credentials.
    pub(super) async fn send(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Reply, StoreError> {
        self.store.auth.credentials.send(|| self.attempt(request())).await
    }

    async fn attempt(&self, request: RequestBuilder) -> Attempt<Reply> {
        let unusable = |error: StoreError| {
            self.error(error.failure(), format!("cannot use the Google credentials: {error}"))
        };
        let headers = match self.store.auth.headers().await.map_err(unusable) {
            Ok(headers) => headers,
            Err(error) => return Attempt::without_credentials(error),
        };
        match client::exchange(self.action(), request.headers(headers)).await {
            Ok(reply) if reply.status == 401 => Attempt::Denied(self.failed(&reply)),
            Ok(reply) => Attempt::Answered(reply),
            Err(error) => Attempt::Unanswered(error),
        }
    }

    fn action(&self) -> Action<'_> {
        Action { store: self.store, verb: self.verb, key: self.key }
    }

    pub(super) fn success(&self, reply: Reply) -> Result<Reply, StoreError> {
        if matches!(reply.status, 200 | 204) { Ok(reply) } else { Err(self.failed(&reply)) }
    }

    /// Whether `reply` shows that the object is absent.
    ///
    /// A missing bucket, a wrong endpoint and a proxy all answer 404 too. Google's own words settle
    /// it. Emulators use others, and then only a listing without the object is believed.
    pub(super) async fn finds_no_object(&self, reply: &Reply) -> Result<bool, StoreError> {
        if reply.status != 404 {
            return Ok(false);
        }
        if complaint(reply).1.starts_with("No such object") {
            return Ok(true);
        }
        match self.store.list(self.key, None).await {
            // A name is listed before all that begin with it, though a page may be empty.
            Ok(Page { keys, next })
                if keys.first().map_or(next.is_none(), |key| key != self.key) =>
            {
                Ok(true)
            }
            Ok(_) => Err(self.error(Failure::NotApplied, "the server lists it, but answers 404")),
            Err(error) if error.failure() == Failure::Rejected => Err(self.failed(reply)),
            Err(error) => Err(error),
        }
    }

    fn failed(&self, reply: &Reply) -> StoreError {
        let status = reply.status;
        let (reason, message) = complaint(reply);
        let (failure, advice) = match status {
            403 if reason.to_ascii_lowercase().ends_with("ratelimitexceeded") => {
                (Failure::NotApplied, String::new())
            }
            401 => (Failure::Rejected, "; the credentials are missing or wrong".into()),
            403 => (Failure::Rejected, format!("; this needs {}", self.needs)),
            404 => (
                Failure::Rejected,
                "; check the bucket, and that the endpoint does not end in /storage/v1".into(),
            ),
            _ => (failure_of(status), String::new()),
        };
        self.error(failure, describe(status, &reason, Some(&message)) + &advice)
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
        self.action().failed(failure, cause)
    }
}

/// The generation did not match. An organisation's policy is the other source of 412.
pub(super) fn is_refusal(reply: &Reply) -> bool {
    reply.status == 412 && complaint(reply).0 != "orgPolicyConstraintFailed"
}

/// An error's reason and message. A download's errors are plain text, with no reason.
fn complaint(reply: &Reply) -> (String, String) {
    let json = reply.json();
    let reason = json["error"]["errors"][0]["reason"].as_str().unwrap_or_default();
    let message = json["error"]["message"].as_str().map(str::to_owned);
    (reason.to_owned(), message.unwrap_or_else(|| String::from_utf8_lossy(&reply.body).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(status: u16, reason: &str) -> Reply {
        let body = serde_json::json!({ "error": { "errors": [{ "reason": reason }] } });
        Reply { status, headers: Default::default(), body: body.to_string().into() }
    }

    #[test]
    fn a_policy_that_forbids_a_write_is_not_a_lost_race() {
        assert!(is_refusal(&reply(412, "conditionNotMet")));
        assert!(!is_refusal(&reply(412, "orgPolicyConstraintFailed")));
    }
}
