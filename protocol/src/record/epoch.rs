//! How a lock outlasts a store that can forget what it has acknowledged (rule 11).

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::json::millis;
use super::{Claim, ClaimId, Mode, Record, write_id_text};

/// What all clients of a store that can forget must agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Recovery {
    /// No lease is longer, so every guard that the store has forgotten ends within this time.
    pub max_lease: Duration,
    /// The store acknowledges a write once this many replicas have it, and may show it before.
    pub min_replicas: u16,
}

/// A time in which a store forgets nothing.
///
/// If the store acknowledges a write in an epoch, it has acknowledged none in any other since that
/// epoch began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "EpochJson", try_from = "EpochJson")]
pub struct Epoch {
    /// The store's name for it, which is never zero. Later ones need not be higher.
    pub id: u64,
    /// The terms on which its records were written.
    pub recovery: Recovery,
}

#[derive(Serialize, Deserialize)]
struct EpochJson {
    id: SmolStr,
    max_lease_ms: u64,
    min_replicas: u16,
}

impl Record {
    /// What is left of this record in another epoch. Its holders may be out of date, and others may be
    /// missing, so it has none, and grants nothing until it is checked again.
    pub(crate) fn carried_into(&self, epoch: Option<Epoch>) -> Self {
        let mut record = Self { epoch, checked: false, reservation: None, ..self.clone() };
        self.holders().for_each(|holder| record.evict(&holder.id));
        record
    }

    /// Whether a holder that the store has forgotten may return.
    pub(crate) fn takes_back(&self, id: &ClaimId, mode: Mode) -> bool {
        !self.checked
            && self.holders().all(|holder| holder.id != *id)
            && Mode::can_share(self.holders().map(|holder| holder.mode).chain([mode]))
    }

    /// Makes such a claim a holder again, if it may be. The record stays unchecked.
    pub(crate) fn put_back(&mut self, claim: Claim) {
        if self.takes_back(&claim.id, claim.mode) {
            self.release(&claim.id);
            self.token = self.token.max(claim.token.unwrap_or_default());
            // Whoever was evicted with the old epoch was this holder, or had gone before it.
            self.unclean &= claim.mode != Mode::Exclusive;
            self.claims.insert(self.holders().count(), claim);
        }
    }
}

impl From<Epoch> for EpochJson {
    fn from(Epoch { id, recovery: Recovery { max_lease, min_replicas } }: Epoch) -> Self {
        Self { id: write_id_text(id), max_lease_ms: millis(max_lease), min_replicas }
    }
}

impl TryFrom<EpochJson> for Epoch {
    type Error = &'static str;

    fn try_from(json: EpochJson) -> Result<Self, Self::Error> {
        let id = u64::from_str_radix(&json.id, 16).map_err(|_| "an epoch is 16 hex digits")?;
        let max_lease = Duration::from_millis(json.max_lease_ms);
        Ok(Self { id, recovery: Recovery { max_lease, min_replicas: json.min_replicas } })
    }
}
