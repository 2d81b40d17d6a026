//! What a [`Core`] sends. Each method returns `None` if there is nothing to send, or not now.

use std::sync::Arc;

use super::draft::Draft;
use super::{Core, Intent, Own, Request, Stage, View};
use crate::Record;

impl Core {
    /// Reads the record.
    pub fn read(&mut self) -> Option<Request> {
        self.is_ready().then(|| self.send(Request::Read))
    }

    /// Reads the floor for an unchecked record. The reading checks the present view only: it is sent
    /// after that version was seen, so after any cleanup that came before it (rule 5).
    pub fn read_floor(&mut self) -> Option<Request> {
        let unchecked = self.record().is_some_and(|record| !record.checked);
        let seeking = self.own.iter().any(|own| matches!(own.stage, Stage::Seeking(_)));
        (self.is_ready() && unchecked && seeking && self.floor.is_none())
            .then(|| self.send(Request::ReadFloor))
    }

    /// Deletes a free record that the floor covers.
    pub fn delete(&mut self) -> Option<Request> {
        let allowed = self.mission.as_ref()?.may_delete(self.record()?);
        (self.is_ready() && allowed).then(|| self.send(Request::Delete))
    }

    /// Makes every edit that is due, in one write. With `renew`, that includes a beat for each claim.
    pub fn write(&mut self, renew: bool) -> Option<Request> {
        let mut record = match &self.view {
            _ if !self.is_ready() || !self.may_edit(renew) => return None,
            View::Unknown => return None,
            View::Absent => Record::default(),
            View::Present(record) => Record::clone(record),
        };
        let wall = self.wall;
        let evicted = self.watches.dead(wall).map(|id| record.oust(id)).count() > 0;
        let checked = self.floor.map(|floor| record.check(floor, wall)).is_some();

        let before = record.claims.clone();
        let mut draft =
            Draft { record, beat: self.next_beat(), wall, write_interval: self.write_interval };
        self.edit(&mut draft, renew);
        let edited = draft.record.claims != before;

        let tidied = (evicted || checked) && self.may_tidy();
        (edited || tidied || self.must_outdate_doubt()).then(|| self.send_write(draft))
    }

    /// A draft copies the whole record, so none is made for a client that only holds.
    fn may_edit(&self, renew: bool) -> bool {
        renew
            || self.mission.is_some()
            || self.own.iter().any(|own| !matches!(own.stage, Stage::Holding(_)))
    }

    fn edit(&mut self, draft: &mut Draft, renew: bool) {
        for own in &self.own {
            draft.part(own);
        }
        for own in self.own.iter().filter(|own| renew && own.may_beat()) {
            draft.renew(own);
        }
        for own in &self.own {
            if let Stage::Seeking(seek) = &own.stage {
                draft.seek(own, seek);
            }
        }
        if let Some(mission) = &mut self.mission {
            mission.edit(draft);
        }
    }

    /// Whether evicting or checking is reason enough to write. A `try` that has not joined changes
    /// nothing (rule 6), and a holder can leave it to its next beat. An errand cannot wait: the
    /// claim that it was sent to change may be the very one that is evicted.
    fn may_tidy(&self) -> bool {
        let waits = |own: &Own| matches!(&own.stage, Stage::Seeking(seek) if own.listed || seek.intent == Intent::Wait);
        self.own.iter().any(waits)
            || self.mission.as_ref().is_some_and(|mission| !mission.concluded)
    }

    /// A claim that is not in the record can still get there by a write in doubt. Any write at all
    /// rules that out, by taking away the version that it expects (rule 7).
    fn must_outdate_doubt(&self) -> bool {
        self.in_doubt && self.own.iter().any(|own| matches!(own.stage, Stage::Leaving { .. }))
    }

    fn send_write(&mut self, draft: Draft) -> Request {
        let Draft { mut record, beat, wall, .. } = draft;
        record.grant(wall);
        record.updated = wall;
        for claim in record.claims.iter().filter(|claim| claim.beat == beat) {
            self.beats = beat.count;
            if let Some(own) = super::find(&mut self.own, &claim.id) {
                own.sent = true;
                own.lease.offer(claim, own.terms.max_drift);
                own.expire(&mut self.events);
            }
        }
        self.send(Request::Write(Arc::new(record)))
    }

    fn is_ready(&self) -> bool {
        self.outstanding.is_none() && !self.is_idle()
    }

    fn send(&mut self, request: Request) -> Request {
        for own in &mut self.own {
            if let Stage::Seeking(seek) = &mut own.stage {
                seek.fresh = true;
            }
        }
        self.outstanding.insert(request).clone()
    }
}
