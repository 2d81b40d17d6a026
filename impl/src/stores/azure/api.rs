//! Sends one signed request, and works out what its reply means.

use http::header::CONTENT_LENGTH;
use http::request::Builder;
use http::{Method, Request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::RequestBuilder;
use serde::Deserialize;

use super::AzureStore;
use crate::store::{Bytes, Failure, StoreError, Version};
use crate::stores::credentials::Attempt;
use crate::stores::errors::{Action, explain};
use crate::stores::http::{Reply, client, describe, failure_of};

const API_VERSION: &str = "2023-11-03";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Complaint {
    message: String,
}

impl AzureStore {
    /// A request for the blob of `key` or, given none, for the container.
    pub(super) fn request(
        &self,
        method: Method,
        key: Option<&str>,
        query: &[(&str, &str)],
    ) -> Builder {
        let (mut url, object) = (self.endpoint.clone(), key.map(|key| self.folder.object(key)));
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty()
                .push(&self.folder.bucket)
                .extend(object.iter().flat_map(|it| it.split('/')));
        }
        // A space must not become `+`, which the server and the signer would read differently.
        let pairs = query.iter().filter(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = pairs
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
            .collect();
        url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());
        Request::builder().method(method).uri(url.as_str()).header("x-ms-version", API_VERSION)
    }

    /// Sends a request, and once more if it found no container and this store may create one.
    pub(super) async fn send(
        &self,
        action: Action<'_>,
        request: impl Fn() -> Builder,
        body: Bytes,
    ) -> Result<Reply, StoreError> {
        let send = || self.auth.credentials.send(|| self.attempt(action, request(), body.clone()));
        let reply = send().await?;
        if !self.create_container || code(&reply) != "ContainerNotFound" {
            return Ok(reply);
        }
        Box::pin(self.create(Action { verb: "create the container for", ..action })).await?;
        send().await
    }

    async fn create(&self, action: Action<'_>) -> Result<(), StoreError> {
        let request = || self.request(Method::PUT, None, &[("restype", "container")]);
        let attempt = || self.attempt(action, request().header(CONTENT_LENGTH, 0), Bytes::new());
        match self.auth.credentials.send(attempt).await? {
            reply if reply.status == 201 || code(&reply) == "ContainerAlreadyExists" => Ok(()),
            reply => Err(failed(action, &reply)),
        }
    }

    async fn attempt(&self, action: Action<'_>, request: Builder, body: Bytes) -> Attempt<Reply> {
        let request = match self.signed(request, body).await {
            Ok(request) => request,
            Err(error) => return Attempt::without_credentials(action.met(error)),
        };
        match client::exchange(action, request).await {
            Ok(reply) if denies_credentials(&reply) => Attempt::Denied(failed(action, &reply)),
            Ok(reply) => Attempt::Answered(reply),
            Err(error) => Attempt::Unanswered(error),
        }
    }

    async fn signed(&self, request: Builder, body: Bytes) -> Result<RequestBuilder, StoreError> {
        let request =
            request.body(()).map_err(|it| StoreError::new(Failure::Rejected, explain(&it)));
        let (mut head, ()) = request?.into_parts();
        self.auth.sign(&mut head).await?;
        Ok(self.client.request(head.method, head.uri.to_string()).headers(head.headers).body(body))
    }
}

pub(super) fn code(reply: &Reply) -> &str {
    reply.header("x-ms-error-code").unwrap_or_default()
}

fn denies_credentials(reply: &Reply) -> bool {
    reply.status == 401
        || matches!(code(reply), "AuthenticationFailed" | "InvalidAuthenticationInfo")
}

/// The condition did not hold. Any other 404, 409 or 412 is about something else, such as a blob lease.
pub(super) fn is_refusal(reply: &Reply) -> bool {
    matches!(code(reply), "ConditionNotMet" | "BlobAlreadyExists" | "BlobNotFound")
}

pub(super) fn success(action: Action<'_>, reply: Reply, status: u16) -> Result<Reply, StoreError> {
    if reply.status == status { Ok(reply) } else { Err(failed(action, &reply)) }
}

pub(super) fn version(action: Action<'_>, reply: &Reply) -> Result<Version, StoreError> {
    reply.header("etag").map(Version::new).ok_or_else(|| action.malformed())
}

fn failed(action: Action<'_>, reply: &Reply) -> StoreError {
    let (status, code) = (reply.status, code(reply));
    let lasts =
        code.starts_with("BlobImmutable") || matches!(code, "BlobArchived" | "InvalidBlobType");
    let advice = match status {
        _ if denies_credentials(reply) => "; the credentials are wrong or have expired",
        403 => {
            "; this needs the account's key, a SAS with the permissions rwdl, or the role Storage Blob Data Contributor"
        }
        _ if code == "ContainerNotFound" => {
            "; create the container, or add create_container=true to the URL"
        }
        404 => "; check the endpoint and the account",
        _ => "",
    };
    let complaint = quick_xml::de::from_reader::<_, Complaint>(&*reply.body).ok();
    // Its later lines are a request's id and time.
    let message = complaint.as_ref().and_then(|it| it.message.lines().next());
    let failure = if lasts { Failure::Rejected } else { failure_of(status) };
    action.failed(failure, describe(status, code, message) + advice)
}
