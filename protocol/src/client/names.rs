//! Locks that are used once: sparing requests when their records are made, and deleting them after.

use std::collections::BTreeSet;
use std::time::Duration;

use super::message::Effects;
use super::session::{Owner, Session};
use super::wire::{Response, SessionId};
use super::{Endpoint, Timer};
use crate::lock::LocalClaim;

/// After this many new names in a row, the next is taken to be new too.
const RUN: u8 = 2;
/// Free records wait this long to be deleted together, since each batch must first raise the floor.
const SWEEP_AFTER: Duration = Duration::from_millis(500);
const SWEEP_AT_MOST: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct NewNames {
    /// How many of the latest names had no record.
    run: u8,
    /// The idle sessions whose records are to be deleted.
    unwanted: BTreeSet<SessionId>,
    pub(super) wake_at: Option<Duration>,
}

impl Session {
    /// The news of an unclean end is for the next holder, so a record that has it stays.
    pub(super) fn is_disposable(&self) -> bool {
        self.ephemeral
            && self.owner == Owner::Everyone
            && self.is_idle()
            && self.core.record().is_some_and(|record| record.claims.is_empty() && !record.unclean)
    }
}

impl Endpoint {
    /// Has a new session skip its first read, if a wrong guess is free or unlikely.
    pub(super) fn guess(&mut self, id: SessionId) -> Option<()> {
        let session = self.sessions.get_mut(id).filter(|it| it.core.is_unused)?;
        let floor = self.floor.known.as_ref().filter(|_| self.settings.guarded_creates);
        // A `try` that fails must cost one request.
        let is_likely =
            self.new_names.run >= RUN && session.core.claims.iter().all(LocalClaim::is_outside);
        if session.owner == Owner::Everyone
            && !session.core.claims.is_empty()
            && (floor.is_some() || is_likely && self.settings.recovery.is_none())
            && session.core.guess_absent(floor.map(|(token, _)| *token))
        {
            session.floor_version = floor.map(|(_, version)| version.clone());
            session.core.epoch = floor.and_then(|(_, it)| it.epoch(self.settings.recovery));
        }
        Some(())
    }

    /// Learns from the first answer that a session has had.
    pub(super) fn note_first_answer(&mut self, id: SessionId, response: &Response) -> Option<()> {
        let session = self.sessions.get(id).filter(|it| it.owner == Owner::Everyone)?;
        let guard = session.floor_version.as_ref();
        let is_new = matches!(
            response,
            Response::Read(None)
                | Response::Absent(_)
                | Response::RefusedWith(None)
                | Response::Applied(_)
        );
        self.new_names.run = if is_new { (self.new_names.run + 1).min(RUN) } else { 0 };
        match response {
            Response::Refused if guard.is_some() => self.settings.guarded_creates = false,
            Response::RefusedWith(None) => {
                self.floor.known.take_if(|(_, version)| Some(&*version) == guard);
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn dispose_of(&mut self, id: SessionId, fx: &Effects<'_>) {
        let NewNames { unwanted, wake_at, .. } = &mut self.new_names;
        let at = wake_at.unwrap_or(fx.time() + SWEEP_AFTER.max(self.settings.write_interval * 2));
        unwanted.insert(id);
        self.timers.set(Timer::Sweep, wake_at, Some(at));
    }

    /// Whether the unwanted records should not wait for their timer.
    pub(super) fn must_sweep(&self) -> bool {
        let count = self.new_names.unwanted.len();
        (count > 0 && self.closing.is_some())
            || (count >= SWEEP_AT_MOST && self.settings.write_interval.is_zero())
    }

    /// Sets each session whose lock is still unwanted to delete its record.
    pub(super) fn sweep(&mut self, fx: &Effects<'_>) -> Option<()> {
        self.timers.set(Timer::Sweep, &mut self.new_names.wake_at, None);
        for id in std::mem::take(&mut self.new_names.unwanted) {
            if self.sessions.get(id).is_some_and(Session::is_disposable) {
                self.sessions.make_sweeper(id, fx);
            }
        }
        Some(())
    }
}
