//! Passes what the machine has decided on to callers and subscribers.

use leasehold_protocol::{ClaimId, Decline, Event, Loss, Validity};

use super::Patience;
use super::claims::{Claims, Place, Served};
use crate::detached::{lost_detached, no_such_lease};
use crate::handoff::{Deadline, Ending, Grant, Refusal};
use crate::host::Now;
use crate::session::{Session, queue_full};
use crate::{EventKind, LostReason, Token};

impl Claims {
    pub(super) fn dispatch_events(&mut self, session: &mut Session) {
        // Deadlines go first, so that no caller sees a grant or a renewal without its deadline.
        self.publish_deadlines(session);
        for event in session.core.events() {
            self.dispatch(session, event);
        }
    }

    fn publish_deadlines(&mut self, session: &mut Session) {
        let mut found_lost = Vec::new();
        for (id, validity) in session.core.guards() {
            let Some(served) = self.served.get(id).filter(|served| served.place != Place::Lost)
            else {
                continue;
            };
            match served.entry.slot.set_deadline(deadline(validity, session.now)) {
                Ok(()) | Err(LostReason::Released) => {}
                Err(reason) => found_lost.push((id.clone(), reason)),
            }
        }
        // A caller read the clock first, and found the guard run out. That stands.
        for (id, reason) in found_lost {
            session.core.lose(&id);
            self.lose(session, &id, reason);
        }
    }

    fn dispatch(&mut self, session: &mut Session, event: Event) {
        match event {
            Event::Granted { id, token, after_unclean } => {
                self.grant(session, &id, Grant { token: Token::new(token), after_unclean });
            }
            Event::Declined(id, why) => {
                self.stop_waiting(&id);
                if let Some(served) = self.set_place(&id, Place::Leaving) {
                    served.entry.refuse(refusal(session, &id, why));
                }
            }
            Event::Renewed(id) => {
                if let Some(served) = self.served.get_mut(&id) {
                    if let Some(number) = served.renewals.pending.take() {
                        served.entry.slot.update(|state| state.renewed = state.renewed.max(number));
                    }
                    served.renewals.ask_next(session, &id);
                }
            }
            Event::Revoked(id) => {
                if let Some(served) = self.served.get(&id) {
                    served
                        .entry
                        .slot
                        .update(|state| (state.revoked, state.changes) = (true, state.changes + 1));
                    self.emit(session, served, EventKind::Revoked);
                }
            }
            Event::Lost(id, loss) => self.lose(session, &id, lost_reason(loss)),
            Event::Detached(id, left) => {
                self.limits.forget(&id);
                if let Some(served) = self.served.get(&id) {
                    let ending = Ok(Ending::Detached { until: session.now.wall + left });
                    served.entry.slot.end(ending);
                }
            }
            Event::Left { id, ousted } => self.left(session, &id, ousted),
            Event::Concluded(_) => {}
        }
    }

    fn grant(&mut self, session: &Session, id: &ClaimId, grant: Grant) {
        self.stop_waiting(id);
        self.limits.forget(id);
        self.backlog.granted(id);
        let Some(served) = self.served.get_mut(id).filter(|served| served.place == Place::Seeking)
        else {
            return;
        };
        let waited = session
            .now
            .monotonic
            .saturating_sub(std::mem::replace(&mut served.since, session.now.monotonic));
        (served.place, served.token) = (Place::Holding, Some(grant.token));
        metrics::histogram!("leasehold_wait_seconds").record(waited);
        let served = &self.served[id];
        self.emit(session, served, EventKind::Granted { after_unclean: grant.after_unclean });
        served.entry.slot.answer(Ok(grant));
    }

    pub(super) fn lose(&mut self, session: &Session, id: &ClaimId, reason: LostReason) {
        let Some(served) = self.served.get_mut(id).filter(|served| served.place == Place::Holding)
        else {
            return;
        };
        served.place = Place::Lost;
        let served = &self.served[id];
        self.emit(session, served, EventKind::Lost(reason));
        served.entry.slot.lose(reason);
    }

    fn left(&mut self, session: &mut Session, id: &ClaimId, ousted: bool) {
        if self.backlog.left(id) {
            let outside = self.set_place(id, Place::Outside);
            if outside.is_some_and(|served| matches!(served.entry.patience, Patience::None(_))) {
                self.look_last(session, id);
            }
            return;
        }
        // A release that is slow to land may find its claim evicted, which harmed no work.
        let in_time = |served: &Served| !served.entry.slot.is_past_deadline(session.now);
        let ousted = ousted && self.served.get(id).is_some_and(in_time);
        if let Some(served) = self.served.get(id).filter(|served| served.token.is_some()) {
            metrics::histogram!("leasehold_hold_seconds")
                .record(session.now.monotonic.saturating_sub(served.since));
            if served.entry.slot.read(|state| state.lost) == Some(LostReason::Released) {
                self.emit(
                    session,
                    served,
                    if ousted { EventKind::Lost(LostReason::Removed) } else { EventKind::Released },
                );
            }
        }
        self.end(id, Ok(Ending::Left { ousted }));
    }

    pub(super) fn emit(&self, session: &Session, served: &Served, kind: EventKind) {
        if let Some(token) = served.token {
            self.context.events.emit(&session.name, token, kind);
        }
    }
}

fn deadline(validity: Validity, now: Now) -> Deadline {
    Deadline {
        monotonic: now.monotonic + validity.safe_for,
        wall: validity
            .trusts_wall
            .then(|| leasehold_protocol::WallTime::from(now.wall).plus(validity.safe_for).into()),
        margin: validity.margin,
        ends_by: lost_reason(validity.ends_by),
    }
}

fn lost_reason(loss: Loss) -> LostReason {
    match loss {
        Loss::Expired => LostReason::Expired,
        Loss::Revoked => LostReason::Revoked,
        Loss::HeldTooLong => LostReason::HeldTooLong,
        Loss::Removed => LostReason::Removed,
    }
}

fn refusal(session: &Session, id: &ClaimId, why: Decline) -> Refusal {
    match why {
        Decline::Busy => Refusal::Busy,
        Decline::AlreadyDetached => Refusal::AlreadyDetached,
        Decline::Full => Refusal::Failed(queue_full(&session.name)),
        Decline::NotHeld => Refusal::Failed(no_such_lease(&session.name, id)),
        Decline::Lost => Refusal::Failed(lost_detached(&session.name, id)),
    }
}
