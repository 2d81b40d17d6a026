//! From a URL's keys and options, and the usual variables and files, to the SDK's settings.

use std::env;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig, imds};
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, ConnectorBuilder};
use aws_smithy_runtime_api::client::http::SharedHttpClient;

use crate::stores::OpenError;
use crate::stores::http::endpoint;
use crate::stores::url::{Options, StoreUrl};

/// The options that [`load`] reads.
pub(in crate::stores) const OPTIONS: [&str; 3] = ["endpoint", "profile", "region"];

/// The settings, and whether they are for a server other than AWS's. `variable` is the one that names
/// such a server for this service alone.
pub(in crate::stores) async fn load(
    url: &StoreUrl<'_>,
    options: &Options,
    variable: &str,
) -> Result<(SdkConfig, bool), OpenError> {
    let keys = keys(url)?;
    if keys.is_some() && options.get("profile").is_some() {
        return Err(OpenError::new("give either keys or a `profile` in the URL, not both"));
    }
    let given = options.get("endpoint").map(|text| endpoint("endpoint", text)).transpose()?;
    let elsewhere = given.is_some() || has_endpoint_variable(variable)?;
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
    Ok((shared, elsewhere))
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

fn keys(url: &StoreUrl<'_>) -> Result<Option<Credentials>, OpenError> {
    match url.login()? {
        Some((id, secret)) if id.is_empty() || secret.is_empty() => Err(OpenError::new(format!(
            "keys in a URL are written {}://ACCESS_KEY:SECRET_KEY@NAME",
            url.scheme
        ))),
        keys => Ok(keys.map(|(id, secret)| Credentials::new(id, secret, None, None, "store URL"))),
    }
}

/// The SDK reads these itself, but would report a bad one only as a failure to connect.
fn has_endpoint_variable(own: &str) -> Result<bool, OpenError> {
    let set = |name| Some((name, env::var(name).ok().filter(|text| !text.is_empty())?));
    let variable = [own, "AWS_ENDPOINT_URL"].into_iter().find_map(set);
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
