//! When somebody else's claim may be evicted (rules 2 and 3).

use std::time::Duration;

use crate::{Claim, ClaimId, Heartbeat, WallTime};

/// How long each of the others' claims must still be watched. All are watched at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Watches(Vec<Watch>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Watch {
    id: ClaimId,
    heartbeat: Heartbeat,
    evictable_at: Option<WallTime>,
    left: Duration,
}

impl Watches {
    /// Starts a whole lease for every heartbeat not seen before. Its claimant counts from sending it,
    /// which was earlier than this, so the claimant's lease always ends first.
    pub(super) fn observe<'a>(&mut self, claims: impl Iterator<Item = &'a Claim>) {
        let before = std::mem::take(&mut self.0);
        // Claims mostly keep their order, so each search starts where the last one ended.
        let mut cursor = 0;
        for claim in claims {
            let found =
                (cursor..before.len()).chain(0..cursor).find(|&at| before[at].id == claim.id);
            cursor = found.map_or(cursor, |at| at + 1);
            let same_heartbeat =
                found.map(|at| &before[at]).filter(|watch| watch.heartbeat == claim.heartbeat);
            self.0.push(Watch {
                id: claim.id.clone(),
                heartbeat: claim.heartbeat,
                evictable_at: claim.evictable_at(),
                left: same_heartbeat.map_or(claim.lease, |watch| watch.left),
            });
        }
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        for watch in &mut self.0 {
            watch.left = watch.left.saturating_sub(elapsed);
        }
    }

    /// The claims that may be evicted. The write that does so is conditional on a view that has the
    /// very heartbeats that were watched, so it fails if any has been renewed since.
    pub(crate) fn dead(&self, wall: WallTime) -> impl Iterator<Item = &ClaimId> {
        self.0.iter().filter(move |watch| watch.due_in(wall).is_zero()).map(|watch| &watch.id)
    }

    /// How much longer this claim's heartbeat must be watched.
    pub(crate) fn left(&self, id: &ClaimId) -> Option<Duration> {
        self.0.iter().find(|watch| watch.id == *id).map(|watch| watch.left)
    }

    /// How long until one more claim may be evicted.
    pub(crate) fn next_due(&self, wall: WallTime) -> Option<Duration> {
        self.0.iter().map(|watch| watch.due_in(wall)).filter(|due| !due.is_zero()).min()
    }
}

impl Watch {
    fn due_in(&self, wall: WallTime) -> Duration {
        self.evictable_at.map_or(self.left, |at| self.left.min(wall.until(at)))
    }
}

/// The claims that looked dead at first sight and have not been renewed since (rule 6).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Suspects(Option<Vec<(ClaimId, Heartbeat)>>);

impl Suspects {
    pub(super) fn observe(&mut self, claims: &[Claim], wall: WallTime) {
        let still = claims.iter().filter(|claim| match self.0 {
            None => claim.is_suspect(wall),
            Some(_) => self.contains(claim),
        });
        self.0 = Some(still.map(|claim| (claim.id.clone(), claim.heartbeat)).collect());
    }

    pub(super) fn contains(&self, claim: &Claim) -> bool {
        self.0
            .iter()
            .flatten()
            .any(|(id, heartbeat)| *heartbeat == claim.heartbeat && *id == claim.id)
    }
}
