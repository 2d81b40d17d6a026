//! What a store holds for one lock, and the pure edits that a write may make to it.

mod claim;
mod encode;
mod epoch;
mod floor;
mod json;
mod knock;
mod name;
mod notice;
mod room;
mod token;

use std::sync::Arc;
use std::time::Duration;

pub use claim::{Claim, ClaimId, Heartbeat, Hold, Label, Mode, Tenure, Writer};
pub use epoch::{Epoch, Recovery};
pub use floor::{ConfirmedFloor, FLOOR_KEY, Floor, Raise, RaiseStep};
pub use json::{MAX_RECORD_BYTES, Unreadable};
pub(crate) use json::{decode_versioned, encode, format_with, write_id_text};
pub use knock::Knock;
pub use name::{InvalidName, MAX_NAME_BYTES, Name};
pub use notice::{Forced, Notice};
pub(crate) use room::Capacity;
pub use room::MAX_CLAIMS;
pub use token::Token;

use crate::WallTime;

/// Fields that a later release added. Every client rewrites the whole record, so each keeps them.
pub(crate) type UnknownFields = serde_json::Map<String, serde_json::Value>;

/// In lower case. Each claim and each write needs some, and `format!` takes five times as long.
fn hex_digits(number: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (60 - 4 * place)) as usize & 15])
}

/// How many evicted detached claims a record remembers.
const EVICTED_KEPT: usize = 8;

/// A queue of leased claims. The default is what an absent key stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// The last token issued.
    pub token: Token,
    /// Whether `token` has been raised to the floor. Until then nothing is granted (rule 5).
    pub checked: bool,
    /// The epoch in which it was written, if its store can forget (rule 11).
    pub epoch: Option<Epoch>,
    /// The holders, then the waiters in the order of their turn.
    pub claims: Vec<Claim>,
    /// A holder went without releasing, and nobody has been granted the lock since.
    pub unclean: bool,
    /// The latest detached claims that were evicted, so that their owners can be told so.
    pub evicted: Vec<ClaimId>,
    /// The latest forced releases and cancellations, newest first.
    pub notices: Vec<Notice>,
    /// The next write is kept for a client that keeps losing the race for it (rule 8).
    pub reservation: Option<Reservation>,
    /// The last writer's wall clock.
    pub updated: WallTime,
    /// Fields of the record that a later release added.
    pub unknown: Option<Arc<UnknownFields>>,
}

/// Asks all other clients not to write for a moment. No safety decision reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reservation {
    /// Whom it is for.
    pub writer: Writer,
    /// For how long each waits, from when it sees this.
    pub time: Duration,
}

impl Record {
    /// What replaces a damaged body. It is unchecked, so the next token also clears the floor.
    pub fn repaired(damaged: &[u8], wall: WallTime) -> Self {
        Self { token: Token::salvage(damaged), unclean: true, updated: wall, ..Self::default() }
    }

    /// The claim with this id.
    pub fn claim(&self, id: &ClaimId) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.id == *id)
    }

    /// The claims that have been granted.
    pub fn holders(&self) -> impl Iterator<Item = &Claim> + Clone {
        self.claims.iter().take_while(|claim| claim.holds())
    }

    /// The claims that have not, in the order of their turn.
    pub fn waiters(&self) -> impl Iterator<Item = &Claim> + Clone {
        self.claims.iter().skip_while(|claim| claim.holds())
    }

    /// Whether a newcomer would be granted at once, if the claims that look dead are. Only a hint.
    pub fn looks_free_for(&self, mode: Mode, priority: i32, wall: WallTime) -> bool {
        let alive = self.ahead_of(priority).filter(|claim| !claim.looks_dead(wall));
        Mode::can_share(alive.map(Claim::blocking_mode).chain([mode]))
    }

    /// Whether it was last written at least `age` ago. Only a hint.
    pub fn is_older_than(&self, age: Duration, wall: WallTime) -> bool {
        self.updated.until(wall) >= age
    }

    /// The claims that a newcomer of this priority would queue behind.
    pub(crate) fn ahead_of(&self, priority: i32) -> impl Iterator<Item = &Claim> + Clone {
        self.claims
            .iter()
            .take_while(move |claim| claim.holds() || claim.rank() >= (false, priority))
    }

    pub(crate) fn claim_mut(&mut self, id: &ClaimId) -> Option<&mut Claim> {
        self.claims.iter_mut().find(|claim| claim.id == *id)
    }

    /// Queues a claim behind every holder, and every waiter of its rank or higher.
    pub(crate) fn join(&mut self, claim: Claim) {
        self.evicted.retain(|id| *id != claim.id);
        self.notices.retain(|notice| !notice.is_for_holder(&claim.id));
        self.claims.reserve_exact(1);
        self.claims.insert(self.place_of(&claim), claim);
    }

    fn place_of(&self, newcomer: &Claim) -> usize {
        self.claims.partition_point(|ahead| ahead.holds() || ahead.rank() >= newcomer.rank())
    }

    /// Removes a claim whose guard, if it had one, has been released.
    pub(crate) fn release(&mut self, id: &ClaimId) -> Option<Claim> {
        let place = self.claims.iter().position(|claim| claim.id == *id)?;
        Some(self.claims.remove(place))
    }

    /// Removes a claim that never became a guard, and passes on the news that it was never told.
    pub(crate) fn withdraw(&mut self, id: &ClaimId) {
        if let Some(claim) = self.release(id) {
            self.unclean |= claim.after_unclean;
        }
    }

    /// Removes a claim that did not release.
    pub(crate) fn evict(&mut self, id: &ClaimId) {
        let Some(claim) = self.release(id) else { return };
        self.unclean |= claim.holds() && claim.tenure != Tenure::Lingering;
        if claim.tenure == Tenure::Detached {
            self.evicted.insert(0, claim.id);
            self.evicted.truncate(EVICTED_KEPT);
        }
    }

    /// Revokes the fewest holders, lowest priority first, that make way for `mode`, choosing among
    /// those that `may_revoke` allows. Returns false, and revokes nobody, if they are not enough.
    pub(crate) fn make_way(&mut self, mode: Mode, may_revoke: impl Fn(&Claim) -> bool) -> bool {
        let mut staying: Vec<&mut Claim> =
            self.claims.iter_mut().filter(|claim| claim.holds() && !claim.revoked).collect();
        staying.sort_by_key(|claim| (may_revoke(claim), std::cmp::Reverse(claim.priority)));
        let protected = staying.iter().filter(|claim| !may_revoke(claim)).count();
        let fits = |kept: &usize| {
            Mode::can_share(staying[..*kept].iter().map(|claim| claim.mode).chain([mode]))
        };
        let Some(kept) = (protected..=staying.len()).take_while(fits).last() else { return false };
        staying[kept..].iter_mut().for_each(|claim| claim.revoked = true);
        true
    }

    /// Makes the only holder exclusive, with a new token. Beside others it does nothing (rule 12).
    pub(crate) fn upgrade(&mut self, id: &ClaimId) {
        let is_alone = self.checked && self.holders().all(|holder| holder.id == *id);
        let (next, claim) = (self.token.next().filter(|_| is_alone), self.claim_mut(id));
        let Some((token, claim)) = next.zip(claim) else { return };
        (claim.upgraded_from, claim.token) = (claim.first_token(), Some(token));
        (claim.mode, claim.upgrading) = (Mode::Exclusive, false);
        self.token = token;
    }

    /// Raises the last token to the floor (rule 5). Wall time matters only after a store has
    /// forgotten tokens (rule 11).
    pub(crate) fn check(&mut self, floor: Token, wall: WallTime) {
        self.token = self.token.max(floor).max(Token::from_wall(wall));
        self.checked = true;
    }

    /// Grants from the front of the queue, and stops at the first claim that does not fit, so that
    /// readers cannot starve a writer. Every write ends with this.
    pub(crate) fn grant(&mut self, wall: WallTime) {
        if !self.checked {
            return;
        }
        let after_unclean = self.unclean;
        for next in self.holders().count()..self.claims.len() {
            let fits = Mode::can_share(self.claims[..=next].iter().map(Claim::blocking_mode));
            let Some(token) = self.token.next().filter(|_| fits) else { break };
            let claim = &mut self.claims[next];
            (claim.token, claim.since, claim.after_unclean) = (Some(token), wall, after_unclean);
            (self.token, self.unclean) = (token, false);
        }
    }
}
