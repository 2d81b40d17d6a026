//! From `gs://bucket/prefix?options`, or the application's own parts, to a store.

use std::env;

use google_cloud_auth::credentials::{Credentials, anonymous};
use reqwest::ClientBuilder;
use url::Url;

use super::GcsStore;
use super::auth::Auth;
use crate::stores::OpenError;
use crate::stores::bucket::{Folder, check_bucket_name};
use crate::stores::http::{client, endpoint};
use crate::stores::tls::install_provider;
use crate::stores::url::StoreUrl;

const GOOGLE: &str = "https://storage.googleapis.com";
const EMULATOR: &str = "STORAGE_EMULATOR_HOST";

impl GcsStore {
    /// Keeps records under `prefix` of `bucket`, with the application's HTTP settings and
    /// `credentials`.
    ///
    /// It takes a builder because a built client's retries and redirects cannot be turned off.
    /// `google-cloud-auth` needs a default `rustls` provider for the process. If there is none
    /// yet, this installs `ring`, as opening a `gs://` URL does.
    pub fn new(
        http: ClientBuilder,
        credentials: Credentials,
        bucket: &str,
        prefix: &str,
    ) -> Result<Self, OpenError> {
        Self::build(http, Auth::given(credentials), bucket, prefix)
    }

    fn build(
        http: ClientBuilder,
        auth: Auth,
        bucket: &str,
        prefix: &str,
    ) -> Result<Self, OpenError> {
        check_bucket_name(bucket)?;
        let folder = Folder::new(bucket, prefix)?;
        let client = client::build(http)?;
        Ok(Self { client, auth: auth.into(), endpoint: endpoint("endpoint", GOOGLE)?, folder })
    }

    /// Sends requests to `url`, such as a regional or private endpoint, in place of
    /// `https://storage.googleapis.com`.
    pub fn with_endpoint(self, url: &str) -> Result<Self, OpenError> {
        Ok(Self { endpoint: endpoint("endpoint", url)?, ..self })
    }

    pub(crate) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        if url.userinfo.is_some() {
            return Err(OpenError::new(
                "a gs:// URL has no user or password; name a key file in the `credentials` option",
            ));
        }
        let options = url.options(&["credentials", "endpoint"])?;
        let (endpoint, emulated) = server(options.get("endpoint"), env::var(EMULATOR).ok())?;
        install_provider();
        let auth = match options.get("credentials") {
            Some(path) => Auth::from_file(path)?,
            None if emulated => Auth::given(anonymous::Builder::new().build()),
            None => Auth::application_default(),
        };
        let http = client::builder();
        Ok(Self { endpoint, ..Self::build(http, auth, url.host, &url.path()?)? })
    }
}

/// The endpoint, and whether it is an emulator. Ambient credentials never go over plain HTTP.
fn server(option: Option<&str>, emulator: Option<String>) -> Result<(Url, bool), OpenError> {
    match (option, emulator.as_deref().map(str::trim)) {
        (None, None | Some("")) => Ok((endpoint("endpoint", GOOGLE)?, false)),
        (None, Some(url)) if url.contains("://") => Ok((endpoint(EMULATOR, url)?, true)),
        (None, Some(host)) => Ok((endpoint(EMULATOR, &format!("http://{host}"))?, true)),
        (Some(url), _) => endpoint("endpoint", url).map(|url| {
            let plain = url.scheme() == "http";
            (url, plain)
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_emulator_goes_without_credentials() {
        for (option, variable, url, emulated) in [
            (None, None, "https://storage.googleapis.com/", false),
            (None, Some(""), "https://storage.googleapis.com/", false),
            (None, Some("localhost:4443"), "http://localhost:4443/", true),
            (None, Some("https://localhost:4443/"), "https://localhost:4443/", true),
            (Some("HTTP://localhost:1"), Some("localhost:2"), "http://localhost:1/", true),
            (Some("https://private.example"), None, "https://private.example/", false),
        ] {
            let found = server(option, variable.map(str::to_owned)).unwrap();
            assert_eq!((found.0.as_str(), found.1), (url, emulated));
        }
    }
}
