//! Finds the cluster, and sends it requests.

use std::env;

use http::header::CONTENT_TYPE;
use http::{Method, Request, Response};
use kube::client::{AuthError, Body};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use serde_json::Value;

use crate::store::{Failure, StoreError};
use crate::stores::cached::Fetched;
use crate::stores::credentials::{Attempt, Credentials};
use crate::stores::errors::{causes, explain, failure_of_transport, quote};
use crate::stores::http::endpoint;
use crate::stores::tls;
use crate::stores::url::{OpenError, Options};

pub(super) const OPTIONS: [&str; 3] = ["context", "endpoint", "kubeconfig"];

/// Where the cluster's address and the credentials come from.
#[derive(Clone)]
pub(super) enum Origin {
    /// A server that needs no credentials, such as `kubectl proxy`.
    Endpoint(String),
    /// The file that is named or else the usual ones, and the context that is named or else the current one.
    Kubeconfig {
        path: Option<String>,
        context: Option<String>,
    },
    Pod,
}

pub(super) struct Cluster {
    origin: Origin,
    /// It is built anew if it is denied, which reads a token that has been rotated.
    client: Credentials<Client>,
}

impl Origin {
    /// A kubeconfig that is broken is an error. To go on to the pod's account could mean another cluster.
    pub(super) fn of(options: &Options) -> Result<Self, OpenError> {
        let [context, server, path] = OPTIONS.map(|name| options.get(name).map(str::to_owned));
        let is_named = context.is_some() || path.is_some();
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_file = is_set("KUBECONFIG")
            || env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        match server {
            Some(_) if is_named => {
                Err(OpenError::new("give either an `endpoint`, or a `kubeconfig` and a `context`"))
            }
            Some(server) => Ok(Self::Endpoint(endpoint("endpoint", &server)?.into())),
            None if is_named || has_file => Ok(Self::Kubeconfig { path, context }),
            None if is_set("KUBERNETES_SERVICE_HOST") => Ok(Self::Pod),
            None => Err(OpenError::new(
                "found no cluster: this is no pod, KUBECONFIG is not set, and there is no ~/.kube/config",
            )),
        }
    }

    /// Reads files, and makes no request.
    pub(super) async fn load(&self) -> Result<Config, String> {
        let mut config = match self {
            Self::Endpoint(url) => Config::new(url.parse().map_err(|error| explain(&error))?),
            Self::Kubeconfig { path, context } => {
                let file = path.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
                let chosen = KubeConfigOptions { context: context.clone(), ..Default::default() };
                let config = Config::from_custom_kubeconfig(file.map_err(unusable)?, &chosen).await;
                config.map_err(unusable)?
            }
            Self::Pod => Config::incluster()
                .map_err(|error| format!("cannot use the pod's account: {}", explain(&error)))?,
        };
        config.default_retry = false;
        Ok(config)
    }

    async fn connect(self) -> Result<Fetched<Client>, StoreError> {
        let rejected = |why| StoreError::new(Failure::Rejected, why);
        let config = self.load().await.map_err(rejected)?;
        tls::install_provider();
        // This runs a credential plugin, if the kubeconfig has one.
        let built = tokio::task::spawn_blocking(|| Client::try_from(config)).await;
        let client =
            built.map_err(|error| StoreError::new(Failure::NotApplied, explain(&error)))?;
        Ok(Fetched {
            value: client.map_err(|error| rejected(describe(&error)))?,
            refresh_after: None,
        })
    }
}

impl Cluster {
    pub(super) fn new(origin: Origin) -> Self {
        Self { origin, client: Credentials::new("Kubernetes") }
    }

    /// Returns once the reply has begun. Any reply is `Ok`, unless it denies the credentials.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response<Body>, StoreError> {
        self.client.send(|| self.attempt(method.clone(), path, body)).await
    }

    async fn attempt(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Attempt<Response<Body>> {
        let denied = |why: String| Attempt::Denied(StoreError::new(Failure::Rejected, why));
        let client = match self.client.get(|| self.origin.clone().connect()).await {
            Ok(client) => client,
            Err(error) => return Attempt::without_credentials(error),
        };
        let head =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
        let request = match head
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes().into())
        {
            Ok(request) => request,
            Err(error) => {
                return Attempt::Unanswered(StoreError::new(Failure::Rejected, explain(&error)));
            }
        };
        match client.send(request).await {
            Ok(reply) if reply.status() == 401 => {
                denied("the credentials are missing, wrong or expired (HTTP 401)".to_owned())
            }
            Ok(reply) => Attempt::Answered(reply),
            Err(error) => {
                let cause = describe(&error);
                // The client's task ends with the runtime that made it, and then sends nothing more.
                if causes(&error).any(|it| it.is::<AuthError>()) || cause.contains("worker closed")
                {
                    return denied(cause);
                }
                let mut http = causes(&error)
                    .filter_map(|it| it.downcast_ref::<hyper_util::client::legacy::Error>());
                let failure = failure_of_transport(http.any(|it| it.is_connect()), &cause);
                Attempt::Unanswered(StoreError::new(failure, cause))
            }
        }
    }
}

/// A parser's error quotes the lines around it, which may hold a token.
fn unusable(error: KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(_) => {
            "the kubeconfig is not valid; see `kubectl config view`".to_owned()
        }
        error => format!("cannot use the kubeconfig: {}", quote(&error.to_string())),
    }
}

/// So may a plugin's output.
fn describe(error: &kube::Error) -> String {
    match causes(error).find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            quote(&format!("{cmd} failed: {}", String::from_utf8_lossy(&out.stderr)))
        }
        Some(AuthError::AuthExecParse(_)) => "the credential plugin gave no credentials".to_owned(),
        _ => explain(std::error::Error::source(error).unwrap_or(error)),
    }
}
