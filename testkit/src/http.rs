//! HTTP/1.1 with whole messages in memory, for the proxy and the fake.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::listener::Listener;

pub(crate) type Request = hyper::Request<Bytes>;
pub(crate) type Response = hyper::Response<Bytes>;

/// A web server on loopback that gives one answer to everything.
#[derive(Debug)]
pub struct FakeServer(Listener);

impl FakeServer {
    /// Starts it, on a thread of its own.
    pub fn answering(status: u16, body: &'static str) -> Self {
        Self(Listener::start(move |mut client| async move {
            let answer = |_| std::future::ready(Ok(response(status, "text/plain", body)));
            serve(&mut client, answer).await.ok();
        }))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }
}

/// Answers requests until the client leaves. An error from `answer` ends the connection unanswered.
pub(crate) async fn serve<F>(
    stream: &mut TcpStream,
    answer: impl Fn(Request) -> F,
) -> hyper::Result<()>
where
    F: Future<Output = io::Result<Response>>,
{
    let answer = &answer;
    let service = service_fn(|request: hyper::Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, collect(body).await?);
        io::Result::Ok(answer(request).await?.map(Full::new))
    });
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
}

pub(crate) async fn collect(body: Incoming) -> io::Result<Bytes> {
    Ok(body.collect().await.map_err(io::Error::other)?.to_bytes())
}

pub(crate) fn response(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response {
    let head = hyper::Response::builder().status(status).header(CONTENT_TYPE, content_type);
    head.body(body.into()).expect("a valid status")
}

pub(crate) fn json_response(status: u16, body: &Value) -> Response {
    response(status, "application/json", body.to_string())
}

/// An error as the JSON API of Google Cloud Storage words it.
pub(crate) fn gcs_error(status: u16, reason: &str, message: &str) -> Response {
    let errors = [json!({ "domain": "global", "reason": reason, "message": message })];
    let error = json!({ "code": status, "message": message, "errors": errors });
    json_response(status, &json!({ "error": error }))
}
