//! Amazon DynamoDB: an item `{ key, version, body }` for each key.

mod diagnose;
mod error;

use std::collections::HashMap;
use std::sync::Arc;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::operation::RequestId;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType,
    ScalarAttributeType,
};
use aws_smithy_runtime_api::client::identity::Identity;

use self::error::Failed;
use super::aws::{self, IdentityCache};
use super::bucket::Folder;
use super::content::version_of;
use super::credentials::Credentials;
use super::errors::{Action, as_text, explain};
use super::url::{OpenError, StoreUrl};
use crate::store::{
    Bytes, Deleted, Failure, Finding, Limits, Object, Page, Store, StoreError, Version, Written,
    async_trait,
};

/// An item may take 400 KiB, with its key and the names of its attributes.
const MAX_BODY: usize = 390 << 10;
const PAGE_SIZE: i32 = 1000;

const KEY: &str = "key";
const VERSION: &str = "version";
const BODY: &str = "body";

/// A store in a DynamoDB table, with an item for each record. The table's partition key is the
/// string `key`.
#[derive(Clone)]
pub struct DynamoDbStore {
    client: Client,
    credentials: Arc<Credentials<Identity>>,
    folder: Folder,
    create_table: bool,
}

/// What must hold of an item for a write or a delete to be applied.
struct Condition {
    expression: &'static str,
    names: HashMap<String, String>,
    values: Option<HashMap<String, AttributeValue>>,
}

impl DynamoDbStore {
    /// Keeps records under `prefix` in `table`, with the settings of the application's `client`.
    ///
    /// The store uses a copy of the client with retries off, and with a credentials cache of its own.
    /// `table` may be an ARN.
    pub fn new(client: &Client, table: &str, prefix: &str) -> Result<Self, OpenError> {
        let folder = Self::folder(table, prefix)?;
        let credentials = Arc::new(Credentials::new("AWS"));
        let config = client.config().to_builder().retry_config(RetryConfig::disabled());
        let config = config.identity_cache(IdentityCache(Arc::clone(&credentials)));
        Ok(Self {
            client: Client::from_conf(config.build()),
            credentials,
            folder,
            create_table: false,
        })
    }

    pub(super) async fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let options = url.options(&[&["create_table"], &aws::OPTIONS[..]].concat())?;
        let (create_table, prefix) = (options.flag("create_table")? == Some(true), url.path()?);
        Self::folder(url.host, &prefix)?;
        let (shared, _) = aws::load(url, &options, "AWS_ENDPOINT_URL_DYNAMODB").await?;
        Ok(Self { create_table, ..Self::new(&Client::new(&shared), url.host, &prefix)? })
    }

    /// The message does not quote `table`, which in a mistyped URL may be a secret key.
    fn folder(table: &str, prefix: &str) -> Result<Folder, OpenError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if table.starts_with("arn:")
            || (3..=255).contains(&table.len()) && table.chars().all(allowed)
        {
            return Folder::new(table, prefix);
        }
        Err(OpenError::new(
            "the store needs a table's name, of 3 to 255 letters, digits, `.`, `_` and `-`; \
             a server's address goes in the `endpoint` option",
        ))
    }

    fn key(&self, key: &str) -> AttributeValue {
        AttributeValue::S(self.folder.object(key))
    }

    /// Sends a request that needs this permission. `None` says that its condition did not hold.
    async fn send<T: RequestId, E, F>(
        &self,
        action: Action<'_>,
        needs: &str,
        request: impl Fn() -> F,
    ) -> Result<Option<T>, StoreError>
    where
        F: Future<Output = Result<T, E>>,
        Failed: From<E>,
    {
        let attempt = async || {
            let outcome = request().await.map_err(Failed::from);
            Failed::attempt(outcome, action, needs)
        };
        let mut outcome = self.credentials.send(attempt).await?;
        if self.create_table && outcome.as_ref().is_err_and(Failed::finds_no_table) {
            Box::pin(self.create(action)).await?;
            outcome = self.credentials.send(attempt).await?;
        }
        match outcome {
            // To the SDK, an empty reply from any web server is a success.
            Ok(output) if output.request_id().is_none() => Err(action.malformed()),
            Ok(output) => Ok(Some(output)),
            Err(failed) if failed.is("ConditionalCheckFailedException") => Ok(None),
            Err(failed) if self.create_table && failed.finds_no_table() => {
                Err(action.failed(Failure::NotApplied, "the table is still being created"))
            }
            Err(failed) => Err(failed.report(action, needs)),
        }
    }

    async fn create(&self, action: Action<'_>) -> Result<(), StoreError> {
        let action = Action { verb: "create the table for", ..action };
        let invalid = |error| action.failed(Failure::Rejected, explain(&error));
        let key = KeySchemaElement::builder().attribute_name(KEY).key_type(KeyType::Hash);
        let kind = AttributeDefinition::builder()
            .attribute_name(KEY)
            .attribute_type(ScalarAttributeType::S);
        let request = self.client.create_table().table_name(&self.folder.bucket);
        let request = request.key_schema(key.build().map_err(invalid)?);
        let request = request.attribute_definitions(kind.build().map_err(invalid)?);
        match request.billing_mode(BillingMode::PayPerRequest).send().await.map_err(Failed::from) {
            Err(failed) if !failed.is("ResourceInUseException") => {
                Err(failed.report(action, "dynamodb:CreateTable"))
            }
            _ => Ok(()),
        }
    }
}

impl Condition {
    /// The empty version is that of an item which has none, so that it can be repaired.
    fn of(expected: Option<&Version>) -> Self {
        let (expression, value) = match expected.map(Version::as_str) {
            None => ("attribute_not_exists(#k)", None),
            Some("") => ("attribute_exists(#k) AND NOT attribute_type(#v, :v)", Some("S")),
            Some(version) => ("#v = :v", Some(version)),
        };
        // DynamoDB refuses a name that the expression does not use.
        let names =
            [("#k", KEY), ("#v", VERSION)].into_iter().filter(|it| expression.contains(it.0));
        Self {
            expression,
            names: names.map(|(alias, name)| (alias.to_owned(), name.to_owned())).collect(),
            values: value.map(|it| [(":v".to_owned(), AttributeValue::S(it.to_owned()))].into()),
        }
    }
}

fn text<'a>(item: &'a HashMap<String, AttributeValue>, name: &str) -> Option<&'a str> {
    item.get(name)?.as_s().ok().map(String::as_str)
}

#[async_trait]
impl Store for DynamoDbStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let action = Action { store: self, verb: "read", key };
        let get = || {
            let get = self.client.get_item().table_name(&self.folder.bucket);
            get.key(KEY, self.key(key)).consistent_read(true).send()
        };
        let found = self.send(action, "dynamodb:GetItem", get).await?;
        Ok(found.ok_or_else(|| action.malformed())?.item.map(|item| {
            let version = Version::new(text(&item, VERSION).unwrap_or_default());
            match text(&item, BODY) {
                Some(body) => Object::new(body.to_owned(), version),
                None => Object::unreadable("the item has no string named body", version),
            }
        }))
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        let (text, version) = (as_text(self, key, &body)?, version_of(&body));
        let put = || {
            let Condition { expression, names, values } = Condition::of(expected);
            (self.client.put_item().table_name(&self.folder.bucket))
                .item(KEY, self.key(key))
                .item(VERSION, AttributeValue::S(version.as_str().to_owned()))
                .item(BODY, AttributeValue::S(text.to_owned()))
                .condition_expression(expression)
                .set_expression_attribute_names(Some(names))
                .set_expression_attribute_values(values)
                .send()
        };
        let action = Action { store: self, verb: "write", key };
        let applied = self.send(action, "dynamodb:PutItem", put).await?;
        Ok(applied.map_or(Written::Refused, |_| Written::Applied(version)))
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let delete = || {
            let Condition { expression, names, values } = Condition::of(Some(expected));
            (self.client.delete_item().table_name(&self.folder.bucket))
                .key(KEY, self.key(key))
                .condition_expression(expression)
                .set_expression_attribute_names(Some(names))
                .set_expression_attribute_values(values)
                .send()
        };
        let action = Action { store: self, verb: "delete", key };
        let applied = self.send(action, "dynamodb:DeleteItem", delete).await?;
        Ok(applied.map_or(Deleted::Refused, |_| Deleted::Applied))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let action = Action { store: self, verb: "list", key: prefix };
        let scan = || {
            let after =
                cursor.map(|it| [(KEY.to_owned(), AttributeValue::S(it.to_owned()))].into());
            (self.client.scan().table_name(&self.folder.bucket))
                .projection_expression("#k")
                .expression_attribute_names("#k", KEY)
                .set_exclusive_start_key(after)
                .consistent_read(true)
                .limit(PAGE_SIZE)
                .send()
        };
        let page =
            self.send(action, "dynamodb:Scan", scan).await?.ok_or_else(|| action.malformed())?;
        let keys = self.folder.keys(prefix, page.items().iter().filter_map(|item| text(item, KEY)));
        let next = page.last_evaluated_key().and_then(|item| text(item, KEY));
        Ok(Page { keys, next: next.map(str::to_owned) })
    }

    fn locate(&self, key: &str) -> String {
        format!("dynamodb://{}/{}", self.folder.bucket, self.folder.object(key))
    }

    fn limits(&self) -> Limits {
        Limits { max_body: MAX_BODY, ..Limits::default() }
    }

    async fn diagnose(&self) -> Vec<Finding> {
        diagnose::examine(self).await
    }
}

/// Leaves out the client, whose settings include the access key.
impl std::fmt::Debug for DynamoDbStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DynamoDbStore").field(&self.locate("")).finish()
    }
}
