//! What a [`Core`] sends. Each method returns `None` if there is nothing to send, or not now.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::claim::Grant;
use super::convert::Conversion;
use super::draft::Draft;
use super::waiter::Waiter;
use super::{ClaimState, Core, Intent, LocalClaim, Request, Settling, View};
use crate::Record;

impl Core {
    /// Reads the record.
    pub fn read(&mut self) -> Option<Request> {
        self.is_ready().then(|| self.send(Request::Read))
    }

    /// Reads the floor for an unchecked record. The reading checks the present view only: it is sent
    /// after that version was seen, so after any cleanup that came before it (rule 5).
    ///
    /// Where the store can forget, it is read for an absent record too, and the create must then be sent
    /// as after [`guess_absent`](Self::guess_absent).
    pub fn read_floor(&mut self) -> Option<Request> {
        let is_needed = match self.epoch {
            Some(_) => {
                self.may_miss_holders() && self.settling != Settling::Now && self.has_waiters()
            }
            None => {
                self.record().is_some_and(|record| !record.checked)
                    && self.floor.is_none()
                    && self.claims.iter().any(LocalClaim::is_waiting)
            }
        };
        (self.is_ready() && is_needed).then(|| self.send(Request::ReadFloor))
    }

    /// Asks for what an admin operation needs done to the floor. A driver may instead run a
    /// [`Raise`](crate::Raise) itself, and pass its result to [`confirm_floor`](Self::confirm_floor).
    pub fn change_floor(&mut self) -> Option<Request> {
        let request = self.floor_change().filter(|_| self.outstanding.is_none())?;
        Some(self.send(request))
    }

    pub(crate) fn floor_change(&self) -> Option<Request> {
        self.admin.as_ref()?.floor_change(self.record())
    }

    /// Deletes a free record that the floor covers.
    pub fn delete(&mut self) -> Option<Request> {
        let allowed = self.admin.as_ref()?.may_delete(self.record()?);
        (self.is_ready() && allowed).then(|| self.send(Request::Delete))
    }

    /// Makes every edit that is due, in one write. With `renew`, that includes a heartbeat for each claim.
    pub fn write(&mut self, renew: bool) -> Option<Request> {
        let mut record = match &self.view {
            _ if !self.is_ready() || !self.may_edit(renew) => return None,
            View::Unknown => return None,
            View::Absent => Record::default(),
            View::Present(record) => Record::clone(record),
        };
        let wall = self.wall;
        let evicted = self.watches.dead(wall).map(|id| record.evict(id)).count() > 0;
        let checked = self.floor.map(|floor| record.check(floor, wall)).is_some();

        let tidied = evicted || checked;
        // Unless it has been tidied, the view shows what it was before the edits.
        let before = tidied.then(|| record.claims.clone());
        let mut draft = Draft {
            record,
            heartbeat: self.next_heartbeat(),
            wall,
            capacity: self.capacity(),
            round_trip: self.round_trip,
            left_out: None,
        };
        self.edit(&mut draft, renew);
        let viewed = self.record().map_or(&[][..], |record| &record.claims);
        let edited = draft.record.claims != before.as_deref().unwrap_or(viewed)
            || self.record().is_some_and(|record| record.notices != draft.record.notices);

        let tidied = tidied && self.may_tidy();
        let repairs = self.admin.as_ref().is_some_and(|admin| admin.is_repairing());
        let reserves = self.reserving.is_some();
        let settles = || self.must_outdate_doubt() || self.must_confirm_conversion();
        (edited || tidied || repairs || reserves || settles()).then(|| self.send_write(draft))
    }

    /// Whether [`write`](Self::write) has anything to send.
    pub(crate) fn would_write(&self, renew: bool) -> bool {
        self.may_edit(renew) && self.clone().write(renew).is_some()
    }

    /// Whether the queue lacks this many places for the first claim that is to join it.
    pub(crate) fn lacks_places(&self, places: usize) -> bool {
        let outside = self.claims.iter().filter(|local| local.is_outside());
        let first = outside.min_by_key(|local| Reverse(local.terms.priority));
        first.zip(self.record()).is_some_and(|(local, record)| {
            let newcomer = || local.as_newcomer(self.next_heartbeat(), self.wall, self.round_trip);
            !record.claims.is_empty() && !record.has_places(&newcomer(), places)
        })
    }

    /// A draft copies the whole record, so none is made for a client that only holds, or awaits its turn.
    pub(crate) fn may_edit(&self, renew: bool) -> bool {
        renew
            || self.admin.is_some()
            || self.reserving.is_some()
            || !self.preemptors.is_empty()
            || self.claims.iter().any(|local| match &local.state {
                ClaimState::Holding(grant) => grant.conversion.is_some(),
                ClaimState::Waiting(waiter) => !self.only_awaits_its_turn(local, waiter),
                _ => true,
            })
    }

    /// Whether a waiter is queued as it should be, and has nobody to revoke or evict and nothing to check.
    fn only_awaits_its_turn(&self, local: &LocalClaim, waiter: &Waiter) -> bool {
        let queued = self.record().and_then(|record| local.find(record, self.writer));
        queued.is_some_and(|claim| !claim.revoked && claim.holding() == local.terms.holding())
            && !local.terms.preempt
            && waiter.passwords_known.as_ref().is_none_or(Vec::is_empty)
            && self.floor.is_none()
            && self.watches.dead(self.wall).next().is_none()
    }

    fn edit(&mut self, draft: &mut Draft, renew: bool) {
        for local in &self.claims {
            draft.remove(local);
        }
        for local in self.claims.iter().filter(|local| renew && local.may_renew()) {
            draft.renew(local);
        }
        for local in &self.claims {
            draft.convert(local);
        }
        // If there is no room for all, it goes to the highest priorities.
        let mut waiters: SmallVec<[_; 4]> =
            self.claims.iter().filter(|local| local.is_waiting()).collect();
        waiters.sort_by_key(|local| Reverse(local.terms.priority));
        for local in waiters {
            if let ClaimState::Waiting(waiter) = &local.state {
                draft.place(local, waiter);
            }
        }
        for &(priority, mode) in &self.preemptors {
            draft.record.make_way(mode, |holder| holder.priority < priority);
        }
        if let Some(admin) = &mut self.admin {
            admin.edit(draft);
        }
    }

    /// Whether evicting or checking is reason enough to write. A `try` that has not joined changes
    /// nothing (rule 6), and a holder can leave it to its next heartbeat. An admin operation cannot wait: the
    /// claim that it was sent to change may be the very one that is evicted.
    fn may_tidy(&self) -> bool {
        let waits = |local: &LocalClaim| matches!(&local.state, ClaimState::Waiting(waiter) if local.listed || waiter.intent == Intent::Wait);
        self.claims.iter().any(waits) || self.admin.as_ref().is_some_and(|admin| !admin.concluded)
    }

    /// A claim that is not in the record can still get there by a write in doubt. Any write at all
    /// rules that out, by taking away the version that it expects (rule 7).
    fn must_outdate_doubt(&self) -> bool {
        self.in_doubt
            && self.claims.iter().any(|local| matches!(local.state, ClaimState::Leaving { .. }))
    }

    fn send_write(&mut self, draft: Draft) -> Request {
        let Draft { mut record, heartbeat, wall, .. } = draft;
        record.grant(wall);
        record.drop_old_notices(wall);
        (record.updated, record.reservation, record.epoch) = (wall, self.reserving, self.epoch);
        for claim in record.claims.iter().filter(|claim| claim.heartbeat == heartbeat) {
            self.heartbeats = heartbeat.count;
            if let Some(local) = super::find(&mut self.claims, &claim.id) {
                local.sent = true;
                local.lease.offer(claim, local.terms.max_drift);
                local.expire(&mut self.events);
            }
        }
        self.send(Request::Write(Arc::new(record)))
    }

    fn is_ready(&self) -> bool {
        self.outstanding.is_none() && !self.is_idle()
    }

    fn send(&mut self, request: Request) -> Request {
        for local in &mut self.claims {
            if let ClaimState::Waiting(Waiter { fresh, .. })
            | ClaimState::Holding(Grant {
                conversion: Some(Conversion::Upgrade { fresh, .. }),
                ..
            }) = &mut local.state
            {
                *fresh |= request != Request::ReadFloor;
            }
        }
        self.is_unused = false;
        self.outstanding.insert(request).clone()
    }
}
