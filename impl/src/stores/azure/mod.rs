//! Azure Blob Storage, through its REST API. A version is an ETag.

mod api;
mod auth;
mod config;
mod diagnose;

use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, IF_MATCH, IF_NONE_MATCH};
use reqwest::Client;
use serde::Deserialize;
use url::Url;

use self::api::{code, is_refusal, success, version};
use self::auth::Auth;
use self::config::Account;
use super::bucket::Folder;
use super::errors::{Action, check_size};
use super::http::client;
use super::url::{OpenError, StoreUrl};
use crate::store::{
    Bytes, Deleted, Finding, Object, Page, Store, StoreError, Version, Written, async_trait,
};

pub(super) struct AzureStore {
    client: Client,
    auth: Auth,
    endpoint: Url,
    folder: Folder,
    create_container: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(rename = "$value", default)]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum Entry {
    Blob { name: String },
    BlobPrefix {},
}

impl AzureStore {
    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let options = url.options(&["account", "create_container", "endpoint", "sas"])?;
        // The message does not quote the name, which in a mistyped URL may be a key.
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
        if !(3..=63).contains(&url.host.len()) || !url.host.chars().all(allowed) {
            return Err(OpenError::new(
                "the store needs a container's name, of 3 to 63 letters, digits and `-`; \
                 the account goes in the `account` option",
            ));
        }
        let folder = Folder::new(&url.host.to_ascii_lowercase(), &url.path()?)?;
        let create_container = options.flag("create_container")? == Some(true);
        let Account { endpoint, secret } = Account::of(url, &options)?;
        let client = client::build(client::builder())?;
        Ok(Self {
            auth: Auth::new(secret, client.clone()),
            client,
            endpoint,
            folder,
            create_container,
        })
    }
}

#[async_trait]
impl Store for AzureStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let action = Action { store: self, verb: "read", key };
        let reply =
            self.send(action, || self.request(Method::GET, Some(key), &[]), Bytes::new()).await?;
        if code(&reply) == "BlobNotFound" {
            return Ok(None);
        }
        let reply = success(action, reply, 200)?;
        Ok(Some(Object::new(reply.body.clone(), version(action, &reply)?)))
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        check_size(self, key, &body)?;
        let (condition, etag) = expected.map_or((IF_NONE_MATCH, "*"), |it| (IF_MATCH, it.as_str()));
        let put = || {
            (self.request(Method::PUT, Some(key), &[]).header(&condition, etag))
                .header("x-ms-blob-type", "BlockBlob")
                .header("x-ms-blob-cache-control", "no-store")
                .header(CONTENT_TYPE, "application/json")
                .header(CONTENT_LENGTH, body.len())
        };
        let action = Action { store: self, verb: "write", key };
        match self.send(action, put, body.clone()).await? {
            reply if is_refusal(&reply) => Ok(Written::Refused),
            reply => version(action, &success(action, reply, 201)?).map(Written::Applied),
        }
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let delete =
            || self.request(Method::DELETE, Some(key), &[]).header(IF_MATCH, expected.as_str());
        let action = Action { store: self, verb: "delete", key };
        match self.send(action, delete, Bytes::new()).await? {
            reply if is_refusal(&reply) => Ok(Deleted::Refused),
            reply => success(action, reply, 202).map(|_| Deleted::Applied),
        }
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let query = [
            ("restype", "container"),
            ("comp", "list"),
            ("delimiter", "/"),
            ("maxresults", "1000"),
            ("prefix", &self.folder.object(prefix)),
            ("marker", cursor.unwrap_or_default()),
        ];
        let action = Action { store: self, verb: "list", key: prefix };
        let reply =
            self.send(action, || self.request(Method::GET, None, &query), Bytes::new()).await?;
        let Listing { blobs, next_marker } =
            quick_xml::de::from_reader(&*success(action, reply, 200)?.body)
                .map_err(|_| action.malformed())?;
        let names = blobs.entries.iter().filter_map(|entry| match entry {
            Entry::Blob { name } => Some(name.as_str()),
            Entry::BlobPrefix {} => None,
        });
        Ok(Page {
            keys: self.folder.keys(prefix, names),
            next: next_marker.filter(|it| !it.is_empty()),
        })
    }

    fn locate(&self, key: &str) -> String {
        format!("az://{}/{}", self.folder.bucket, self.folder.object(key))
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.examine().await
    }
}

impl std::fmt::Debug for AzureStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("AzureStore").field(&self.locate("")).finish()
    }
}
