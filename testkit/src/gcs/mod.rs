//! A fake of the part of Google Cloud Storage's JSON API that leasehold calls.
//!
//! It follows the documentation, and has never been compared with the service. It enforces
//! generation preconditions and one write a second per object, pages its listings, and gives
//! generations in no order.

mod api;
mod auth;
mod bucket;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::api::Api;
use crate::http::serve;
use crate::listener::Listener;

/// The fake, on loopback, with one empty bucket. It runs on a thread of its own until dropped.
#[derive(Debug)]
pub struct GcsFake {
    api: Arc<Mutex<Api>>,
    listener: Listener,
    files: TempDir,
}

impl GcsFake {
    /// The only bucket that exists.
    pub const BUCKET: &str = "locks";
    /// The refresh token that the fake's OAuth endpoint accepts.
    pub const REFRESH_TOKEN: &str = "fake-refresh-token";

    /// Starts a fake that lets anyone do anything.
    pub fn start() -> Self {
        let api = Arc::new(Mutex::new(Api::default()));
        let shared = Arc::clone(&api);
        let listener = Listener::start(move |mut client| {
            let api = Arc::clone(&shared);
            async move {
                let answer = |request| std::future::ready(Ok(lock(&api).answer(&request)));
                serve(&mut client, answer).await.ok();
            }
        });
        Self { api, listener, files: TempDir::new().expect("a temporary directory") }
    }

    /// Where the fake listens.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// A complete store URL. No credentials are looked for when it is opened.
    pub fn url(&self) -> String {
        Self::url_via(self.address())
    }

    /// A complete store URL that reaches the fake through a proxy at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        format!("gs://{}/test?endpoint=http://{address}", Self::BUCKET)
    }

    /// Changes the least time between two writes to one object, which is a second at first.
    pub fn set_write_interval(&self, interval: Duration) {
        lock(&self.api).bucket.write_interval = interval;
    }

    /// Sets the bucket's resource: `versioning`, `lifecycle` and so on.
    pub fn set_metadata(&self, metadata: Value) {
        lock(&self.api).metadata = metadata;
    }

    /// Answers 403 to whatever needs `permission`, such as `storage.objects.delete`.
    pub fn deny(&self, permission: &'static str) {
        lock(&self.api).denied.push(permission);
    }

    /// Answers 401 to every request that lacks a valid bearer token.
    pub fn require_token(&self) {
        lock(&self.api).auth.required = true;
    }

    /// Makes the access tokens that are issued from now on last this long.
    pub fn set_token_lifetime(&self, lifetime: Duration) {
        lock(&self.api).auth.lifetime = Some(lifetime);
    }

    /// Ends every access token that has been issued.
    pub fn revoke_tokens(&self) {
        lock(&self.api).auth.tokens.clear();
    }

    /// Words every 404 as "Not Found", as some emulators do.
    pub fn be_terse(&self) {
        lock(&self.api).terse = true;
    }

    /// Stores `body` under this full name, past every condition and check.
    pub fn overwrite(&self, name: &str, body: Vec<u8>) {
        lock(&self.api).bucket.put(name, Value::Null, body.into());
    }

    /// Writes the key file of a new service account, whose signature the fake accepts if `known`.
    pub fn service_account(&self, known: bool) -> PathBuf {
        let (private_key, public_key) = auth::generate_key();
        if known {
            lock(&self.api).auth.public_keys.push(public_key);
        }
        self.save(&json!({
            "type": "service_account",
            "client_email": "locker@example.invalid",
            "project_id": "fake",
            "private_key_id": "1",
            "private_key": private_key,
        }))
    }

    /// Writes a user's credentials, which trade `refresh_token` at the fake's OAuth endpoint.
    /// `address` is the fake's, or that of a proxy to it.
    pub fn user(&self, refresh_token: &str, address: SocketAddr) -> PathBuf {
        self.save(&json!({
            "type": "authorized_user",
            "client_id": "fake-client",
            "client_secret": "fake-client-secret",
            "refresh_token": refresh_token,
            "token_uri": format!("http://{address}/token"),
        }))
    }

    /// As [`GcsFake::user`], for someone who logged in through workforce identity federation.
    pub fn workforce_user(&self) -> PathBuf {
        self.save(&json!({
            "type": "external_account_authorized_user",
            "client_id": "fake-client",
            "client_secret": "fake-client-secret",
            "refresh_token": Self::REFRESH_TOKEN,
            "token_url": format!("http://{}/token", self.address()),
        }))
    }

    /// How many requests have arrived.
    pub fn requests(&self) -> u64 {
        lock(&self.api).requests
    }

    /// How many writes and deletes got 429 for coming too soon.
    pub fn throttled(&self) -> u64 {
        lock(&self.api).bucket.throttled
    }

    /// The metadata that the object of this full name was uploaded with.
    pub fn object_metadata(&self, name: &str) -> Option<Value> {
        lock(&self.api).bucket.get(name).map(|object| object.metadata.clone())
    }

    fn save(&self, credentials: &Value) -> PathBuf {
        let path = self.files.path().join(format!("{}.json", fastrand::u64(..)));
        std::fs::write(&path, credentials.to_string()).expect("a writable directory");
        path
    }
}

fn lock(api: &Mutex<Api>) -> MutexGuard<'_, Api> {
    api.lock().expect("no panic under the lock")
}
