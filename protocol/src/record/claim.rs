use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::json::{MAX_EXACT, encode};
use super::{UnknownFields, hex_digits};
use crate::time::Countdown;
use crate::{Drift, Name, Token, WallTime};

/// A link is slow if a lease is shorter than this many of its round trips.
const SLOW_LINK: u32 = 75;

/// One holder or waiter. They are the same thing, a lease kept alive by heartbeats; a holder has a token.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    /// Unique within the record.
    pub id: ClaimId,
    /// Whom it can share the lock with.
    pub mode: Mode,
    /// Higher goes first.
    pub priority: i32,
    /// It knew a holder's password, and goes ahead of every priority.
    pub takeover: bool,
    /// How long its latest heartbeat lasts.
    pub lease: Duration,
    /// How often it means to renew, by which others leave it room (rule 8).
    pub renew_every: Duration,
    /// How long its client's requests take, by which others leave it time; zero if next to none.
    pub round_trip: Duration,
    /// Its latest heartbeat.
    pub heartbeat: Heartbeat,
    /// The claimant's wall clock when it sent that heartbeat.
    pub stamp: WallTime,
    /// When it joined or, once granted, when it was granted, by the writer's wall clock.
    pub since: WallTime,
    /// How far wall clocks may differ, if it trusts them (rule 3).
    pub max_skew: Option<Duration>,
    /// Whether a process stands behind it.
    pub tenure: Tenure,
    /// It may not be renewed again (rule 4).
    pub revoked: bool,
    /// Set when it is granted.
    pub token: Option<Token>,
    /// It holds shared, and waits for the other holders to leave so as to become exclusive (rule 12).
    pub upgrading: bool,
    /// The token that it was granted, if an upgrade has since given it another.
    pub upgraded_from: Option<Token>,
    /// The holder before it did not release cleanly.
    pub after_unclean: bool,
    /// Who made it.
    pub label: Option<Arc<Label>>,
}

/// Names one acquisition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClaimId(SmolStr);

/// Whom a claim can share a lock with. Different modes never share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Mode {
    /// Nobody.
    Exclusive,
    /// Any number of other shared claims.
    Shared,
    /// Other claims for permits, up to the smallest limit that any of them names.
    Permits {
        /// How many permits it takes.
        count: u32,
        /// How many there are.
        limit: u32,
    },
}

/// Whether a process stands behind a claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tenure {
    /// The process that made it keeps it alive, and nobody else may remove it while it is.
    #[default]
    Attached,
    /// Anyone who knows its id may renew, resume or release it.
    Detached,
    /// It has been released, and stays only for the rest of its minimum hold.
    Lingering,
}

/// Identifies one [`Core`](crate::Core) among all that ever write a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Writer(pub(super) u64);

/// Unique to the write that carried it (rule 1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Heartbeat {
    /// Who wrote it.
    pub writer: Writer,
    /// Rises with each write of that writer's that may land.
    pub count: u64,
}

/// What a claim says about who made it. No safety decision reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    /// A label for people, never an identity.
    pub owner: SmolStr,
    /// The claimant's host name.
    pub host: SmolStr,
    /// The claimant's process id.
    pub pid: u32,
    /// Free text.
    pub tag: Option<SmolStr>,
    /// A salted slow hash of the password that takes this claim over.
    pub password: Option<SmolStr>,
    /// The locks that the claimant holds and will keep while it waits (rule 9).
    pub holding: Vec<Hold>,
    /// Its hold goes into the lock's history.
    pub history: bool,
    /// It is to be detached once it is granted, so whoever has its id may cancel it.
    pub detaches: bool,
    /// Fields of the claim that a later release added.
    pub unknown: UnknownFields,
}

/// A claim that holds some other lock.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// The other lock.
    pub name: Name,
    /// The claim on it.
    pub id: ClaimId,
}

impl Claim {
    /// Whether it has been granted.
    pub fn holds(&self) -> bool {
        self.token.is_some()
    }

    /// The token that it was granted, which names its hold through any upgrades.
    pub fn first_token(&self) -> Option<Token> {
        self.upgraded_from.or(self.token)
    }

    /// Its mode, as it counts against newcomers. An upgrade must not be starved by new readers.
    pub(crate) fn blocking_mode(&self) -> Mode {
        if self.upgrading && !self.revoked { Mode::Exclusive } else { self.mode }
    }

    /// When its latest heartbeat runs out, by the claimant's wall clock.
    pub fn wall_deadline(&self) -> WallTime {
        self.stamp.plus(self.lease)
    }

    /// Whether its wall deadline has passed. Only a hint, unless it declares `max_skew`.
    pub fn is_overdue(&self, wall: WallTime) -> bool {
        wall >= self.wall_deadline()
    }

    /// When anyone may evict it without watching it, if ever (rule 3).
    pub fn evictable_at(&self) -> Option<WallTime> {
        Some(self.wall_deadline().plus(self.max_skew?))
    }

    /// Whether wall clocks alone prove that its lease is over (rule 3).
    pub fn has_expired(&self, wall: WallTime) -> bool {
        self.evictable_at().is_some_and(|at| wall >= at)
    }

    /// Whether it looks dead, but only watching can tell (rule 6). A stamp far in the future counts
    /// too, whatever skew it declares, or a claim from a fast clock would look alive for as long as
    /// that clock led.
    pub fn is_suspect(&self, wall: WallTime) -> bool {
        wall.until(self.stamp) > self.lease
            || (self.max_skew.is_none() && self.stamp.until(wall) > self.lease)
    }

    /// Whether it has expired or is suspect. Only a hint.
    pub fn looks_dead(&self, wall: WallTime) -> bool {
        self.has_expired(wall) || self.is_suspect(wall)
    }

    /// The other locks that its claimant keeps while it waits (rule 9).
    pub fn holding(&self) -> &[Hold] {
        self.label.as_deref().map_or(&[], |label| &label.holding)
    }

    /// Its place in the queue. Higher goes first.
    pub fn rank(&self) -> (bool, i32) {
        (self.takeover, self.priority)
    }

    /// How often it renews. A waiter on a slow link does so less often, since each of its writes keeps
    /// the record busy for a round trip and a write interval, but it leaves itself time for ten (rule 8).
    pub(crate) fn renewal_interval(&self, write_interval: Duration) -> Duration {
        let usual = self.renew_every.min(self.lease / 2);
        let write = self.round_trip + write_interval;
        if self.holds() {
            self.renew_every
        } else if write < self.lease / 300 {
            usual
        } else {
            usual.max((self.lease / 5 * 3).min(self.lease.saturating_sub(write * 10)))
        }
    }

    /// Whether its link is so slow that it can afford few lost races in one lease.
    pub(crate) fn is_slow(&self) -> bool {
        self.round_trip * SLOW_LINK > self.lease
    }

    /// Whether a process keeps renewing it.
    pub(crate) fn renews(&self) -> bool {
        !self.revoked && self.tenure == Tenure::Attached
    }

    /// How long its claimant may rely on its latest heartbeat, from the moment of sending it (rule 1).
    pub(crate) fn countdown(&self, max_drift: Drift) -> Countdown {
        Countdown {
            left: max_drift.shrink(self.lease),
            wall_deadline: self.max_skew.map(|_| self.wall_deadline()),
        }
    }

    /// No less than the length of its JSON, whatever its numbers and flags come to be.
    pub(super) fn size_bound(&self) -> usize {
        let text = self.label.as_deref().map_or(0, |label| {
            let holds =
                label.holding.iter().flat_map(|hold| [hold.name.as_str(), hold.id.as_str()]);
            let local =
                [&label.owner, &label.host].into_iter().chain(&label.tag).chain(&label.password);
            let unknown = if label.unknown.is_empty() { 0 } else { encode(&label.unknown).len() };
            let strings: usize = local.map(SmolStr::as_str).chain(holds).map(escaped_bound).sum();
            strings + 32 * label.holding.len() + unknown
        });
        let flags = self.label.as_deref().is_some_and(|label| label.history || label.detaches);
        let added = if flags || self.upgrading || self.upgraded_from.is_some() { 96 } else { 0 };
        512 + added + escaped_bound(&self.id.0) + text
    }
}

fn escaped_bound(text: &str) -> usize {
    let escapes = text.bytes().filter(|byte| matches!(byte, ..b' ' | b'"' | b'\\')).count();
    text.len() + 5 * escapes
}

impl Mode {
    /// Whether claims of all these modes can hold a lock at once.
    pub fn can_share(modes: impl IntoIterator<Item = Self>) -> bool {
        let mut modes = modes.into_iter();
        match modes.next() {
            None => true,
            Some(Self::Exclusive) => modes.next().is_none(),
            Some(Self::Shared) => modes.all(|mode| mode == Self::Shared),
            Some(Self::Permits { count, limit }) => modes
                .try_fold((u64::from(count), limit), |(taken, least), mode| match mode {
                    Self::Permits { count, limit } => {
                        Some((taken + u64::from(count), least.min(limit)))
                    }
                    Self::Exclusive | Self::Shared => None,
                })
                .is_some_and(|(taken, least)| taken <= u64::from(least)),
        }
    }
}

impl ClaimId {
    /// An id chosen by the caller.
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    /// An id made of 88 random bits, which is as long as fits without an allocation.
    pub fn from_random(high: u64, low: u64) -> Self {
        let mut digits = [0; 22];
        digits[6..].copy_from_slice(&hex_digits(low));
        digits[..16].copy_from_slice(&hex_digits(high));
        Self(SmolStr::new_inline(str::from_utf8(&digits).unwrap_or_default()))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Writer {
    /// Keeps 53 bits, so that any JSON library carries the number exactly.
    pub fn from_random(bits: u64) -> Self {
        Self(bits & MAX_EXACT)
    }

    /// As a number.
    pub fn get(self) -> u64 {
        self.0
    }
}
