//! Sends requests to the JSON gateway of one member, and moves on to the next if that one fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::Response;
use http::header::AUTHORIZATION;
use reqwest::{Body, Client};
use serde_json::{Value, json};

use crate::store::{Failure, StoreError};
use crate::stores::cached::Fetched;
use crate::stores::credentials::{Attempt, Credentials};
use crate::stores::http::{Reply, client, describe, failure_of};
use crate::stores::tls::{self, Certificates, Proof};
use crate::stores::url::{OpenError, StoreUrl, host_and_port};

const DEFAULT_PORT: u16 = 2379;

/// etcd's words for a token that a new login would replace.
const STALE_TOKEN: [&str; 3] =
    ["invalid auth token", "revision of auth store is old", "user name is empty"];

pub(super) struct Cluster {
    members: Arc<Members>,
    /// The user's name and password, as the body of a login.
    login: Option<Value>,
    token: Credentials<String>,
}

struct Members {
    client: Client,
    /// Never empty.
    urls: Vec<String>,
    current: AtomicUsize,
}

/// A request to one member. Unless that is found to work, later requests go to the next.
struct Turn<'a> {
    members: &'a Members,
    index: usize,
    works: bool,
}

impl Cluster {
    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let is_tls = url.scheme == "etcds";
        let options = url.options(if is_tls { &tls::OPTIONS } else { &[] })?;
        let member = |server: &str| {
            let (_, port) = host_and_port(server).filter(|(host, _)| !host.is_empty())?;
            let port = if port.is_some() { String::new() } else { format!(":{DEFAULT_PORT}") };
            let url = format!("{}://{server}{port}/v3", if is_tls { "https" } else { "http" });
            url.parse::<reqwest::Url>().is_ok().then_some(url)
        };
        let urls = url.host.split(',').map(member).collect::<Option<_>>().ok_or_else(|| {
            OpenError::new("an etcd member is HOST or HOST:PORT, with a port up to 65535")
        })?;
        let files = Certificates::read(tls::OPTIONS, |name| options.get(name))?;
        let tls = files.config(if is_tls { Proof::Name } else { Proof::Nothing })?;
        let client = client::build(client::builder().no_proxy().tls_backend_preconfigured(tls))?;
        Ok(Self {
            members: Arc::new(Members { client, urls, current: AtomicUsize::new(0) }),
            login: url
                .login()?
                .map(|(name, password)| json!({ "name": name, "password": password })),
            token: Credentials::new("etcd"),
        })
    }

    pub(super) async fn call(&self, method: &str, request: &Value) -> Result<Value, StoreError> {
        decode(self.begin(method, request).await?).await
    }

    /// Returns once a reply that reports success has begun.
    pub(super) async fn begin(
        &self,
        method: &str,
        request: &Value,
    ) -> Result<Response<Body>, StoreError> {
        let Some(login) = &self.login else {
            return self.members.post(method, request, None).await;
        };
        let attempt = async || {
            let fetch = || log_in(Arc::clone(&self.members), login.clone());
            let token = match self.token.get(fetch).await {
                Ok(token) => token,
                Err(error) => return Attempt::without_credentials(error),
            };
            match self.members.post(method, request, Some(&token)).await {
                Ok(response) => Attempt::Answered(response),
                Err(error) if STALE_TOKEN.iter().any(|it| error.to_string().contains(it)) => {
                    Attempt::Denied(error)
                }
                Err(error) => Attempt::Unanswered(error),
            }
        };
        self.token.send(attempt).await
    }
}

impl Members {
    /// Another member is asked only if the request certainly did not reach, or was turned away by, this one.
    async fn post(
        &self,
        method: &str,
        request: &Value,
        token: Option<&str>,
    ) -> Result<Response<Body>, StoreError> {
        let first = self.current.load(Ordering::Relaxed);
        let mut order = (first..self.urls.len()).chain(0..first).peekable();
        loop {
            let index = order.next().unwrap_or(first);
            let mut turn = Turn { members: self, index, works: false };
            // A member that is cut off from its leader then says so, and does not wait.
            let mut post = (self.client.post(format!("{}/{method}", self.urls[index])))
                .header("grpc-metadata-hasleader", "true")
                .body(request.to_string());
            if let Some(token) = token.filter(|token| !token.is_empty()) {
                post = post.header(AUTHORIZATION, token);
            }
            let error = match client::begin(post).await {
                Ok(response) if response.status() == 200 => {
                    turn.works = true;
                    return Ok(response);
                }
                Ok(response) => failed(&client::finish(response).await?),
                Err(error) => error,
            };
            turn.works = error.failure() == Failure::Rejected;
            if error.failure() != Failure::NotApplied || order.peek().is_none() {
                return Err(error);
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.works {
            let (Members { current, urls, .. }, index) = (self.members, self.index);
            let next = (index + 1) % urls.len();
            let _ = current.compare_exchange(index, next, Ordering::Relaxed, Ordering::Relaxed);
        }
    }
}

/// Where authentication is off, the token is empty.
async fn log_in(members: Arc<Members>, login: Value) -> Result<Fetched<String>, StoreError> {
    let reply = async { decode(members.post("auth/authenticate", &login, None).await?).await };
    let value = match reply.await {
        Ok(reply) => reply["token"].as_str().unwrap_or_default().to_owned(),
        Err(error) if error.to_string().contains("authentication is not enabled") => String::new(),
        Err(error) if error.failure() == Failure::Rejected => return Err(error),
        Err(error) => return Err(StoreError::new(Failure::NotApplied, error.to_string())),
    };
    Ok(Fetched { value, refresh_after: None })
}

/// Every reply of etcd's has a header, and a field that is false or empty is left out of it.
async fn decode(response: Response<Body>) -> Result<Value, StoreError> {
    let reply = client::finish(response).await?.json();
    let stranger =
        || StoreError::new(Failure::Unknown, "the reply is not etcd's; check the address");
    reply["header"].is_object().then_some(reply).ok_or_else(stranger)
}

fn failed(reply: &Reply) -> StoreError {
    let json = reply.json();
    let message = json["message"].as_str().or(json["error"]["message"].as_str());
    let (failure, advice) = match message.unwrap_or_default() {
        "etcdserver: no leader" => (Failure::NotApplied, ""),
        // The write that first goes over the quota is applied, and gets this error too.
        words if words.contains("database space exceeded") => {
            (Failure::Unknown, "; compact and defragment it, and disarm the alarm")
        }
        words if words.contains("user name is empty") => {
            (Failure::Rejected, "; put a user in the URL")
        }
        _ if reply.status == 404 => {
            (Failure::Rejected, "; check the address, and that enable-grpc-gateway is on")
        }
        _ => (failure_of(reply.status), ""),
    };
    let text = String::from_utf8_lossy(&reply.body);
    StoreError::new(failure, describe(reply.status, "", message.or(Some(&text))) + advice)
}
