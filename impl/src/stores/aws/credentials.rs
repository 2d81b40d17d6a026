//! Puts the SDK's credentials in leasehold's cache, in place of its own.
//!
//! The SDK's cache fetches within a request, and so starts again whenever a request is dropped.

use std::sync::Arc;

use aws_smithy_runtime_api::client::identity::{
    Identity, IdentityFuture, ResolveCachedIdentity, ResolveIdentity, SharedIdentityResolver,
};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;

use super::error;
use crate::stores::cached::Fetched;
use crate::stores::credentials::{Credentials, refresh_after};

pub(in crate::stores) struct IdentityCache(pub(in crate::stores) Arc<Credentials<Identity>>);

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

impl std::fmt::Debug for IdentityCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("IdentityCache")
    }
}
