//! All of an endpoint's sessions: those at work, and the idle ones that it remembers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::message::{Effects, Settings};
use super::session::{Activity, Owner, Session};
use super::table::Table;
use super::wire::SessionId;
use crate::{AdminOp, Name};

/// How many idle sessions are kept. The next call for such a lock needs no read.
const REMEMBERED: usize = 1_000;
/// A view with more claims than this is not worth remembering: it will be stale.
const CLAIMS_REMEMBERED: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sessions {
    all: Table<SessionId, Session>,
    /// Those that are everyone's.
    by_name: BTreeMap<Name, SessionId>,
    /// Those of them that are idle, by how long.
    remembered: BTreeSet<(Duration, SessionId)>,
    dirty: VecDeque<SessionId>,
    last_id: u64,
}

impl Sessions {
    pub(super) fn get(&self, id: SessionId) -> Option<&Session> {
        self.all.get(&id).map(Box::as_ref)
    }

    /// For a change that gives the session nothing new to do.
    pub(super) fn get_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.all.get_mut(&id).map(Box::as_mut)
    }

    /// Brings a session up to the present, and puts it in line to be driven.
    pub(super) fn touch(&mut self, id: SessionId, fx: &Effects<'_>) -> Option<&mut Session> {
        let session = self.all.get_mut(&id)?;
        session.advance(fx.now);
        if !std::mem::replace(&mut session.dirty, true) {
            self.dirty.push_back(id);
        }
        Some(session)
    }

    pub(super) fn any_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub(super) fn next_dirty(&mut self) -> Option<SessionId> {
        self.dirty.pop_front()
    }

    pub(super) fn busy(&self) -> Vec<SessionId> {
        self.all.sorted().into_iter().filter(|(_, it)| !it.is_idle()).map(|(id, _)| id).collect()
    }

    /// The session that all calls for `name` share.
    pub(super) fn shared(
        &mut self,
        name: &Name,
        settings: &Settings,
        fx: &mut Effects<'_>,
    ) -> SessionId {
        let Some(session) = self.by_name.get(name).and_then(|id| self.all.get(id)) else {
            let id = self.open(name, (Owner::Everyone, None), settings, fx);
            self.by_name.insert(name.clone(), id);
            return id;
        };
        if let Activity::Idle(since) = session.activity {
            self.remembered.remove(&(since, session.id));
        }
        session.id
    }

    pub(super) fn open(
        &mut self,
        name: &Name,
        purpose: (Owner, Option<AdminOp>),
        settings: &Settings,
        fx: &mut Effects<'_>,
    ) -> SessionId {
        self.last_id += 1;
        let id = SessionId(self.last_id);
        self.all.insert(id, Box::new(Session::new(id, name.clone(), purpose, settings, fx)));
        id
    }

    pub(super) fn remove(&mut self, id: SessionId) -> Option<Box<Session>> {
        let session = self.all.remove(&id)?;
        if session.owner == Owner::Everyone {
            self.by_name.remove(&session.name);
        }
        Some(session)
    }

    /// Has an idle shared session delete its record. Later calls for its lock get a new one.
    pub(super) fn make_sweeper(&mut self, id: SessionId, fx: &Effects<'_>) -> Option<()> {
        let session = self.touch(id, fx)?;
        session.owner = Owner::Sweeper;
        session.core.sweep();
        let name = session.name.clone();
        self.by_name.remove(&name).map(drop)
    }

    /// Keeps a shared session that has been idle since then, if its view is worth it.
    pub(super) fn remember(&mut self, id: SessionId, since: Duration) {
        let view = self.get(id).and_then(|session| session.core.record());
        if view.is_none_or(|record| record.claims.len() > CLAIMS_REMEMBERED) {
            self.remove(id);
            return;
        }
        self.remembered.insert((since, id));
        if self.remembered.len() > REMEMBERED
            && let Some((_, oldest)) = self.remembered.pop_first()
        {
            self.remove(oldest);
        }
    }
}
