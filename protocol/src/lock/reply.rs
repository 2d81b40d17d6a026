//! What a [`Core`] makes of the store's answers.

use std::sync::Arc;

use super::lease::Sight;
use super::waiter::Situation;
use super::{ClaimState, Core, Event, Outcome, ReleaseReason, Reply, Request, Snapshot, View};
use crate::{ClaimId, Record, Tenure};

impl Core {
    /// Takes the reply to the outstanding request. The driver must first [`advance`](Self::advance)
    /// to a time no earlier than the reply's arrival.
    pub fn receive(&mut self, reply: Reply) {
        let Some(request) = self.outstanding.take() else { return };
        let epoch = self.epoch;
        match (request, reply) {
            (Request::Read, Reply::Read(snapshot)) => self.observe(snapshot, false),
            (Request::ReadFloor, Reply::Floor(floor)) => self.floor = Some(floor),
            (Request::ReadFloor, Reply::Settled(floor, epoch)) => self.note_settled(floor, epoch),
            (Request::ReadFloor, Reply::Unsettled(_)) => self.note_unsettled(),
            (Request::Read, Reply::Damaged(replacement)) => {
                if self.admin.as_mut().is_some_and(|admin| admin.note_damage()) {
                    (self.epoch, self.view) = (replacement.epoch, View::Present(replacement));
                }
            }
            (Request::RaiseFloor(_), Reply::FloorRaised(Some(floor))) => self.confirm_floor(floor),
            (Request::RaiseFloor(_), Reply::FloorRaised(None)) => {
                self.forget_view();
                self.conclude(Outcome::UnsafeDeletes);
            }
            (Request::RaiseFloor(_), Reply::Unsettled(_)) => {
                self.forget_view();
                self.conclude(Outcome::InUse);
            }
            (Request::RepairFloor, Reply::FloorRepaired(damaged)) => {
                self.conclude(Outcome::Repaired(damaged));
            }
            (
                Request::Read | Request::ReadFloor | Request::RaiseFloor(_) | Request::RepairFloor,
                _,
            ) => {}
            (Request::Write(record), Reply::Applied) => {
                self.reserving.take_if(|it| Some(*it) == record.reservation);
                self.observe(Snapshot { record: Some(record), changed: true, epoch }, true);
            }
            (Request::Delete, Reply::Applied) => {
                self.observe(Snapshot { record: None, changed: true, epoch }, true)
            }
            (request, Reply::NotApplied) => self.retract(&request),
            (request, Reply::Refused(found)) => {
                self.retract(&request);
                self.forget_view();
                if let Some(snapshot) = found {
                    self.observe(snapshot, false);
                }
            }
            (Request::Write(_) | Request::Delete, _) => {
                self.in_doubt = true;
                self.forget_view();
            }
        }
        self.finish_leaving(false);
    }

    pub(super) fn forget_view(&mut self) {
        (self.view, self.floor) = (View::Unknown, None);
    }

    /// Nobody will ever see the heartbeat of a write that was not applied, so its count is free again.
    fn retract(&mut self, request: &Request) {
        let Request::Write(record) = request else { return };
        let seen_before =
            |id| self.record().and_then(|view| view.claim(id)).map(|claim| claim.heartbeat);
        let carried_a_heartbeat = record.claims.iter().any(|claim| {
            claim.heartbeat.writer == self.writer
                && claim.heartbeat.count == self.heartbeats
                && seen_before(&claim.id) != Some(claim.heartbeat)
        });
        if carried_a_heartbeat {
            let leases = self.claims.iter_mut().map(|local| &mut local.lease);
            for lease in leases.chain(self.admin.as_mut().map(|admin| &mut admin.lease)) {
                lease.retract(self.heartbeats);
            }
            self.heartbeats -= 1;
        }
    }

    fn observe(&mut self, Snapshot { record: stored, changed, epoch }: Snapshot, own_write: bool) {
        let stored = self.enter_epoch(epoch, stored);
        let sight = Sight { changed, confirms: own_write || !self.distrusts_reads() };
        let absent = Record::default();
        let record = stored.as_deref().unwrap_or(&absent);
        // Only another client's write can have removed a claim, if none of this one's can have landed.
        let by_others = !own_write && !self.in_doubt;
        self.in_doubt &= !changed;
        self.floor = None;
        self.view =
            stored.as_ref().map_or(View::Absent, |record| View::Present(Arc::clone(record)));

        // If a store wrongly reported a write as refused, its heartbeat must still never be used again.
        let local_heartbeats =
            record.claims.iter().filter(|claim| claim.heartbeat.writer == self.writer);
        self.heartbeats =
            local_heartbeats.map(|claim| claim.heartbeat.count).fold(self.heartbeats, u64::max);

        for local in &mut self.claims {
            if record.cancelled(&local.id, self.writer).is_some() {
                local.cancel(&mut self.events);
            }
            let claim = local.find(record, self.writer);
            local.observe(record, claim, sight, &mut self.events);
            if let (ClaimState::Waiting(waiter), Some(claim)) = (&mut local.state, claim)
                && claim.revoked
            {
                waiter.passwords_known = None;
            }
        }
        self.finish_leaving(by_others);
        self.watch_others(record);
        self.judge_waiters(record);
        self.judge_conversions(record, sight.confirms);

        let must_wait = self.may_miss_holders() && self.has_waiters();
        if let Some(admin) = self.admin.as_mut().filter(|_| !must_wait)
            && let Some(outcome) = admin.observe(stored.as_ref(), sight, self.writer, self.wall)
        {
            self.conclude(outcome);
        }
    }

    pub(super) fn conclude(&mut self, outcome: Outcome) {
        self.admin.iter_mut().for_each(|admin| admin.concluded = true);
        self.events.push(Event::Concluded(outcome));
    }

    pub(super) fn watch_others(&mut self, record: &Record) {
        let others = record.claims.iter().filter(|claim| {
            claim.heartbeat.writer != self.writer
                || !self.claims.iter().any(|local| local.id == claim.id)
        });
        self.watches.observe(others);
    }

    pub(super) fn judge_waiters(&mut self, record: &Record) {
        let leaving = self.claims.iter().filter(|local| {
            local.listed
                && matches!(local.state, ClaimState::Leaving { .. })
                && local.stay().is_none()
        });
        let leaving: Vec<ClaimId> = leaving.map(|local| local.id.clone()).collect();
        let (wall, capacity, next_heartbeat) = (self.wall, self.capacity(), self.next_heartbeat());
        let (watches, leaving, may_miss_holders) =
            (&self.watches, &leaving, self.may_miss_holders());
        let situation = Situation { record, watches, leaving, wall, capacity, may_miss_holders };
        for local in &mut self.claims {
            if !matches!(&local.state, ClaimState::Waiting(waiter) if waiter.fresh) {
                continue;
            }
            let claim = local
                .find(record, self.writer)
                .cloned()
                .unwrap_or_else(|| local.as_newcomer(next_heartbeat, wall, self.round_trip));
            if let ClaimState::Waiting(waiter) = &mut local.state
                && let Some(why) = waiter.judge(&claim, local.listed, &situation)
            {
                local.decline(why, &mut self.events);
            }
        }
    }

    /// Forgets each leaving claim that is where it should be and that no write can bring back.
    /// Reading "not there" proves nothing while a write is in flight or in doubt (rule 7).
    pub(super) fn finish_leaving(&mut self, removed_by_others: bool) {
        let writing = matches!(self.outstanding, Some(Request::Write(_)));
        let settled = self.view != View::Unknown && !self.in_doubt && !writing;
        let record = self.record().cloned();
        let (writer, events) = (self.writer, &mut self.events);
        let mut left_behind = false;
        self.claims.retain_mut(|local| {
            let ClaimState::Leaving { reason, .. } = local.state else { return true };
            if local.sent && !settled {
                return true;
            }
            let id = local.id.clone();
            let claim = record.as_deref().and_then(|record| local.find(record, writer));
            let event = match (claim, reason) {
                (None, _) => Event::Left { id, evicted: removed_by_others && !local.forgotten },
                (Some(claim), _) if claim.tenure == Tenure::Lingering => {
                    Event::Left { id, evicted: false }
                }
                (Some(claim), ReleaseReason::Detach(_))
                    if claim.tenure == Tenure::Detached
                        && local.lease.has_confirmed(claim.heartbeat.count) =>
                {
                    events.push(Event::Detached(id, local.lease.left()));
                    local.state = ClaimState::Detached;
                    return true;
                }
                (Some(_), _) => return true,
            };
            events.push(event);
            left_behind |= claim.is_some();
            false
        });
        if let Some(record) = record.filter(|_| left_behind) {
            self.watch_others(&record);
        }
    }
}
