//! The settings of a container and its account that bear on its locks.

use http::Method;

use super::AzureStore;
use super::api::success;
use crate::store::{Bytes, Finding, StoreError};
use crate::stores::errors::Action;
use crate::stores::examine::examined;
use crate::stores::http::Reply;

impl AzureStore {
    pub(super) async fn examine(&self) -> Vec<Finding> {
        let lifecycle = "a blob's API does not show the account's lifecycle rules; \
                         make sure that none deletes or archives records";
        let (retention, failover) = futures_util::future::join(
            examined("retention", self.retention()),
            examined("failover", self.failover()),
        )
        .await;
        vec![retention, failover, Finding::note("lifecycle", lifecycle)]
    }

    async fn properties(&self, query: &[(&str, &str)]) -> Result<Reply, StoreError> {
        let action = Action { store: self, verb: "examine the settings of", key: "" };
        let reply =
            self.send(action, || self.request(Method::GET, None, query), Bytes::new()).await?;
        success(action, reply, 200)
    }

    async fn retention(&self) -> Result<Finding, StoreError> {
        let container = self.properties(&[("restype", "container")]).await?;
        let holds = ["x-ms-has-immutability-policy", "x-ms-has-legal-hold"];
        Ok(if holds.iter().any(|name| container.header(name) == Some("true")) {
            Finding::risk(
                "retention",
                "an immutability policy or a legal hold forbids overwriting a record, \
                 so a lock cannot be renewed or released",
                "keep locks in a container with neither",
            )
        } else {
            Finding::ok("retention", "records can be overwritten at any time")
        })
    }

    async fn failover(&self) -> Result<Finding, StoreError> {
        let account = self.properties(&[("restype", "account"), ("comp", "properties")]).await?;
        let kind = account.header("x-ms-sku-name").unwrap_or_default();
        Ok(if kind.ends_with("GRS") || kind.ends_with("GZRS") {
            let detail = "the account is geo-redundant, and an unplanned failover loses its latest \
                          writes; stop every client before you start one";
            Finding::note("failover", detail)
        } else {
            Finding::ok("failover", "the account is in one region")
        })
    }
}
