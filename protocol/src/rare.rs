use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

/// State that most locks never need. It takes no memory until it is changed, and none again once it is
/// reset.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rare<T>(Option<Box<T>>);

/// What a [`Rare`] holds until it is changed.
pub(crate) trait Unused: Default + 'static {
    const UNUSED: &'static Self;
}

impl<T: Unused> Rare<T> {
    pub(crate) fn is_unused(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn reset(&mut self) {
        self.0 = None;
    }
}

impl<T: Unused> Deref for Rare<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::UNUSED)
    }
}

impl<T: Unused> DerefMut for Rare<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}

impl<T: Unused + PartialEq> PartialEq for Rare<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Unused + Eq> Eq for Rare<T> {}

impl<T: Unused + Hash> Hash for Rare<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}
