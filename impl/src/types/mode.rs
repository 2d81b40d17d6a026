use leasehold_protocol as protocol;

/// Whom a claim can share a lock with. Different modes never share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Nobody.
    #[default]
    Exclusive,
    /// Any number of other shared claims.
    Shared,
    /// Other claims for permits, up to the limit.
    Permits {
        /// How many permits it takes.
        count: u32,
        /// How many there are.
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
