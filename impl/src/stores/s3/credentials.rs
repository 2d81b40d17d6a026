//! Puts the SDK's credentials in leasehold's cache, in place of its own.
//!
//! The SDK's cache fetches within a request, and so starts again whenever a request is dropped.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_sdk_s3::config::ConfigBag;
use aws_smithy_runtime_api::client::identity::{
    Identity, IdentityFuture, ResolveCachedIdentity, ResolveIdentity, SharedIdentityResolver,
};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;

use super::error;
use crate::stores::cached::Fetched;
use crate::stores::credentials::Credentials;

/// How long before they expire credentials are refreshed.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// A source may go on giving the same credentials until they expire, and even afterwards.
const MIN_REFRESH: Duration = Duration::from_secs(5);
/// Keys that never expire may still be rotated.
const UNLIMITED_REFRESH: Duration = Duration::from_secs(15 * 60);

pub(super) struct IdentityCache(pub(super) Arc<Credentials<Identity>>);

impl ResolveCachedIdentity for IdentityCache {
    fn resolve_cached_identity<'a>(
        &'a self,
        resolver: SharedIdentityResolver,
        components: &'a RuntimeComponents,
        _: &'a ConfigBag,
    ) -> IdentityFuture<'a> {
        let fetch = move || {
            let (resolver, components) = (resolver.clone(), components.clone());
            async move {
                let value = resolver.resolve_identity(&components, &ConfigBag::base()).await;
                let value = value.map_err(|cause| error::of_fetching(&*cause))?;
                Ok(Fetched { refresh_after: Some(refresh_after(value.expiration())), value })
            }
        };
        IdentityFuture::new(async move { Ok(Identity::clone(&*self.0.get(fetch).await?)) })
    }
}

fn refresh_after(expiry: Option<SystemTime>) -> Duration {
    let Some(expiry) = expiry else { return UNLIMITED_REFRESH };
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    left.saturating_sub(REFRESH_MARGIN).max(left / 2).max(MIN_REFRESH)
}

impl std::fmt::Debug for IdentityCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("IdentityCache")
    }
}
