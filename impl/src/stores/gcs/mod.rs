//! Google Cloud Storage, through its JSON API. A version is a generation.

mod api;
mod auth;
mod config;
mod diagnose;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use self::api::{Call, is_refusal};
use self::auth::Auth;
use super::bucket::Folder;
use super::errors::check_size;
use crate::store::{
    Bytes, Deleted, Finding, Limits, Object, Page, Store, StoreError, Version, Written, async_trait,
};

/// No line of a JSON text can begin with two dashes, so no record can hold this boundary.
const BOUNDARY: &str = "record";

/// A store in a Google Cloud Storage bucket, with an object for each record, all under one prefix.
#[derive(Clone)]
pub struct GcsStore {
    client: Client,
    auth: Arc<Auth>,
    endpoint: Url,
    folder: Folder,
}

#[derive(Deserialize)]
struct Inserted {
    generation: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    #[serde(default)]
    items: Vec<Item>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    name: String,
}

#[async_trait]
impl Store for GcsStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let call = Call::new(self, "read", key, "storage.objects.get");
        let request = || {
            self.request(Method::GET, &["o", &self.folder.object(key)]).query(&[("alt", "media")])
        };
        let reply = call.send(request).await?;
        if call.finds_no_object(&reply).await? {
            return Ok(None);
        }
        let reply = call.success(reply)?;
        let version = call.version(reply.header("x-goog-generation"))?;
        Ok(Some(Object::new(reply.body, version)))
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        check_size(self, key, &body)?;
        let condition = match expected.map(generation) {
            None => 0,
            Some(Some(generation)) => generation.get(),
            Some(None) => return Ok(Written::Refused),
        };
        let needs = "storage.objects.create, and storage.objects.delete to overwrite";
        let call = Call::new(self, "write", key, needs);
        let request = || {
            self.request(Method::POST, &["o"])
                .query(&[("uploadType", "multipart"), ("fields", "generation")])
                .query(&[("ifGenerationMatch", condition)])
                .header(CONTENT_TYPE, format!("multipart/related; boundary={BOUNDARY}"))
                .body(upload(&self.folder.object(key), &body))
        };
        let reply = call.send(request).await?;
        if is_refusal(&reply) {
            return Ok(Written::Refused);
        }
        let Inserted { generation } = call.parse(reply)?;
        call.version(Some(&generation)).map(Written::Applied)
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let Some(generation) = generation(expected) else { return Ok(Deleted::Refused) };
        let call = Call::new(self, "delete", key, "storage.objects.delete");
        let request = || {
            let request = self.request(Method::DELETE, &["o", &self.folder.object(key)]);
            request.query(&[("ifGenerationMatch", generation)])
        };
        let reply = call.send(request).await?;
        if is_refusal(&reply) || call.finds_no_object(&reply).await? {
            return Ok(Deleted::Refused);
        }
        call.success(reply).map(|_| Deleted::Applied)
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let call = Call::new(self, "list", prefix, "storage.objects.list");
        let request = || {
            self.request(Method::GET, &["o"])
                .query(&[("delimiter", "/"), ("fields", "items(name),nextPageToken")])
                .query(&[("prefix", Some(&*self.folder.object(prefix))), ("pageToken", cursor)])
        };
        let Listing { items, next_page_token } = call.parse(call.send(request).await?)?;
        let keys = self.folder.keys(prefix, items.iter().map(|item| item.name.as_str()));
        Ok(Page { keys, next: next_page_token.filter(|token| !token.is_empty()) })
    }

    fn locate(&self, key: &str) -> String {
        format!("gs://{}/{}", self.folder.bucket, self.folder.object(key))
    }

    fn limits(&self) -> Limits {
        Limits { write_interval: Duration::from_secs(1), ..Limits::default() }
    }

    async fn diagnose(&self) -> Vec<Finding> {
        diagnose::examine(self).await
    }
}

/// Leaves out the credentials, which cache a token.
impl std::fmt::Debug for GcsStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("GcsStore").field(&self.locate("")).finish()
    }
}

/// `None` for a version that no object can have. As a condition, 0 would mean "absent".
fn generation(version: &Version) -> Option<NonZeroU64> {
    version.as_str().parse().ok()
}

/// Only a multipart upload can set `cacheControl`. Without it, a publicly readable record may be
/// served from a cache for an hour.
fn upload(name: &str, body: &[u8]) -> Vec<u8> {
    let metadata = json!({ "name": name, "cacheControl": "no-store" });
    let part = format!("--{BOUNDARY}\r\nContent-Type: application/json\r\n\r\n");
    let (head, tail) = (format!("{part}{metadata}\r\n{part}"), format!("\r\n--{BOUNDARY}--\r\n"));
    [head.as_bytes(), body, tail.as_bytes()].concat()
}
