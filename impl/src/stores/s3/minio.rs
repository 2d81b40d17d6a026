//! MinIO drops the connection after it refuses an upload, and does not say that it will.

use aws_sdk_s3::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_smithy_runtime_api::client::connection::CaptureSmithyConnection;

/// Keeps that connection out of the pool, where it would break the next request.
#[derive(Debug)]
pub(super) struct RetireConnection;

impl Intercept for RetireConnection {
    fn name(&self) -> &'static str {
        "RetireConnection"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        if response.status().as_u16() == 412
            && response.headers().get("server") == Some("MinIO")
            && let Some(connection) = config.load::<CaptureSmithyConnection>().and_then(|c| c.get())
        {
            connection.poison();
        }
        Ok(())
    }
}
