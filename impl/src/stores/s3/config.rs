//! From `s3://key:secret@bucket/prefix?options` to a store.

use aws_sdk_s3::Client;
use aws_sdk_s3::config::{Builder, RequestChecksumCalculation};

use super::S3Store;
use crate::stores::url::StoreUrl;
use crate::stores::{OpenError, aws};

impl S3Store {
    pub(crate) async fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let mut known = [["create_bucket", "path_style", "write_interval"], aws::OPTIONS].concat();
        known.sort_unstable();
        let (options, prefix) = (url.options(&known)?, url.path()?);
        let (create_bucket, path_style) =
            (options.flag("create_bucket")?, options.flag("path_style")?);
        let write_interval = options.duration("write_interval")?.unwrap_or_default();
        Self::folder(url.host, &prefix)?;

        let (shared, elsewhere) = aws::load(url, &options, "AWS_ENDPOINT_URL_S3").await?;
        let mut config = Builder::from(&shared).force_path_style(path_style.unwrap_or(elsewhere));
        if elsewhere {
            // Many other servers lack the newer checksums, and the signature covers the body anyway.
            config = config.request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        }
        let store = Self::new(&Client::from_conf(config.build()), url.host, &prefix)?;
        Ok(Self { create_bucket: create_bucket.unwrap_or(false), write_interval, ..store })
    }
}
