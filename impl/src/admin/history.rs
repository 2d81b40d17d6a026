//! A lock's latest holds.

use std::time::SystemTime;

use leasehold_protocol::{self as protocol, Ending, History, Name};

use crate::runtime::Context;
use crate::types::{Error, Forced, Token};

/// One time that a lock was held, from [`Locker::history`](crate::Locker::history). Its times are
/// by the wall clocks of the hosts that wrote them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The id of this hold.
    pub id: String,
    /// Who held it, as a label for people; the user's name by default.
    pub owner: String,
    /// The host that it was taken on.
    pub host: String,
    /// The free text that the holder gave as its `tag`.
    pub tag: Option<String>,
    /// The fencing token that it was granted.
    pub token: Token,
    /// When it was granted.
    pub since: SystemTime,
    /// When it ended. If its holder died, this is when the next hold began, or `None` until then.
    pub until: Option<SystemTime>,
    /// How it ended; `None` while it goes on.
    pub outcome: Option<HoldOutcome>,
    /// What its holder gave to [`Guard::finish`](crate::Guard::finish).
    pub exit_status: Option<i32>,
    /// The period that it ran for, if it was taken with `once` or `once_per`.
    pub period: Option<String>,
    /// Who ended it by force, and why.
    pub forced: Option<Forced>,
}

/// How a hold ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HoldOutcome {
    /// Its holder let go, whether or not its work had succeeded.
    Released,
    /// It was asked to leave, by a forced release, a preemption or a takeover.
    Revoked,
    /// Its lease ran out, as when its holder dies.
    Expired,
    /// The lock was broken: its holder was removed at once.
    Broken,
}

impl Context {
    pub(crate) async fn history(&self, name: &Name) -> Result<Vec<HistoryEntry>, Error> {
        let read = || self.read_beside(name, History::key, History::decode);
        let mut holds = read().await?.holds;
        let open: Vec<_> =
            holds.iter().filter(|it| it.until.is_none()).map(|it| it.token).collect();
        if !open.is_empty() {
            let record = self.read_record(name).await?.map(|(record, _)| record);
            // A hold may have begun or ended since the first read.
            holds = read().await?.holds;
            let unsettled =
                holds.iter_mut().filter(|it| it.until.is_none() && open.contains(&it.token));
            unsettled.for_each(|hold| hold.settle(record.as_ref(), self.host.now().wall.into()));
        }
        Ok(holds.into_iter().map(HistoryEntry::new).collect())
    }
}

impl HistoryEntry {
    fn new(hold: protocol::HistoryEntry) -> Self {
        Self {
            id: hold.id.to_string(),
            owner: hold.owner.into(),
            host: hold.host.into(),
            tag: hold.tag.map(Into::into),
            token: Token::new(hold.token),
            since: hold.since.into(),
            until: hold.until.map(Into::into),
            outcome: hold.outcome.map(|outcome| match outcome {
                Ending::Released => HoldOutcome::Released,
                Ending::Revoked => HoldOutcome::Revoked,
                Ending::Expired => HoldOutcome::Expired,
                Ending::Broken => HoldOutcome::Broken,
            }),
            exit_status: hold.exit_status,
            period: hold.period.map(Into::into),
            forced: hold.forced.as_ref().map(Forced::new),
        }
    }
}

impl HoldOutcome {
    /// In lower case, as `released`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Revoked => "revoked",
            Self::Expired => "expired",
            Self::Broken => "broken",
        }
    }
}
