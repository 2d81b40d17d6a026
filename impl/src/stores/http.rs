//! What the stores that speak HTTP share: addresses, bounded replies and the meaning of a status.

use std::error::Error;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use serde_json::Value;
use url::Url;

use super::OpenError;
use super::errors::{explain, quote};
use crate::store::{Bytes, Failure, MAX_BODY, StoreError};

/// A whole reply.
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Reply {
    /// Keeps one byte more than `limit` at most. The client then sees a damaged record, which `repair`
    /// can replace.
    pub(super) async fn receive<B: BodyExt<Data = Bytes> + Unpin>(
        response: Response<B>,
        limit: usize,
    ) -> Result<Self, B::Error> {
        let (head, body) = response.into_parts();
        let (mut chunks, mut body) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await?
            && append(&mut body, &chunk, limit)
        {}
        Ok(Self { status: head.status.as_u16(), headers: head.headers, body: body.into() })
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Its body, or `null` if that is not JSON.
    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// An error in the server's own words, with its status and the server's `code` for it.
pub(super) fn describe(status: u16, code: &str, message: Option<&str>) -> String {
    let message = message.map_or_else(|| "the request failed".to_owned(), quote);
    format!("{message} ({})", quote(&format!("HTTP {status} {code}")))
}

/// The values of an endless body that has one on each line. Its end is an error.
pub(super) fn json_lines<B>(body: B) -> impl Stream<Item = Result<Value, StoreError>>
where
    B: BodyExt<Data = Bytes, Error: Error + 'static> + Unpin,
{
    let broken = |why: String| StoreError::new(Failure::Unknown, why);
    let chunks = body.into_data_stream().map_err(move |error| broken(explain(&error)));
    let mut unfinished = Vec::new();
    let lines = chunks.map(move |chunk| {
        let mut values = Vec::new();
        for part in chunk?.split_inclusive(|byte| *byte == b'\n') {
            if !append(&mut unfinished, part, MAX_BODY) {
                return Err(broken("an event is too long".to_owned()));
            }
            if part.ends_with(b"\n") {
                values.extend(serde_json::from_slice(&std::mem::take(&mut unfinished)).map(Ok));
            }
        }
        Ok(stream::iter(values))
    });
    lines.try_flatten().chain(stream::iter([Err(broken("the watch has ended".to_owned()))]))
}

/// Parses the address of a server, which was given in the option or variable `source`.
pub(super) fn endpoint(source: &str, text: &str) -> Result<Url, OpenError> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
    };
    Url::parse(text).ok().filter(plain).ok_or_else(|| {
        OpenError::new(format!("`{source}` must be http://host:port or https://host:port"))
    })
}

/// Adds `chunk` to a `body` that is being downloaded, and returns whether there is room for more.
pub(super) fn append(body: &mut Vec<u8>, chunk: &[u8], limit: usize) -> bool {
    let room = (limit + 1).saturating_sub(body.len());
    body.extend_from_slice(&chunk[..chunk.len().min(room)]);
    body.len() <= limit
}

/// What an error's HTTP status alone says about the request.
pub(super) fn failure_of(status: u16) -> Failure {
    match status {
        307 | 409 | 429 => Failure::NotApplied,
        // Either side gave up on a request that was under way.
        408 | 499 => Failure::Unknown,
        300..=499 | 501 => Failure::Rejected,
        // 503 too: a gateway sends it for a lost reply, and MinIO for a write short of its quorum.
        _ => Failure::Unknown,
    }
}

/// For the stores that have no SDK between them and their server.
#[cfg(any(feature = "azure", feature = "etcd", feature = "gcs"))]
pub(super) mod client {
    use std::time::Duration;

    use reqwest::{Body, Client, ClientBuilder, RequestBuilder, redirect, retry};

    use super::{Reply, Response};
    use crate::store::{MAX_BODY, StoreError};
    use crate::stores::errors::{Action, explain, failure_of_transport};
    use crate::stores::{OpenError, tls};

    pub(in crate::stores) fn builder() -> ClientBuilder {
        Client::builder().connect_timeout(Duration::from_secs(5))
    }

    /// A client that never sends a request twice.
    pub(in crate::stores) fn build(builder: ClientBuilder) -> Result<Client, OpenError> {
        tls::install_provider();
        let client = builder.retry(retry::never()).redirect(redirect::Policy::none()).build();
        client.map_err(|error| {
            OpenError::new(format!("cannot make an HTTP client: {}", explain(&error)))
        })
    }

    /// Sends `request`, and returns once the reply has begun.
    pub(in crate::stores) async fn begin(
        request: RequestBuilder,
    ) -> Result<Response<Body>, StoreError> {
        request.send().await.map(Response::from).map_err(broken)
    }

    pub(in crate::stores) async fn finish(response: Response<Body>) -> Result<Reply, StoreError> {
        Reply::receive(response, MAX_BODY).await.map_err(broken)
    }

    pub(in crate::stores) async fn exchange(
        action: Action<'_>,
        request: RequestBuilder,
    ) -> Result<Reply, StoreError> {
        let reply = async { finish(begin(request).await?).await };
        reply.await.map_err(|error| action.met(error))
    }

    /// The URL is left out, since it may hold a signature.
    fn broken(error: reqwest::Error) -> StoreError {
        let (connecting, cause) = (error.is_connect(), explain(&error.without_url()));
        StoreError::new(failure_of_transport(connecting, &cause), cause)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use http_body_util::Full;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_whole_lines_are_values_and_the_end_is_an_error() {
        let body = Full::new(Bytes::from("{\"a\":1}\r\n\n[2]\n{\"cut\":"));
        let lines: Vec<_> = json_lines(body).map(Result::ok).collect().now_or_never().unwrap();
        assert_eq!(lines, [Some(json!({ "a": 1 })), Some(json!([2])), None]);
    }
}
