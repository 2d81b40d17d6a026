//! The claims that one driver serves, and what their callers' commands do to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Backlog, ClaimId, Intent, Parting, Timing, Token};
use tokio::sync::oneshot;

use super::limits::Limits;
use super::{Command, Entry};
use crate::context::Context;
use crate::handoff::{Ending, Mailbox, Refusal};
use crate::session::Session;
use crate::{Error, EventKind, LostReason};

pub(super) struct Claims {
    pub(super) context: Arc<Context>,
    pub(super) served: BTreeMap<ClaimId, Served>,
    pub(super) backlog: Backlog,
    pub(super) limits: Limits,
    mailbox: Arc<Mailbox<Command>>,
    /// The waiters that have a password, and the holders that it has been tried on.
    challengers: BTreeMap<ClaimId, Vec<Token>>,
    /// Dropped, which answers them, once only holders are left.
    closers: Vec<oneshot::Sender<()>>,
}

pub(super) struct Served {
    pub(super) entry: Box<Entry>,
    pub(super) place: Place,
    /// When it was entered or, once granted, when it was granted.
    pub(super) since: Duration,
    pub(super) token: Option<crate::Token>,
    pub(super) renewals: Renewals,
}

/// A caller's requests for a renewal, by number. The machine answers only the latest that it was given,
/// so it is given one at a time.
#[derive(Default)]
pub(super) struct Renewals {
    pub(super) pending: Option<u64>,
    /// All that came since, as one.
    held: Option<(u64, Option<Timing>)>,
}

impl Renewals {
    fn hold(&mut self, number: u64, timing: Option<Timing>) {
        let (earlier, earlier_timing) = self.held.unwrap_or_default();
        self.held = Some((number.max(earlier), timing.or(earlier_timing)));
    }

    pub(super) fn ask_next(&mut self, session: &mut Session, id: &ClaimId) {
        if self.pending.is_none()
            && let Some((number, timing)) = self.held.take()
        {
            self.pending = Some(number);
            session.core.ask_to_renew(id, timing);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// Queued locally.
    Outside,
    /// Leaving the machine, to queue locally again.
    Displaced,
    Seeking,
    Holding,
    Lost,
    Leaving,
}

impl Place {
    pub(super) fn is_waiting(self) -> bool {
        matches!(self, Self::Outside | Self::Displaced | Self::Seeking)
    }
}

impl Claims {
    pub(super) fn new(context: Arc<Context>, mailbox: Arc<Mailbox<Command>>) -> Self {
        let (served, backlog, limits, challengers, closers) = Default::default();
        Self { context, served, backlog, limits, mailbox, challengers, closers }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.served.is_empty()
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.served.values().any(|served| served.place.is_waiting())
    }

    pub(super) fn obey(&mut self, session: &mut Session, command: Command) {
        match command {
            Command::Enter(entry) => self.enter(session, entry),
            Command::Leave { id, parting, awaited } => {
                if awaited && self.served.contains_key(&id) {
                    self.limits.tolerate(&id, session.now.monotonic, self.context.connect_timeout);
                }
                self.leave(session, &id, parting);
            }
            Command::HandOver(id) => {
                session.core.hand_over(&id);
                self.forget(&id);
            }
            Command::Renew { id, timing, number } => {
                if let Some(served) = self.served.get_mut(&id) {
                    served.renewals.hold(number, timing);
                    served.renewals.ask_next(session, &id);
                }
            }
            Command::KnowsPassword { id, holder } => session.core.knows_password(&id, holder),
            Command::Close(closer) => {
                self.closers.push(closer);
                self.fail_waiters(session, &Error::closed());
            }
        }
    }

    fn enter(&mut self, session: &mut Session, entry: Box<Entry>) {
        let (id, now) = (entry.id.clone(), session.now.monotonic);
        if self.served.contains_key(&id) {
            // Its call's last claim is still being withdrawn, from a store that has long been silent.
            return entry.refuse(Refusal::Failed(session.unavailable(&self.context)));
        }
        if self.is_empty() {
            self.limits.awaited_since = now;
        }
        let intent = entry.patience.intent();
        if let Some(deadline) = entry.patience.deadline() {
            self.limits.time_out(&id, deadline);
        }
        if intent != Intent::Wait {
            self.limits.tolerate(&id, now, self.context.connect_timeout);
        }
        if entry.password.is_some() && intent == Intent::Wait {
            self.challengers.insert(id.clone(), Vec::new());
        }
        // A takeover must not wait its turn, and a deadlock can only be found from the record.
        let holds_others =
            entry.terms.label.as_ref().is_some_and(|label| !label.holding.is_empty());
        let place = if intent != Intent::Wait || entry.password.is_some() || holds_others {
            session.core.enter(id.clone(), Arc::clone(&entry.terms), intent);
            Place::Seeking
        } else {
            self.backlog.push(id.clone(), entry.terms.priority);
            Place::Outside
        };
        let renewals = Renewals::default();
        self.served.insert(id, Served { entry, place, since: now, token: None, renewals });
    }

    pub(super) fn leave(&mut self, session: &mut Session, id: &ClaimId, parting: Parting) {
        self.stop_waiting(id);
        // A caller can learn of a loss before its driver does, from the clock or from a companion.
        let lost = self.served.get(id).and_then(|it| it.entry.slot.read(|state| state.lost));
        if let Some(reason) = lost.filter(|reason| *reason != LostReason::Released) {
            self.lose(session, id, reason);
        }
        let Some(served) = self.served.get_mut(id) else { return };
        if std::mem::replace(&mut served.place, Place::Leaving) == Place::Outside {
            self.end(id, Ok(Ending::Left { ousted: false }));
        } else {
            session.core.leave(id, parting);
        }
    }

    /// Takes a claim out of everything that concerns only waiters.
    pub(super) fn stop_waiting(&mut self, id: &ClaimId) {
        self.backlog.remove(id);
        self.challengers.remove(id);
        if let Some(deadline) =
            self.served.get(id).and_then(|served| served.entry.patience.deadline())
        {
            self.limits.cancel_timeout(id, deadline);
        }
    }

    pub(super) fn fail(&mut self, session: &mut Session, id: &ClaimId, error: Error) {
        if let Some(served) = self.served.get(id) {
            served.entry.refuse(Refusal::Failed(error));
        }
        self.leave(session, id, Parting::Withdraw);
    }

    pub(super) fn fail_waiters(&mut self, session: &mut Session, error: &Error) {
        // A grant that is on its way to its caller is no longer a wait.
        self.dispatch_events(session);
        let waiting = self.served.iter().filter(|(_, served)| served.place.is_waiting());
        for id in waiting.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.fail(session, &id, error.clone());
        }
    }

    /// Holders go on trying until their deadline. Others give up at once if retrying cannot help.
    pub(super) fn request_failed(&mut self, session: &mut Session, error: &Error) {
        for (id, _) in session.core.guards() {
            if let Some(served) =
                self.served.get(id).filter(|served| served.place == Place::Holding)
            {
                self.emit(session, served, EventKind::RenewalFailed(error.clone()));
            }
        }
        if !error.is_transient() {
            self.forsake_leaving(session, error);
            self.fail_waiters(session, error);
        }
    }

    pub(super) fn forsake_leaving(&mut self, session: &mut Session, error: &Error) {
        for id in session.core.forsake_leaving() {
            if let Some(served) = self.served.get(&id) {
                served.entry.refuse(Refusal::Failed(error.clone()));
            }
            self.end(&id, Err(error.clone()));
        }
    }

    pub(super) fn end(&mut self, id: &ClaimId, ending: Result<Ending, Error>) {
        if let Some(served) = self.forget(id) {
            served.entry.slot.end(ending);
        }
    }

    fn forget(&mut self, id: &ClaimId) -> Option<Served> {
        self.stop_waiting(id);
        self.backlog.left(id);
        self.limits.forget(id);
        self.served.remove(id)
    }

    pub(super) fn is_closing(&self) -> bool {
        !self.closers.is_empty()
    }

    /// Brings the callers and the machine up to date with each other.
    pub(super) fn settle(&mut self, session: &mut Session) {
        self.dispatch_events(session);
        while let Some(id) = self.backlog.displace() {
            self.set_place(&id, Place::Displaced);
            session.core.leave(&id, Parting::Withdraw);
            self.dispatch_events(session);
        }
        while let Some(id) = self.backlog.admit() {
            if let Some(served) = self.set_place(&id, Place::Seeking) {
                session.core.enter(id, Arc::clone(&served.entry.terms), Intent::Wait);
            }
        }
        self.try_passwords(session);
        if self.is_closing() && self.served.values().all(|served| served.place != Place::Leaving) {
            self.closers.clear();
        }
    }

    pub(super) fn set_place(&mut self, id: &ClaimId, place: Place) -> Option<&mut Served> {
        let served = self.served.get_mut(id)?;
        served.place = place;
        Some(served)
    }

    /// Tries each waiter's password on each holder that has one, once, away from this task.
    fn try_passwords(&mut self, session: &Session) {
        let Some(record) = session.core.record() else { return };
        for (id, tried) in &mut self.challengers {
            let Some(password) =
                self.served.get(id).and_then(|served| served.entry.password.as_ref())
            else {
                continue;
            };
            for claim in record.holders().filter(|claim| claim.id != *id) {
                let hash = claim.label.as_ref().and_then(|label| label.password.clone());
                let (Some(holder), Some(hash)) =
                    (claim.token.filter(|token| !tried.contains(token)), hash)
                else {
                    continue;
                };
                tried.push(holder);
                let (id, password, mailbox) =
                    (id.clone(), password.clone(), Arc::clone(&self.mailbox));
                self.context.host.compute(Box::new(move || {
                    if password.matches(&hash) {
                        mailbox.post(Command::KnowsPassword { id, holder });
                    }
                }));
            }
        }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        self.served.values().for_each(|served| served.entry.stop());
    }
}
