//! Relays one HTTP/1.1 connection, request by request.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::{Fault, Plan, reset};
use crate::http::{Request, Response, collect, gcs_error, response, serve};

/// Whose wording an injected error has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// The XML of Amazon S3.
    S3,
    /// The JSON of Google Cloud Storage.
    Gcs,
}

impl Vendor {
    fn error(self, status: u16) -> Response {
        const MESSAGE: &str = "Injected by the fault proxy.";
        let (code, reason) = match status {
            400 => ("ExpiredToken", "invalid"),
            401 => ("Unauthorized", "authError"),
            403 => ("AccessDenied", "forbidden"),
            404 => ("NoSuchKey", "notFound"),
            409 => ("ConditionalRequestConflict", "conflict"),
            429 => ("TooManyRequests", "rateLimitExceeded"),
            501 => ("NotImplemented", "notImplemented"),
            503 => ("SlowDown", "backendError"),
            _ => ("InternalError", "internalError"),
        };
        match self {
            Self::S3 => {
                let xml = format!("<Error><Code>{code}</Code><Message>{MESSAGE}</Message></Error>");
                response(status, "application/xml", xml)
            }
            Self::Gcs => gcs_error(status, reason, MESSAGE),
        }
    }
}

/// The least time between two writes to one path.
pub(super) struct WriteLimit {
    interval: Duration,
    passed: Mutex<HashMap<String, Instant>>,
}

impl WriteLimit {
    pub(super) fn new(interval: Duration) -> Self {
        Self { interval, passed: Mutex::default() }
    }

    fn admits(&self, request: &Request) -> bool {
        if self.interval.is_zero() || !matches!(request.method().as_str(), "PUT" | "DELETE") {
            return true;
        }
        let mut passed = self.passed.lock().expect("no panic under the lock");
        passed.retain(|_, at| at.elapsed() < self.interval);
        let path = request.uri().path();
        !passed.contains_key(path) && passed.insert(path.to_owned(), Instant::now()).is_none()
    }
}

pub(super) async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    vendor: Vendor,
    plan: Arc<Plan>,
    limit: Arc<WriteLimit>,
) {
    let answer = |request: Request| {
        let line = format!("{} {}", request.method(), request.uri());
        let fault = plan.draw(&[line.as_bytes(), request.body()].concat());
        let fault = fault.or_else(|| (!limit.admits(&request)).then_some(Fault::Status(429)));
        async move {
            if fault == Some(Fault::DropRequest) {
                return std::future::pending().await;
            }
            // A task of its own, since a request on its way outlives the client's connection.
            tokio::spawn(suffer(fault, request, server, vendor)).await?
        }
    };
    let clean = tokio::select! {
        outcome = serve(&mut client, answer) => outcome.is_ok(),
        () = plan.cut() => false,
    };
    if !clean {
        reset(client);
    }
}

async fn suffer(
    fault: Option<Fault>,
    request: Request,
    server: SocketAddr,
    vendor: Vendor,
) -> io::Result<Response> {
    match fault {
        Some(Fault::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::Status(status)) => return Ok(vendor.error(status)),
        Some(Fault::Stall(delay)) => sleep(delay).await,
        _ => {}
    }
    let reply = forward(request, server).await?;
    match fault {
        Some(Fault::DropReply) => return Err(io::ErrorKind::ConnectionReset.into()),
        Some(Fault::StatusAfter(status)) => return Ok(vendor.error(status)),
        Some(Fault::StallReply(delay)) => sleep(delay).await,
        _ => {}
    }
    Ok(reply)
}

/// Headers pass unchanged, `Host` included, so signatures still hold.
async fn forward(request: Request, server: SocketAddr) -> io::Result<Response> {
    let stream = TcpStream::connect(server).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    let reply = sender.send_request(request.map(Full::new)).await.map_err(io::Error::other)?;
    let (head, body) = reply.into_parts();
    Ok(Response::from_parts(head, collect(body).await?))
}
