//! From `s3://key:secret@bucket/prefix?options` to a client.

use std::env;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, imds};
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{Credentials, RequestChecksumCalculation, SharedHttpClient};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, ConnectorBuilder};

use super::S3Store;
use crate::stores::OpenError;
use crate::stores::bucket::endpoint;
use crate::stores::url::{Options, StoreUrl, decode};

const OPTIONS: [&str; 6] =
    ["create_bucket", "endpoint", "path_style", "profile", "region", "write_interval"];

impl S3Store {
    pub(crate) async fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let options = url.options(&OPTIONS)?;
        let (create_bucket, path_style) =
            (options.flag("create_bucket")?, options.flag("path_style")?);
        let write_interval = options.duration("write_interval")?.unwrap_or_default();
        let (prefix, keys) = (url.path()?, url.userinfo.map(keys).transpose()?);
        Self::folder(url.host, &prefix)?;
        if keys.is_some() && options.get("profile").is_some() {
            return Err(OpenError::new("give either keys or a `profile` in the URL, not both"));
        }
        let client = client(&options, keys, path_style).await?;
        let store = Self::new(&client, url.host, &prefix)?;
        Ok(Self { create_bucket: create_bucket.unwrap_or(false), write_interval, ..store })
    }
}

async fn client(
    options: &Options,
    keys: Option<Credentials>,
    path_style: Option<bool>,
) -> Result<Client, OpenError> {
    let given = options.get("endpoint").map(|text| endpoint("endpoint", text)).transpose()?;
    let elsewhere = given.is_some() || has_endpoint_variable()?;
    let (http, profile) = (http_client(), options.get("profile").map(str::to_owned));
    let region = region(options, &providers(&http), elsewhere).await;
    let sources = Sources { http, region, profile };

    let loader = sources.loader();
    let mut loader = match keys {
        Some(keys) => loader.credentials_provider(keys),
        None => {
            loader.credentials_provider(provide_credentials_fn(move || sources.clone().fetch()))
        }
    };
    if let Some(given) = given {
        loader = loader.endpoint_url(given.as_str().trim_end_matches('/'));
    }
    let shared = loader.load().await;

    let elsewhere = elsewhere || shared.endpoint_url().is_some();
    let mut config = aws_sdk_s3::config::Builder::from(&shared);
    if elsewhere {
        // Many other servers lack the newer checksums, and the signature covers the body anyway.
        config = config.request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
    }
    Ok(Client::from_conf(config.force_path_style(path_style.unwrap_or(elsewhere)).build()))
}

/// Where the SDK looks for settings and credentials.
#[derive(Clone)]
struct Sources {
    http: SharedHttpClient,
    region: Option<Region>,
    profile: Option<String>,
}

impl Sources {
    fn loader(&self) -> ConfigLoader {
        let loader = aws_config::defaults(BehaviorVersion::latest());
        let loader = loader.http_client(self.http.clone()).region(self.region.clone());
        match &self.profile {
            Some(profile) => loader.profile_name(profile),
            None => loader,
        }
    }

    /// Builds the SDK's providers anew each time, since they read the shared files only once.
    async fn fetch(self) -> provider::Result {
        if let Some(profile) = &self.profile {
            // The SDK's chain would prefer keys in the environment to the profile that was named.
            let provider = ProfileFileCredentialsProvider::builder().profile_name(profile);
            let provider = provider.configure(&providers(&self.http).with_region(self.region));
            return provider.build().provide_credentials().await;
        }
        let chain = self.loader().load().await.credentials_provider();
        chain.ok_or_else(CredentialsError::not_loaded_no_source)?.provide_credentials().await
    }
}

fn providers(http: &SharedHttpClient) -> ProviderConfig {
    ProviderConfig::without_region()
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_http_client(http.clone())
}

fn keys(userinfo: &str) -> Result<Credentials, OpenError> {
    match userinfo.split_once(':') {
        Some((id, secret)) if !id.is_empty() && !secret.is_empty() => {
            Ok(Credentials::new(decode(id)?, decode(secret)?, None, None, "store URL"))
        }
        _ => Err(OpenError::new("keys in a URL are written s3://ACCESS_KEY:SECRET_KEY@bucket")),
    }
}

/// The SDK reads these itself, but would report a bad one only as a failure to connect.
fn has_endpoint_variable() -> Result<bool, OpenError> {
    let set = |name| Some((name, env::var(name).ok().filter(|text| !text.is_empty())?));
    let variable = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].into_iter().find_map(set);
    Ok(variable.map(|(name, text)| endpoint(name, &text)).transpose()?.is_some())
}

/// The SDK's order, except that EC2's region says nothing about a server that is `elsewhere`.
async fn region(options: &Options, providers: &ProviderConfig, elsewhere: bool) -> Option<Region> {
    let mut profile = ProfileFileRegionProvider::builder().configure(providers);
    if let Some(name) = options.get("profile") {
        profile = profile.profile_name(name);
    }
    let given = options.get("region").map(|name| Region::new(name.to_owned()));
    let mut chain = RegionProviderChain::first_try(given)
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(profile.build());
    if !elsewhere {
        chain = chain.or_else(imds::region::Builder::default().configure(providers).build());
    }
    chain.or_else("us-east-1").region().await
}

/// The SDK's default client, with `ring` in place of `aws-lc`.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector =
            ConnectorBuilder::default().tls_provider(Provider::Rustls(CryptoMode::Ring));
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).build()
    })
}
