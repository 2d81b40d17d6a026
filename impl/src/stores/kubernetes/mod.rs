//! A store on Kubernetes: a Lease for each key, with the body in an annotation.

mod cluster;
mod lease;

use std::fmt;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use self::cluster::{Cluster, Origin};
use super::bucket::Folder;
use super::content::is_key;
use super::errors::{Action, as_text, explain};
use super::examine;
use super::feed::{self, Change, Feed, Source};
use super::http::{Reply, describe, failure_of, json_lines};
use super::url::{OpenError, StoreUrl};
use super::watchers::Watchers;
use crate::store::{
    Bytes, Deleted, Failure, Finding, Hints, Limits, Object, Page, Store, StoreError, Version,
    Written, async_trait,
};

/// An object's annotations may total 256 KiB.
const MAX_BODY: usize = 250 << 10;
const PAGE_SIZE: usize = 250;
/// A listing has every Lease whole.
const MAX_REPLY: usize = 2 * MAX_BODY * PAGE_SIZE;

pub(super) struct LeaseStore {
    leases: Arc<Leases>,
    feed: Feed,
    server: String,
}

/// The Leases of one prefix in one namespace.
struct Leases {
    cluster: Cluster,
    folder: Folder,
}

/// A reply of the API server. An error's body is a `Status`.
struct Answer {
    reply: Reply,
    json: Value,
}

impl LeaseStore {
    pub(super) async fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let is_label = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let invalid = || {
            OpenError::new(
                "k8s:// is followed by a namespace, made of letters, digits and `-`; \
                 the cluster comes from the kubeconfig or the pod",
            )
        };
        if url.userinfo.is_some() || !is_label(url.host) {
            return Err(invalid());
        }
        let origin = Origin::of(&url.options(&cluster::OPTIONS)?)?;
        let config = origin.load().await.map_err(OpenError::new)?;
        let namespace =
            if url.host.is_empty() { config.default_namespace.trim() } else { url.host };
        let namespace = Some(namespace).filter(|name| is_label(name)).ok_or_else(invalid)?;
        let folder = Folder::new(&namespace.to_ascii_lowercase(), &url.path()?)?;
        let authority = config.cluster_url.authority().map_or("", |it| it.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let leases = Arc::new(Leases { cluster: Cluster::new(origin), folder });
        Ok(Self { leases, feed: Feed::default(), server })
    }

    /// Sends a request about the Lease of the action's key.
    async fn send(
        &self,
        action: Action<'_>,
        method: Method,
        body: Option<Value>,
    ) -> Result<Answer, StoreError> {
        let name = lease::name(&self.leases.folder.path, action.key);
        let rest = if method == Method::POST { String::new() } else { format!("/{name}") };
        let answer = self.leases.ask(method, &rest, body.as_ref()).await;
        answer.map_err(|error| action.met(error))
    }
}

impl Leases {
    fn path(&self, rest: &str) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases{rest}", self.folder.bucket)
    }

    async fn ask(
        &self,
        method: Method,
        rest: &str,
        body: Option<&Value>,
    ) -> Result<Answer, StoreError> {
        Answer::receive(self.cluster.send(method, &self.path(rest), body).await?).await
    }

    async fn page(&self, size: usize, cursor: Option<&str>) -> Result<Value, StoreError> {
        let cursor = utf8_percent_encode(cursor.unwrap_or_default(), NON_ALPHANUMERIC);
        let selector = lease::selector(&self.folder.path);
        let query = format!("?labelSelector={selector}&limit={size}&continue={cursor}");
        self.ask(Method::GET, &query, None).await?.of_kind("LeaseList")
    }

    /// Every change from now on. A watch with no version to begin at would first send every Lease.
    async fn changes(
        &self,
    ) -> Result<impl Stream<Item = Result<Option<Change>, StoreError>> + use<>, StoreError> {
        let page = self.page(1, None).await?;
        let now = page["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let query = format!(
            "?watch=1&timeoutSeconds=600&labelSelector={}&resourceVersion={}",
            lease::selector(&self.folder.path),
            utf8_percent_encode(now, NON_ALPHANUMERIC)
        );
        let response = self.cluster.send(Method::GET, &self.path(&query), None).await?;
        if response.status() != 200 {
            return Err(Answer::receive(response).await?.error());
        }
        let change = |event: Value| Some((lease::key(&event["object"])?.to_owned(), None));
        Ok(json_lines(response.into_body()).map(move |event| event.map(change)))
    }
}

impl Source for Leases {
    async fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> Result<(), StoreError> {
        feed::relay_all(feed::in_time(self.changes()).await?, watchers, changes).await
    }
}

impl Answer {
    async fn receive(response: http::Response<kube::client::Body>) -> Result<Self, StoreError> {
        let reply = Reply::receive(response, MAX_REPLY).await;
        let reply = reply.map_err(|error| StoreError::new(Failure::Unknown, explain(&error)))?;
        Ok(Self { json: reply.json(), reply })
    }

    /// Any other 404 or 409 is about the namespace, or comes from something that is not Kubernetes.
    fn is_about_lease(&self, reason: &str) -> bool {
        let kind = self.json["details"]["kind"].as_str().unwrap_or_default();
        self.json["reason"] == reason && matches!(kind, "leases" | "Lease")
    }

    fn is_refusal(&self) -> bool {
        ["AlreadyExists", "Conflict", "NotFound"].iter().any(|reason| self.is_about_lease(reason))
    }

    fn of_kind(self, kind: &str) -> Result<Value, StoreError> {
        let is_success = matches!(self.reply.status, 200 | 201) && self.json["kind"] == kind;
        if is_success { Ok(self.json) } else { Err(self.error()) }
    }

    fn error(&self) -> StoreError {
        let reason = self.json["reason"].as_str().unwrap_or_default();
        let cause = describe(self.reply.status, reason, self.json["message"].as_str());
        StoreError::new(failure_of(self.reply.status), cause)
    }

    fn lease(self, action: Action<'_>) -> Result<Value, StoreError> {
        self.of_kind("Lease").map_err(|error| action.met(error))
    }
}

#[async_trait]
impl Store for LeaseStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let action = Action { store: self, verb: "read", key };
        let answer = self.send(action, Method::GET, None).await?;
        if answer.is_about_lease("NotFound") {
            return Ok(None);
        }
        lease::object(&answer.lease(action)?).map(Some).ok_or_else(|| action.malformed())
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        let action = Action { store: self, verb: "write", key };
        let next =
            lease::encode(&self.leases.folder.path, key, as_text(self, key, &body)?, expected);
        let method = if expected.is_some() { Method::PUT } else { Method::POST };
        let answer = self.send(action, method, Some(next)).await?;
        if answer.is_refusal() {
            return Ok(Written::Refused);
        }
        lease::version(&answer.lease(action)?)
            .map(Written::Applied)
            .ok_or_else(|| action.malformed())
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let action = Action { store: self, verb: "delete", key };
        let options = json!({ "preconditions": lease::conditions(expected) });
        match self.send(action, Method::DELETE, Some(options)).await? {
            answer if answer.is_refusal() => Ok(Deleted::Refused),
            answer if answer.json["status"] == "Success" => Ok(Deleted::Applied),
            answer => answer.lease(action).map(|_| Deleted::Applied),
        }
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let action = Action { store: self, verb: "list", key: prefix };
        let page = self.leases.page(PAGE_SIZE, cursor).await;
        let page = page.map_err(|error| action.met(error))?;
        let keys = page["items"].as_array().into_iter().flatten().filter_map(lease::key);
        let keys = keys.filter(|key| key.starts_with(prefix) && is_key(key)).map(str::to_owned);
        let next = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty());
        Ok(Page { keys: keys.collect(), next: next.map(str::to_owned) })
    }

    fn locate(&self, key: &str) -> String {
        let Folder { bucket: namespace, path } = &self.leases.folder;
        match key.ends_with(".json") {
            true => format!("{namespace}/leases/{}", lease::name(path, key)),
            false => format!("{namespace}/leases/{path}{key}"),
        }
    }

    fn server(&self) -> Option<String> {
        Some(self.server.clone())
    }

    fn limits(&self) -> Limits {
        Limits { max_body: MAX_BODY, ..Limits::default() }
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.feed.watch(&self.leases, key, None)
    }

    async fn diagnose(&self) -> Vec<Finding> {
        vec![examine::hints("a watch", self.leases.changes()).await]
    }
}

impl fmt::Debug for LeaseStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LeaseStore").field(&self.locate("")).finish()
    }
}
