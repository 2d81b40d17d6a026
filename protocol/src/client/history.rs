//! When a hold goes into its lock's history, and so when a period is run (rule 13).
//!
//! A holder writes before its caller has the lock, and again before it lets go. So whoever is granted
//! next finds a success recorded, unless the runner died or lost the lock first.

use std::collections::VecDeque;

use super::Endpoint;
use super::call::HeldLock;
use super::failure::Failure;
use super::guard::Release;
use super::message::{Answer, CallId, Effects};
use super::side::Then;
use crate::{
    AdminOp, Claim, Ending, HistoryEntry, Loss, Name, Note, SideOp, Tenure, Token, Writer,
};

impl Endpoint {
    /// A finished period stays so, which spares its later hosts the wait for the lock.
    pub(super) fn peek_at_period(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let plan = self.calls.get_mut(&id)?.plan.as_mut()?;
        let Some(period) = &mut plan.period else { return self.take_next(id, fx) };
        period.runner = Writer::from_random(fx.entropy.identity());
        let peek = (plan.names.first()?.clone(), SideOp::Peek(period.clone()));
        self.start_side_work(id, [peek].into(), Then::Acquire, fx)
    }

    /// A call has all its locks.
    pub(super) fn record_start(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let notes = self.notes(id, |lock| Some(lock.beside.clone()))?;
        if notes.is_empty() {
            self.hand_out(id, fx)
        } else {
            self.start_side_work(id, notes, Then::HandOut, fx)
        }
    }

    /// A caller has let go of its guard, which `loss` may have ended before.
    pub(super) fn record_end(
        &mut self,
        id: CallId,
        release: Release,
        loss: Option<Loss>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let outcome = match loss {
            None => Ending::Released,
            Some(Loss::Revoked) => Ending::Revoked,
            Some(Loss::Removed) => Ending::Broken,
            Some(Loss::Expired | Loss::HeldTooLong | Loss::Companion) => Ending::Expired,
        };
        self.entries(id)?.for_each(|entry| entry.end(outcome, Some(fx.now.wall)));
        let notes = self.notes(id, |_| None)?;
        if notes.is_empty() {
            return self.leave(id, release, fx);
        }
        let call = self.calls.get(&id)?;
        // A success that is not recorded in time is an unclean end, so that the next runner can look.
        for lock in call.locks.iter().filter(|_| loss.is_none() && !call.has_succeeded()) {
            self.sessions.get_mut(lock.session)?.core.mark_let_go(&lock.grant.id, release.reason);
        }
        self.start_side_work(id, notes, Then::Release(release), fx)
    }

    pub(super) fn entries(
        &mut self,
        id: CallId,
    ) -> Option<impl Iterator<Item = &mut HistoryEntry>> {
        Some(self.calls.get_mut(&id)?.locks.iter_mut().filter_map(|lock| lock.entry.as_deref_mut()))
    }

    /// One for each of a call's locks that has a history. The first lock has the periods.
    fn notes(
        &self,
        id: CallId,
        begins_beside: impl Fn(&HeldLock) -> Option<Vec<Token>>,
    ) -> Option<VecDeque<(Name, SideOp)>> {
        let call = self.calls.get(&id)?;
        let mut period = call.plan.as_ref()?.period.as_ref();
        let notes = call.locks.iter().filter_map(|lock| {
            let (entries, period) = (vec![*lock.entry.clone()?], period.take().cloned());
            let note = Note { entries, begins_beside: begins_beside(lock), period };
            Some((lock.grant.name.clone(), SideOp::Note(note)))
        });
        Some(notes.collect())
    }

    /// Answers an admin operation, once the holds that it has ended are in the history. Their own
    /// processes may be dead, and a detached lease has none.
    pub(super) fn record_operation(
        &mut self,
        id: CallId,
        answer: Result<Answer, Failure>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.get(self.calls.get(&id)?.admin_session?)?;
        let (admin, wall) = (session.core.admin.as_deref()?, fx.now.wall);
        let ended = |claim: &Claim| {
            let mut entry = HistoryEntry::of(claim)?;
            let is_lingering = claim.tenure == Tenure::Lingering;
            // It may have released between the first look and the write.
            let record = session.core.record();
            let is_revoked = record.is_some_and(|it| {
                it.holders().any(|it| it.revoked && it.first_token() == Some(entry.token))
            });
            let is_broken = !admin.escaped.contains(&claim.id)
                && record.is_some_and(|it| it.forced(&claim.id, entry.token).is_some());
            let (outcome, until) = match (&admin.operation, &answer) {
                (AdminOp::Revoke(_), _) if is_revoked && !is_lingering => (Ending::Revoked, None),
                (AdminOp::Break(_), _) if is_broken && !is_lingering => {
                    (Ending::Broken, Some(wall))
                }
                (AdminOp::Release(_), Ok(_)) => (Ending::Released, Some(wall)),
                (AdminOp::Release(_), Err(Failure::LeaseOver(..))) => {
                    (Ending::Expired, Some(claim.wall_deadline()))
                }
                _ => return None,
            };
            entry.forced = admin.forced.clone().filter(|_| outcome >= Ending::Revoked);
            entry.end(if claim.revoked { outcome.max(Ending::Revoked) } else { outcome }, until);
            Some(entry)
        };
        let entries: Vec<_> = admin.targets.iter().flatten().filter_map(ended).collect();
        if entries.is_empty() {
            return self.finish(id, Some(answer), fx);
        }
        let note = (session.name.clone(), SideOp::Note(Note { entries, ..Note::default() }));
        self.end_admin_session(id, fx);
        self.start_side_work(id, [note].into(), Then::Answer(Box::new(answer)), fx)
    }
}
