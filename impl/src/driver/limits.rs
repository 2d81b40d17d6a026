//! How long callers wait: for the lock, and for a store that has gone silent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{ClaimId, Intent};

use super::Patience;
use super::claims::{Claims, Place};
use crate::session::{LAST_LOOK, Session};

#[derive(Default)]
pub(super) struct Limits {
    timeouts: BTreeSet<(Duration, ClaimId)>,
    /// The callers that will not outlast an outage: since when they wait, and how long a silence they bear.
    impatient: BTreeMap<ClaimId, (Duration, Duration)>,
    /// Since when there have been callers. Silence before that was borne by others, who have gone.
    pub(super) awaited_since: Duration,
}

impl Limits {
    pub(super) fn time_out(&mut self, id: &ClaimId, deadline: Duration) {
        self.timeouts.insert((deadline, id.clone()));
    }

    pub(super) fn cancel_timeout(&mut self, id: &ClaimId, deadline: Duration) {
        self.timeouts.remove(&(deadline, id.clone()));
    }

    pub(super) fn tolerate(&mut self, id: &ClaimId, now: Duration, silence: Duration) {
        self.impatient.insert(id.clone(), (now, silence));
    }

    pub(super) fn forget(&mut self, id: &ClaimId) {
        self.impatient.remove(id);
    }

    /// When each impatient caller gives up, if the store stays silent.
    fn giving_up(&self, silent_since: Duration) -> impl Iterator<Item = (&ClaimId, Duration)> {
        self.impatient
            .iter()
            .map(move |(id, &(since, bears))| (id, since.max(silent_since).saturating_add(bears)))
    }
}

impl Claims {
    pub(super) fn enforce_limits(&mut self, session: &mut Session) {
        let now = session.now.monotonic;
        while self.limits.timeouts.first().is_some_and(|(deadline, _)| *deadline <= now) {
            let Some((_, id)) = self.limits.timeouts.pop_first() else { break };
            self.time_out(session, &id);
        }
        let Some(silent_since) = session.pacer.silent_since() else { return };
        let given_up = self.limits.giving_up(silent_since).filter(|(_, at)| *at <= now);
        for id in given_up.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.give_up(session, &id);
        }
        if self.all_give_up_at(session).is_some_and(|at| at <= now) {
            let error = session.unavailable(&self.context);
            self.fail_waiters(session, &error);
            self.forsake_leaving(session, &error);
        }
    }

    /// When [`Self::enforce_limits`] next has something to do.
    pub(super) fn next_limit(&self, session: &Session) -> Option<Duration> {
        let silence = session.pacer.silent_since().into_iter();
        let impatient = silence.flat_map(|since| self.limits.giving_up(since)).map(|(_, at)| at);
        let timeout = self.limits.timeouts.first().map(|(deadline, _)| *deadline);
        impatient.chain(timeout).chain(self.all_give_up_at(session)).min()
    }

    /// Nobody outlasts a store that has never answered, and neither does closing.
    fn all_give_up_at(&self, session: &Session) -> Option<Duration> {
        let unheard = !self.context.has_answered() && !self.is_empty();
        let since = session.pacer.silent_since().filter(|_| unheard || self.is_closing())?;
        Some(since.max(self.limits.awaited_since).saturating_add(self.context.connect_timeout))
    }

    fn time_out(&mut self, session: &mut Session, id: &ClaimId) {
        let Some(served) = self.served.get_mut(id) else { return };
        served.entry.patience = Patience::None(Intent::Once);
        self.limits.tolerate(id, session.now.monotonic, LAST_LOOK);
        // A displaced claim looks once it is out of the machine.
        if served.place != Place::Displaced {
            self.look_last(session, id);
        }
    }

    /// Even a claim that queued locally looks, since only the store can say that the lock is held.
    pub(super) fn look_last(&mut self, session: &mut Session, id: &ClaimId) {
        self.stop_waiting(id);
        let Some(served) = self.served.get_mut(id) else { return };
        match std::mem::replace(&mut served.place, Place::Seeking) {
            Place::Seeking => session.core.stop_waiting(id),
            _ => session.core.enter(id.clone(), Arc::clone(&served.entry.terms), Intent::Once),
        }
        session.pacer.hurry();
    }

    /// Answers the caller. The claim itself is still withdrawn, whenever the store allows it.
    fn give_up(&mut self, session: &mut Session, id: &ClaimId) {
        self.limits.forget(id);
        let error = session.unavailable(&self.context);
        match self.served.get(id) {
            Some(served) if served.place.is_waiting() => self.fail(session, id, error),
            Some(served) => served.entry.slot.end(Err(error)),
            None => {}
        }
    }
}
