//! The message that tells of a write, where a store lets the writer word it.

use std::borrow::Cow;

/// What a write publishes: `to` and the listeners that it concerns, or nothing but an empty message if it
/// concerns them all, as every write of an older client does.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Hint(Cow<'static, str>);

impl Hint {
    pub(super) const EVERYONE: Self = Self(Cow::Borrowed(""));
    /// It is not published.
    pub(super) const NONE: Self = Self(Cow::Borrowed("none"));

    pub(super) fn to(listeners: Option<&[u64]>) -> Self {
        let Some(listeners) = listeners else { return Self::NONE };
        Self(
            listeners
                .iter()
                .fold(Cow::Borrowed("to"), |text, it| text + " " + Cow::from(it.to_string())),
        )
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn listeners(message: &[u8]) -> Option<Vec<u64>> {
        let words = str::from_utf8(message).ok()?.strip_prefix("to")?.split_whitespace();
        words.map(|word| word.parse().ok()).collect()
    }
}
