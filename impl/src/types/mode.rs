use leasehold_protocol as protocol;

/// How a lock is held: alone, among readers, or as a semaphore. Holders in different modes never
/// hold a lock together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Alone, as with a mutex or a write lock.
    #[default]
    Exclusive,
    /// Together with any number of other shared holders, as with a read lock.
    Shared,
    /// As a semaphore: together with other holders of permits, up to the limit.
    Permits {
        /// How many permits this holder takes.
        count: u32,
        /// How many permits there are in all.
        limit: u32,
    },
}

impl Mode {
    pub(crate) fn from_protocol(mode: protocol::Mode) -> Self {
        match mode {
            protocol::Mode::Exclusive => Self::Exclusive,
            protocol::Mode::Shared => Self::Shared,
            protocol::Mode::Permits { count, limit } => Self::Permits { count, limit },
        }
    }

    pub(crate) fn into_protocol(self) -> protocol::Mode {
        match self {
            Self::Exclusive => protocol::Mode::Exclusive,
            Self::Shared => protocol::Mode::Shared,
            Self::Permits { count, limit } => protocol::Mode::Permits { count, limit },
        }
    }
}
