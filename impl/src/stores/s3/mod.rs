//! Amazon S3 and servers that speak its API. A version is an ETag.

mod config;
mod diagnose;
mod error;
mod minio;

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::CreateBucketConfiguration;
use aws_smithy_runtime_api::client::identity::Identity;

use self::error::{Action, Failed};
use super::OpenError;
use super::aws::IdentityCache;
use super::bucket::{Folder, check_bucket_name};
use super::credentials::{Attempt, Credentials};
use super::errors::{check_size, explain};
use super::http::append;
use crate::store::{
    Bytes, Deleted, Failure, Finding, Limits, MAX_BODY, Object, Page, Store, StoreError, Version,
    Written, async_trait,
};

/// A store in an S3 bucket, with an object for each record, all under one prefix.
#[derive(Clone)]
pub struct S3Store {
    client: Client,
    credentials: Arc<Credentials<Identity>>,
    folder: Folder,
    create_bucket: bool,
    write_interval: Duration,
}

impl S3Store {
    /// Keeps records under `prefix` of `bucket`, with the settings of the application's `client`.
    ///
    /// The store uses a copy of the client with retries off, and with a credentials cache of its
    /// own. `bucket` may be an access point's ARN. It may not be a Multi-Region Access Point's,
    /// since each region has its own copy of a key.
    pub fn new(client: &Client, bucket: &str, prefix: &str) -> Result<Self, OpenError> {
        let folder = Self::folder(bucket, prefix)?;
        let config = client.config().to_builder().retry_config(RetryConfig::disabled());
        let credentials = Arc::new(Credentials::new("AWS"));
        let config = config.identity_cache(IdentityCache(Arc::clone(&credentials)));
        let client = Client::from_conf(config.interceptor(minio::RetireConnection).build());
        Ok(Self {
            client,
            credentials,
            folder,
            create_bucket: false,
            write_interval: Duration::ZERO,
        })
    }

    /// Leaves `interval` between writes to one key, for a server that limits them. Cloudflare R2
    /// allows one a second.
    #[must_use]
    pub fn with_write_interval(self, interval: Duration) -> Self {
        Self { write_interval: interval, ..self }
    }

    fn folder(bucket: &str, prefix: &str) -> Result<Folder, OpenError> {
        if bucket.ends_with(".mrap") || bucket.contains(".mrap.accesspoint.") {
            return Err(OpenError::new(
                "a Multi-Region Access Point cannot hold locks, since each region would grant \
                 them on its own; name one bucket",
            ));
        }
        if !bucket.starts_with("arn:") {
            check_bucket_name(bucket)?;
        }
        Folder::new(bucket, prefix)
    }

    /// Sends a request that does `action` to `key`. The inner error is the server's own answer.
    async fn send<T, E, F>(
        &self,
        action: Action,
        key: &str,
        request: impl Fn() -> F,
    ) -> Result<Result<T, Failed>, StoreError>
    where
        F: Future<Output = Result<T, E>>,
        Failed: From<E>,
    {
        let attempt = || async {
            let report = |failed: Failed| failed.report(action, &self.locate(key));
            match self.send_to_bucket(&request).await {
                Err(failed) if failed.denies_credentials() => Attempt::Denied(report(failed)),
                Err(failed) if !failed.is_answer() => Attempt::Unanswered(report(failed)),
                answer => Attempt::Answered(answer),
            }
        };
        self.credentials.send(attempt).await
    }

    /// Sends a request, and once more if it found no bucket and this store may create one.
    async fn send_to_bucket<T, E, F>(&self, request: impl Fn() -> F) -> Result<T, Failed>
    where
        F: Future<Output = Result<T, E>>,
        Failed: From<E>,
    {
        match request().await.map_err(Failed::from) {
            Err(failed) if self.create_bucket && failed.is("NoSuchBucket") => {
                self.create_bucket().await.map_err(Failed::while_creating_bucket)?;
                Ok(request().await?)
            }
            outcome => outcome,
        }
    }

    async fn create_bucket(&self) -> Result<(), Failed> {
        // S3 wants every region named, except the original one.
        let region = self.client.config().region().map(AsRef::as_ref);
        let location = region.filter(|&region| region != "us-east-1").map(|region: &str| {
            CreateBucketConfiguration::builder().location_constraint(region.into()).build()
        });
        let request = self.client.create_bucket().bucket(&self.folder.bucket);
        match request.set_create_bucket_configuration(location).send().await.map_err(Failed::from) {
            // Another client was quicker. If the bucket is a stranger's, the next request says so.
            Err(f) if f.is("BucketAlreadyOwnedByYou") || f.is("BucketAlreadyExists") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn collect(&self, key: &str, mut stream: ByteStream) -> Result<Bytes, StoreError> {
        let broken = |error| {
            let message = format!("cannot read {}: {}", self.locate(key), explain(&error));
            StoreError::new(Failure::Unknown, message)
        };
        let mut body = Vec::new();
        while let Some(chunk) = stream.try_next().await.map_err(broken)?
            && append(&mut body, &chunk, MAX_BODY)
        {}
        Ok(body.into())
    }

    /// An archived object cannot be read, but it has an ETag, on which `repair` can replace it.
    async fn archived(&self, key: &str) -> Result<Object, StoreError> {
        let head = || {
            self.client
                .head_object()
                .bucket(&self.folder.bucket)
                .key(self.folder.object(key))
                .send()
        };
        let found = self.send(Action::READ, key, head).await?;
        let found = found.map_err(|failed| failed.report(Action::READ, &self.locate(key)))?;
        let why = "it has been moved to an archive storage class";
        Ok(Object::unreadable(why, self.version(key, found.e_tag)?))
    }

    /// Whether this is a directory bucket (S3 Express), by name or through an access point.
    fn is_directory_bucket(&self) -> bool {
        ["--x-s3", "--xa-s3"].iter().any(|suffix| self.folder.bucket.ends_with(suffix))
    }

    fn version(&self, key: &str, etag: Option<String>) -> Result<Version, StoreError> {
        etag.filter(|etag| !etag.is_empty()).map(Version::new).ok_or_else(|| {
            StoreError::new(Failure::Unknown, format!("{} came with no ETag", self.locate(key)))
        })
    }
}

#[async_trait]
impl Store for S3Store {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let get = || {
            self.client.get_object().bucket(&self.folder.bucket).key(self.folder.object(key)).send()
        };
        match self.send(Action::READ, key, get).await? {
            Ok(found) => {
                let version = self.version(key, found.e_tag)?;
                Ok(Some(Object::new(self.collect(key, found.body).await?, version)))
            }
            Err(failed) if failed.finds_no_key() => Ok(None),
            Err(failed) if failed.is("InvalidObjectState") => {
                Box::pin(self.archived(key)).await.map(Some)
            }
            Err(failed) => Err(failed.report(Action::READ, &self.locate(key))),
        }
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        check_size(self, key, &body)?;
        let put = || {
            let put = self.client.put_object().bucket(&self.folder.bucket);
            let put = match expected {
                Some(version) => put.if_match(version.as_str()),
                None => put.if_none_match("*"),
            };
            let put = put.key(self.folder.object(key)).content_type("application/json");
            put.body(body.clone().into()).send()
        };
        match self.send(Action::WRITE, key, put).await? {
            Ok(stored) => self.version(key, stored.e_tag).map(Written::Applied),
            Err(failed) if failed.is_refusal() => Ok(Written::Refused),
            Err(failed) => Err(failed.report(Action::WRITE, &self.locate(key))),
        }
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let delete = || {
            let delete = self.client.delete_object().bucket(&self.folder.bucket);
            delete.key(self.folder.object(key)).if_match(expected.as_str()).send()
        };
        match self.send(Action::DELETE, key, delete).await? {
            Ok(_) => Ok(Deleted::Applied),
            Err(failed) if failed.is_refusal() => Ok(Deleted::Refused),
            Err(failed) => Err(failed.report(Action::DELETE, &self.locate(key))),
        }
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        // A directory bucket lists only whole folders.
        let asked = if self.is_directory_bucket() { "" } else { prefix };
        let list = || {
            let list = self.client.list_objects_v2().bucket(&self.folder.bucket);
            let list = list.prefix(self.folder.object(asked)).delimiter("/");
            list.set_continuation_token(cursor.map(str::to_owned)).send()
        };
        let page = self.send(Action::LIST, prefix, list).await?;
        let page = page.map_err(|failed| failed.report(Action::LIST, &self.locate(prefix)))?;
        let objects = page.contents().iter().filter_map(|object| object.key());
        let keys = self.folder.keys(prefix, objects);
        Ok(Page { keys, next: page.next_continuation_token.filter(|token| !token.is_empty()) })
    }

    fn locate(&self, key: &str) -> String {
        format!("s3://{}/{}", self.folder.bucket, self.folder.object(key))
    }

    fn limits(&self) -> Limits {
        Limits { write_interval: self.write_interval, ..Limits::default() }
    }

    async fn diagnose(&self) -> Vec<Finding> {
        diagnose::examine(self).await
    }
}

/// Leaves out the client, whose settings include the access key.
impl std::fmt::Debug for S3Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("S3Store").field(&self.locate("")).finish()
    }
}
