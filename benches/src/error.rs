use leasehold::ErrorKind;
use leasehold::store::StoreError;
use leasehold::stores::OpenError;

/// Why nothing could be measured.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A URL, a setting or a price list is not valid.
    #[error("{0}")]
    Invalid(String),
    /// The store failed, or a lock on it did.
    #[error("{0}")]
    Failed(String),
}

impl From<leasehold::Error> for Error {
    fn from(error: leasehold::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidInput => Self::Invalid(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Failed(error.to_string())
    }
}
