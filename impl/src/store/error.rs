/// A request that got no definite answer from the store.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    failure: Failure,
    message: String,
}

/// What a [`StoreError`] says about the request, and whether to send it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Failure {
    /// The request may have been applied, or may still be. Every unclassified error is this.
    Unknown,
    /// The request was certainly not applied, and a later one may work: the connection was
    /// refused, or the store answered "slow down" or "try again".
    NotApplied,
    /// The request was not applied, and retrying cannot mend it: wrong credentials, a missing
    /// permission or no such bucket.
    Rejected,
}

impl StoreError {
    /// An error whose `message` names the cause. It is shown to users, so it must hold no secret.
    pub fn new(failure: Failure, message: impl Into<String>) -> Self {
        Self { failure, message: message.into() }
    }

    /// What became of the request.
    pub fn failure(&self) -> Failure {
        self.failure
    }
}
