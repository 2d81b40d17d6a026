//! What S3 and DynamoDB share: settings, credentials, and the SDK's errors that come with no answer.

mod config;
mod credentials;
mod error;

pub(super) use config::{OPTIONS, load};
pub(super) use credentials::IdentityCache;
pub(super) use error::Unanswered;
