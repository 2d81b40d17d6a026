//! What a [`Core`] makes of the store's answers.

use std::sync::Arc;

use super::seek::Scene;
use super::{Core, Event, Parting, Reply, Request, Snapshot, Stage, View};
use crate::{ClaimId, Record, Tenure};

impl Core {
    /// Takes the reply to the outstanding request. The driver must first [`advance`](Self::advance)
    /// to a time no earlier than the reply's arrival.
    pub fn receive(&mut self, reply: Reply) {
        let Some(request) = self.outstanding.take() else { return };
        match (request, reply) {
            (Request::Read, Reply::Read(snapshot)) => self.observe(snapshot, false),
            (Request::ReadFloor, Reply::Floor(floor)) => self.floor = Some(floor),
            (Request::Read | Request::ReadFloor, _) => {}
            (Request::Write(record), Reply::Applied) => {
                self.observe(Snapshot { record: Some(record), changed: true }, true);
            }
            (Request::Delete, Reply::Applied) => {
                self.observe(Snapshot { record: None, changed: true }, true)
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

    fn forget_view(&mut self) {
        (self.view, self.floor) = (View::Unknown, None);
    }

    /// Nobody will ever see the beat of a write that was not applied, so its count is free again.
    fn retract(&mut self, request: &Request) {
        let Request::Write(record) = request else { return };
        let seen_before =
            |id| self.record().and_then(|view| view.claim(id)).map(|claim| claim.beat);
        let carried_a_beat = record.claims.iter().any(|claim| {
            claim.beat.writer == self.writer
                && claim.beat.count == self.beats
                && seen_before(&claim.id) != Some(claim.beat)
        });
        if carried_a_beat {
            let leases = self.own.iter_mut().map(|own| &mut own.lease);
            for lease in leases.chain(self.mission.as_mut().map(|mission| &mut mission.lease)) {
                lease.retract(self.beats);
            }
            self.beats -= 1;
        }
    }

    fn observe(&mut self, Snapshot { record: stored, changed }: Snapshot, own_write: bool) {
        let absent = Record::default();
        let record = stored.as_deref().unwrap_or(&absent);
        // Only another client's write can have removed a claim, if none of this one's can have landed.
        let by_others = !own_write && !self.in_doubt;
        self.in_doubt &= !changed;
        self.floor = None;
        self.view =
            stored.as_ref().map_or(View::Absent, |record| View::Present(Arc::clone(record)));

        // If a store wrongly reported a write as refused, its beat must still never be used again.
        let own_beats = record.claims.iter().filter(|claim| claim.beat.writer == self.writer);
        self.beats = own_beats.map(|claim| claim.beat.count).fold(self.beats, u64::max);

        for own in &mut self.own {
            let claim = own.find(record, self.writer);
            own.observe(claim, changed, &mut self.events);
            if let (Stage::Seeking(seek), Some(claim)) = (&mut own.stage, claim)
                && claim.revoked
            {
                seek.passwords_known = None;
            }
        }
        self.finish_leaving(by_others);
        self.watch_others(record);
        self.judge_seekers(record);

        if let Some(mission) = &mut self.mission
            && let Some(outcome) =
                mission.observe(stored.as_deref(), changed, self.writer, self.wall)
        {
            mission.concluded = true;
            self.events.push(Event::Concluded(outcome));
        }
    }

    pub(super) fn watch_others(&mut self, record: &Record) {
        let others = record.claims.iter().filter(|claim| {
            claim.beat.writer != self.writer || !self.own.iter().any(|own| own.id == claim.id)
        });
        self.watches.observe(others);
    }

    fn judge_seekers(&mut self, record: &Record) {
        let leaving = self.own.iter().filter(|own| {
            own.listed && matches!(own.stage, Stage::Leaving { .. }) && own.stay().is_none()
        });
        let leaving: Vec<ClaimId> = leaving.map(|own| own.id.clone()).collect();
        let (wall, write_interval, next_beat) = (self.wall, self.write_interval, self.next_beat());
        let scene =
            Scene { record, watches: &self.watches, leaving: &leaving, wall, write_interval };
        for own in &mut self.own {
            if !matches!(&own.stage, Stage::Seeking(seek) if seek.fresh) {
                continue;
            }
            let claim = own
                .find(record, self.writer)
                .cloned()
                .unwrap_or_else(|| own.as_newcomer(next_beat, wall));
            if let Stage::Seeking(seek) = &mut own.stage
                && let Some(why) = seek.judge(&claim, own.listed, &scene)
            {
                own.decline(why, &mut self.events);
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
        self.own.retain_mut(|own| {
            let Stage::Leaving { parting, .. } = own.stage else { return true };
            if own.sent && !settled {
                return true;
            }
            let id = own.id.clone();
            let claim = record.as_deref().and_then(|record| own.find(record, writer));
            let event = match (claim, parting) {
                (None, _) => Event::Left { id, ousted: removed_by_others },
                (Some(claim), _) if claim.tenure == Tenure::Lingering => {
                    Event::Left { id, ousted: false }
                }
                (Some(claim), Parting::Detach(_))
                    if claim.tenure == Tenure::Detached
                        && own.lease.has_confirmed(claim.beat.count) =>
                {
                    events.push(Event::Detached(id, own.lease.left()));
                    own.stage = Stage::Detached;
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
