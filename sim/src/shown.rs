//! What the library shows a caller besides its guard, for the checker to hold against the records.

use std::time::Duration;

use futures_util::FutureExt;
use leasehold::{
    ClaimInfo, Error, ErrorKind, EventKind, Events, HistoryEntry, HoldOutcome, Lease, Status, Token,
};

/// An answer, of the call's first lock.
#[derive(Clone, Debug, Hash)]
pub enum Shown {
    /// What `status` said.
    Status {
        /// Somebody holds it.
        locked: bool,
        /// Holders and then waiters.
        claims: Vec<Listed>,
    },
    /// What `could_acquire` said, of an exclusive lock.
    CouldAcquire(bool),
    /// What `history` said.
    History(Vec<Hold>),
    /// What a guard said when its work was done.
    Guard {
        /// It has been asked to leave.
        revoked: bool,
        /// It knows who forced it out.
        forced: bool,
    },
    /// The events of a guard that has been released, but for failed renewals.
    Events(Vec<News>),
    /// What an error said of a record that cannot be read.
    Unreadable {
        /// A later release has written it.
        is_newer: bool,
    },
    /// A guard has been renewed for this long.
    RenewedFor(Duration),
    /// What the error that ended the call said of the store.
    Blamed(Cause),
    /// What `store_error` said.
    StoreError(Option<Cause>),
    /// Any answer, in words. Only a step that expects some is shown these.
    Words(String),
}

/// What an error says is wrong with the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Down,
    Silent,
    Throttled,
    Denied,
    Contradiction,
    TooSlow,
    Other,
}

impl Cause {
    /// It goes by the words, as the person who reads them must.
    pub(crate) fn of(error: &Error) -> Self {
        use ErrorKind::{Misconfigured, Unavailable};
        let causes = [
            (Unavailable, "is not answering at : the store is down", Self::Down),
            (Unavailable, "is not answering at : its requests timed out", Self::Silent),
            (Unavailable, "answers reads but refuses writes: slow down", Self::Throttled),
            (Unavailable, "use a longer lease", Self::TooSlow),
            (Misconfigured, "access is denied", Self::Denied),
            (Misconfigured, "conditional writes are broken", Self::Contradiction),
        ];
        let text = error.to_string();
        let mut found = causes.into_iter().filter(|it| error.kind() == it.0 && text.contains(it.1));
        found.next().map_or(Self::Other, |(.., cause)| cause)
    }
}

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum News {
    Granted,
    Revoked,
    Lost,
    Released,
    RenewalFailed,
}

/// A claim in a status.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listed {
    pub(crate) id: String,
    pub(crate) token: Option<u64>,
    pub(crate) revoked: bool,
    pub(crate) forced: bool,
}

/// An entry of a history.
#[derive(Clone, Debug, Hash)]
pub struct Hold {
    pub(crate) token: u64,
    pub(crate) outcome: Option<HoldOutcome>,
    pub(crate) has_end: bool,
    pub(crate) exit_status: Option<i32>,
    pub(crate) period: Option<String>,
    pub(crate) forced: bool,
}

impl News {
    /// What has come for the first hold of a guard.
    pub(crate) fn of(mut events: Events, name: &str, token: Token) -> Vec<Self> {
        let come = std::iter::from_fn(|| events.next().now_or_never().flatten());
        let own = come.filter(|event| event.name == name && event.token == token);
        let news = own.filter_map(|event| match event.kind {
            EventKind::Granted { .. } => Some(Self::Granted),
            EventKind::Revoked => Some(Self::Revoked),
            EventKind::Lost(_) => Some(Self::Lost),
            EventKind::Released => Some(Self::Released),
            EventKind::RenewalFailed(_) => Some(Self::RenewalFailed),
            _ => None,
        });
        news.collect()
    }
}

impl From<Status> for Shown {
    fn from(status: Status) -> Self {
        let list = |claim: ClaimInfo| Listed {
            id: claim.id,
            token: claim.token.map(|token| token.get()),
            revoked: claim.revoked,
            forced: claim.forced.is_some(),
        };
        let claims = status.holders.into_iter().chain(status.waiters).map(list).collect();
        Self::Status { locked: status.locked, claims }
    }
}

impl From<Vec<HistoryEntry>> for Shown {
    fn from(entries: Vec<HistoryEntry>) -> Self {
        let hold = |entry: HistoryEntry| Hold {
            token: entry.token.get(),
            outcome: entry.outcome,
            has_end: entry.until.is_some(),
            exit_status: entry.exit_status,
            period: entry.period,
            forced: entry.forced.is_some(),
        };
        Self::History(entries.into_iter().map(hold).collect())
    }
}

impl From<&Lease> for Shown {
    fn from(lease: &Lease) -> Self {
        Self::Guard { revoked: lease.is_revoked(), forced: lease.forced().is_some() }
    }
}
