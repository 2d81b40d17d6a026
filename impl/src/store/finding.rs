/// One thing that [`Store::diagnose`](super::Store::diagnose) learned about a server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was examined, in one stable word such as `eviction` or `persistence`.
    pub topic: String,
    /// How much it matters.
    pub severity: Severity,
    /// What was found.
    pub detail: String,
    /// What to change. A risk always has one.
    pub remedy: Option<String>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// The setting is safe.
    Ok,
    /// Worth knowing. No guarantee is at risk.
    Note,
    /// It could not be examined, so it may be a risk.
    Unknown,
    /// The store can lose or roll back a record, and the lock's guarantees then fail.
    Risk,
}

impl Finding {
    /// A setting that is safe.
    pub fn ok(topic: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { topic: topic.into(), severity: Severity::Ok, detail: detail.into(), remedy: None }
    }

    /// Something worth knowing.
    pub fn note(topic: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::ok(topic, detail) }
    }

    /// A setting that could not be examined, and why not.
    pub fn unknown(topic: impl Into<String>, why: impl std::fmt::Display) -> Self {
        Self { severity: Severity::Unknown, ..Self::ok(topic, format!("not examined: {why}")) }
    }

    /// A setting that puts the guarantees at risk, and what to change.
    pub fn risk(
        topic: impl Into<String>,
        detail: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { severity: Severity::Risk, ..Self::ok(topic, detail) }.with_remedy(remedy)
    }

    /// Adds what to change, or what to do so that the setting can be examined.
    #[must_use]
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}
